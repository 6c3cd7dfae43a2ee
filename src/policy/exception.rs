//! The OwnershipException resource. The doc comments become the CRD's descriptions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{FieldRule, schema};

/// A team's own field rules for its namespace.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tenure.dev",
    version = "v1alpha1",
    kind = "OwnershipException",
    namespaced,
    status = "OwnershipExceptionStatus",
    doc = "Field rules for one namespace, which count under each policy that delegates their paths."
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct OwnershipExceptionSpec {
    /// Why the team needs it.
    #[schemars(length(min = 1, max = 1024))]
    pub(crate) reason: String,
    /// When it ends. The default is never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) until: Option<Time>,
    /// As in a policy, but without an owner.
    #[schemars(length(min = 1, max = 16))]
    pub(crate) fields: Vec<FieldRule>,
}

/// Whether it counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct OwnershipExceptionStatus {
    /// The policies under which it counts.
    accepted_by: Vec<String>,
    /// Why it counts under none.
    message: String,
    /// The generation that this status is about.
    observed_generation: Option<i64>,
}

/// The CRD of OwnershipException.
pub(crate) fn exception_definition() -> Value {
    let mut definition = json!(OwnershipException::crd());
    let columns = json!([
        {"name": "Accepted by", "type": "string", "jsonPath": ".status.acceptedBy"},
        {"name": "Until", "type": "string", "jsonPath": ".spec.until"},
        {"name": "Reason", "type": "string", "jsonPath": ".spec.reason"},
        {"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1},
    ]);
    schema::set_printer_columns(&mut definition, columns);
    schema::add_size_limits(&mut definition);
    definition
}
