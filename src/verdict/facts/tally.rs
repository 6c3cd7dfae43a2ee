//! How many objects a holder has deleted lately, for `deletions.limit`.
//!
//! Each replica keeps one note for each holder, however many objects that deletes, and the count is
//! the sum of those.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::fields::text::digest;

/// In seconds: the time that the limit is for.
const WINDOW: i64 = 10 * 60;
/// A reconciler may try again only once an hour.
const HELD_BACK_FOR: i64 = 70 * 60;
/// A refused reconciler tries again and again, and each try must not be a write to the ledger.
const RENEW_AFTER: i64 = 2 * 60;
/// More than any limit. While these are tried again they use the limit up, and so hold back all the
/// others.
const MAX_HELD_BACK: usize = 1024;

/// A short name for an object or a user.
pub(crate) fn id_of(key: &str) -> String {
    let mut id = digest(key);
    id.truncate(10);
    id
}

/// Stored data. Times are in seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Tally {
    pub(crate) policy: String,
    pub(crate) holder: String,
    /// Replicas write a note whole, so each has its own.
    pub(crate) replica: String,
    /// By id: when it was deleted, and how many objects went. One deletion stands for all that it took
    /// along.
    pub(crate) deleted: BTreeMap<String, (i64, usize)>,
    /// By id: when its deletion was last refused.
    pub(crate) held_back: BTreeMap<String, i64>,
}

impl Tally {
    pub(crate) fn new(policy: &str, holder: String) -> Self {
        Self {
            policy: policy.to_owned(),
            holder,
            ..Self::default()
        }
    }

    pub(crate) fn with_deletion(mut self, id: String, objects: usize, at: Timestamp) -> Self {
        self.deleted.insert(id, (at.as_second(), objects));
        self
    }

    pub(crate) fn with_refusal(mut self, id: String, at: Timestamp) -> Self {
        self.held_back.insert(id, at.as_second());
        self
    }

    pub(crate) fn has_deletions(&self) -> bool {
        !self.deleted.is_empty()
    }

    fn latest(&self) -> i64 {
        self.deleted
            .values()
            .map(|(at, _)| at)
            .chain(self.held_back.values())
            .copied()
            .max()
            .unwrap_or_default()
    }

    /// This, with what still counts of the replica's `earlier` note.
    pub(crate) fn after(&self, earlier: &Self) -> Self {
        let now = self.latest();
        let mut all = earlier.clone();
        all.deleted.retain(|_, (at, _)| now - *at <= WINDOW);
        all.held_back.retain(|_, at| now - *at <= HELD_BACK_FOR);
        all.absorb(self);
        all
    }

    fn absorb(&mut self, other: &Self) {
        for (id, deletion) in &other.deleted {
            let known = self.deleted.entry(id.clone()).or_default();
            *known = (*known).max(*deletion);
        }
        for (id, at) in &other.held_back {
            let known = self.held_back.entry(id.clone()).or_default();
            *known = (*known).max(*at);
        }
    }

    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        let now = now.as_second();
        self.deleted
            .values()
            .all(|(at, _)| now.saturating_sub(*at) > WINDOW)
            && self
                .held_back
                .values()
                .all(|at| now.saturating_sub(*at) > HELD_BACK_FOR)
    }
}

/// All replicas' notes about one holder under one policy.
#[derive(Debug, Default)]
pub(crate) struct Count {
    all: Tally,
    /// The time of each deletion, latest first, with the number of objects deleted since.
    deletions: Vec<(i64, usize)>,
    /// The time of each refusal of an object that has not been deleted since, latest first.
    refusals: Vec<i64>,
}

impl Count {
    pub(crate) fn of(tallies: &[Tally]) -> Self {
        let mut all = Tally::default();
        for tally in tallies {
            all.absorb(tally);
        }
        all.held_back.retain(|id, _| !all.deleted.contains_key(id));
        let mut deletions: Vec<_> = all.deleted.values().copied().collect();
        deletions.sort_unstable_by(|a, b| b.cmp(a));
        let mut total = 0_usize;
        for (_, objects) in &mut deletions {
            total = total.saturating_add(*objects);
            *objects = total;
        }
        let mut refusals: Vec<_> = all.held_back.values().copied().collect();
        refusals.sort_unstable_by(|a, b| b.cmp(a));
        Self {
            all,
            deletions,
            refusals,
        }
    }

    pub(crate) fn has_the_same_deletions(&self, other: &Self) -> bool {
        self.all.deleted == other.all.deleted
    }

    /// How many objects went with the deletion of `id`, if that is within the window.
    pub(crate) fn deleted_with(&self, id: &str, now: Timestamp) -> Option<usize> {
        let (at, objects) = self.all.deleted.get(id)?;
        (*at >= now.as_second() - WINDOW).then_some(*objects)
    }

    /// How many objects have gone within the window, other than with the deletion of `id`.
    pub(crate) fn deleted_beside(&self, id: &str, now: Timestamp) -> usize {
        let own = self.deleted_with(id, now).unwrap_or_default();
        self.deleted(now).saturating_sub(own)
    }

    pub(crate) fn deleted(&self, now: Timestamp) -> usize {
        let recent = self
            .deletions
            .partition_point(|(at, _)| *at >= now.as_second() - WINDOW);
        recent
            .checked_sub(1)
            .and_then(|last| self.deletions.get(last))
            .map_or(0, |(_, total)| *total)
    }

    /// How many objects it has tried to delete within the window, and was refused.
    pub(crate) fn refused(&self, now: Timestamp) -> usize {
        self.refused_since(now.as_second() - WINDOW)
    }

    fn refused_since(&self, time: i64) -> usize {
        self.refusals.partition_point(|at| *at >= time)
    }

    pub(crate) fn holds_back(&self, id: &str, now: Timestamp) -> bool {
        self.all
            .held_back
            .get(id)
            .is_some_and(|at| *at >= now.as_second() - HELD_BACK_FOR)
    }

    /// Whether a further refusal of `id` is worth a write to the ledger.
    pub(crate) fn would_note_a_refusal(&self, id: &str, now: Timestamp) -> bool {
        match self.all.held_back.get(id) {
            Some(at) => *at <= now.as_second() - RENEW_AFTER,
            None => self.refused_since(now.as_second() - HELD_BACK_FOR) < MAX_HELD_BACK,
        }
    }
}
