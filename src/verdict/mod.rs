//! The decision: a review, policies and a time go in, and a verdict comes out. Nothing here does
//! I/O or reads a clock, and the server and every command share it.

mod answer;
mod decision;
mod denial;
mod facts;
mod finding;
mod judge;
mod mutate;
mod patch;
mod reason;
mod routes;
mod rules;
#[cfg(test)]
pub(crate) mod tests;
mod validate;
mod wording;

pub(crate) use answer::{Answer, PolicyChange, Route};
pub(crate) use decision::{Decision, MAX_LISTED_FIELDS};
pub(crate) use denial::{Cause, Denial};
pub(crate) use facts::context::{Context, Suspended};
pub(crate) use facts::control_plane;
pub(crate) use facts::digest_key::DigestKey;
pub(crate) use facts::digests::{SHARED, is_tenures};
pub(crate) use facts::effort::{Effort, MAX_STEPS};
pub(crate) use facts::grants::{KEPT_EDITS, grant_key};
pub(crate) use facts::ledger::{Amendment, Ledger, Note, Section};
pub(crate) use facts::lookup::{
    AGGREGATE_TO_PARENTS, Fetched, Found, LookedUp, Lookup, Needs, Topic,
};
pub(crate) use facts::permit::{MAX_UNLOCK, open_for};
pub(crate) use facts::request::{Address, RefusedWrite, Request};
pub(crate) use facts::review::{Review, ReviewError, Verb};
pub(crate) use facts::scale_notes::ScaleNotes;
pub(crate) use facts::sources::{SourcesAnswers, inventory_of, with_its_lister};
pub(crate) use facts::subresource::look_up_parent;
pub(crate) use facts::tally::{Tally, id_of};
pub(crate) use finding::{Conflict, Finding, Move};
pub(crate) use reason::{Reason, Verdict};
pub(crate) use rules::deletions::cannot_be_undone;
pub(crate) use rules::moves::ended_disputes;
pub(crate) use rules::policy_writes::SEEN;
pub(crate) use wording::{advice, message};
