//! Showing a request, and making the Unlock that approves it.

use std::cell::Cell;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Client, ResourceExt};

use super::list;
use crate::commands::shared::arguments::duration;
use crate::commands::shared::kube::{KubeFlags, own_namespace};
use crate::commands::shared::output::{Exit, OutputFlag, Terminal, ask, counted, explain, note};
use crate::commands::shared::waiting::ago;
use crate::commands::step_in::end_of_unlock;
use crate::k8s::has_code;
use crate::policy::{OPENED_BY, Unlock, UnlockSpec, Wish};
use crate::state::ledger;
use crate::state::unlocks::{Unlocks, own_user};
use crate::verdict::{Cause, RefusedWrite, Request, id_of};

const LEDGER_RETRIES: u8 = 3;
/// A replica stores its note just after it has answered.
const READS: u32 = 8;
const BETWEEN_READS: std::time::Duration = std::time::Duration::from_millis(200);

/// Let one refused write through, or with no ID list the recent refusals
#[derive(Args, Debug)]
#[command(after_help = "\
A refusal prints its ID. `tenure lock` ends an approval early.

Examples:
  tenure approve -n shop
  tenure approve e7m2q9xw4d0c5hbr3tyfa81kzn -n shop --reason INC-42")]
pub(crate) struct Approve {
    /// The request, as the refusal names it
    id: Option<String>,
    /// Why. It goes into the record of the write [default: approved with no reason given]
    #[arg(long, value_name = "TEXT", requires = "id")]
    reason: Option<String>,
    /// For how long, at most 24h
    #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = duration)]
    duration: SignedDuration,
    /// Do not ask first
    #[arg(long, short, requires = "id")]
    yes: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    kube: KubeFlags,
}

/// What the ledger says of a request.
enum Known {
    Request(Request),
    Nothing,
    /// With the reason.
    Unreadable(String),
}

impl Known {
    async fn read(client: &Client, own_namespace: &str, id: &str) -> Self {
        for attempt in 0..READS {
            if attempt > 0 {
                tokio::time::sleep(BETWEEN_READS).await;
            }
            let ledger = match ledger::read(client, own_namespace).await {
                Ok(ledger) => ledger,
                Err(error) if has_code(&error, 403) => {
                    return Self::Unreadable("you may not read Tenure's ledger".to_owned());
                }
                Err(error) => return Self::Unreadable(explain(&error.into())),
            };
            if let Some(request) = ledger.requests.get(id)
                && !request.has_expired(Timestamp::now())
            {
                return Self::Request(request.clone());
            }
        }
        Self::Nothing
    }

    fn writes(&self) -> Vec<&RefusedWrite> {
        let Self::Request(request) = self else {
            return Vec::new();
        };
        let mut writes: Vec<_> = request.to_approve().collect();
        writes.sort_by_key(|write| &write.object);
        writes
    }

    fn keys(&self) -> Vec<&String> {
        self.writes()
            .into_iter()
            .flat_map(|write| &write.keys)
            .collect()
    }
}

impl Approve {
    pub(crate) async fn run(self) -> Result<Exit> {
        let Some(id) = &self.id else {
            return list::run(&self.kube, self.output.is_json()).await;
        };
        let wish = Wish::of(id)
            .with_context(|| format!("{id:?} is no request's id; copy it from the refusal"))?;
        let reason = self
            .reason
            .as_deref()
            .unwrap_or("approved with no reason given");
        end_of_unlock(Timestamp::now(), self.duration, reason)?;
        let client = self.kube.client().await?;
        let own_namespace = own_namespace(&client).await;
        let known = Known::read(&client, &own_namespace, id).await;
        if matches!(known, Known::Nothing) {
            bail!("no request {id} is waiting in this cluster; have the write tried again");
        }
        self.show(&known, wish)?;
        if !self.yes {
            ensure!(
                ask(&question(wish, self.duration))?,
                "nothing was approved; pass --yes to go on without being asked"
            );
            let again = Known::read(&client, &own_namespace, id).await;
            ensure!(
                again.keys() == known.keys(),
                "nothing was approved, since the request has changed meanwhile; run this again"
            );
        }

        let writes = known.writes();
        let first = writes.first().map(|write| write.object.target());
        let home = first.as_ref().and_then(|target| target.home());
        let namespace = self
            .kube
            .namespace
            .as_deref()
            .or(home)
            .unwrap_or(&own_namespace);
        let spec = UnlockSpec {
            until: Time(end_of_unlock(Timestamp::now(), self.duration, reason)?),
            reason: reason.to_owned(),
            request: Some(id.clone()),
            subjects: None,
            matches: None,
            // An approved edit is kept whatever this says, but `kubectl get unlocks` shows it.
            keep_edits: Wish::of(id) == Some(Wish::Edit),
            deletions: false,
        };
        let mut unlock = Unlock::new(id, spec);
        match open(&client, namespace, &mut unlock).await {
            Ok(warnings) => warnings
                .iter()
                .for_each(|text| note(format!("warning: {text}"))),
            Err(error) if is_a_refusal(&error) => {
                note(format!("error: nothing was approved: {}", explain(&error)));
                return Ok(Exit::Conflict);
            }
            Err(error) => return Err(error.context("nothing was approved")),
        }
        self.report(&unlock, namespace, &writes)?;
        Ok(Exit::Fine)
    }

    fn show(&self, known: &Known, wish: Wish) -> Result<()> {
        let mut lines = Vec::new();
        if let Known::Unreadable(cause) = known {
            lines.push(format!(
                "Who was refused, and what they would {}, cannot be shown: {cause}. Ask them for \
                 the refusal.",
                if wish == Wish::Deletion {
                    "destroy"
                } else {
                    "change"
                }
            ));
        }
        let now = Timestamp::now();
        for write in known.writes() {
            let RefusedWrite { user, summary, .. } = write;
            lines.push(format!(
                "{user} was refused {}: {summary}",
                ago(write.last, now)
            ));
            lines.extend(
                write
                    .destroys
                    .iter()
                    .map(|name| format!("  and with it {name}")),
            );
            if write.more > 0 {
                lines.push(format!(
                    "  and with it {}",
                    counted(write.more, "more object")
                ));
            }
        }
        if self.output.is_json() {
            lines.iter().for_each(note);
            return Ok(());
        }
        let mut terminal = Terminal::new();
        for line in lines {
            terminal.line(line)?;
        }
        Ok(terminal.flush()?)
    }

    fn report(&self, unlock: &Unlock, namespace: &str, writes: &[&RefusedWrite]) -> Result<()> {
        let name = unlock.name_any();
        let until = unlock.spec.until.0;
        let mut terminal = Terminal::new();
        if self.output.is_json() {
            let approval =
                serde_json::json!({"unlock": name, "namespace": namespace, "until": until});
            terminal.json(&approval)?;
            return Ok(terminal.flush()?);
        }
        let next = if !writes.is_empty() && writes.iter().all(|write| write.is_retried) {
            "It goes through at the next try. A tool that has given up needs another sync."
        } else {
            "Have the same command run again."
        };
        terminal.line(format!("Approved until {until:.0}. {next}"))?;
        terminal.line(format!(
            "To end that early: kubectl delete unlock {name} -n {namespace}"
        ))?;
        Ok(terminal.flush()?)
    }
}

fn question(wish: Wish, duration: SignedDuration) -> String {
    match wish {
        Wish::Edit => format!("Allow that for {duration:#}, and keep the edit until then?"),
        Wish::Deletion => format!("Allow that for {duration:#}? It cannot be undone."),
        Wish::Takeover | Wish::Release => format!("Allow that for {duration:#}?"),
    }
}

/// Approving a request again renews its Unlock, and adds what has been refused since.
async fn open(client: &Client, namespace: &str, unlock: &mut Unlock) -> Result<Vec<String>> {
    let unlocks = Unlocks::within(client, namespace, false);
    let retries = Cell::new(LEDGER_RETRIES);
    let mut stored = unlocks.get(&unlock.name_any()).await??;
    // Where two policies each want their own subjects, one approval must not replace the other.
    if let Some(first) = &stored
        && let Some(user) = own_user(client).await
        && first.annotations().get(OPENED_BY).map(String::as_str) != Some(&user.name)
    {
        let trial = Unlocks::within(client, namespace, true);
        let not_honoured = trial.open(&renewing(first, unlock), &retries).await??;
        if !not_honoured.is_empty() {
            let name = format!("{}-{}", unlock.name_any(), id_of(&user.name));
            stored = unlocks.get(&name).await??;
            unlock.metadata.name = Some(name);
        }
    }
    if let Some(stored) = &stored {
        *unlock = renewing(stored, unlock);
    }
    Ok(unlocks.open(unlock, &retries).await??)
}

fn renewing(stored: &Unlock, wanted: &Unlock) -> Unlock {
    let mut unlock = stored.clone();
    unlock.spec = wanted.spec.clone();
    // Tenure looks at a write only if it changes the spec.
    if stored.spec == wanted.spec {
        unlock.spec.until.0 -= SignedDuration::from_secs(1);
    }
    unlock.annotations_mut().remove(OPENED_BY);
    unlock
}

fn is_a_refusal(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if !Cause::all_in(status).is_empty())
}
