//! Watches that keep their last state while the API server is away.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::reflector::{Store, store::Writer};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

/// Short enough that a restarted API server is noticed at once, and far below kube's default.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// How often any watch of this process has failed.
pub(crate) static ERRORS: AtomicU64 = AtomicU64::new(0);

/// Keeps a copy of what `config` selects, and calls `changed` after each complete list and each
/// change. The copy is ready after the first list.
pub(crate) fn mirror<K>(
    api: Api<K>,
    config: watcher::Config,
    kind: K::DynamicType,
    mut changed: impl FnMut(&Store<K>) + Send + 'static,
) -> Store<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    K::DynamicType: Clone + Eq + Hash + Send + Sync,
{
    let mut writer = Writer::new(kind);
    let (store, copy) = (writer.as_reader(), writer.as_reader());
    tokio::spawn(async move {
        let what = api.resource_url().to_owned();
        let mut events = std::pin::pin!(watcher::watcher(api, config));
        let mut failures = 0_u32;
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => {
                    writer.apply_watcher_event(&event);
                    if !matches!(event, Event::Init | Event::InitApply(_)) {
                        failures = 0;
                        changed(&store);
                    }
                }
                Err(error) => {
                    ERRORS.fetch_add(1, Ordering::Relaxed);
                    failures = failures.saturating_add(1);
                    if failures.is_power_of_two() {
                        let error = anyhow::Error::new(error);
                        tracing::warn!(what, error = %error.root_cause(), failures, "cannot watch; keeping the last state");
                    }
                    tokio::time::sleep(RETRY_PAUSE * failures.min(5)).await;
                }
            }
        }
    });
    copy
}
