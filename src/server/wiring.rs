//! Putting the server together, running it, and stopping it.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::recorder::Recorder;
use super::replica::ServingReplica;
use super::{Engine, admin, listener, record_tasks, reload, tls};
use crate::controller::{self, ControllerSettings, Endpoint, LiveRegistration, Replica, Trust};
use crate::k8s::tasks::{self, Vital};
use crate::kit::lifecycle::StepMetrics;
use crate::ownership::PolicySet;
use crate::records::store::{HistoryStore, Queue};
use crate::records::{RotatingFile, Sink};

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

impl Server {
    /// Serves until SIGTERM or an interrupt, or until a task that it needs is gone.
    pub(crate) async fn run(self) -> Result<()> {
        tokio::select! {
            result = self.serve() => result,
            task = tasks::first_to_die() => bail!("{task} has stopped, so this replica ends"),
        }
    }

    async fn serve(self) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let engine = Arc::new(self.start_engine()?);
        let reviews = listener::bind(self.listen)?;
        let admin = listener::bind(self.admin_listen)?;
        let replica: Arc<dyn Replica> = Arc::new(ServingReplica {
            engine: Arc::clone(&engine),
            client_ca: self.client_ca.clone(),
        });
        self.follow_policies(&engine, &replica)?;
        let trust = self.follow_certificate(&engine)?;
        let resign = CancellationToken::new();
        let stopped = CancellationToken::new();
        let history = self.start_history(&engine, stopped.clone());
        let registration = self.start_registration(&engine, replica, trust, resign.clone());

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
            "the confirming of the ledger",
            Arc::clone(&engine).keep_confirming(),
        );
        tasks::spawn(
            "the report of lost records",
            record_tasks::report_losses(engine.audit.log.clone()),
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
            record_tasks::finish_history(history).await;
        }
        record_tasks::flush_audit_log(&engine.audit.log);
        Ok(())
    }

    fn start_engine(&self) -> Result<Engine> {
        let registers = self.register.is_some();
        let registration = match &self.client {
            Some(client) if registers => Some(Arc::new(LiveRegistration::follow(client))),
            _ => None,
        };
        let history = registers.then(Queue::default);
        let recorder = Recorder {
            log: self.audit_sink()?,
            history,
            cluster_name: self.cluster_name.clone(),
        };
        Engine::new(
            self.namespace.clone(),
            recorder,
            self.client.as_ref(),
            registration,
        )
    }

    fn follow_policies(&self, engine: &Arc<Engine>, replica: &Arc<dyn Replica>) -> Result<()> {
        if !self.policy_files.is_empty() {
            reload::follow_policies(engine, self.policy_files.clone())?;
        } else if let Some(client) = &self.client {
            controller::follow_cluster_policies(client, Arc::clone(replica));
        } else {
            engine.set_policies(PolicySet::built_in()?);
        }
        Ok(())
    }

    /// Nothing without `--register`.
    fn start_history(
        &self,
        engine: &Arc<Engine>,
        stop: CancellationToken,
    ) -> Option<JoinHandle<Result<()>>> {
        let client = self.client.as_ref()?;
        let queue = engine.audit.history.clone()?;
        let store = HistoryStore::within(client, &self.namespace);
        let writing = record_tasks::write_history(store, queue, Arc::clone(engine), stop);
        Some(tokio::spawn(writing))
    }

    /// Nothing without `--register`.
    fn start_registration(
        &self,
        engine: &Engine,
        replica: Arc<dyn Replica>,
        trust: Trust,
        resign: CancellationToken,
    ) -> Option<JoinHandle<()>> {
        let client = self.client.clone()?;
        let mut settings = ControllerSettings {
            namespace: self.namespace.clone(),
            endpoint: self.register.clone()?,
            trust,
            live: engine.registration.clone()?,
            switch: engine.switch()?.clone(),
            exceptions: engine.exceptions()?.clone(),
            status_metrics: None,
        };
        if self.policy_files.is_empty() {
            settings.status_metrics = Some(StepMetrics::register(&mut engine.metrics.registry()));
        }
        let registering = controller::run_registration(client, settings, replica, resign);
        Some(tokio::spawn(async {
            let _vital = Vital("the registration".to_owned());
            registering.await;
        }))
    }

    fn audit_sink(&self) -> Result<Sink> {
        if self.audit_log == Path::new("-") {
            return Ok(Sink::new("audit", io::stdout())?);
        }
        let file = RotatingFile::open(
            &self.audit_log,
            self.audit_log_max_bytes,
            self.audit_log_keep,
        )
        .with_context(|| format!("cannot open the audit log {}", self.audit_log.display()))?;
        Ok(Sink::new("audit", file)?)
    }

    /// Serves from files, unless the registration supplies a certificate. Gives what to register as
    /// the CA.
    fn follow_certificate(&self, engine: &Arc<Engine>) -> Result<Trust> {
        let (certificate, key) = match &self.tls {
            Some(files) => files.clone(),
            None if self.register.is_some() => {
                // An unreadable client CA stops the start, though it is not used until there is a
                // certificate.
                if let Some(client_ca) = &self.client_ca {
                    tls::read_pem(client_ca)?;
                }
                return Ok(Trust::SelfIssued);
            }
            None => tls::ensure_self_made(Path::new("certs"), &self.own_hosts())?,
        };
        let beside = certificate.with_file_name("ca.crt");
        let authority = if beside.exists() {
            beside
        } else {
            certificate.clone()
        };
        reload::follow_certificate(engine, certificate, key, self.client_ca.clone())?;
        Ok(Trust::File(authority))
    }

    /// The names for a self-made certificate.
    fn own_hosts(&self) -> Vec<String> {
        let mut hosts = BTreeSet::from(["localhost", "127.0.0.1", "::1"].map(String::from));
        if !self.listen.ip().is_unspecified() {
            hosts.insert(self.listen.ip().to_string());
        }
        hosts.into_iter().collect()
    }
}
