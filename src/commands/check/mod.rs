//! `tenure check`: judging reviews offline, and finding mistakes in a valid policy.

pub(crate) mod command;
mod diagnostics;
mod kubectl;
mod lint;
mod paths;
mod reviews;
#[cfg(test)]
mod tests;

pub(crate) use kubectl::KUBECTL_NAMES;
