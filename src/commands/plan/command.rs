//! `tenure plan`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde_json::json;

use super::{ContestedField, Live, Planner, Row};
use crate::commands::shared::input::read_manifests;
use crate::commands::shared::kube::{Cluster, KubeFlags, PolicyFlag};
use crate::commands::shared::output::{
    Exit, OutputFlag, PLAIN, RED, Terminal, YELLOW, cell, counted, explain, note, show_progress,
    styled,
};
use crate::ownership::config_sync::ObjectId;
use crate::policy::Mode;
use crate::simulator::{Policies, settled};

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
        let (declared, previous) = (
            read_manifests(&self.filename)?,
            read_manifests(&self.previous)?,
        );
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
        let mut inventory = Ok(());
        if self.previous.is_empty() {
            inventory = cluster
                .settle(|looked_up| settled(planner.add_inventory(looked_up)))
                .await?;
        }
        let mut rows = foresee(
            &cluster,
            &planner,
            planner.ids().map(|id| (id, 0)).collect(),
        )
        .await?;

        // Each deletion has been judged as if it were the only one.
        let mut counts: BTreeMap<_, usize> = BTreeMap::new();
        rows.iter()
            .filter(|row| row.is_counted)
            .for_each(|row| *counts.entry(row.holder.clone()).or_default() += 1);
        let counted_rows = planner
            .ids()
            .zip(&mut rows)
            .filter(|(_, row)| row.is_counted);
        let (again, stale): (Vec<_>, Vec<_>) = counted_rows
            .map(|(id, row)| {
                (
                    (id, counts.get(&row.holder).map_or(0, |count| count - 1)),
                    row,
                )
            })
            .unzip();
        for (row, judged) in stale
            .into_iter()
            .zip(foresee(&cluster, &planner, again).await?)
        {
            *row = judged;
        }
        policies
            .ledger_warning()
            .inspect(|warning| note(format!("warning: {warning}")));
        let mut terminal = Terminal::new();
        if self.output.is_json() {
            terminal.json(&json!({"manager": self.manager, "objects": rows}))
        } else {
            print(&rows, &policies, &mut terminal)
        }?;
        terminal.flush()?;
        if let Some(cause) = policies.unknown {
            bail!("the plan is incomplete: {cause}; pass them with --policy");
        }
        if let Err(cause) = inventory {
            let cause = format!("what would be pruned is not known: {cause}; pass --previous");
            ensure!(
                policies
                    .own
                    .iter()
                    .all(|one| one.deletion_limit.is_none() && one.protected.is_empty()),
                "the plan is incomplete: {cause}"
            );
            note(format!("warning: {cause}"));
        }
        match rows
            .iter()
            .filter(|row| row.operation == Row::UNKNOWN)
            .count()
        {
            0 => Ok(Exit::conflict_if(rows.iter().any(Row::is_refused))),
            unknown => bail!(
                "the plan is incomplete: {} could not be read or judged",
                counted(unknown, "object")
            ),
        }
    }
}

/// One row for each object, which comes with the number of others that are deleted along with it.
async fn foresee(
    cluster: &Cluster,
    planner: &Planner<'_>,
    objects: Vec<(&ObjectId, usize)>,
) -> Result<Vec<Row>> {
    let total = objects.len();
    let reading = futures::stream::iter(objects).map(async |(id, along)| {
        let (live, now) = (read(cluster, planner, id).await, Timestamp::now());
        cluster
            .settle(|looked_up| settled(planner.row(id, &live, (now, along), looked_up)))
            .await
    });
    let counting = reading.buffered(16).enumerate().map(|(done, row)| {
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

fn print(rows: &[Row], policies: &Policies, terminal: &mut Terminal) -> std::io::Result<()> {
    let mut table = Vec::new();
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for row in rows {
        *counts.entry(&row.operation).or_default() += 1;
        let contested = |outcome,
                         ContestedField {
                             path,
                             holder,
                             policy,
                             mode,
                         }: &ContestedField| {
            let once = if *mode == Mode::Enforce {
                String::new()
            } else {
                format!(" (once {policy} is enforced)")
            };
            format!("{outcome}: {path}, held by {holder}{once}")
        };
        let refused = row
            .refused
            .iter()
            .map(|field| styled(contested("refused", field), RED));
        let deferred = row
            .deferred
            .iter()
            .map(|field| styled(contested("deferred", field), YELLOW));
        let immutable = row
            .immutable
            .iter()
            .map(|path| styled(format!("immutable: {path}"), RED));
        let mut details = row
            .notes
            .iter()
            .map(cell)
            .chain(refused)
            .chain(deferred)
            .chain(immutable);
        let operation = styled(&row.operation, if row.is_refused() { RED } else { PLAIN });
        let kind = format!("{}.{}", row.kind.to_lowercase(), row.group);
        let object = cell(format!("{}/{}", kind.trim_end_matches('.'), row.name));
        table.push(
            [operation, cell(&row.namespace), object]
                .into_iter()
                .chain(details.next())
                .collect(),
        );
        table.extend(details.map(|detail| vec![cell(" "), cell(" "), cell(" "), detail]));
    }
    terminal.table(&["OPERATION", "NAMESPACE", "OBJECT", "DETAILS"], table)?;
    let doubt = if policies.unknown.is_some() || counts.contains_key(Row::UNKNOWN) {
        ", as far as is known"
    } else {
        ""
    };
    let counts: Vec<_> = counts
        .iter()
        .map(|(operation, count)| format!("{count} {operation}"))
        .collect();
    let refused = rows.iter().filter(|row| row.is_refused()).count();
    terminal.line("")?;
    terminal.line(format!(
        "{}; {refused} would be refused{doubt}.",
        counts.join(", ")
    ))
}
