//! Claims, presets and holders: who an object and each of its fields belong to.

mod charter;
mod claim;
pub mod config_sync;
mod declared;
mod holders;
mod manager;
mod mark;
mod object;
pub(crate) mod presets;

pub(crate) use charter::{Charter, PolicySet, Rule};
pub(crate) use claim::{Claim, Claims, Holder};
pub(crate) use declared::{Declared, LAST_APPLIED, Source, Unreadable};
pub(crate) use holders::Holders;
pub(crate) use manager::Manager;
pub(crate) use mark::{HAND_OVER_TO, Mark, Marking, OWN_ANNOTATIONS, Place, UNLOCK_REASON, UNLOCKED_UNTIL};
pub(crate) use object::{Entry, Object};
