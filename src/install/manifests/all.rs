//! Every object of an installation, in order.

use anyhow::{Result, anyhow};
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::common::{CERT_MANAGER_SECRET, INJECT_CA, NAME, Parameters, object};
use super::{rbac, workload};
use crate::kit::desired::Builder;
use crate::ownership::Tool;
use crate::policy::{self, PresetTraits};

fn namespace(parameters: &Parameters) -> Value {
    object(
        "v1",
        "Namespace",
        None,
        &parameters.namespace,
        &json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    )
}

/// A definition has its own kind and name, and only lacks Tenure's labels.
fn crd(definition: &Value) -> Value {
    object("", "", None, "", definition)
}

fn preset_traits(tool: &'static Tool) -> Option<PresetTraits<'static>> {
    Some(PresetTraits {
        name: tool.preset?.to_string(),
        field_managers: &tool.field_managers,
        needs_subjects: tool.subjects().is_empty(),
        takes_a_claim: tool.claim_label.is_some(),
        takes_an_installation: tool.installation_key.is_some(),
    })
}

fn policy_crd(_: &Parameters) -> Value {
    let presets: Vec<_> = Tool::all().iter().filter_map(preset_traits).collect();
    crd(&policy::definition(&presets))
}

/// Shipped empty, so that whatever removes the installation removes the registration too.
fn registration(kind: &str, parameters: &Parameters) -> Value {
    let annotations = parameters
        .issuer
        .as_ref()
        .map(|_| json!({INJECT_CA: format!("{}/{NAME}", parameters.namespace)}));
    object(
        "admissionregistration.k8s.io/v1",
        kind,
        None,
        NAME,
        &json!({"metadata": {"annotations": annotations}}),
    )
}

fn certificate(parameters: &Parameters) -> Option<Value> {
    let issuer = parameters.issuer.as_ref()?;
    let namespace = &parameters.namespace;
    let spec = json!({
        "secretName": CERT_MANAGER_SECRET,
        "dnsNames": [format!("{NAME}.{namespace}.svc")],
        "issuerRef": {"kind": issuer.kind, "name": issuer.name},
    });
    Some(object(
        "cert-manager.io/v1",
        "Certificate",
        Some(namespace),
        NAME,
        &json!({"spec": spec}),
    ))
}

/// The objects, in the order in which they are applied.
pub(crate) fn build(parameters: &Parameters) -> Result<Vec<DynamicObject>> {
    let builder = Builder::new()
        .with(namespace)
        .with(policy_crd)
        .with(|_| crd(&policy::unlock_definition()))
        .with(|_| crd(&policy::exception_definition()))
        .with(rbac::service_account)
        .with(rbac::cluster_role)
        .with(rbac::parents_role)
        .with(rbac::viewer_role)
        .with(rbac::exceptions_role)
        .with(rbac::approver_role)
        .with(rbac::role)
        .with(rbac::auditor_role)
        .with(|parameters| rbac::binding("ClusterRole", NAME, parameters))
        .with(|parameters| rbac::binding("ClusterRole", rbac::PARENTS, parameters))
        .with(rbac::view_binding)
        .with(|parameters| rbac::binding("Role", NAME, parameters))
        .with(|parameters| registration("MutatingWebhookConfiguration", parameters))
        .with(|parameters| registration("ValidatingWebhookConfiguration", parameters))
        .try_with(|parameters| Ok(certificate(parameters)))
        .with(workload::service)
        .with(workload::deployment)
        .with(workload::disruption_budget);
    builder.build(parameters).map_err(|error| anyhow!(error))
}
