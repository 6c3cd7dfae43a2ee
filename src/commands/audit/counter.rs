//! From records to a summary, in a fixed amount of memory.

use jiff::Timestamp;

use super::filter::Filter;
use crate::records::report::stories::{Gatherer, Stories};
use crate::records::report::summary::{Summariser, Summary};
use crate::records::{Record, RecordedWrite, Unfolder};

/// It takes every record, and applies the filter to the writes and stories that they make.
pub(crate) struct Counter<'a> {
    unfolder: Unfolder,
    gatherer: Gatherer,
    counted: Counted<'a>,
}

pub(super) struct Counted<'a> {
    filter: &'a Filter,
    summariser: Summariser,
    stories: Stories,
}

impl Counted<'_> {
    fn add(&mut self, write: &RecordedWrite) {
        if let Some(write) = self.filter.write(write) {
            self.summariser.add(&write);
        }
    }
}

impl<'a> Counter<'a> {
    pub(crate) fn new(filter: &'a Filter) -> Self {
        Self {
            unfolder: Unfolder::default(),
            gatherer: Gatherer::default(),
            counted: Counted {
                filter,
                summariser: Summariser::default(),
                stories: Stories::default(),
            },
        }
    }

    pub(crate) fn add(&mut self, record: &Record<'_>) {
        for timed in self.unfolder.unfold(record) {
            self.gatherer.add(timed, |write| self.counted.add(&write));
        }
    }

    /// For adding to another counter.
    pub(super) fn into_counted(self) -> Counted<'a> {
        let (mut counted, now) = (self.counted, Timestamp::now());
        let stories = self.gatherer.finish(now, |write| counted.add(&write));
        counted
            .stories
            .absorb(counted.filter.stories(&stories, now));
        counted
    }

    /// No write or story spans two clusters, so each can be counted apart.
    pub(super) fn absorb(&mut self, other: Counted<'_>) {
        self.counted.summariser.absorb(other.summariser);
        self.counted.stories.absorb(other.stories);
    }

    pub(crate) fn finish(self) -> Summary {
        let counted = self.into_counted();
        counted.summariser.finish(counted.stories)
    }
}
