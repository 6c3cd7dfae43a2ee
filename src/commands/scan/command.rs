//! `tenure scan`

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use serde_json::Value;

use super::patch::Patches;
use super::report::{Orphan, ScanReport, Skipped};
use super::suggest::suggest;
use super::survey::survey;
use super::{Drift, forgotten, text};
use crate::commands::shared::kube::{Cluster, KubeFlags, PolicyFlag};
use crate::commands::shared::output::{Exit, Terminal, counted, note, show_progress};
use crate::commands::shared::wording::listed;
use crate::k8s::catalog::Served;
use crate::ownership::Tool;

/// Show who holds what across a cluster (or with -n a namespace), and suggest a first policy
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure scan
  tenure scan -n shop deployments configmaps
  tenure scan --drift -n shop
  tenure scan --drift -n shop -o patch > hotfix/kustomization.yaml
  tenure scan --suggest > policy.yaml")]
pub(crate) struct Scan {
    /// Only these resource types [default: all]
    #[arg(value_name = "TYPE", value_delimiter = ',')]
    types: Vec<String>,
    /// Print a Warn policy for the tools and operators that were found, with a comment on each guess
    #[arg(long)]
    suggest: bool,
    /// List what anyone but a manager changed or added on claimed objects
    #[arg(long, conflicts_with = "suggest")]
    drift: bool,
    #[command(flatten)]
    policy: PolicyFlag,
    /// How to print the result
    #[arg(
        short,
        long,
        value_enum,
        default_value_t,
        value_name = "FORMAT",
        requires_if("patch", "drift")
    )]
    output: ScanFormat,
    #[command(flatten)]
    kube: KubeFlags,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum ScanFormat {
    #[default]
    Text,
    Json,
    /// With --drift: a kustomize Component that makes the same changes
    Patch,
}

impl Scan {
    pub(crate) async fn run(self) -> Result<Exit> {
        let cluster = self.kube.cluster().await?;
        let policies = self.policy.load(Some(&cluster)).await?;
        let namespace = if self.kube.all_namespaces {
            None
        } else {
            self.kube.namespace.as_deref()
        };
        if let Some(namespace) = namespace {
            ensure_namespace_exists(&cluster, namespace).await?;
        }
        let mut kinds = cluster.resolve_all(&self.types)?;
        if kinds.is_empty() {
            kinds.extend(cluster.guardable(namespace.is_some(), &policies));
        }

        let report = survey(
            &cluster,
            &policies,
            &kinds,
            namespace,
            self.drift,
            &|step| show_progress(step),
        )
        .await;
        show_progress("");
        let mut report = report?;
        if !self.suggest && !self.drift {
            let forgotten = forgotten::among(&cluster, &report.of_releases).await;
            let orphans: Vec<_> = forgotten.into_iter().map(Orphan::forgotten).collect();
            report.owner_gone.extend(orphans);
        }
        for Skipped { resource, reason } in &report.skipped {
            note(format!("warning: skipped {resource}: {reason}"));
        }
        if !self.suggest {
            warn_of_label_trackers(&report);
        }

        let mut terminal = Terminal::new();
        match self.output {
            format if self.suggest => {
                let proposal = suggest(&cluster, &report, &policies, namespace).await;
                terminal.proposals(&[proposal], format == ScanFormat::Json)?;
            }
            ScanFormat::Json => terminal.json(&report)?,
            ScanFormat::Patch => {
                for line in patches(&cluster, &report).await?.into_yaml() {
                    terminal.line(line)?;
                }
            }
            ScanFormat::Text => text::print(&report, &mut terminal)?,
        }
        terminal.flush()?;
        let findings = match &report.drift {
            Some(drift) => drift.len(),
            None => report.contested.len(),
        };
        Ok(Exit::conflict_if(!self.suggest && findings > 0))
    }
}

/// A failed request is no error here, since the user may have rights only inside the namespace.
async fn ensure_namespace_exists(cluster: &Cluster, name: &str) -> Result<()> {
    let namespaces = cluster.resolve("namespaces")?.api(&cluster.client, None);
    if let Ok(None) = namespaces.get_metadata_opt(name).await {
        bail!("there is no namespace {name}");
    }
    Ok(())
}

fn warn_of_label_trackers(report: &ScanReport) {
    for (&preset, &count) in &report.label_trackers {
        let tool = Tool::of(Some(preset));
        let objects = counted(count, "object");
        let label = listed(&tool.claim_label);
        note(format!(
            "warning: {} tracks {objects} by label, \
             which takes `claim: {{label: {label}}}` in a policy",
            tool.name
        ));
    }
}

/// The scan read only metadata, so this reads each drifted object.
async fn patches(cluster: &Cluster, report: &ScanReport) -> Result<Patches> {
    let mut patches = Patches::default();
    let drift = report.drift.as_deref().unwrap_or_default();
    for rows in drift.chunk_by(|a, b| a.id == b.id) {
        let Some(first @ Drift { id, .. }) = rows.first() else {
            continue;
        };
        let Some(served) = cluster.catalog.in_any_version(&id.group, &id.kind) else {
            continue;
        };
        let live = read_drifted(cluster, served, first)
            .await
            .with_context(|| format!("cannot read {}", first.object))?;
        if let Some(live) = live {
            patches.add(rows, &live, report.has_namesake(first, &served.name()));
        }
    }
    Ok(patches)
}

/// It leaves a Secret's values unread.
async fn read_drifted(cluster: &Cluster, served: &Served, drift: &Drift) -> Result<Option<Value>> {
    let id = &drift.id;
    if !drift.is_on_a_secret() {
        return cluster.get(served, &id.namespace, &id.name).await;
    }
    let secrets = served.api(&cluster.client, Some(&id.namespace));
    let metadata = secrets.get_metadata_opt(&id.name).await?;
    Ok(metadata.map(|metadata| served.typed(&metadata)))
}
