//! Edits to a generated CRD, for what its types cannot say.

use serde_json::{Value, json};

/// Where a CRD has the schema of its one version.
pub(super) const ROOT: &str = "/spec/versions/0/schema/openAPIV3Schema";

pub(super) fn set_printer_columns(crd: &mut Value, columns: Value) {
    set(crd, "/spec/versions/0", "additionalPrinterColumns", columns);
}

pub(super) fn add_rule(schema: &mut Value, pointer: &str, rule: &str, message: &str) {
    let Some(Value::Object(node)) = schema.pointer_mut(pointer) else {
        return;
    };
    if let Value::Array(rules) = node.entry("x-kubernetes-validations").or_insert(json!([])) {
        rules.push(json!({"rule": rule, "message": message}));
    }
}

pub(super) fn set(document: &mut Value, pointer: &str, key: &str, value: Value) {
    if let Some(Value::Object(node)) = document.pointer_mut(pointer) {
        node.insert(key.to_owned(), value);
    }
}

/// Gives each string, list and map of `crd` that has no bound of its own a generous one. What a
/// replica keeps in memory is then bounded too.
pub(super) fn add_size_limits(crd: &mut Value) {
    if let Some(schema) = crd.pointer_mut(ROOT) {
        limit_beneath(schema, "");
    }
}

/// `name` is the key that `schema` describes, or that of the list around it.
fn limit_beneath(schema: &mut Value, name: &str) {
    let Value::Object(schema) = schema else {
        return;
    };
    let limit = match schema.get("type").and_then(Value::as_str) {
        Some("string") => Some(("maxLength", longest_text(name))),
        Some("array") if name == "acceptedBy" => Some(("maxItems", 4096)),
        Some("array") => Some(("maxItems", 1024)),
        Some("object") if schema.contains_key("additionalProperties") => {
            Some(("maxProperties", 64))
        }
        _ => None,
    };
    if let Some((key, limit)) = limit {
        schema.entry(key).or_insert(json!(limit));
    }
    for (key, child) in schema {
        match (key.as_str(), child) {
            ("items" | "additionalProperties", child) => limit_beneath(child, name),
            ("properties", Value::Object(properties)) => {
                for (name, property) in properties {
                    limit_beneath(property, name);
                }
            }
            _ => {}
        }
    }
}

fn longest_text(name: &str) -> usize {
    match name {
        "lastValidSpec" => 1 << 20,
        "message" => 32 << 10,
        // The longest name of a resource or a label: a DNS name, a separator and a DNS label.
        _ => 317,
    }
}
