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

pub(super) struct MergeRule {
    pub(super) storage: Storage,
    /// Top-level fields that become what is desired, so that they can also be cleared.
    pub(super) replaced: &'static [&'static str],
    /// Fields that others set, and that stay unless the desired object sets them.
    pub(super) kept: &'static [&'static str],
    /// Fields that cannot change, each with its default.
    pub(super) immutable: &'static [(&'static str, Option<&'static str>)],
}

const SPEC: MergeRule = MergeRule {
    storage: Storage::BuiltIn,
    replaced: &["spec"],
    kept: &[],
    immutable: &[],
};
const SELECTOR: (&str, Option<&str>) = ("/spec/selector", None);

pub(super) fn merge_rule(group: &str, kind: &str) -> Option<MergeRule> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    Some(match (group, kind) {
        ("", "Namespace") => MergeRule {
            replaced: &[],
            ..SPEC
        },
        ("", "ConfigMap") => MergeRule {
            replaced: &["data", "binaryData", "immutable"],
            kept: &["/immutable"],
            ..SPEC
        },
        ("", "Secret") => MergeRule {
            replaced: &["data", "immutable"],
            kept: &["/immutable"],
            immutable: &[("/type", Some("Opaque"))],
            ..SPEC
        },
        ("", "ServiceAccount") => MergeRule {
            replaced: &["automountServiceAccountToken", "imagePullSecrets"],
            kept: &["/imagePullSecrets"],
            ..SPEC
        },
        ("", "Service") => MergeRule {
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
        ("apps", "Deployment") => MergeRule {
            kept: &["/spec/replicas", "/spec/paused", "/spec/selector"],
            immutable: &[SELECTOR],
            ..SPEC
        },
        ("apps", "DaemonSet") => MergeRule {
            kept: &["/spec/selector"],
            immutable: &[SELECTOR],
            ..SPEC
        },
        ("apps", "StatefulSet") => MergeRule {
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
        (RBAC, "Role") => MergeRule {
            replaced: &["rules"],
            ..SPEC
        },
        (RBAC, "ClusterRole") => MergeRule {
            replaced: &["rules", "aggregationRule"],
            ..SPEC
        },
        (RBAC, "RoleBinding" | "ClusterRoleBinding") => MergeRule {
            replaced: &["subjects"],
            immutable: &[("/roleRef/kind", None), ("/roleRef/name", None)],
            ..SPEC
        },
        ("networking.k8s.io", "Ingress") => MergeRule {
            kept: &["/spec/ingressClassName"],
            ..SPEC
        },
        ("route.openshift.io", "Route") => MergeRule {
            kept: &["/spec/host"],
            ..SPEC
        },
        (
            "admissionregistration.k8s.io",
            "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration",
        ) => MergeRule {
            replaced: &["webhooks"],
            kept: &["/webhooks"],
            ..SPEC
        },
        ("autoscaling", "HorizontalPodAutoscaler") | ("policy", "PodDisruptionBudget") => SPEC,
        ("monitoring.coreos.com", "ServiceMonitor" | "PodMonitor")
        | ("cert-manager.io", "Certificate") => MergeRule {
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
