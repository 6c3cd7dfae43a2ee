//! What Tenure knows about each tool. Every YAML file in this folder is one [`Tool`], and one
//! variant of [`Preset`](crate::policy::Preset); `build.rs` finds them.

mod condition;
mod finalizing;
mod kind;
mod scheme;
mod source;
mod template;
#[cfg(test)]
mod tests;
mod tool;

pub(crate) use finalizing::Teardown;
pub(crate) use kind::Kind;
pub(crate) use scheme::{ClaimScheme, Installation};
pub(crate) use source::{Inventory, Source};
pub(crate) use tool::{Allowance, Tool};
