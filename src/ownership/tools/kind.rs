//! A tool's own resources.

use serde::Deserialize;

/// A kind that Tenure may list.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[expect(clippy::struct_field_names, reason = "Kubernetes' own word")]
pub(crate) struct Kind {
    pub(crate) kind: String,
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) resource: String,
}
