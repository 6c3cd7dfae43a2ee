//! One record that stands for many, as the history keeps those that differ only in their time.

use jiff::{SignedDuration, Timestamp};

use super::record::{Record, Repeat};

/// The same answer within this time of a write's first record is a retry of that write. It counts
/// from the first, so that a writer that never gives up is not one endless write.
pub(crate) const SAME_WRITE: SignedDuration = SignedDuration::from_secs(1);
/// What a replica can fold into one record. It bounds the work, whatever a file says.
const MAX_OCCURRENCES: u64 = 600;

/// A time at which a record's answer was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Occurrence {
    pub(crate) time: Timestamp,
    pub(crate) records: u32,
    /// One, unless a record claims more writes than its times have room for.
    pub(crate) writes: u32,
}

impl Occurrence {
    pub(crate) fn at(time: Timestamp) -> Self {
        Self {
            time,
            records: 1,
            writes: 1,
        }
    }
}

fn narrowed(number: impl TryInto<u32>) -> u32 {
    number.try_into().unwrap_or(u32::MAX)
}

fn later(time: Timestamp, by: SignedDuration) -> Timestamp {
    time.checked_add(by).unwrap_or(time)
}

impl Record<'_> {
    /// Whether its repeats may be one record. Not so a contested write that went through, which may
    /// be a round of a fight, nor one that adds a field.
    pub(crate) fn may_fold(&self) -> bool {
        let changed_nothing = !self.went_through() || self.dry_run;
        let is_routine = self.is_uncontested()
            && self.operation == "UPDATE"
            && !self.fields.iter().any(|field| field.added);
        changed_nothing || is_routine
    }

    /// What its repeats have in common with it.
    pub(crate) fn timeless(&self) -> Self {
        Self {
            time: Timestamp::UNIX_EPOCH,
            request_uid: "".into(),
            count: None,
            writes: None,
            last_time: None,
            repeats: Vec::new(),
            ..self.clone()
        }
    }

    /// The oldest first. There is at least one.
    pub(crate) fn occurrences(&self) -> Vec<Occurrence> {
        if self.repeats.is_empty() {
            return self.spread_evenly();
        }
        let mut time = self.time;
        let occurrences = self.repeats.iter().map(|&Repeat(pause, records)| {
            time = later(time, SignedDuration::from_millis(pause.into()));
            Occurrence {
                records: records.max(1),
                ..Occurrence::at(time)
            }
        });
        occurrences.collect()
    }

    /// For a record that has only its first and its last time.
    fn spread_evenly(&self) -> Vec<Occurrence> {
        let span = self.last_time().duration_since(self.time);
        let room = (span.as_millis() / (SAME_WRITE.as_millis() + 1)).unsigned_abs() + 1;
        let parts = narrowed(self.writes().min(MAX_OCCURRENCES)).min(narrowed(room));
        let pause = span / (parts.max(2) - 1).cast_signed();
        let share = |total: u64, part: u32| {
            let total = narrowed(total);
            total / parts + u32::from(part < total % parts)
        };
        let occurrences = (0..parts).map(|part| Occurrence {
            time: later(self.time, pause * part.cast_signed()),
            records: share(self.count(), part),
            writes: share(self.writes(), part),
        });
        occurrences.collect()
    }

    /// The record that stands for just these. Nothing if there are none.
    pub(crate) fn standing_for(&self, occurrences: &[Occurrence]) -> Option<Self> {
        let (first, last) = (occurrences.first()?, occurrences.last()?);
        let mut record = Self {
            time: first.time,
            ..self.timeless()
        };
        if first.time.as_millisecond() == self.time.as_millisecond() {
            record.request_uid.clone_from(&self.request_uid);
        }
        let count: u64 = occurrences.iter().map(|one| u64::from(one.records)).sum();
        let writes: u64 = occurrences.iter().map(|one| u64::from(one.writes)).sum();
        if count == 1 {
            return Some(record);
        }
        record.count = Some(count);
        record.writes = Some(writes);
        record.last_time = Timestamp::from_millisecond(last.time.as_millisecond()).ok();
        if writes > 1 && writes == occurrences.len() as u64 {
            let mut before = first.time.as_millisecond();
            for one in occurrences {
                let now = one.time.as_millisecond();
                record
                    .repeats
                    .push(Repeat(narrowed(now - before), one.records));
                before = now;
            }
        }
        Some(record)
    }

    /// What is left of it without its first `count` records.
    pub(crate) fn after(&self, mut count: u64) -> Option<Self> {
        let mut occurrences = self.occurrences();
        occurrences.retain_mut(|one| {
            let passed = one.records.min(narrowed(count));
            count -= u64::from(passed);
            one.records -= passed;
            one.records > 0
        });
        self.standing_for(&occurrences)
    }

    /// How many records it stands for. The limit keeps sums from overflowing, whatever a file says.
    pub(crate) fn count(&self) -> u64 {
        self.count.unwrap_or(1).clamp(1, u32::MAX.into())
    }

    /// How many writes left those records.
    fn writes(&self) -> u64 {
        self.writes.unwrap_or(u64::MAX).clamp(1, self.count())
    }

    pub(crate) fn last_time(&self) -> Timestamp {
        self.last_time.unwrap_or(self.time).max(self.time)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::records::sample;

    /// The second, the records and the writes of each occurrence.
    fn unfolded(keys: &Value, passed: u64) -> Vec<(i64, u32, u32)> {
        let line = sample(0, &[keys]);
        let record: Record<'_> = serde_json::from_str(&line).unwrap();
        let rest = record.after(passed).map(|rest| rest.occurrences());
        let brief = |one: Occurrence| (one.time.as_second(), one.records, one.writes);
        rest.into_iter().flatten().map(brief).collect()
    }

    #[test]
    fn each_write_has_its_time_or_else_an_even_share_of_the_span() {
        let older = json!({"count": 4, "writes": 3, "lastTime": "1970-01-01T00:01:00Z"});
        assert_eq!(unfolded(&older, 0), [(0, 2, 1), (30, 1, 1), (60, 1, 1)]);
        let mut timed = older;
        timed["repeats"] = json!([[0, 1], [5000, 2], [55_000, 1]]);
        assert_eq!(unfolded(&timed, 0), [(0, 1, 1), (5, 2, 1), (60, 1, 1)]);
        assert_eq!(unfolded(&timed, 2), [(5, 1, 1), (60, 1, 1)]);
        assert_eq!(unfolded(&timed, 4), []);
        assert_eq!(unfolded(&json!({"count": 7}), 0), [(0, 7, 7)]);
        let endless = json!({"count": u64::MAX, "lastTime": "9999-01-01T00:00:00Z"});
        assert_eq!(unfolded(&endless, 0).len() as u64, MAX_OCCURRENCES);
    }
}
