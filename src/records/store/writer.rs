//! One replica's writes to the history: its records, and that it is serving.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};
use tokio_util::sync::CancellationToken;

use super::config_maps::HistoryStore;
use super::page::{BUDGET, Header, Page, Serving};
use super::queue::{Batch, Queue};

const INTERVAL: Duration = Duration::from_secs(5);
/// With no records to write, a replica still says that it is serving at every fourth turn.
const HEARTBEAT: Duration = Duration::from_secs(18);
const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct HistoryWriter {
    store: HistoryStore,
    queue: Queue,
    /// Names this process's pages. A container that restarts keeps its pod's name, so that would
    /// not do.
    replica: String,
    since: Timestamp,
    /// The open page's number.
    number: u64,
    /// Whether the budget was found to have room for the open page.
    has_room: bool,
    has_a_heartbeat: bool,
    /// Taken from the queue, and not stored yet.
    unwritten: Option<Batch>,
    last_write: Option<Instant>,
}

impl HistoryWriter {
    /// For a replica that has just begun to serve.
    pub(crate) fn new(store: HistoryStore, queue: Queue) -> Self {
        Self {
            store,
            queue,
            replica: format!("{:012x}", fastrand::u64(..1 << 48)),
            since: Timestamp::now(),
            number: 1,
            has_room: false,
            has_a_heartbeat: false,
            unwritten: None,
            last_write: None,
        }
    }

    /// Writes until `stop`, and then all that is left. `report` hears how each turn but the last
    /// went.
    pub(crate) async fn run(
        mut self,
        stop: CancellationToken,
        mut report: impl FnMut(&Result<()>),
    ) -> Result<()> {
        let mut turns = interval(INTERVAL);
        turns.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while stop.run_until_cancelled(turns.tick()).await.is_some() {
            let written = self.write_records(false).await;
            // If only the records are held up, the replica must not seem to be gone.
            let is_due = self
                .last_write
                .is_none_or(|last| last.elapsed() >= HEARTBEAT);
            let heartbeat = if is_due {
                self.write_heartbeat(false).await
            } else {
                Ok(())
            };
            report(&written.and(heartbeat));
        }
        while self.write_records(true).await? {}
        self.write_heartbeat(true).await
    }

    /// Says whether there was anything to write.
    async fn write_records(&mut self, must_close: bool) -> Result<bool> {
        // The queue has forgotten a closed batch, so no newer one may take its place.
        let is_replaceable = self
            .unwritten
            .as_ref()
            .is_none_or(|batch| batch.header.open);
        if is_replaceable && let Some(newer) = self.queue.take(Timestamp::now(), must_close) {
            self.unwritten = Some(newer);
        }
        let Some(batch) = self.unwritten.clone() else {
            return Ok(false);
        };
        if !self.has_room {
            self.check_the_budget().await?;
            self.check_the_quota().await?;
            self.has_room = true;
        }
        let name = format!("{}-{}", self.name(), self.number);
        let header = self.signed(batch.header.clone(), false);
        let is_closed = !header.open;
        let page = spawn_blocking(move || Page::new(name, header, &batch.text())).await??;
        self.write(&page).await?;
        self.unwritten = None;
        if is_closed {
            self.number += 1;
            self.has_room = false;
        }
        Ok(true)
    }

    /// A page of its own, with no records, so that an idle replica sends etcd next to nothing.
    async fn write_heartbeat(&mut self, stopped: bool) -> Result<()> {
        if !self.has_a_heartbeat {
            self.check_the_quota().await?;
            self.has_a_heartbeat = true;
        }
        let header = Header {
            from: Timestamp::now(),
            open: !stopped,
            ..Header::default()
        };
        let page = Page::new(self.name(), self.signed(header, stopped), b"")?;
        self.write(&page).await
    }

    /// The leader makes room long before this fails. It holds the budget when there is no leader.
    async fn check_the_budget(&self) -> Result<()> {
        let weight = in_time(self.store.weight()).await?;
        ensure!(
            weight < BUDGET,
            "it is full, and the leader has not made room yet"
        );
        Ok(())
    }

    async fn check_the_quota(&self) -> Result<()> {
        let is_short = in_time(self.store.is_short_of_quota()).await?;
        ensure!(
            !is_short,
            "a ResourceQuota leaves only the ConfigMaps that the ledger may need; raise it"
        );
        Ok(())
    }

    async fn write(&mut self, page: &Page) -> Result<()> {
        let started = Instant::now();
        in_time(self.store.write(page)).await?;
        self.last_write = Some(started);
        Ok(())
    }

    fn name(&self) -> String {
        format!("tenure-history-{}", self.replica)
    }

    fn signed(&self, header: Header, stopped: bool) -> Header {
        let until = Timestamp::now();
        let serving = vec![Serving {
            replica: self.replica.clone(),
            from: self.since,
            until,
            stopped,
        }];
        Header {
            until,
            serving,
            ..header
        }
    }
}

async fn in_time<T>(call: impl Future<Output = Result<T, kube::Error>>) -> Result<T> {
    let answer = timeout(TIMEOUT, call)
        .await
        .context("the API server did not answer")?;
    Ok(answer?)
}
