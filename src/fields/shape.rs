//! What `managedFields` give away about an object's schema.

use super::union::{Node, Union};
use super::{FieldPath, FieldSet, ListKind, PathStep};
use crate::json::Json;

/// The union of some FieldsV1 sets.
pub(crate) struct Shape<'a> {
    sets: Vec<Json<'a>>,
    union: Union,
}

impl<'a> Shape<'a> {
    pub(crate) fn new(sets: impl IntoIterator<Item = Json<'a>>) -> Self {
        Self {
            sets: sets.into_iter().collect(),
            union: Union::default(),
        }
    }

    pub(crate) fn fields(&self) -> &FieldSet {
        self.union.fields(&self.sets)
    }

    pub(crate) fn at(&self, path: &[PathStep]) -> Node {
        self.union.at(&self.sets, path)
    }

    /// Whether someone owns a part of this map or list, which an atomic one does not allow.
    pub(crate) fn is_granular(&self, path: &[PathStep]) -> bool {
        let is_string_map = matches!(path, [.., PathStep::Field(parent), PathStep::Field(name)]
            if parent == "metadata" && (name == "labels" || name == "annotations"));
        is_string_map || self.at(path).has_children
    }

    /// Whether it is only ever owned whole. An empty struct looks the same.
    pub(crate) fn looks_atomic(&self, path: &[PathStep]) -> bool {
        self.at(path).is_member && !self.is_granular(path)
    }

    /// Whether `path` is a member, or lies inside a field that is owned whole.
    pub(crate) fn has_whole(&self, path: &FieldPath) -> bool {
        let steps = path.steps();
        if self.at(steps).is_member {
            return true;
        }
        let mut ancestors = (1..steps.len()).filter_map(|length| steps.get(..length));
        ancestors
            .any(|above| !above.last().is_some_and(PathStep::is_item) && self.looks_atomic(above))
    }

    /// Whether [`Self::has_whole`] holds, or a member lies beneath `path`.
    pub(crate) fn touches(&self, path: &FieldPath) -> bool {
        self.at(path.steps()).exists() || self.has_whole(path)
    }

    /// The list's keys from any entry, else `name` if all `items` have one. `None` is one field.
    pub(crate) fn list_kind<'j>(
        &self,
        path: &[PathStep],
        items: impl IntoIterator<Item = Json<'j>>,
    ) -> Option<ListKind> {
        let known = self.union.list_kinds(&self.sets, path);
        if let Some(kind) = known.into_iter().max_by_key(key_count) {
            return Some(kind);
        }
        let mut items = items.into_iter().peekable();
        let are_named = items.peek().is_some() && items.all(|item| item.get("name").exists());
        if are_named && !self.at(path).is_member {
            Some(ListKind::Keyed(vec!["name".to_owned()]))
        } else {
            None
        }
    }
}

fn key_count(kind: &ListKind) -> usize {
    match kind {
        ListKind::Keyed(names) => names.len(),
        ListKind::Set | ListKind::Positional => 0,
    }
}
