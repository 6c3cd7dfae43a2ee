//! The writes that unlock, lock, hand over, keep and release an object.

mod aftermath;
pub(crate) mod command;
pub(crate) mod edits;
mod hand_over;
mod holding;
mod keep;
mod lock;
mod release;
pub(crate) mod report;
pub(crate) mod selection;
pub(crate) mod steps;
#[cfg(test)]
mod tests;
mod unlock;
mod unlocked_sender;

use serde_json::Value;

use crate::policy::Target;
use crate::simulator::Policies;

pub(crate) use aftermath::aftermath;
pub(crate) use hand_over::NewHolder;
pub(crate) use holding::{Hold, NamedHolder};
pub(crate) use lock::{Locking, lock};
pub(crate) use release::Releasing;
pub(crate) use unlock::{NotHonoured, Unlocking, end_of_unlock};

/// What a command wants done to one object.
#[derive(Debug)]
pub(crate) struct Change {
    /// A merge patch.
    pub(crate) patch: Option<Value>,
    pub(crate) outcome: String,
    pub(crate) advice: Vec<String>,
}

impl Change {
    fn none(outcome: impl Into<String>) -> Self {
        Self {
            patch: None,
            outcome: outcome.into(),
            advice: Vec::new(),
        }
    }
}

/// How much an unlock or a lock is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Object,
    /// A Namespace and everything in it.
    WholeNamespace,
}

/// The namespace of the Unlocks for `target`. Those of a cluster-scoped object are in Tenure's.
pub(crate) fn namespace_of_unlocks<'a>(target: &'a Target<'_>, policies: &'a Policies) -> &'a str {
    target.home().unwrap_or(&policies.own_namespace)
}
