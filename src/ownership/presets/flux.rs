//! Flux: kustomize-controller and helm-controller.

use std::borrow::Cow;

use super::{Tool, helm, says};
use crate::ownership::mark::{Mark, Marking, qualified, unqualified};

const RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";
const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";
const DRIFT_DETECTION: &str = "helm.toolkit.fluxcd.io/driftDetection";

static KUSTOMIZATION: [Mark; 2] =
    [Mark::label("kustomize.toolkit.fluxcd.io/name"), Mark::label("kustomize.toolkit.fluxcd.io/namespace")];
static HELM_RELEASE: [Mark; 2] =
    [Mark::label("helm.toolkit.fluxcd.io/name"), Mark::label("helm.toolkit.fluxcd.io/namespace")];

pub(super) static TOOL: Tool = Tool {
    usual_name: "flux",
    accounts: &[("flux-system", "kustomize-controller"), ("flux-system", "helm-controller")],
    field_managers: &["kustomize-controller", "helm-controller"],
    markings: &[
        Marking {
            keys: Cow::Borrowed(&KUSTOMIZATION),
            companions: &[],
            names_itself: false,
            instance: |values, _| Some(format!("kustomization/{}", qualified(values)?)),
            values: |instance, _| unqualified(instance.strip_prefix("kustomization/")?),
        },
        Marking {
            keys: Cow::Borrowed(&HELM_RELEASE),
            // Helm's marks on such an object describe the same owner, one layer down.
            companions: &helm::MARKS,
            names_itself: false,
            instance: |values, _| Some(format!("helmrelease/{}", qualified(values)?)),
            values: |instance, _| unqualified(instance.strip_prefix("helmrelease/")?),
        },
    ],
    opt_outs: &[
        Mark::label(RECONCILE),
        Mark::annotation(RECONCILE),
        Mark::label(PRUNE),
        Mark::annotation(PRUNE),
        Mark::label(SSA),
        Mark::annotation(SSA),
        Mark::label(DRIFT_DETECTION),
        Mark::annotation(DRIFT_DETECTION),
        Mark::annotation(helm::RESOURCE_POLICY),
    ],
    instance_form: "kustomization/NS/NAME or helmrelease/NS/NAME",
    skips: |object| says(object, RECONCILE, "disabled") || says(object, SSA, "Ignore"),
    keeps: |object| says(object, PRUNE, "disabled") || (TOOL.skips)(object) || (helm::TOOL.keeps)(object),
    change_it: |instance| match instance.split_once('/') {
        Some(("helmrelease", name)) => format!("change it in the values of HelmRelease {name}"),
        Some((_, name)) => format!("change it in the source of Kustomization {name}"),
        None => "change it in the source that Flux applies".to_owned(),
    },
    pause_it: |instance| match instance.splitn(3, '/').collect::<Vec<_>>().as_slice() {
        [kind, namespace, name] => format!("flux suspend {kind} {name} -n {namespace}"),
        _ => "flux suspend".to_owned(),
    },
    other_users: "every account that Flux impersonates",
};
