//! The commands for people.

mod audit;
mod check;
mod plan;
mod scan;
mod step_in;
mod walkthrough;
mod who;
