//! Starting the server from its settings.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::runtime::Builder;
use tracing_subscriber::EnvFilter;

use super::flags::Serve;
use crate::commands::shared::output::Exit;
use crate::controller::Endpoint;
use crate::records::Sink;
use crate::server::Server;

/// More threads than this only add memory: one of them answers every write of a large cluster.
const MAX_THREADS: usize = 4;

impl Serve {
    pub(crate) fn run(self) -> Result<Exit> {
        self.with_config()?.run_configured()
    }

    fn run_configured(self) -> Result<Exit> {
        let diagnostics = start_logging(&self.log)?;
        let threads = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(MAX_THREADS);
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .enable_all()
            .build()?;
        let result = runtime.block_on(self.serve());
        runtime.shutdown_background();
        diagnostics.flush(Duration::from_secs(1));
        result.map(|()| Exit::Fine)
    }

    async fn serve(self) -> Result<()> {
        let tls = match (self.tls_cert.clone(), self.tls_key.clone()) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => bail!("--tls-cert and --tls-key go together"),
        };
        let server = Server {
            client: self.client().await?,
            register: self.register.then(|| self.url.unwrap_or(Endpoint::Service)),
            namespace: self.namespace,
            policy_files: self.policy,
            listen: self.listen,
            admin_listen: self.admin_listen,
            tls,
            client_ca: self.client_ca,
            max_connections: self.max_connections,
            cluster_name: self.cluster_name.filter(|name| !name.is_empty()),
            audit_log: self.audit_log,
            audit_log_max_bytes: self.audit_log_max_bytes,
            audit_log_keep: self.audit_log_keep,
            shutdown_delay: self.shutdown_delay.unsigned_abs(),
        };
        server.run().await
    }

    async fn client(&self) -> Result<Option<Client>> {
        if self.url.is_some() && !self.register {
            bail!("--url is what --register registers; give both");
        }
        let config = match (&self.kubeconfig, self.in_cluster) {
            (None, false) if self.register => {
                bail!("--register needs --kubeconfig or --in-cluster")
            }
            (None, false) => return Ok(None),
            (Some(_), true) => bail!("give either --kubeconfig or --in-cluster"),
            (None, true) => Config::incluster().context("--in-cluster works only in a pod")?,
            (Some(path), false) => {
                let kubeconfig = Kubeconfig::read_from(path)?;
                Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?
            }
        };
        Ok(Some(crate::k8s::connect(config)?))
    }
}

fn start_logging(filter: &str) -> Result<Sink> {
    let diagnostics = Sink::new("diagnostics", io::stderr())?;
    let writer = diagnostics.clone();
    // kube logs what it fails to parse, which could be a Secret, and Tenure reports each failure
    // itself.
    let filter = EnvFilter::try_new(format!("kube_client=off,kube_runtime=off,{filter}"))
        .context("--log")?;
    let has_colour = anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(has_colour)
        .with_writer(move || writer.clone())
        .init();
    Ok(diagnostics)
}
