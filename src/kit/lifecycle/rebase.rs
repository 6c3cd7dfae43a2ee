//! Carrying a pass's changes over to an object that others have changed meanwhile.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// The lists that several controllers share, and what identifies an item of each.
const SHARED_LISTS: [(&str, Option<&str>); 5] = [
    ("/metadata/finalizers", None),
    ("/status/initializers", None),
    ("/status/terminators", None),
    ("/metadata/ownerReferences", Some("uid")),
    ("/status/conditions", Some("type")),
];

/// The merge patch that does to `live` what the pass did to `before`, if it did anything.
pub(super) fn merge_patch(
    pointer: &str,
    before: &Value,
    after: &Value,
    live: &Value,
) -> Option<Value> {
    if before == after {
        return None;
    }
    if let Some((_, key)) = SHARED_LISTS.iter().find(|(list, _)| *list == pointer)
        && is_list(before)
        && is_list(after)
        && is_list(live)
    {
        return list_patch(*key, items(before), items(after), items(live));
    }
    // Dropping a whole map means dropping the keys that the pass saw in it.
    let drops_map = after.is_null()
        && before.is_object()
        && matches!(pointer, "/metadata/labels" | "/metadata/annotations");
    if after.is_object() || drops_map {
        return map_patch(pointer, before, after, live);
    }
    (after != live).then(|| after.clone())
}

fn map_patch(pointer: &str, before: &Value, after: &Value, live: &Value) -> Option<Value> {
    let names: BTreeSet<_> = [before, after]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(Map::keys)
        .collect();
    let mut patch = Map::new();
    for name in names {
        let change = merge_patch(
            &format!("{pointer}/{name}"),
            member(before, name),
            member(after, name),
            member(live, name),
        );
        if let Some(change) = change {
            patch.insert(name.clone(), change);
        }
    }
    (!patch.is_empty()).then(|| patch.into())
}

/// A merge patch replaces a list whole.
fn list_patch(
    key: Option<&str>,
    before: &[Value],
    after: &[Value],
    live: &[Value],
) -> Option<Value> {
    let items = rebased(key, before, after, live);
    if items == live {
        None
    } else if items.is_empty() {
        Some(Value::Null)
    } else {
        Some(items.into())
    }
}

fn member<'v>(map: &'v Value, name: &str) -> &'v Value {
    map.get(name).unwrap_or(&Value::Null)
}

fn is_list(value: &Value) -> bool {
    value.is_array() || value.is_null()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn rebased(key: Option<&str>, before: &[Value], after: &[Value], live: &[Value]) -> Vec<Value> {
    let same = |a: &Value, b: &Value| key.map_or(a == b, |key| a.get(key) == b.get(key));
    let is_in = |list: &[Value], item: &Value| list.iter().any(|other| same(item, other));
    let mut items: Vec<_> = live
        .iter()
        .filter(|item| !is_in(before, item) || is_in(after, item))
        .cloned()
        .collect();
    for changed in after.iter().filter(|item| !before.contains(item)) {
        match items.iter_mut().find(|item| same(item, changed)) {
            Some(item) => item.clone_from(changed),
            None => items.push(changed.clone()),
        }
    }
    items
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_passs_own_changes_are_sent() {
        let condition = |type_: &str, status: u8| json!({"type": type_, "status": status});
        let before = json!({"metadata": {"finalizers": ["ours"], "labels": {"a": 1}}, "same": 1,
            "status": {"conditions": [condition("A", 0)]}});
        let after = json!({"metadata": {}, "same": 1, "spec": {"conditions": ["a", "b"]},
            "status": {"conditions": [condition("A", 1)]}});
        let live = json!({"metadata": {"finalizers": ["ours", "theirs"], "labels": {"a": 1, "b": 1}}, "same": 2,
            "status": {"conditions": [condition("B", 0), condition("A", 0)]}});
        let expected = json!({"metadata": {"finalizers": ["theirs"], "labels": {"a": null}},
            "spec": {"conditions": ["a", "b"]}, "status": {"conditions": [condition("B", 0), condition("A", 1)]}});
        assert_eq!(merge_patch("", &before, &after, &live), Some(expected));
        assert_eq!(merge_patch("", &before, &before, &live), None);
    }
}
