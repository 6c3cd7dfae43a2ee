//! Questions about the union of several FieldsV1 sets.
//!
//! Most writes change a field or two, and following those paths through the JSON costs far less
//! than parsing it. So the sets are parsed only for a path through a long list, or after many
//! questions.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;

use super::fields_v1::{decode_step, has_own_member, is_leaf};
use super::{FieldSet, ListKind, MAX_PATH_DEPTH, PathStep};
use crate::json::Json;

const MAX_WALKS: usize = 32;
/// In bytes.
const MAX_WALKED_LIST: usize = 32 << 10;

/// What a set has at one path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Node {
    pub(crate) is_member: bool,
    pub(crate) has_children: bool,
}

impl Node {
    /// Whether there is a member at the path or beneath it.
    pub(crate) fn exists(self) -> bool {
        self.is_member || self.has_children
    }
}

/// It borrows nothing, so that its owner may also own the sets. Every call must pass the same ones.
#[derive(Default)]
pub(crate) struct Union {
    parsed: OnceCell<FieldSet>,
    walks: Cell<usize>,
}

impl From<FieldSet> for Union {
    fn from(parsed: FieldSet) -> Self {
        Self {
            parsed: parsed.into(),
            walks: Cell::default(),
        }
    }
}

impl Union {
    pub(crate) fn fields(&self, sets: &[Json<'_>]) -> &FieldSet {
        self.parsed.get_or_init(|| {
            let mut union = FieldSet::default();
            // The API server discards managedFields that it cannot decode.
            for set in sets {
                if let Ok(fields) = FieldSet::from_json(*set) {
                    union.absorb(fields);
                }
            }
            union
        })
    }

    pub(crate) fn at(&self, sets: &[Json<'_>], path: &[PathStep]) -> Node {
        let Some(found) = self.walk(sets, path) else {
            let node = self.fields(sets).at(path);
            return Node {
                is_member: node.is_member(),
                has_children: node.has_children(),
            };
        };
        Node {
            is_member: found.iter().copied().any(has_own_member),
            has_children: !found.iter().copied().all(is_leaf),
        }
    }

    /// The kinds of list that the items at `path` imply. There are several where an item lacks one
    /// of its keys.
    pub(crate) fn list_kinds(&self, sets: &[Json<'_>], path: &[PathStep]) -> BTreeSet<ListKind> {
        let Some(found) = self.walk(sets, path) else {
            return self
                .fields(sets)
                .at(path)
                .children()
                .filter_map(|(step, _)| ListKind::of(step))
                .collect();
        };
        let mut keys: Vec<_> = found.into_iter().flat_map(Json::keys).collect();
        keys.dedup_by(|key, earlier| {
            only_name(*key).is_some_and(|name| Some(name) == only_name(*earlier))
        });
        keys.iter()
            .filter_map(|key| ListKind::of(&decode_step(&key.text()).ok()??))
            .collect()
    }

    /// What each set has at `path`, unless it is time to parse them.
    fn walk<'a>(&self, sets: &[Json<'a>], path: &[PathStep]) -> Option<Vec<Json<'a>>> {
        if self.parsed.get().is_some() {
            return None;
        }
        let earlier_walks = self.walks.replace(self.walks.get() + 1);
        if earlier_walks >= MAX_WALKS || !(1..MAX_PATH_DEPTH).contains(&path.len()) {
            return None;
        }
        path.iter().try_fold(sets.to_vec(), follow)
    }
}

/// What `nodes` have at `step`. Nothing, if `step` leads into a list that is too long to walk.
fn follow<'a>(mut nodes: Vec<Json<'a>>, step: &PathStep) -> Option<Vec<Json<'a>>> {
    if let PathStep::Field(name) = step {
        nodes.retain_mut(|node| {
            *node = node.get_field(name);
            node.exists()
        });
        return Some(nodes);
    }
    // An item's key has several spellings, so each has to be decoded.
    let bytes: usize = nodes.iter().map(|node| node.raw().len()).sum();
    if bytes > MAX_WALKED_LIST {
        return None;
    }
    let mut children = Vec::new();
    for (key, child) in nodes.into_iter().flat_map(Json::members) {
        if decode_step(&key).is_ok_and(|decoded| decoded.as_ref() == Some(step)) {
            children.push(child);
        }
    }
    Some(children)
}

/// The part of a key with one field that names that field: `{"name"` of `k:{"name":"web"}`, still
/// escaped.
fn only_name(key: Json<'_>) -> Option<&str> {
    let (name, _) = key.raw().strip_prefix("\"k:")?.split_once(':')?;
    (name.ends_with("\\\"") && !key.raw().contains(',')).then_some(name)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fields::arbitrary::{path, seeded, set};
    use crate::json::Document;

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn walking_and_parsing_give_the_same_answers(one in set(), other in set(), elsewhere in path()) {
            let documents = [&one, &other].map(|set| Document::parse(set.to_string()).unwrap());
            let (sets, parsed) = (documents.each_ref().map(Document::root), Union::from(one.union(&other)));
            for path in one.paths().into_iter().chain([elsewhere]) {
                for steps in (0..=path.steps().len()).map(|length| &path.steps()[..length]) {
                    prop_assert_eq!(Union::default().at(&sets, steps), parsed.at(&sets, steps));
                    prop_assert_eq!(Union::default().list_kinds(&sets, steps), parsed.list_kinds(&sets, steps));
                }
            }
        }
    }
}
