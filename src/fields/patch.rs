//! JSON patches that give chosen fields their old values back.

use foldhash::HashMap;
use serde_json::Value;

use super::items::{ItemIndex, Placed, same_items};
use super::{FieldPath, FieldSet, PathStep};
use crate::json::{Json, Pair};

/// RFC 6902 operations. Values are copied as text, so nothing about them can change on the way.
#[derive(Debug, Default)]
pub(crate) struct Patch(Vec<String>);

impl Patch {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn to_json(&self) -> String {
        format!("[{}]", self.0.join(","))
    }

    /// Sets a member, or inserts a list item.
    pub(crate) fn add(&mut self, pointer: &str, json: &str) {
        self.0.push(format!(
            r#"{{"op":"add","path":{},"value":{json}}}"#,
            Value::from(pointer)
        ));
    }

    fn replace(&mut self, pointer: &str, json: &str) {
        self.0.push(format!(
            r#"{{"op":"replace","path":{},"value":{json}}}"#,
            Value::from(pointer)
        ));
    }

    pub(crate) fn remove(&mut self, pointer: &str) {
        self.0.push(format!(
            r#"{{"op":"remove","path":{}}}"#,
            Value::from(pointer)
        ));
    }

    /// Makes `fields` in the new object what they are in the old one. A field cannot come back
    /// without its list item, so a removed item returns whole. Gives what was restored.
    pub(crate) fn restore(&mut self, fields: &FieldSet, objects: Pair<'_>) -> FieldSet {
        let mut walk = Restore {
            patch: self,
            path: Vec::new(),
            restored: fields.clone(),
        };
        walk.members(fields, objects, "");
        walk.restored
    }
}

pub(crate) fn member_pointer(parent: &str, name: &str) -> String {
    format!("{parent}/{}", name.replace('~', "~0").replace('/', "~1"))
}

impl FieldPath {
    /// The JSON pointer to this field of `object`, as far as it is there.
    pub(crate) fn pointer_in(&self, object: Json<'_>) -> String {
        let mut pointer = String::new();
        let mut value = object;
        for step in self.steps() {
            let (token, child) = match (step, ItemIndex::of(value).find(step).first()) {
                (PathStep::Field(name), _) => (name.to_string(), value.get(name)),
                (_, Some((position, item))) => (position.to_string(), *item),
                _ => break,
            };
            pointer = member_pointer(&pointer, &token);
            value = child;
        }
        pointer
    }
}

struct Restore<'a> {
    patch: &'a mut Patch,
    path: Vec<PathStep>,
    restored: FieldSet,
}

impl Restore<'_> {
    fn value(&mut self, fields: &FieldSet, values: Pair<'_>, pointer: &str) {
        let Pair { old, new } = values;
        if !values.differs() {
            return;
        }
        if !old.exists() && covers_all(fields, new) {
            self.patch.remove(pointer);
        } else if fields.is_member() && new.exists() {
            self.patch.replace(pointer, old.raw());
        } else if !fields.is_member() && new.is_object() && !old.is_array() {
            self.members(fields, values, pointer);
        } else if !fields.is_member() && new.is_array() && !old.is_object() {
            self.items(fields, values, pointer);
        } else if let Some(part) = self.part_of(fields, old) {
            self.patch.add(pointer, &part);
        }
    }

    fn members(&mut self, fields: &FieldSet, objects: Pair<'_>, pointer: &str) {
        let old_members: HashMap<_, _> = objects.old.members().collect();
        let new_members: HashMap<_, _> = objects.new.members().collect();
        for (step, child) in fields.children() {
            let PathStep::Field(name) = step else {
                continue;
            };
            let old = old_members
                .get(name.as_str())
                .copied()
                .unwrap_or(Json::ABSENT);
            let new = new_members
                .get(name.as_str())
                .copied()
                .unwrap_or(Json::ABSENT);
            self.path.push(step.clone());
            self.value(child, Pair::new(old, new), &member_pointer(pointer, name));
            self.path.pop();
        }
    }

    /// Edits in place come first, then removals from the back, then insertions from the front,
    /// so that every position is right when its turn comes.
    fn items(&mut self, fields: &FieldSet, lists: Pair<'_>, pointer: &str) {
        let mut old_items = ItemIndex::of(lists.old);
        let mut new_items = ItemIndex::of(lists.new);
        let mut removals = Vec::new();
        let mut insertions = Vec::new();
        for (step, child) in fields.children() {
            self.path.push(step.clone());
            match (old_items.find(step), new_items.find(step)) {
                (old, new) if same_items(old, new) => {}
                ([(_, old)], [(at, new)]) => {
                    self.value(child, Pair::new(*old, *new), &format!("{pointer}/{at}"));
                }
                ([], [(at, new)]) if !covers_all(child, *new) => {
                    self.value(
                        child,
                        Pair::new(Json::ABSENT, *new),
                        &format!("{pointer}/{at}"),
                    );
                }
                (old, new) => {
                    removals.extend(new.iter().map(|(at, _)| *at));
                    insertions.extend_from_slice(old);
                    self.restored.insert_steps(&self.path);
                }
            }
            self.path.pop();
        }
        self.remove_and_insert(lists.new, pointer, removals, insertions);
    }

    fn remove_and_insert(
        &mut self,
        list: Json<'_>,
        pointer: &str,
        mut removals: Vec<usize>,
        mut insertions: Vec<Placed<'_>>,
    ) {
        removals.sort_unstable();
        removals.dedup();
        insertions.sort_unstable_by_key(|(at, _)| *at);
        insertions.dedup_by_key(|(at, _)| *at);
        for at in removals.iter().rev() {
            self.patch.remove(&format!("{pointer}/{at}"));
        }
        let remaining = list.items().count() - removals.len();
        for (length, (at, item)) in (remaining..).zip(insertions) {
            self.patch
                .add(&format!("{pointer}/{}", at.min(length)), item.raw());
        }
    }

    /// The JSON of as much of `value` as `fields` covers.
    fn part_of(&mut self, fields: &FieldSet, value: Json<'_>) -> Option<String> {
        if fields.is_member() {
            return value.exists().then(|| value.raw().to_owned());
        }
        let mut parts = Vec::new();
        for (position, (name, member)) in value.members().enumerate() {
            let step = PathStep::field(name.as_ref());
            let child = fields.child(&step);
            self.path.push(step);
            if !child.is_empty()
                && let Some(part) = self.part_of(child, member)
            {
                parts.push((position, format!("{}:{part}", Value::from(name))));
            }
            self.path.pop();
        }
        let mut items = ItemIndex::of(value);
        for (step, _) in fields.children() {
            for (position, item) in items.find(step) {
                parts.push((*position, item.raw().to_owned()));
                self.restored
                    .insert_steps(&[self.path.as_slice(), std::slice::from_ref(step)].concat());
            }
        }
        parts.sort_unstable();
        parts.dedup();
        let inside = parts
            .into_iter()
            .map(|(_, part)| part)
            .collect::<Vec<_>>()
            .join(",");
        if inside.is_empty() {
            None
        } else if value.is_array() {
            Some(format!("[{inside}]"))
        } else {
            Some(format!("{{{inside}}}"))
        }
    }
}

/// Whether removing `fields` would leave nothing of `value`.
fn covers_all(fields: &FieldSet, value: Json<'_>) -> bool {
    if fields.is_member() {
        return true;
    }
    if fields.is_empty() || !value.has_children() {
        return false;
    }
    if value.is_object() {
        return value
            .members()
            .all(|(name, member)| covers_all(fields.child(&PathStep::field(name)), member));
    }
    let mut items = ItemIndex::of(value);
    let covered = fields.children().map(|(step, child)| {
        items
            .find(step)
            .iter()
            .filter(|(_, item)| covers_all(child, *item))
            .count()
    });
    covered.sum::<usize>() >= value.items().count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;

    #[test]
    fn each_kind_of_change_takes_one_operation() {
        let list = json!({"l": [{"name": "a"}, {"name": "b", "v": 1}, {"name": "c"}]});
        for (path, old, new, expected) in [
            (
                "a.b",
                json!({"a": {"b": 1}}),
                json!({"a": {"b": 2, "c": 3}}),
                json!({"op": "replace", "path": "/a/b", "value": 1}),
            ),
            (
                "a.b",
                json!({"a": {"b": 1, "c": 2}}),
                json!({}),
                json!({"op": "add", "path": "/a", "value": {"b": 1}}),
            ),
            (
                "a.b",
                json!({}),
                json!({"a": {"b": 1}}),
                json!({"op": "remove", "path": "/a"}),
            ),
            (
                r#"a["x/~"]"#,
                json!({}),
                json!({"a": {"x/~": 1, "c": 1}}),
                json!({"op": "remove", "path": "/a/x~1~0"}),
            ),
            (
                r#"l[name="b"].v"#,
                list.clone(),
                json!({"l": [{"name": "a"}, {"name": "c"}]}),
                json!({"op": "add", "path": "/l/1", "value": {"name": "b", "v": 1}}),
            ),
            (
                r#"l[name="b"].v"#,
                list,
                json!({"l": [{"name": "b", "v": 2}]}),
                json!({"op": "replace", "path": "/l/0/v", "value": 1}),
            ),
        ] {
            let (old, new) = (Document::of(&old).unwrap(), Document::of(&new).unwrap());
            let mut patch = Patch::default();
            patch.restore(
                &FieldSet::from_iter([path.parse().unwrap()]),
                Pair::new(old.root(), new.root()),
            );
            assert_eq!(
                serde_json::from_str::<Value>(&patch.to_json()).unwrap(),
                json!([expected]),
                "{path}"
            );
        }
    }
}
