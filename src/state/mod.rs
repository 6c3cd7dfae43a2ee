//! What Tenure keeps and looks up in the cluster: the ledger, the suspension, Unlocks, exceptions
//! and sources.

pub(crate) mod contents;
pub(crate) mod exceptions;
pub(crate) mod inquiry;
pub(crate) mod inventories;
pub(crate) mod ledger;
pub(crate) mod lookups;
pub(crate) mod namespaces;
mod owners;
mod recent_answers;
pub(crate) mod suspension;
pub(crate) mod unlocks;
