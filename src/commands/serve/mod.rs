//! `tenure serve`

mod command;
mod config;
mod flags;

pub(crate) use flags::Serve;
