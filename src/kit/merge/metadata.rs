//! Labels, annotations and owner references.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::Deserialize;
use serde_json::Value;

use super::{set, set_if_some};

/// The keys of `metadata` that [`merge_metadata`] writes.
const MERGED_KEYS: [&str; 5] = [
    "name",
    "namespace",
    "labels",
    "annotations",
    "ownerReferences",
];

/// Adds or overwrites each required key and keeps the others. A required `key-` removes `key`,
/// even if `key` is required too.
pub fn merge_map(
    existing: &mut BTreeMap<String, String>,
    required: &BTreeMap<String, String>,
) -> bool {
    let removals: Vec<_> = required
        .keys()
        .filter(|key| key.ends_with('-'))
        .map(|key| key.trim_end_matches('-'))
        .collect();
    let mut changed = false;
    for (key, value) in required {
        if key.ends_with('-') || removals.contains(&key.as_str()) {
            continue;
        }
        changed |= existing.insert(key.clone(), value.clone()).as_ref() != Some(value);
    }
    for key in removals {
        changed |= existing.remove(key).is_some();
    }
    changed
}

fn group(owner: &OwnerReference) -> Option<&str> {
    match owner.api_version.split_once('/') {
        Some((group, version)) => (!version.contains('/')).then_some(group),
        None => Some(""),
    }
}

fn is_same_owner(owner: &OwnerReference, wanted: &OwnerReference) -> bool {
    owner.name == wanted.name
        && owner.kind == wanted.kind
        && group(owner).is_some()
        && group(owner) == group(wanted)
}

/// Adds or replaces each required owner, matched by group, kind and name, and keeps the others.
/// A required uid of `UID-` removes the owner with that uid, and `-` alone one with any.
pub fn merge_owner_references(
    existing: &mut Vec<OwnerReference>,
    required: &[OwnerReference],
) -> bool {
    let before = existing.clone();
    for wanted in required {
        if wanted.uid.ends_with('-') {
            let uid = wanted.uid.trim_end_matches('-');
            existing.retain(|owner| {
                !(is_same_owner(owner, wanted) && (uid.is_empty() || owner.uid == uid))
            });
        } else if let Some(owner) = existing
            .iter_mut()
            .find(|owner| is_same_owner(owner, wanted) || *owner == wanted)
        {
            owner.clone_from(wanted);
        } else {
            existing.push(wanted.clone());
        }
    }
    *existing != before
}

/// Leaves an absent field absent unless something goes into it.
fn merge_optional<T: Default>(
    existing: &mut Option<T>,
    required: Option<&T>,
    merge: impl FnOnce(&mut T, &T) -> bool,
) -> bool {
    let Some(required) = required else {
        return false;
    };
    let was_absent = existing.is_none();
    let changed = merge(existing.get_or_insert_default(), required);
    if was_absent && !changed {
        *existing = None;
    }
    changed
}

fn non_empty(text: Option<&str>) -> Option<String> {
    text.filter(|text| !text.is_empty()).map(str::to_owned)
}

/// Merges the name, namespace, labels, annotations and owner references, and nothing else.
pub fn merge_metadata(existing: &mut ObjectMeta, required: &ObjectMeta) -> bool {
    let mut changed = set_if_some(&mut existing.name, non_empty(required.name.as_deref()));
    changed |= set_if_some(
        &mut existing.namespace,
        non_empty(required.namespace.as_deref()),
    );
    changed |= merge_optional(&mut existing.labels, required.labels.as_ref(), merge_map);
    changed |= merge_optional(
        &mut existing.annotations,
        required.annotations.as_ref(),
        merge_map,
    );
    changed |= merge_optional(
        &mut existing.owner_references,
        required.owner_references.as_ref(),
        |existing, required| merge_owner_references(existing, required),
    );
    changed
}

/// [`merge_metadata`] on whole objects as JSON. Keys of `metadata` that it does not know stay.
///
/// # Errors
///
/// Either `metadata` is missing or ill-typed. `existing` is then unchanged.
pub fn merge_json_metadata(
    existing: &mut Value,
    required: &Value,
) -> Result<bool, serde_json::Error> {
    let mut merged = metadata_of(existing)?;
    if !merge_metadata(&mut merged, &metadata_of(required)?) {
        return Ok(false);
    }
    let mut changed = false;
    if let Value::Object(merged) = serde_json::to_value(merged)?
        && let Some(Value::Object(metadata)) = existing.get_mut("metadata")
    {
        for (key, value) in merged {
            if MERGED_KEYS.contains(&key.as_str()) {
                changed |= set(metadata.entry(key).or_insert(Value::Null), value);
            }
        }
    }
    Ok(changed)
}

fn metadata_of(object: &Value) -> Result<ObjectMeta, serde_json::Error> {
    ObjectMeta::deserialize(object.get("metadata").unwrap_or(&Value::Null))
}

/// Turns required metadata into metadata that can be created, by carrying out its removals.
pub fn strip_removals(metadata: &mut ObjectMeta) {
    for map in [&mut metadata.labels, &mut metadata.annotations]
        .into_iter()
        .flatten()
    {
        let required = std::mem::take(map);
        merge_map(map, &required);
    }
    if let Some(owners) = &mut metadata.owner_references {
        owners.retain(|owner| !owner.uid.ends_with('-'));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_real_changes_are_reported() {
        let owner = |version: &str, uid: &str| json!({"ownerReferences": [{"apiVersion": version, "kind": "K", "name": "n", "uid": uid}]});
        for (existing, required, expected) in [
            (
                json!({"labels": {"a": "1"}, "odd": 1}),
                json!({"labels": {"b": "2"}}),
                json!({"labels": {"a": "1", "b": "2"}, "odd": 1}),
            ),
            (
                json!({"labels": {"a": "1"}}),
                json!({"labels": {"a": "1"}, "name": ""}),
                json!({"labels": {"a": "1"}}),
            ),
            (
                json!({"labels": {"a": "1"}}),
                json!({"labels": {"a--": ""}}),
                json!({"labels": {}}),
            ),
            (
                json!({}),
                json!({"labels": {"a": "1", "a-": ""}, "finalizers": ["f"]}),
                json!({}),
            ),
            (owner("g/v1", "1"), owner("g/v2", "2"), owner("g/v2", "2")),
            (
                owner("g/v1", "1"),
                owner("g/v1", "1-"),
                json!({"ownerReferences": []}),
            ),
            (
                owner("g/v1", "recreated"),
                owner("g/v1", "1-"),
                owner("g/v1", "recreated"),
            ),
            (
                owner("g/v1", "1"),
                owner("other/v1", "-"),
                owner("g/v1", "1"),
            ),
        ] {
            let mut object = json!({"metadata": existing});
            let changed = merge_json_metadata(&mut object, &json!({"metadata": required})).unwrap();
            assert_eq!(
                (&object["metadata"], changed),
                (&expected, existing != expected),
                "{required}"
            );
        }
        assert!(merge_json_metadata(&mut json!({}), &json!({"metadata": {}})).is_err());
    }
}
