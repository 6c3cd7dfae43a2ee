//! `tenure ui`

mod advice;
mod command;
mod filters;
mod frame;
pub(crate) mod html;
mod inventory;
mod pages;
pub(crate) mod readiness;
mod records;
mod routes;
mod site;
mod state;
#[cfg(test)]
mod tests;
mod watch;

pub(crate) use command::Ui;
