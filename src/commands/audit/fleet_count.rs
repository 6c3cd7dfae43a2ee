//! Counting clusters' histories, one on each core.

use std::num::NonZero;
use std::sync::{Mutex, PoisonError};
use std::thread;

use jiff::Timestamp;

use super::counter::{Counted, Counter};
use super::filter::Filter;
use super::reading::Reading;
use crate::records::Record;
use crate::records::report::coverage::Coverage;
use crate::records::store::{History, in_order};

pub(super) struct Cluster<'c> {
    pub(super) name: &'c str,
    /// What tells it from the others, if there are any.
    pub(super) label: Option<&'c str>,
    pub(super) history: &'c History,
}

/// What one history held, beside what was counted.
#[derive(Default)]
struct Contents {
    coverage: Coverage,
    records: u64,
    unknown_records: u64,
    problems: Vec<String>,
}

impl Cluster<'_> {
    /// It reads every page, since a fight or an unlock may have begun before the chosen time.
    fn count<'f>(&self, filter: &'f Filter) -> (Counted<'f>, Contents) {
        let mut counter = Counter::new(filter);
        let mut contents = Contents::default();
        let pages = self.history.since(Timestamp::MIN).map(|page| ((), page));
        for ((), line) in in_order(pages) {
            match line.as_deref().map(serde_json::from_slice::<Record<'_>>) {
                Ok(Ok(mut record)) => {
                    contents.records += 1;
                    contents.coverage.see(&record, self.label);
                    record.cluster = record.cluster.or(self.label.map(Into::into));
                    counter.add(&record);
                }
                Ok(Err(_)) => contents.unknown_records += 1,
                Err(damage) => {
                    let problem = format!("cannot read {}: {damage}", self.name);
                    contents.problems.push(problem);
                }
            }
        }
        (counter.into_counted(), contents)
    }
}

pub(super) fn count(clusters: Vec<Cluster<'_>>, reading: &mut Reading<'_>) {
    let filter = reading.filter;
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let waiting = Mutex::new(clusters);
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).pop();
    thread::scope(|scope| {
        let (sender, results) = std::sync::mpsc::sync_channel(1);
        for sender in std::iter::repeat_n(sender, cores) {
            scope.spawn(move || {
                while let Some(cluster) = next()
                    && sender.send(cluster.count(filter)).is_ok()
                {}
            });
        }
        for (counted, contents) in results {
            if let Some(counter) = reading.report.counter() {
                counter.absorb(counted);
            }
            reading.coverage.absorb(contents.coverage);
            reading.totals.records += contents.records;
            reading.note_unknown_records(contents.unknown_records);
            reading.unread.extend(contents.problems);
        }
    });
}
