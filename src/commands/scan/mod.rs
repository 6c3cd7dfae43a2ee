//! `tenure scan`: who holds what across a cluster.

pub(crate) mod command;
mod drift;
mod forgotten;
mod patch;
mod report;
mod suggest;
pub(crate) mod survey;
mod tally;
mod text;
mod unguarded;

pub(crate) use drift::{Drift, Fate, includes};
pub(crate) use report::ScanReport;
pub(crate) use tally::Survey;
