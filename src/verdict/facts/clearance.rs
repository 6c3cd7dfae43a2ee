//! A cascade goes whole or not at all. Its first deletion is judged for all of it, and leaves a note
//! so that the later ones are not judged again.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::tally::id_of;
use crate::ownership::Object;

/// So that the note fits on a page of the ledger.
pub(crate) const MAX_CLEARED: usize = 10_000;

/// Stored data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Clearance {
    pub(crate) policy: String,
    /// The first object's namespace, and its id.
    pub(crate) namespace: String,
    pub(crate) first: String,
    pub(crate) at: Timestamp,
    pub(crate) until: Timestamp,
    /// The ids of the objects that the limit has dealt with.
    pub(crate) counted: BTreeSet<String>,
    /// The ids of those that may go although they are protected.
    pub(crate) unprotected: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Clearances {
    all: Vec<Clearance>,
    /// Positions in `all`.
    by_id: HashMap<String, Vec<usize>>,
}

impl Clearances {
    pub(crate) fn of(all: Vec<Clearance>) -> Self {
        let mut by_id: HashMap<_, Vec<_>> = HashMap::new();
        for (position, clearance) in all.iter().enumerate() {
            for id in clearance.counted.union(&clearance.unprotected) {
                by_id.entry(id.clone()).or_default().push(position);
            }
        }
        Self { all, by_id }
    }

    /// Those that name `object`, each with whether it lifts the object's protection.
    pub(crate) fn for_object(
        &self,
        object: &Object<'_>,
        policy: &str,
        now: Timestamp,
    ) -> Vec<(&Clearance, bool)> {
        let mut found = Vec::new();
        if self.all.is_empty() {
            return found;
        }
        // An object that could not be read is listed by its name, which a later one may have too.
        let by_name = Object::unread(object.identity()).key();
        for (key, is_unique) in [(object.key(), true), (by_name, false)] {
            let id = id_of(&key);
            let positions = self.by_id.get(&id).into_iter().flatten();
            for clearance in positions.filter_map(|position| self.all.get(*position)) {
                let is_that_one = is_unique || object.created() <= Some(clearance.at);
                if is_that_one && clearance.policy == policy && now < clearance.until {
                    found.push((clearance, clearance.unprotected.contains(&id)));
                }
            }
        }
        found
    }
}
