//! One write, with what each policy said about it.

use std::borrow::Cow;
use std::iter::once;

use jiff::Timestamp;

use super::unfolding::{SharedRecord, TimedRecord};
use crate::policy::Mode;
use crate::records::Record;
use crate::verdict::Verdict;

#[derive(Clone, Debug)]
struct Given {
    record: SharedRecord,
    records: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct RecordedWrite {
    pub(crate) time: Timestamp,
    /// How many such writes there were. See `Occurrence::writes`.
    pub(crate) count: u64,
    first: Given,
    /// No two answers are the same.
    others: Vec<Given>,
}

impl RecordedWrite {
    pub(crate) fn new(timed: TimedRecord) -> Self {
        Self {
            time: timed.when.time,
            count: timed.when.writes.into(),
            first: Given {
                record: timed.record,
                records: timed.when.records.into(),
            },
            others: Vec::new(),
        }
    }

    /// Takes a further record of this write, and says whether its answer is new.
    pub(super) fn absorb(&mut self, timed: TimedRecord) -> bool {
        self.count = self.count.max(timed.when.writes.into());
        let records = timed.when.records.into();
        let mut given = once(&mut self.first).chain(&mut self.others);
        if let Some(known) = given.find(|known| known.record == timed.record) {
            known.records += records;
            return false;
        }
        let record = timed.record;
        self.others.push(Given { record, records });
        true
    }

    fn given(&self) -> impl DoubleEndedIterator<Item = &Given> + Clone {
        once(&self.first).chain(&self.others)
    }

    pub(crate) fn answers(&self) -> impl DoubleEndedIterator<Item = &SharedRecord> + Clone {
        self.given().map(|given| &given.record)
    }

    /// How many records it left.
    pub(crate) fn records(&self) -> u64 {
        self.given().map(|given| given.records).sum()
    }

    /// The answer that settled the write, or that would under `Enforce`. Like any other, it also
    /// says who did what to which object.
    pub(crate) fn gravest(&self) -> &SharedRecord {
        let gravity = |record: &&SharedRecord| (record.verdict, record.mode == Mode::Enforce);
        let gravest = self.answers().rev().max_by_key(gravity);
        gravest.unwrap_or(&self.first.record)
    }

    /// Whether it was stored, though perhaps with some fields deferred.
    pub(crate) fn was_stored(&self) -> bool {
        let gravest = self.gravest();
        !gravest.dry_run && (gravest.verdict != Verdict::Deny || gravest.went_through())
    }

    pub(crate) fn was_refused(&self) -> bool {
        !self.was_stored() && !self.gravest().dry_run
    }

    pub(crate) fn would_be_refused(&self) -> bool {
        self.gravest().would_be_refused()
    }

    /// As it would be with only the answers that are `wanted`. Nothing if none is.
    pub(crate) fn narrowed(&self, wanted: impl Fn(&Record<'_>) -> bool) -> Option<Cow<'_, Self>> {
        if self.answers().all(|record| wanted(record)) {
            return Some(Cow::Borrowed(self));
        }
        let mut kept = self.given().filter(|given| wanted(&given.record)).cloned();
        Some(Cow::Owned(Self {
            first: kept.next()?,
            others: kept.collect(),
            ..*self
        }))
    }
}
