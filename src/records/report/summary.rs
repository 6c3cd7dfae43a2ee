//! Totals over any number of records, in a fixed amount of memory.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::coverage::Covered;
use super::fights::{Fight, Fights};
use super::unlocks::{Unlock, Unlocks};
use super::writes::{Answer, Write, Writes};
use crate::records::Record;
use crate::records::format::record::is_uncontested;
use crate::verdict::{Reason, Verdict};

const MAX_KEYS: usize = 20_000;
/// How long a list may be on a terminal.
pub(crate) const TOP: usize = 15;
const MAX_ACTS: usize = 200;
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

/// Counts of the most frequent keys. When it is full, the rarer half is forgotten.
struct Tally<K> {
    counts: HashMap<K, u64>,
    has_forgotten: bool,
}

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self {
            counts: HashMap::default(),
            has_forgotten: false,
        }
    }
}

impl<K: Clone + Hash + Ord> Tally<K> {
    fn add(&mut self, key: K, count: u64) {
        if self.counts.len() >= MAX_KEYS {
            let median = *self
                .counts
                .values()
                .copied()
                .collect::<Vec<_>>()
                .select_nth_unstable(MAX_KEYS / 2)
                .1;
            self.counts.retain(|_, count| *count > median);
            self.has_forgotten = true;
        }
        *self.counts.entry(key).or_default() += count;
    }

    fn top(&self) -> impl Iterator<Item = (K, u64)> {
        let mut all: Vec<_> = self.counts.iter().collect();
        all.sort_unstable_by(|a, b| (b.1, a.0).cmp(&(a.1, b.0)));
        all.into_iter()
            .take(TOP)
            .map(|(key, count)| (key.clone(), *count))
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Counted {
    pub(crate) name: String,
    pub(crate) count: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct Pairing {
    pub(crate) writer: String,
    pub(crate) holder: String,
    pub(crate) count: u64,
}

/// Changes to an object, or its deletion, with no conflict.
#[derive(Debug, Serialize)]
pub(crate) struct Uncontested {
    pub(crate) user: String,
    pub(crate) reason: Reason,
    pub(crate) object: String,
    pub(crate) count: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct Bucket {
    pub(crate) start: Timestamp,
    pub(crate) verdicts: BTreeMap<Verdict, u64>,
}

/// Something that a person did to a policy, an exception or a claim.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Act {
    pub(crate) time: Timestamp,
    pub(crate) user: String,
    pub(crate) reason: Reason,
    pub(crate) object: String,
    pub(crate) holder: String,
    pub(crate) detail: String,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Acts {
    pub(crate) count: usize,
    /// The oldest first.
    pub(crate) latest: BTreeSet<Act>,
}

impl Acts {
    fn add(&mut self, write: &Write, answer: &Answer) {
        if write.dry_run || write.is_refused() {
            return;
        }
        self.count += 1;
        self.latest.insert(Act {
            time: write.time,
            user: write.user.clone(),
            reason: answer.reason,
            object: write.object.clone(),
            holder: answer.holder.clone(),
            detail: answer.detail.clone(),
        });
        if self.latest.len() > MAX_ACTS {
            self.latest.pop_first();
        }
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    /// The records that count: one for each write.
    pub(crate) records: u64,
    /// The further records of those writes, from other policies and from retries.
    pub(crate) repeats: u64,
    pub(crate) damaged_lines: u64,
    pub(crate) first: Option<Timestamp>,
    pub(crate) last: Option<Timestamp>,
    /// Denials under Enforce, and under the other modes. Dry runs are in neither.
    pub(crate) refused: u64,
    pub(crate) would_refuse: u64,
    pub(crate) verdicts: BTreeMap<Verdict, u64>,
    pub(crate) reasons: BTreeMap<Reason, u64>,
    pub(crate) pairings: Vec<Pairing>,
    pub(crate) objects: Vec<Counted>,
    pub(crate) fields: Vec<Counted>,
    pub(crate) uncontested: Vec<Uncontested>,
    /// Whether there were so many names that the four lists' counts are lower bounds.
    pub(crate) approximate: bool,
    pub(crate) fights: Vec<Fight>,
    pub(crate) unlocks: Vec<Unlock>,
    /// Writes about unlocks for which there was no room.
    pub(crate) unlock_writes_left_out: u64,
    /// Offers and releases.
    pub(crate) hand_overs: Acts,
    pub(crate) policy_changes: Acts,
    pub(crate) exception_changes: Acts,
    pub(crate) bucket_seconds: i64,
    pub(crate) timeline: Vec<Bucket>,
    #[serde(flatten)]
    pub(crate) covered: Covered,
}

#[derive(Default)]
pub(crate) struct Summariser {
    writes: Writes,
    totals: Summary,
    pairings: Tally<(String, String)>,
    objects: Tally<String>,
    fields: Tally<String>,
    uncontested: Tally<(String, Reason, String)>,
    fights: Fights,
    unlocks: Unlocks,
    /// By the bucket's first second.
    timeline: BTreeMap<(i64, Verdict), u64>,
}

impl Summariser {
    /// For records in memory, where someone waits for a page. Fights need nothing of the rest, so they get a thread.
    pub(crate) fn of<'r>(records: impl Iterator<Item = &'r Record<'r>> + Clone + Send) -> Summary {
        let (mut summariser, mut fights, again) =
            (Self::default(), Fights::default(), records.clone());
        std::thread::scope(|scope| {
            scope.spawn(|| again.for_each(|record| fights.add(record)));
            records.for_each(|record| summariser.add_to_writes(record));
        });
        Self {
            fights,
            ..summariser
        }
        .finish(0)
    }

    /// How many of these writes `Enforce` would have refused.
    pub(crate) fn would_refuse<'r>(records: impl Iterator<Item = &'r Record<'r>>) -> u64 {
        let mut summariser = Self::default();
        records.for_each(|record| summariser.add_to_writes(record));
        summariser.finish(0).would_refuse
    }

    pub(crate) fn add(&mut self, record: &Record<'_>) {
        // A fight can be faster than a retry, so it has its own way to tell them apart.
        self.fights.add(record);
        self.add_to_writes(record);
    }

    fn add_to_writes(&mut self, record: &Record<'_>) {
        self.writes.add(record);
        while let Some(write) = self.writes.overflow() {
            self.count(&write);
        }
    }

    fn count(&mut self, write: &Write) {
        let Some(gravest) = write.gravest() else {
            return;
        };
        let totals = &mut self.totals;
        totals.records += write.count;
        totals.repeats += write.records - write.count;
        if gravest.verdict == Verdict::Deny && !write.dry_run {
            let count = if write.is_refused() {
                &mut totals.refused
            } else {
                &mut totals.would_refuse
            };
            *count += write.count;
        }
        *totals.verdicts.entry(gravest.verdict).or_default() += write.count;

        let mut is_contested = false;
        for (reason, answer) in write
            .answers
            .iter()
            .map(|answer| (answer.reason, answer))
            .collect::<BTreeMap<_, _>>()
        {
            *totals.reasons.entry(reason).or_default() += write.count;
            match reason {
                Reason::HandOverOffered | Reason::Released => totals.hand_overs.add(write, answer),
                Reason::PolicyChanged => totals.policy_changes.add(write, answer),
                Reason::ExceptionChanged => totals.exception_changes.add(write, answer),
                Reason::UnlockOpened
                | Reason::UnlockClosed
                | Reason::Suspended
                | Reason::Resumed => {}
                _ if is_uncontested(reason) => {
                    if !write.dry_run && !write.is_refused() {
                        self.uncontested.add(
                            (write.user.clone(), reason, write.object.clone()),
                            write.count,
                        );
                    }
                }
                _ => is_contested = true,
            }
        }
        if is_contested {
            self.pairings
                .add((gravest.party.clone(), gravest.holder.clone()), write.count);
            self.objects.add(write.object.clone(), write.count);
            write
                .held_fields()
                .into_iter()
                .for_each(|path| self.fields.add(path.clone(), write.count));
        }
        self.unlocks.add(write);
        self.add_to_timeline(write, gravest.verdict);
    }

    fn add_to_timeline(&mut self, write: &Write, verdict: Verdict) {
        let (totals, time) = (&mut self.totals, write.time);
        let (first, last) = (
            totals.first.unwrap_or(time).min(time),
            totals.last.unwrap_or(time).max(write.last),
        );
        (totals.first, totals.last) = (Some(first), Some(last));
        let span = last.as_second() - first.as_second();
        let mut widths = BUCKET_WIDTHS
            .into_iter()
            .chain((1..20).map(|doublings| (28 * 86_400) << doublings));
        let width = widths
            .find(|width| span / width < MAX_BUCKETS)
            .unwrap_or(i64::MAX);
        let start = |second: i64| second - second.rem_euclid(width);
        if std::mem::replace(&mut totals.bucket_seconds, width) != width {
            for ((second, verdict), count) in std::mem::take(&mut self.timeline) {
                *self.timeline.entry((start(second), verdict)).or_default() += count;
            }
        }
        *self
            .timeline
            .entry((start(time.as_second()), verdict))
            .or_default() += write.count;
    }

    pub(crate) fn finish(mut self, damaged_lines: u64) -> Summary {
        while let Some(write) = self.writes.oldest() {
            self.count(&write);
        }
        let counted = |tally: &Tally<String>| {
            tally
                .top()
                .map(|(name, count)| Counted { name, count })
                .collect()
        };
        let ends = self
            .timeline
            .keys()
            .next()
            .zip(self.timeline.keys().next_back());
        let width = usize::try_from(self.totals.bucket_seconds)
            .unwrap_or(1)
            .max(1);
        let bucket = |second: i64| {
            let counts = self
                .timeline
                .range((second, Verdict::Allow)..=(second, Verdict::Deny));
            Some(Bucket {
                start: Timestamp::from_second(second).ok()?,
                verdicts: counts
                    .map(|((_, verdict), count)| (*verdict, *count))
                    .collect(),
            })
        };
        Summary {
            damaged_lines,
            pairings: self
                .pairings
                .top()
                .map(|((writer, holder), count)| Pairing {
                    writer,
                    holder,
                    count,
                })
                .collect(),
            objects: counted(&self.objects),
            fields: counted(&self.fields),
            approximate: self.pairings.has_forgotten
                || self.objects.has_forgotten
                || self.fields.has_forgotten
                || self.uncontested.has_forgotten,
            uncontested: self
                .uncontested
                .top()
                .map(|((user, reason, object), count)| Uncontested {
                    user,
                    reason,
                    object,
                    count,
                })
                .collect(),
            fights: self.fights.found(),
            unlock_writes_left_out: self.unlocks.left_out,
            unlocks: self.unlocks.found(Timestamp::now()),
            timeline: ends
                .into_iter()
                .flat_map(|(first, last)| (first.0..=last.0).step_by(width))
                .filter_map(bucket)
                .collect(),
            ..self.totals
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_tally_keeps_what_is_frequent() {
        let mut tally = Tally::default();
        for key in 1..=3 * MAX_KEYS {
            tally.add(key, 1);
            tally.add(0, 1);
        }
        assert!(tally.counts.len() <= MAX_KEYS && tally.has_forgotten);
        assert_eq!(tally.top().next(), Some((0, 3 * MAX_KEYS as u64)));
    }
}
