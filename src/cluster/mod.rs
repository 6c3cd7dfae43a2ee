//! Reading from and writing to the API server as a well-behaved manager.
//!
//! - [`declare`] writes fields by server-side apply, with a policy for each conflict.
//! - [`merge`] merges metadata, CRDs and configuration, and says whether anything changed.
//! - [`desired`] builds whole objects and keeps them as built.

pub(crate) mod authority;
pub(crate) mod catalog;
mod client;
pub mod declare;
pub mod desired;
pub(crate) mod events;
pub(crate) mod files;
pub(crate) mod install;
pub(crate) mod manifests;
pub mod merge;
pub(crate) mod parent;
pub(crate) mod watch;

pub use client::connect;

/// Any error of the caller's own.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The field manager of everything that Tenure writes.
pub(crate) const FIELD_MANAGER: &str = "tenure";

/// Whether the API server answered with this HTTP status.
pub(crate) fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// Waits before the next try of a write that lost a race. The jitter keeps rivals out of step.
pub(crate) async fn back_off(attempt: u32) {
    tokio::time::sleep(std::time::Duration::from_millis(fastrand::u64(..=5 << attempt.min(6)))).await;
}
