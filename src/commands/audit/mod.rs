//! `tenure audit`

mod clusters;
mod collected;
mod command;
pub(crate) mod counter;
mod filter;
mod fleet_count;
pub(crate) mod gaps;
pub(crate) mod patterns;
mod reading;
pub(crate) mod remedies;
mod reports;
mod suggest;
pub(crate) mod text;
pub(crate) mod unlocks;

pub(crate) use collected::Collected;
pub(crate) use command::Audit;
pub(crate) use filter::Filter;
pub(crate) use text::headline;
