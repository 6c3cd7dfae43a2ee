//! What a write changes, whoever holds it. Each part is worked out when it is first asked for.

use std::cell::OnceCell;

use crate::fields::diff::{How, changes_under};
use crate::fields::manifest::is_never_held;
use crate::fields::{FieldPath, PathStep, Shape};
use crate::json::{Pair, changed_members};
use crate::ownership::{Object, Place};

/// All that an update changes, as an unlock or an approval sees it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edit {
    /// All but the marks.
    pub(crate) fields: Vec<FieldPath>,
    /// The tracking labels and annotations of any manager, kubectl's and Tenure's own.
    pub(crate) marks: Vec<FieldPath>,
    /// The held fields that leave their holders' entries.
    pub(crate) taken: Vec<FieldPath>,
    pub(crate) changes_content: bool,
}

#[derive(Clone)]
pub(crate) struct Changes<'a> {
    old: &'a Object<'a>,
    new: &'a Object<'a>,
    /// False for a subresource such as `/status`, which ignores the rest of the object.
    carries_content: bool,
    content: OnceCell<Vec<(FieldPath, How)>>,
    keys: OnceCell<Vec<(Place, String)>>,
}

impl<'a> Changes<'a> {
    pub(crate) fn between(old: &'a Object<'a>, new: &'a Object<'a>, carries_content: bool) -> Self {
        Self {
            old,
            new,
            carries_content,
            content: OnceCell::new(),
            keys: OnceCell::new(),
        }
    }

    /// How the object divides into fields, as its managedFields show.
    pub(crate) fn shape(&self) -> Shape<'a> {
        Shape::new(self.old.field_sets().chain(self.new.field_sets()))
    }

    pub(crate) fn under(&self, pattern: &[PathStep], shape: &Shape<'a>) -> Vec<(FieldPath, How)> {
        let objects = Pair::new(self.old.json, self.new.json);
        changes_under(pattern, objects, shape, self.old.strings())
    }

    /// The changes to what the object is for: its `spec`, its `data` and the like.
    pub(crate) fn content(&self) -> &[(FieldPath, How)] {
        self.content.get_or_init(|| {
            let mut changes = Vec::new();
            if !self.carries_content {
                return changes;
            }
            let shape = self.shape();
            for (name, _) in changed_members(Pair::new(self.old.json, self.new.json)) {
                if name == "metadata" {
                    continue;
                }
                let top = [PathStep::field(name)];
                if !is_never_held(&top) {
                    changes.extend(self.under(&top, &shape));
                }
            }
            changes
        })
    }

    pub(crate) fn content_paths(&self) -> impl Iterator<Item = FieldPath> {
        self.content().iter().map(|(path, _)| path.clone())
    }

    /// The labels and annotations that come, go or change.
    pub(crate) fn keys(&self) -> &[(Place, String)] {
        self.keys.get_or_init(|| {
            let mut keys = Vec::new();
            for place in Place::BOTH {
                let maps = Pair::new(self.old.map(place), self.new.map(place));
                for (key, values) in changed_members(maps) {
                    if values.differs() {
                        keys.push((place, key.into_owned()));
                    }
                }
            }
            keys
        })
    }

    /// The changes to the finalizers and the owner references.
    pub(crate) fn metadata_lists(&self) -> Vec<FieldPath> {
        let shape = self.shape();
        let mut paths = Vec::new();
        for list in ["finalizers", "ownerReferences"] {
            let changes = self.under(
                &[PathStep::field("metadata"), PathStep::field(list)],
                &shape,
            );
            paths.extend(changes.into_iter().map(|(path, _)| path));
        }
        paths
    }
}
