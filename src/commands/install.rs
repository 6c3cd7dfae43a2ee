//! `tenure manifests`, `tenure install` and `tenure uninstall`

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use jiff::SignedDuration;
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::json;

use super::doctor::{command as doctor, replicas};
use super::shared::arguments::duration;
use super::shared::kube::KubeFlags;
use super::shared::output::{Exit, Terminal, ask, note};
use crate::commands::shared::waiting::warn_of_deletions;
use crate::fields::documents;
use crate::install::manifests::{self, IssuerRef, Parameters};
use crate::install::{install, installed_namespace, uninstall};
use crate::policy::{OwnershipPolicy, is_dns_label};
use crate::simulator::DEFAULT_NAMESPACE;

const POLL: Duration = Duration::from_secs(1);

#[derive(Args, Debug)]
struct ManifestFlags {
    /// The image to run, which you build and push
    #[arg(long, default_value = concat!("tenure:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// How many replicas to run
    #[arg(long, value_name = "COUNT", default_value_t = 2)]
    replicas: u16,
    /// Have this cert-manager issuer sign the certificate, in place of Tenure's own CA
    #[arg(long, value_name = "[ClusterIssuer/]NAME")]
    cert_manager_issuer: Option<String>,
}

impl ManifestFlags {
    fn in_namespace(self, namespace: &str) -> Result<Parameters> {
        if !is_dns_label(namespace) {
            bail!("{namespace:?} is not a namespace name");
        }
        Ok(Parameters {
            namespace: namespace.to_owned(),
            image: self.image,
            replicas: self.replicas,
            issuer: self.cert_manager_issuer.as_deref().map(parse_issuer),
        })
    }
}

fn parse_issuer(text: &str) -> IssuerRef {
    let (kind, name) = text.split_once('/').unwrap_or(("Issuer", text));
    IssuerRef {
        kind: kind.to_owned(),
        name: name.to_owned(),
    }
}

/// Print the objects that make up an installation
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  tenure manifests --image registry.example/tenure:0.1.0 > tenure.yaml"
)]
pub(crate) struct Manifests {
    /// Tenure's namespace
    #[arg(short, long, value_name = "NS", default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    /// How to print them
    #[arg(
        short,
        long,
        value_name = "FORMAT",
        default_value = "yaml",
        value_parser = ["yaml", "json"]
    )]
    output: String,
    #[command(flatten)]
    flags: ManifestFlags,
}

impl Manifests {
    pub(crate) fn run(self) -> Result<Exit> {
        let objects = manifests::build(&self.flags.in_namespace(&self.namespace)?)?;
        let mut terminal = Terminal::new();
        if self.output == "json" {
            terminal.json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?;
        } else {
            for object in &objects {
                terminal.line("---")?;
                for line in documents::to_yaml(object)?.lines() {
                    terminal.line(line)?;
                }
            }
        }
        terminal.flush()?;
        Ok(Exit::Fine)
    }
}

/// A closed pipe must not stop an install halfway.
fn report(object: &str, outcome: &str) {
    let _ = writeln!(io::stdout(), "{object} {outcome}");
}

/// Install Tenure in a cluster, or upgrade it
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure install --image registry.example/tenure:0.1.0 --wait
  tenure install --image registry.example/tenure:0.1.0 --cert-manager-issuer ClusterIssuer/internal-ca")]
pub(crate) struct Install {
    /// Wait until every replica is ready and `tenure doctor` passes, or fail with the reason
    #[arg(long)]
    wait: bool,
    /// How long --wait waits
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "5m",
        value_parser = duration,
        requires = "wait"
    )]
    timeout: SignedDuration,
    #[command(flatten)]
    flags: ManifestFlags,
    #[command(flatten)]
    kube: KubeFlags,
}

impl Install {
    pub(crate) async fn run(self) -> Result<Exit> {
        let namespace = self.kube.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        let parameters = self.flags.in_namespace(namespace)?;
        let client = self.kube.client().await?;
        install(&client, &parameters, &mut report).await?;
        if self.wait {
            wait_until_working(&client, namespace, self.timeout.unsigned_abs()).await?;
        } else {
            note_an_incomplete_rollout(&client, namespace).await;
        }
        note_a_lack_of_policies(client).await;
        Ok(Exit::Fine)
    }
}

async fn note_an_incomplete_rollout(client: &Client, namespace: &str) {
    let Ok(Some(rollout)) = replicas::read(client, namespace).await else {
        return;
    };
    if rollout.is_complete {
        return;
    }
    let state = if rollout.ready == 0 {
        "Nothing is running yet"
    } else {
        "The new replicas are not all ready yet"
    };
    note(format!(
        "{state}. To follow the replicas, pass --wait; to see how they are, run: tenure doctor"
    ));
}

async fn note_a_lack_of_policies(client: Client) {
    let policies = Api::<OwnershipPolicy>::all(client)
        .list_metadata(&ListParams::default().limit(1))
        .await;
    if policies.is_ok_and(|policies| policies.items.is_empty()) {
        note(
            "There is no policy, so nothing is guarded. To start: \
             tenure scan --suggest | kubectl apply -f -",
        );
    }
}

/// Ready pods are not enough: one of them has yet to register the webhooks, and the Service to route to them.
/// It reports each change, and gives up early on a pod that waiting will not fix.
async fn wait_until_working(client: &Client, namespace: &str, timeout: Duration) -> Result<()> {
    let started = Instant::now();
    let mut reported = String::new();
    loop {
        let rollout = replicas::read(client, namespace)
            .await?
            .context("the Deployment was deleted")?;
        let mut state = rollout.to_string();
        if rollout.is_complete {
            let checks = doctor::examine(client, namespace).await;
            let Some(check) = checks.iter().find(|check| !check.passes()) else {
                note(format!("{state}, and Tenure works"));
                return Ok(());
            };
            state = format!("{state}; {}: {}", check.name, check.result.message);
        } else if rollout
            .obstacle
            .is_some_and(|obstacle| obstacle.is_hopeless)
        {
            bail!("Tenure is installed, but does not start: {state}");
        }
        if started.elapsed() >= timeout {
            bail!(
                "Tenure is installed, but is not ready after {timeout:?}: {state}. \
                 For more, run: tenure doctor"
            );
        }
        if state != reported {
            note(&state);
            reported = state;
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Remove Tenure from a cluster, starting with its registration
#[derive(Args, Debug)]
#[command(after_help = "\
The history goes with it. To save it first: tenure audit -o json > history.jsonl

Examples:
  tenure uninstall
  tenure uninstall --delete-policies --yes")]
pub(crate) struct Uninstall {
    /// Also delete Tenure's CRDs, and with them every policy, exception and Unlock
    #[arg(long)]
    delete_policies: bool,
    /// Do not ask, even on a terminal
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    kube: KubeFlags,
}

impl Uninstall {
    pub(crate) async fn run(self) -> Result<Exit> {
        let client = self.kube.client().await?;
        let namespace = match (self.kube.namespace, installed_namespace(&client).await?) {
            (Some(given), Some(found)) if given != found => {
                bail!("Tenure is installed in namespace {found}, not {given}")
            }
            (given, found) => given
                .or(found)
                .unwrap_or_else(|| DEFAULT_NAMESPACE.to_owned()),
        };
        let policies = if self.delete_policies {
            "and every policy"
        } else {
            "but keep the policies"
        };
        note(
            "The history goes with Tenure. To keep it, save it before you uninstall: \
             tenure audit -o json > history.jsonl",
        );
        warn_of_deletions(&client, &namespace).await;
        let question =
            format!("Remove Tenure, with the namespace {namespace} if Tenure made it, {policies}?");
        if !self.yes && io::stdin().is_terminal() && !ask(&question)? {
            bail!("nothing was removed");
        }
        uninstall(&client, &namespace, self.delete_policies, &mut report).await?;
        Ok(Exit::Fine)
    }
}
