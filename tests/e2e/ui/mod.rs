//! `tenure ui`

mod access;
mod browsing;
mod live;
mod readiness;

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::lab::objects::{APPS, policy, with};
use crate::lab::{Api, Cluster, Reply, Ui};

const SAMPLE: &str = "examples/audit/decisions.jsonl";
const DOWNSCALER: &str = "system:serviceaccount:ops:downscaler";

fn start_ui(cluster: &Cluster, flags: &[&str]) -> Ui {
    let mut tenure = cluster.command(env!("CARGO_BIN_EXE_tenure"));
    Ui::start(tenure.arg("ui").args(flags))
}

/// No pod can start here, and `tenure doctor` would fail for that.
fn show_the_pods_as_ready(cluster: &Cluster) {
    let status = json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2});
    cluster
        .within("tenure-system")
        .patch("deployments/tenure/status", &json!({"status": status}))
        .allowed();
}

fn guarding(name: &str, mode: &str, namespaces: &[&str]) -> Value {
    let managers = [
        ("flux", "Flux"),
        ("hpa", "Autoscaler"),
        ("argocd", "ArgoCD"),
    ]
    .map(|(name, preset)| json!({"name": name, "preset": preset}));
    policy(
        name,
        &json!({"mode": mode, "match": {"namespaces": namespaces}, "managers": managers,
            "breakGlass": [{"kind": "User", "name": "oncall"}], "delegate": {"paths": ["spec.replicas"]},
            "deletions": {"protect": [{"resources": ["persistentvolumeclaims"]}]}}),
    )
}

fn edit(api: &Api<'_>, user: &str) -> Reply {
    api.by(user).patch(
        "configmaps/cfg?fieldManager=kubectl-edit",
        &json!({"data": {"a": user}}),
    )
}

/// For `earlier_days`.
fn scaled(user: &str, namespace: &str) -> Value {
    json!({"user": user, "holder": APPS, "fields": [{"path": "spec.replicas", "holder": APPS, "resolution": "Error", "taken": true}],
        "object": {"group": "apps", "resource": "deployments", "namespace": namespace, "name": "web"}})
}

/// Stores a page of the history from a replica that served from ten days before `now` to an hour
/// after. It has a record for each patch, at its age in hours.
fn earlier_days(cluster: &Cluster, now: Timestamp, records: &[(i64, Value)]) {
    let ago = |hours| now - SignedDuration::from_hours(hours);
    let line = |(hours, patch): &(i64, Value)| {
        let record = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "Decision", "time": ago(*hours),
            "policy": "trial", "mode": "Warn", "verdict": "Deny", "reason": "FieldConflict", "operation": "UPDATE"});
        with(&record, patch).to_string() + "\n"
    };
    let text: String = records.iter().map(line).collect();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    let serving = json!([{"replica": "earlier", "from": ago(240), "until": ago(-1)}]);
    let header =
        json!({"from": ago(240), "until": now, "textBytes": text.len(), "serving": serving});
    let page = json!({"apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"generateName": "earlier-", "labels": {"tenure.dev/history": "v1"}},
        "data": {"page.json": header.to_string()},
        "binaryData": {"records.jsonl.gz": BASE64_STANDARD.encode(encoder.finish().unwrap())}});
    cluster.within("tenure-system").create(&page).allowed();
}
