//! Following files as they change. Their contents are polled, which works the same for an editor,
//! a mounted ConfigMap and a network volume.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::Engine;
use super::tls::read_pem;
use crate::files::{self, InputFile};
use crate::k8s::tasks::Vital;

const POLL_INTERVAL: Duration = Duration::from_millis(400);

pub(crate) fn follow_policies(engine: &Arc<Engine>, paths: Vec<PathBuf>) -> Result<()> {
    if paths.iter().any(|path| path == Path::new("-")) {
        bail!("the server reloads its policies, so --policy cannot be standard input");
    }
    follow(
        engine,
        "policies",
        move || files::read(&paths),
        |engine, sources| load_policies(engine, sources),
    )
}

fn load_policies(engine: &Engine, sources: &[InputFile]) -> Result<()> {
    let policies = files::policies(sources)?;
    tracing::info!(count = policies.len(), "loaded policies");
    engine.set_policies(policies);
    Ok(())
}

#[derive(Clone, PartialEq)]
struct Pems {
    certificate: Vec<u8>,
    key: Vec<u8>,
    client_ca: Option<Vec<u8>>,
}

impl Pems {
    fn read(certificate: &Path, key: &Path, client_ca: Option<&Path>) -> Result<Self> {
        Ok(Self {
            certificate: read_pem(certificate)?,
            key: read_pem(key)?,
            client_ca: client_ca.map(read_pem).transpose()?,
        })
    }
}

pub(crate) fn follow_certificate(
    engine: &Arc<Engine>,
    certificate: PathBuf,
    key: PathBuf,
    client_ca: Option<PathBuf>,
) -> Result<()> {
    let pair = format!("{} and {}", certificate.display(), key.display());
    follow(
        engine,
        "certificate",
        move || Pems::read(&certificate, &key, client_ca.as_deref()),
        move |engine, pems| {
            engine
                .tls
                .set(&pems.certificate, &pems.key, pems.client_ca.as_deref())
                .with_context(|| pair.clone())?;
            tracing::info!("loaded the serving certificate");
            Ok(())
        },
    )
}

/// Loads now, and again after each change. Only the first load can fail: later the last good state
/// stays.
fn follow<T: PartialEq + Clone + Send + 'static>(
    engine: &Arc<Engine>,
    source: &'static str,
    read: impl Fn() -> Result<T> + Send + 'static,
    load: impl Fn(&Engine, &T) -> Result<()> + Send + 'static,
) -> Result<()> {
    let first = read()?;
    load(engine, &first)?;
    engine.metrics.set_reload_failing(source, false);
    let engine = Arc::clone(engine);
    std::thread::Builder::new()
        .name(source.to_owned())
        .spawn(move || {
            let _vital = Vital(format!("the reloading of the {source}"));
            keep_reloading(&engine, source, first, read, load);
        })?;
    Ok(())
}

fn keep_reloading<T: PartialEq + Clone>(
    engine: &Engine,
    source: &str,
    first: T,
    read: impl Fn() -> Result<T>,
    load: impl Fn(&Engine, &T) -> Result<()>,
) {
    let mut handled = Ok(first.clone());
    let mut previous = Ok(first);
    loop {
        std::thread::sleep(POLL_INTERVAL);
        let current = read().map_err(|error| format!("{error:#}"));
        // Half of a file can be a valid policy, so a change counts once it has stood still.
        if current == previous && current != handled {
            let result = match &current {
                Ok(contents) => load(engine, contents).map_err(|error| format!("{error:#}")),
                Err(error) => Err(error.clone()),
            };
            if let Err(error) = &result {
                tracing::error!(
                    error,
                    "cannot reload the {source}; keeping the last good state"
                );
            }
            engine.metrics.set_reload_failing(source, result.is_err());
            handled.clone_from(&current);
        }
        previous = current;
    }
}
