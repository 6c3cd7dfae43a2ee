//! The rules, each of which reads the facts and gives a finding.

pub(crate) mod cascade;
pub(crate) mod chain;
pub(crate) mod conflicts;
pub(crate) mod container;
pub(crate) mod definitions;
pub(crate) mod deletions;
pub(crate) mod inventories;
pub(crate) mod limit;
pub(crate) mod marks;
pub(crate) mod moves;
pub(crate) mod own_resources;
pub(crate) mod policy_writes;
pub(crate) mod recreation;
pub(crate) mod relabel;
pub(crate) mod replicas;
pub(crate) mod request;
pub(crate) mod sharing;
pub(crate) mod sources;
pub(crate) mod too_large;
pub(crate) mod trail;
pub(crate) mod undeclared;
pub(crate) mod uninstall;
pub(crate) mod unlocks;
