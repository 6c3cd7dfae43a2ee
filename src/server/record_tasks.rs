//! The tasks that write a replica's records and report their loss, and how they end.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::Engine;
use crate::k8s::tasks::Vital;
use crate::records::Sink;
use crate::records::store::{HistoryStore, HistoryWriter, Queue};

/// How long a replica that is shutting down tries to store its last records. A pod has 30 seconds
/// in all.
const LAST_WRITE: Duration = Duration::from_secs(8);
const LAST_FLUSH: Duration = Duration::from_secs(3);

/// The history takes a replica to be serving from its first write, so this waits until it is ready.
pub(super) async fn write_history(
    store: HistoryStore,
    queue: Queue,
    engine: Arc<Engine>,
    stop: CancellationToken,
) -> Result<()> {
    let _vital = Vital("the writer of the history".to_owned());
    // A replica that runs outside the cluster is called whether it is ready or not.
    while engine.unready().is_some() && queue.is_empty() {
        if stop.is_cancelled() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let mut was_failing = false;
    let writing = HistoryWriter::new(store, queue).run(stop, |result| {
        engine
            .metrics
            .set_reload_failing("history", result.is_err());
        if let Err(error) = result
            && !was_failing
        {
            tracing::warn!(
                error = format!("{error:#}"),
                "cannot write the history; the records wait in memory"
            );
        }
        was_failing = result.is_err();
    });
    writing.await
}

pub(super) async fn report_losses(audit: Sink) {
    let mut reported = 0;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let (total, cause) = audit.losses();
        if total > reported {
            tracing::error!(
                count = total - reported,
                total,
                cause,
                "audit records were lost"
            );
            reported = total;
        }
    }
}

/// Waits for the last write of [`write_history`], once that has been told to stop.
pub(super) async fn finish_history(writing: JoinHandle<Result<()>>) {
    let written = tokio::time::timeout(LAST_WRITE, writing)
        .await
        .context("the API server did not answer");
    if let Err(error) = written.and_then(|ended| ended?) {
        tracing::error!(
            error = format!("{error:#}"),
            "the latest records may be missing from the history"
        );
    }
}

pub(super) fn flush_audit_log(log: &Sink) {
    let unwritten = log.flush(LAST_FLUSH);
    let (lost, cause) = log.losses();
    if lost + unwritten > 0 {
        tracing::error!(total = lost + unwritten, cause, "audit records were lost");
    }
}
