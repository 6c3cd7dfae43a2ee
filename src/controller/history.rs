//! What the leader does with the history: keep it within its budget, and report the fights in it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, timeout};

use super::Replica;
use crate::fields::text::{clipped, printable};
use crate::k8s::catalog::Catalog;
use crate::records::store::{History, HistoryStore, in_order, tidying};
use crate::records::{Fight, Fights, Record, Unfolder};

const INTERVAL: Duration = Duration::from_secs(20);
const TIMEOUT: Duration = Duration::from_mins(2);
/// Long enough for a slow fight to show.
const SEARCHED: SignedDuration = SignedDuration::from_hours(14 * 24);
/// A search takes at most this fraction of a core's time, however full the history is.
const SEARCH_PAUSE: u32 = 100;
/// The API server keeps an Event for an hour.
const REPORT_AGAIN: Duration = Duration::from_hours(1);
const MAX_EVENTS_A_ROUND: usize = 20;

struct Keeper {
    client: Client,
    store: HistoryStore,
    replica: Arc<dyn Replica>,
    history: Arc<History>,
    next_search: Instant,
    /// When each fight last got an Event, by object and field.
    reported: HashMap<(String, String), Instant>,
}

/// Only the leader reports these, so a replica that stops leading must not go on showing them.
impl Drop for Keeper {
    fn drop(&mut self) {
        self.replica.set_fights(0);
        self.replica.set_history_bytes(0);
        self.replica.set_failing("historyBudget", false);
    }
}

pub(super) async fn keep(client: Client, namespace: String, replica: Arc<dyn Replica>) {
    let mut keeper = Keeper {
        store: HistoryStore::within(&client, &namespace),
        client,
        replica,
        history: Arc::default(),
        next_search: Instant::now(),
        reported: HashMap::new(),
    };
    let mut was_failing = false;
    loop {
        // After an outage, this lets every replica show that it is alive before its pages look
        // abandoned.
        sleep(INTERVAL).await;
        let result = timeout(TIMEOUT, keeper.round())
            .await
            .context("the API server did not answer")
            .flatten();
        keeper.replica.set_failing("historyBudget", result.is_err());
        if !was_failing && let Err(error) = &result {
            tracing::error!(
                error = format!("{error:#}"),
                "cannot look after the history"
            );
        }
        was_failing = result.is_err();
    }
}

impl Keeper {
    async fn round(&mut self) -> Result<()> {
        self.history = Arc::new(self.store.read_again(&self.history).await?);
        self.replica.set_history_bytes(self.history.weight());
        let tidied = self.tidy().await;
        let reported = self.report_fights().await;
        tidied.and(reported)
    }

    async fn tidy(&self) -> Result<()> {
        let history = Arc::clone(&self.history);
        let steps = spawn_blocking(move || tidying(&history, Timestamp::now())).await??;
        for step in steps {
            if let Some(page) = &step.write {
                self.store.write(page).await?;
            }
            for (name, version) in &step.delete {
                self.store.delete(name, version).await?;
            }
        }
        Ok(())
    }

    async fn report_fights(&mut self) -> Result<()> {
        let started = Instant::now();
        if started < self.next_search {
            return Ok(());
        }
        let history = Arc::clone(&self.history);
        let fights = spawn_blocking(move || fights_going_on(&history, Timestamp::now())).await?;
        self.next_search = started + started.elapsed() * SEARCH_PAUSE;
        self.replica.set_fights(fights.len());
        self.create_events(&fights).await
    }

    async fn create_events(&mut self, fights: &[Fight]) -> Result<()> {
        self.reported
            .retain(|_, sent| sent.elapsed() < REPORT_AGAIN);
        let unreported: Vec<_> = fights
            .iter()
            .filter(|fight| !self.reported.contains_key(&key_of(fight)))
            .collect();
        if unreported.is_empty() {
            return Ok(());
        }
        // A record names a resource, and an Event a kind.
        let catalog = Catalog::discover(&self.client).await?;
        for fight in unreported.into_iter().take(MAX_EVENTS_A_ROUND) {
            self.reported.insert(key_of(fight), Instant::now());
            let event = event(fight, &catalog);
            let namespace = event
                .involved_object
                .namespace
                .as_deref()
                .unwrap_or("default");
            let events = Api::<Event>::namespaced(self.client.clone(), namespace);
            // Its namespace may be gone by now.
            if let Err(error) = events.create(&PostParams::default(), &event).await {
                tracing::warn!(%error, "cannot create an Event");
            }
        }
        Ok(())
    }
}

fn key_of(fight: &Fight) -> (String, String) {
    (fight.object.clone(), fight.over.clone())
}

fn fights_going_on(history: &History, now: Timestamp) -> Vec<Fight> {
    let pages = history.since(now.saturating_sub(SEARCHED).unwrap_or(now));
    let mut fights = Fights::default();
    let mut unfolder = Unfolder::default();
    for ((), line) in in_order(pages.map(|page| ((), page))) {
        if let Ok(line) = line
            && let Ok(record) = serde_json::from_slice::<Record<'_>>(&line)
            && record.went_through()
        {
            for timed in unfolder.unfold(&record) {
                fights.add(&timed);
            }
        }
    }
    fights
        .found()
        .into_iter()
        .filter(|fight| fight.goes_on(now))
        .collect()
}

fn event(fight: &Fight, catalog: &Catalog) -> Event {
    let Fight {
        rounds,
        over,
        reversals,
        first,
        ..
    } = fight;
    let target = rounds.first().map(|round| round.object.clone());
    let target = target.unwrap_or_default();
    let served = catalog
        .resolve(&target.resource_name())
        .map(|served| &served.resource);
    let message = format!(
        "{} have reversed each other {reversals} times on {over} since {first:.0}",
        fight.between()
    );
    let now = Some(Time(Timestamp::now()));
    Event {
        metadata: ObjectMeta {
            generate_name: Some("tenure.".to_owned()),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: served.map(|served| served.api_version.clone()),
            kind: served.map(|served| served.kind.clone()),
            namespace: non_empty(&target.namespace),
            name: non_empty(&target.name),
            ..ObjectReference::default()
        },
        type_: Some("Warning".to_owned()),
        reason: Some("Fight".to_owned()),
        message: non_empty(&clipped(&printable(&message), 1000)),
        source: Some(EventSource {
            component: Some("tenure".to_owned()),
            host: None,
        }),
        reporting_component: Some("tenure".to_owned()),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    }
}

fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
