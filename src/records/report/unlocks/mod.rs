//! Each unlock's story: who opened it, why, for how long, and what was written under it.

mod gathering;
mod story;
#[cfg(test)]
mod tests;

pub(crate) use gathering::UnlockLog;
pub(crate) use story::{
    EditOutcome, RecordedEdit, RepeatedEdit, UnlockScope, UnlockState, UnlockStep, UnlockStory,
};
