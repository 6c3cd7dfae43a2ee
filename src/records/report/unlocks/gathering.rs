//! Gathering what the writes say about unlocks, in a fixed amount of memory.
//!
//! Replicas' logs are read one after the other, so the events are kept and put in order at the end.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::story::{
    self, EditOutcome, Event, RecordedEdit, RepeatedEdit, UnlockScope, UnlockStep, UnlockStory,
};
use crate::records::report::writes::{RecordedAnswer, RecordedWrite, UnlockTerms};
use crate::verdict::{Reason, Verdict};

/// Steps and changes each have this much, so that a busy unlock cannot hide another's opening.
const MAX_BYTES: usize = 16 << 20;
/// Roughly what an entry takes beside its texts.
const ENTRY_BYTES: usize = 512;
/// Roughly what an unlock's first entry takes beyond that.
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

impl UnlockLog {
    pub(crate) fn add(&mut self, write: &RecordedWrite) {
        if write.dry_run {
            return;
        }
        // Each policy that honours an unlock says so, and two policies may honour different ones.
        let mut grouped: BTreeMap<_, (&UnlockTerms, Vec<&RecordedAnswer>)> = BTreeMap::new();
        for answer in &write.answers {
            if let Some(terms) = &answer.unlock {
                let (_, answers) = grouped
                    .entry((&terms.name, answer.reason))
                    .or_insert((terms, Vec::new()));
                answers.push(answer);
            }
        }
        for ((_, reason), (terms, answers)) in grouped {
            let scope = UnlockScope {
                namespace: write.namespace.clone(),
                name: terms.name.clone(),
                object: terms.name.is_none().then(|| write.object.clone()),
                cluster: write.cluster.clone(),
            };
            match reason {
                Reason::UnlockOpened | Reason::UnlockClosed if write.is_refused() => {}
                Reason::UnlockOpened | Reason::UnlockClosed => {
                    self.add_step(scope, write, terms, reason);
                }
                _ => self.add_change(scope, write, terms, edit(write, &answers)),
            }
        }
    }

    fn entry_bytes(
        &self,
        scope: &UnlockScope,
        write: &RecordedWrite,
        terms: &UnlockTerms,
    ) -> usize {
        let name = terms.name.as_deref().unwrap_or_default();
        let texts = name.len() + write.user.len() + 3 * write.object.len() + terms.reason.len();
        if self.by_unlock.contains_key(scope) {
            ENTRY_BYTES + texts
        } else {
            UNLOCK_BYTES + ENTRY_BYTES + texts
        }
    }

    fn add_step(
        &mut self,
        scope: UnlockScope,
        write: &RecordedWrite,
        terms: &UnlockTerms,
        reason: Reason,
    ) {
        if self.step_bytes >= MAX_BYTES {
            self.left_out += 1;
            return;
        }
        self.step_bytes += self.entry_bytes(&scope, write, terms);
        let step = UnlockStep {
            time: write.time,
            user: write.user.clone(),
            reason: terms.reason.clone(),
            until: terms.until,
        };
        let events = self.by_unlock.entry(scope).or_default();
        if reason == Reason::UnlockOpened {
            events.openings.insert(write.time, step);
        } else {
            events.closings.insert(write.time, step);
        }
    }

    fn add_change(
        &mut self,
        scope: UnlockScope,
        write: &RecordedWrite,
        terms: &UnlockTerms,
        edit: RecordedEdit,
    ) {
        let events = self.by_unlock.get_mut(&scope);
        let key = EditKey {
            edit,
            reason: terms.reason.clone(),
            until: terms.until,
            opening: events
                .as_ref()
                .and_then(|events| events.opening_before(write.time)),
        };
        if let Some(known) = events.and_then(|events| events.changes.get_mut(&key)) {
            known.first = known.first.min(write.time);
            known.last = known.last.max(write.last);
            known.count += write.count;
            return;
        }
        if self.change_bytes >= MAX_BYTES {
            self.left_out += 1;
            return;
        }
        let path_bytes: usize = key.edit.fields.iter().map(|path| path.len() + 64).sum();
        self.change_bytes +=
            self.entry_bytes(&scope, write, terms) + key.edit.operation.len() + path_bytes;
        let occurrences = Occurrences {
            first: write.time,
            last: write.last,
            count: write.count,
        };
        let events = self.by_unlock.entry(scope).or_default();
        events.changes.insert(key, occurrences);
    }

    /// The oldest first.
    pub(crate) fn into_stories(self, now: Timestamp) -> Vec<UnlockStory> {
        let mut stories = Vec::new();
        for (scope, events) in self.by_unlock {
            stories.extend(story::stories(&scope, events.into_list(), now));
        }
        stories.sort_by_key(|story| story.first);
        stories
    }
}

fn edit(write: &RecordedWrite, answers: &[&RecordedAnswer]) -> RecordedEdit {
    let outcome = if write.is_refused() {
        EditOutcome::Refused
    } else if answers.iter().any(|answer| answer.enforces(Verdict::Defer)) {
        EditOutcome::HeldOff
    } else {
        EditOutcome::Changed
    };
    let fields = answers.iter().flat_map(|answer| &answer.fields);
    let more_fields = answers.iter().map(|answer| answer.more_fields).max();
    RecordedEdit {
        user: write.user.clone(),
        operation: write.operation.clone(),
        object: write.object.clone(),
        outcome,
        fields: fields.map(|(path, _)| path.clone()).collect(),
        more_fields: more_fields.unwrap_or_default(),
    }
}
