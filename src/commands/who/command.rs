//! `tenure who`

use std::path::PathBuf;

use anstyle::Style;
use anyhow::{Result, bail};
use clap::Args;
use jiff::Timestamp;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::{Outcome, Report, report};
use crate::commands::shared::input::read_manifests;
use crate::commands::shared::kube::{Cluster, KubeFlags, PolicyFlag};
use crate::commands::shared::output::{
    CYAN, Exit, FAINT, GREEN, OutputFlag, PLAIN, RED, Terminal, YELLOW, explain, note,
};
use crate::k8s::has_code;
use crate::simulator::{id_of, settled, usual_plural};
use crate::verdict::LookedUp;

/// Longer lines push their comment out, rather than everyone's.
const MAX_COMMENT_COLUMN: usize = 64;

/// Show who holds an object and each of its fields, and why. With --as, also what that user could change
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure who deploy/web -n shop
  tenure who deploy/web -n shop --as alice --as-group developers
  tenure who -f web.yaml --policy policy.yaml
  kubectl get cm cfg -o yaml --show-managed-fields | tenure who -f -")]
pub(crate) struct Who {
    /// The objects
    #[arg(
        value_name = "TYPE/NAME",
        required_unless_present = "filename",
        conflicts_with = "filename"
    )]
    objects: Vec<String>,
    /// Read objects from a file, a folder or - . One without managedFields is looked up in the cluster
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyFlag,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    kube: KubeFlags,
}

impl Who {
    pub(crate) async fn run(self) -> Result<Exit> {
        let (manifests, user) = (read_manifests(&self.filename)?, self.kube.impersonated());
        // The user who is asked about may not be able to read policies and sources, so one's own rights come first.
        let is_forbidden = |error: &anyhow::Error| {
            error
                .downcast_ref()
                .is_some_and(|error| has_code(error, 403))
        };
        let (cluster, objects) = match self
            .read(&self.kube.without_impersonation(), &manifests)
            .await
        {
            Err(error) if user.is_some() && is_forbidden(&error) => {
                self.read(&self.kube, &manifests).await?
            }
            read => read?,
        };
        let (policies, now, mut reports) = (
            self.policy.load(cluster.as_ref()).await?,
            Timestamp::now(),
            Vec::new(),
        );
        for (resource, object) in &objects {
            let ask = |looked_up: &LookedUp| {
                settled(report(
                    object,
                    resource,
                    &policies,
                    user.as_ref(),
                    now,
                    looked_up,
                ))
            };
            reports.push(match &cluster {
                Some(cluster) => cluster.settle(ask).await?,
                None => LookedUp::offline(ask)?,
            });
        }
        let mut terminal = Terminal::new();
        match reports.as_slice() {
            [] => bail!("the files hold no object"),
            [only] if self.output.is_json() => terminal.json(only)?,
            all if self.output.is_json() => terminal.json(&all)?,
            all => {
                all.iter()
                    .enumerate()
                    .try_for_each(|(position, report)| report.print(position > 0, &mut terminal))?;
            }
        }
        terminal.flush()?;
        Ok(Exit::Fine)
    }

    /// The cluster, if there is one, and each object with the plural of its kind.
    async fn read(
        &self,
        kube: &KubeFlags,
        manifests: &[(String, Value)],
    ) -> Result<(Option<Cluster>, Vec<(String, Value)>)> {
        let cluster = match kube.cluster().await {
            Err(error) if self.filename.is_empty() || kube.is_explicit() => return Err(error),
            Err(error) if kube.client().await.is_ok() => {
                note(format!(
                    "warning: the cluster's policies are not known: {}",
                    explain(&error)
                ));
                None
            }
            cluster => cluster.ok(),
        };
        let mut objects = Vec::new();
        if let Some(cluster) = cluster.as_ref().filter(|_| self.filename.is_empty()) {
            objects = cluster.named(&self.objects).await?;
        }
        for (_, manifest) in manifests {
            objects.push(with_entries(manifest.clone(), cluster.as_ref()).await?);
        }
        Ok((cluster, objects))
    }
}

/// The plural of the manifest's kind, and the manifest itself or else its live object.
async fn with_entries(manifest: Value, cluster: Option<&Cluster>) -> Result<(String, Value)> {
    let id = id_of(&manifest);
    let api_version = manifest
        .get("apiVersion")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let served = cluster.and_then(|cluster| cluster.catalog.of_kind(api_version, &id.kind));
    let guess = || usual_plural(&id.group, &id.kind);
    let resource = served.map_or_else(guess, |served| served.resource.plural.clone());
    if manifest.pointer("/metadata/managedFields").is_some() {
        return Ok((resource, manifest));
    }
    if let Some((cluster, served)) = cluster.zip(served) {
        let namespace = if id.namespace.is_empty() {
            cluster.client.default_namespace()
        } else {
            &id.namespace
        };
        if let Some(live) = cluster.get(served, namespace, &id.name).await? {
            return Ok((resource, live));
        }
    }
    note(format!(
        "warning: {resource}/{} has no managedFields; save it with kubectl get --show-managed-fields",
        id.name
    ));
    Ok((resource, manifest))
}

impl Report {
    fn print(&self, is_later: bool, terminal: &mut Terminal) -> std::io::Result<()> {
        if is_later {
            terminal.line("---")?;
        }
        let no_claim = if self.policies.is_some() {
            "none"
        } else {
            "none that a preset knows"
        };
        let unguarded = self
            .unguarded_claim
            .iter()
            .map(|claim| format!("by {claim}, which no policy names"));
        let asked_for = self.asked_for.iter().map(|one| {
            format!(
                "{}, whose deletion of it is {}",
                one.user,
                worded(one.deletion).0
            )
        });
        let head = [
            ("object:", self.object.clone()),
            (
                "claim:",
                self.claim.as_deref().unwrap_or(no_claim).to_owned(),
            ),
            ("marked:", unguarded.collect()),
            ("rivals:", self.other_claims.join(", ")),
            ("policy:", self.guards()),
            ("as:", asked_for.collect()),
        ];
        let notes = self.notes.iter().map(|note| ("note:", note.clone()));
        for (label, text) in head
            .into_iter()
            .chain(notes)
            .filter(|(_, text)| !text.is_empty())
        {
            terminal.heading(format!("# {label:8} {text}"))?;
        }
        let commented = self
            .lines
            .iter()
            .filter(|(_, field)| field.is_some())
            .map(|(text, _)| text.width());
        let column = commented
            .filter(|width| *width <= MAX_COMMENT_COLUMN)
            .max()
            .unwrap_or_default();
        for (text, field) in &self.lines {
            terminal.paint(text, PLAIN)?;
            if let Some(field) = field.and_then(|position| self.fields.get(position)) {
                terminal.paint(" ".repeat(column.saturating_sub(text.width()) + 2), PLAIN)?;
                let style = if field.holder.is_some() { CYAN } else { FAINT };
                terminal.paint("# ", style)?;
                if let Some((outcome, style)) = field.change.map(worded) {
                    terminal.paint(format!("{outcome}: "), style)?;
                }
                terminal.paint(field.comment(), style)?;
            }
            terminal.line("")?;
        }
        Ok(())
    }
}

fn worded(outcome: Outcome) -> (&'static str, Style) {
    match outcome {
        Outcome::Allowed => ("allowed", GREEN),
        Outcome::Recorded => ("recorded", YELLOW),
        Outcome::Warned => ("warned", YELLOW),
        Outcome::Deferred => ("deferred", YELLOW),
        Outcome::Unknown => ("not known", YELLOW),
        Outcome::Refused => ("refused", RED),
    }
}
