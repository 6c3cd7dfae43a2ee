//! Writes over time, in buckets that widen as the time grows.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::totals::Bucket;
use crate::records::RecordedWrite;
use crate::verdict::Verdict;

const MAX_BUCKETS: i64 = 72;
/// In seconds. Each divides the next, so that buckets can be merged.
const BUCKET_WIDTHS: [i64; 9] = [
    1,
    10,
    60,
    600,
    3600,
    6 * 3600,
    86_400,
    7 * 86_400,
    28 * 86_400,
];

#[derive(Default)]
pub(super) struct Timeline {
    pub(super) first: Option<Timestamp>,
    pub(super) last: Option<Timestamp>,
    pub(super) bucket_seconds: i64,
    /// By the bucket's first second.
    counts: BTreeMap<(i64, Verdict), u64>,
}

impl Timeline {
    pub(super) fn add(&mut self, write: &RecordedWrite) {
        self.reach(write.time);
        self.add_to_bucket(write.time.as_second(), write.gravest().verdict, write.count);
    }

    pub(super) fn absorb(&mut self, other: Self) {
        for time in other.first.into_iter().chain(other.last) {
            self.reach(time);
        }
        for ((second, verdict), count) in other.counts {
            self.add_to_bucket(second, verdict, count);
        }
    }

    fn reach(&mut self, time: Timestamp) {
        let first = self.first.unwrap_or(time).min(time);
        let last = self.last.unwrap_or(time).max(time);
        self.first = Some(first);
        self.last = Some(last);
        let width = bucket_width(last.as_second() - first.as_second());
        if width != self.bucket_seconds {
            self.bucket_seconds = width;
            for ((second, verdict), count) in std::mem::take(&mut self.counts) {
                self.add_to_bucket(second, verdict, count);
            }
        }
    }

    fn add_to_bucket(&mut self, second: i64, verdict: Verdict, count: u64) {
        let start = second - second.rem_euclid(self.bucket_seconds);
        *self.counts.entry((start, verdict)).or_default() += count;
    }

    /// From the first to the last, with the empty ones between them.
    pub(super) fn buckets(&self) -> Vec<Bucket> {
        let Some(&(first, _)) = self.counts.keys().next() else {
            return Vec::new();
        };
        let last = self
            .counts
            .keys()
            .next_back()
            .map_or(first, |(last, _)| *last);
        let width = usize::try_from(self.bucket_seconds).unwrap_or(1).max(1);
        (first..=last)
            .step_by(width)
            .filter_map(|start| self.bucket(start))
            .collect()
    }

    fn bucket(&self, start: i64) -> Option<Bucket> {
        let counts = self
            .counts
            .range((start, Verdict::Allow)..=(start, Verdict::Deny));
        Some(Bucket {
            start: Timestamp::from_second(start).ok()?,
            verdicts: counts
                .map(|((_, verdict), count)| (*verdict, *count))
                .collect(),
        })
    }
}

/// The narrowest at which `span` seconds need few enough buckets.
fn bucket_width(span: i64) -> i64 {
    let wider = (1..20).map(|doublings| (28 * 86_400) << doublings);
    let mut widths = BUCKET_WIDTHS.into_iter().chain(wider);
    widths
        .find(|width| span / width < MAX_BUCKETS)
        .unwrap_or(i64::MAX)
}
