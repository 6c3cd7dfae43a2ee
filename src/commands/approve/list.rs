//! The recent refusals, each with its command.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;

use crate::commands::shared::kube::{KubeFlags, own_namespace};
use crate::commands::shared::output::{Exit, RED, Terminal, counted};
use crate::commands::shared::waiting::{self, Waiting, ago};
use crate::state::ledger;
use crate::verdict::message;

/// Of one request. Its command shows them all.
const MAX_WRITES_SHOWN: usize = 5;

pub(super) async fn run(kube: &KubeFlags, as_json: bool) -> Result<Exit> {
    let cluster = kube.cluster().await?;
    let ledger = ledger::read(&cluster.client, &own_namespace(&cluster.client).await)
        .await
        .context("cannot read Tenure's ledger, which takes the role tenure-approver")?;
    let namespace = kube.namespace.as_deref().filter(|_| !kube.all_namespaces);
    let all = waiting::list(&cluster, &ledger, namespace).await;
    let mut terminal = Terminal::new();
    if as_json {
        let refusals: Vec<_> = all.iter().map(as_value).collect();
        terminal.json(&json!({"refusals": refusals}))?;
    } else if all.is_empty() {
        terminal.line("No refusal of the last six hours is waiting.")?;
    } else {
        for request in all.chunk_by(|a, b| a.id == b.id) {
            print(request, &mut terminal)?;
        }
    }
    terminal.flush()?;
    Ok(Exit::Fine)
}

fn as_value(waiting: &Waiting<'_>) -> serde_json::Value {
    let write = waiting.write;
    json!({
        "request": waiting.id,
        "user": write.user,
        "object": write.object,
        "summary": write.summary,
        "destroys": write.destroys,
        "since": write.since,
        "last": write.last,
        "stillTried": waiting.is_still_tried,
        "command": waiting.command(),
    })
}

fn print(request: &[Waiting<'_>], terminal: &mut Terminal) -> std::io::Result<()> {
    let now = Timestamp::now();
    for Waiting {
        write,
        is_still_tried,
        ..
    } in request.iter().take(MAX_WRITES_SHOWN)
    {
        if *is_still_tried {
            terminal.paint("STILL TRIED ", RED)?;
        }
        let refused = ago(write.last, now);
        terminal.line(format!(
            "{} was refused {refused}: {}",
            write.user, write.summary
        ))?;
    }
    if request.len() > MAX_WRITES_SHOWN {
        let more = counted(request.len() - MAX_WRITES_SHOWN, "more write");
        terminal.line(format!("and {more}"))?;
    }
    let Some(first) = request.first() else {
        return Ok(());
    };
    terminal.line(format!("  to allow it:  {}", first.command()))?;
    let shown = request.iter().take(MAX_WRITES_SHOWN);
    for waiting in shown.filter(|waiting| waiting.is_still_tried) {
        let object = message::object_arguments(&waiting.write.object.target());
        terminal.line(format!("  to cancel it: tenure keep {object}"))?;
    }
    terminal.line("")
}
