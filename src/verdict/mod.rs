//! The decision: a review, policies and a time go in, and a verdict comes out. Nothing here does
//! I/O or reads a clock, and the server and every command share it.

mod answer;
mod break_glass;
mod conflicts;
pub(crate) mod control_plane;
mod decision;
mod judge;
pub(crate) mod message;
mod repair;
mod review;
mod rules;
mod scale;
#[cfg(test)]
mod tests;

pub(crate) use answer::{Answer, Route};
pub(crate) use break_glass::MAX_UNLOCK;
pub(crate) use decision::{Decision, MAX_LISTED_FIELDS, Reason, Verdict};
pub(crate) use judge::{Context, judge, matching_rules, needs_parent};
pub(crate) use review::{Operation, Review, ReviewError};
pub(crate) use scale::Parent;
