//! The ledger's home: ConfigMaps in Tenure's namespace, which every replica watches and writes.

mod pages;
mod room;
mod shared;
mod snapshot;
mod state;
mod writer;

pub(crate) use pages::{LEDGER, page_number};
pub(crate) use shared::SharedLedger;
pub(crate) use snapshot::read;
