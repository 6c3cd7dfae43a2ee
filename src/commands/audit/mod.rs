//! `tenure audit`

mod clusters;
mod collected;
mod command;
mod filter;
pub(crate) mod gaps;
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
