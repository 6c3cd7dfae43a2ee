//! The real Argo CD, Helm, OpenTofu and autoscaler against an installed Tenure. The tests share one
//! cluster, and each has a namespace and a policy of its own.

mod adoption;
mod approvals;
mod argo;
mod cascades;
mod config_sync;
mod deletions;
mod exceptions;
mod helm;
mod kapp;
mod sharing;
mod tofu;
mod updates;

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::lab::argo::{Application, ArgoCd};
use crate::lab::objects::{config_map, policy, with};
use crate::lab::{Account, Api, Cluster, Process, Reply, Server, eventually, run, tenure, tool};

fn installed() -> &'static (Cluster, Server) {
    static INSTALLED: OnceLock<(Cluster, Server)> = OnceLock::new();
    INSTALLED.get_or_init(|| Cluster::start().with_controllers().with_tenure())
}

fn cluster() -> &'static Cluster {
    &installed().0
}

fn replica() -> &'static Server {
    &installed().1
}

fn argo_cd() -> &'static ArgoCd<'static> {
    static ARGO_CD: OnceLock<ArgoCd<'static>> = OnceLock::new();
    ARGO_CD.get_or_init(|| ArgoCd::start(cluster()))
}

/// An application that deploys to the namespace of `shop`, and is named after it.
fn application(shop: &Api<'_>, name: &str, spec: &Value) -> Application<'static> {
    argo_cd().application(&format!("{}-{name}", shop.namespace), &shop.namespace, spec)
}

/// An account in the namespace `ci` that may deploy to `namespace`.
fn pipeline(tool: &str, namespace: &str) -> Account<'static> {
    cluster()
        .account("ci", &format!("{namespace}-{tool}"))
        .administering(namespace)
}

/// Enforces a policy with `spec` in the namespace of `shop`.
fn enforce(shop: &Api<'_>, spec: &Value) {
    let usual = json!({"mode": "Enforce", "failurePolicy": "Fail", "breakGlass": [{"kind": "User", "name": "oncall"}],
        "match": {"namespaces": [shop.namespace], "resources": ["*", "secrets"]}});
    let mut spec = with(&usual, spec);
    let probe = json!({"name": "probe", "subjects": [{"kind": "User", "name": "probe"}], "fieldManagers": ["probe"]});
    spec["managers"].as_array_mut().unwrap().push(probe);
    cluster().adopt(&policy(&shop.namespace, &spec));
    // The API server takes a moment to follow a new registration.
    let pose_as_the_probe = || {
        shop.by("alice")
            .apply("probe", &settings("probe", &fastrand::u64(..).to_string()))
    };
    eventually("the policy to be enforced", || {
        pose_as_the_probe()
            .message()
            .contains("[ReservedFieldManager]")
    });
}

/// Has Kubernetes' own autoscaler bring `deployments/web` up to `replicas`, which takes no metrics.
fn autoscale(shop: &Api<'_>, replicas: u32) {
    static AUTOSCALER: OnceLock<Process> = OnceLock::new();
    AUTOSCALER.get_or_init(|| {
        let flags = "--kubeconfig=controllers.kubeconfig --secure-port=0 --leader-elect=false \
            --use-service-account-credentials --controllers=horizontal-pod-autoscaler-controller \
            --horizontal-pod-autoscaler-sync-period=2s";
        let mut command = cluster().command(tool("kube-controller-manager"));
        Process::start(
            command.args(flags.split_whitespace()),
            &cluster().file("autoscaler.log"),
        )
    });
    let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"minReplicas": replicas, "maxReplicas": 10,
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}});
    let target = format!(
        "/apis/autoscaling/v2/namespaces/{}/horizontalpodautoscalers/web",
        shop.namespace
    );
    shop.send(
        "PATCH",
        &format!("{target}?fieldManager=lab"),
        "apply-patch+yaml",
        &autoscaler,
    )
    .passed();
    eventually("the autoscaler", || replicas_of(shop) == replicas);
}

/// The fights that `tenure audit` finds in the namespace of `shop`.
fn fights_in(shop: &Api<'_>) -> Value {
    let mut audit = tenure(&["audit", "--fights", "-n", &shop.namespace, "-o", "json"]);
    run(audit.arg(replica().file("audit.jsonl"))).json()["fights"].take()
}

fn replicas_of(shop: &Api<'_>) -> Value {
    shop.get("deployments/web")["spec"]["replicas"].take()
}

fn image_of(shop: &Api<'_>) -> Value {
    shop.get("deployments/web")["spec"]["template"]["spec"]["containers"][0]["image"].take()
}

fn set_image(user: &Api<'_>, deployment: &str, image: &str) -> Reply {
    let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
    user.patch(&format!("deployments/{deployment}"), &patch)
}

/// A ConfigMap with `data.a`.
fn settings(name: &str, value: &str) -> Value {
    config_map(name, &json!({"a": value}))
}

/// Checks that a person may neither edit nor delete such a ConfigMap.
#[track_caller]
fn assert_held(shop: &Api<'_>, name: &str, holder: &str) {
    let (alice, target, held_by) = (
        shop.by("alice"),
        format!("configmaps/{name}"),
        format!("held by {holder}"),
    );
    alice
        .patch(&target, &json!({"data": {"a": "by hand"}}))
        .denied(&[&held_by, "data.a", "[FieldConflict]"]);
    alice.delete(&target).denied(&[&held_by, "[Claimed]"]);
}
