//! What the API server changes in a manifest before it stores it.

use serde_json::{Value, json};

use super::id_of;
use crate::kit::desired::fold_string_data;

/// A manifest as the API server would store it, without managedFields.
pub(crate) fn as_stored(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    fold_string_data(&mut manifest);
    default_protocols(&mut manifest);
    manifest
}

/// A port's protocol is part of its key, and manifests leave it to the default.
fn default_protocols(object: &mut Value) {
    let id = id_of(object);
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "Service") => default_to_tcp(object, "port"),
        ("" | "apps" | "batch", _) => default_to_tcp(object, "containerPort"),
        _ => {}
    }
}

/// A port is any map that has a number at `port_field`.
fn default_to_tcp(value: &mut Value, port_field: &str) {
    match value {
        Value::Object(members) if members.get(port_field).is_some_and(Value::is_number) => {
            members.entry("protocol").or_insert(json!("TCP"));
        }
        Value::Object(members) => {
            for member in members.values_mut() {
                default_to_tcp(member, port_field);
            }
        }
        Value::Array(items) => {
            for item in items {
                default_to_tcp(item, port_field);
            }
        }
        _ => {}
    }
}
