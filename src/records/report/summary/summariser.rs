//! Adding records up.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::tally::RunningSummary;
use super::timeline::Timeline;
use super::totals::{Counted, Pairing, Summary, Uncontested};
use crate::records::Record;
use crate::records::format::record::is_uncontested;
use crate::records::report::fights::Fights;
use crate::records::report::unlocks::UnlockLog;
use crate::records::report::writes::{RecordedAnswer, RecordedWrite, Writes};
use crate::verdict::{Reason, Verdict};

#[derive(Default)]
pub(crate) struct Summariser {
    writes: Writes,
    totals: Summary,
    pairings: RunningSummary<(String, String)>,
    objects: RunningSummary<String>,
    fields: RunningSummary<String>,
    uncontested: RunningSummary<(String, Reason, String)>,
    fights: Fights,
    unlocks: UnlockLog,
    timeline: Timeline,
}

impl Summariser {
    /// For records in memory, where someone waits for a page. Fights need nothing of the rest, so
    /// they get a thread.
    pub(crate) fn of<'r>(records: impl Iterator<Item = &'r Record<'r>> + Clone + Send) -> Summary {
        let mut summariser = Self::default();
        let mut fights = Fights::default();
        let for_fights = records.clone();
        std::thread::scope(|scope| {
            scope.spawn(|| for_fights.for_each(|record| fights.add(record)));
            records.for_each(|record| summariser.add_to_writes(record));
        });
        summariser.fights = fights;
        summariser.finish(0)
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

    fn count(&mut self, write: &RecordedWrite) {
        let Some(gravest) = write.gravest() else {
            return;
        };
        self.count_verdict(write, gravest.verdict);
        let is_contested = self.count_reasons(write);
        if is_contested {
            self.count_conflict(write, gravest);
        }
        self.unlocks.add(write);
        self.timeline.add(write, gravest.verdict);
    }

    fn count_verdict(&mut self, write: &RecordedWrite, verdict: Verdict) {
        let totals = &mut self.totals;
        totals.records += write.count;
        totals.repeats += write.records - write.count;
        if verdict == Verdict::Deny && !write.dry_run {
            if write.is_refused() {
                totals.refused += write.count;
            } else {
                totals.would_refuse += write.count;
            }
        }
        *totals.verdicts.entry(verdict).or_default() += write.count;
    }

    /// Counts each of the write's reasons once, and says whether any is a conflict.
    fn count_reasons(&mut self, write: &RecordedWrite) -> bool {
        let totals = &mut self.totals;
        let by_reason: BTreeMap<_, _> = write
            .answers
            .iter()
            .map(|answer| (answer.reason, answer))
            .collect();
        let mut is_contested = false;
        for (reason, answer) in by_reason {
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
                        let key = (write.user.clone(), reason, write.object.clone());
                        self.uncontested.add(key, write.count);
                    }
                }
                _ => is_contested = true,
            }
        }
        is_contested
    }

    fn count_conflict(&mut self, write: &RecordedWrite, gravest: &RecordedAnswer) {
        let pairing = (gravest.party.clone(), gravest.holder.clone());
        self.pairings.add(pairing, write.count);
        self.objects.add(write.object.clone(), write.count);
        for path in write.held_fields() {
            self.fields.add(path.clone(), write.count);
        }
    }

    pub(crate) fn finish(mut self, damaged_lines: u64) -> Summary {
        while let Some(write) = self.writes.oldest() {
            self.count(&write);
        }
        Summary {
            damaged_lines,
            first: self.timeline.first,
            last: self.timeline.last,
            pairings: top_pairings(&self.pairings),
            objects: top_names(&self.objects),
            fields: top_names(&self.fields),
            uncontested: top_uncontested(&self.uncontested),
            approximate: self.pairings.has_forgotten
                || self.objects.has_forgotten
                || self.fields.has_forgotten
                || self.uncontested.has_forgotten,
            fights: self.fights.found(),
            unlock_writes_left_out: self.unlocks.left_out,
            unlocks: self.unlocks.into_stories(Timestamp::now()),
            bucket_seconds: self.timeline.bucket_seconds,
            timeline: self.timeline.buckets(),
            ..self.totals
        }
    }
}

fn top_names(tally: &RunningSummary<String>) -> Vec<Counted> {
    tally
        .top()
        .map(|(name, count)| Counted { name, count })
        .collect()
}

fn top_pairings(tally: &RunningSummary<(String, String)>) -> Vec<Pairing> {
    tally
        .top()
        .map(|((writer, holder), count)| Pairing {
            writer,
            holder,
            count,
        })
        .collect()
}

fn top_uncontested(tally: &RunningSummary<(String, Reason, String)>) -> Vec<Uncontested> {
    tally
        .top()
        .map(|((user, reason, object), count)| Uncontested {
            user,
            reason,
            object,
            count,
        })
        .collect()
}
