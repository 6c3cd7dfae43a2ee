//! Watches that keep their last state while the API server is away.
//!
//! This is not kube's `watcher`. That one waits five minutes on a connection that has gone silent,
//! keeps whole objects, and stops at one that it cannot decode. This one has the API server end
//! each watch early and counts on hearing that, and keeps of each object only what its caller
//! reads.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::collection::Collection;
use super::{has_code, tasks};
use crate::json::{Document, Json};

/// Short enough that a restarted API server is noticed at once.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const WATCH_SECONDS: u32 = 20;
/// For a page of a list, and for the end of a watch once it is due.
const TIMEOUT: Duration = Duration::from_secs(15);

/// How often any watch of this process has failed.
pub(crate) static ERRORS: AtomicU64 = AtomicU64::new(0);
/// How many are failing now, and so may be behind.
pub(crate) static STALE: AtomicI64 = AtomicI64::new(0);

#[derive(Debug, thiserror::Error)]
pub(crate) enum WatchError {
    #[error("the API server has gone silent")]
    Silent(#[from] tokio::time::error::Elapsed),
    #[error(transparent)]
    Api(#[from] kube::Error),
}

impl WatchError {
    pub(crate) fn has_code(&self, code: u16) -> bool {
        matches!(self, Self::Api(error) if has_code(error, code))
    }
}

struct Cache<T> {
    /// By `NAME`, or `NAMESPACE/NAME`.
    objects: BTreeMap<String, Arc<T>>,
    is_listed: bool,
    is_failing: bool,
}

/// What a watch has seen.
pub(crate) struct WatchCache<T>(Arc<RwLock<Cache<T>>>);

impl<T> Clone for WatchCache<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> WatchCache<T> {
    fn read(&self) -> RwLockReadGuard<'_, Cache<T>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Cache<T>)) {
        change(&mut self.0.write().unwrap_or_else(PoisonError::into_inner));
    }

    /// `key` is `NAME`, or `NAMESPACE/NAME`.
    pub(crate) fn get(&self, key: &str) -> Option<Arc<T>> {
        self.read().objects.get(key).cloned()
    }

    pub(crate) fn all(&self) -> Vec<Arc<T>> {
        self.read().objects.values().cloned().collect()
    }

    pub(crate) fn for_each(&self, mut visit: impl FnMut(&T)) {
        for object in self.read().objects.values() {
            visit(object);
        }
    }

    /// Whether the first list has succeeded or failed.
    pub(crate) fn is_answered(&self) -> bool {
        let cache = self.read();
        cache.is_listed || cache.is_failing
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.read().is_listed
    }

    /// Whether it is keeping up, as far as it can tell.
    pub(crate) fn is_current(&self) -> bool {
        let cache = self.read();
        cache.is_listed && !cache.is_failing
    }
}

fn key_of(object: Json<'_>) -> String {
    let [namespace, name] = object
        .get("metadata")
        .get_each(["namespace", "name"])
        .map(Json::text);
    if namespace.is_empty() {
        name.into_owned()
    } else {
        format!("{namespace}/{name}")
    }
}

type ReadObject<T> = Box<dyn Fn(Json<'_>) -> Option<T> + Send + Sync>;
type Listener<T> = Box<dyn FnMut(Result<&WatchCache<T>, &WatchError>) + Send>;

pub(crate) struct Watch<T> {
    collection: Collection,
    read: ReadObject<T>,
    tell: Listener<T>,
    is_optional: bool,
    store: WatchCache<T>,
    /// Where the watch goes on from. Without one it takes a list.
    version: Option<String>,
    failures: u32,
    is_stale: bool,
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        STALE.fetch_sub(self.is_stale.into(), Ordering::Relaxed);
    }
}

impl<T: Send + Sync + 'static> Watch<T> {
    /// It keeps what `read` makes of each object, and leaves out one for which that gives nothing.
    pub(crate) fn new(
        collection: Collection,
        read: impl Fn(Json<'_>) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        let cache = Cache {
            objects: BTreeMap::new(),
            is_listed: false,
            is_failing: false,
        };
        Self {
            collection,
            read: Box::new(read),
            tell: Box::new(|_| {}),
            is_optional: false,
            store: WatchCache(Arc::new(cache.into())),
            version: None,
            failures: 0,
            is_stale: false,
        }
    }

    /// `tell` is called after each complete list, each change and each failure.
    pub(crate) fn telling(
        mut self,
        tell: impl FnMut(Result<&WatchCache<T>, &WatchError>) + Send + 'static,
    ) -> Self {
        self.tell = Box::new(tell);
        self
    }

    /// For a kind that the cluster need not have, or let Tenure watch. Neither is then a failure to
    /// report.
    pub(crate) fn optional(mut self) -> Self {
        self.is_optional = true;
        self
    }

    pub(crate) fn start(self) -> WatchCache<T> {
        let (store, task) = self.start_for_a_while();
        task.detach();
        store
    }

    /// It ends when the handle is dropped.
    pub(crate) fn start_for_a_while(self) -> (WatchCache<T>, AbortOnDropHandle<()>) {
        let store = self.store.clone();
        let name = format!("the watch of {}", self.collection.path);
        (
            store,
            AbortOnDropHandle::new(tasks::spawn(name, self.run())),
        )
    }

    async fn run(mut self) {
        loop {
            let result = match self.version.clone() {
                Some(version) => self.watch(&version).await,
                None => self.list().await,
            };
            match result {
                Ok(()) => {}
                Err(failure) if failure.has_code(410) => self.version = None,
                Err(failure) => self.fail(failure).await,
            }
        }
    }

    async fn list(&mut self) -> Result<(), WatchError> {
        let collection = self.collection.clone();
        if self.is_optional {
            // Without the right to watch, it would list everything again and again.
            let trial = collection.clone().named("-").watch_request("0", 1)?;
            drop(timeout(TIMEOUT, collection.client.request_stream(trial)).await??);
        }
        let mut pages = collection.pages();
        let mut objects = BTreeMap::new();
        let mut version = String::new();
        while let Some(page) = timeout(TIMEOUT, pages.next()).await?? {
            for object in page.root().get("items").items() {
                if let Some(kept) = (self.read)(object) {
                    objects.insert(key_of(object), Arc::new(kept));
                }
            }
            let metadata = page.root().get("metadata");
            version = metadata.get("resourceVersion").text().into_owned();
        }
        self.version = Some(version);
        self.set_stale(false);
        if std::mem::take(&mut self.failures) > 0 && !self.is_optional {
            tracing::info!(what = collection.path, "watching again");
        }
        self.store.change(|cache| {
            *cache = Cache {
                objects,
                is_listed: true,
                is_failing: false,
            }
        });
        (self.tell)(Ok(&self.store));
        Ok(())
    }

    async fn watch(&mut self, version: &str) -> Result<(), WatchError> {
        let started = Instant::now();
        let client = self.collection.client.clone();
        let request = self.collection.watch_request(version, WATCH_SECONDS)?;
        let follow = async {
            let mut lines = std::pin::pin!(client.request_stream(request).await?.lines());
            while let Some(line) = lines.try_next().await.map_err(kube::Error::ReadEvents)? {
                let event =
                    Document::parse(line).map_err(|error| kube::Error::Service(error.into()))?;
                self.apply(event.root())?;
            }
            Ok::<_, kube::Error>(())
        };
        timeout(Duration::from_secs(WATCH_SECONDS.into()) + TIMEOUT, follow).await??;
        // A watch that ends at once, as one does that is answered with an error page, must not
        // spin.
        if started.elapsed() < RETRY_PAUSE {
            self.version = None;
            sleep(RETRY_PAUSE).await;
        }
        Ok(())
    }

    fn apply(&mut self, event: Json<'_>) -> Result<(), kube::Error> {
        let object = event.get("object");
        match &*event.get("type").text() {
            "ERROR" => {
                let status = serde_json::from_str(object.raw()).map_err(kube::Error::SerdeError)?;
                return Err(kube::Error::Api(status));
            }
            "BOOKMARK" => {}
            "DELETED" => self.set_object(object, None),
            _ => self.set_object(object, (self.read)(object)),
        }
        let version = object.get("metadata").get("resourceVersion");
        self.version = version.as_str().map(Into::into);
        Ok(())
    }

    /// Removes the object if nothing of it is `kept`.
    fn set_object(&mut self, object: Json<'_>, kept: Option<T>) {
        self.store.change(|cache| {
            match kept {
                Some(kept) => cache.objects.insert(key_of(object), Arc::new(kept)),
                None => cache.objects.remove(&key_of(object)),
            };
        });
        (self.tell)(Ok(&self.store));
    }

    fn set_stale(&mut self, is_stale: bool) {
        let was_stale = std::mem::replace(&mut self.is_stale, is_stale);
        STALE.fetch_add(
            i64::from(is_stale) - i64::from(was_stale),
            Ordering::Relaxed,
        );
    }

    /// Whatever was missed, the next list makes up for it.
    async fn fail(&mut self, failure: WatchError) {
        self.version = None;
        self.failures = self.failures.saturating_add(1);
        self.store.change(|cache| cache.is_failing = true);
        (self.tell)(Err(&failure));
        let is_expected = self.is_optional && (failure.has_code(403) || failure.has_code(404));
        // Nothing can be missed of a kind that the cluster does not have.
        self.set_stale(!is_expected && !failure.has_code(404));
        if !is_expected {
            ERRORS.fetch_add(1, Ordering::Relaxed);
        }
        if !is_expected && self.failures.is_power_of_two() {
            let error = match failure {
                WatchError::Silent(_) => failure.to_string(),
                WatchError::Api(error) => anyhow::Error::new(error).root_cause().to_string(),
            };
            tracing::warn!(
                what = self.collection.path,
                %error,
                failures = self.failures,
                "cannot watch; keeping the last state"
            );
        }
        // There can be hundreds of kinds that Tenure may not watch.
        let longest = if is_expected { 30 } else { 5 };
        sleep(RETRY_PAUSE * self.failures.min(longest)).await;
    }
}
