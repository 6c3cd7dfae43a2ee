//! `tenure serve`

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use clap::builder::BoolishValueParser;
use jiff::SignedDuration;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::{DEFAULT_NAMESPACE, Finding};
use crate::audit::{RotatingFile, Sink};
use crate::ownership::PolicySet;
use crate::server::{self, Connection, Engine};

/// More threads than this only add memory: one of them answers every write of a large cluster.
const MAX_THREADS: usize = 4;

/// Run the admission webhook
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure serve
  tenure serve --policy policies/ --tls-cert tls.crt --tls-key tls.key --kubeconfig ~/.kube/config
  tenure serve --in-cluster --register --listen 0.0.0.0:8443")]
pub(super) struct Serve {
    /// A policy file or folder, reloaded on change; may be repeated [default: the cluster's
    /// policies if connected, else a built-in one for Config Sync, Flux and Argo CD]
    #[arg(long, env = "TENURE_POLICY", value_name = "PATH")]
    policy: Vec<PathBuf>,
    /// Where to serve /validate and /mutate over HTTPS
    #[arg(long, env = "TENURE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8443", value_parser = address)]
    listen: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics over HTTP
    #[arg(long, env = "TENURE_ADMIN_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9090", value_parser = address)]
    admin_listen: SocketAddr,
    /// The serving certificate, reloaded on change [default: made on first start in certs/]
    #[arg(long, env = "TENURE_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "TENURE_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Require a client certificate signed by this CA
    #[arg(long, env = "TENURE_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Where audit records go; - is standard output
    #[arg(long, env = "TENURE_AUDIT_LOG", value_name = "FILE", default_value = "-")]
    audit_log: PathBuf,
    /// The size at which the audit file rotates
    #[arg(long, env = "TENURE_AUDIT_LOG_MAX_BYTES", value_name = "BYTES", default_value_t = 100 << 20, value_parser = clap::value_parser!(u64).range(1..))]
    audit_log_max_bytes: u64,
    /// How many rotated audit files to keep
    #[arg(long, env = "TENURE_AUDIT_LOG_KEEP", value_name = "COUNT", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=1000))]
    audit_log_keep: u32,
    /// Connect to the cluster of this kubeconfig, for policies, lookups and Events
    #[arg(long, env = "TENURE_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Connect with the pod's service account
    #[arg(long, env = "TENURE_IN_CLUSTER", value_parser = BoolishValueParser::new())]
    in_cluster: bool,
    /// Tenure's own namespace, which holds its Secret, Lease and Service and is never guarded
    #[arg(long, env = "TENURE_NAMESPACE", value_name = "NS", default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    /// How long to go on serving after SIGTERM, while callers learn that this replica is leaving
    #[arg(long, env = "TENURE_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "1s")]
    shutdown_delay: SignedDuration,
    /// Which diagnostics go to standard error: error, warn, info or debug
    #[arg(long, env = "TENURE_LOG", value_name = "FILTER", default_value = "info")]
    log: String,
}

fn address(text: &str) -> io::Result<SocketAddr> {
    std::net::ToSocketAddrs::to_socket_addrs(text)?.next().ok_or_else(|| io::ErrorKind::AddrNotAvailable.into())
}

fn bind(address: SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // A burst of writes opens a connection each, far beyond the default backlog.
        socket.listen(4096)
    };
    listen().with_context(|| format!("cannot listen on {address}"))
}

impl Serve {
    pub(super) fn run(self) -> Result<Finding> {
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
        if self.policy.is_empty() {
            engine.set_policies(PolicySet::built_in()?);
        } else {
            server::follow_policies(&engine, self.policy.clone())?;
        }
        let (certificate, key) = self.certificate_files()?;
        server::follow_certificate(&engine, certificate, key, self.client_ca.clone())?;

        let (reviews, admin) = (bind(self.listen)?, bind(self.admin_listen)?);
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
            tokio::time::sleep(delay).await;
        };
        server::serve_reviews(reviews, Arc::clone(&engine), stop).await;

        let unwritten = engine.audit.flush(Duration::from_secs(3));
        let (lost, cause) = engine.audit.losses();
        if lost + unwritten > 0 {
            tracing::error!(total = lost + unwritten, cause, "audit records were lost");
        }
        Ok(())
    }

    async fn client(&self) -> Result<Option<Client>> {
        let config = match (&self.kubeconfig, self.in_cluster) {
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

    fn certificate_files(&self) -> Result<(PathBuf, PathBuf)> {
        match (&self.tls_cert, &self.tls_key) {
            (Some(certificate), Some(key)) => Ok((certificate.clone(), key.clone())),
            (None, None) => {
                let mut hosts = ["localhost", "127.0.0.1", "::1"].map(String::from).to_vec();
                hosts.extend(
                    Some(self.listen.ip())
                        .filter(|ip| !ip.is_unspecified())
                        .map(|ip| ip.to_string())
                        .filter(|ip| !hosts.contains(ip)),
                );
                server::ensure_self_made(Path::new("certs"), &hosts)
            }
            _ => bail!("--tls-cert and --tls-key go together"),
        }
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
