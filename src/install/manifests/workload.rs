//! The pods, and how they are reached and kept available.

use serde_json::{Value, json};

use super::common::{CERT_MANAGER_SECRET, NAME, PRIVATE_PATHS, Parameters, object};

fn pod_labels() -> Value {
    json!({"app.kubernetes.io/name": NAME})
}

pub(super) fn service(parameters: &Parameters) -> Value {
    let ports = json!([
        {"name": "https", "port": 443, "targetPort": "https"},
        {"name": "metrics", "port": 9090, "targetPort": "metrics"},
    ]);
    object(
        "v1",
        "Service",
        Some(&parameters.namespace),
        NAME,
        &json!({"spec": {"selector": pod_labels(), "ports": ports}}),
    )
}

fn probe(path: &str) -> Value {
    json!({"httpGet": {"path": path, "port": "metrics"}, "periodSeconds": 5, "timeoutSeconds": 3})
}

fn container(parameters: &Parameters) -> Value {
    let own_namespace = format!("--namespace={}", parameters.namespace);
    let mut args = vec![
        "serve",
        "--in-cluster",
        "--register",
        &own_namespace,
        "--listen=[::]:8443",
        "--admin-listen=[::]:9090",
        "--shutdown-delay=5s",
    ];
    let mut volume_mounts = None;
    if parameters.issuer.is_some() {
        args.extend(["--tls-cert=/tls/tls.crt", "--tls-key=/tls/tls.key"]);
        volume_mounts = Some(json!([{"name": "tls", "mountPath": "/tls", "readOnly": true}]));
    }
    json!({
        "name": NAME,
        "image": parameters.image,
        "args": args,
        "ports": [
            {"name": "https", "containerPort": 8443},
            {"name": "metrics", "containerPort": 9090},
        ],
        "readinessProbe": probe("/readyz"),
        "livenessProbe": probe("/healthz"),
        // A CPU limit would only add latency to the cluster's writes.
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": volume_mounts,
    })
}

fn spread_over(topology_key: &str) -> Value {
    json!({
        "maxSkew": 1,
        "topologyKey": topology_key,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": pod_labels()},
    })
}

fn pod_spec(parameters: &Parameters) -> Value {
    let volumes = parameters
        .issuer
        .is_some()
        .then(|| json!([{"name": "tls", "secret": {"secretName": CERT_MANAGER_SECRET}}]));
    json!({
        "serviceAccountName": NAME,
        // They would be named `TENURE_*`, like the flags.
        "enableServiceLinks": false,
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "topologySpreadConstraints": [
            spread_over("kubernetes.io/hostname"),
            spread_over("topology.kubernetes.io/zone"),
        ],
        "containers": [container(parameters)],
        "volumes": volumes,
    })
}

pub(super) fn deployment(parameters: &Parameters) -> Value {
    let spec = json!({
        "replicas": parameters.replicas,
        "selector": {"matchLabels": pod_labels()},
        "strategy": {
            "type": "RollingUpdate",
            "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0},
        },
        "template": {
            "metadata": {"labels": {"app.kubernetes.io/name": NAME, PRIVATE_PATHS: "true"}},
            "spec": pod_spec(parameters),
        },
    });
    object(
        "apps/v1",
        "Deployment",
        Some(&parameters.namespace),
        NAME,
        &json!({"spec": spec}),
    )
}

pub(super) fn disruption_budget(parameters: &Parameters) -> Value {
    let spec = json!({
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": pod_labels()},
    });
    object(
        "policy/v1",
        "PodDisruptionBudget",
        Some(&parameters.namespace),
        NAME,
        &json!({"spec": spec}),
    )
}
