//! `tenure approve`: saying yes to one request, and listing those that wait.

mod command;
mod list;

pub(crate) use command::Approve;
