//! Putting records together into writes, fights and unlocks.
//!
//! This takes all records, before any filter. A filter then chooses among what comes out, and so
//! cannot change it.

use jiff::Timestamp;

use super::fights::{Fight, Fights};
use super::unfolding::TimedRecord;
use super::unlocks::{UnlockLog, UnlockStory};
use super::write::RecordedWrite;
use super::writes::Writes;

/// What takes many writes to tell.
#[derive(Default)]
pub(crate) struct Stories {
    pub(crate) fights: Vec<Fight>,
    pub(crate) unlocks: Vec<UnlockStory>,
    /// Writes about unlocks for which there was no room.
    pub(crate) left_out: u64,
}

impl Stories {
    /// Adds another cluster's. The fiercest fight and the oldest unlock come first.
    pub(crate) fn absorb(&mut self, other: Self) {
        self.fights.extend(other.fights);
        self.fights.sort_by(Fight::fiercest_first);
        self.unlocks.extend(other.unlocks);
        self.unlocks.sort_by_key(|story| story.first);
        self.left_out += other.left_out;
    }
}

#[derive(Default)]
pub(crate) struct Gatherer {
    writes: Writes,
    fights: Fights,
    unlocks: UnlockLog,
}

impl Gatherer {
    /// `complete` gets each write once no further record of it is expected.
    pub(crate) fn add(&mut self, timed: TimedRecord, mut complete: impl FnMut(RecordedWrite)) {
        // A fight can be faster than a retry, so it has its own way to tell them apart.
        self.fights.add(&timed);
        self.writes.add(timed);
        while let Some(write) = self.writes.overflow() {
            self.unlocks.add(&write);
            complete(write);
        }
    }

    pub(crate) fn finish(
        mut self,
        now: Timestamp,
        mut complete: impl FnMut(RecordedWrite),
    ) -> Stories {
        while let Some(write) = self.writes.oldest() {
            self.unlocks.add(&write);
            complete(write);
        }
        Stories {
            fights: self.fights.found(),
            left_out: self.unlocks.left_out,
            unlocks: self.unlocks.into_stories(now),
        }
    }
}
