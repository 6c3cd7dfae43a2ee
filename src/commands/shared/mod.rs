//! What several commands use: flags, input, output, and what is known of an object.

pub(crate) mod arguments;
mod coverage;
pub(crate) mod fleet;
pub(crate) mod input;
pub(crate) mod kube;
pub(crate) mod makers;
pub(crate) mod marks;
pub(crate) mod output;
pub(crate) mod proposal;
#[cfg(test)]
pub(crate) mod tests;
mod users;
pub(crate) mod waiting;
pub(crate) mod wording;

pub(crate) use coverage::PolicyCoverage;
pub(crate) use users::authenticated;
