//! The one task that does all of a replica's writing to the ledger. It gathers what comes in
//! meanwhile, and tries until it succeeds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::anyhow;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::pages::{self, LEDGER, PagePatches, page_name, version_of};
use super::state::{LedgerState, WriteFailure};
use crate::k8s::{FIELD_MANAGER, has_code};

/// A call that hangs is given up early enough for another try within the same review. The time
/// doubles from there.
const FIRST_ATTEMPT: Duration = Duration::from_millis(800);
const LONGEST_ATTEMPT: Duration = Duration::from_secs(15);
/// Between two tries. An outage may have ended just before the first confirmation for some time, so
/// a prune then waits this long for the other replicas to store what they could not.
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
/// How long a prune waits after an outage that this replica saw for itself.
pub(super) const AFTER_AN_OUTAGE: Duration = Duration::from_secs(4);

/// What one attempt writes.
#[derive(Default)]
struct PageWrites {
    patches: PagePatches,
    /// The keys of the pending notes that are not due yet.
    left_out: BTreeSet<String>,
    /// Of the last amendment in the patches.
    serial: u64,
    /// Whether it touches every page, to confirm this replica's copy.
    confirms: bool,
}

pub(super) struct LedgerWriter {
    pub(super) api: Api<ConfigMap>,
    pub(super) state: Sender<LedgerState>,
}

impl LedgerWriter {
    pub(super) async fn run(self) {
        let mut changes = self.state.subscribe();
        let mut failures = 0_u32;
        let mut limit = FIRST_ATTEMPT;
        while until_a_write_is_due(&mut changes).await {
            let started = Instant::now();
            let writes = self.next_writes();
            let confirms = writes.confirms;
            let (cause, code) = match timeout(limit, self.attempt(writes)).await {
                Ok(Ok(())) => {
                    self.note_success(started, confirms);
                    failures = 0;
                    limit = FIRST_ATTEMPT.max(started.elapsed() * 2);
                    continue;
                }
                Ok(Err(kube::Error::Api(status))) => (status.message, Some(status.code)),
                Ok(Err(error)) => (anyhow!(error).root_cause().to_string(), None),
                Err(_) => {
                    limit = (limit * 2).min(LONGEST_ATTEMPT);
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
            let failure = WriteFailure {
                cause,
                code,
                at: started,
            };
            let is_refused = failure.is_refusal();
            self.state.send_modify(|state| {
                state.wants_confirmation |= confirms && !is_refused;
                state.failure = Some(failure);
            });
            sleep(pause_after(failures, is_refused)).await;
        }
    }

    fn note_success(&self, started: Instant, confirms: bool) {
        self.state.send_modify(|state| {
            state.failure = None;
            if !confirms {
                return;
            }
            let previous = state.confirmed_at.replace(started);
            let is_the_first_for_some_time =
                previous.is_none_or(|at| at + AFTER_AN_OUTAGE < started);
            if is_the_first_for_some_time {
                state.trusted_from = state.trusted_from.max(Some(Instant::now() + LONGEST_PAUSE));
            }
        });
    }

    fn next_writes(&self) -> PageWrites {
        let mut writes = PageWrites::default();
        self.state.send_modify(|state| {
            let now = Instant::now();
            let mut changes = Vec::new();
            for (key, change) in &state.pending {
                if change.due <= now {
                    changes.push((key, change.note.as_ref()));
                } else {
                    writes.left_out.insert(key.clone());
                }
            }
            let changes = changes.into_iter();
            writes.patches = pages::patches(&state.pages, changes, &state.ledger, Timestamp::now());
            writes.serial = state.serial;
            writes.confirms = std::mem::take(&mut state.wants_confirmation);
            if writes.confirms {
                for number in state.pages.keys().chain(&[0]) {
                    writes.patches.entry(*number).or_default();
                }
            }
        });
        writes
    }

    async fn attempt(&self, writes: PageWrites) -> Result<(), kube::Error> {
        let confirms = writes.confirms;
        let storing = self.store(writes);
        if !confirms {
            return storing.await;
        }
        let (stored, complete) = tokio::join!(storing, self.wait_for_new_pages());
        stored.and(complete)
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
            self.wait_until(|state| state.pages.contains_key(&next))
                .await;
        }
    }

    async fn wait_until(&self, is_done: impl FnMut(&LedgerState) -> bool) {
        drop(self.state.subscribe().wait_for(is_done).await);
    }

    /// A note counts as stored once it has come back through the watch, as it then has for the
    /// other replicas. A page that cannot be written keeps no other page's notes waiting.
    async fn store(&self, writes: PageWrites) -> Result<(), kube::Error> {
        let PageWrites {
            patches,
            left_out,
            serial,
            ..
        } = writes;
        let writes = patches
            .iter()
            .map(|(number, data)| self.store_page(*number, data));
        let written = join_all(writes).await;
        let mut failed = left_out;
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
        self.wait_until(|state| state.has_seen(number, version))
            .await;
        Ok(())
    }

    async fn write(&self, name: &str, patch: &Value) -> Result<ConfigMap, kube::Error> {
        let parameters = PatchParams::apply(FIELD_MANAGER);
        let patch = Patch::Merge(patch);
        match self.api.patch(name, &parameters, &patch).await {
            Err(error) if has_code(&error, 404) => {
                // An apply that creates is authorised by name, and does no harm if another replica
                // was first.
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

/// False once nobody is left to amend the ledger.
async fn until_a_write_is_due(changes: &mut Receiver<LedgerState>) -> bool {
    loop {
        let next_write = changes.borrow_and_update().next_write();
        let woken = match next_write {
            Some(due) if due <= Instant::now() => return true,
            Some(due) => timeout_at(due, changes.changed()).await.unwrap_or(Ok(())),
            None => changes.changed().await,
        };
        if woken.is_err() {
            return false;
        }
    }
}

fn pause_after(failures: u32, is_refused: bool) -> Duration {
    let pause = if is_refused && failures > 20 {
        AFTER_AN_OUTAGE / 2
    } else {
        LONGEST_PAUSE / 8 * failures.min(6)
    };
    let jitter = 0.5 + fastrand::f32() / 2.0;
    pause.mul_f32(jitter)
}
