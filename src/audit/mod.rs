//! Audit records: their format, where they are written, and how they are read again.

mod fights;
mod file;
mod follow;
pub(crate) mod read;
mod record;
mod sink;
pub(crate) mod summary;

pub(crate) use fights::Fight;
pub(crate) use file::RotatingFile;
pub(crate) use follow::Follower;
pub(crate) use record::Record;
pub(crate) use sink::Sink;
