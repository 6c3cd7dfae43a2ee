//! `tenure plan`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde_json::json;

use super::print::print;
use super::{Live, Planner, Row};
use crate::commands::shared::input::read_manifests;
use crate::commands::shared::kube::{Cluster, KubeFlags, PolicyFlag};
use crate::commands::shared::output::{
    Exit, OutputFlag, Terminal, counted, explain, note, show_progress,
};
use crate::ownership::Policy;
use crate::ownership::config_sync::ObjectId;
use crate::simulator::{Policies, settled};

const CONCURRENT_READS: usize = 16;

/// Show what applying manifests as a manager would do. Nothing is written
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  kustomize build apps | tenure plan -f - --manager flux:kustomization/flux-system/apps
  helm template web ./chart | tenure plan -f - -n shop --manager helm:shop/web
  tenure plan -f new/ --previous old/ --manager argocd:shop -o json")]
pub(crate) struct Plan {
    /// The manifests: a file, a folder, or - for standard input; may be repeated
    #[arg(short, long, value_name = "PATH", required = true)]
    filename: Vec<PathBuf>,
    /// Who applies them. Without an instance, whichever one of the manager's has each object
    #[arg(long, value_name = "NAME[:INSTANCE]")]
    manager: String,
    /// What was applied before, to find what would be pruned; may be repeated [default: what the instance's
    /// Application or Kustomization lists]
    #[arg(long, value_name = "PATH")]
    previous: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlag,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    kube: KubeFlags,
}

impl Plan {
    pub(crate) async fn run(self) -> Result<Exit> {
        let declared = read_manifests(&self.filename)?;
        let previous = read_manifests(&self.previous)?;
        if declared.is_empty() && previous.is_empty() {
            bail!("the manifests hold no object");
        }
        let cluster = self.kube.cluster().await?;
        let policies = self.policy.load(Some(&cluster)).await?;
        let namespaces = (
            self.kube.namespace.as_deref(),
            cluster.client.default_namespace(),
        );
        let mut planner = Planner::new(
            &cluster.catalog,
            &policies,
            &self.manager,
            namespaces,
            declared,
            previous,
        )?;
        let inventory = if self.previous.is_empty() {
            cluster
                .settle(|looked_up| settled(planner.add_inventory(looked_up)))
                .await?
        } else {
            Ok(())
        };
        let each_alone = planner.ids().map(|id| (id, 0)).collect();
        let mut rows = foresee(&cluster, &planner, each_alone).await?;
        judge_deletions_together(&cluster, &planner, &mut rows).await?;

        if let Some(warning) = policies.ledger_warning() {
            note(format!("warning: {warning}"));
        }
        let mut terminal = Terminal::new();
        if self.output.is_json() {
            terminal.json(&json!({"manager": self.manager, "objects": rows}))?;
        } else {
            print(&rows, &policies, &mut terminal)?;
        }
        terminal.flush()?;
        ensure_complete(&rows, &policies, inventory)?;
        Ok(Exit::conflict_if(rows.iter().any(Row::is_refused)))
    }
}

fn ensure_complete(rows: &[Row], policies: &Policies, inventory: Result<(), String>) -> Result<()> {
    if let Some(cause) = policies.unknown {
        bail!("the plan is incomplete: {cause}; pass them with --policy");
    }
    if let Err(cause) = inventory {
        let cause = format!("what would be pruned is not known: {cause}; pass --previous");
        let guards_against_pruning = policies.own.iter().any(Policy::guards_deletions);
        ensure!(!guards_against_pruning, "the plan is incomplete: {cause}");
        note(format!("warning: {cause}"));
    }
    let unknown = rows
        .iter()
        .filter(|row| row.operation == Row::UNKNOWN)
        .count();
    ensure!(
        unknown == 0,
        "the plan is incomplete: {} could not be read or judged",
        counted(unknown, "object")
    );
    Ok(())
}

/// Each deletion in `rows` was judged as if it were the only one. Those that count against a limit are judged again,
/// along with the other deletions of the same holder.
async fn judge_deletions_together(
    cluster: &Cluster,
    planner: &Planner<'_>,
    rows: &mut [Row],
) -> Result<()> {
    let mut by_holder: BTreeMap<_, usize> = BTreeMap::new();
    for row in rows.iter() {
        *by_holder.entry(row.holder.clone()).or_default() += row.counted.unwrap_or_default();
    }
    let mut deletions = Vec::new();
    let mut stale_rows = Vec::new();
    for (id, row) in planner.ids().zip(rows) {
        if let Some(own) = row.counted {
            let deleted_along = by_holder.get(&row.holder).map_or(0, |count| count - own);
            deletions.push((id, deleted_along));
            stale_rows.push(row);
        }
    }
    let judged_rows = foresee(cluster, planner, deletions).await?;
    for (stale, judged) in stale_rows.into_iter().zip(judged_rows) {
        *stale = judged;
    }
    Ok(())
}

/// One row for each object, which comes with the number of others that are deleted along with it.
async fn foresee(
    cluster: &Cluster,
    planner: &Planner<'_>,
    objects: Vec<(&ObjectId, usize)>,
) -> Result<Vec<Row>> {
    let total = objects.len();
    let reading = futures::stream::iter(objects).map(async |(id, along)| {
        let live = read(cluster, planner, id).await;
        let now = Timestamp::now();
        cluster
            .settle(|looked_up| settled(planner.row(id, &live, (now, along), looked_up)))
            .await
    });
    let counting = reading
        .buffered(CONCURRENT_READS)
        .enumerate()
        .map(|(done, row)| {
            show_progress(format!("{} of {}", done + 1, counted(total, "object")));
            row
        });
    let rows = counting.try_collect().await;
    show_progress("");
    rows
}

/// The error says why the live state is unknown.
async fn read(cluster: &Cluster, planner: &Planner<'_>, id: &ObjectId) -> Result<Live, String> {
    let Some(served) = planner.served_for(id)? else {
        return Ok(Live::Absent);
    };
    let live = cluster
        .get(served, &id.namespace, &id.name)
        .await
        .map_err(|error| explain(&error))?;
    Ok(live.map_or(Live::Absent, Live::Found))
}
