//! The diagnostics that `tenure check` makes on valid policies.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use kube::{Client, ResourceExt};
use serde_json::Value;

use super::lint::{Diagnostic, Lint, Severity, reserved_kubectl_names};
use crate::commands::shared::input::objects_in;
use crate::commands::shared::kube::KubeFlags;
use crate::commands::shared::output::{RED, Terminal, YELLOW, note};
use crate::files::InputFile;
use crate::ownership::Policy;
use crate::policy::from_document;

/// By the policy's name.
pub(crate) type Diagnostics = BTreeMap<String, Vec<Diagnostic>>;

/// `policies` are those in `sources`. A cluster is asked only if the flags name one.
pub(crate) async fn diagnostics(
    policies: &[&Policy],
    sources: &[InputFile],
    kube: &KubeFlags,
) -> Result<Diagnostics> {
    let mut diagnostics: Diagnostics = policies
        .iter()
        .map(|policy| (policy.name.clone(), reserved_kubectl_names(policy)))
        .collect();
    if !kube.is_explicit() {
        return Ok(diagnostics);
    }
    // As written, since a diagnostic quotes the user's own words.
    let written = objects_in(sources)?
        .into_iter()
        .filter(|(_, object)| !is_an_exception(object))
        .map(|(_, object)| from_document(object));
    let written = written.collect::<Result<Vec<_>, _>>()?;
    let cluster = kube.cluster().await?;
    let mut lints = Vec::new();
    for policy in &written {
        let lint = Lint {
            spec: &policy.spec,
            catalog: &cluster.catalog,
        };
        lints.push((policy.name_any(), lint));
    }
    let versions: BTreeSet<_> = lints
        .iter()
        .flat_map(|(_, lint)| lint.api_versions())
        .collect();
    let reading = futures::stream::iter(versions).map(|version| open_api(&cluster.client, version));
    let schemas = reading.buffered(4).try_collect().await?;
    for (name, lint) in lints {
        diagnostics
            .entry(name)
            .or_default()
            .extend(lint.diagnostics(&schemas));
    }
    Ok(diagnostics)
}

fn is_an_exception(object: &Value) -> bool {
    object
        .get("kind")
        .is_some_and(|kind| kind == "OwnershipException")
}

/// An aggregated API need not publish a schema.
async fn open_api(client: &Client, api_version: String) -> Result<(String, Value)> {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    let request =
        http::Request::get(format!("/openapi/v3/{root}/{api_version}")).body(Vec::new())?;
    let document = match client.request(request).await {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 503) => {
            note(format!(
                "warning: the cluster has no schema for {api_version}, \
                 so paths are not checked there"
            ));
            Value::Null
        }
        answer => answer.with_context(|| format!("cannot read the schema of {api_version}"))?,
    };
    Ok((api_version, document))
}

pub(crate) fn has_errors(diagnostics: &Diagnostics) -> bool {
    diagnostics
        .values()
        .flatten()
        .any(|diagnostic| diagnostic.severity == Severity::Error)
}

pub(crate) fn print(diagnostic: &Diagnostic, terminal: &mut Terminal) -> std::io::Result<()> {
    match diagnostic.severity {
        Severity::Warning => terminal.paint("  warning: ", YELLOW)?,
        Severity::Error => terminal.paint("  error: ", RED)?,
    }
    terminal.line(format!("{}: {}", diagnostic.place, diagnostic.message))
}
