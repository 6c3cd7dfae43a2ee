//! `tenure check`, and the examples.

use std::process::Command;

use serde_json::{Value, json};

use crate::lab::objects::{APPS, config_map, in_kustomization, policy, review, with};
use crate::lab::{Cluster, run, run_with_input, tenure};

#[test]
fn the_sample_review_is_refused() {
    run(&mut tenure(&["check", "examples/reviews/hand-edit.json"]))
        .ended(1)
        .says(&["Deny", APPS, "help:"]);
    run(&mut tenure(&[
        "check",
        "--policy",
        "examples/policies/helm.yaml",
        "examples/reviews",
    ]))
    .succeeded()
    .says(&["Allow"]);
    run_with_input(&mut tenure(&["check", "-"]), "{}")
        .ended(2)
        .says(&["standard input: not an AdmissionReview"]);
}

#[test]
fn each_example_policy_holds_its_tools_fields() {
    let annotated = |annotations: Value| {
        with(
            &config_map("cfg", &json!({})),
            &json!({"metadata": {"annotations": annotations}}),
        )
    };
    for (example, marked, manager, verdict, holder) in [
        (
            "flux",
            in_kustomization("apps", &annotated(json!({}))),
            "kustomize-controller",
            "Deny",
            APPS,
        ),
        (
            "argo-cd",
            annotated(json!({"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/cfg"})),
            "argocd-controller",
            "Deny",
            "argocd:shop",
        ),
        (
            "config-sync",
            annotated(
                json!({"configmanagement.gke.io/managed": "enabled", "configsync.gke.io/manager": ":root",
                "configsync.gke.io/resource-id": "apps_deployment_shop_cfg"}),
            ),
            "configsync.gke.io",
            "Deny",
            "config-sync::root",
        ),
        (
            "helm",
            annotated(
                json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"}),
            ),
            "helm",
            "Deny",
            "helm:shop/web",
        ),
        (
            "autoscaler",
            annotated(json!({})),
            "kube-controller-manager",
            "Defer",
            "hpa",
        ),
        (
            "custom",
            annotated(json!({"acme.io/instance": "x"})),
            "acme-operator",
            "Deny",
            "acme:x",
        ),
    ] {
        let owned = |map: &Value| {
            map.as_object()
                .into_iter()
                .flatten()
                .map(|(key, _)| (format!("f:{key}"), json!({})))
                .collect::<Value>()
        };
        let metadata = json!({"f:labels": owned(&marked["metadata"]["labels"]), "f:annotations": owned(&marked["metadata"]["annotations"])});
        let entry = json!({"manager": manager, "subresource": (example == "autoscaler").then_some("scale"),
            "fieldsV1": {"f:metadata": metadata, "f:spec": {"f:replicas": {}}}});
        let old = with(
            &marked,
            &json!({"apiVersion": "apps/v1", "kind": "Deployment", "data": null, "spec": {"replicas": 2},
            "metadata": {"namespace": "shop", "managedFields": [entry]}}),
        );
        let review = review(
            "alice",
            "deployments",
            &old,
            &with(&old, &json!({"spec": {"replicas": 3}})),
        );
        let mut check = tenure(&[
            "check",
            "-o",
            "json",
            "-",
            "--policy",
            &format!("examples/policies/{example}.yaml"),
        ]);
        let decision = &run_with_input(&mut check, review.to_string())
            .ended(1)
            .json()["reviews"][0]["decisions"][0];
        assert_eq!(
            [&decision["verdict"], &decision["holder"]],
            [verdict, holder]
        );
    }
}

#[test]
fn the_policy_in_the_reference_is_valid() {
    let page = std::fs::read_to_string(crate::lab::shipped("docs/policy.md")).unwrap();
    let policy = page.split("```").nth(1).unwrap().trim_start_matches("yaml");
    run_with_input(&mut tenure(&["check", "--policy", "-"]), policy)
        .succeeded()
        .says(&["production is valid"]);
}

#[test]
fn a_file_that_is_checked_against_a_cluster_may_hold_an_exception() {
    let spec = json!({
        "managers": [{"name": "flux", "preset": "Flux"}],
        "delegate": {"paths": ["spec.replicas"]},
    });
    let exception = json!({
        "apiVersion": "tenure.dev/v1alpha1",
        "kind": "OwnershipException",
        "metadata": {"name": "load-tests", "namespace": "shop"},
        "spec": {
            "reason": "We scale by hand during load tests",
            "fields": [{
                "path": "spec.replicas",
                "onConflict": "Share",
                "subjects": [{"kind": "Group", "name": "shop-devs"}],
            }],
        },
    });
    let file = json!([policy("teams", &spec), exception]).to_string();
    let mut check = tenure(&["check", "--policy", "-", "--kubeconfig"]);
    run_with_input(check.arg(Cluster::shared().kubeconfig()), file)
        .succeeded()
        .says(&[
            "policy teams is valid",
            "exception shop/load-tests is accepted by teams",
        ]);
}

#[test]
fn every_command_has_examples_and_ends_quietly_on_a_closed_pipe() {
    for command in
        "serve check test manifests install uninstall doctor who scan plan audit unlock lock hand-over release"
            .split(' ')
    {
        run(&mut tenure(&[command, "--help"])).succeeded().says(&["Examples:", &format!("tenure {command}")]);
    }
    run(&mut tenure(&["completion", "bash"]))
        .succeeded()
        .says(&["hand-over"]);
    for (arguments, code) in [
        (&["manifests"][..], 0),
        (&["completion", "zsh"], 0),
        (&["check", "examples/reviews"], 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Command::output(tenure(arguments).stdout(writer)).unwrap();
        assert_eq!(
            (output.status.code(), output.stderr),
            (Some(code), Vec::new())
        );
    }
}
