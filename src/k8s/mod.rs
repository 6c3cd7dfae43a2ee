//! Reaching the API server: a client, discovery, lists and watches.

#[cfg(feature = "webhook")]
pub(crate) mod calls;
#[cfg(feature = "webhook")]
pub(crate) mod catalog;
mod client;
#[cfg(feature = "webhook")]
pub(crate) mod collection;
#[cfg(feature = "webhook")]
pub(crate) mod deadline;
#[cfg(feature = "webhook")]
pub(crate) mod events;
#[cfg(feature = "webhook")]
pub(crate) mod memory;
#[cfg(feature = "webhook")]
pub(crate) mod tasks;
#[cfg(feature = "webhook")]
pub(crate) mod watch;

pub use client::connect;

/// Any error of the caller's own.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The field manager of everything that Tenure writes.
pub(crate) const FIELD_MANAGER: &str = "tenure";

/// Marks the ConfigMaps that hold the history. Its value is their format's version.
#[cfg(feature = "webhook")]
pub(crate) const HISTORY_LABEL: &str = "tenure.dev/history";

/// Whether the API server answered with this HTTP status.
pub(crate) fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

/// Waits before the next try of a write that lost a race. The jitter keeps rivals out of step.
pub(crate) async fn back_off(attempt: u32) {
    let millis = fastrand::u64(..=5 << attempt.min(6));
    tokio::time::sleep(std::time::Duration::from_millis(millis)).await;
}
