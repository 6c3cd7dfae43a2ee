//! What the leading replica does: keep the certificates, the registration and the policies' status.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kube::Client;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Replica;
use super::certificates::SharedSecret;
use super::lease::Candidate;
use super::lifecycle::StepMetrics;
use super::registration::{Endpoint, Registrar};
use super::status::{self, Registered};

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
    /// Present if the policies are the cluster's objects, which have a status to keep.
    pub(crate) status_metrics: Option<StepMetrics>,
}

enum Bundle {
    Secret(Box<SharedSecret>),
    File(PathBuf),
}

struct Leader {
    replica: Arc<dyn Replica>,
    bundle: Bundle,
    is_secret_failing: bool,
    registrar: Registrar,
    /// The bundle that the registration holds, and since when.
    published: Option<(String, Instant)>,
    registered: watch::Sender<Registered>,
}

/// Stands for the Lease, and leads while it is held, until `stop`.
pub(crate) async fn run_registration(
    client: Client,
    settings: Settings,
    replica: Arc<dyn Replica>,
    stop: CancellationToken,
) {
    let Settings { namespace, endpoint, trust, status_metrics } = settings;
    let candidate = Candidate::new(&client, &namespace);
    let bundle = match trust {
        Trust::SelfIssued => Bundle::Secret(
            SharedSecret::follow(&client, &namespace, endpoint.hosts(&namespace), Arc::clone(&replica)).into(),
        ),
        Trust::File(path) => Bundle::File(path),
    };
    let registrar = Registrar::new(&client, namespace, endpoint);
    let mut leader = Leader {
        replica,
        bundle,
        is_secret_failing: false,
        registrar,
        published: None,
        registered: watch::Sender::new(Ok(None)),
    };
    let work = async {
        let (mut status, mut last_error) = (None, None);
        loop {
            let stood = async { anyhow::Ok(timeout(CALL_TIMEOUT, candidate.stand()).await??) };
            let result = match stood.await.context("cannot take part in the election") {
                Ok(true) => {
                    status = status.or_else(|| {
                        tracing::info!("leading");
                        let keep = |metrics| status::keep(client.clone(), leader.registered.subscribe(), metrics);
                        Some(status_metrics.clone().map(|metrics| AbortOnDropHandle::new(tokio::spawn(keep(metrics)))))
                    });
                    leader.lead_for(LEASE_RENEWAL).await
                }
                other => {
                    status = None;
                    leader.follow();
                    other.map(drop)
                }
            };
            let error = result.err().map(|error| format!("{error:#}"));
            leader.replica.set_failing("registration", error.is_some());
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::error!(error, "cannot keep the registration current");
            }
            if error.is_some() || status.is_none() {
                tokio::time::sleep(LEASE_RENEWAL).await;
            }
            last_error = error;
        }
    };
    stop.run_until_cancelled(work).await;
    if let Ok(Err(error)) = timeout(Duration::from_secs(2), candidate.resign()).await {
        tracing::debug!(%error, "cannot give up the Lease; it will expire");
    }
}

impl Leader {
    fn follow(&mut self) {
        self.published = None;
        self.replica.set_failing("caBundle", false);
        if let Bundle::Secret(secret) = &mut self.bundle {
            secret.remember();
            self.replica.set_failing("certificate", false);
        }
    }

    async fn lead_for(&mut self, term: Duration) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < term {
            let result = timeout(CALL_TIMEOUT, self.tick()).await.context("the API server did not answer").flatten();
            // The pause also lets the API server take up a registration before it is called ready.
            tokio::time::sleep(TICK).await;
            let registered = result.as_ref().map(Clone::clone).map_err(|error| format!("{error:#}"));
            self.registered.send_if_modified(|known| status::replace_if_different(known, registered));
            result?;
        }
        Ok(())
    }

    /// Gives the policies that are now registered.
    async fn tick(&mut self) -> Result<Option<Arc<crate::ownership::PolicySet>>> {
        let trusted = self
            .published
            .as_ref()
            .filter(|(_, since)| since.elapsed() >= TRUST_DELAY)
            .map(|(bundle, _)| bundle.as_str());
        let bundle = match &mut self.bundle {
            Bundle::Secret(secret) => {
                let advanced = secret.advance(trusted).await.context("cannot keep the certificates");
                let is_failing = advanced.is_err();
                if let (Err(error), false) = (&advanced, std::mem::replace(&mut self.is_secret_failing, is_failing)) {
                    tracing::error!(error = format!("{error:#}"), "going on with the last good certificates");
                }
                self.replica.set_failing("certificate", is_failing);
                advanced.or_else(|error| secret.last_bundle().ok_or(error))?
            }
            Bundle::File(path) => {
                std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?
            }
        };
        let Some(policies) = self.replica.policies() else { return Ok(None) };
        let outcome =
            self.registrar.register(&policies, &bundle).await.context("cannot write the webhook configurations")?;
        self.replica.set_failing("caBundle", outcome.is_written && !outcome.has_our_bundle);
        self.published = match self.published.take() {
            _ if !outcome.has_our_bundle => None,
            Some(published) if published.0 == bundle => Some(published),
            _ => Some((bundle, Instant::now())),
        };
        Ok(outcome.is_written.then_some(policies))
    }
}
