//! Desired objects against what the API server and others add.

use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use tenure::kit::desired::{EnsureError, Ensured, OnImmutable, ensure, ensure_typed, recreate};

use crate::lab::objects::{cfg, service, web, widget_definition, with};
use crate::lab::{Api, Cluster, run};

fn placed(space: &Api<'_>, object: &Value) -> DynamicObject {
    serde_json::from_value(with(
        object,
        &json!({"metadata": {"namespace": space.namespace}}),
    ))
    .unwrap()
}

#[tokio::test]
async fn a_second_identical_pass_sends_no_write() {
    let cluster = Cluster::shared();
    let space = cluster.namespace("desired-twice");
    let client = space.client().await;
    let of = |api_version: &str, kind: &str, body: Value| {
        with(
            &body,
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}}),
        )
    };
    let workload = json!({"spec": with(&web("app:1")["spec"], &json!({"replicas": null}))});
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1.5Gi"}}}});
    let unnormalised = json!({"name": "a", "image": "a", "resources": {"limits": {"cpu": "0.5", "memory": "1024Mi"}}});
    let rbac = "rbac.authorization.k8s.io/v1";
    let objects = [
        cfg(),
        with(
            &web("app:1"),
            &json!({"spec": {"template": {"spec": {"hostNetwork": false, "containers": [unnormalised]}}}}),
        ),
        with(&service(), &json!({"spec": {"type": "NodePort"}})),
        of("v1", "Secret", json!({"stringData": {"a": "b"}})),
        of("v1", "ServiceAccount", json!({})),
        of("apps/v1", "DaemonSet", workload.clone()),
        of(
            "apps/v1",
            "StatefulSet",
            with(
                &workload,
                &json!({"spec": {"volumeClaimTemplates": [claim]}}),
            ),
        ),
        of(
            rbac,
            "Role",
            json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]}),
        ),
        of(
            rbac,
            "RoleBinding",
            json!({"roleRef": {"kind": "Role", "name": "x"}, "subjects": [{"kind": "User", "name": "a"}]}),
        ),
        of(
            "policy/v1",
            "PodDisruptionBudget",
            json!({"spec": {"maxUnavailable": 1, "selector": {}}}),
        ),
        of(
            "networking.k8s.io/v1",
            "Ingress",
            json!({"spec": {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}}),
        ),
        of(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            json!({"spec": {"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}}),
        ),
    ];
    for (written, object) in (1..).zip(&objects) {
        let (object, kind) = (placed(&space, object), &object["kind"]);
        assert!(
            matches!(
                ensure(&client, "twice", &object).await.unwrap(),
                Ensured::Created(_)
            ),
            "{kind}"
        );
        assert!(
            matches!(
                ensure(&client, "twice", &object).await.unwrap(),
                Ensured::Unchanged(_)
            ),
            "{kind}"
        );
        assert_eq!(cluster.writes_as("twice"), written, "{kind}");
    }
    let definition = serde_json::from_value(widget_definition()).unwrap();
    ensure(&client, "once", &definition).await.unwrap();
    ensure(&client, "twice", &definition).await.unwrap();
    assert_eq!(cluster.writes_as("twice"), objects.len());
}

#[tokio::test]
async fn what_others_set_stays_and_what_is_no_longer_desired_goes() {
    let space = Cluster::shared().namespace("desired-others");
    let client = space.client().await;
    let keep = async |object: &Value| {
        ensure(&client, "operator", &placed(&space, object))
            .await
            .unwrap()
    };
    let unscaled = |image| with(&web(image), &json!({"spec": {"replicas": null}}));
    keep(&with(
        &unscaled("app:1"),
        &json!({"spec": {"minReadySeconds": 5}}),
    ))
    .await;
    let theirs = json!({"metadata": {"labels": {"foreign": "1"}}, "spec": {"replicas": 4}});
    space.patch("deployments/web", &theirs).allowed();
    assert!(matches!(
        keep(&unscaled("app:1")).await,
        Ensured::Updated(_)
    ));
    let stored = space.get("deployments/web");
    assert_eq!(
        [
            &stored["spec"]["replicas"],
            &stored["spec"]["minReadySeconds"]
        ],
        [&json!(4), &Value::Null]
    );
    assert_eq!(stored["metadata"]["labels"]["foreign"], "1");

    let added =
        json!([{"op": "add", "path": "/spec/template/spec/containers/0/command", "value": ["sh"]}]);
    space.patch("deployments/web", &added).allowed();
    assert!(
        !keep(&unscaled("app:1"))
            .await
            .into_object()
            .data
            .to_string()
            .contains("command")
    );

    let exposed = with(&service(), &json!({"spec": {"type": "LoadBalancer"}}));
    let injected =
        json!({"spec": {"loadBalancerClass": "example.com/lb", "externalIPs": ["192.0.2.1"]}});
    let before = space.create(&with(&exposed, &injected)).allowed();
    let after = keep(&with(
        &exposed,
        &json!({"spec": {"selector": {"app": "other"}}}),
    ))
    .await
    .into_object()
    .data;
    assert_eq!(
        after["spec"],
        with(&before["spec"], &json!({"selector": {"app": "other"}}))
    );
}

#[tokio::test]
async fn an_immutable_selector_is_reported_and_recreated() {
    let space = Cluster::shared().namespace("desired-immutable");
    let client = space.client().await;
    let first = ensure(&client, "operator", &placed(&space, &web("app:1")))
        .await
        .unwrap()
        .into_object();
    let labels = json!({"app": "other"});
    let moved = json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}});
    let moved = placed(&space, &with(&web("app:1"), &moved));
    let error = ensure(&client, "operator", &moved).await.unwrap_err();
    assert!(
        matches!(&error, EnsureError::Immutable(change) if change.field.to_string() == "spec.selector"),
        "{error}"
    );
    let invalid = placed(
        &space,
        &with(
            &web("app:1"),
            &json!({"spec": {"selector": {"matchLabels": labels}}}),
        ),
    );
    assert!(
        recreate(&client, "operator", &invalid).await.is_err()
            && space.find("deployments/web").is_some()
    );
    let second = recreate(&client, "operator", &moved)
        .await
        .unwrap()
        .into_object();
    assert_ne!(first.uid(), second.uid());
    assert_eq!(second.data["spec"]["selector"]["matchLabels"], labels);
}

#[tokio::test]
async fn a_typed_object_comes_back_typed_and_is_recreated_only_if_asked() {
    let space = Cluster::shared().namespace("desired-typed");
    let client = space.client().await;
    let keep = async |app: &str, namespace: Option<&str>, on_immutable| {
        let labels = json!({"app": app});
        let changes = json!({"metadata": {"namespace": namespace},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}});
        let desired: Deployment = serde_json::from_value(with(&web("app:1"), &changes)).unwrap();
        ensure_typed(&client, "typed", &desired, on_immutable).await
    };
    let here = Some(space.namespace.as_str());
    let first = keep("a", here, OnImmutable::Fail).await.unwrap();
    assert_eq!(
        first.spec.as_ref().unwrap().revision_history_limit,
        Some(10)
    );
    assert!(matches!(
        keep("b", here, OnImmutable::Fail).await,
        Err(EnsureError::Immutable(_))
    ));
    assert_eq!(
        keep("a", here, OnImmutable::Recreate).await.unwrap().uid(),
        first.uid()
    );
    assert_eq!(Cluster::shared().writes_as("typed"), 1);
    assert_ne!(
        keep("b", here, OnImmutable::Recreate).await.unwrap().uid(),
        first.uid()
    );
    assert!(matches!(
        keep("b", None, OnImmutable::Fail).await,
        Err(EnsureError::NoNamespace)
    ));
}

/// Objects full of zero values: some that the API server drops, and some that it keeps.
fn with_zeros() -> [(&'static str, Value); 3] {
    let probe = json!({"tcpSocket": {"port": 80, "host": ""}, "initialDelaySeconds": 0});
    let container = json!({"name": "app", "image": "a", "stdin": false, "stdinOnce": false, "tty": false, "args": [],
        "workingDir": "", "env": [{"name": "A", "value": ""}], "ports": [{"containerPort": 80, "hostPort": 0}],
        "resources": {"limits": {}}, "readinessProbe": probe,
        "volumeMounts": [{"name": "csi", "mountPath": "/csi", "readOnly": false, "subPath": ""}],
        "securityContext": {"allowPrivilegeEscalation": false, "privileged": false, "runAsUser": 0}});
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": ""});
    let volumes = json!([{"name": "csi", "csi": {"driver": "a.io", "readOnly": false, "fsType": "", "volumeAttributes": {}}},
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}},
        {"name": "settings", "configMap": {"name": "a", "optional": false}}]);
    let spread = json!({"maxSkew": 1, "topologyKey": "a", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}});
    let pod = json!({"containers": [container], "volumes": volumes, "topologySpreadConstraints": [spread],
        "hostNetwork": false, "hostPID": false, "hostIPC": false, "automountServiceAccountToken": false,
        "nodeSelector": {"role": "", "zone": "a"}, "tolerations": [{"key": "a", "effect": "NoExecute", "tolerationSeconds": 0}]});
    let template = json!({"metadata": {"labels": {"canary": ""}}, "spec": pod});
    let workload = json!({"spec": {"replicas": 0, "paused": false, "minReadySeconds": 0, "template": template}});
    let service_spec = json!({"selector": {}, "publishNotReadyAddresses": false, "ports": [{"port": 80, "nodePort": 0}]});
    let of = |version: &str, kind: &str, spec| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "web"}, "spec": spec});
    [
        ("deployments/web", with(&web("app:1"), &workload)),
        ("services/web", of("v1", "Service", service_spec)),
        (
            "poddisruptionbudgets/web",
            of(
                "policy/v1",
                "PodDisruptionBudget",
                json!({"maxUnavailable": 0, "selector": {}}),
            ),
        ),
    ]
}

#[tokio::test]
async fn a_zero_that_was_removed_is_put_back_and_one_that_the_server_drops_costs_no_write() {
    let space = Cluster::shared().namespace("desired-zeros");
    let client = space.client().await;
    let keep = async |object: &Value| {
        ensure(&client, "zeros", &placed(&space, object))
            .await
            .unwrap()
    };
    let [workload, service, budget] = with_zeros();
    for (written, (target, object)) in (1..).zip([&workload, &service, &budget]) {
        keep(object).await;
        keep(object).await;
        assert_eq!(Cluster::shared().writes_as("zeros"), written, "{target}");
    }
    let in_pod = [
        "automountServiceAccountToken",
        "containers/0/securityContext/allowPrivilegeEscalation",
        "containers/0/securityContext/privileged",
        "containers/0/securityContext/runAsUser",
        "nodeSelector/role",
        "tolerations/0/tolerationSeconds",
        "topologySpreadConstraints/0/labelSelector",
        "volumes/0/csi/readOnly",
        "volumes/0/csi/fsType",
        "volumes/1/ephemeral/volumeClaimTemplate/spec/storageClassName",
        "volumes/2/configMap/optional",
    ];
    let elsewhere = [
        (&workload, "/spec/replicas"),
        (&workload, "/spec/template/metadata/labels/canary"),
        (&budget, "/spec/maxUnavailable"),
        (&budget, "/spec/selector"),
    ];
    let in_pod = in_pod.map(|field| (&workload, format!("/spec/template/spec/{field}")));
    for ((target, object), pointer) in in_pod
        .into_iter()
        .chain(elsewhere.map(|(of, at)| (of, at.to_owned())))
    {
        let removal = json!([{"op": "remove", "path": pointer}]).to_string();
        run(&mut space.kubectl(&["patch", target, "--type=json", "--patch", &removal])).succeeded();
        let Ensured::Updated(stored) = keep(object).await else {
            panic!("{pointer} was not put back")
        };
        assert_eq!(
            stored.data.pointer(&pointer),
            object.pointer(&pointer),
            "{pointer}"
        );
    }
}
