//! One folder or file for each command, and in `shared` what several need.

pub(crate) mod approve;
pub(crate) mod audit;
pub(crate) mod check;
pub(crate) mod doctor;
pub(crate) mod install;
pub mod plan;
pub(crate) mod scan;
pub(crate) mod serve;
pub(crate) mod shared;
pub(crate) mod step_in;
pub(crate) mod suspend;
pub(crate) mod test;
pub(crate) mod who;
