//! What Tenure may do: no Secret but its own, and no write to users' objects.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::common::{NAME, Parameters, SECRET, object};
use crate::ownership::Tool;
use crate::verdict::AGGREGATE_TO_PARENTS;

pub(super) const PARENTS: &str = "tenure-parents";

/// RBAC has no wildcard for names. This many pages hold 6 MiB.
const LEDGER_PAGES: usize = 32;
const RBAC: &str = "rbac.authorization.k8s.io";
const RBAC_V1: &str = "rbac.authorization.k8s.io/v1";

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// An apply that creates is authorised by name, so `create` opens no other object.
fn named_rule(group: &str, resources: &[&str], name: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "resourceNames": [name], "verbs": verbs})
}

const READ_AND_APPLY: &[&str] = &["get", "list", "watch", "create", "patch"];

pub(super) fn service_account(parameters: &Parameters) -> Value {
    object(
        "v1",
        "ServiceAccount",
        Some(&parameters.namespace),
        NAME,
        &json!({}),
    )
}

pub(super) fn cluster_role(_: &Parameters) -> Value {
    let mut rules = vec![
        rule(
            "tenure.dev",
            &["ownershippolicies"],
            &["get", "list", "watch"],
        ),
        rule("tenure.dev", &["ownershippolicies/status"], &["patch"]),
        rule(
            "tenure.dev",
            &["unlocks"],
            &["get", "list", "watch", "delete"],
        ),
        rule("tenure.dev", &["ownershipexceptions"], &["list", "watch"]),
        rule("tenure.dev", &["ownershipexceptions/status"], &["patch"]),
        rule("", &["namespaces"], &["list", "watch"]),
        rule("", &["events"], &["create"]),
        // The parents of a Scale or an Eviction, and where a custom one keeps its replicas.
        rule("", &["pods", "replicationcontrollers"], &["get"]),
        rule(
            "apps",
            &["deployments", "replicasets", "statefulsets"],
            &["get"],
        ),
        // An operator may own a CRD, and take it along.
        rule(
            "apiextensions.k8s.io",
            &["customresourcedefinitions"],
            &["get", "list", "watch"],
        ),
        named_rule(
            "admissionregistration.k8s.io",
            &[
                "mutatingwebhookconfigurations",
                "validatingwebhookconfigurations",
            ],
            NAME,
            READ_AND_APPLY,
        ),
        named_rule(RBAC, &["clusterroles"], NAME, &["get"]),
    ];
    rules.extend(source_rules());
    object(RBAC_V1, "ClusterRole", None, NAME, &json!({"rules": rules}))
}

/// For the sources and autoscalers that are asked before a refusal, and whose inventories are
/// watched.
fn source_rules() -> Vec<Value> {
    let mut sources: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for kind in Tool::all().iter().flat_map(Tool::kinds_read) {
        sources
            .entry(&kind.group)
            .or_default()
            .insert(kind.resource.as_str());
    }
    sources
        .into_iter()
        .map(|(group, resources)| rule(group, &Vec::from_iter(resources), &["list", "watch"]))
        .collect()
}

/// Gathers users' roles that let Tenure look up and list their own kinds.
pub(super) fn parents_role(_: &Parameters) -> Value {
    let selector = json!({"matchLabels": {AGGREGATE_TO_PARENTS: "true"}});
    object(
        RBAC_V1,
        "ClusterRole",
        None,
        PARENTS,
        &json!({"aggregationRule": {"clusterRoleSelectors": [selector]}}),
    )
}

/// What a deleted Namespace or CRD would take along is listed with the built-in role, which covers
/// no Secret.
pub(super) fn view_binding(parameters: &Parameters) -> Value {
    let mut binding = binding("ClusterRole", "view", parameters);
    json_patch::merge(&mut binding, &json!({"metadata": {"name": "tenure-view"}}));
    binding
}

/// Lets whoever may view a namespace run `tenure who` there. Policies are cluster-scoped, so that
/// takes a ClusterRoleBinding.
pub(super) fn viewer_role(_: &Parameters) -> Value {
    let resources = ["ownershipexceptions", "ownershippolicies", "unlocks"];
    aggregated(
        "tenure-viewer",
        "view",
        &rule("tenure.dev", &resources, &["get", "list", "watch"]),
    )
}

pub(super) fn exceptions_role(_: &Parameters) -> Value {
    let verbs = ["create", "update", "patch", "delete", "deletecollection"];
    aggregated(
        "tenure-exceptions",
        "admin",
        &rule("tenure.dev", &["ownershipexceptions"], &verbs),
    )
}

/// For whoever is on call. Nothing binds it. Bound in one namespace, it lets a team approve there
/// under `delegate.unlocks`, though not read what it approves.
pub(super) fn approver_role(_: &Parameters) -> Value {
    let verbs = [
        "get", "list", "watch", "create", "update", "patch", "delete",
    ];
    let further_pages = (1..LEDGER_PAGES).map(|number| format!("tenure-ledger-{number}"));
    let pages: Vec<_> = ["tenure-ledger".to_owned()]
        .into_iter()
        .chain(further_pages)
        .collect();
    let rules = [
        rule("tenure.dev", &["unlocks"], &verbs),
        rule("tenure.dev", &["ownershippolicies"], &["get", "list"]),
        // It says which namespace Tenure is in.
        named_rule(RBAC, &["clusterrolebindings"], NAME, &["get"]),
        json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": pages, "verbs": ["get"]}),
    ];
    object(
        RBAC_V1,
        "ClusterRole",
        None,
        "tenure-approver",
        &json!({"rules": rules}),
    )
}

fn aggregated(name: &str, to: &str, rule: &Value) -> Value {
    let metadata = json!({"labels": {format!("{RBAC}/aggregate-to-{to}"): "true"}});
    object(
        RBAC_V1,
        "ClusterRole",
        None,
        name,
        &json!({"metadata": metadata, "rules": [rule]}),
    )
}

pub(super) fn role(parameters: &Parameters) -> Value {
    let rules = [
        named_rule("", &["secrets"], SECRET, READ_AND_APPLY),
        // The ledger and the history take as many as they need.
        rule("", &["configmaps"], &[READ_AND_APPLY, &["delete"]].concat()),
        named_rule(
            "coordination.k8s.io",
            &["leases"],
            NAME,
            &["get", "create", "patch"],
        ),
    ];
    object(
        RBAC_V1,
        "Role",
        Some(&parameters.namespace),
        NAME,
        &json!({"rules": rules}),
    )
}

/// For whoever may read the history. Nothing binds it.
pub(super) fn auditor_role(parameters: &Parameters) -> Value {
    let rules = [rule("", &["configmaps"], &["get", "list"])];
    object(
        RBAC_V1,
        "Role",
        Some(&parameters.namespace),
        "tenure-auditor",
        &json!({"rules": rules}),
    )
}

pub(super) fn binding(
    role_kind: &str,
    name: &str,
    Parameters { namespace, .. }: &Parameters,
) -> Value {
    let body = json!({
        "roleRef": {"apiGroup": RBAC, "kind": role_kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": NAME}],
    });
    object(
        RBAC_V1,
        &format!("{role_kind}Binding"),
        (role_kind == "Role").then_some(namespace),
        name,
        &body,
    )
}
