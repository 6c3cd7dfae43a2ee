//! Adding writes up.

use super::tally::RunningSummary;
use super::timeline::Timeline;
use super::totals::{Counted, Pairing, Summary, Uncontested};
use crate::records::RecordedWrite;
use crate::records::report::facet::Facet;
use crate::records::report::stories::Stories;
use crate::verdict::Reason;

#[derive(Default)]
pub(crate) struct Summariser {
    totals: Summary,
    pairings: RunningSummary<(String, String)>,
    objects: RunningSummary<String>,
    fields: RunningSummary<String>,
    uncontested: RunningSummary<(String, Reason, String)>,
    timeline: Timeline,
}

impl Summariser {
    pub(crate) fn add(&mut self, write: &RecordedWrite) {
        let (totals, count) = (&mut self.totals, write.count);
        totals.records += count;
        totals.repeats += write.records().saturating_sub(count);
        if write.was_refused() {
            totals.refused += count;
        } else if write.would_be_refused() {
            totals.would_refuse += count;
        }
        for facet in write.facets() {
            self.count(facet, write);
        }
        self.timeline.add(write);
    }

    fn count(&mut self, facet: Facet<'_>, write: &RecordedWrite) {
        let (totals, count) = (&mut self.totals, write.count);
        match facet {
            Facet::Verdict(verdict) => *totals.verdicts.entry(verdict).or_default() += count,
            Facet::Reason(reason) => {
                *totals.reasons.entry(reason).or_default() += count;
                if let Some(acts) = totals.acts_for(reason) {
                    acts.add(write, reason);
                }
            }
            Facet::Pairing { writer, holder } => {
                self.pairings.add((writer.into(), holder.into()), count);
            }
            Facet::ContestedObject(object) => self.objects.add(object, count),
            Facet::ContestedField(path) => self.fields.add(path.into(), count),
            Facet::Uncontested {
                user,
                reason,
                object,
            } => self.uncontested.add((user.into(), reason, object), count),
            Facet::UseOfException(_) => {}
        }
    }

    /// Adds what was counted apart, such as another cluster.
    pub(crate) fn absorb(&mut self, other: Self) {
        self.totals.add_totals(other.totals);
        self.pairings.absorb(other.pairings);
        self.objects.absorb(other.objects);
        self.fields.absorb(other.fields);
        self.uncontested.absorb(other.uncontested);
        self.timeline.absorb(other.timeline);
    }

    pub(crate) fn finish(self, stories: Stories) -> Summary {
        Summary {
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
            fights: stories.fights,
            unlocks: stories.unlocks,
            unlock_writes_left_out: stories.left_out,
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
