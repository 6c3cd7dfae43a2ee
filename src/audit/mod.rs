//! Audit records: their format, where they are written, and how they are read again.

mod file;
mod record;
mod sink;

pub(crate) use file::RotatingFile;
pub(crate) use record::Record;
pub(crate) use sink::Sink;
