//! `tenure unlock`, `lock`, `hand-over`, `keep` and `release`

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use jiff::{SignedDuration, Timestamp};

use super::selection::Chosen;
use super::steps::{DryRun, Flags, Steps};
use super::unlocked_sender::{LEDGER_RETRIES, UnlockedSender};
use super::{Change, Extent, NewHolder, Releasing, Unlocking};
use crate::commands::shared::PolicyCoverage;
use crate::commands::shared::arguments::duration;
use crate::commands::shared::output::Exit;
use crate::commands::step_in;
use crate::ownership::Object;
use crate::state::unlocks::{Unavailable, own_user};

/// So that one slip with a selector cannot fill the ledger.
const MAX_UNLOCKS: usize = 500;

const NOT_UNLOCKED: &str = "nothing was unlocked (if a fix cannot wait, see `tenure suspend`)";

/// Let the policy's breakGlass subjects, or the users that you name, change an object for a while
#[derive(Args, Debug)]
#[command(after_help = "\
To let one refused write through, use `tenure approve`. This opens objects in advance:
  tenure unlock deploy/web -n shop --for 1h --reason INC-42 --keep
  kubectl rollout undo deploy/web -n shop     # or any other fix; then make it in the source too
  tenure lock deploy/web -n shop

Running it again renews it. `kubectl get unlocks -A` lists what is unlocked.

Examples:
  tenure unlock namespace/shop --reason INC-42 --for-user alice
  tenure unlock pvc/data -n shop --deletions --reason 'the database is retired'
  tenure unlock --holder argocd:shop -n shop --reason INC-42
  tenure unlock deploy,cm -l app=web --for 30m --reason 'rotating the password' --dry-run")]
pub(crate) struct Unlock {
    /// For how long, at most 24h
    #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = duration)]
    duration: SignedDuration,
    /// Why. It goes into the audit record of every write that the unlock lets through
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Until it ends, keep the holder from reverting the fields that are edited under it
    #[arg(long)]
    keep: bool,
    /// Allow deletions too, and lift deletions.protect and deletions.limit for these objects, whoever deletes
    #[arg(long)]
    deletions: bool,
    /// Let this user through, in place of the breakGlass subjects; may be repeated
    #[arg(long, value_name = "USER", value_parser = NonEmptyStringValueParser::new())]
    for_user: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

impl Unlock {
    pub(crate) async fn run(self) -> Result<Exit> {
        let now = Timestamp::now();
        let until = step_in::end_of_unlock(now, self.duration, &self.reason)?;
        let steps = self.flags.connect().await?;
        let choice = steps.choose().await?;
        let user = own_user(&steps.cluster.client).await;
        steps.needs_an_object(&choice)?;
        let count = choice.objects.len();
        ensure!(
            count <= MAX_UNLOCKS,
            "that is {count} objects, and one command unlocks at most {MAX_UNLOCKS}; unlock their \
             namespaces instead"
        );
        let unlocking = Unlocking {
            reason: &self.reason,
            now,
            until,
            keeps_edits: self.keep,
            is_for_deletions: self.deletions,
            for_users: &self.for_user,
            user,
        };
        let retries = Cell::new(LEDGER_RETRIES);
        steps
            .each(choice, async |chosen, _, coverage| {
                chosen.must_exist()?;
                open(&steps, &unlocking, coverage, chosen.extent, &retries).await
            })
            .await
    }
}

async fn open(
    steps: &Steps<'_>,
    unlocking: &Unlocking<'_>,
    coverage: &PolicyCoverage<'_, '_>,
    extent: Extent,
    retries: &Cell<u8>,
) -> Result<Change> {
    unlocking.check(coverage, extent, &steps.policies)?;
    let name = unlocking.name(&coverage.target, extent)?;
    let unlocks = steps.unlocks(&coverage.target);
    let stored = unlocks.get(&name).await?.context(NOT_UNLOCKED)?;
    let unlock = unlocking.object(&name, &coverage.target, extent, stored.as_ref());
    let written = if steps.dry_run == DryRun::Client {
        Ok(Vec::new())
    } else {
        unlocks.open(&unlock, retries).await?
    };
    let warnings = written.context(NOT_UNLOCKED)?;
    let warnings = warnings.iter().map(|warning| format!("warning: {warning}"));
    let advice = unlocking.advice(&unlock, coverage, extent, &steps.policies);
    let change = Change {
        advice: warnings.chain(advice).collect(),
        ..Change::none(unlocking.outcome(&unlock, stored.as_ref(), extent))
    };
    Ok(change)
}

/// End an unlock or an approval before it expires, and say which edits will be reverted and which will stay
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure lock deploy/web -n shop
  tenure lock namespace/shop     # every Unlock in it
  tenure lock deploy,cm -l app=web")]
pub(crate) struct Lock {
    #[command(flatten)]
    flags: Flags,
}

impl Lock {
    pub(crate) async fn run(self) -> Result<Exit> {
        let steps = self.flags.connect().await?;
        steps
            .each(steps.choose().await?, async |chosen, object, coverage| {
                close(&steps, chosen, object, coverage).await
            })
            .await
    }
}

async fn close(
    steps: &Steps<'_>,
    chosen: &Chosen<'_>,
    object: &Object<'_>,
    coverage: &PolicyCoverage<'_, '_>,
) -> Result<Change> {
    let target = &coverage.target;
    let unlocks = steps.unlocks(target);
    let listed = match unlocks.list().await? {
        Err(Unavailable::NoDefinition) => Vec::new(),
        listed => listed.context("an Unlock may still be open")?,
    };
    let namespace = step_in::namespace_of_unlocks(target, &steps.policies);
    let now = Timestamp::now();
    let mut locking = step_in::lock(
        object,
        target,
        chosen.extent,
        namespace,
        &listed,
        &steps.policies.ledger,
        now,
    );
    // An object that was deleted under its Unlock can still be locked.
    if locking.ended.is_empty() {
        chosen.must_exist()?;
    }
    if steps.dry_run != DryRun::Client {
        for name in &locking.ended {
            unlocks.delete(name).await?;
        }
    }
    if locking.ends_an_unlock && chosen.exists {
        let edits = super::edits::of(steps, chosen, coverage, &locking).await;
        locking.change.advice.extend(edits);
    }
    // The lock stands whether or not the user may write to the object.
    let tidying = Change {
        patch: locking.change.patch.take(),
        ..Change::none("")
    };
    drop(steps.send(chosen, object, tidying).await);
    Ok(locking.change)
}

/// Let another manager or instance take an object over
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure hand-over deploy/web -n shop --to flux:kustomization/flux-system/infra
  tenure hand-over --holder flux:kustomization/flux-system/apps --to argocd:shop -A
  kustomize build web | tenure hand-over -f - --to argocd:shop --dry-run")]
pub(crate) struct HandOver {
    /// The manager, or the one instance of it, that may claim the object
    #[arg(long, value_name = "NAME[:INSTANCE]")]
    to: String,
    #[command(flatten)]
    flags: Flags,
}

impl HandOver {
    pub(crate) async fn run(self) -> Result<Exit> {
        let steps = self.flags.connect().await?;
        let new_holder = NewHolder::new(&self.to, &steps.policies)?;
        let mut choice = steps.choose().await?;
        // Whoever holds only some fields of an object cannot give it away.
        choice.objects.retain(|chosen| {
            chosen
                .hold
                .as_ref()
                .is_none_or(|hold| hold.is_of_the_object)
        });
        steps
            .each(choice, async |chosen, object, coverage| {
                chosen.must_exist()?;
                new_holder.offer(object, coverage)
            })
            .await
    }
}

/// Remove a manager's tracking labels and annotations and its managedFields entries, so that it holds nothing
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure release deploy/web -n shop
  tenure release deploy/web -n shop --manager hpa
  tenure release --holder helm:shop/web -A --reason 'the chart is retired'")]
pub(crate) struct Release {
    /// The manager, or a field manager's name [default: --holder, else the claim's holder]
    #[arg(long, value_name = "NAME[:INSTANCE]")]
    manager: Option<String>,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

impl Release {
    pub(crate) async fn run(self) -> Result<Exit> {
        let steps = self.flags.connect().await?;
        let sender = UnlockedSender::new(&steps).await;
        steps
            .each(steps.choose().await?, async |chosen, object, coverage| {
                chosen.must_exist()?;
                let holder = chosen.hold.as_ref().map(|hold| &*hold.manager);
                let manager = self.manager.as_deref().or(holder);
                let change = Releasing { manager }.of(object, coverage, &steps.policies)?;
                let reason = match &self.reason {
                    Some(reason) => reason.clone(),
                    None => format!("tenure release: {}", change.outcome),
                };
                sender.send(&reason, chosen, object, coverage, change).await
            })
            .await
    }
}

/// Cancel a refused deletion that is still being tried, and keep the object
#[derive(Args, Debug)]
#[command(after_help = "\
It removes an owner reference whose owner is gone, or else tells the object's tool to leave it in place.
`tenure approve` lists the deletions that are still being tried.

Examples:
  tenure keep pvc/data -n shop")]
pub(crate) struct Keep {
    #[command(flatten)]
    flags: Flags,
}

impl Keep {
    pub(crate) async fn run(self) -> Result<Exit> {
        let steps = self.flags.connect().await?;
        let sender = UnlockedSender::new(&steps).await;
        steps
            .each(steps.choose().await?, async |chosen, object, coverage| {
                chosen.must_exist()?;
                let change = super::keep::keep(&steps.cluster, object, coverage).await?;
                if coverage.holding().is_none() {
                    return Ok(change);
                }
                sender
                    .send("tenure keep", chosen, object, coverage, change)
                    .await
            })
            .await
    }
}
