//! What a writer is told.

pub(crate) mod action;
pub(crate) mod advice;
mod headline;
mod help;
pub(crate) mod message;
mod names;
pub(crate) mod warnings;
