//! Stepping in as someone on call does, against a registered Tenure.

mod approvals;
mod deletions;
mod hand_over;
mod load;
mod migration;
mod replicas;
mod trail;
mod unlocks;
mod upgrade;

use std::sync::OnceLock;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::lab::objects::{policy, with};
use crate::lab::{Api, Cluster, Output, Reply, Server, run};

const ARGO: &str = "system:serviceaccount:argocd:argocd-application-controller";

/// For tests that keep to namespaces and policies of their own.
fn shared() -> &'static (Cluster, Server) {
    static SHARED: OnceLock<(Cluster, Server)> = OnceLock::new();
    SHARED.get_or_init(|| Cluster::uncached().with_controllers().with_tenure())
}

fn user(name: &str) -> Value {
    json!([{"kind": "User", "name": name}])
}

/// Enforces what Flux and Argo CD hold in the namespace `name`, with `oncall` to break glass.
fn guarding(name: &str, more: &Value) -> Value {
    let spec = json!({"mode": "Enforce", "match": {"namespaces": [name]}, "breakGlass": user("oncall"),
        "managers": [{"name": "flux", "preset": "Flux"}, {"name": "argocd", "preset": "ArgoCD"}]});
    policy(name, &with(&spec, more))
}

/// `oncall` in a new, guarded namespace of the shared cluster.
fn on_call_in(name: &str, more: &Value) -> Api<'static> {
    let (cluster, _) = shared();
    let api = cluster.namespace(name).by("oncall");
    cluster.adopt(&guarding(name, more));
    api
}

fn tenure(api: &Api<'_>, arguments: &str) -> Output {
    run(&mut api.tenure(&arguments.split(' ').collect::<Vec<_>>()))
}

/// Changes `data.a` of a ConfigMap to something new.
fn edit(api: &Api<'_>, name: &str) -> Reply {
    api.patch(
        &format!("configmaps/{name}"),
        &json!({"data": {"a": fastrand::u64(..).to_string()}}),
    )
}

/// An Unlock of its whole namespace, which ends `hours` from now.
fn unlock(name: &str, hours: i64) -> Value {
    let until = format!(
        "{:.0}",
        Timestamp::now() + SignedDuration::from_hours(hours)
    );
    json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "Unlock", "metadata": {"name": name},
        "spec": {"until": until, "reason": "INC-1"}})
}

fn unlocks_in(api: &Api<'_>) -> Vec<Value> {
    api.get("unlocks")["items"].as_array().unwrap().clone()
}

/// Applies as the Argo CD application `shop`.
fn argo(api: &Api<'_>, object: &Value) -> Reply {
    let group = object["apiVersion"]
        .as_str()
        .unwrap()
        .split_once('/')
        .unwrap_or_default()
        .0;
    let [kind, name] =
        [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap());
    let id = format!("shop:{group}/{kind}:{}/{name}", api.namespace);
    let tracked = with(
        object,
        &json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": id}}}),
    );
    api.by(ARGO).apply("argocd-controller", &tracked)
}
