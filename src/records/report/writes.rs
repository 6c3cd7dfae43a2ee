//! Gathering the records of one write, so that it counts once.
//!
//! The policies of one admission call share its UID. Nothing ties one call to the next, so those
//! are matched by what they say: a retry repeats an answer, and `/validate` follows a deferral by
//! `/mutate`. A call with any other answer is another write, so that no refusal or change is ever
//! hidden.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::num::NonZeroU64;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use super::fights::JUST_WRITTEN;
use super::unfolding::{TimedRecord, bytes_of};
use super::write::RecordedWrite;
use crate::policy::Mode;
use crate::records::Record;
use crate::records::format::repeats::SAME_WRITE;
use crate::verdict::Verdict;

/// About 10,000 writes. They wait this long because a retry may be in another replica's log.
const MAX_WAITING_BYTES: usize = 16 << 20;
/// How many of one user's writes to one object in one second are compared with a record.
const MAX_CANDIDATES: usize = 16;
const MAX_ANSWERS: usize = 64;
/// The API server retries a write without a pause. Undoing one and making it again takes longer.
const AT_ONCE: SignedDuration = SignedDuration::from_millis(100);

fn is_a_deferral(record: &Record<'_>) -> bool {
    record.mode == Mode::Enforce && record.verdict == Verdict::Defer
}

/// Whether `later` can be what `/validate` said after `/mutate` said `earlier`.
fn can_follow(earlier: &Record<'_>, later: &Record<'_>) -> bool {
    is_a_deferral(earlier)
        && !is_a_deferral(later)
        && (later.policy != earlier.policy || later.verdict == Verdict::Allow)
}

/// Whether the holder may have undone a write like this one a moment ago, with no trace of that in
/// the record.
fn may_follow_a_revert(timed: &TimedRecord) -> bool {
    let record = &timed.record;
    if record.may_fold() {
        return false;
    }
    match record.holder_wrote {
        Some(wrote) => timed.when.time.duration_since(wrote) <= JUST_WRITTEN,
        None => record.is_a_deletion() || record.fields.iter().any(|field| field.added),
    }
}

/// A hash of who did what to which object, and the second of the first record.
type Slot = (u64, i64);

struct WaitingWrite {
    write: RecordedWrite,
    slot: Slot,
    /// The latest calls, and the time of the last.
    calls: [Option<NonZeroU64>; 4],
    latest: Timestamp,
    bytes: usize,
}

impl WaitingWrite {
    /// A repeat in the history has no UID, but the records of one call have one time.
    fn has_the_call_of(&self, timed: &TimedRecord) -> bool {
        let mut policies = self.write.answers().map(|record| &record.policy);
        (timed.call.is_some() && self.calls.contains(&timed.call))
            || (self.latest == timed.when.time && policies.all(|one| *one != timed.record.policy))
    }

    fn is_continued_by(&self, timed: &TimedRecord) -> bool {
        let (record, time) = (&timed.record, timed.when.time);
        let answers = || self.write.answers();
        if answers().any(|known| known == record) {
            return !may_follow_a_revert(timed)
                || time.duration_since(self.latest).abs() <= AT_ONCE;
        }
        (time >= self.write.time && answers().all(|earlier| can_follow(earlier, record)))
            || (time <= self.write.time && answers().all(|later| can_follow(record, later)))
    }

    /// Gives the bytes by which it grew.
    fn absorb(&mut self, timed: TimedRecord) -> usize {
        self.latest = timed.when.time;
        if !self.calls.contains(&timed.call) {
            self.calls.rotate_right(1);
            self.calls[0] = timed.call;
        }
        let bytes = bytes_of(&timed.record);
        let growth = if self.write.absorb(timed) { bytes } else { 0 };
        self.bytes += growth;
        growth
    }
}

/// Records go in, and writes come out some time later, in the order of their first records.
#[derive(Default)]
pub(super) struct Writes {
    waiting: VecDeque<WaitingWrite>,
    /// Positions in `waiting`, counted from the first write that there ever was.
    slots: HashMap<Slot, VecDeque<usize>>,
    gone: usize,
    bytes: usize,
}

impl Writes {
    pub(super) fn add(&mut self, timed: TimedRecord) {
        let record = &timed.record;
        let act = (
            &record.user,
            &record.operation,
            &record.object,
            &record.cluster,
            record.dry_run,
        );
        let time = timed.when.time;
        let slot = (self.slots.hasher().hash_one(act), time.as_second());
        if let Some(position) = self.find(slot, &timed)
            && let Some(write) = self.waiting.get_mut(position)
        {
            self.bytes += write.absorb(timed);
            return;
        }
        let bytes = size_of::<WaitingWrite>() + bytes_of(record);
        self.bytes += bytes;
        self.slots
            .entry(slot)
            .or_default()
            .push_back(self.gone + self.waiting.len());
        self.waiting.push_back(WaitingWrite {
            slot,
            calls: [timed.call, None, None, None],
            latest: time,
            bytes,
            write: RecordedWrite::new(timed),
        });
    }

    /// The position in `waiting` of the write that a record belongs to.
    fn find(&self, slot: Slot, timed: &TimedRecord) -> Option<usize> {
        let mut candidates = self
            .writes_near(slot)
            .filter(|(_, WaitingWrite { write, .. })| {
                timed.when.time.duration_since(write.time).abs() <= SAME_WRITE
                    && write.answers().count() < MAX_ANSWERS
            });
        let same_call = candidates
            .clone()
            .find(|(_, write)| write.has_the_call_of(timed));
        let (position, _) =
            same_call.or_else(|| candidates.find(|(_, write)| write.is_continued_by(timed)))?;
        Some(position)
    }

    /// The latest writes of `slot` and of the seconds before and after it, with their positions in
    /// `waiting`.
    fn writes_near(&self, slot: Slot) -> impl Iterator<Item = (usize, &WaitingWrite)> + Clone {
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
    pub(super) fn overflow(&mut self) -> Option<RecordedWrite> {
        if self.bytes > MAX_WAITING_BYTES {
            self.oldest()
        } else {
            None
        }
    }

    pub(super) fn oldest(&mut self) -> Option<RecordedWrite> {
        let write = self.waiting.pop_front()?;
        self.gone += 1;
        self.bytes -= write.bytes;
        if let Some(positions) = self.slots.get_mut(&write.slot) {
            positions.pop_front();
            if positions.is_empty() {
                self.slots.remove(&write.slot);
            }
        }
        Some(write.write)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::records::{Unfolder, sample};

    /// How many records each write has.
    fn gathered(records: &[(i64, &str, &Value)]) -> Vec<u64> {
        let mut writes = Writes::default();
        for (millisecond, call, patch) in records {
            let text = sample(*millisecond, &[&json!({"requestUID": call}), patch]);
            let record = serde_json::from_str(&text).unwrap();
            for timed in Unfolder::default().unfold(&record) {
                writes.add(timed);
            }
        }
        std::iter::from_fn(|| writes.oldest())
            .map(|write| write.records())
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
    fn a_write_that_is_reverted_and_made_again_within_a_second_is_no_retry() {
        let taken = json!([{"path": "a", "holder": "flux", "resolution": "Error", "taken": true}]);
        let after = |wrote| json!({"mode": "Warn", "fields": taken, "holderWrote": wrote});
        let times = |patch| gathered(&[(0, "a", patch), (20, "b", patch), (400, "c", patch)]);
        let (just_now, long_ago) = (after("1970-01-01T00:00:00Z"), after("1969-01-01T00:00:00Z"));
        let deleted = json!({"mode": "Warn", "operation": "DELETE"});
        assert_eq!(times(&just_now), [2, 1]);
        assert_eq!(times(&deleted), [2, 1]);
        assert_eq!(times(&long_ago), [3]);
    }

    #[test]
    fn only_so_many_writes_wait() {
        let mut writes = Writes::default();
        let mut gone = 0;
        let text = sample(0, &[]);
        let mut record: Record<'_> = serde_json::from_str(&text).unwrap();
        for number in 0..40_000 {
            record.object.name = (number / 2).to_string().into();
            for timed in Unfolder::default().unfold(&record) {
                writes.add(timed);
            }
            gone += std::iter::from_fn(|| writes.overflow())
                .inspect(|write| assert_eq!(write.records(), 2))
                .count();
        }
        assert!(gone > 0 && writes.bytes <= MAX_WAITING_BYTES);
        assert_eq!(
            [writes.waiting.len(), writes.slots.len()],
            [20_000 - gone; 2]
        );
    }
}
