//! Only an unlock gets a change to a holder's labels and annotations past a policy. So `release` and
//! `keep` open one for their write, and end it at once.

use std::cell::Cell;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};

use super::selection::Chosen;
use super::steps::{DryRun, Steps};
use super::{Change, Extent, Unlocking, end_of_unlock};
use crate::commands::shared::PolicyCoverage;
use crate::ownership::Object;
use crate::policy::User;
use crate::state::unlocks::own_user;

pub(super) const LEDGER_RETRIES: u8 = 3;
/// For when the command is interrupted.
const UNLOCKED_FOR: SignedDuration = SignedDuration::from_mins(2);

pub(super) struct UnlockedSender<'s> {
    steps: &'s Steps<'s>,
    user: Option<User<'static>>,
    retries: Cell<u8>,
}

impl<'s> UnlockedSender<'s> {
    pub(super) async fn new(steps: &'s Steps<'s>) -> Self {
        Self {
            steps,
            user: own_user(&steps.cluster.client).await,
            retries: Cell::new(LEDGER_RETRIES),
        }
    }

    /// Gives the change back with its patch, if that is still to be sent.
    pub(super) async fn send(
        &self,
        reason: &str,
        chosen: &Chosen<'_>,
        object: &Object<'_>,
        coverage: &PolicyCoverage<'_, '_>,
        change: Change,
    ) -> Result<Change> {
        let steps = self.steps;
        let now = Timestamp::now();
        let unlocking = Unlocking {
            reason,
            now,
            until: end_of_unlock(now, UNLOCKED_FOR, reason)?,
            keeps_edits: false,
            is_for_deletions: false,
            for_users: &[],
            user: self.user.clone(),
        };
        if change.patch.is_none()
            || steps.dry_run == DryRun::Client
            || !unlocking.may_help(coverage, &steps.policies)
        {
            return Ok(change);
        }
        let target = &coverage.target;
        // Its name is no other's, so that it ends no other.
        let name = format!("release-{:08x}", fastrand::u32(..));
        let unlock = unlocking.object(&name, target, Extent::Object, None);
        let unlocks = steps.unlocks(target);
        if !matches!(unlocks.open(&unlock, &self.retries).await, Ok(Ok(_))) {
            // The holder needs none, and anyone else learns more from the refusal of the write
            // itself.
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
    }
}
