//! What a policy lacks to let the recorded controllers through: `tenure audit --suggest`.

mod additions;
mod comments;
mod draft;
mod guards;
mod paths;
mod refusals;
mod rules;
mod seen;
mod suggestion;
#[cfg(test)]
mod tests;

pub(crate) use additions::additions;
pub(crate) use comments::Comments;
pub(crate) use refusals::Refusals;
pub(crate) use suggestion::{Suggestion, suggest};
