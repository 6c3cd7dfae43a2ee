//! Reading logs, and adding their records up.

pub(crate) mod coverage;
pub(crate) mod facet;
pub(crate) mod fights;
pub(crate) mod follow;
pub(crate) mod logs;
pub(crate) mod read;
pub(crate) mod stories;
pub(crate) mod summary;
pub(crate) mod unfolding;
pub(crate) mod unjudged;
pub(crate) mod unlocks;
pub(crate) mod write;
mod writes;
