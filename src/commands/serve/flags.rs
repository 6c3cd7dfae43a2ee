//! The server's settings, from flags, the environment and `--config` files.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::builder::BoolishValueParser;
use clap::{Args, Command, FromArgMatches};
use jiff::SignedDuration;
use serde_json::Value;

use crate::controller::Endpoint;
use crate::files;
use crate::kit::merge::{ConfigError, ConfigMerger};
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
    #[arg(long, env = "TENURE_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8443", value_parser = address)]
    pub(super) listen: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics over HTTP
    #[arg(long, env = "TENURE_ADMIN_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9090", value_parser = address)]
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
    #[arg(long, env = "TENURE_MAX_CONNECTIONS", value_name = "COUNT", default_value_t = 2048, value_parser = clap::value_parser!(u16).range(1..))]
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
    #[arg(long, env = "TENURE_AUDIT_LOG_MAX_BYTES", value_name = "BYTES", default_value_t = 100 << 20, value_parser = clap::value_parser!(u64).range(1..))]
    pub(super) audit_log_max_bytes: u64,
    /// How many rotated audit files to keep
    #[arg(long, env = "TENURE_AUDIT_LOG_KEEP", value_name = "COUNT", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=1000))]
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

impl Serve {
    /// The same command line, read again with the `--config` files as its defaults.
    pub(super) fn with_config(self) -> Result<Self> {
        if self.config.is_empty() {
            return Ok(self);
        }
        let layers = self
            .config
            .iter()
            .map(|path| files::text_of(path))
            .collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = self
            .config
            .iter()
            .map(|path| path.display().to_string())
            .collect();
        let merged = match ConfigMerger::new().merge(&layers) {
            Err(ConfigError::Unreadable(layer, cause)) => {
                bail!(
                    "{}: {cause}",
                    names.get(layer - 1).map_or("--config", String::as_str)
                )
            }
            other => other?,
        };
        let files = names.join(", ");
        let mut command = Self::augment_args(Command::new("serve"));
        for (key, value) in merged
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
        {
            let settings: Vec<_> = command
                .get_arguments()
                .filter(|flag| flag.get_id() != "config")
                .collect();
            let Some(flag) = settings
                .iter()
                .find(|flag| in_camel_case(flag.get_id().as_str()).eq_ignore_ascii_case(key))
            else {
                let known: Vec<_> = settings
                    .iter()
                    .map(|flag| in_camel_case(flag.get_id().as_str()))
                    .collect();
                bail!(
                    "{files}: unknown setting {key:?}; the settings are {}",
                    known.join(", ")
                );
            };
            let values = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            if values
                .iter()
                .any(|value| value.is_object() || value.is_array())
                || (value.is_array() && flag.get_id() != "policy")
            {
                bail!("{files}: {key} takes a single value");
            }
            let texts: Vec<_> = values
                .iter()
                .map(|value| {
                    value
                        .as_str()
                        .map_or_else(|| Value::to_string(value), str::to_owned)
                })
                .collect();
            // Tried as a flag first, so that a bad value is reported with its file and key.
            let (id, long) = (
                flag.get_id().clone(),
                flag.get_long().unwrap_or_default().to_owned(),
            );
            let probe = Command::new("serve").arg(
                clap::Arg::new("value")
                    .long(long.clone())
                    .value_parser(flag.get_value_parser().clone()),
            );
            for text in &texts {
                if let Err(error) = probe
                    .clone()
                    .try_get_matches_from(["serve", &format!("--{long}={text}")])
                {
                    bail!(
                        "{files}: {key}: {}",
                        error
                            .to_string()
                            .lines()
                            .next()
                            .unwrap_or_default()
                            .trim_start_matches("error: ")
                    );
                }
            }
            command = command.mut_arg(id, |flag| flag.default_values(texts));
        }
        Ok(Self::from_arg_matches(
            &command.try_get_matches_from(
                crate::commands::shared::arguments::command_first(std::env::args_os().collect())
                    .into_iter()
                    .skip(1),
            )?,
        )?)
    }
}

fn in_camel_case(id: &str) -> String {
    let starts_word = std::iter::once(false).chain(id.chars().map(|c| c == '_'));
    let letters = id.chars().zip(starts_word).filter(|(c, _)| *c != '_');
    letters
        .map(|(c, starts_word)| {
            if starts_word {
                c.to_ascii_uppercase()
            } else {
                c
            }
        })
        .collect()
}
