//! What `/mutate` changes in a write.

pub(crate) mod digests;
pub(crate) mod entries;
pub(crate) mod repair;
