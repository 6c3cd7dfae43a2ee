//! The ways to settle a conflict, which policies and the kit share.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What happens to a write that changes a field which someone else holds. Error refuses it, Defer
/// keeps the holder's value, and Override allows it. Share allows it too, and keeps it until the holder
/// sends a new value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ConflictPolicy {
    /// The change is refused.
    Error,
    /// The holder's value stays, and the rest of the write is accepted.
    Defer,
    /// The writer's value wins.
    Override,
    /// The last real change wins. Only a policy can tell which that is, so the kit takes this for `Defer`.
    Share,
}

impl ConflictPolicy {
    pub(crate) const MILDEST_FIRST: [Self; 4] =
        [Self::Override, Self::Share, Self::Defer, Self::Error];

    /// Its place in [`Self::MILDEST_FIRST`].
    pub(crate) fn strictness(self) -> usize {
        Self::MILDEST_FIRST
            .iter()
            .take_while(|milder| **milder != self)
            .count()
    }
}

impl fmt::Display for ConflictPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
