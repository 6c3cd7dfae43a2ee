//! `tenure unlock`, `lock`, `hand-over` and `release`

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use jiff::{SignedDuration, Timestamp};

use super::steps::{DryRun, Flags, Steps};
use super::{Change, Extent, NewHolder, Unlocking};
use crate::commands::shared::PolicyCoverage;
use crate::commands::shared::arguments::duration;
use crate::commands::shared::output::Exit;
use crate::commands::step_in;
use crate::state::unlocks::{Unavailable, own_user};

/// So that one slip with a selector cannot fill the ledger.
const MAX_UNLOCKS: usize = 500;
const LEDGER_RETRIES: u8 = 3;
/// `tenure release` ends its Unlock at once. This is for when it is interrupted.
const UNLOCK_FOR_A_RELEASE: SignedDuration = SignedDuration::from_mins(2);

const NOT_UNLOCKED: &str = "nothing was unlocked (if a fix cannot wait, see `tenure suspend`)";

/// Let the policy's breakGlass subjects, or the users that you name, change an object for a while
#[derive(Args, Debug)]
#[command(after_help = "\
In an incident:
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
    /// Lift deletions.protect and deletions.limit for these objects, for their holder too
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
        let (choice, user) = (steps.choose().await?, own_user(&steps.cluster.client).await);
        steps.needs_an_object(&choice)?;
        let count = choice.objects.len();
        ensure!(
            count <= MAX_UNLOCKS,
            "that is {count} objects, and one command unlocks at most {MAX_UNLOCKS}; unlock their namespaces instead"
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
    let (name, unlocks) = (
        unlocking.name(&coverage.target, extent)?,
        steps.unlocks(&coverage.target),
    );
    let stored = unlocks.get(&name).await?.context(NOT_UNLOCKED)?;
    let unlock = unlocking.object(&name, &coverage.target, extent, stored.as_ref());
    let written = if steps.dry_run == DryRun::Client {
        Ok(Vec::new())
    } else {
        unlocks.open(&unlock, retries).await?
    };
    let warnings = written.context(NOT_UNLOCKED)?;
    let mut change = unlocking.opened(
        (&unlock, stored.as_ref()),
        coverage,
        extent,
        &steps.policies,
    );
    change.advice.splice(
        ..0,
        warnings.iter().map(|warning| format!("warning: {warning}")),
    );
    Ok(change)
}

/// End an unlock before it expires, and say which edits will be reverted and which will stay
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
                let unlocks = steps.unlocks(&coverage.target);
                let listed = match unlocks.list().await? {
                    Err(Unavailable::NoDefinition) => Vec::new(),
                    listed => listed.context("an Unlock may still be open")?,
                };
                let listed = (
                    step_in::namespace_of_unlocks(&coverage.target, &steps.policies),
                    &*listed,
                );
                let mut locking = step_in::lock(
                    (object, &coverage.target),
                    chosen.extent,
                    listed,
                    Timestamp::now(),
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
                    locking
                        .change
                        .advice
                        .extend(super::edits::of(&steps, chosen, coverage, &locking).await);
                }
                // The lock stands whether or not the user may write to the object.
                let tidying = Change {
                    patch: locking.change.patch.take(),
                    outcome: String::new(),
                    advice: Vec::new(),
                };
                drop(steps.send(chosen, object, tidying).await);
                Ok(locking.change)
            })
            .await
    }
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
                chosen
                    .must_exist()
                    .and_then(|()| new_holder.offer(object, coverage))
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
        let (user, retries) = (
            own_user(&steps.cluster.client).await,
            Cell::new(LEDGER_RETRIES),
        );
        steps
            .each(steps.choose().await?, async |chosen, object, coverage| {
                chosen.must_exist()?;
                let manager = self
                    .manager
                    .as_deref()
                    .or(chosen.hold.as_ref().map(|hold| &*hold.manager));
                let change =
                    step_in::Releasing { manager }.of(object, coverage, &steps.policies)?;
                let (reason, now) = (
                    self.reason
                        .clone()
                        .unwrap_or_else(|| format!("tenure release: {}", change.outcome)),
                    Timestamp::now(),
                );
                let unlocking = Unlocking {
                    reason: &reason,
                    now,
                    until: step_in::end_of_unlock(now, UNLOCK_FOR_A_RELEASE, &reason)?,
                    keeps_edits: false,
                    is_for_deletions: false,
                    for_users: &[],
                    user: user.clone(),
                };
                if change.patch.is_none()
                    || steps.dry_run == DryRun::Client
                    || !unlocking.may_help(coverage, &steps.policies)
                {
                    return Ok(change);
                }
                // Only an unlock gets this write past a policy. Its name is no other's, so that it
                // ends no other.
                let name = format!("release-{:08x}", fastrand::u32(..));
                let (unlock, unlocks) = (
                    unlocking.object(&name, &coverage.target, Extent::Object, None),
                    steps.unlocks(&coverage.target),
                );
                if !matches!(unlocks.open(&unlock, &retries).await, Ok(Ok(_))) {
                    // The holder needs none, and anyone else learns more from the refusal of the
                    // write itself.
                    return Ok(change);
                }
                if steps.dry_run == DryRun::Server {
                    return Ok(Change {
                        patch: None,
                        ..change
                    });
                }
                let sent = steps.send(chosen, object, change).await;
                unlocks
                    .delete(&name)
                    .await
                    .with_context(|| format!("cannot end the Unlock {name}"))?;
                sent
            })
            .await
    }
}
