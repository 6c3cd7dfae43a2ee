//! What `/mutate` changes in a write.

pub(crate) mod entries;
pub(crate) mod fixups;
pub(crate) mod from_finding;
pub(crate) mod notes;
pub(crate) mod repair;
pub(crate) mod scale;
pub(crate) mod waiting_notes;
