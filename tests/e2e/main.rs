//! Tenure as its users meet it: the binary and the library, against a real API server.

#![allow(
    unreachable_pub,
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing
)]
#![allow(
    clippy::too_many_lines,
    reason = "a scenario or a table reads best whole"
)]

mod commands;
mod differential;
mod history;
mod incidents;
mod kit;
mod lab;
mod layers;
mod promises;
mod server;
mod system;
mod tools;
mod ui;
mod unattended;
mod verdicts;
