//! What a summary says. `--summary -o json` prints these types as they are.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use crate::records::report::coverage::Covered;
use crate::records::report::fights::Fight;
use crate::records::report::unlocks::UnlockStory;
use crate::records::{RecordedWrite, against, detail};
use crate::verdict::{Reason, Verdict};

const MAX_ACTS: usize = 200;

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
    pub(super) fn add(&mut self, write: &RecordedWrite, reason: Reason) {
        let record = write.answers().rfind(|record| record.reason == reason);
        let Some(record) = record.filter(|_| write.was_stored()) else {
            return;
        };
        let act = Act {
            time: write.time,
            user: record.user.to_string(),
            reason,
            object: record.place(),
            holder: against(record).to_owned(),
            detail: detail(record),
        };
        self.absorb(Self {
            count: 1,
            latest: [act].into(),
        });
    }

    fn absorb(&mut self, other: Self) {
        self.count += other.count;
        self.latest.extend(other.latest);
        while self.latest.len() > MAX_ACTS {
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
    pub(crate) unlocks: Vec<UnlockStory>,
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

impl Summary {
    pub(super) fn acts_for(&mut self, reason: Reason) -> Option<&mut Acts> {
        match reason {
            Reason::HandOverOffered | Reason::Released => Some(&mut self.hand_overs),
            Reason::PolicyChanged => Some(&mut self.policy_changes),
            Reason::ExceptionChanged => Some(&mut self.exception_changes),
            _ => None,
        }
    }

    pub(super) fn add_totals(&mut self, other: Self) {
        self.records += other.records;
        self.repeats += other.repeats;
        self.refused += other.refused;
        self.would_refuse += other.would_refuse;
        for (verdict, count) in other.verdicts {
            *self.verdicts.entry(verdict).or_default() += count;
        }
        for (reason, count) in other.reasons {
            *self.reasons.entry(reason).or_default() += count;
        }
        self.hand_overs.absorb(other.hand_overs);
        self.policy_changes.absorb(other.policy_changes);
        self.exception_changes.absorb(other.exception_changes);
    }
}
