//! Keeping what is known of each cluster up to date. While no page is open, nothing is asked.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::inventory::{ScanResult, ScannedNamespace};
use super::records::{HistoryReader, MAX_BYTES};
use super::site::Site;
use super::state::UiState;
use crate::commands::doctor::command as doctor;
use crate::commands::scan::survey::survey;
use crate::commands::shared::fleet::Remote;
use crate::commands::shared::kube::{Cluster, PolicyFlag};
use crate::commands::shared::output::explain;
use crate::k8s::collection::Collection;
use crate::ownership::config_sync::with_object;
use crate::policy::{OwnershipException, OwnershipPolicy, Unlock};

const HISTORY_EVERY: Duration = Duration::from_secs(2);
const STATUS_EVERY: Duration = Duration::from_secs(10);
const CHECKS_EVERY: Duration = Duration::from_mins(2);
/// A scan lists every object, so it is rare.
const SCAN_EVERY: Duration = Duration::from_mins(10);
const RETRY_AFTER: Duration = Duration::from_secs(15);

/// Each task has a thread, so that a slow cluster or a long scan holds up nothing else.
pub(super) fn start(state: &Arc<UiState>) -> io::Result<()> {
    for position in 0..state.sites.len() {
        for task in [WatchTask::History, WatchTask::Status, WatchTask::Scan] {
            let state = Arc::clone(state);
            let runtime = Handle::current();
            std::thread::Builder::new().spawn(move || {
                if let Some(site) = state.sites.get(position) {
                    let watcher = Watcher {
                        state: &state,
                        site,
                    };
                    runtime.block_on(watcher.run(task));
                }
            })?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum WatchTask {
    History,
    Status,
    Scan,
}

struct Watcher<'s> {
    state: &'s UiState,
    site: &'s Site,
}

impl Watcher<'_> {
    async fn run(&self, task: WatchTask) {
        match task {
            WatchTask::History => self.follow_history().await,
            WatchTask::Status => self.follow_status().await,
            WatchTask::Scan => self.scan_now_and_then().await,
        }
    }

    /// Waits that long or until `is_due`, and then for somebody to look.
    async fn pause(&self, length: Duration, is_due: impl Fn() -> bool) {
        let start = Instant::now();
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            if self.state.is_looked_at() && (start.elapsed() >= length || is_due()) {
                return;
            }
        }
    }

    async fn follow_history(&self) {
        let mut remote = Remote::new(self.site.member.clone());
        let mut last_seen = None;
        let cluster = Some(self.state.label(self.site)).filter(|label| !label.is_empty());
        let mut reader = HistoryReader::new(cluster, MAX_BYTES / self.state.sites.len().max(1));
        loop {
            let result = remote.refresh().await.map_err(|error| explain(&error));
            let now = self.state.now();
            let history = &remote.history;
            let length = if result.is_ok() {
                HISTORY_EVERY
            } else {
                RETRY_AFTER
            };
            let versions = history
                .pages
                .iter()
                .map(|page| page.version.clone())
                .collect::<Vec<_>>();
            let seen = Some((result.clone(), versions, history.serving(now)));
            if last_seen != seen {
                last_seen = seen;
                let records = result.map(|()| reader.read(history, now));
                self.state.change(self.site, |known| {
                    known.history = history.clone();
                    known.records.set(records);
                });
            }
            self.pause(length, || false).await;
        }
    }

    async fn follow_status(&self) {
        loop {
            let Err(error) = self.follow_status_while_connected().await;
            self.state.change(self.site, |known| {
                known.client = None;
                known.checks.set(Err(explain(&error)));
                known.unlocks.set(Err(explain(&error)));
                known.exceptions.set(Err(explain(&error)));
            });
            self.pause(RETRY_AFTER, || false).await;
        }
    }

    async fn follow_status_while_connected(&self) -> Result<Infallible> {
        let (client, namespace) = self.site.member.connect().await?;
        // When the checks last ran, and how many replicas were serving then.
        let mut examined: Option<(Instant, usize)> = None;
        let mut last_seen = None;
        loop {
            client.list_core_api_versions().await?;
            let suspension = doctor::suspension(&client, &namespace).await;
            let only = self.site.namespace.as_deref();
            let unlocks = list(Collection::of::<Unlock>(&client, only)).await;
            let exceptions = list(Collection::of::<OwnershipException>(&client, only)).await;
            let policies = list(Collection::of::<OwnershipPolicy>(&client, None)).await;
            let policies: Vec<_> = policies.iter().flatten().map(|one| json!(one)).collect();
            let seen = Some((
                policies.clone(),
                suspension
                    .as_ref()
                    .map(|check| check.result.message.clone()),
                unlocks.clone(),
                exceptions.clone(),
            ));
            if last_seen != seen {
                last_seen = seen;
                self.state.change(self.site, |known| {
                    known.client = Some(client.clone());
                    known.suspension = suspension.map(Arc::new);
                    known.policies = policies.into();
                    known.unlocks.set(unlocks);
                    known.exceptions.set(exceptions);
                });
            }
            let serving = self
                .site
                .with(|known| known.history.serving(self.state.now()));
            if examined.is_none_or(|(at, before)| at.elapsed() >= CHECKS_EVERY || before != serving)
            {
                let checks = doctor::examine(&client, &namespace).await;
                self.state
                    .change(self.site, |known| known.checks.set(Ok(checks)));
                examined = Some((Instant::now(), serving));
            }
            self.pause(STATUS_EVERY, || false).await;
        }
    }

    async fn scan_now_and_then(&self) {
        loop {
            let started = Timestamp::now();
            let result = self.scan().await;
            let length = if result.is_ok() {
                SCAN_EVERY
            } else {
                4 * RETRY_AFTER
            };
            self.state.change(self.site, |known| {
                known.inventory.set(result.map_err(|error| explain(&error)));
            });
            self.pause(length, || self.is_outdated(started)).await;
        }
    }

    /// Whether a scan has been asked for since `scanned`, or a policy has changed, and with it what
    /// is guarded.
    fn is_outdated(&self, scanned: Timestamp) -> bool {
        self.site.with(|known| {
            let mut changes = known
                .records
                .value
                .iter()
                .flat_map(|records| records.policy_changes(scanned));
            // If the cluster's clock is ahead, a change waits for its time.
            known.scan_asked > Some(scanned) || changes.any(|change| change.time < Timestamp::now())
        })
    }

    /// Only the first scan shows its progress. During later ones, the last result is shown.
    fn show_progress(&self, step: String) {
        if self.site.with(|known| known.inventory.value.is_none()) {
            self.state.change(self.site, |known| known.progress = step);
        }
    }

    async fn scan(&self) -> Result<ScanResult> {
        let started = Timestamp::now();
        let namespace = self.site.namespace.as_deref();
        let mut kube = self.site.member.kube.clone();
        kube.namespace.clone_from(&self.site.namespace);
        let cluster = kube.cluster().await?;
        let policies = PolicyFlag::default().load(Some(&cluster)).await?;
        let kinds = cluster
            .guardable(namespace.is_some(), &policies)
            .collect::<Vec<_>>();
        let progress = |step| self.show_progress(step);
        let report = survey(&cluster, &policies, &kinds, namespace, true, &progress).await?;
        Ok(ScanResult {
            namespaces: namespaces_of(&cluster).await.unwrap_or_default(),
            ..ScanResult::new(report, &policies, started)
        })
    }
}

async fn namespaces_of(cluster: &Cluster) -> Result<BTreeMap<String, ScannedNamespace>> {
    let mut found = BTreeMap::new();
    let note = async |namespace: Value| {
        found.extend(with_object(&namespace, |namespace| {
            Some((namespace.name.to_string(), ScannedNamespace::of(namespace)?))
        }));
        Ok(())
    };
    let namespaces = cluster.resolve("namespaces")?;
    cluster.for_each(namespaces, None, None, note).await?;
    Ok(found)
}

async fn list(objects: Collection) -> Result<Vec<DynamicObject>, String> {
    objects
        .list_if_served()
        .await
        .map(Option::unwrap_or_default)
        .map_err(|error| explain(&error.into()))
}
