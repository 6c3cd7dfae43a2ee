//! The server's settings, as flags and environment variables.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;
use clap::builder::BoolishValueParser;
use jiff::SignedDuration;

use crate::controller::Endpoint;
use crate::simulator::DEFAULT_NAMESPACE;

/// Run the admission webhook
#[derive(Args, Debug)]
#[command(after_help = "\
Examples:
  tenure serve
  tenure serve --policy policies/ --tls-cert tls.crt --tls-key tls.key --kubeconfig ~/.kube/config
  tenure serve --in-cluster --register --listen 0.0.0.0:8443")]
pub(crate) struct Serve {
    /// A policy file or folder, reloaded on change; may be repeated [default: the cluster's
    /// policies if connected, else a built-in one for Config Sync, Flux and Argo CD]
    #[arg(long, env = "TENURE_POLICY", value_name = "PATH")]
    pub(super) policy: Vec<PathBuf>,
    /// Where to serve /validate and /mutate over HTTPS
    #[arg(
        long,
        env = "TENURE_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:8443",
        value_parser = address
    )]
    pub(super) listen: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics over HTTP
    #[arg(
        long,
        env = "TENURE_ADMIN_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:9090",
        value_parser = address
    )]
    pub(super) admin_listen: SocketAddr,
    /// The serving certificate, reloaded on change [default: made on first start in certs/]
    #[arg(long, env = "TENURE_TLS_CERT", value_name = "FILE")]
    pub(super) tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "TENURE_TLS_KEY", value_name = "FILE")]
    pub(super) tls_key: Option<PathBuf>,
    /// Require a client certificate signed by this CA
    #[arg(long, env = "TENURE_CLIENT_CA", value_name = "FILE")]
    pub(super) client_ca: Option<PathBuf>,
    /// How many HTTPS connections to hold at once. An API server opens up to 200 by default
    #[arg(
        long,
        env = "TENURE_MAX_CONNECTIONS",
        value_name = "COUNT",
        default_value_t = 2048,
        value_parser = clap::value_parser!(u16).range(1..)
    )]
    pub(super) max_connections: u16,
    /// A name for this cluster, which every record then has as `cluster`
    #[arg(long, env = "TENURE_CLUSTER_NAME", value_name = "NAME")]
    pub(super) cluster_name: Option<String>,
    /// Where audit records go; - is standard output
    #[arg(
        long,
        env = "TENURE_AUDIT_LOG",
        value_name = "FILE",
        default_value = "-"
    )]
    pub(super) audit_log: PathBuf,
    /// The size at which the audit file rotates
    #[arg(
        long,
        env = "TENURE_AUDIT_LOG_MAX_BYTES",
        value_name = "BYTES",
        default_value_t = 100 << 20,
        value_parser = clap::value_parser!(u64).range(1..)
    )]
    pub(super) audit_log_max_bytes: u64,
    /// How many rotated audit files to keep
    #[arg(
        long,
        env = "TENURE_AUDIT_LOG_KEEP",
        value_name = "COUNT",
        default_value_t = 5,
        value_parser = clap::value_parser!(u32).range(1..=1000)
    )]
    pub(super) audit_log_keep: u32,
    /// Connect to the cluster of this kubeconfig, for policies, lookups and Events
    #[arg(long, env = "TENURE_KUBECONFIG", value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// Connect with the pod's service account
    #[arg(long, env = "TENURE_IN_CLUSTER", value_parser = BoolishValueParser::new())]
    pub(super) in_cluster: bool,
    /// Keep the certificates in a Secret, and both webhook configurations, current, and keep the history
    #[arg(long, env = "TENURE_REGISTER", value_parser = BoolishValueParser::new())]
    pub(super) register: bool,
    /// Register this base URL in place of the Service, to run outside the cluster
    #[arg(long, env = "TENURE_URL", value_name = "URL")]
    pub(super) url: Option<Endpoint>,
    /// Tenure's own namespace, which holds its Secret, Lease and Service and is never guarded
    #[arg(long, env = "TENURE_NAMESPACE", value_name = "NS", default_value = DEFAULT_NAMESPACE)]
    pub(super) namespace: String,
    /// How long to go on serving after SIGTERM, while callers learn that this replica is leaving
    #[arg(
        long,
        env = "TENURE_SHUTDOWN_DELAY",
        value_name = "DURATION",
        default_value = "1s"
    )]
    pub(super) shutdown_delay: SignedDuration,
    /// Which diagnostics go to standard error: error, warn, info or debug
    #[arg(
        long,
        env = "TENURE_LOG",
        value_name = "FILTER",
        default_value = "info"
    )]
    pub(super) log: String,
    /// A YAML file of these settings, such as `auditLog: FILE`; may be repeated, each laid over the
    /// last. Flags and the environment win
    #[arg(long, env = "TENURE_CONFIG", value_name = "FILE")]
    pub(super) config: Vec<PathBuf>,
}

fn address(text: &str) -> io::Result<SocketAddr> {
    std::net::ToSocketAddrs::to_socket_addrs(text)?
        .next()
        .ok_or_else(|| io::ErrorKind::AddrNotAvailable.into())
}
