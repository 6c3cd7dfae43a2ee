//! Totals over any number of records, in a fixed amount of memory.

mod summariser;
mod tally;
mod timeline;
mod totals;

pub(crate) use summariser::Summariser;
pub(crate) use tally::TOP;
pub(crate) use totals::{Act, Acts, Bucket, Counted, Pairing, Summary, Uncontested};
