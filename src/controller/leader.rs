//! What the leading replica does: keep the certificates, the registration and the policies' status.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::FutureExt;
use jiff::Timestamp;
use kube::Client;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::certificates::SharedSecret;
use super::digest_key::SharedDigestKey;
use super::registration::{
    Endpoint, Inputs, LiveRegistration, Registrar, Screening, WrittenRegistration,
};
use super::status::{self, Registered};
use super::{Replica, exceptions, history, suspension, unlocks};
use crate::install::manifests::NAME;
use crate::k8s::tasks;
use crate::kit::leader::Candidate;
use crate::kit::lifecycle::StepMetrics;
use crate::state::exceptions::WatchedExceptions;
use crate::state::suspension::{Switch, WatchedSwitch};

/// A tick reads only watched state. It also gathers a burst of policy edits into one write.
const TICK: Duration = Duration::from_millis(500);
const LEASE_RENEWAL: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(8);
const RESIGN_TIMEOUT: Duration = Duration::from_secs(2);
/// How long every API server gets to see a new CA before that CA signs anything.
const TRUST_DELAY: Duration = Duration::from_secs(10);

/// Where the CA bundle comes from.
pub(crate) enum Trust {
    /// Tenure's own CA, in its Secret.
    SelfIssued,
    /// This file, for a certificate that someone else issues.
    File(PathBuf),
}

pub(crate) struct ControllerSettings {
    pub(crate) namespace: String,
    pub(crate) endpoint: Endpoint,
    pub(crate) trust: Trust,
    pub(crate) live: Arc<LiveRegistration>,
    pub(crate) switch: WatchedSwitch,
    pub(crate) exceptions: WatchedExceptions,
    /// Present if the policies are the cluster's objects, which have a status to keep.
    pub(crate) status_metrics: Option<StepMetrics>,
}

enum Bundle {
    Secret(Box<SharedSecret>),
    File(PathBuf),
}

struct Leader {
    client: Client,
    namespace: String,
    candidate: Candidate,
    live: Arc<LiveRegistration>,
    switch: WatchedSwitch,
    exceptions: WatchedExceptions,
    replica: Arc<dyn Replica>,
    bundle: Bundle,
    digest_key: SharedDigestKey,
    registrar: Registrar,
    /// The bundle that the registration holds, and since when.
    published: Option<(String, Instant)>,
    registered: watch::Sender<Registered>,
    status_metrics: Option<StepMetrics>,
    /// Present while this replica leads. Dropping it ends the tasks that go with that.
    tasks: Option<Vec<AbortOnDropHandle<()>>>,
    /// What last went wrong with each source, so that it is logged once.
    errors: BTreeMap<&'static str, String>,
}

/// Stands for the Lease, and leads while it is held, until `stop`. Every write has its own
/// precondition, so the Lease only keeps two releases from undoing each other during an upgrade.
pub(crate) async fn run_registration(
    client: Client,
    settings: ControllerSettings,
    replica: Arc<dyn Replica>,
    stop: CancellationToken,
) {
    let ControllerSettings {
        namespace,
        endpoint,
        trust,
        live,
        switch,
        exceptions,
        status_metrics,
    } = settings;
    let bundle = match trust {
        Trust::SelfIssued => {
            let hosts = endpoint.hosts(&namespace);
            let secret = SharedSecret::follow(&client, &namespace, hosts, Arc::clone(&replica));
            Bundle::Secret(Box::new(secret))
        }
        Trust::File(path) => Bundle::File(path),
    };
    let mut leader = Leader {
        candidate: Candidate::new(&client, &namespace, NAME),
        digest_key: SharedDigestKey::follow(&client, &namespace, Arc::clone(&replica)),
        registrar: Registrar::new(&client, namespace.clone(), endpoint, Arc::clone(&live)),
        namespace,
        live,
        switch,
        exceptions,
        client,
        replica,
        bundle,
        published: None,
        registered: watch::Sender::new(Ok(None)),
        status_metrics,
        tasks: None,
        errors: BTreeMap::new(),
    };
    while stop.run_until_cancelled(leader.term()).await.is_some() {}
    leader.tasks = None;
    if let Ok(Err(error)) = timeout(RESIGN_TIMEOUT, leader.candidate.resign()).await {
        tracing::debug!(%error, "cannot give up the Lease; it will expire");
    }
}

/// Not an `async fn`, whose future would hold `call` twice.
fn with_timeout<T>(call: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    timeout(CALL_TIMEOUT, call).map(|result| result.context("the API server did not answer")?)
}

impl Leader {
    /// Stands for the Lease once, and leads or follows until it is time to stand again.
    async fn term(&mut self) {
        let stood = with_timeout(self.stand()).await;
        let result = match stood.context("cannot take part in the election") {
            Ok(true) => self.lead().await,
            lost => {
                self.follow();
                lost.map(drop)
            }
        };
        self.report(
            "registration",
            &result,
            "cannot keep the registration current",
        );
        if result.is_err() || self.tasks.is_none() {
            tokio::time::sleep(LEASE_RENEWAL).await;
        }
    }

    /// Whether this replica now holds the Lease.
    async fn stand(&mut self) -> Result<bool> {
        while !self.live.is_known() || !self.switch.is_answered() {
            tokio::time::sleep(TICK / 10).await;
        }
        Ok(self.candidate.stand().await?)
    }

    /// Shows in the metrics whether keeping `source` current works, and logs each new cause once.
    fn report<T>(&mut self, source: &'static str, result: &Result<T>, consequence: &str) {
        self.replica.set_failing(source, result.is_err());
        let last = self.errors.remove(source);
        if let Err(error) = result {
            let error = format!("{error:#}");
            if last.as_ref() != Some(&error) {
                tracing::error!(error, "{consequence}");
            }
            self.errors.insert(source, error);
        }
    }

    fn follow(&mut self) {
        self.tasks = None;
        self.published = None;
        self.replica.set_failing("caBundle", false);
        self.replica.set_failing("registeredPolicies", false);
        self.replica.set_failing("digestKey", false);
        self.replica.set_missing("registration", false);
        self.replica.set_unlocks_ending(0);
        if let Bundle::Secret(secret) = &mut self.bundle {
            secret.remember();
            self.replica.set_failing("certificate", false);
        }
    }

    /// Starts the tasks that run for as long as this replica leads.
    fn spawn_tasks(&self) -> Vec<AbortOnDropHandle<()>> {
        let Self {
            client,
            namespace,
            replica,
            ..
        } = self;
        let mut handles = vec![
            tasks::spawn(
                "the exceptions' status",
                exceptions::keep_status(
                    client.clone(),
                    self.exceptions.clone(),
                    Arc::clone(replica),
                ),
            ),
            tasks::spawn(
                "the clearing of Unlocks",
                unlocks::clear_expired(client.clone()),
            ),
            tasks::spawn(
                "the warning of Unlocks' ends",
                unlocks::warn_of_ends(client.clone(), Arc::clone(replica)),
            ),
            tasks::spawn(
                "the record of suspensions",
                suspension::record(
                    Switch::within(client, namespace),
                    self.switch.clone(),
                    namespace.clone(),
                    Arc::clone(replica),
                ),
            ),
            tasks::spawn(
                "the upkeep of the history",
                history::keep(client.clone(), namespace.clone(), Arc::clone(replica)),
            ),
        ];
        if let Some(metrics) = &self.status_metrics {
            let keep_status =
                status::keep(client.clone(), self.registered.subscribe(), metrics.clone());
            handles.push(tasks::spawn("the policies' status", keep_status));
        }
        handles.into_iter().map(AbortOnDropHandle::new).collect()
    }

    async fn lead(&mut self) -> Result<()> {
        if self.tasks.is_none() {
            tracing::info!("leading");
            self.tasks = Some(self.spawn_tasks());
        }
        let started = Instant::now();
        while started.elapsed() < LEASE_RENEWAL {
            let result = with_timeout(self.tick()).await;
            // The pause also lets the API server take up a registration before it is called ready.
            tokio::time::sleep(TICK).await;
            let registered = match &result {
                Ok(policies) => Ok(policies.clone()),
                Err(error) => Err(format!("{error:#}")),
            };
            self.registered
                .send_if_modified(|known| status::replace_if_different(known, registered));
            result?;
        }
        Ok(())
    }

    /// The CA bundle to register, after any move of a rotation that is due.
    async fn bundle(&mut self) -> Result<String> {
        let secret = match &mut self.bundle {
            Bundle::Secret(secret) => secret,
            Bundle::File(path) => {
                return std::fs::read_to_string(&path)
                    .with_context(|| format!("cannot read {}", path.display()));
            }
        };
        let trusted = match &self.published {
            Some((bundle, since)) if since.elapsed() >= TRUST_DELAY => Some(bundle.as_str()),
            _ => None,
        };
        let advanced = secret
            .advance(trusted)
            .await
            .context("cannot keep the certificates");
        let last_good = if advanced.is_err() {
            secret.last_bundle()
        } else {
            None
        };
        self.report(
            "certificate",
            &advanced,
            "going on with the last good certificates",
        );
        advanced.or_else(|error| last_good.ok_or(error))
    }

    /// Gives the policies that are now registered.
    async fn tick(&mut self) -> Result<Option<Arc<Screening>>> {
        let bundle = self.bundle().await?;
        let is_shared = self.digest_key.store_if_missing().await;
        self.report(
            "digestKey",
            &is_shared,
            "each replica goes on with a digest key of its own",
        );
        let Some(policies) = self.replica.policies() else {
            return Ok(None);
        };
        let Some(namespaces) = self.replica.namespaces() else {
            return Ok(None);
        };
        self.replica
            .set_missing("registration", self.registrar.is_missing());
        let suspended = self.switch.lifts(Timestamp::now());
        let inputs = Inputs {
            policies: &policies,
            namespaces,
            bundle: &bundle,
            suspended,
        };
        let written = self
            .registrar
            .register(inputs)
            .await
            .context("cannot write the webhook configurations")?;
        self.note_registration(written.as_ref(), bundle);
        Ok(written.map(|written| written.policies))
    }

    /// Shows in the metrics how the registration went, and notes since when it has held `bundle`.
    fn note_registration(&mut self, written: Option<&WrittenRegistration>, bundle: String) {
        let lacks_our_bundle = written.is_some_and(|written| !written.has_our_bundle);
        self.replica.set_failing("caBundle", lacks_our_bundle);
        let has_refusals =
            written.is_some_and(|written| written.policies.refused().next().is_some());
        self.replica.set_failing("registeredPolicies", has_refusals);

        let was_published = self
            .published
            .as_ref()
            .is_some_and(|(published, _)| *published == bundle);
        if written.is_none() || lacks_our_bundle {
            self.published = None;
        } else if !was_published {
            self.published = Some((bundle, Instant::now()));
        }
    }
}
