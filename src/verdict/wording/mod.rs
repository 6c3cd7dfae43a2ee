//! What a writer is told.

pub(crate) mod help;
pub(crate) mod message;
