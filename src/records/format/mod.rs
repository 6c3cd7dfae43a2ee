//! The audit record, and the lines that hold one.

pub(crate) mod line;
pub(crate) mod pieces;
pub(crate) mod record;
mod recording;
pub(crate) mod repeats;
pub(crate) mod wording;
