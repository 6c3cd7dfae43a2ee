//! `tenure scan`

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::suggest::{Evidence, Rights};
use super::survey::survey;
use super::{Drift, Patches, Report, Skipped};
use crate::commands::shared::kube::{Cluster, KubeFlags, PolicyFlag};
use crate::commands::shared::output::{
    CYAN, Cell, Exit, RED, Terminal, YELLOW, cell, counted, note, show_progress, styled,
};
use crate::commands::shared::proposal::Proposal;
use crate::commands::shared::wording::listed;
use crate::k8s::collection::as_value;
use crate::ownership::Tool;
use crate::simulator::Policies;
use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use serde_json::Value;

const MAX_OBJECTS_SHOWN: usize = 20;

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
    output: Format,
    #[command(flatten)]
    kube: KubeFlags,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
enum Format {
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
        let namespace = self
            .kube
            .namespace
            .as_deref()
            .filter(|_| !self.kube.all_namespaces);
        if let Some(namespace) = namespace
            && let Ok(None) = cluster
                .resolve("namespaces")?
                .api(&cluster.client, None)
                .get_metadata_opt(namespace)
                .await
        {
            bail!("there is no namespace {namespace}");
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
        let report = report?;
        for Skipped { resource, reason } in &report.skipped {
            note(format!("warning: skipped {resource}: {reason}"));
        }

        for Tool {
            name, claim_label, ..
        } in report
            .label_trackers
            .iter()
            .filter(|_| !self.suggest)
            .map(|preset| Tool::of(Some(*preset)))
        {
            let (objects, label) = (
                counted(report.tracked_by_label, "object"),
                listed(claim_label),
            );
            note(format!(
                "warning: {name} tracks {objects} by label, which takes `claim: {{label: {label}}}` in a policy"
            ));
        }
        let mut terminal = Terminal::new();
        match (self.suggest, self.output) {
            (true, format) => {
                let proposal = suggest(&cluster, &report, &policies, namespace).await;
                terminal.proposals(&[proposal], format == Format::Json)?;
            }
            (false, Format::Json) => terminal.json(&report)?,
            (false, Format::Patch) => {
                patches(&cluster, &report)
                    .await?
                    .into_yaml()
                    .iter()
                    .try_for_each(|line| terminal.line(line))?;
            }
            (false, Format::Text) => {
                match &report.drift {
                    Some(drift) => print_drift(drift, report.claimed, &mut terminal)?,
                    None => print(&report, &mut terminal)?,
                }
                if !report.skipped.is_empty() {
                    terminal.line(format!(
                        "This is incomplete: {} could not be read.",
                        listed(unread(&report))
                    ))?;
                }
            }
        }
        terminal.flush()?;
        let findings = report
            .drift
            .as_ref()
            .map_or(report.contested.len(), Vec::len);
        Ok(Exit::conflict_if(!self.suggest && findings > 0))
    }
}

/// The scan read only metadata, so this reads each drifted object. It leaves a Secret's values unread.
async fn patches(cluster: &Cluster, report: &Report) -> Result<Patches> {
    let mut patches = Patches::default();
    for rows in report
        .drift
        .as_deref()
        .unwrap_or_default()
        .chunk_by(|a, b| a.id == b.id)
    {
        let Some(first @ Drift { id, .. }) = rows.first() else {
            continue;
        };
        let Some(served) = cluster.catalog.in_any_version(&id.group, &id.kind) else {
            continue;
        };
        let live = if first.is_on_a_secret() {
            let metadata = served
                .api(&cluster.client, Some(&id.namespace))
                .get_metadata_opt(&id.name)
                .await;
            metadata
                .map(|found| found.map(|found| served.typed(&found)))
                .map_err(Into::into)
        } else {
            cluster.get(served, &id.namespace, &id.name).await
        };
        if let Some(live) = live.with_context(|| format!("cannot read {}", first.object))? {
            patches.add(rows, &live, report.has_namesake(first, &served.name()));
        }
    }
    Ok(patches)
}

fn unread(report: &Report) -> Vec<String> {
    report
        .skipped
        .iter()
        .map(|skipped| skipped.resource.clone())
        .collect()
}

async fn suggest(
    cluster: &Cluster,
    report: &Report,
    policies: &Policies,
    namespace: Option<&str>,
) -> Proposal {
    let mut unread = unread(report);
    // Whole objects, from every namespace if that is allowed.
    let mut read = async |resource: &str, name: Option<&str>| -> Vec<Value> {
        let Some(served) = cluster.catalog.resolve(resource) else {
            return Vec::new();
        };
        let within = async |namespace| {
            let objects = served.objects(&cluster.client, namespace);
            let objects = if let Some(name) = name {
                objects.named(name)
            } else {
                objects
            };
            objects
                .list(|object| Some(served.typed(&as_value(object)?)))
                .await
        };
        let mut list = within(None).await;
        unread.extend(list.is_err().then(|| served.name()));
        if list.is_err() && namespace.is_some() {
            list = within(namespace).await;
        }
        list.unwrap_or_default()
    };
    let (mut rbac, mut sources, mut impersonated) =
        (Vec::new(), Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for resource in [
        "clusterroles",
        "clusterrolebindings",
        "roles",
        "rolebindings",
    ] {
        rbac.extend(read(&format!("{resource}.rbac.authorization.k8s.io"), None).await);
    }
    let rights = &Rights::new(&rbac);
    for &preset in &report.tools {
        let tool = Tool::of(Some(preset));
        for one in &tool.impersonates {
            let (deployments, objects) = (
                read("deployments.apps", Some(&one.controller)).await,
                read(&one.resource, None).await,
            );
            impersonated
                .entry(preset)
                .or_default()
                .extend(rights.impersonated(&deployments, &objects));
        }
        for resource in tool
            .kinds_read()
            .map(|kind| format!("{}.{}", kind.resource, kind.group))
            .collect::<BTreeSet<_>>()
        {
            sources.extend(read(&resource, None).await);
        }
    }
    let (traces, catalog, impersonated) = (&report.traces, &cluster.catalog, &impersonated);
    Evidence {
        traces,
        rights,
        impersonated,
        sources: &sources,
        unread: &unread,
        catalog,
        policies,
        namespace,
    }
    .suggest()
}

/// A table, if it has rows, and at most `limit` of them.
fn section(
    terminal: &mut Terminal,
    header: &[&str],
    limit: usize,
    rows: impl Iterator<Item = Vec<Cell>>,
) -> io::Result<()> {
    let rows: Vec<_> = rows.collect();
    let more = rows.len().saturating_sub(limit);
    if rows.is_empty() {
        return Ok(());
    }
    terminal.table(header, rows.into_iter().take(limit))?;
    if more > 0 {
        terminal.line(format!("and {more} more; -o json lists them all"))?;
    }
    terminal.line("")
}

fn print(report: &Report, terminal: &mut Terminal) -> io::Result<()> {
    let rows = report.holdings.iter().map(|row| {
        let holder = styled(&row.holder, CYAN);
        let policies = row
            .policies
            .as_ref()
            .map_or("not known".to_owned(), |names| names.join(","));
        vec![
            cell(&row.namespace),
            cell(&row.resource),
            holder,
            cell(row.objects),
            cell(policies),
        ]
    });
    section(
        terminal,
        &["NAMESPACE", "RESOURCE", "HOLDER", "OBJECTS", "POLICY"],
        usize::MAX,
        rows,
    )?;
    let rows = report
        .contested
        .iter()
        .map(|row| vec![styled(&row.object, RED), cell(row.claims.join(", "))]);
    section(
        terminal,
        &["CONTESTED", "CLAIMS (THE FIRST HOLDS)"],
        usize::MAX,
        rows,
    )?;
    let rows = report.owner_gone.iter().map(|row| {
        let hold = if row.released {
            "released"
        } else {
            "still held"
        };
        vec![
            styled(&row.object, YELLOW),
            cell(&row.holder),
            cell(hold),
            cell(&row.evidence),
        ]
    });
    section(
        terminal,
        &["SOURCE GONE", "HOLDER", "HOLD", "EVIDENCE"],
        MAX_OBJECTS_SHOWN,
        rows,
    )?;
    let rows = report.unknown_field_managers.iter().map(|row| {
        let cure = format!(
            "fieldManagers: {}",
            Value::from(row.field_managers.as_slice())
        );
        vec![
            styled(&row.manager, YELLOW),
            cell(&row.field_manager),
            cell(row.objects.len()),
            cell(cure),
        ]
    });
    section(
        terminal,
        &[
            "UNGUARDED TRACKING METADATA OF",
            "WRITTEN AS",
            "OBJECTS",
            "IF THAT IS THE TOOL, SET",
        ],
        usize::MAX,
        rows,
    )?;
    let copies = report.copied_marks.iter().filter(|row| !row.is_doubtful);
    let rows = copies.map(|row| vec![cell(&row.object), cell(&row.manager)]);
    section(
        terminal,
        &["COPIED TRACKING METADATA, IGNORED", "OF"],
        MAX_OBJECTS_SHOWN,
        rows,
    )?;
    for row in &report.claimable {
        let (count, objects) = (counted(row.objects.len(), "object"), listed(&row.objects));
        terminal.line(format!(
            "{} wrote the tracking keys of {} on {count}: {objects}",
            row.field_manager, row.manager
        ))?;
        terminal.line(format!("  To claim them, {}.", row.how))?;
        terminal.line("")?;
    }
    let rows = report.untracked.iter().map(|object| vec![cell(object)]);
    section(
        terminal,
        &["TOO LARGE FOR MANAGEDFIELDS; SEE TENURE WHO"],
        MAX_OBJECTS_SHOWN,
        rows,
    )?;
    let rows = report.unguarded.iter().map(|row| {
        let maker = cell(if row.is_by_hand {
            "by hand"
        } else {
            "by a program"
        });
        vec![
            styled(&row.field_manager, YELLOW),
            maker,
            cell(row.objects.len()),
            cell(listed(&row.resources)),
        ]
    });
    section(
        terminal,
        &["UNGUARDED, WRITTEN AS", "MADE", "OBJECTS", "RESOURCES"],
        MAX_OBJECTS_SHOWN,
        rows,
    )?;
    let Report {
        objects,
        claimed,
        contested,
        ..
    } = report;
    terminal.line(format!(
        "{}: {claimed} claimed, {} contested.",
        counted(*objects, "object"),
        contested.len()
    ))
}

fn print_drift(drift: &[Drift], claimed: usize, terminal: &mut Terminal) -> io::Result<()> {
    let rows = drift.iter().map(|row| {
        let time = cell(row.time.as_deref().unwrap_or_default());
        vec![
            cell(&row.object),
            styled(&row.path, YELLOW),
            cell(&row.field_manager),
            time,
        ]
    });
    section(
        terminal,
        &["OBJECT", "FIELD", "FIELD MANAGER", "TIME"],
        usize::MAX,
        rows,
    )?;
    let objects = drift.chunk_by(|a, b| a.object == b.object).count();
    let (fields, claimed) = (
        counted(drift.len(), "field"),
        counted(claimed, "claimed object"),
    );
    terminal.line(format!("Others wrote {fields} on {objects} of {claimed}."))
}
