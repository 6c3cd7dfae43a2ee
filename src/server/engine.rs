//! What the server knows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use arc_swap::{ArcSwap, ArcSwapOption};
use jiff::Timestamp;
use kube::Client;
use ring::rand::{SystemRandom, generate};
use tokio::sync::Semaphore;

use super::connection::Connection;
use super::metrics::Metrics;
use super::recorder::Recorder;
use super::shortlist::Shortlists;
use super::tls::Tls;
use crate::controller::{LiveRegistration, Namespaces};
use crate::ownership::PolicySet;
use crate::policy::Mode;
use crate::state::exceptions::WatchedExceptions;
use crate::state::suspension::WatchedSwitch;
use crate::verdict::{Context, DigestKey, Ledger, Suspended, ended_disputes};

const SWEEP_INTERVAL: Duration = Duration::from_hours(1);
const CONFIRM_INTERVAL: Duration = Duration::from_secs(1);
const LONG_VERDICTS_AT_ONCE: usize = 2;

pub(crate) struct Engine {
    pub(crate) tls: Tls,
    pub(crate) metrics: Metrics,
    pub(crate) audit: Recorder,
    /// Under `--register`, only the paths that it names are served.
    pub(super) registration: Option<Arc<LiveRegistration>>,
    pub(super) policies: ArcSwapOption<Shortlists>,
    pub(super) own_namespace: String,
    pub(super) connection: Option<Connection>,
    /// This process's own, until the replicas have agreed on one.
    pub(super) digest_key: ArcSwap<DigestKey>,
    /// Turns for the verdicts that take long, so that they leave a core and memory to the rest.
    pub(super) long_verdicts: Semaphore,
    draining: AtomicBool,
}

impl Engine {
    pub(crate) fn new(
        own_namespace: String,
        audit: Recorder,
        client: Option<&Client>,
        registration: Option<Arc<LiveRegistration>>,
    ) -> Result<Self> {
        let random = generate(&SystemRandom::new())
            .map_err(|_| anyhow!("the system gives no random numbers"))?;
        let metrics = Metrics::new();
        let connection = client.map(|client| Connection::start(client, &own_namespace, &metrics));
        Ok(Self {
            tls: Tls::default(),
            metrics,
            audit,
            registration,
            policies: ArcSwapOption::empty(),
            own_namespace,
            connection,
            draining: AtomicBool::new(false),
            digest_key: ArcSwap::from_pointee(DigestKey(random.expose())),
            long_verdicts: Semaphore::new(LONG_VERDICTS_AT_ONCE),
        })
    }

    pub(crate) fn set_policies(&self, policies: PolicySet) {
        self.metrics.count_policies(&policies);
        let shortlists = Shortlists::new(policies);
        if let Some(connection) = &self.connection {
            connection
                .lookups
                .set_policies(Arc::clone(&shortlists.policies));
        }
        self.policies.store(Some(Arc::new(shortlists)));
    }

    pub(crate) fn policies(&self) -> Option<Arc<PolicySet>> {
        self.policies
            .load()
            .as_ref()
            .map(|shortlists| Arc::clone(&shortlists.policies))
    }

    pub(super) fn ledger(&self) -> Option<Arc<Ledger>> {
        self.connection
            .as_ref()
            .map(|connection| connection.ledger.current())
    }

    pub(super) fn switch(&self) -> Option<&WatchedSwitch> {
        self.connection
            .as_ref()
            .map(|connection| &connection.switch)
    }

    pub(super) fn exceptions(&self) -> Option<&WatchedExceptions> {
        self.connection
            .as_ref()
            .map(|connection| &connection.exceptions)
    }

    pub(super) fn suspended(&self, now: Timestamp) -> Suspended {
        self.switch()
            .map_or(Suspended::Nothing, |switch| switch.lifts(now))
    }

    pub(super) fn namespaces(&self) -> Option<Namespaces> {
        let Connection { namespaces, .. } = self.connection.as_ref()?;
        namespaces.is_listed().then(|| namespaces.all())
    }

    pub(crate) fn start_draining(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    /// Why no reviews should be sent here now, if there is a reason.
    pub(crate) fn unready(&self) -> Option<&'static str> {
        if self.is_draining() {
            return Some("shutting down");
        }
        if self.policies.load().is_none() {
            return Some("waiting for the policies");
        }
        if self.tls.current().is_none() {
            return Some("waiting for the certificate");
        }
        if let Some(reason) = self.connection.as_ref().and_then(Connection::unready) {
            return Some(reason);
        }
        if let Some(registration) = &self.registration
            && !registration.is_known()
        {
            return Some("waiting for the registration");
        }
        None
    }

    /// Only a reconciler's prune under `Enforce` needs a confirmed ledger.
    pub(super) async fn keep_confirming(self: Arc<Self>) {
        loop {
            tokio::time::sleep(CONFIRM_INTERVAL).await;
            let (Some(connection), Some(policies)) = (&self.connection, self.policies()) else {
                continue;
            };
            let enforced = policies
                .iter()
                .filter(|policy| policy.mode == Mode::Enforce);
            let mut managers = enforced.flat_map(|policy| &policy.managers);
            if managers.any(|manager| manager.tool.reconciles) {
                connection.ledger.keep_confirmed();
            }
        }
    }

    /// Removes the disputes that nobody is waiting for any more, since time alone ends none.
    pub(super) async fn keep_sweeping(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.sweep().await;
        }
    }

    async fn sweep(&self) {
        let Some(connection) = &self.connection else {
            return;
        };
        let Some(policies) = self.policies() else {
            return;
        };
        let policies: Vec<_> = policies.iter().collect();
        let ledger = connection.ledger.current();
        let ended = connection.lookups.settle(|looked_up| {
            let context = Context {
                ledger: &ledger,
                ..Context::new(Timestamp::now(), &self.own_namespace, looked_up)
            };
            ended_disputes(&policies, &context)
        });
        let removals = ended.await;
        // Only an addition can find the ledger full.
        drop(connection.ledger.queue(&removals, &ledger));
    }
}
