//! What the commands work out. Values go in and come out; nothing here prints or reaches a cluster.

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
pub(crate) mod wording;

pub(crate) use coverage::Coverage;
pub(crate) use users::authenticated;
