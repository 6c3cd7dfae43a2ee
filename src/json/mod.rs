//! JSON read in place. A review is scanned once; after that any subtree can be skipped, or
//! compared as bytes, without being decoded.

mod compare;
mod document;
mod repeats;
mod scan;
#[cfg(test)]
mod tests;
mod token;
mod value;

pub(crate) use compare::{Pair, changed_items, changed_members, same};
pub(crate) use document::Document;
pub(crate) use scan::JsonError;
pub(crate) use value::Json;
