//! Merging a desired object onto the existing one.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::kinds::{self, Kind};
use super::stored::is_stored_form;
use crate::fields::FieldPath;
use crate::kit::merge::{merge_crd, merge_json_metadata, set, without_empties};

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

fn group_and_kind(object: &Value) -> (&str, &str) {
    let text = |key| object.get(key).and_then(Value::as_str).unwrap_or_default();
    (
        text("apiVersion")
            .split_once('/')
            .map_or("", |(group, _)| group),
        text("kind"),
    )
}

fn at<'v>(object: &'v Value, pointer: &str) -> &'v Value {
    object.pointer(pointer).unwrap_or(&Value::Null)
}

/// Sets a field whose parent exists. Null removes it.
fn put(object: &mut Value, pointer: &str, value: Value) {
    let (parent, name) = pointer.rsplit_once('/').unwrap_or_default();
    if let Some(Value::Object(members)) = object.pointer_mut(parent) {
        if value.is_null() {
            members.remove(name)
        } else {
            members.insert(name.to_owned(), value)
        };
    }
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
    let (live, mut desired) = (
        serde_json::to_value(&*existing)?,
        serde_json::to_value(desired)?,
    );
    fold_string_data(&mut desired);
    let (group, name) = group_and_kind(&desired);
    if (group, name) != group_and_kind(&live) {
        return Err(MergeError::KindMismatch);
    }
    if (group, name) == ("apiextensions.k8s.io", "CustomResourceDefinition") {
        let mut crd = serde_json::from_value(live)?;
        let changed = merge_crd(&mut crd, &serde_json::from_value(desired)?);
        *existing = serde_json::from_value(serde_json::to_value(crd)?)?;
        return Ok(changed);
    }
    let kind =
        kinds::kind(group, name).ok_or_else(|| MergeError::UnsupportedKind(name.to_owned()))?;
    let is_stored = existing.metadata.creation_timestamp.is_some();
    if is_stored && let Some(field) = immutable_changes(&live, &desired).into_iter().next() {
        return Err(MergeError::Immutable(ImmutableChange { field }));
    }
    let mut merged = live.clone();
    merge_json_metadata(&mut merged, &desired)?;
    let once_only = ["type", "roleRef"]
        .into_iter()
        .filter(|field| !is_stored && desired.get(field).is_some());
    for field in kind.replaced.iter().copied().chain(once_only) {
        put(
            &mut merged,
            &format!("/{field}"),
            desired.get(field).cloned().unwrap_or_default(),
        );
    }
    keep_what_others_set(&kind, &live, &mut merged, is_stored)?;
    default_subject_groups(&mut merged);
    Ok(set(existing, serde_json::from_value(merged)?))
}

fn keep_what_others_set(
    kind: &Kind,
    live: &Value,
    merged: &mut Value,
    is_stored: bool,
) -> Result<(), serde_json::Error> {
    let service_type = at(merged, "/spec/type")
        .as_str()
        .unwrap_or_default()
        .to_owned();
    let mut kept: Vec<_> = kind
        .kept
        .iter()
        .copied()
        .filter(|_| service_type != "ExternalName")
        .collect();
    if service_type == "LoadBalancer" {
        kept.extend([
            "/spec/loadBalancerClass",
            "/spec/loadBalancerIP",
            "/spec/loadBalancerSourceRanges",
        ]);
        kept.extend(
            (at(merged, "/spec/externalTrafficPolicy") == "Local")
                .then_some("/spec/healthCheckNodePort"),
        );
    }
    for pointer in kept {
        if at(merged, pointer).is_null() {
            put(merged, pointer, at(live, pointer).clone());
        }
    }
    // The control plane fills an aggregated role, and claim templates were found equal.
    let owned_elsewhere = [
        ("/rules", !at(merged, "/aggregationRule").is_null()),
        ("/spec/volumeClaimTemplates", is_stored),
    ];
    for (pointer, _) in owned_elsewhere.into_iter().filter(|(_, applies)| *applies) {
        put(merged, pointer, at(live, pointer).clone());
    }
    if matches!(service_type.as_str(), "NodePort" | "LoadBalancer") {
        keep_in_items(live, merged, "/spec/ports", "/nodePort");
    }
    for injected in ["/clientConfig/caBundle", "/namespaceSelector"] {
        keep_in_items(live, merged, "/webhooks", injected);
    }
    // `kubectl rollout restart` annotates the pod template.
    if let Some(wanted) = merged
        .pointer("/spec/template")
        .filter(|template| template.get("metadata").is_some())
    {
        let mut template =
            json!({"metadata": live.pointer("/spec/template/metadata").unwrap_or(&json!({}))});
        merge_json_metadata(&mut template, wanted)?;
        put(
            merged,
            "/spec/template/metadata",
            at(&template, "/metadata").clone(),
        );
    }
    Ok(())
}

/// The one default outside a spec. Without it, a binding would be rewritten on every pass.
fn default_subject_groups(binding: &mut Value) {
    for subject in binding
        .get_mut("subjects")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        if at(subject, "/apiGroup").as_str().is_none_or(str::is_empty) {
            let group =
                (at(subject, "/kind") != "ServiceAccount").then_some("rbac.authorization.k8s.io");
            put(subject, "/apiGroup", group.into());
        }
    }
}

/// Keeps `field` in each item of `list` that does not set it. Items are matched by name.
fn keep_in_items(live: &Value, merged: &mut Value, list: &str, field: &str) {
    let known = at(live, list).as_array().map_or(&[][..], Vec::as_slice);
    let items = merged
        .pointer_mut(list)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    for item in items.filter(|item| at(item, field).is_null()) {
        if let Some(same) = known
            .iter()
            .find(|other| other.get("name") == item.get("name"))
        {
            put(item, field, at(same, field).clone());
        }
    }
}

/// Moves a Secret's `stringData` into `data`, as the API server does.
pub(crate) fn fold_string_data(object: &mut Value) {
    if group_and_kind(object) == ("", "Secret")
        && let Some(Value::Object(plain)) = object
            .as_object_mut()
            .and_then(|members| members.remove("stringData"))
    {
        let encode = |(key, value): (String, Value)| {
            (
                key,
                BASE64_STANDARD.encode(value.as_str().unwrap_or_default()),
            )
        };
        json_patch::merge(
            object,
            &json!({"data": plain.into_iter().map(encode).collect::<Value>()}),
        );
    }
}

/// The immutable fields that `desired` would change. One that it leaves out is no change.
pub(crate) fn immutable_changes(live: &Value, desired: &Value) -> Vec<FieldPath> {
    let differs =
        |pointer: &str| without_empties(at(live, pointer)) != without_empties(at(desired, pointer));
    let (group, name) = group_and_kind(desired);
    let mut changed = Vec::new();
    for (pointer, default) in kinds::kind(group, name)
        .iter()
        .flat_map(|kind| kind.immutable)
    {
        let is_default = at(live, pointer).is_null()
            && at(desired, pointer).as_str() == *default
            && default.is_some();
        changed.extend(
            (!at(desired, pointer).is_null() && !is_default && differs(pointer))
                .then_some(*pointer),
        );
    }
    match (group, name) {
        ("", "ConfigMap" | "Secret") if at(live, "/immutable") == true => {
            changed.extend(
                ["/data", "/binaryData"]
                    .into_iter()
                    .filter(|pointer| differs(pointer)),
            );
            changed.extend((at(desired, "/immutable") == false).then_some("/immutable"));
        }
        ("", "Service") => {
            let has_address = |service| {
                at(service, "/spec/clusterIP")
                    .as_str()
                    .is_some_and(|address| !address.is_empty())
            };
            changed.extend(
                (has_address(live) && has_address(desired) && differs("/spec/clusterIP"))
                    .then_some("/spec/clusterIP"),
            );
        }
        ("apps", "StatefulSet") if !same_claim_templates(live, desired) => {
            changed.push("/spec/volumeClaimTemplates");
        }
        _ => {}
    }
    let is_changed = |pointer: &&str| {
        !at(desired, pointer).is_null() && !is_stored_form(at(live, pointer), at(desired, pointer))
    };
    changed.extend(
        kinds::immutable_and_unmerged(group, name)
            .iter()
            .copied()
            .filter(is_changed),
    );
    changed
        .into_iter()
        .map(|pointer| FieldPath::of_fields(pointer.split('/').skip(1)))
        .collect()
}

fn same_claim_templates(live: &Value, desired: &Value) -> bool {
    let [live, desired] = [live, desired].map(|set| {
        at(set, "/spec/volumeClaimTemplates")
            .as_array()
            .cloned()
            .unwrap_or_default()
    });
    live.len() == desired.len()
        && live.iter().zip(desired).all(|(live, mut desired)| {
            if at(&desired, "/spec/volumeMode")
                .as_str()
                .is_none_or(str::is_empty)
            {
                put(
                    &mut desired,
                    "/spec/volumeMode",
                    at(live, "/spec/volumeMode").clone(),
                );
            }
            [
                "/metadata/name",
                "/metadata/labels",
                "/metadata/annotations",
                "/spec",
            ]
            .iter()
            .all(|pointer| {
                let (live, desired) = (at(live, pointer), at(&desired, pointer));
                is_stored_form(live, desired) && is_stored_form(desired, live)
            })
        })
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
