//! What is known of a write before any rule is asked.

pub(crate) mod actor;
pub(crate) mod cascade;
pub(crate) mod changes;
pub(crate) mod clearance;
pub(crate) mod comparison;
pub(crate) mod context;
pub(crate) mod control_plane;
pub(crate) mod credit;
pub(crate) mod digest_key;
pub(crate) mod digests;
pub(crate) mod edges;
pub(crate) mod effort;
pub(crate) mod inside;
pub(crate) mod ledger;
pub(crate) mod listed;
pub(crate) mod lookup;
pub(crate) mod namespaces;
pub(crate) mod owner_references;
pub(crate) mod permit;
pub(crate) mod resolution;
pub(crate) mod review;
pub(crate) mod sources;
pub(crate) mod subresource;
pub(crate) mod tally;
pub(crate) mod uninstall;
pub(crate) mod write;
