//! Putting the server together, running it, and stopping it.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::Client;
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::recorder::Recorder;
use super::{Engine, admin, listener, reload, tls};
use crate::controller as operator;
use crate::controller::authority::KeyedCertificate;
use crate::controller::{Endpoint, LiveRegistration, Namespaces, Replica, Settings, Trust};
use crate::k8s::tasks::{self, Vital};
use crate::kit::lifecycle::StepMetrics;
use crate::ownership::PolicySet;
use crate::records::store::{Queue, Store, Writer};
use crate::records::{Record, RotatingFile, Sink};
use crate::verdict::{DigestKey, Ledger};

/// How long a replica that is shutting down tries to store its last records. A pod has 30 seconds in all.
const LAST_WRITE: Duration = Duration::from_secs(8);

/// What `tenure serve` was told. Its flags say what each means.
pub(crate) struct Server {
    pub(crate) client: Option<Client>,
    /// Where the API server is to find it, if it registers itself.
    pub(crate) register: Option<Endpoint>,
    pub(crate) namespace: String,
    pub(crate) policy_files: Vec<PathBuf>,
    pub(crate) listen: SocketAddr,
    pub(crate) admin_listen: SocketAddr,
    /// The files of the certificate and of its key.
    pub(crate) tls: Option<(PathBuf, PathBuf)>,
    pub(crate) client_ca: Option<PathBuf>,
    pub(crate) max_connections: u16,
    pub(crate) cluster_name: Option<String>,
    pub(crate) audit_log: PathBuf,
    pub(crate) audit_log_max_bytes: u64,
    pub(crate) audit_log_keep: u32,
    pub(crate) shutdown_delay: Duration,
}

fn bind(address: SocketAddr) -> Result<TcpListener> {
    let listen = |address: SocketAddr| {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // A burst of writes opens a connection each, far beyond the default backlog.
        socket.listen(4096)
    };
    // `[::]` means every address, also on a node without IPv6.
    let any_ipv4 = SocketAddr::from(([0, 0, 0, 0], address.port()));
    listen(address)
        .or_else(|error| {
            if address.is_ipv6() && address.ip().is_unspecified() {
                listen(any_ipv4)
            } else {
                Err(error)
            }
        })
        .with_context(|| format!("cannot listen on {address}"))
}

impl Server {
    /// Serves until SIGTERM or an interrupt, or until a task that it needs is gone.
    pub(crate) async fn run(self) -> Result<()> {
        tokio::select! {
            result = self.serve() => result,
            task = tasks::first_to_die() => bail!("{task} has stopped, so this replica ends"),
        }
    }

    async fn serve(self) -> Result<()> {
        let (mut terminate, mut interrupt) = (
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        );
        let client = self.client.clone();
        let live = client
            .as_ref()
            .filter(|_| self.register.is_some())
            .map(LiveRegistration::follow)
            .map(Arc::new);
        let history = self.register.is_some().then(Queue::default);
        let recorder = Recorder {
            log: self.audit_sink()?,
            history,
            cluster_name: self.cluster_name.clone(),
        };
        let engine = Arc::new(Engine::new(
            self.namespace.clone(),
            recorder,
            client.as_ref(),
            live,
        )?);
        let (reviews, admin) = (bind(self.listen)?, bind(self.admin_listen)?);
        let replica: Arc<dyn Replica> = Arc::new(ServingReplica {
            engine: Arc::clone(&engine),
            client_ca: self.client_ca.clone(),
        });
        match &client {
            _ if !self.policy_files.is_empty() => {
                reload::follow_policies(&engine, self.policy_files.clone())?;
            }
            Some(client) => operator::follow_cluster_policies(client, Arc::clone(&replica)),
            None => engine.set_policies(PolicySet::built_in()?),
        }
        let trust = self.follow_certificate(&engine)?;
        let (resign, stopped) = (CancellationToken::new(), CancellationToken::new());
        let history = client
            .as_ref()
            .zip(engine.audit.history.clone())
            .map(|(client, queue)| {
                let store = Store::within(client, &self.namespace);
                tokio::spawn(write_history(
                    store,
                    queue,
                    Arc::clone(&engine),
                    stopped.clone(),
                ))
            });
        let watched = engine
            .registration
            .clone()
            .zip(engine.switch().cloned())
            .zip(engine.exceptions().cloned());
        let registration = client.zip(self.register.clone()).zip(watched).map(
            |((client, endpoint), ((live, switch), exceptions))| {
                let settings = Settings {
                    namespace: self.namespace.clone(),
                    endpoint,
                    trust,
                    live,
                    switch,
                    exceptions,
                    status_metrics: self
                        .policy_files
                        .is_empty()
                        .then(|| StepMetrics::register(&mut engine.metrics.registry())),
                };
                let registering =
                    operator::run_registration(client, settings, replica, resign.clone());
                tokio::spawn(async {
                    let _vital = Vital("the registration".to_owned());
                    registering.await;
                })
            },
        );

        tracing::info!(reviews = %reviews.local_addr()?, admin = %admin.local_addr()?, "serving");
        tasks::spawn(
            "the server of the probes",
            admin::serve_admin(admin, Arc::clone(&engine)),
        );
        tasks::spawn(
            "the sweeping of the ledger",
            Arc::clone(&engine).keep_sweeping(),
        );
        tasks::spawn(
            "the report of lost records",
            report_losses(engine.audit.log.clone()),
        );
        let stop = async {
            let delay = tokio::select! {
                _ = terminate.recv() => self.shutdown_delay,
                _ = interrupt.recv() => Duration::ZERO,
            };
            tracing::info!("shutting down");
            engine.start_draining();
            resign.cancel();
            tokio::time::sleep(delay).await;
        };
        listener::serve_reviews(reviews, Arc::clone(&engine), self.max_connections, stop).await;

        if let Some(registration) = registration {
            registration.await?;
        }
        stopped.cancel();
        if let Some(history) = history {
            let written = tokio::time::timeout(LAST_WRITE, history)
                .await
                .context("the API server did not answer");
            if let Err(error) = written.and_then(|ended| ended?) {
                tracing::error!(
                    error = format!("{error:#}"),
                    "the latest records may be missing from the history"
                );
            }
        }
        let unwritten = engine.audit.log.flush(Duration::from_secs(3));
        let (lost, cause) = engine.audit.log.losses();
        if lost + unwritten > 0 {
            tracing::error!(total = lost + unwritten, cause, "audit records were lost");
        }
        Ok(())
    }

    fn audit_sink(&self) -> Result<Sink> {
        if self.audit_log == Path::new("-") {
            return Ok(Sink::new("audit", io::stdout())?);
        }
        let file = RotatingFile::open(
            &self.audit_log,
            self.audit_log_max_bytes,
            self.audit_log_keep,
        );
        Ok(Sink::new(
            "audit",
            file.with_context(|| {
                format!("cannot open the audit log {}", self.audit_log.display())
            })?,
        )?)
    }

    /// Serves from files, unless the registration supplies a certificate. Gives what to register as the CA.
    fn follow_certificate(&self, engine: &Arc<Engine>) -> Result<Trust> {
        let (certificate, key) = match &self.tls {
            Some(files) => files.clone(),
            None if self.register.is_some() => {
                self.client_ca.as_deref().map(read_client_ca).transpose()?;
                return Ok(Trust::SelfIssued);
            }
            None => {
                let mut hosts = BTreeSet::from(["localhost", "127.0.0.1", "::1"].map(String::from));
                hosts.extend(
                    Some(self.listen.ip())
                        .filter(|ip| !ip.is_unspecified())
                        .map(|ip| ip.to_string()),
                );
                tls::ensure_self_made(Path::new("certs"), &Vec::from_iter(hosts))?
            }
        };
        let authority = Some(certificate.with_file_name("ca.crt")).filter(|beside| beside.exists());
        reload::follow_certificate(engine, certificate.clone(), key, self.client_ca.clone())?;
        Ok(Trust::File(authority.unwrap_or(certificate)))
    }
}

fn read_client_ca(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The server, as the operator sees it.
struct ServingReplica {
    engine: Arc<Engine>,
    client_ca: Option<PathBuf>,
}

impl Replica for ServingReplica {
    fn policies(&self) -> Option<Arc<PolicySet>> {
        self.engine.policies()
    }

    fn set_policies(&self, policies: PolicySet) {
        self.engine.set_policies(policies);
    }

    fn serve_with(&self, serving: &KeyedCertificate) -> Result<()> {
        let client_ca = self.client_ca.as_deref().map(read_client_ca).transpose()?;
        self.engine.tls.set(
            serving.certificate.as_bytes(),
            serving.key.as_bytes(),
            client_ca.as_deref(),
        )
    }

    fn set_failing(&self, source: &str, is_failing: bool) {
        self.engine.metrics.set_reload_failing(source, is_failing);
    }

    fn set_missing(&self, what: &str, is_missing: bool) {
        self.engine.metrics.set_missing(what, is_missing);
    }

    fn set_unlocks_ending(&self, count: usize) {
        self.engine
            .metrics
            .unlocks_ending
            .set(count.try_into().unwrap_or(i64::MAX));
    }

    fn ledger(&self) -> Option<Arc<Ledger>> {
        self.engine.ledger()
    }

    fn digest_key(&self) -> Arc<DigestKey> {
        self.engine.digest_key.load_full()
    }

    fn set_digest_key(&self, key: Arc<DigestKey>) {
        self.engine.digest_key.store(key);
    }

    fn namespaces(&self) -> Option<Namespaces> {
        self.engine.namespaces()
    }

    fn record(&self, record: &Record<'_>) {
        self.engine.audit.keep(record.clone());
    }

    fn set_fights(&self, count: usize) {
        self.engine
            .metrics
            .fights
            .set(count.try_into().unwrap_or(i64::MAX));
    }

    fn set_history_bytes(&self, bytes: usize) {
        self.engine
            .metrics
            .history_bytes
            .set(bytes.try_into().unwrap_or(i64::MAX));
    }
}

/// The history takes a replica to be serving from its first write, so this waits until it is ready.
async fn write_history(
    store: Store,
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
    let report = |result: &Result<()>| {
        engine
            .metrics
            .set_reload_failing("history", result.is_err());
        if let Some(error) = result.as_ref().err().filter(|_| !was_failing) {
            tracing::warn!(
                error = format!("{error:#}"),
                "cannot write the history; the records wait in memory"
            );
        }
        was_failing = result.is_err();
    };
    Writer::new(store, queue).run(stop, report).await
}

async fn report_losses(audit: Sink) {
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
