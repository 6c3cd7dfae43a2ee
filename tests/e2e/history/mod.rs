//! The records that a cluster keeps.

mod budget;
mod fleet;
mod keeping;

use std::fs::File;
use std::process::{Command, Stdio};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::lab::objects::with;
use crate::lab::{Api, Cluster, Output, Process, Reply, run};

fn audit(cluster: &Cluster, arguments: &[&str]) -> Output {
    run(cluster
        .command(env!("CARGO_BIN_EXE_tenure"))
        .args(["audit", "--context=lab"])
        .args(arguments))
}

/// A refusal of `hours` ago.
fn record(hours: i64, patch: &Value) -> Value {
    let time = Timestamp::now() - SignedDuration::from_hours(hours);
    let record = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "Decision", "time": time, "policy": "p",
        "mode": "Audit", "verdict": "Deny", "reason": "FieldConflict", "operation": "UPDATE", "user": "alice",
        "object": {"group": "apps", "resource": "deployments", "namespace": "shop", "name": "web"}});
    with(&record, patch)
}

fn records(output: &Output) -> Vec<Value> {
    output
        .out
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect()
}

/// How many records those in `output` stand for.
fn count(output: &Output) -> u64 {
    records(output)
        .iter()
        .map(|record| record["count"].as_u64().unwrap_or(1))
        .sum()
}

fn gaps(cluster: &Cluster, kind: &str) -> Vec<Value> {
    let summary = audit(cluster, &["--summary", "-o", "json"]).json();
    summary["gaps"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|gap| gap["kind"] == kind)
        .cloned()
        .collect()
}

fn edit(api: &Api<'_>, user: &str) -> Reply {
    api.by(user)
        .patch("configmaps/cfg", &json!({"data": {"a": user}}))
}

/// Starts `command`, and gives a way to read what it has printed.
fn in_background(
    cluster: &Cluster,
    name: &str,
    command: &mut Command,
) -> (Process, impl Fn() -> Output + use<>) {
    let (out, err) = (
        cluster.file(&format!("{name}.out")),
        cluster.file(&format!("{name}.err")),
    );
    let process = Process::start(
        command.stdout(Stdio::from(File::create(&out).unwrap())),
        &err,
    );
    let read = |path: &std::path::Path| std::fs::read_to_string(path).unwrap();
    (process, move || Output {
        code: None,
        out: read(&out),
        err: read(&err),
    })
}
