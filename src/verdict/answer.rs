//! What Tenure answers to one call.

use super::decision::Decision;
use super::denial::{Cause, Denial};
use super::facts::ledger::{Amendment, Note};
use crate::fields::FieldPath;
use crate::fields::patch::Patch;
use crate::policy::Mode;

/// A validating webhook may not patch, so there are two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// Only patches, and always allows.
    Mutate,
    /// Only allows or denies.
    Validate,
}

#[derive(Debug, Default)]
pub(crate) struct Answer<'p> {
    pub(crate) denial: Option<Denial>,
    pub(crate) warnings: Vec<String>,
    pub(crate) patch: Patch,
    /// What to record. A write passes both routes, and each decision is recorded by one of them.
    pub(crate) decisions: Vec<Decision<'p>>,
    /// For a write to a policy, which is recorded.
    pub(crate) policy_change: Option<PolicyChange>,
    /// What the ledger must hold before the answer is given.
    pub(crate) amendments: Vec<Amendment>,
}

/// The mode of a policy before and after a write. It has none before it is made and after it is
/// deleted.
#[derive(Clone, Debug)]
pub(crate) struct PolicyChange {
    pub(crate) before: Option<Mode>,
    pub(crate) after: Option<Mode>,
    /// The keys that differ.
    pub(crate) keys: Vec<FieldPath>,
}

impl Answer<'_> {
    /// A deletion that cannot be counted must not be a way past the limit.
    pub(crate) fn without_the_count(&mut self, why: &str) {
        let is_counted = self.amendments.iter().any(Amendment::counts_a_deletion);
        if is_counted && self.decisions.iter().any(Decision::is_enforced) {
            let message =
                format!("Tenure cannot count this deletion against the limit: {why}; try again");
            self.denial = Some(Denial::new(message, Cause::LedgerFull));
            self.decisions.clear();
        }
    }

    /// The amendments could not be stored. Only an Unlock depends on that: it would seem open, and
    /// be void.
    pub(crate) fn without_the_ledger(&mut self, cause: Cause, why: &str) {
        let mut amendments = self.amendments.iter();
        if amendments.any(|amendment| matches!(amendment, Amendment::Add(Note::Grant(_)))) {
            let message = format!("Tenure cannot take note of this Unlock: {why}");
            self.denial = Some(Denial::new(message, cause));
            self.decisions.clear();
        }
    }
}
