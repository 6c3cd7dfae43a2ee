//! What `tenure check` says of a valid policy, alone and against a cluster.

use serde_json::{Value, json};

use crate::lab::objects::policy;
use crate::lab::{Cluster, Output, eventually, run, run_with_input, tenure};

fn against_the_cluster(spec: &Value, flags: &[&str]) -> Output {
    let mut check = tenure(&["check", "--policy", "-", "--kubeconfig"]);
    run_with_input(
        check.arg(Cluster::shared().kubeconfig()).args(flags),
        policy("p", spec).to_string(),
    )
}

fn with_paths(resources: &[&str], paths: &[&str]) -> Value {
    let rules: Value = paths
        .iter()
        .map(|path| json!({"path": path, "onConflict": "Override"}))
        .collect();
    json!({"match": {"resources": resources}, "fields": rules})
}

#[test]
fn names_and_paths_are_checked_against_the_clusters_schemas() {
    let resources = ["deployments.apps", "secrets", "widgets.example.com"];
    let good = [
        r#"spec.template.spec.containers[name="app"].resources.limits.cpu"#,
        r#"metadata.annotations["a.io/b"]"#,
        r#"metadata.finalizers[="a.io/b"]"#,
        "stringData.password",
        "spec.parts[*].weight",
        "spec.free.anything[*].at.all",
    ];
    eventually("the CRD's schema", || {
        against_the_cluster(&with_paths(&resources, &good), &[])
            .err
            .is_empty()
    });
    assert_eq!(
        against_the_cluster(&with_paths(&resources, &good), &[])
            .succeeded()
            .out
            .lines()
            .count(),
        1
    );

    let bad = [
        "spec.replcas",
        "spec.template.spec.containers.image",
        r#"spec.parts[id="a"].wieght"#,
        "spec.colour",
    ];
    against_the_cluster(&with_paths(&resources, &bad), &[]).ended(1).says(&[
        "error: spec.fields[0].path: no matched resource has a field spec.replcas; did you mean spec.replicas?",
        "did you mean spec.template.spec.containers[*].image?",
        r#"did you mean spec.parts[id="a"].weight?"#,
        "spec.fields[3].path",
    ]);
    let report = against_the_cluster(
        &with_paths(&["deploy", "*"], &["spec.replcas"]),
        &["-o", "json"],
    )
    .ended(1)
    .json();
    let remarks = &report["policies"][0]["remarks"];
    assert_eq!(
        remarks[0]["message"],
        "the cluster has no resource deploy; did you mean deployments.apps?"
    );
    assert!(
        remarks[1]["message"]
            .as_str()
            .unwrap()
            .ends_with("did you mean spec.replicas?"),
        "{remarks}"
    );

    let mut examples = tenure(&[
        "check",
        "--policy",
        "examples/policies/helm.yaml",
        "--kubeconfig",
    ]);
    assert_eq!(
        run(examples.arg(Cluster::shared().kubeconfig()))
            .succeeded()
            .out
            .lines()
            .count(),
        1
    );
    run(&mut tenure(&["check", "--kubeconfig", "/dev/null"]))
        .ended(2)
        .says(&["give --policy"]);
}

#[test]
fn a_policy_that_reserves_one_of_kubectls_names_gets_a_warning() {
    let check = |name: &str| {
        let manager = json!({"name": "ci", "subjects": [{"kind": "User", "name": "ci"}], "fieldManagers": [name]});
        run_with_input(
            &mut tenure(&["check", "--policy", "-"]),
            policy("p", &json!({"managers": [manager]})).to_string(),
        )
    };
    check("kubectl-client-side-apply")
        .succeeded()
        .says(&["warning: spec.managers[0].fieldManagers: reserves"]);
    assert!(
        !check("kubectl-of-the-pipeline")
            .succeeded()
            .out
            .contains("warning")
    );
}
