//! The history: audit records, kept in ConfigMaps in Tenure's own namespace.
//!
//! Each replica queues its records and appends them to a page of its own, so replicas never
//! contend. The leader keeps all pages within a budget. Commands read the pages with the user's own
//! rights.

mod budget;
mod config_maps;
mod excess;
pub(crate) mod file;
mod history;
mod merge;
mod page;
mod queue;
mod share;
pub(crate) mod sink;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use budget::tidying;
pub(crate) use config_maps::HistoryStore;
pub(crate) use history::History;
pub(crate) use merge::in_order;
pub(crate) use page::Page;
pub(crate) use queue::Queue;
pub(crate) use writer::HistoryWriter;
