//! The ledger's home: ConfigMaps in Tenure's namespace, which every replica watches and writes.
//!
//! One task does all of a replica's writing. It gathers what comes in meanwhile, and tries until it succeeds.

mod pages;
mod room;
mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use self::pages::{Page, Patches, page_name, version_of};
use self::state::{Failure, State};
use crate::k8s::collection::{Collection, decode};
use crate::k8s::watch::Watch;
use crate::k8s::{FIELD_MANAGER, HISTORY_LABEL, has_code, tasks};
use crate::verdict::{Amendment, Ledger, Note};
pub(crate) use pages::{LEDGER, page_number};
pub(crate) use state::Queued;

/// What a confirmation is taken to need, at least.
const TO_CONFIRM: Duration = Duration::from_millis(200);
/// A call that hangs is given up early enough for another try within the same review. The time doubles from there.
const FIRST_ATTEMPT: Duration = Duration::from_millis(800);
/// Between two tries. An outage may have ended just before the first prune for some time, so that prune waits this
/// long for the other replicas to store what they could not.
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
/// The same after an outage that this replica saw for itself.
const AFTER_AN_OUTAGE: Duration = Duration::from_secs(4);

/// The ledger as it is now, for a command.
pub(crate) async fn read(client: &Client, namespace: &str) -> Result<Ledger, kube::Error> {
    let (api, mut notes) = (
        Api::<ConfigMap>::namespaced(client.clone(), namespace),
        Vec::new(),
    );
    // By name, so that the right to read the ledger is enough.
    for number in 0.. {
        match api.get_opt(&page_name(number)).await {
            Ok(Some(stored)) => {
                notes.extend(
                    Page::read(&stored)
                        .notes
                        .into_values()
                        .map(|stored| Arc::unwrap_or_clone(stored.note)),
                );
            }
            Err(error) if number == 0 || !has_code(&error, 403) => return Err(error),
            _ => break,
        }
    }
    Ok(Ledger::of(notes))
}

#[derive(Clone)]
pub(crate) struct SharedLedger {
    api: Api<ConfigMap>,
    state: Sender<State>,
}

impl SharedLedger {
    pub(crate) fn follow(client: &Client, namespace: &str) -> Self {
        let ledger = Self {
            api: Api::namespaced(client.clone(), namespace),
            state: Sender::default(),
        };
        ledger
            .state
            .send_modify(|state| state.replica = format!("{:08x}", fastrand::u32(..)));
        // The history is large, and changes often.
        let config_maps = Collection::of::<ConfigMap>(client, Some(namespace))
            .with_labels(Some(format!("!{HISTORY_LABEL}")));
        let state = ledger.state.clone();
        let watch = Watch::new(config_maps, decode).telling(move |seen| {
            state.send_modify(|state| match seen {
                Ok(store) => {
                    state.is_answered = true;
                    state.is_known = true;
                    state.set_pages(&store.all());
                }
                Err(failure) => state.is_answered |= failure.has_code(403),
            });
        });
        watch.start();
        tasks::spawn("the ledger's writer", ledger.clone().keep_writing());
        ledger
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.state.borrow().is_answered
    }

    pub(crate) fn current(&self) -> Arc<Ledger> {
        Arc::clone(&self.state.borrow().ledger)
    }

    /// From here on this replica acts on the amendments. Nothing if they count a deletion that was judged by the ledger
    /// `basis`, and another has been counted since: deletions that arrive together must see each other.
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

    /// Returns once the additions are stored, so that any replica that confirms its copy finds them. At the deadline it fails, and the writing goes on.
    pub(crate) async fn until_stored(
        &self,
        amendments: &[Amendment],
        queued: &Queued,
        deadline: Instant,
    ) -> Result<()> {
        // Nothing is lost if the end of a move or of an Unlock, or a further refusal, reaches the other replicas a moment late.
        let can_wait = |amendment: &Amendment| match amendment {
            Amendment::Add(Note::Dispute(dispute)) => dispute.is_handed_over,
            Amendment::Add(Note::Tally(tally)) => !tally.has_deletions(),
            Amendment::Remove(_) => true,
            Amendment::Add(_) => false,
        };
        if amendments.iter().all(can_wait) {
            return Ok(());
        }
        self.wait_for(deadline, |state| state.is_stored(queued))
            .await
    }

    /// Returns once [`Self::current`] has every replica's notes, and a dispute in `namespace` could be stored. It tries a write
    /// that changes nothing, since a replica that can only read would not learn that the others cannot write either.
    pub(crate) async fn confirm(&self, namespace: &str, deadline: Instant) -> Result<()> {
        if let Err(error) = self.touch(deadline).await {
            // Where Tenure's namespace does not exist, no replica has stored anything.
            let has_no_home = self
                .state
                .borrow()
                .failure
                .as_ref()
                .is_some_and(|failure| failure.code == Some(404));
            return if has_no_home { Ok(()) } else { Err(error) };
        }
        let trusted_from = self
            .state
            .borrow()
            .trusted_from
            .filter(|from| *from > Instant::now());
        if let Some(trusted_from) = trusted_from {
            ensure!(
                trusted_from + TO_CONFIRM < deadline,
                "ConfigMap {LEDGER} could not be written a moment ago"
            );
            sleep_until(trusted_from).await;
            self.touch(deadline).await?;
        }
        self.state.borrow().check_room_for_a_dispute(namespace)
    }

    async fn touch(&self, deadline: Instant) -> Result<()> {
        let asked = Instant::now();
        let is_confirmed = |state: &State| state.confirmed_at.is_some_and(|at| at >= asked);
        self.state
            .send_modify(|state| state.wants_confirmation = true);
        self.wait_for(deadline, is_confirmed).await
    }

    /// Gives up early on an answer that another try will not change.
    async fn wait_for(&self, deadline: Instant, is_done: impl Fn(&State) -> bool) -> Result<()> {
        let (asked, mut changes) = (Instant::now(), self.state.subscribe());
        let is_hopeless =
            |failure: &Failure| failure.at >= asked && matches!(failure.code, Some(403 | 404));
        let is_over =
            |state: &State| is_done(state) || state.failure.as_ref().is_some_and(is_hopeless);
        drop(timeout_at(deadline, changes.wait_for(is_over)).await);
        if is_done(&self.state.borrow()) {
            return Ok(());
        }
        self.state
            .send_modify(|state| state.trusted_from = Some(Instant::now() + AFTER_AN_OUTAGE));
        let failure = self.state.borrow().failure.clone();
        bail!(
            "cannot write ConfigMap {LEDGER}: {}",
            failure
                .as_ref()
                .map_or("it timed out", |failure| &failure.cause)
        )
    }

    async fn keep_writing(self) {
        let (mut changes, mut failures, mut limit) = (self.state.subscribe(), 0_u32, FIRST_ATTEMPT);
        while changes
            .wait_for(|state| state.wants_confirmation || !state.pending.is_empty())
            .await
            .is_ok()
        {
            let (started, (patches, serial, confirms)) = (Instant::now(), self.next_attempt());
            let (cause, code) = match timeout(limit, self.attempt(patches, serial, confirms)).await
            {
                Ok(Ok(())) => {
                    self.state.send_modify(|state| {
                        state.failure = None;
                        if confirms
                            && state
                                .confirmed_at
                                .replace(started)
                                .is_none_or(|at| at + AFTER_AN_OUTAGE < started)
                        {
                            state.trusted_from =
                                state.trusted_from.max(Some(Instant::now() + LONGEST_PAUSE));
                        }
                    });
                    (failures, limit) = (0, FIRST_ATTEMPT.max(started.elapsed() * 2));
                    continue;
                }
                Ok(Err(kube::Error::Api(status))) => (status.message, Some(status.code)),
                Ok(Err(error)) => (anyhow!(error).root_cause().to_string(), None),
                Err(_) => {
                    limit = (limit * 2).min(Duration::from_secs(15));
                    ("it timed out".to_owned(), None)
                }
            };
            failures = failures.saturating_add(1);
            if failures.is_power_of_two() {
                tracing::warn!(
                    cause,
                    failures,
                    "cannot write ConfigMap {LEDGER}, which moves and Unlocks wait for"
                );
            }
            let is_refused = matches!(code, Some(403 | 404));
            self.state.send_modify(|state| {
                state.wants_confirmation |= confirms && !is_refused;
                state.failure = Some(Failure {
                    cause,
                    code,
                    at: started,
                });
            });
            let pause = if is_refused && failures > 20 {
                AFTER_AN_OUTAGE / 2
            } else {
                LONGEST_PAUSE / 8 * failures.min(6)
            };
            sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        }
    }

    /// What to write, the last amendment in it, and whether it touches every page.
    fn next_attempt(&self) -> (Patches, u64, bool) {
        let mut attempt = (Patches::new(), 0, false);
        self.state.send_modify(|state| {
            let changes = state
                .pending
                .iter()
                .map(|(key, change)| (key, change.note.as_ref()));
            let mut patches =
                pages::patches(&state.pages, changes, &state.ledger, Timestamp::now());
            let confirms = std::mem::take(&mut state.wants_confirmation);
            for number in state.pages.keys().chain(&[0]).filter(|_| confirms) {
                patches.entry(*number).or_default();
            }
            attempt = (patches, state.serial, confirms);
        });
        attempt
    }

    async fn attempt(
        &self,
        patches: Patches,
        serial: u64,
        confirms: bool,
    ) -> Result<(), kube::Error> {
        if !confirms {
            return self.store(patches, serial).await;
        }
        let (stored, is_complete) =
            tokio::join!(self.store(patches, serial), self.wait_for_new_pages());
        stored.and(is_complete)
    }

    /// Another replica may have begun a page that the watch has not shown yet.
    async fn wait_for_new_pages(&self) -> Result<(), kube::Error> {
        loop {
            let mut next = 1;
            while self.state.borrow().pages.contains_key(&next) {
                next += 1;
            }
            if self.api.get_metadata_opt(&page_name(next)).await?.is_none() {
                return Ok(());
            }
            drop(
                self.state
                    .subscribe()
                    .wait_for(|state| state.pages.contains_key(&next))
                    .await,
            );
        }
    }

    /// A note counts as stored once it has come back through the watch, as it then has for the other replicas.
    /// A page that cannot be written keeps no other page's notes waiting.
    async fn store(&self, patches: Patches, serial: u64) -> Result<(), kube::Error> {
        let written = join_all(
            patches
                .iter()
                .map(|(number, data)| self.store_page(*number, data)),
        )
        .await;
        let mut failed = BTreeSet::new();
        let mut result = Ok(());
        for (data, written) in patches.into_values().zip(written) {
            if written.is_err() {
                failed.extend(data.into_keys());
                result = written;
            }
        }
        self.state
            .send_modify(|state| state.mark_stored(serial, &failed));
        result
    }

    async fn store_page(
        &self,
        number: usize,
        data: &BTreeMap<String, Option<String>>,
    ) -> Result<(), kube::Error> {
        let patch = if data.is_empty() {
            json!({})
        } else {
            json!({"data": data})
        };
        let version = version_of(&self.write(&page_name(number), &patch).await?);
        let has_come_back = |state: &State| {
            state
                .pages
                .get(&number)
                .is_some_and(|page| page.version >= version)
        };
        drop(self.state.subscribe().wait_for(has_come_back).await);
        Ok(())
    }

    async fn write(&self, name: &str, patch: &Value) -> Result<ConfigMap, kube::Error> {
        let (parameters, patch) = (PatchParams::apply(FIELD_MANAGER), Patch::Merge(patch));
        match self.api.patch(name, &parameters, &patch).await {
            Err(error) if has_code(&error, 404) => {
                // An apply that creates is authorised by name, and does no harm if another replica was first.
                let empty =
                    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
                self.api
                    .patch(name, &parameters, &Patch::Apply(empty))
                    .await?;
                self.api.patch(name, &parameters, &patch).await
            }
            result => result,
        }
    }
}
