//! What one cluster's history says about the last week.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp, Unit};
use serde::Deserialize;

use crate::commands::doctor::Health;
use crate::policy::OwnershipExceptionSpec;
use crate::records::RecordedWrite;
use crate::records::report::coverage::{Covered, GapKind};
use crate::verdict::Reason;
use crate::web::readiness::TRIAL;
use crate::web::site::ClusterData;

#[derive(Default)]
pub(super) struct Week<'v> {
    pub(super) start: Timestamp,
    pub(super) now: Timestamp,
    pub(super) is_suspended: bool,
    /// Nothing if there is no history to go by.
    covered: Option<Covered>,
    policy_changes: HashMap<&'v str, Timestamp>,
    /// By namespace: when an exception was last made, changed or deleted there, or has ended.
    pub(super) exception_changes: HashMap<&'v str, Timestamp>,
    /// By namespace: when a controller last wrote there under an unlock.
    pub(super) unlocked_writes: HashMap<&'v str, Timestamp>,
    /// By namespace. A Namespace's own count there, and as cluster-scoped.
    pub(super) refusals: HashMap<&'v str, Vec<&'v RecordedWrite>>,
}

impl<'v> Week<'v> {
    pub(super) fn of(known: &'v ClusterData, now: Timestamp) -> Self {
        // On the hour, so that the links stay as they are.
        let start = now.checked_sub(TRIAL + SignedDuration::from_mins(30));
        let start = start
            .and_then(|start| start.round(Unit::Hour))
            .unwrap_or(now);
        let mut week = Self {
            start,
            now,
            is_suspended: known.suspension.is_some(),
            ..Self::default()
        };
        let Some(records) = &known.records.value else {
            return week;
        };
        // A Tenure that the API server cannot call records nothing, and leaves no gap.
        let is_failing = known.checks_with(Health::Failed).next().is_some();
        if known.records.problem.is_none() && !is_failing && !records.is_damaged {
            week.covered = Some(records.covered(Some(start), None));
        }
        for write in records.writes_since(Some(start)) {
            week.add(write);
        }
        week.add_ended_exceptions(known);
        week
    }

    /// The oldest write comes first.
    fn add(&mut self, write: &'v RecordedWrite) {
        let object = &write.gravest().object;
        if write.would_be_refused() {
            for namespace in BTreeSet::from([&object.namespace, object.home()]) {
                self.refusals.entry(namespace).or_default().push(write);
            }
        }
        for record in write.answers().filter(|_| write.was_stored()) {
            match record.reason {
                Reason::PolicyChanged => self.policy_changes.insert(&object.name, write.time),
                Reason::ExceptionChanged => {
                    self.exception_changes.insert(object.home(), write.time)
                }
                Reason::Unlocked if !record.is_by_a_person() => {
                    self.unlocked_writes.insert(object.home(), write.time)
                }
                _ => None,
            };
        }
    }

    /// An exception's end leaves no record.
    fn add_ended_exceptions(&mut self, known: &'v ClusterData) {
        for exception in known.exceptions.value.as_deref().into_iter().flatten() {
            if let Some(namespace) = &exception.metadata.namespace
                && let Some(spec) = exception.data.get("spec")
                && let Ok(spec) = OwnershipExceptionSpec::deserialize(spec)
                && let Some(until) = spec.until
                && until.0 <= self.now
            {
                let last = self.exception_changes.entry(namespace).or_default();
                *last = until.0.max(*last);
            }
        }
    }

    /// Since when no record is missing. Those that were dropped might have been refusals.
    pub(super) fn complete_from(&self) -> Option<Timestamp> {
        let covered = self.covered.as_ref()?;
        let start = covered.covers.first()?.from;
        let dropped = covered
            .gaps
            .iter()
            .filter(|gap| gap.kind == GapKind::Dropped);
        Some(dropped.filter_map(|gap| gap.until).fold(start, Ord::max))
    }

    pub(super) fn blind_since(&self, since: Timestamp) -> SignedDuration {
        let gaps = self.covered.iter().flat_map(|covered| &covered.gaps);
        let blind = gaps.filter(|gap| matches!(gap.kind, GapKind::NotServing | GapKind::Suspended));
        let lengths = blind.map(|gap| {
            let end = gap.until.unwrap_or(self.now).min(self.now);
            end.duration_since(gap.from.max(since))
        });
        lengths.filter(SignedDuration::is_positive).sum()
    }

    pub(super) fn last_change_of(&self, policy: &str) -> Option<Timestamp> {
        self.policy_changes.get(policy).copied()
    }
}
