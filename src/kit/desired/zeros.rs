//! Which zero values the API server drops.
//!
//! It drops the zero of a plain Go field, and keeps that of a pointer, where `false` and absent
//! mean different things. Its published schema does not say which is which, so the names are here.

use kube::api::{DynamicObject, GroupVersionKind};
use serde_json::Value;

use super::kinds::{self, Storage};

/// Most booleans and numbers are pointers. A plain one missing here costs a write that changes
/// nothing.
const PLAIN_SCALARS: &[&str] = &[
    "chapAuthDiscovery",
    "chapAuthSession",
    "healthCheckNodePort",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "minReadySeconds",
    "nodePort",
    "number",
    "partition",
    "paused",
    "publishNotReadyAddresses",
    "readOnly",
    "sslEnabled",
    "stdin",
    "stdinOnce",
    "tty",
];

/// Most strings are plain. These are pointers that may be empty.
const POINTER_STRINGS: &[&str] = &["apiGroup", "storageClassName", "volumeAttributesClassName"];

/// Names that are pointers only under this parent.
const POINTERS_UNDER: &[(&str, &str)] = &[
    ("csi", "fsType"),
    ("csi", "readOnly"),
    ("dataSourceRef", "namespace"),
    ("service", "path"),
];

/// An empty map is dropped, but an empty value in it is not, and neither is an empty struct.
const MAPS: &[&str] = &[
    "annotations",
    "labels",
    "limits",
    "matchLabels",
    "nodeSelector",
    "options",
    "overhead",
    "parameters",
    "requests",
    "volumeAttributes",
];

impl Storage {
    pub(super) fn of(object: &DynamicObject) -> Self {
        let kind = object
            .types
            .as_ref()
            .and_then(|types| GroupVersionKind::try_from(types).ok());
        let rule = kind.and_then(|kind| kinds::merge_rule(&kind.group, &kind.kind));
        rule.map_or(Self::BuiltIn, |rule| rule.storage)
    }

    fn is_map(self, name: &str) -> bool {
        MAPS.contains(&name) || (self == Self::Service && name == "selector")
    }

    /// Whether the field `name` of `parent` is absent once `value` has been written to it.
    pub(super) fn drops(self, parent: &str, name: &str, value: &Value) -> bool {
        let keeps_zeros =
            self == Self::Custom || self.is_map(parent) || POINTERS_UNDER.contains(&(parent, name));
        match value {
            Value::Null => true,
            _ if keeps_zeros => false,
            Value::Bool(_) | Value::Number(_) => {
                (value == false || value == 0) && PLAIN_SCALARS.contains(&name)
            }
            Value::String(text) => text.is_empty() && !POINTER_STRINGS.contains(&name),
            Value::Array(items) => items.is_empty(),
            Value::Object(members) => members.values().all(Value::is_null) && self.is_map(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_custom_resource_keeps_every_zero() {
        let of = |version, kind| {
            Storage::of(
                &serde_json::from_value(
                    json!({"apiVersion": version, "kind": kind, "metadata": {}}),
                )
                .unwrap(),
            )
        };
        for (name, zero) in [
            ("path", json!("")),
            ("paused", json!(false)),
            ("labels", json!({})),
            ("args", json!([])),
        ] {
            assert!(
                of("apps/v1", "Deployment").drops("spec", name, &zero),
                "{name}"
            );
            assert!(
                !of("monitoring.coreos.com/v1", "ServiceMonitor").drops("spec", name, &zero),
                "{name}"
            );
        }
    }
}
