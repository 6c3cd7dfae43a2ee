//! Who holds an object and each of its fields. A field is held if the verdict contests a change to
//! it by a person who is no manager.

mod answers;
pub(crate) mod command;
mod held;
mod notes;
mod print;
mod reporting;
#[cfg(test)]
mod tests;
mod why;
mod yaml;

pub(crate) use answers::WriteOutcome;
pub(crate) use held::Held;
pub(crate) use reporting::{ObjectReport, report};
