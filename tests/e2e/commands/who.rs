//! `tenure who`

use serde_json::json;

use crate::lab::objects::{APPS, HPA, web};
use crate::lab::{Cluster, run, run_with_input, shipped, tenure};

#[test]
fn binding_holders_are_told_from_mere_entries() {
    let space = Cluster::shared().namespace("who");
    space.flux(&web("app:1")).passed();
    space
        .by(HPA)
        .scale("deployments/web", "kube-controller-manager", 3)
        .passed();
    space
        .annotate(
            "deployments/web?fieldManager=alice",
            &json!({"note": "\u{1b}[2J"}),
        )
        .passed();
    let shown = run(&mut space.tenure(&["who", "deploy/web"]))
        .succeeded()
        .says(&[
            &format!("# claim: {APPS}"),
            &format!("image: app:1 # held by {APPS}"),
            "replicas: 3 # held by hpa",
            r#"note: "\u001b[2J" # alice (not binding)"#,
        ]);
    assert!(!shown.out.contains('\u{1b}'));

    let policy = shipped("examples/policies/autoscaler.yaml");
    let report = run(space
        .tenure(&["who", "deployments.v1.apps", "web", "-o", "json"])
        .arg("--policy")
        .arg(policy))
    .json();
    let held: Vec<_> = report["fields"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|field| !field["holder"].is_null())
        .collect();
    assert_eq!(
        (&report["policies"], held.len(), &held[0]["path"]),
        (&json!(["autoscaler"]), 1, &json!("spec.replicas"))
    );

    let saved = run(&mut space.kubectl(&["get", "deploy", "-o", "yaml", "--show-managed-fields"]))
        .succeeded()
        .out;
    run_with_input(&mut tenure(&["who", "-f", "-"]), saved)
        .succeeded()
        .says(&["replicas: 3 # held by hpa"]);
    run(&mut space.tenure(&["who", "deploy/none"]))
        .ended(2)
        .says(&["deployments.apps/none was not found in namespace who"]);
    run(&mut space.tenure(&["who", "dploy/web"]))
        .ended(2)
        .says(&["kubectl api-resources"]);
}

#[test]
fn a_secrets_values_are_never_printed() {
    let space = Cluster::shared().namespace("who-secret");
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"pin": "hunter2"}});
    run_with_input(&mut space.kubectl(&["apply", "-f-"]), secret.to_string()).succeeded();
    space.flux(&secret).passed();
    for format in ["text", "json"] {
        let shown = run(&mut space.tenure(&["who", "secret/db", "-o", format]))
            .succeeded()
            .says(&["pin", APPS]);
        assert!(
            !shown.out.contains("hunter2") && !shown.out.contains("aHVudGVyMg"),
            "{}",
            shown.out
        );
    }
}
