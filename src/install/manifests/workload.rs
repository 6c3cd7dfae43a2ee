//! The pods, and how they are reached and kept available.

use serde_json::{Value, json};

use super::common::{CERT_MANAGER_SECRET, NAME, PRIVATE_PATHS, Parameters, object};

fn pod_labels() -> Value {
    json!({"app.kubernetes.io/name": NAME})
}

pub(super) fn service(parameters: &Parameters) -> Value {
    let ports = json!([{"name": "https", "port": 443, "targetPort": "https"}, {"name": "metrics", "port": 9090, "targetPort": "metrics"}]);
    object(
        "v1",
        "Service",
        Some(&parameters.namespace),
        NAME,
        &json!({"spec": {"selector": pod_labels(), "ports": ports}}),
    )
}

pub(super) fn deployment(
    Parameters {
        namespace,
        image,
        replicas,
        issuer,
    }: &Parameters,
) -> Value {
    let own_namespace = format!("--namespace={namespace}");
    let mut args = vec![
        "serve",
        "--in-cluster",
        "--register",
        &own_namespace,
        "--listen=[::]:8443",
        "--admin-listen=[::]:9090",
        "--shutdown-delay=5s",
    ];
    args.extend(
        issuer
            .iter()
            .flat_map(|_| ["--tls-cert=/tls/tls.crt", "--tls-key=/tls/tls.key"]),
    );
    let probe = |path| json!({"httpGet": {"path": path, "port": "metrics"}, "periodSeconds": 5, "timeoutSeconds": 3});
    let container = json!({
        "name": NAME,
        "image": image,
        "args": args,
        "ports": [{"name": "https", "containerPort": 8443}, {"name": "metrics", "containerPort": 9090}],
        "readinessProbe": probe("/readyz"),
        "livenessProbe": probe("/healthz"),
        // A CPU limit would only add latency to the cluster's writes.
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": issuer.as_ref().map(|_| json!([{"name": "tls", "mountPath": "/tls", "readOnly": true}])),
    });
    let spread = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map(|key| {
        json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": pod_labels()}})
    });
    let pod = json!({
        "serviceAccountName": NAME,
        // They would be named `TENURE_*`, like the flags.
        "enableServiceLinks": false,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "topologySpreadConstraints": spread,
        "containers": [container],
        "volumes": issuer.as_ref().map(|_| json!([{"name": "tls", "secret": {"secretName": CERT_MANAGER_SECRET}}])),
    });
    let spec = json!({
        "replicas": replicas,
        "selector": {"matchLabels": pod_labels()},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        "template": {"metadata": {"labels": {"app.kubernetes.io/name": NAME, PRIVATE_PATHS: "true"}}, "spec": pod},
    });
    object(
        "apps/v1",
        "Deployment",
        Some(namespace),
        NAME,
        &json!({"spec": spec}),
    )
}

pub(super) fn disruption_budget(parameters: &Parameters) -> Value {
    let spec = json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": {"matchLabels": pod_labels()}});
    object(
        "policy/v1",
        "PodDisruptionBudget",
        Some(&parameters.namespace),
        NAME,
        &json!({"spec": spec}),
    )
}
