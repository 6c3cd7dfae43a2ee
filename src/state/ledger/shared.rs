//! The ledger as reviews use it: reading it, amending it, and waiting until the other replicas can
//! see that.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::pages::LEDGER;
use super::state::{LedgerState, Queued};
use super::writer::{AFTER_AN_OUTAGE, LedgerWriter};
use crate::k8s::collection::{Collection, decode};
use crate::k8s::watch::Watch;
use crate::k8s::{HISTORY_LABEL, tasks};
use crate::verdict::{Amendment, Ledger, Note};

/// What a confirmation is taken to need, at least.
const TO_CONFIRM: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct SharedLedger {
    state: Sender<LedgerState>,
}

impl SharedLedger {
    pub(crate) fn follow(client: &Client, namespace: &str) -> Self {
        let state = Sender::<LedgerState>::default();
        state.send_modify(|state| state.replica = format!("{:08x}", fastrand::u32(..)));
        watch_pages(client, namespace, state.clone());
        let writer = LedgerWriter {
            api: Api::namespaced(client.clone(), namespace),
            state: state.clone(),
        };
        tasks::spawn("the ledger's writer", writer.run());
        Self { state }
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.state.borrow().is_answered
    }

    /// Whether RBAC refused the last attempt to store.
    pub(crate) fn is_forbidden(&self) -> bool {
        let state = self.state.borrow();
        state.failure.as_ref().and_then(|failure| failure.code) == Some(403)
    }

    pub(crate) fn current(&self) -> Arc<Ledger> {
        Arc::clone(&self.state.borrow().ledger)
    }

    /// From here on this replica acts on the amendments. Nothing if they count a deletion that was
    /// judged by the ledger `basis`, and another has been counted since: deletions that arrive
    /// together must see each other.
    pub(crate) fn queue(&self, amendments: &[Amendment], basis: &Ledger) -> Option<Queued> {
        let mut queued = None;
        self.state.send_if_modified(|state| {
            if !state.ledger.has_counted_since(basis, amendments) {
                queued = Some(state.amend(amendments, Timestamp::now()));
            }
            queued.is_some()
        });
        queued
    }

    /// Returns once the additions are stored, so that any replica that confirms its copy finds
    /// them. At the deadline it fails, and the writing goes on.
    pub(crate) async fn until_stored(
        &self,
        amendments: &[Amendment],
        queued: &Queued,
        deadline: Instant,
    ) -> Result<()> {
        if amendments.iter().all(can_wait) {
            return Ok(());
        }
        self.wait_for(deadline, |state| state.is_stored(queued))
            .await
    }

    /// Returns once [`Self::current`] has every replica's notes, and a dispute in `namespace` could
    /// be stored. It tries a write that changes nothing, since a replica that can only read would
    /// not learn that the others cannot write either.
    pub(crate) async fn confirm(&self, namespace: &str, deadline: Instant) -> Result<()> {
        if let Err(error) = self.touch(deadline).await {
            // Where Tenure's namespace does not exist, no replica has stored anything.
            let has_no_home = self.state.borrow().has_no_namespace();
            return if has_no_home { Ok(()) } else { Err(error) };
        }
        let trusted_from = self.state.borrow().trusted_from;
        if let Some(trusted_from) = trusted_from
            && trusted_from > Instant::now()
        {
            ensure!(
                trusted_from + TO_CONFIRM < deadline,
                "ConfigMap {LEDGER} could not be written a moment ago"
            );
            sleep_until(trusted_from).await;
            self.touch(deadline).await?;
        }
        self.state.borrow().check_room_for_a_dispute(namespace)
    }

    /// Confirms this replica's copy unless a prune has just done so. Called all the time, it shows
    /// that there has been no outage, and spares the next prune the wait for one.
    pub(crate) fn keep_confirmed(&self) {
        self.state.send_if_modified(|state| {
            let is_due = state
                .confirmed_at
                .is_none_or(|at| at.elapsed() >= AFTER_AN_OUTAGE / 2);
            let asks = is_due && state.failure.is_none();
            state.wants_confirmation |= asks;
            asks
        });
    }

    /// Returns once [`Self::current`] has all that any replica has stored.
    pub(crate) async fn touch(&self, deadline: Instant) -> Result<()> {
        let asked = Instant::now();
        let is_confirmed = |state: &LedgerState| state.confirmed_at.is_some_and(|at| at >= asked);
        self.state
            .send_modify(|state| state.wants_confirmation = true);
        self.wait_for(deadline, is_confirmed).await
    }

    /// Gives up early on an answer that another try will not change.
    async fn wait_for(
        &self,
        deadline: Instant,
        is_done: impl Fn(&LedgerState) -> bool,
    ) -> Result<()> {
        let asked = Instant::now();
        let mut changes = self.state.subscribe();
        let over = changes.wait_for(|state| is_done(state) || state.was_refused_since(asked));
        drop(timeout_at(deadline, over).await);
        if is_done(&self.state.borrow()) {
            return Ok(());
        }
        self.state
            .send_modify(|state| state.trusted_from = Some(Instant::now() + AFTER_AN_OUTAGE));
        let failure = self.state.borrow().failure.clone();
        let cause = failure
            .as_ref()
            .map_or("it timed out", |failure| &failure.cause);
        bail!("cannot write ConfigMap {LEDGER}: {cause}")
    }
}

fn watch_pages(client: &Client, namespace: &str, state: Sender<LedgerState>) {
    // The history is large, and changes often.
    let config_maps = Collection::of::<ConfigMap>(client, Some(namespace))
        .with_labels(Some(format!("!{HISTORY_LABEL}")));
    let watch = Watch::new(config_maps, decode).telling(move |result| {
        state.send_modify(|state| match result {
            Ok(store) => {
                state.is_answered = true;
                state.is_known = true;
                state.set_pages(&store.all());
            }
            Err(failure) => state.is_answered |= failure.has_code(403),
        });
    });
    watch.start();
}

/// Nothing is lost if the end of a move or of an Unlock, or a further refusal, reaches the other
/// replicas a moment late.
fn can_wait(amendment: &Amendment) -> bool {
    match amendment {
        Amendment::Add(Note::Dispute(dispute)) => dispute.is_handed_over,
        Amendment::Add(Note::Tally(tally)) => !tally.has_deletions(),
        Amendment::Add(Note::Request(_)) => true,
        Amendment::Add(_) | Amendment::Remove(Note::Uninstall(_)) => false,
        Amendment::Remove(_) => true,
    }
}
