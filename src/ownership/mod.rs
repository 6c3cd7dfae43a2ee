//! Claims, presets and holders: who an object and each of its fields belong to.

mod claim;
pub mod config_sync;
mod declared;
pub(crate) mod disposable;
mod entry;
mod exceptions;
mod holders;
mod identity;
mod ignored;
pub(crate) mod inventory;
mod manager;
mod mark;
mod object;
mod policies;
mod policy_set;
mod protection;
pub(crate) mod release;
mod rule;
mod tools;

pub(crate) use claim::{Basis, Claim, Claims, Holder};
pub(crate) use declared::{CorruptAnnotation, Declared, LAST_APPLIED, Origin};
pub(crate) use entry::{Entry, MAX_UPDATE_ENTRIES, MERGED_ENTRY, NOTES_ROOT};
pub(crate) use exceptions::{Exception, Exceptions};
pub(crate) use holders::Holders;
pub(crate) use identity::Identity;
pub(crate) use ignored::Ignored;
pub(crate) use manager::Manager;
pub(crate) use mark::{DELETABLE, HAND_OVER_TO, Mark, OWN_ANNOTATIONS, Place};
pub(crate) use object::Object;
pub(crate) use policies::Policy;
pub(crate) use policy_set::PolicySet;
pub(crate) use protection::Protection;
pub(crate) use rule::{Author, Rule};
pub(crate) use tools::{
    Allowance, ClaimScheme, Installation, Inventory, Kind, Source, Teardown, Tool,
};
