//! Who holds which field, according to `managedFields`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::Value;

use super::Declaration;
use crate::fields::{FieldPath, FieldSet};

/// Fields, each with its managers.
pub(super) type Owners = BTreeMap<FieldPath, Vec<String>>;

pub(super) fn paths_of(entry: &ManagedFieldsEntry) -> Vec<FieldPath> {
    let Some(fields) = &entry.fields_v1 else {
        return Vec::new();
    };
    let fields: FieldSet = fields.0.to_string().parse().unwrap_or_default();
    fields.paths()
}

/// Every field of every entry but the one that `field_manager` applies, with its managers.
pub(super) fn other_owners(entries: &[ManagedFieldsEntry], field_manager: &str) -> Owners {
    let mut owners = Owners::new();
    for entry in entries {
        let manager = entry.manager.clone().unwrap_or_default();
        if manager == field_manager && entry.operation.as_deref() == Some("Apply") {
            continue;
        }
        for path in paths_of(entry) {
            owners.entry(path).or_default().push(manager.clone());
        }
    }
    owners
}

/// What only an earlier manager holds at a policy path that is no longer declared.
pub(super) fn leftovers(
    declaration: &Declaration,
    declared: &Value,
    entries: &[ManagedFieldsEntry],
) -> FieldSet {
    if declaration.predecessors.is_empty() {
        return FieldSet::default();
    }
    let owners = other_owners(entries, &declaration.field_manager);
    let mut given_up = Vec::new();
    for (path, _) in &declaration.policies {
        if path.find(declared).is_none()
            && is_held_only_by(&declaration.predecessors, path, &owners)
        {
            given_up.push(path);
        }
    }
    owners
        .into_keys()
        .filter(|field| given_up.iter().any(|path| path.covers(field)))
        .filter(|field| field.find(declared).is_none())
        .collect()
}

/// Whether some field at or beneath `path` has a manager, and each such manager is in `managers`.
fn is_held_only_by(managers: &[String], path: &FieldPath, owners: &Owners) -> bool {
    let mut holders = owners
        .iter()
        .filter(|(field, _)| path.covers(field))
        .flat_map(|(_, holders)| holders)
        .peekable();
    holders.peek().is_some() && holders.all(|holder| managers.contains(holder))
}
