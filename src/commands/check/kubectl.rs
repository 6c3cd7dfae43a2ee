//! The field manager names of kubectl.

/// What kubectl's commands write under when they are given no `--field-manager`.
pub(crate) const KUBECTL_NAMES: [&str; 14] = [
    "kubectl",
    "kubectl-annotate",
    "kubectl-autoscale",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-edit",
    "kubectl-expose",
    "kubectl-label",
    "kubectl-last-applied",
    "kubectl-patch",
    "kubectl-replace",
    "kubectl-rollout",
    "kubectl-run",
    "kubectl-set",
];
