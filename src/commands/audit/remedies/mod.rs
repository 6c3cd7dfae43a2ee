//! What a policy lacks to let the recorded controllers through: `tenure audit --suggest`.

mod draft;
mod paths;
mod refusals;
mod rules;
mod suggestion;
#[cfg(test)]
mod tests;

pub(crate) use refusals::Refusals;
pub(crate) use suggestion::{Suggestion, suggest};
