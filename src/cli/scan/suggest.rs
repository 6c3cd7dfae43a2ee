//! A first policy, for the tools that a scan found.

use std::collections::BTreeSet;

use anyhow::Result;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use serde_json::{Value, json};

use super::survey::{ARGO_LABEL, Report};
use crate::cli::kube::Cluster;
use crate::cli::output::{Terminal, explain, note};
use crate::ownership::PolicySet;
use crate::ownership::presets::tool;
use crate::policy::{API_VERSION, Preset, Subject, SubjectKind, documents};

/// Each of Flux's controllers, and the resource that it applies.
const FLUX: [(&str, &str); 2] = [
    ("kustomize-controller", "kustomizations.kustomize.toolkit.fluxcd.io"),
    ("helm-controller", "helmreleases.helm.toolkit.fluxcd.io"),
];
const HELM_PLACEHOLDER: &str = "helm-users";

pub(super) async fn print(
    cluster: &Cluster,
    existing: &PolicySet,
    report: &Report,
    namespace: Option<&str>,
    as_json: bool,
    terminal: &mut Terminal,
) -> Result<()> {
    let (mut managers, mut remarks) =
        (Vec::new(), vec!["Under Warn nothing is refused. Read the audit log before you enforce it.".to_owned()]);
    for &preset in &report.tools {
        let tool = tool(Some(preset));
        let subjects = match preset {
            Preset::Flux => Some(flux_accounts(cluster).await),
            Preset::Helm => Some([Subject::named(SubjectKind::Group, HELM_PLACEHOLDER)].into()),
            _ => None,
        };
        let placeholder =
            if preset == Preset::Helm { format!(" Replace the group {HELM_PLACEHOLDER}.") } else { String::new() };
        remarks.extend(
            (preset != Preset::Autoscaler)
                .then(|| format!("The subjects of {} must list {}.{placeholder}", tool.usual_name, tool.other_users)),
        );
        managers.push(json!({"name": tool.usual_name, "preset": preset, "subjects": subjects}));
    }
    if report.tracked_by_label > 0 && report.tools.contains(&Preset::ArgoCD) {
        remarks.push(format!(
            "Argo CD tracks some objects by label alone. They take a policy with claim: {{label: {ARGO_LABEL}}}."
        ));
    } else if report.tracked_by_label > 0 {
        managers.push(json!({"name": tool(Some(Preset::ArgoCD)).usual_name, "preset": Preset::ArgoCD, "claim": {"label": ARGO_LABEL}}));
    }
    if managers.is_empty() {
        remarks.push("No known tool holds anything here, so there are no managers yet.".to_owned());
    }
    let appliers: Vec<_> = report
        .tools
        .iter()
        .filter(|preset| **preset != Preset::Autoscaler)
        .map(|preset| tool(Some(*preset)).usual_name)
        .collect();
    let defers = report.tools.contains(&Preset::Autoscaler) && !appliers.is_empty();
    // Applied under an existing policy's name, it would turn that one's Enforce into Warn.
    let usual = namespace.unwrap_or("default");
    let mut names =
        std::iter::once(usual.to_owned()).chain((2..=existing.len() + 1).map(|number| format!("{usual}-{number}")));
    let name = names.find(|name| existing.iter().all(|policy| policy.name != *name));
    let mut policy = json!({"apiVersion": API_VERSION, "kind": "OwnershipPolicy", "metadata": {"name": name}, "spec": {
        "mode": "Warn",
        "match": namespace.map(|namespace| json!({"namespaces": [namespace]})),
        "managers": managers,
        "fields": defers.then(|| json!([{"path": "spec.replicas", "writers": appliers, "onConflict": "Defer"}])),
    }});
    documents::drop_nulls(&mut policy);
    if as_json {
        remarks.iter().for_each(note);
        return Ok(terminal.json(&policy)?);
    }
    remarks.iter().try_for_each(|remark| terminal.line(format!("# {remark}")))?;
    Ok(documents::to_yaml(&policy)?.lines().try_for_each(|line| terminal.line(line))?)
}

async fn list(cluster: &Cluster, resource: &str, parameters: &ListParams) -> Vec<DynamicObject> {
    let Some(served) = cluster.catalog.resolve(resource) else { return Vec::new() };
    let list = served.api(&cluster.client, None).list(parameters).await;
    let warn = |error: kube::Error| {
        note(format!("warning: accounts that Flux impersonates may be missing: {}", explain(&error.into())));
    };
    list.map_err(warn).map(|list| list.items).unwrap_or_default()
}

/// Flux's own accounts, and those that it impersonates: an object's `serviceAccountName`, or else
/// the controller's `--default-service-account`, in the object's namespace.
async fn flux_accounts(cluster: &Cluster) -> BTreeSet<Subject> {
    let own = tool(Some(Preset::Flux)).accounts.iter();
    let mut accounts: BTreeSet<_> = own.map(|(namespace, name)| Subject::service_account(namespace, name)).collect();
    for (controller, resource) in FLUX {
        let deployments =
            list(cluster, "deployments.apps", &ListParams::default().fields(&format!("metadata.name={controller}")))
                .await;
        let mut default = None;
        for deployment in &deployments {
            let pod = |pointer: &str| deployment.data.pointer(&format!("/spec/template/spec/{pointer}"));
            let name = pod("serviceAccountName").and_then(Value::as_str);
            accounts.extend(
                name.zip(deployment.namespace()).map(|(name, namespace)| Subject::service_account(&namespace, name)),
            );
            let mut arguments =
                pod("containers/0/args").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
            default = arguments.find_map(|argument| argument.strip_prefix("--default-service-account=")).or(default);
        }
        // An object with a kubeConfig is applied to another cluster.
        for object in list(cluster, resource, &ListParams::default())
            .await
            .iter()
            .filter(|object| object.data.pointer("/spec/kubeConfig").is_none())
        {
            let name = object
                .data
                .pointer("/spec/serviceAccountName")
                .and_then(Value::as_str)
                .filter(|name| !name.is_empty())
                .or(default);
            accounts.extend(
                name.zip(object.namespace()).map(|(name, namespace)| Subject::service_account(&namespace, name)),
            );
        }
    }
    accounts
}
