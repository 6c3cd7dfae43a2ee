//! The horizontal pod autoscaler and KEDA. Only their entries for `/scale` count.

use super::Tool;

pub(super) static TOOL: Tool = Tool {
    usual_name: "hpa",
    accounts: &[("kube-system", "horizontal-pod-autoscaler"), ("keda", "keda-operator")],
    // Neither sends a field manager, so the API server names each after its binary.
    field_managers: &["kube-controller-manager", "keda"],
    markings: &[],
    opt_outs: &[],
    instance_form: "",
    skips: |_| false,
    keeps: |_| false,
    change_it: |_| "change the bounds of the HorizontalPodAutoscaler or ScaledObject instead".to_owned(),
    pause_it: |_| "set the autoscaler's minimum and maximum to one value".to_owned(),
    other_users: "every autoscaler's account",
};
