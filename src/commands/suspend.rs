//! `tenure suspend` and `resume`

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::{SignedDuration, Timestamp, Unit};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client, Resource};

use super::shared::arguments::duration;
use super::shared::kube::KubeFlags;
use super::shared::output::{Exit, Terminal, ask};
use crate::commands::shared::waiting::warn_of_deletions;
use crate::controller::set_suspended;
use crate::install::locate;
use crate::install::manifests::NAME;
use crate::k8s::has_code;
use crate::simulator::DEFAULT_NAMESPACE;
use crate::state::suspension::{MAX_SUSPENSION, SUSPENSION, Suspension, Switch};
use crate::state::unlocks::own_user;
use crate::verdict::Suspended;

const MAX_REASON: usize = 1024;
const ATTEMPTS: u8 = 5;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Stop refusing and patching edits for a while, whether Tenure is up or down
#[derive(Args, Debug)]
#[command(after_help = "\
Writes are then judged as under Audit, but what deletions.protect names stays protected unless you pass --deletions.
It takes the role `edit` in Tenure's namespace, which -n names.
Running it again sets a new end. To let one fix or one deletion through, use `tenure approve`.

Examples:
  tenure suspend --for 1h --reason INC-42
  tenure suspend --for 10m --reason 'tearing the cluster down' --deletions
  tenure resume")]
pub(crate) struct Suspend {
    /// For how long, at most 24h
    #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = duration)]
    duration: SignedDuration,
    /// Why. It goes into the audit log
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Let protected objects be deleted too. Every refused deletion that is still being tried then goes through
    #[arg(long)]
    deletions: bool,
    /// With --deletions: do not ask first
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    kube: KubeFlags,
}

impl Suspend {
    pub(crate) async fn run(self) -> Result<Exit> {
        ensure!(
            self.duration.is_positive() && self.duration <= MAX_SUSPENSION,
            "--for must be above zero and at most 24h"
        );
        ensure!(
            !self.reason.trim().is_empty(),
            "--reason is empty; say why, for the audit log"
        );
        ensure!(
            self.reason.len() <= MAX_REASON,
            "--reason is longer than {MAX_REASON} bytes"
        );
        let installation = InstalledTenure::find(&self.kube).await?;
        if self.deletions {
            warn_of_deletions(&installation.client, &installation.namespace).await;
        }
        if self.deletions && !self.yes {
            let question = "The garbage collector and GitOps tools go on trying the deletions that Tenure has refused. Those \
                 will now go through, in every namespace, and cannot be undone. Go on?";
            ensure!(
                ask(question)?,
                "nothing was suspended; pass --yes to go on without being asked"
            );
        }
        let now = Timestamp::now();
        let until = now.checked_add(self.duration)?.round(Unit::Second)?;
        let suspension = Suspension::new(installation.user().await, self.reason, now, until)
            .with_deletions(self.deletions);
        let accounts =
            Api::<ServiceAccount>::namespaced(installation.client.clone(), &installation.namespace);
        let owner = accounts
            .get_opt(NAME)
            .await
            .ok()
            .flatten()
            .and_then(|account| account.owner_ref(&()));
        installation
            .switch
            .start(&suspension, owner)
            .await
            .with_context(|| installation.cannot_switch())?;
        installation.set_webhooks(suspension.lifts(now)).await.context(
            "the suspension is stored, and running replicas follow it; but while none runs, what fails closed is still refused",
        )?;
        let protection = if self.deletions {
            "Protected objects can be deleted, and if Tenure is down at that time, until it is \
             back or you resume."
        } else {
            "Only the deletion of protected objects is still refused; --deletions lifts that too."
        };
        say(&format!(
            "Tenure is suspended until {until}: it refuses and patches no edit. {protection} To end that early: tenure resume"
        ))
    }
}

/// End a suspension early
#[derive(Args, Debug)]
#[command(after_help = "Examples:\n  tenure resume")]
pub(crate) struct Resume {
    #[command(flatten)]
    kube: KubeFlags,
}

impl Resume {
    pub(crate) async fn run(self) -> Result<Exit> {
        let installation = InstalledTenure::find(&self.kube).await?;
        let user = installation.user().await;
        let was_active = retrying(async || {
            let now = Timestamp::now();
            let Some(mut suspension) = installation
                .switch
                .get()
                .await?
                .filter(|latest| latest.is_active(now))
            else {
                return Ok(false);
            };
            suspension.resumed_by = Some(user.clone());
            suspension.resumed_at = Some(now);
            installation.switch.update(&suspension).await.map(|()| true)
        });
        let was_active = was_active
            .await
            .with_context(|| installation.cannot_switch())?;
        // Also after one that expired while no replica ran.
        let was_failing_open = installation
            .set_webhooks(Suspended::Nothing)
            .await
            .context("the suspension has ended for running replicas; but until one runs, nothing fails closed")?;
        say(if was_active {
            "Tenure has resumed."
        } else if was_failing_open {
            "The suspension had expired, but no replica had ended it. Tenure has resumed."
        } else {
            "Tenure is not suspended."
        })
    }
}

struct InstalledTenure<'a> {
    flags: &'a KubeFlags,
    client: Client,
    namespace: String,
    switch: Switch,
}

impl<'a> InstalledTenure<'a> {
    /// It checks the namespace, since a suspension in a wrong one would seem to work, and do nothing.
    async fn find(flags: &'a KubeFlags) -> Result<Self> {
        let client = flags.client().await?;
        let found = locate::namespace(&client).await;
        let namespace = flags
            .namespace
            .clone()
            .or(found)
            .unwrap_or_else(|| DEFAULT_NAMESPACE.to_owned());
        let is_there = locate::is_in(&client, &namespace).await;
        ensure!(
            is_there.with_context(|| format!("cannot look for Tenure in namespace {namespace}"))?,
            "Tenure is not installed in namespace {namespace}; name its namespace with -n"
        );
        Ok(Self {
            flags,
            switch: Switch::within(&client, &namespace),
            client,
            namespace,
        })
    }

    async fn user(&self) -> String {
        own_user(&self.client)
            .await
            .map(|user| user.name.into_owned())
            .unwrap_or_default()
    }

    fn cannot_switch(&self) -> String {
        format!(
            "cannot write the ConfigMap {SUSPENSION} in namespace {}",
            self.namespace
        )
    }

    /// The role `edit` in Tenure's namespace covers no webhook configuration, but it does allow impersonating
    /// Tenure's ServiceAccount. The API server's audit log names both.
    async fn set_webhooks(&self, suspended: Suspended) -> Result<bool> {
        match retrying(async || set_suspended(&self.client, suspended).await).await {
            Err(error) if has_code(&error, 403) => {
                let account = format!("system:serviceaccount:{}:{NAME}", self.namespace);
                let client = self.flags.impersonating(account).client().await?;
                Ok(retrying(async || set_suspended(&client, suspended).await).await?)
            }
            result => Ok(result?),
        }
    }
}

/// The leader writes the same objects.
async fn retrying<T>(write: impl AsyncFn() -> Result<T, kube::Error>) -> Result<T, kube::Error> {
    for _ in 1..ATTEMPTS {
        match write().await {
            Err(error) if has_code(&error, 409) => tokio::time::sleep(RETRY_PAUSE).await,
            result => return result,
        }
    }
    write().await
}

fn say(text: &str) -> Result<Exit> {
    let mut terminal = Terminal::new();
    terminal.line(text)?;
    terminal.flush()?;
    Ok(Exit::Fine)
}
