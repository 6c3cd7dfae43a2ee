//! Gathering the records of one write, so that it counts once.
//!
//! The policies of one admission call share its UID. Nothing ties one call to the next, so those
//! are matched by what they say: a retry repeats an answer, and `/validate` follows a deferral by
//! `/mutate`. A call with any other answer is another write, so that no refusal or change is ever
//! hidden.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{BuildHasher, RandomState};

use foldhash::HashMap;
use jiff::Timestamp;

use crate::policy::Mode;
use crate::records::format::repeats::SAME_WRITE;
use crate::records::{Record, against, detail};
use crate::verdict::{Reason, Verdict};

/// About 10,000 writes. They wait this long because a retry may be in another replica's log.
const MAX_WAITING_BYTES: usize = 8 << 20;
/// How many of one user's writes to one object in one second are compared with a record.
const MAX_CANDIDATES: usize = 16;
const MAX_ANSWERS: usize = 64;

/// What a record says about an unlock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct UnlockTerms {
    pub(crate) name: Option<String>,
    pub(crate) reason: String,
    pub(crate) until: Option<Timestamp>,
}

/// What a record says, apart from which write it is about.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct RecordedAnswer {
    pub(crate) policy: String,
    pub(crate) mode: Mode,
    pub(crate) verdict: Verdict,
    pub(crate) reason: Reason,
    pub(crate) party: String,
    pub(crate) holder: String,
    /// Each path, and whether someone holds it.
    pub(crate) fields: Vec<(String, bool)>,
    pub(crate) more_fields: usize,
    pub(crate) unlock: Option<UnlockTerms>,
    pub(crate) detail: String,
    holder_wrote: Option<Timestamp>,
}

impl RecordedAnswer {
    fn of(record: &Record<'_>) -> Self {
        let is_about_unlock = record.unlock.is_some() || record.unlock_reason.is_some();
        let unlock = (is_about_unlock || is_unlock(record.reason)).then(|| UnlockTerms {
            name: record.unlock.clone(),
            reason: record.unlock_reason.clone().unwrap_or_default(),
            until: record.unlocked_until,
        });
        Self {
            policy: record.policy.to_string(),
            mode: record.mode,
            verdict: record.verdict,
            reason: record.reason,
            party: record.party().to_owned(),
            holder: against(record).to_owned(),
            fields: record
                .fields
                .iter()
                .map(|field| (field.path.clone(), !field.holder.is_empty()))
                .collect(),
            more_fields: record.more_fields,
            unlock,
            detail: detail(record),
            holder_wrote: record.holder_wrote,
        }
    }

    pub(crate) fn enforces(&self, verdict: Verdict) -> bool {
        self.mode == Mode::Enforce && self.verdict == verdict
    }

    /// Whether this can be what `/validate` said after `/mutate` said `deferral`.
    fn can_follow(&self, deferral: &Self) -> bool {
        deferral.enforces(Verdict::Defer)
            && !self.enforces(Verdict::Defer)
            && (self.policy != deferral.policy || self.verdict == Verdict::Allow)
    }

    fn bytes(&self) -> usize {
        let paths: usize = self.fields.iter().map(|(path, _)| path.len() + 48).sum();
        // An unlock's texts are in the detail too.
        size_of::<Self>()
            + self.policy.len()
            + self.party.len()
            + self.holder.len()
            + 2 * self.detail.len()
            + paths
    }
}

fn is_unlock(reason: Reason) -> bool {
    matches!(
        reason,
        Reason::Unlocked | Reason::UnlockOpened | Reason::UnlockClosed
    )
}

pub(crate) struct RecordedWrite {
    pub(crate) time: Timestamp,
    pub(crate) user: String,
    pub(crate) operation: String,
    pub(crate) object: String,
    pub(crate) namespace: String,
    pub(crate) cluster: Option<String>,
    pub(crate) dry_run: bool,
    /// No two are the same.
    pub(crate) answers: Vec<RecordedAnswer>,
    /// How many such writes there were, which is one unless the history folded them, and the time
    /// of the last.
    pub(crate) count: u64,
    pub(crate) last: Timestamp,
    pub(crate) records: u64,
    slot: Slot,
    /// Hashes of the latest calls' UIDs.
    calls: [Option<u64>; 4],
    bytes: usize,
}

impl RecordedWrite {
    /// The answer that settled the write, or that would under `Enforce`.
    pub(crate) fn gravest(&self) -> Option<&RecordedAnswer> {
        self.answers
            .iter()
            .rev()
            .max_by_key(|answer| (answer.verdict, answer.mode == Mode::Enforce))
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.answers
            .iter()
            .any(|answer| answer.enforces(Verdict::Deny))
    }

    pub(crate) fn held_fields(&self) -> BTreeSet<&String> {
        self.answers
            .iter()
            .flat_map(|answer| &answer.fields)
            .filter(|(_, held)| *held)
            .map(|(path, _)| path)
            .collect()
    }

    fn is_continued_by(&self, time: Timestamp, answer: &RecordedAnswer) -> bool {
        if self.answers.contains(answer) {
            return true;
        }
        if time >= self.time
            && self
                .answers
                .iter()
                .all(|earlier| answer.can_follow(earlier))
        {
            return true;
        }
        time <= self.time && self.answers.iter().all(|later| later.can_follow(answer))
    }

    /// Takes a further record of this write, and gives the bytes by which it grew.
    fn absorb(&mut self, record: &Record<'_>, call: Option<u64>, answer: RecordedAnswer) -> usize {
        self.records += record.count();
        self.count = self.count.max(record.writes());
        self.last = self.last.max(record.last_time.unwrap_or(self.time));
        if !self.calls.contains(&call) {
            self.calls.rotate_right(1);
            self.calls[0] = call;
        }
        if self.answers.contains(&answer) {
            return 0;
        }
        let growth = answer.bytes();
        self.bytes += growth;
        self.answers.push(answer);
        growth
    }
}

/// A hash of who did what to which object, and the second of the first record.
type Slot = (u64, i64);

/// Records go in, and writes come out some time later, in the order of their first records.
#[derive(Default)]
pub(crate) struct Writes {
    waiting: VecDeque<RecordedWrite>,
    /// Positions in `waiting`, counted from the first write that there ever was.
    slots: HashMap<Slot, VecDeque<usize>>,
    gone: usize,
    bytes: usize,
    hasher: RandomState,
}

impl Writes {
    pub(crate) fn add(&mut self, record: &Record<'_>) {
        let object = record.place();
        let answer = RecordedAnswer::of(record);
        let act = (
            &record.user,
            &record.operation,
            &object,
            &record.object.subresource,
            record.dry_run,
        );
        let slot = (self.hasher.hash_one(act), record.time.as_second());
        let call =
            (!record.request_uid.is_empty()).then(|| self.hasher.hash_one(&record.request_uid));
        if let Some(position) = self.find(slot, record.time, call, &answer)
            && let Some(write) = self.waiting.get_mut(position)
        {
            self.bytes += write.absorb(record, call, answer);
            return;
        }
        let bytes = size_of::<RecordedWrite>()
            + record.user.len()
            + record.operation.len()
            + 2 * object.len()
            + answer.bytes();
        self.bytes += bytes;
        self.slots
            .entry(slot)
            .or_default()
            .push_back(self.gone + self.waiting.len());
        self.waiting.push_back(RecordedWrite {
            time: record.time,
            user: record.user.to_string(),
            operation: record.operation.to_string(),
            object,
            namespace: record.object.namespace.to_string(),
            cluster: record.cluster.as_deref().map(str::to_owned),
            dry_run: record.dry_run,
            answers: vec![answer],
            count: record.writes(),
            last: record.last_time(),
            records: record.count(),
            slot,
            calls: [call, None, None, None],
            bytes,
        });
    }

    /// The position in `waiting` of the write that a record belongs to.
    fn find(
        &self,
        slot: Slot,
        time: Timestamp,
        call: Option<u64>,
        answer: &RecordedAnswer,
    ) -> Option<usize> {
        let mut candidates = self.writes_near(slot).filter(|(_, write)| {
            time.duration_since(write.time).abs() <= SAME_WRITE && write.answers.len() < MAX_ANSWERS
        });
        let same_call = candidates
            .clone()
            .find(|(_, write)| call.is_some() && write.calls.contains(&call));
        let (position, _) = same_call
            .or_else(|| candidates.find(|(_, write)| write.is_continued_by(time, answer)))?;
        Some(position)
    }

    /// The latest writes of `slot` and of the seconds before and after it, with their positions in
    /// `waiting`.
    fn writes_near(&self, slot: Slot) -> impl Iterator<Item = (usize, &RecordedWrite)> + Clone {
        let (act, second) = slot;
        let slots = [second, second - 1, second + 1].map(|second| self.slots.get(&(act, second)));
        let positions = slots
            .into_iter()
            .flatten()
            .flat_map(|slot| slot.iter().rev().take(MAX_CANDIDATES))
            .map(|position| position - self.gone);
        positions.filter_map(|position| Some((position, self.waiting.get(position)?)))
    }

    /// The oldest write, if too many are waiting.
    pub(crate) fn overflow(&mut self) -> Option<RecordedWrite> {
        if self.bytes > MAX_WAITING_BYTES {
            self.oldest()
        } else {
            None
        }
    }

    pub(crate) fn oldest(&mut self) -> Option<RecordedWrite> {
        let write = self.waiting.pop_front()?;
        self.gone += 1;
        self.bytes -= write.bytes;
        if let Some(positions) = self.slots.get_mut(&write.slot) {
            positions.pop_front();
            if positions.is_empty() {
                self.slots.remove(&write.slot);
            }
        }
        Some(write)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::records::sample;

    /// How many records each write has.
    fn gathered(records: &[(i64, &str, &Value)]) -> Vec<u64> {
        let mut writes = Writes::default();
        for (millisecond, call, patch) in records {
            let text = sample(*millisecond, &[&json!({"requestUID": call}), patch]);
            writes.add(&serde_json::from_str(&text).unwrap());
        }
        std::iter::from_fn(|| writes.oldest())
            .map(|write| write.records)
            .collect()
    }

    #[test]
    fn policies_retries_and_both_routes_are_one_write() {
        let same = &json!({});
        let second = &json!({"policy": "q", "verdict": "Allow", "reason": "Overridden"});
        let deferred = &json!({"verdict": "Defer", "reason": "Deferred"});
        let overridden = &json!({"verdict": "Allow", "reason": "Overridden"});
        assert_eq!(
            gathered(&[
                (0, "a", same),
                (0, "x", &json!({"user": "bob"})),
                (0, "a", second)
            ]),
            [2, 1]
        );
        assert_eq!(
            gathered(&[
                (990, "a", same),
                (990, "a", second),
                (1010, "b", same),
                (1010, "b", second)
            ]),
            [4]
        );
        assert_eq!(
            gathered(&[
                (0, "a", deferred),
                (5, "b", overridden),
                (9, "c", deferred),
                (14, "d", overridden)
            ]),
            [4]
        );
        // The other replica's log is read first.
        assert_eq!(
            gathered(&[
                (5, "b", overridden),
                (60_000, "x", same),
                (0, "a", deferred)
            ]),
            [2, 1]
        );
    }

    #[test]
    fn another_answer_or_a_later_one_is_another_write() {
        let same = &json!({});
        for other in [
            json!({"fields": [{"path": "b", "holder": "flux", "resolution": "Error"}]}),
            json!({"verdict": "Allow", "reason": "Unlocked"}),
            json!({"verdict": "Defer", "reason": "Deferred"}),
            json!({"holderWrote": "2026-01-01T00:00:00Z"}),
            json!({"object": {"name": "other"}}),
            json!({"operation": "DELETE"}),
            json!({"dryRun": true}),
        ] {
            assert_eq!(
                gathered(&[(0, "a", same), (5, "b", &other)]),
                [1, 1],
                "{other}"
            );
            assert_eq!(
                gathered(&[(0, "", &other), (5, "", same)]),
                [1, 1],
                "{other}"
            );
        }
        assert_eq!(
            gathered(&[(0, "a", same), (600, "b", same), (1200, "c", same)]),
            [2, 1]
        );
    }

    #[test]
    fn only_so_many_writes_wait() {
        let mut writes = Writes::default();
        let mut gone = 0;
        let text = sample(0, &[]);
        let mut record: Record<'_> = serde_json::from_str(&text).unwrap();
        for number in 0..40_000 {
            record.object.name = (number / 2).to_string().into();
            writes.add(&record);
            gone += std::iter::from_fn(|| writes.overflow())
                .inspect(|write| assert_eq!(write.records, 2))
                .count();
        }
        assert!(gone > 0 && writes.bytes <= MAX_WAITING_BYTES);
        assert_eq!(
            [writes.waiting.len(), writes.slots.len()],
            [20_000 - gone; 2]
        );
    }
}
