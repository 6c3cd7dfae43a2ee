//! Policy tests: an object, some writes, and the verdicts expected, with no real cluster.

pub(crate) mod command;
mod format;
pub(crate) mod junit;
mod outcome;
mod play;
#[cfg(test)]
mod tests;

pub(crate) use format::Suite;
pub(crate) use outcome::CaseResult;
pub(crate) use play::play;
