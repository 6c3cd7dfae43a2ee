//! How each kind is merged. Paths here are JSON pointers.

/// How a kind is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    /// Through a Go type.
    BuiltIn,
    /// Likewise, and its selector is a map.
    Service,
    /// As it was sent.
    Custom,
}

pub(super) struct Kind {
    pub(super) storage: Storage,
    /// Top-level fields that become what is desired, so that they can also be cleared.
    pub(super) replaced: &'static [&'static str],
    /// Fields that others set, and that stay unless the desired object sets them.
    pub(super) kept: &'static [&'static str],
    /// Fields that cannot change, each with its default.
    pub(super) immutable: &'static [(&'static str, Option<&'static str>)],
}

const SPEC: Kind = Kind {
    storage: Storage::BuiltIn,
    replaced: &["spec"],
    kept: &[],
    immutable: &[],
};
const SELECTOR: (&str, Option<&str>) = ("/spec/selector", None);

pub(super) fn kind(group: &str, kind: &str) -> Option<Kind> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    Some(match (group, kind) {
        ("", "Namespace") => Kind {
            replaced: &[],
            ..SPEC
        },
        ("", "ConfigMap") => Kind {
            replaced: &["data", "binaryData", "immutable"],
            kept: &["/immutable"],
            ..SPEC
        },
        ("", "Secret") => Kind {
            replaced: &["data", "immutable"],
            kept: &["/immutable"],
            immutable: &[("/type", Some("Opaque"))],
            ..SPEC
        },
        ("", "ServiceAccount") => Kind {
            replaced: &["automountServiceAccountToken", "imagePullSecrets"],
            kept: &["/imagePullSecrets"],
            ..SPEC
        },
        ("", "Service") => Kind {
            storage: Storage::Service,
            kept: &[
                "/spec/clusterIP",
                "/spec/clusterIPs",
                "/spec/ipFamilies",
                "/spec/ipFamilyPolicy",
                "/spec/externalIPs",
            ],
            ..SPEC
        },
        ("apps", "Deployment") => Kind {
            kept: &["/spec/replicas", "/spec/paused", "/spec/selector"],
            immutable: &[SELECTOR],
            ..SPEC
        },
        ("apps", "DaemonSet") => Kind {
            kept: &["/spec/selector"],
            immutable: &[SELECTOR],
            ..SPEC
        },
        ("apps", "StatefulSet") => Kind {
            kept: &[
                "/spec/replicas",
                "/spec/selector",
                "/spec/serviceName",
                "/spec/podManagementPolicy",
            ],
            immutable: &[
                SELECTOR,
                ("/spec/serviceName", Some("")),
                ("/spec/podManagementPolicy", Some("OrderedReady")),
            ],
            ..SPEC
        },
        (RBAC, "Role") => Kind {
            replaced: &["rules"],
            ..SPEC
        },
        (RBAC, "ClusterRole") => Kind {
            replaced: &["rules", "aggregationRule"],
            ..SPEC
        },
        (RBAC, "RoleBinding" | "ClusterRoleBinding") => Kind {
            replaced: &["subjects"],
            immutable: &[("/roleRef/kind", None), ("/roleRef/name", None)],
            ..SPEC
        },
        ("networking.k8s.io", "Ingress") => Kind {
            kept: &["/spec/ingressClassName"],
            ..SPEC
        },
        ("route.openshift.io", "Route") => Kind {
            kept: &["/spec/host"],
            ..SPEC
        },
        (
            "admissionregistration.k8s.io",
            "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration",
        ) => Kind {
            replaced: &["webhooks"],
            kept: &["/webhooks"],
            ..SPEC
        },
        ("autoscaling", "HorizontalPodAutoscaler") | ("policy", "PodDisruptionBudget") => SPEC,
        ("monitoring.coreos.com", "ServiceMonitor" | "PodMonitor")
        | ("cert-manager.io", "Certificate") => Kind {
            storage: Storage::Custom,
            ..SPEC
        },
        _ => return None,
    })
}

/// Immutable fields of kinds that have no rule for merging, for `tenure plan` to report.
pub(super) fn immutable_and_unmerged(group: &str, kind: &str) -> &'static [&'static str] {
    match (group, kind) {
        ("batch", "Job") => &[
            "/spec/selector",
            "/spec/completionMode",
            "/spec/template/spec/containers",
        ],
        ("", "PersistentVolumeClaim") => &[
            "/spec/accessModes",
            "/spec/storageClassName",
            "/spec/volumeMode",
        ],
        ("storage.k8s.io", "StorageClass") => &[
            "/provisioner",
            "/parameters",
            "/reclaimPolicy",
            "/volumeBindingMode",
        ],
        _ => &[],
    }
}
