//! Whether an installation works: what was read from the cluster in, a line for each check out.

mod certificate;
mod checks;
pub(crate) mod command;
mod contents;
mod diagnosis;
mod facts;
pub(crate) mod replicas;
mod rights;
pub(crate) mod rollout;
#[cfg(test)]
mod tests;

pub(crate) use diagnosis::{Health, HealthCheck};
