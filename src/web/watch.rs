//! Keeping what is known of each cluster up to date. While no page is open, nothing is asked.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use kube::api::DynamicObject;
use tokio::runtime::Handle;

use super::inventory::Inventory;
use super::records::MAX_RECORDS;
use super::site::Site;
use super::state::State;
use crate::commands::doctor::command as doctor;
use crate::commands::scan::survey::survey;
use crate::commands::shared::fleet::Remote;
use crate::commands::shared::kube::PolicyFlag;
use crate::commands::shared::output::explain;
use crate::k8s::collection::Collection;
use crate::policy::{OwnershipException, Unlock};

const HISTORY_EVERY: Duration = Duration::from_secs(2);
const STATUS_EVERY: Duration = Duration::from_secs(10);
const CHECKS_EVERY: Duration = Duration::from_mins(2);
/// A scan lists every object, so it is rare.
const SCAN_EVERY: Duration = Duration::from_mins(10);
const RETRY_AFTER: Duration = Duration::from_secs(15);

/// Each task has a thread, so that a slow cluster or a long scan holds up nothing else.
pub(super) fn start(state: &Arc<State>) -> io::Result<()> {
    for position in 0..state.sites.len() {
        for task in [Task::History, Task::Status, Task::Scan] {
            let (state, runtime) = (Arc::clone(state), Handle::current());
            std::thread::Builder::new().spawn(move || {
                if let Some(site) = state.sites.get(position) {
                    runtime.block_on(
                        Watcher {
                            state: &state,
                            site,
                        }
                        .run(task),
                    );
                }
            })?;
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Task {
    History,
    Status,
    Scan,
}

struct Watcher<'s> {
    state: &'s State,
    site: &'s Site,
}

impl Watcher<'_> {
    async fn run(&self, task: Task) {
        match task {
            Task::History => self.follow_history().await,
            Task::Status => self.follow_status().await,
            Task::Scan => self.scan_now_and_then().await,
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
        let (mut remote, mut last_seen) = (Remote::new(self.site.member.clone()), None);
        let (label, limit) = (
            self.state.label(self.site),
            MAX_RECORDS / self.state.sites.len().max(1),
        );
        loop {
            let (result, now) = (
                remote.refresh().await.map_err(|error| explain(&error)),
                Timestamp::now(),
            );
            let (history, length) = (
                &remote.history,
                if result.is_ok() {
                    HISTORY_EVERY
                } else {
                    RETRY_AFTER
                },
            );
            let versions = history
                .pages
                .iter()
                .map(|page| page.version.clone())
                .collect::<Vec<_>>();
            let seen = Some((result.clone(), versions, history.serving(now)));
            if last_seen != seen {
                last_seen = seen;
                let earlier = self
                    .site
                    .with(|known| known.records.value.clone())
                    .unwrap_or_default();
                let records = result.map(|()| {
                    earlier.updated(
                        history,
                        Some(label).filter(|label| !label.is_empty()),
                        limit,
                        now,
                    )
                });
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

    async fn follow_status_while_connected(&self) -> Result<std::convert::Infallible> {
        let (client, namespace) = self.site.member.connect().await?;
        let (mut examined, mut last_seen) = (None::<(Instant, usize)>, None);
        loop {
            client.list_core_api_versions().await?;
            let suspension = doctor::suspension(&client, &namespace).await;
            let only = self.site.namespace.as_deref();
            let unlocks = list(Collection::of::<Unlock>(&client, only)).await;
            let exceptions = list(Collection::of::<OwnershipException>(&client, only)).await;
            let seen = Some((
                suspension.as_ref().map(|one| one.result.message.clone()),
                unlocks.clone(),
                exceptions.clone(),
            ));
            if last_seen != seen {
                last_seen = seen;
                self.state.change(self.site, |known| {
                    (known.client, known.suspension) =
                        (Some(client.clone()), suspension.map(Arc::new));
                    known.unlocks.set(unlocks);
                    known.exceptions.set(exceptions);
                });
            }
            let serving = self
                .site
                .with(|known| known.history.serving(Timestamp::now()));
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
            // A changed policy changes what is guarded, and in which mode.
            let last_change = || {
                self.site
                    .with(|known| known.records.value.as_ref()?.last_policy_change)
            };
            let (started, seen, result) = (Timestamp::now(), last_change(), self.scan().await);
            let length = if result.is_ok() {
                SCAN_EVERY
            } else {
                4 * RETRY_AFTER
            };
            self.state.change(self.site, |known| {
                known.inventory.set(result.map_err(|error| explain(&error)));
            });
            self.pause(length, || {
                last_change().is_some_and(|change| Some(change) != seen && change > started)
            })
            .await;
        }
    }

    async fn scan(&self) -> Result<Inventory> {
        let (started, namespace) = (Timestamp::now(), self.site.namespace.as_deref());
        let mut kube = self.site.member.kube.clone();
        kube.namespace.clone_from(&self.site.namespace);
        let cluster = kube.cluster().await?;
        let policies = PolicyFlag::default().load(Some(&cluster)).await?;
        let kinds = cluster
            .guardable(namespace.is_some(), &policies)
            .collect::<Vec<_>>();
        let progress = |step| {
            if self.site.with(|known| known.inventory.value.is_none()) {
                self.state.change(self.site, |known| known.progress = step);
            }
        };
        Ok(Inventory::new(
            survey(&cluster, &policies, &kinds, namespace, true, &progress).await?,
            &policies,
            started,
        ))
    }
}

async fn list(objects: Collection) -> Result<Vec<DynamicObject>, String> {
    objects
        .list_if_served()
        .await
        .map(Option::unwrap_or_default)
        .map_err(|error| explain(&error.into()))
}
