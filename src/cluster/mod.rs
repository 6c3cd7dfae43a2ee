//! Reading from and writing to the API server.

pub(crate) mod authority;
mod client;
pub(crate) mod events;
pub(crate) mod files;
pub(crate) mod parent;
pub(crate) mod watch;

pub use client::connect;
