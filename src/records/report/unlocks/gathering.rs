//! Gathering what the writes say about unlocks, in a fixed amount of memory.
//!
//! Replicas' logs are read one after the other, so the events are kept and put in order at the end.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::story::{
    self, EditOutcome, Event, RecordedEdit, RepeatedEdit, UnlockScope, UnlockStep, UnlockStory,
};
use crate::records::report::unfolding::bytes_of;
use crate::records::{Record, RecordedWrite};
use crate::verdict::{Reason, Verdict};

/// Steps and changes each have this much, so that a busy unlock cannot hide another's opening.
const MAX_BYTES: usize = 32 << 20;
/// Roughly what an unlock takes beside its entries.
const UNLOCK_BYTES: usize = 4096;

/// What the repeats of an edit have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EditKey {
    edit: RecordedEdit,
    reason: String,
    until: Option<Timestamp>,
    /// The opening before the edit, because a name can be used again.
    opening: Option<Timestamp>,
}

struct Occurrences {
    first: Timestamp,
    last: Timestamp,
    count: u64,
}

#[derive(Default)]
struct UnlockEvents {
    openings: BTreeMap<Timestamp, UnlockStep>,
    closings: BTreeMap<Timestamp, UnlockStep>,
    changes: BTreeMap<EditKey, Occurrences>,
    /// The first write of each of those.
    writes: Vec<RecordedWrite>,
}

impl UnlockEvents {
    fn opening_before(&self, time: Timestamp) -> Option<Timestamp> {
        let (opened, _) = self.openings.range(..=time).next_back()?;
        Some(*opened)
    }

    fn into_list(self) -> Vec<Event> {
        let mut events = Vec::new();
        events.extend(self.openings.into_values().map(Event::Opened));
        events.extend(self.closings.into_values().map(Event::Closed));
        for (key, Occurrences { first, last, count }) in self.changes {
            events.push(Event::Changed {
                change: RepeatedEdit {
                    edit: key.edit,
                    first,
                    last,
                    count,
                },
                reason: key.reason,
                until: key.until,
            });
        }
        events
    }
}

#[derive(Default)]
pub(crate) struct UnlockLog {
    by_unlock: BTreeMap<UnlockScope, UnlockEvents>,
    step_bytes: usize,
    change_bytes: usize,
    /// Writes for which there was no room.
    pub(crate) left_out: u64,
}

fn is_about_an_unlock(record: &Record<'_>) -> bool {
    record.unlock.is_some()
        || record.unlock_reason.is_some()
        || matches!(
            record.reason,
            Reason::Unlocked | Reason::UnlockOpened | Reason::UnlockClosed
        )
}

impl UnlockLog {
    pub(crate) fn add(&mut self, write: &RecordedWrite) {
        // Each policy that honours an unlock says so, and two policies may honour different ones.
        let mut grouped: BTreeMap<_, Vec<&Record<'_>>> = BTreeMap::new();
        for record in write.answers() {
            if is_about_an_unlock(record) && !record.dry_run {
                let key = (&record.unlock, record.reason);
                grouped.entry(key).or_default().push(record);
            }
        }
        for answers in grouped.values() {
            let Some(record) = answers.first() else {
                continue;
            };
            let scope = UnlockScope {
                namespace: record.object.namespace.to_string(),
                name: record.unlock.clone(),
                object: record.unlock.is_none().then(|| record.place()),
                cluster: record.cluster.as_deref().map(str::to_owned),
            };
            match record.reason {
                Reason::UnlockOpened | Reason::UnlockClosed if write.was_refused() => {}
                Reason::UnlockOpened | Reason::UnlockClosed => self.add_step(scope, write, record),
                _ => self.add_change(scope, write, record, edit(write, answers)),
            }
        }
    }

    /// An entry has the write, and some of its texts once more.
    fn entry_bytes(&self, scope: &UnlockScope, write: &RecordedWrite) -> usize {
        let records: usize = write.answers().map(|record| bytes_of(record)).sum();
        if self.by_unlock.contains_key(scope) {
            2 * records
        } else {
            UNLOCK_BYTES + 2 * records
        }
    }

    fn add_step(&mut self, scope: UnlockScope, write: &RecordedWrite, record: &Record<'_>) {
        if self.step_bytes >= MAX_BYTES {
            self.left_out += 1;
            return;
        }
        self.step_bytes += self.entry_bytes(&scope, write);
        let step = UnlockStep {
            time: write.time,
            user: record.user.to_string(),
            reason: record.unlock_reason.clone().unwrap_or_default(),
            until: record.unlocked_until,
        };
        let events = self.by_unlock.entry(scope).or_default();
        events.writes.push(write.clone());
        if record.reason == Reason::UnlockOpened {
            events.openings.insert(write.time, step);
        } else {
            events.closings.insert(write.time, step);
        }
    }

    fn add_change(
        &mut self,
        scope: UnlockScope,
        write: &RecordedWrite,
        record: &Record<'_>,
        edit: RecordedEdit,
    ) {
        let events = self.by_unlock.get_mut(&scope);
        let key = EditKey {
            edit,
            reason: record.unlock_reason.clone().unwrap_or_default(),
            until: record.unlocked_until,
            opening: events
                .as_ref()
                .and_then(|events| events.opening_before(write.time)),
        };
        if let Some(known) = events.and_then(|events| events.changes.get_mut(&key)) {
            known.first = known.first.min(write.time);
            known.last = known.last.max(write.time);
            known.count += write.count;
            return;
        }
        if self.change_bytes >= MAX_BYTES {
            self.left_out += 1;
            return;
        }
        self.change_bytes += self.entry_bytes(&scope, write);
        let occurrences = Occurrences {
            first: write.time,
            last: write.time,
            count: write.count,
        };
        let events = self.by_unlock.entry(scope).or_default();
        events.writes.push(write.clone());
        events.changes.insert(key, occurrences);
    }

    /// The oldest first.
    pub(crate) fn into_stories(self, now: Timestamp) -> Vec<UnlockStory> {
        let mut stories = Vec::new();
        for (scope, mut events) in self.by_unlock {
            let writes = std::mem::take(&mut events.writes);
            stories.extend(story::stories(&scope, events.into_list(), writes, now));
        }
        stories.sort_by_key(|story| story.first);
        stories
    }
}

fn edit(write: &RecordedWrite, answers: &[&Record<'_>]) -> RecordedEdit {
    let is_deferred =
        |record: &&Record<'_>| record.verdict == Verdict::Defer && !record.went_through();
    let outcome = if write.was_refused() {
        EditOutcome::Refused
    } else if answers.iter().any(is_deferred) {
        EditOutcome::HeldOff
    } else {
        EditOutcome::Changed
    };
    let fields = answers.iter().flat_map(|record| &record.fields);
    let more_fields = answers.iter().map(|record| record.more_fields).max();
    let record = write.gravest();
    RecordedEdit {
        user: record.user.to_string(),
        operation: record.operation.to_string(),
        object: record.place(),
        outcome,
        fields: fields.map(|field| field.path.clone()).collect(),
        more_fields: more_fields.unwrap_or_default(),
    }
}
