//! One replica's view of the ledger: the pages that it has watched, and what it has yet to store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::time::Instant;

use super::pages::{LedgerPage, SizedNote, page_number, version_of};
use super::room::Room;
use crate::verdict::{Amendment, Ledger, Note, Request, Section, Tally};

/// No dispute is larger.
const DISPUTE_BYTES: usize = 4 << 10;
const MAX_UNSTORED_BYTES: usize = 4 << 20;

/// Each write sends a whole page to etcd, and no verdict waits for a request. So new ones are stored
/// the less often, the more there are, and those that are only renewed together.
const PAUSE_FOR_A_REQUEST: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const RENEWALS_EVERY: Duration = Duration::from_mins(1);

/// Why the last attempt to store failed.
#[derive(Clone, Debug)]
pub(super) struct WriteFailure {
    pub(super) cause: String,
    /// The HTTP status, if the API server answered.
    pub(super) code: Option<u16>,
    /// When the attempt began.
    pub(super) at: Instant,
}

impl WriteFailure {
    /// Another try will not change such an answer.
    pub(super) fn is_refusal(&self) -> bool {
        matches!(self.code, Some(403 | 404))
    }
}

/// What has yet to be written under one key.
pub(super) struct PendingNote {
    /// Nothing for a removal.
    pub(super) note: Option<SizedNote>,
    /// The serials of the first amendment that is not stored yet, and of the last.
    since: u64,
    until: u64,
    /// When it is to be written.
    pub(super) due: Instant,
}

/// What became of one answer's amendments.
#[derive(Debug)]
pub(crate) struct Queued {
    keys: Vec<String>,
    serial: u64,
    /// Why one of them is lost, if one is. The others count all the same.
    pub(crate) lost: Option<String>,
}

#[derive(Default)]
pub(super) struct LedgerState {
    /// Names this process's tallies.
    pub(super) replica: String,
    /// Whether the API server has said what the pages hold, or that Tenure may not read them.
    pub(super) is_answered: bool,
    pub(super) is_known: bool,
    pub(super) pages: BTreeMap<usize, LedgerPage>,
    /// By key.
    pub(super) pending: BTreeMap<String, PendingNote>,
    /// The notes that found no room. This replica still acts on them, so that a full ledger ends no
    /// guard.
    unstored: BTreeMap<String, SizedNote>,
    /// Counts the calls of [`Self::amend`].
    pub(super) serial: u64,
    pub(super) wants_confirmation: bool,
    /// The pages hold all that any replica had stored by then.
    pub(super) confirmed_at: Option<Instant>,
    /// A confirmation from before this does not count, since another replica may still be catching
    /// up.
    pub(super) trusted_from: Option<Instant>,
    pub(super) failure: Option<WriteFailure>,
    /// The pages with what is pending laid over them, so that this replica acts on a note that it
    /// cannot store.
    pub(super) ledger: Arc<Ledger>,
    rooms: BTreeMap<Section, Room>,
    /// When the next new requests are written, and the next renewals.
    requests_due: [Option<Instant>; 2],
}

impl LedgerState {
    pub(super) fn next_write(&self) -> Option<Instant> {
        if self.wants_confirmation {
            return Some(Instant::now());
        }
        self.pending.values().map(|change| change.due).min()
    }

    pub(super) fn was_refused_since(&self, since: Instant) -> bool {
        self.failure
            .as_ref()
            .is_some_and(|failure| failure.at >= since && failure.is_refusal())
    }

    /// Whether the last attempt found that Tenure's namespace does not exist.
    pub(super) fn has_no_namespace(&self) -> bool {
        self.failure
            .as_ref()
            .is_some_and(|failure| failure.code == Some(404))
    }

    /// Whether the watch has shown that version of the page, or a later one.
    pub(super) fn has_seen(&self, number: usize, version: u64) -> bool {
        self.pages
            .get(&number)
            .is_some_and(|page| page.version >= version)
    }

    /// `watched` are all the ConfigMaps that the watch sees, and not only the pages.
    pub(super) fn set_pages(&mut self, watched: &[Arc<ConfigMap>]) {
        let mut before = std::mem::take(&mut self.pages);
        let mut changed = BTreeSet::new();
        for stored in watched {
            let Some(number) = stored.metadata.name.as_deref().and_then(page_number) else {
                continue;
            };
            let page = match before.remove(&number) {
                Some(page) if page.version == version_of(stored) => page,
                earlier => {
                    let page = LedgerPage::read(stored);
                    changed.extend(page.sections_unlike(&earlier.unwrap_or_default()));
                    page
                }
            };
            self.pages.insert(number, page);
        }
        for gone in before.values() {
            changed.extend(gone.sections_unlike(&LedgerPage::default()));
        }
        self.rebuild(&changed);
    }

    fn latest(&self, key: &str) -> Option<&SizedNote> {
        if let Some(unstored) = self.unstored.get(key) {
            return Some(unstored);
        }
        match self.pending.get(key) {
            Some(change) => change.note.as_ref(),
            None => self.pages.values().find_map(|page| page.notes.get(key)),
        }
    }

    pub(super) fn amend(&mut self, amendments: &[Amendment], now: Timestamp) -> Queued {
        self.serial += 1;
        let mut changed = self.forget_expired(now);
        let mut lost = None;
        for amendment in amendments {
            match amendment {
                Amendment::Add(note) => {
                    match self.add(note) {
                        Ok(()) => {}
                        Err(_) if note.section() == Section::Requests => continue,
                        Err(error) => lost = Some(error.to_string()),
                    }
                    // An Unlock is accepted only once its grant is stored, so those that come
                    // together share one rebuild.
                    if note.section() != Section::Grants {
                        changed.insert(note.section());
                    }
                }
                Amendment::Remove(note) => {
                    self.unstored.remove(&note.key());
                    self.enqueue(note.key(), None, Instant::now());
                    changed.insert(note.section());
                }
            }
        }
        self.rebuild(&changed);
        let keys = self
            .pending
            .iter()
            .filter(|(_, change)| change.until == self.serial && change.due <= Instant::now())
            .map(|(key, _)| key.clone())
            .collect();
        Queued {
            keys,
            serial: self.serial,
            lost,
        }
    }

    fn enqueue(&mut self, key: String, note: Option<SizedNote>, due: Instant) {
        let earlier = self.pending.get(&key);
        let change = PendingNote {
            note,
            since: earlier.map_or(self.serial, |earlier| earlier.since),
            until: self.serial,
            due: earlier.map_or(due, |earlier| earlier.due.min(due)),
        };
        self.pending.insert(key, change);
    }

    fn when_to_write_a_request(&mut self, is_a_renewal: bool) -> Instant {
        let now = Instant::now();
        let count = u32::try_from(self.ledger.requests.len()).unwrap_or(u32::MAX);
        let [of_new_ones, of_renewals] = &mut self.requests_due;
        let (due, pause) = if is_a_renewal {
            (of_renewals, RENEWALS_EVERY)
        } else {
            (of_new_ones, LONGEST_PAUSE.min(PAUSE_FOR_A_REQUEST * count))
        };
        let next = match *due {
            Some(planned) if planned > now => planned,
            Some(last) => now.max(last + pause),
            None => now,
        };
        *due.insert(next)
    }

    fn add(&mut self, note: &Note) -> Result<()> {
        let mut note = note.clone();
        if let Note::Tally(Tally { replica, .. }) | Note::Request(Request { replica, .. }) =
            &mut note
        {
            replica.clone_from(&self.replica);
        }
        let key = note.key();
        let earlier = self.latest(&key);
        let stored = SizedNote::new(&key, note.after(earlier.map(|earlier| &*earlier.note)));
        let is_a_renewal = match (&*stored.note, earlier.map(|earlier| &*earlier.note)) {
            (Note::Request(request), Some(Note::Request(earlier))) => request.only_renews(earlier),
            _ => false,
        };
        let freed = match earlier {
            Some(earlier) if !self.unstored.contains_key(&key) => earlier.bytes,
            _ => 0,
        };
        let room = self.rooms.entry(note.section()).or_default();
        match room.take(&note, stored.bytes.saturating_sub(freed)) {
            Ok(()) => {
                self.unstored.remove(&key);
                let due = match note {
                    Note::Request(_) => self.when_to_write_a_request(is_a_renewal),
                    _ => Instant::now(),
                };
                self.enqueue(key, Some(stored), due);
            }
            // An Unlock that only one replica honoured would seem to work, and then fail. And no
            // approver could read such a request.
            Err(full)
                if matches!(note, Note::Grant(_) | Note::Request(_))
                    || !self.has_memory_for(&key) =>
            {
                return Err(full);
            }
            Err(_) => {
                self.unstored.insert(key, stored);
            }
        }
        Ok(())
    }

    fn has_memory_for(&self, key: &str) -> bool {
        if self.unstored.contains_key(key) {
            return true;
        }
        let used: usize = self.unstored.values().map(|note| note.bytes).sum();
        used < MAX_UNSTORED_BYTES
    }

    fn forget_expired(&mut self, now: Timestamp) -> BTreeSet<Section> {
        let expired = self
            .unstored
            .extract_if(.., |_, stored| self.ledger.has_expired(&stored.note, now));
        expired.map(|(_, stored)| stored.note.section()).collect()
    }

    pub(super) fn check_room_for_a_dispute(&self, namespace: &str) -> Result<()> {
        match self.rooms.get(&Section::Disputes) {
            Some(room) => room.check("dispute", namespace, DISPUTE_BYTES),
            None => Ok(()),
        }
    }

    pub(super) fn is_stored(&self, queued: &Queued) -> bool {
        queued.keys.iter().all(|key| {
            self.pending
                .get(key)
                .is_none_or(|change| change.since > queued.serial)
        })
    }

    /// Every amendment up to `serial` has been written and has come back through the watch, but
    /// those to `failed` keys, which include the ones that were not due.
    pub(super) fn mark_stored(&mut self, serial: u64, failed: &BTreeSet<String>) {
        let mut changed = BTreeSet::new();
        self.pending.retain(|key, change| {
            if !failed.contains(key) {
                change.since = change.since.max(serial + 1);
                if let Some(stored) = &change.note {
                    changed.insert(stored.note.section());
                }
            }
            change.since <= change.until
        });
        self.rebuild(&changed);
    }

    fn rebuild(&mut self, sections: &BTreeSet<Section>) {
        let mut ledger = Ledger::clone(&self.ledger);
        ledger.is_known = self.is_known;
        ledger.is_a_replicas = true;
        for section in sections {
            let is_in_section = |stored: &SizedNote| stored.note.section() == *section;
            let mut latest: BTreeMap<_, _> = self
                .pages
                .values()
                .flat_map(|page| &page.notes)
                .filter(|(_, stored)| is_in_section(stored))
                .collect();
            for (key, change) in &self.pending {
                match &change.note {
                    Some(stored) if is_in_section(stored) => latest.insert(key, stored),
                    _ => latest.remove(key),
                };
            }
            self.rooms
                .insert(*section, Room::taken_by(latest.values().copied()));
            latest.extend(
                self.unstored
                    .iter()
                    .filter(|(_, stored)| is_in_section(stored)),
            );
            ledger.replace(*section, latest.into_values().map(|stored| &*stored.note));
        }
        self.ledger = ledger.into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const TIME: &str = "2026-01-05T11:00:00Z";

    fn add(state: &mut LedgerState, notes: &[Value]) -> Option<String> {
        let notes: Vec<_> = notes
            .iter()
            .map(|note| Amendment::Add(serde_json::from_value(note.clone()).unwrap()))
            .collect();
        state.amend(&notes, TIME.parse().unwrap()).lost
    }

    fn grant(namespace: &str, uid: usize, bytes: usize) -> Value {
        json!({
            "kind": "Grant", "namespace": namespace, "name": "inc", "user": "bob", "groups": [],
            "uid": uid.to_string(), "since": TIME,
            "spec": {"until": TIME, "reason": "x".repeat(bytes)},
        })
    }

    #[test]
    fn one_namespace_that_fills_the_ledger_keeps_no_other_out() {
        let mut state = LedgerState::default();
        let accepted = (0..50)
            .filter(|uid| add(&mut state, &[grant("shop", *uid, 50_000)]).is_none())
            .count();
        assert_eq!(accepted, 41);
        let lost = add(
            &mut state,
            &[grant("shop", 50, 50_000), grant("blog", 51, 100)],
        );
        assert!(lost.unwrap().contains("end some Unlocks"));
        state.rebuild(&Section::ALL.into());
        assert_eq!(
            state
                .ledger
                .grants
                .all()
                .filter(|grant| grant.namespace == "blog")
                .count(),
            1
        );
        assert_eq!(state.ledger.grants.all().count(), 42);
    }

    #[test]
    fn a_flood_of_requests_takes_few_writes() {
        let request = |id: usize, last: &str| {
            let write = json!({"user": "bot", "since": TIME, "last": last});
            json!({"kind": "Request", "id": id.to_string(), "writes": {"a": write}})
        };
        let times_of_writing = |state: &LedgerState| {
            let times = state.pending.values().map(|change| change.due);
            times.collect::<BTreeSet<_>>().len()
        };
        let mut state = LedgerState::default();
        add(&mut state, &[request(0, TIME)]);
        assert!(state.next_write() <= Some(Instant::now()));
        let flood: Vec<_> = (1..600).map(|id| request(id, TIME)).collect();
        add(&mut state, &flood);
        state
            .pending
            .values_mut()
            .for_each(|change| change.due += 2 * RENEWALS_EVERY);

        let renewals: Vec<_> = (0..600)
            .map(|id| request(id, "2026-01-05T11:03:00Z"))
            .collect();
        add(&mut state, &renewals);
        assert_eq!(times_of_writing(&state), 2);
    }

    #[test]
    fn a_count_that_finds_no_room_still_counts_here() {
        let second = TIME.parse::<Timestamp>().unwrap().as_second();
        let tally = |holder: String| {
            json!({
                "kind": "Tally", "policy": "p", "holder": holder,
                "deleted": {"a": [second, 1]},
            })
        };
        let mut state = LedgerState::default();
        for number in 0..50 {
            assert_eq!(
                add(
                    &mut state,
                    &[tally(format!("helm:{number}{}", "x".repeat(50_000)))]
                ),
                None
            );
        }
        let before = Arc::clone(&state.ledger);
        let last = tally(format!("helm:{}", "x".repeat(50_000)));
        assert_eq!(add(&mut state, std::slice::from_ref(&last)), None);
        assert_eq!((state.pending.len(), state.unstored.len()), (41, 10));
        assert!(state.ledger.has_counted_since(
            &before,
            &[Amendment::Add(serde_json::from_value(last).unwrap())]
        ));
    }
}
