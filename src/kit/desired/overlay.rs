//! Merging a desired object onto the existing one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::immutable::immutable_changes;
use super::kinds::{self, MergeRule};
use super::pointer::{at, copy, group_and_kind, items_at, put, text_at};
use crate::fields::FieldPath;
use crate::kit::merge::{merge_crd, merge_json_metadata, set};

/// A change that takes deleting the object and creating it again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} cannot be changed; the object has to be recreated")]
#[non_exhaustive]
pub struct ImmutableChange {
    /// The field that differs.
    pub field: FieldPath,
}

/// Why a desired object was not merged. The existing one is then unchanged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MergeError {
    /// See [`recreate`](super::recreate).
    #[error(transparent)]
    Immutable(ImmutableChange),
    /// There is no rule for this kind. [`declare`](crate::kit::declare) works for any.
    #[error("there is no rule for merging the kind {0:?}")]
    UnsupportedKind(String),
    /// The two objects are of different kinds.
    #[error("the existing and the desired object are of different kinds")]
    KindMismatch,
    /// An object does not have the shape of its kind.
    #[error("an object is malformed")]
    Malformed(#[from] serde_json::Error),
}

/// Makes `existing` what is desired, keeps what others set, and says whether anything changed.
///
/// Metadata is merged as by [`merge_metadata`](crate::kit::merge::merge_metadata), a pod
/// template's too. The rest is replaced, apart from an autoscaler's replicas, allocated addresses
/// and node ports, and aggregated rules. A default that the API server filled in is dropped, and so
/// counts as a change; [`ensure`](super::ensure) knows better.
///
/// # Errors
///
/// See [`MergeError`].
pub fn merge_desired(
    existing: &mut DynamicObject,
    desired: &DynamicObject,
) -> Result<bool, MergeError> {
    let live = serde_json::to_value(&*existing)?;
    let mut desired = serde_json::to_value(desired)?;
    fold_string_data(&mut desired);
    let (group, kind) = group_and_kind(&desired);
    if (group, kind) != group_and_kind(&live) {
        return Err(MergeError::KindMismatch);
    }
    if (group, kind) == ("apiextensions.k8s.io", "CustomResourceDefinition") {
        let mut crd = serde_json::from_value(live)?;
        let changed = merge_crd(&mut crd, &serde_json::from_value(desired)?);
        *existing = serde_json::from_value(serde_json::to_value(crd)?)?;
        return Ok(changed);
    }
    let rule = kinds::merge_rule(group, kind)
        .ok_or_else(|| MergeError::UnsupportedKind(kind.to_owned()))?;
    let is_stored = existing.metadata.creation_timestamp.is_some();
    if is_stored && let Some(field) = immutable_changes(&live, &desired).into_iter().next() {
        return Err(MergeError::Immutable(ImmutableChange { field }));
    }
    let mut merged = live.clone();
    merge_json_metadata(&mut merged, &desired)?;
    for field in rule.replaced {
        copy(&desired, &mut merged, &format!("/{field}"));
    }
    if !is_stored {
        // These can be set only when the object is created.
        for pointer in ["/type", "/roleRef"] {
            if desired.pointer(pointer).is_some() {
                copy(&desired, &mut merged, pointer);
            }
        }
    }
    keep_what_others_set(&rule, &live, &mut merged, is_stored)?;
    default_subject_groups(&mut merged);
    Ok(set(existing, serde_json::from_value(merged)?))
}

fn keep_what_others_set(
    rule: &MergeRule,
    live: &Value,
    merged: &mut Value,
    is_stored: bool,
) -> Result<(), serde_json::Error> {
    let service_type = text_at(merged, "/spec/type").to_owned();
    if service_type != "ExternalName" {
        for pointer in rule.kept {
            keep_unless_set(live, merged, pointer);
        }
    }
    if service_type == "LoadBalancer" {
        keep_unless_set(live, merged, "/spec/loadBalancerClass");
        keep_unless_set(live, merged, "/spec/loadBalancerIP");
        keep_unless_set(live, merged, "/spec/loadBalancerSourceRanges");
        if at(merged, "/spec/externalTrafficPolicy") == "Local" {
            keep_unless_set(live, merged, "/spec/healthCheckNodePort");
        }
    }
    // The control plane fills an aggregated role.
    if !at(merged, "/aggregationRule").is_null() {
        copy(live, merged, "/rules");
    }
    // `immutable_changes` has found the claim templates equal.
    if is_stored {
        copy(live, merged, "/spec/volumeClaimTemplates");
    }
    if matches!(service_type.as_str(), "NodePort" | "LoadBalancer") {
        keep_in_items(live, merged, "/spec/ports", "/nodePort");
    }
    for injected in ["/clientConfig/caBundle", "/namespaceSelector"] {
        keep_in_items(live, merged, "/webhooks", injected);
    }
    keep_template_metadata(live, merged)
}

fn keep_unless_set(live: &Value, merged: &mut Value, pointer: &str) {
    if at(merged, pointer).is_null() {
        copy(live, merged, pointer);
    }
}

/// Keeps `field` in each item of `list` that does not set it. Items are matched by name.
fn keep_in_items(live: &Value, merged: &mut Value, list: &str, field: &str) {
    let Some(Value::Array(items)) = merged.pointer_mut(list) else {
        return;
    };
    let live_items = items_at(live, list);
    for item in items {
        let name = item.get("name");
        if let Some(live_item) = live_items.iter().find(|other| other.get("name") == name) {
            keep_unless_set(live_item, item, field);
        }
    }
}

/// `kubectl rollout restart` annotates the pod template.
fn keep_template_metadata(live: &Value, merged: &mut Value) -> Result<(), serde_json::Error> {
    let wanted = at(merged, "/spec/template");
    if wanted.get("metadata").is_none() {
        return Ok(());
    }
    let live_metadata = live.pointer("/spec/template/metadata");
    let mut template = json!({"metadata": live_metadata.unwrap_or(&json!({}))});
    merge_json_metadata(&mut template, wanted)?;
    let metadata = at(&template, "/metadata").clone();
    put(merged, "/spec/template/metadata", metadata);
    Ok(())
}

/// The one default outside a spec. Without it, a binding would be rewritten on every pass.
fn default_subject_groups(binding: &mut Value) {
    let Some(Value::Array(subjects)) = binding.get_mut("subjects") else {
        return;
    };
    for subject in subjects {
        if text_at(subject, "/apiGroup").is_empty() {
            let group = match text_at(subject, "/kind") {
                "ServiceAccount" => Value::Null,
                _ => "rbac.authorization.k8s.io".into(),
            };
            put(subject, "/apiGroup", group);
        }
    }
}

/// Moves a Secret's `stringData` into `data`, as the API server does.
pub(crate) fn fold_string_data(object: &mut Value) {
    if group_and_kind(object) == ("", "Secret")
        && let Some(members) = object.as_object_mut()
        && let Some(Value::Object(mut data)) = members.remove("stringData")
    {
        for value in data.values_mut() {
            let plain = value.as_str().unwrap_or_default();
            *value = BASE64_STANDARD.encode(plain).into();
        }
        json_patch::merge(object, &json!({"data": data}));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(kind: &str, live: &Value, desired: &Value) -> Result<Value, String> {
        let (version, kind) = kind.split_once(' ').unwrap();
        let object = |body: &Value| -> DynamicObject {
            let mut object = json!({"apiVersion": version, "kind": kind, "metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}});
            json_patch::merge(&mut object, body);
            serde_json::from_value(object).unwrap()
        };
        let mut existing = object(live);
        existing.metadata.labels = Some([("foreign".to_owned(), "label".to_owned())].into());
        merge_desired(&mut existing, &object(desired)).map_err(|error| error.to_string())?;
        assert!(
            !merge_desired(&mut existing, &object(desired)).unwrap(),
            "a second merge changed {kind}"
        );
        assert_eq!(existing.metadata.labels.unwrap()["foreign"], "label");
        Ok(existing.data)
    }

    #[test]
    fn what_is_no_longer_desired_goes_and_what_others_set_stays() {
        let restarted = json!({"annotations": {"restartedAt": "now"}});
        for (kind, live, desired, expected) in [
            (
                "apps/v1 Deployment",
                json!({"spec": {"replicas": 7, "strategy": {"rollingUpdate": {}}, "template": {"metadata": restarted, "spec": {"hostPID": true}}}}),
                json!({"spec": {"strategy": {"type": "Recreate"}, "template": {"metadata": {}, "spec": {}}}}),
                json!({"spec": {"replicas": 7, "strategy": {"type": "Recreate"}, "template": {"metadata": restarted, "spec": {}}}}),
            ),
            (
                "v1 Service",
                json!({"spec": {"clusterIP": "ip", "selector": {"old": "1"}, "ports": [{"name": "a", "port": 1, "nodePort": 30001}]}}),
                json!({"spec": {"type": "NodePort", "selector": {"new": "1"}, "ports": [{"name": "a", "port": 2}]}}),
                json!({"spec": {"type": "NodePort", "clusterIP": "ip", "selector": {"new": "1"}, "ports": [{"name": "a", "port": 2, "nodePort": 30001}]}}),
            ),
            (
                "v1 Secret",
                json!({"type": "Opaque", "data": {"old": ""}}),
                json!({"stringData": {"a": "b"}}),
                json!({"type": "Opaque", "data": {"a": "Yg=="}}),
            ),
            (
                "v1 ConfigMap",
                json!({"binaryData": {"a": ""}}),
                json!({"data": {"a": "1"}}),
                json!({"data": {"a": "1"}}),
            ),
            (
                "v1 ServiceAccount",
                json!({"secrets": [1], "imagePullSecrets": [2]}),
                json!({}),
                json!({"secrets": [1], "imagePullSecrets": [2]}),
            ),
            (
                "rbac.authorization.k8s.io/v1 ClusterRole",
                json!({"rules": [1]}),
                json!({"aggregationRule": {}}),
                json!({"rules": [1], "aggregationRule": {}}),
            ),
            (
                "rbac.authorization.k8s.io/v1 Role",
                json!({"rules": [1]}),
                json!({}),
                json!({}),
            ),
            (
                "route.openshift.io/v1 Route",
                json!({"spec": {"host": "h", "a": 1}}),
                json!({"spec": {"b": 1}}),
                json!({"spec": {"host": "h", "b": 1}}),
            ),
        ] {
            assert_eq!(merged(kind, &live, &desired), Ok(expected), "{kind}");
        }
        for kind in [
            "apps/v1 DaemonSet",
            "apps/v1 StatefulSet",
            "networking.k8s.io/v1 Ingress",
            "autoscaling/v2 HorizontalPodAutoscaler",
            "policy/v1 PodDisruptionBudget",
            "monitoring.coreos.com/v1 ServiceMonitor",
            "monitoring.coreos.com/v1 PodMonitor",
        ] {
            assert_eq!(
                merged(kind, &json!({"spec": {"a": 1}}), &json!({"spec": {"b": 1}})),
                Ok(json!({"spec": {"b": 1}})),
                "{kind}"
            );
        }
        assert!(
            merged("a.io/v1 Toy", &json!({}), &json!({}))
                .unwrap_err()
                .contains("Toy")
        );
    }

    #[test]
    fn an_immutable_change_names_its_field() {
        let claims = |claim: Value| json!({"spec": {"volumeClaimTemplates": [claim]}});
        let stored =
            claims(json!({"spec": {"volumeMode": "Filesystem"}, "status": {"phase": "Pending"}}));
        assert_eq!(
            merged("apps/v1 StatefulSet", &stored, &claims(json!({"spec": {}}))),
            Ok(stored.clone())
        );
        for (kind, live, desired, field) in [
            (
                "apps/v1 DaemonSet",
                json!({"spec": {"selector": {"a": 1}}}),
                json!({"spec": {"selector": {"a": 2}}}),
                "spec.selector",
            ),
            (
                "apps/v1 StatefulSet",
                stored,
                claims(json!({"metadata": {"labels": {"a": "b"}}, "spec": {}})),
                "spec.volumeClaimTemplates",
            ),
            (
                "apps/v1 StatefulSet",
                json!({"spec": {"serviceName": "a"}}),
                json!({"spec": {"serviceName": "b"}}),
                "spec.serviceName",
            ),
            (
                "rbac.authorization.k8s.io/v1 RoleBinding",
                json!({"roleRef": {"name": "a"}}),
                json!({"roleRef": {"name": "b"}}),
                "roleRef.name",
            ),
            (
                "v1 Secret",
                json!({"type": "Opaque"}),
                json!({"type": "kubernetes.io/tls"}),
                "type",
            ),
            (
                "v1 ConfigMap",
                json!({"immutable": true}),
                json!({"data": {"a": "1"}}),
                "data",
            ),
            (
                "v1 Service",
                json!({"spec": {"clusterIP": "ip"}}),
                json!({"spec": {"clusterIP": "None"}}),
                "spec.clusterIP",
            ),
        ] {
            assert_eq!(
                merged(kind, &live, &desired),
                Err(format!(
                    "{field} cannot be changed; the object has to be recreated"
                ))
            );
        }
    }
}
