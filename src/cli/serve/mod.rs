//! `tenure serve`

mod flags;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

pub(super) use flags::Serve;

use super::Finding;
use crate::audit::{RotatingFile, Sink};
use crate::cluster::authority::KeyedCertificate;
use crate::controller::lifecycle::StepMetrics;
use crate::controller::{self, Endpoint, Replica, Settings, Trust};
use crate::ownership::PolicySet;
use crate::server::{self, Connection, Engine};

/// More threads than this only add memory: one of them answers every write of a large cluster.
const MAX_THREADS: usize = 4;

fn bind(address: SocketAddr) -> Result<TcpListener> {
    let listen = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // A burst of writes opens a connection each, far beyond the default backlog.
        socket.listen(4096)
    };
    // `[::]` means every address, also on a node without IPv6.
    let any_ipv4 = SocketAddr::from(([0, 0, 0, 0], address.port()));
    listen(address)
        .or_else(|error| if address.is_ipv6() && address.ip().is_unspecified() { listen(any_ipv4) } else { Err(error) })
        .with_context(|| format!("cannot listen on {address}"))
}

impl Serve {
    pub(super) fn run(self) -> Result<Finding> {
        self.with_config()?.run_configured()
    }

    fn run_configured(self) -> Result<Finding> {
        let diagnostics = Sink::new("diagnostics", io::stderr())?;
        let writer = diagnostics.clone();
        // kube logs what it fails to parse, which could be a Secret, and Tenure reports each failure itself.
        let filter = EnvFilter::try_new(format!("kube_client=off,kube_runtime=off,{}", self.log)).context("--log")?;
        let has_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_target(false)
            .with_ansi(has_colour)
            .with_writer(move || writer.clone())
            .init();

        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
        let result = runtime.block_on(self.serve());
        runtime.shutdown_background();
        diagnostics.flush(Duration::from_secs(1));
        result.map(|()| Finding::Fine)
    }

    async fn serve(self) -> Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let client = self.client().await?;
        let engine =
            Arc::new(Engine::new(self.namespace.clone(), self.audit_sink()?, client.as_ref().map(Connection::start)));
        let (reviews, admin) = (bind(self.listen)?, bind(self.admin_listen)?);
        let replica: Arc<dyn Replica> =
            Arc::new(Served { engine: Arc::clone(&engine), client_ca: self.client_ca.clone() });
        match &client {
            _ if !self.policy.is_empty() => server::follow_policies(&engine, self.policy.clone())?,
            Some(client) => controller::follow_cluster_policies(client, Arc::clone(&replica)),
            None => engine.set_policies(PolicySet::built_in()?),
        }
        let trust = self.follow_certificate(&engine)?;
        let resign = CancellationToken::new();
        let registration = client.filter(|_| self.register).map(|client| {
            let settings = Settings {
                namespace: self.namespace.clone(),
                endpoint: self.url.clone().unwrap_or(Endpoint::Service),
                trust,
                status_metrics: self.policy.is_empty().then(|| StepMetrics::register(&mut engine.metrics.registry())),
            };
            tokio::spawn(controller::run_registration(client, settings, replica, resign.clone()))
        });

        tracing::info!(reviews = %reviews.local_addr()?, admin = %admin.local_addr()?, "serving");
        tokio::spawn(server::serve_admin(admin, Arc::clone(&engine)));
        tokio::spawn(report_losses(engine.audit.clone()));
        let stop = async {
            let delay = tokio::select! {
                _ = terminate.recv() => self.shutdown_delay.unsigned_abs(),
                _ = interrupt.recv() => Duration::ZERO,
            };
            tracing::info!("shutting down");
            engine.start_draining();
            resign.cancel();
            tokio::time::sleep(delay).await;
        };
        server::serve_reviews(reviews, Arc::clone(&engine), self.max_connections, stop).await;

        if let Some(registration) = registration {
            registration.await?;
        }
        let unwritten = engine.audit.flush(Duration::from_secs(3));
        let (lost, cause) = engine.audit.losses();
        if lost + unwritten > 0 {
            tracing::error!(total = lost + unwritten, cause, "audit records were lost");
        }
        Ok(())
    }

    async fn client(&self) -> Result<Option<Client>> {
        let config = match (&self.kubeconfig, self.in_cluster) {
            _ if self.url.is_some() && !self.register => bail!("--url is what --register registers; give both"),
            (None, false) if self.register => bail!("--register needs --kubeconfig or --in-cluster"),
            (None, false) => return Ok(None),
            (Some(_), true) => bail!("give either --kubeconfig or --in-cluster"),
            (None, true) => Config::incluster().context("--in-cluster works only in a pod")?,
            (Some(path), false) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await?
            }
        };
        Ok(Some(crate::cluster::connect(config)?))
    }

    fn audit_sink(&self) -> Result<Sink> {
        if self.audit_log == Path::new("-") {
            return Ok(Sink::new("audit", io::stdout())?);
        }
        let file = RotatingFile::open(&self.audit_log, self.audit_log_max_bytes, self.audit_log_keep);
        Ok(Sink::new(
            "audit",
            file.with_context(|| format!("cannot open the audit log {}", self.audit_log.display()))?,
        )?)
    }

    /// Serves from files, unless the registration supplies a certificate. Gives what to register as the CA.
    fn follow_certificate(&self, engine: &Arc<Engine>) -> Result<Trust> {
        let (certificate, key) = match (&self.tls_cert, &self.tls_key) {
            (Some(certificate), Some(key)) => (certificate.clone(), key.clone()),
            (None, None) if self.register => {
                self.client_ca.as_deref().map(read_client_ca).transpose()?;
                return Ok(Trust::SelfIssued);
            }
            (None, None) => {
                let mut hosts = BTreeSet::from(["localhost", "127.0.0.1", "::1"].map(String::from));
                hosts.extend(Some(self.listen.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string()));
                server::ensure_self_made(Path::new("certs"), &Vec::from_iter(hosts))?
            }
            _ => bail!("--tls-cert and --tls-key go together"),
        };
        let authority = Some(certificate.with_file_name("ca.crt")).filter(|beside| beside.exists());
        server::follow_certificate(engine, certificate.clone(), key, self.client_ca.clone())?;
        Ok(Trust::File(authority.unwrap_or(certificate)))
    }
}

fn read_client_ca(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The server, as the controller sees it.
struct Served {
    engine: Arc<Engine>,
    client_ca: Option<PathBuf>,
}

impl Replica for Served {
    fn policies(&self) -> Option<Arc<PolicySet>> {
        self.engine.policies()
    }

    fn set_policies(&self, policies: PolicySet) {
        self.engine.set_policies(policies);
    }

    fn serve_with(&self, serving: &KeyedCertificate) -> Result<()> {
        let client_ca = self.client_ca.as_deref().map(read_client_ca).transpose()?;
        self.engine.tls.set(serving.certificate.as_bytes(), serving.key.as_bytes(), client_ca.as_deref())
    }

    fn set_failing(&self, source: &str, is_failing: bool) {
        self.engine.metrics.set_reload_failing(source, is_failing);
    }
}

async fn report_losses(audit: Sink) {
    let mut reported = 0;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let (total, cause) = audit.losses();
        if total > reported {
            tracing::error!(count = total - reported, total, cause, "audit records were lost");
            reported = total;
        }
    }
}
