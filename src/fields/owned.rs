//! What a write does to the fields that a FieldsV1 set owns. The set is read in place, and only
//! where the write made a difference.

use super::fields_v1::{decode_step, has_own_member, is_leaf};
use super::items::{ItemIndex, only, same_items};
use super::{FieldPath, MAX_PATH_DEPTH, PathStep, USUAL_DEPTH};
use crate::json::{Json, Pair, changed_items, changed_members};

/// A member whose value a write added, changed or removed.
#[derive(Debug)]
pub(crate) struct FieldChange<'a> {
    pub(crate) path: FieldPath,
    pub(crate) values: Pair<'a>,
}

/// The members of `set` whose values differ. A map or list that has members beneath it only
/// carries them and is not reported; a list item is, when it comes or goes.
pub(crate) fn changed_in<'a>(set: Json<'_>, objects: Pair<'a>) -> Vec<FieldChange<'a>> {
    let mut walk = OwnedChanges {
        path: Vec::with_capacity(USUAL_DEPTH),
        found: Vec::new(),
    };
    walk.children(set, objects);
    walk.found
}

struct OwnedChanges<'a> {
    path: Vec<PathStep>,
    found: Vec<FieldChange<'a>>,
}

impl<'a> OwnedChanges<'a> {
    fn report(&mut self, values: Pair<'a>) {
        self.found.push(FieldChange {
            path: FieldPath::from_steps(self.path.as_slice()),
            values,
        });
    }

    fn visit(&mut self, step: PathStep, set: Json<'_>, values: Pair<'a>) {
        let is_item = step.is_item();
        let came_or_went = values.old.exists() != values.new.exists();
        self.path.push(step);
        if is_leaf(set) || self.path.len() == MAX_PATH_DEPTH {
            // A keyed item is never atomic, so as a leaf it stands for its presence alone.
            let presence_only = matches!(self.path.last(), Some(PathStep::Key(_))) && is_leaf(set);
            if came_or_went || (!presence_only && values.differs()) {
                self.report(values);
            }
        } else {
            if is_item && came_or_went && set.get(".").exists() {
                self.report(values);
            }
            self.children(set, values);
        }
        self.path.pop();
    }

    fn children(&mut self, set: Json<'_>, values: Pair<'a>) {
        if values.old.is_object() || values.new.is_object() {
            self.fields(set, values);
        }
        if values.old.is_array() || values.new.is_array() {
            self.items(set, values);
        }
    }

    fn fields(&mut self, set: Json<'_>, objects: Pair<'a>) {
        let changed = changed_members(objects);
        if changed.is_empty() {
            return;
        }
        if let [(name, values)] = changed.as_slice() {
            let child = set.get_field(name);
            if child.exists() {
                self.visit(PathStep::field(&**name), child, *values);
            }
            return;
        }
        for (key, child) in set.members() {
            let Some(name) = key.strip_prefix("f:") else {
                continue;
            };
            let found = changed.binary_search_by(|(changed, _)| changed.as_ref().cmp(name));
            if let Some((_, values)) = found.ok().and_then(|at| changed.get(at)) {
                self.visit(PathStep::field(name), child, *values);
            }
        }
    }

    fn items(&mut self, set: Json<'_>, lists: Pair<'a>) {
        let (old, new) = changed_items(lists);
        let mut old_items = ItemIndex::new(old);
        let mut new_items = ItemIndex::new(new);
        for (key, child) in set.members() {
            let Ok(Some(step)) = decode_step(&key) else {
                continue;
            };
            let old = old_items.find(&step);
            let new = new_items.find(&step);
            let values = Pair::new(only(old), only(new));
            if old.len() <= 1 && new.len() <= 1 {
                if !values.is_identical() {
                    self.visit(step, child, values);
                }
            } else if !same_items(old, new) {
                // Items that share a key are one field, as they are to the API server.
                self.path.push(step);
                self.report(values);
                self.path.pop();
            }
        }
    }
}

/// The members of the old set that the new one lacks. As in [`changed_in`], a map or list that
/// only carries other members is not reported.
pub(crate) fn dropped(sets: Pair<'_>) -> Vec<FieldPath> {
    fn walk(sets: Pair<'_>, path: &mut Vec<PathStep>, found: &mut Vec<FieldPath>) {
        for (key, sets) in changed_members(sets) {
            if !sets.old.exists() {
                continue;
            }
            let Ok(Some(step)) = decode_step(&key) else {
                continue;
            };
            let is_reportable = step.is_item() || is_leaf(sets.old);
            path.push(step);
            let is_deepest = path.len() == MAX_PATH_DEPTH;
            if is_deepest
                || (is_reportable && has_own_member(sets.old) && !has_own_member(sets.new))
            {
                found.push(FieldPath::from_steps(path.as_slice()));
            }
            if !is_deepest {
                walk(sets, path, found);
            }
            path.pop();
        }
    }
    let mut found = Vec::new();
    if !sets.is_identical() {
        walk(sets, &mut Vec::with_capacity(USUAL_DEPTH), &mut found);
    }
    found
}

/// The fields that had members beneath them in the old set, and are a leaf in the new one.
pub(crate) fn collapsed(sets: Pair<'_>) -> Vec<FieldPath> {
    fn walk(sets: Pair<'_>, path: &mut Vec<PathStep>, found: &mut Vec<FieldPath>) {
        for (key, sets) in changed_members(sets) {
            if !sets.new.exists() || is_leaf(sets.old) || path.len() >= MAX_PATH_DEPTH {
                continue;
            }
            let Ok(Some(step)) = decode_step(&key) else {
                continue;
            };
            path.push(step);
            if is_leaf(sets.new) {
                found.push(FieldPath::from_steps(path.as_slice()));
            } else {
                walk(sets, path, found);
            }
            path.pop();
        }
    }
    let mut found = Vec::new();
    walk(sets, &mut Vec::new(), &mut found);
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::fields::FieldSet;
    use crate::fields::arbitrary::{seeded, set};
    use crate::json::Document;

    fn counts(set: &FieldSet, path: &FieldPath) -> bool {
        path.ends_in_item() || !set.at(path.steps()).has_children()
    }

    fn object() -> impl Strategy<Value = Value> {
        let items = prop::collection::btree_map("[a-d]", 0..2u8, 0..4)
            .prop_map(Vec::from_iter)
            .prop_shuffle();
        (prop::collection::btree_map("[a-d]", 0..2u8, 0..4), items).prop_map(|(map, items)| {
            let list: Value = items.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
            json!({"map": map, "list": list, "set": items.iter().map(|(name, _)| name).collect::<Vec<_>>()})
        })
    }

    fn held() -> impl Strategy<Value = FieldSet> {
        let path = r#"map\.[a-d]|set\[="[a-d]"\]|list\[name="[a-d]"\](\.value)?"#;
        prop::collection::vec(path, 0..10)
            .prop_map(|paths| paths.iter().map(|path| path.parse().unwrap()).collect())
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn changed_in_agrees_with_looking_up_every_member(held in held(), old in object(), new in object()) {
            let expected: FieldSet = held.paths().into_iter().filter(|path| match path.steps().last() {
                Some(PathStep::Key(_)) => path.find(&old).is_some() != path.find(&new).is_some(),
                _ => path.find(&old) != path.find(&new),
            }).collect();
            let (held, old, new) = (Document::parse(held.to_string())?, Document::of(&old)?, Document::of(&new)?);
            let found = changed_in(held.root(), Pair::new(old.root(), new.root()));
            prop_assert_eq!(found.into_iter().map(|touch| touch.path).collect::<FieldSet>(), expected);
        }

        #[test]
        fn dropped_agrees_with_set_difference(a in set(), b in set()) {
            let expected: FieldSet = a.difference(&b).paths().into_iter().filter(|path| counts(&a, path)).collect();
            let (old, new) = (Document::parse(a.to_string())?, Document::parse(b.to_string())?);
            prop_assert_eq!(FieldSet::from_iter(dropped(Pair::new(old.root(), new.root()))), expected);
        }
    }
}
