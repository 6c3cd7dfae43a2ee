//! Where a replica's records go.

use std::borrow::Cow;

use crate::records::store::Queue;
use crate::records::{Record, Sink};

pub(crate) struct Recorder {
    pub(super) log: Sink,
    /// Present under `--register`.
    pub(super) history: Option<Queue>,
    pub(super) cluster_name: Option<String>,
}

impl Recorder {
    /// Queues the record, and gives its line.
    pub(super) fn keep(&self, record: Record<'_>) -> String {
        let record = Record {
            cluster: self.cluster_name.as_deref().map(Cow::Borrowed),
            ..record
        };
        let line = record.to_line();
        self.log.send(line.as_bytes());
        if let Some(history) = &self.history {
            history.add(&record, &line);
        }
        line
    }
}
