//! What the leading replica does: keep the certificates, the registration and the policies' status.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::Timestamp;
use kube::Client;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::certificates::SharedSecret;
use super::digest_key::SharedDigestKey;
use super::registration::{Endpoint, Inputs, LiveRegistration, Registrar, Screening};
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
/// How long every API server gets to see a new CA before that CA signs anything.
const TRUST_DELAY: Duration = Duration::from_secs(10);

/// Where the CA bundle comes from.
pub(crate) enum Trust {
    /// Tenure's own CA, in its Secret.
    SelfIssued,
    /// This file, for a certificate that someone else issues.
    File(PathBuf),
}

pub(crate) struct Settings {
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
    Settings {
        namespace,
        endpoint,
        trust,
        live,
        switch,
        exceptions,
        status_metrics,
    }: Settings,
    replica: Arc<dyn Replica>,
    stop: CancellationToken,
) {
    let bundle = match trust {
        Trust::SelfIssued => Bundle::Secret(
            SharedSecret::follow(
                &client,
                &namespace,
                endpoint.hosts(&namespace),
                Arc::clone(&replica),
            )
            .into(),
        ),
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
    if let Ok(Err(error)) = timeout(Duration::from_secs(2), leader.candidate.resign()).await {
        tracing::debug!(%error, "cannot give up the Lease; it will expire");
    }
}

impl Leader {
    /// Stands for the Lease once, and leads or follows until it is time to stand again.
    async fn term(&mut self) {
        let stood = timeout(CALL_TIMEOUT, self.stand())
            .await
            .context("the API server did not answer")
            .flatten();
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
        (self.tasks, self.published) = (None, None);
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

    async fn lead(&mut self) -> Result<()> {
        self.tasks.get_or_insert_with(|| {
            tracing::info!("leading");
            let (client, replica, namespace) = (
                || self.client.clone(),
                || Arc::clone(&self.replica),
                &self.namespace,
            );
            let switch = Switch::within(&self.client, namespace);
            let keep_status = |metrics| {
                tasks::spawn(
                    "the policies' status",
                    status::keep(client(), self.registered.subscribe(), metrics),
                )
            };
            let record_suspensions =
                suspension::record(switch, self.switch.clone(), namespace.clone(), replica());
            let tasks = [
                tasks::spawn(
                    "the exceptions' status",
                    exceptions::keep_status(client(), self.exceptions.clone(), replica()),
                ),
                tasks::spawn("the clearing of Unlocks", unlocks::clear_expired(client())),
                tasks::spawn(
                    "the warning of Unlocks' ends",
                    unlocks::warn_of_ends(client(), replica()),
                ),
                tasks::spawn("the record of suspensions", record_suspensions),
                tasks::spawn(
                    "the upkeep of the history",
                    history::keep(client(), namespace.clone(), replica()),
                ),
            ];
            tasks
                .into_iter()
                .chain(self.status_metrics.clone().map(keep_status))
                .map(AbortOnDropHandle::new)
                .collect()
        });
        let started = Instant::now();
        while started.elapsed() < LEASE_RENEWAL {
            let result = timeout(CALL_TIMEOUT, self.tick())
                .await
                .context("the API server did not answer")
                .flatten();
            // The pause also lets the API server take up a registration before it is called ready.
            tokio::time::sleep(TICK).await;
            let registered = result
                .as_ref()
                .map(Clone::clone)
                .map_err(|error| format!("{error:#}"));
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
        let trusted = self
            .published
            .as_ref()
            .filter(|(_, since)| since.elapsed() >= TRUST_DELAY);
        let advanced = secret
            .advance(trusted.map(|(bundle, _)| &**bundle))
            .await
            .context("cannot keep the certificates");
        let last_good = advanced.is_err().then(|| secret.last_bundle()).flatten();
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
        let Some((policies, namespaces)) = self.replica.policies().zip(self.replica.namespaces())
        else {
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
        let has_our_bundle = written.as_ref().map(|written| written.has_our_bundle);
        self.replica
            .set_failing("caBundle", has_our_bundle == Some(false));
        let has_refusals = written
            .as_ref()
            .is_some_and(|written| written.policies.refused().next().is_some());
        self.replica.set_failing("registeredPolicies", has_refusals);
        self.published = match self.published.take() {
            _ if has_our_bundle != Some(true) => None,
            Some(published) if published.0 == bundle => Some(published),
            _ => Some((bundle, Instant::now())),
        };
        Ok(written.map(|written| written.policies))
    }
}
