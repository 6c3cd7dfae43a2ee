//! `tenure doctor`

use anyhow::{Result, bail};
use clap::Args;
use jiff::Timestamp;
use kube::Client;
use serde_json::json;

use super::{Health, HealthCheck, contents, facts};
use crate::commands::shared::kube::{KubeFlags, PolicyFlag, own_namespace};
use crate::commands::shared::output::{
    Exit, GREEN, OutputFlag, RED, Terminal, YELLOW, cell, counted, explain, styled,
};
use crate::commands::shared::waiting;
use crate::state::suspension::Switch;

/// Check that Tenure works in a cluster. Nothing is stored
#[derive(Args, Debug)]
#[command(after_help = "Examples:\n  tenure doctor\n  tenure doctor --context production -o json")]
pub(crate) struct Doctor {
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    kube: KubeFlags,
}

impl Doctor {
    pub(crate) async fn run(self) -> Result<Exit> {
        let client = self.kube.client().await?;
        // A cluster that is away is one error, not a failure of every check.
        client.list_core_api_versions().await?;
        let namespace = match self.kube.namespace.clone() {
            Some(given) => given,
            None => own_namespace(&client).await,
        };
        let mut checks = examine(&client, &namespace).await;
        let unlistable = self.unlistable_kinds(&namespace).await;
        checks.push(HealthCheck::of_contents(
            unlistable.map_err(|error| explain(&error)),
        ));
        if let Some(check) = suspension(&client, &namespace).await {
            checks.push(check);
        }

        let failed = count(&checks, Health::Failed);
        let unknown = count(&checks, Health::Unknown);
        let is_healthy = failed == 0 && unknown == 0;
        let mut terminal = Terminal::new();
        if self.output.is_json() {
            let report = json!({"namespace": namespace, "healthy": is_healthy, "checks": checks});
            terminal.json(&report)?;
        } else {
            print(&checks, &mut terminal)?;
            if is_healthy {
                terminal.line(format!("Tenure works, in namespace {namespace}."))?;
            } else if failed > 0 {
                let failures = counted(failed, "check");
                terminal.line(format!("{failures} failed. Start with the first."))?;
            }
        }
        terminal.flush()?;
        if failed == 0 && unknown > 0 {
            bail!("{} could not be made", counted(unknown, "check"));
        }
        Ok(Exit::conflict_if(failed > 0))
    }

    async fn unlistable_kinds(&self, namespace: &str) -> Result<Vec<String>> {
        let cluster = self.kube.cluster().await?;
        let policies = PolicyFlag::default().load(Some(&cluster)).await?;
        contents::unlistable(&cluster, &policies, namespace).await
    }
}

fn count(checks: &[HealthCheck], status: Health) -> usize {
    checks
        .iter()
        .filter(|check| check.result.status == status)
        .count()
}

pub(crate) async fn examine(client: &Client, namespace: &str) -> Vec<HealthCheck> {
    let facts = facts::gather(client, namespace).await;
    let mut checks = facts.examine(Timestamp::now());
    let waiting = waiting::deletions_in_words(client, namespace).await;
    if !waiting.is_empty() {
        checks.push(HealthCheck::of_waiting_deletions(&waiting));
    }
    checks
}

/// A warning while Tenure is suspended.
pub(crate) async fn suspension(client: &Client, namespace: &str) -> Option<HealthCheck> {
    let suspension = Switch::within(client, namespace).get().await.ok()??;
    suspension.is_active(Timestamp::now()).then(|| {
        HealthCheck::of_suspension(
            &suspension.by,
            suspension.until,
            suspension.lifts_protection(),
        )
    })
}

fn print(checks: &[HealthCheck], terminal: &mut Terminal) -> std::io::Result<()> {
    let mut rows = Vec::new();
    for HealthCheck { name, result } in checks {
        let status = match result.status {
            Health::Ok => styled("ok", GREEN),
            Health::Warning => styled("warning", YELLOW),
            Health::Failed => styled("FAILED", RED),
            Health::Unknown => styled("unknown", YELLOW),
        };
        rows.push(vec![cell(name), status, cell(&result.message)]);
        if let Some(help) = &result.help {
            rows.push(vec![cell(" "), cell(" "), cell(format!("help: {help}"))]);
        }
    }
    terminal.table(&["CHECK", "RESULT", "DETAILS"], rows)?;
    terminal.line("")
}
