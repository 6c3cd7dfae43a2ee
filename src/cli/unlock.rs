//! `tenure unlock` and `tenure lock`

use anyhow::{Result, bail};
use clap::Args;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::selection::{Change, Selection};
use super::{Finding, duration};
use crate::ownership::{UNLOCK_REASON, UNLOCKED_UNTIL};
use crate::verdict::MAX_UNLOCK;

/// The patch that sets both annotations, or removes those that are `None`.
pub(super) fn unlock_patch(reason: Option<&str>, until: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {&*UNLOCK_REASON.key: reason, &*UNLOCKED_UNTIL.key: until}}})
}

pub(super) fn from_now(duration: SignedDuration) -> Result<String> {
    Ok(format!("{:.0}", Timestamp::now().checked_add(duration)?))
}

/// Let the policy's breakGlass subjects change an object for a while
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure unlock deploy/web -n shop --for 1h --reason INC-42
  tenure unlock deploy,cm -l app=web --for 30m --reason 'rotating the password' --dry-run")]
pub(super) struct Unlock {
    /// For how long, at most 24h
    #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = duration)]
    duration: SignedDuration,
    /// Why. It goes into the audit record of every write that the unlock lets through
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    selection: Selection,
}

impl Unlock {
    pub(super) async fn run(self) -> Result<Finding> {
        if !self.duration.is_positive() || self.duration > MAX_UNLOCK {
            bail!("--for must be more than nothing and at most 24h");
        }
        if self.reason.trim().is_empty() {
            bail!("--reason is empty; say why, for the audit log");
        }
        // An unlock that ends more than 24 hours ahead by the server's clock is void.
        let until = from_now(self.duration.min(MAX_UNLOCK - SignedDuration::from_mins(1)))?;
        let unlocking = self.selection.change(|_, standing, _| {
            let advice = standing.claims().and_then(|claims| claims.holding()).map(|claim| {
                let pause = (claim.holder.manager.tool.pause_it)(&claim.holder.shown_instance());
                format!("{} will still revert your edit. To pause it: {pause}", claim.holder)
            });
            Ok(Change {
                patches: vec![unlock_patch(Some(&self.reason), Some(&until))],
                outcome: format!("unlocked until {until}"),
                advice,
            })
        });
        unlocking.await
    }
}

/// End an unlock before it expires
#[derive(Args, Debug)]
#[command(after_help = "Examples:\n  tenure lock deploy/web -n shop\n  tenure lock deploy,cm -l app=web")]
pub(super) struct Lock {
    #[command(flatten)]
    selection: Selection,
}

impl Lock {
    pub(super) async fn run(self) -> Result<Finding> {
        let locking = self.selection.change(|object, _, _| {
            let is_unlocked = object.mark(&UNLOCK_REASON).or(object.mark(&UNLOCKED_UNTIL)).is_some();
            let outcome = if is_unlocked { "locked" } else { "was not unlocked" }.to_owned();
            Ok(Change {
                patches: is_unlocked.then(|| unlock_patch(None, None)).into_iter().collect(),
                outcome,
                advice: None,
            })
        });
        locking.await
    }
}
