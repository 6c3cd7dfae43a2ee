//! The commands for people.

mod audit;
mod audit_input;
mod audit_suggest;
mod check;
mod files;
mod lint;
mod plan;
mod reach;
mod scan;
mod scan_deletions;
pub mod scan_patch;
mod step_in;
mod test;
mod walkthrough;
mod who;
mod who_agrees;
