//! The registration as the cluster has it. Every replica follows it, to know which calls are the
//! API server's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use serde_json::Value;
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::paths::{Call, path_of};
use crate::install::manifests::NAME;
use crate::k8s::collection::{Collection, decode};
use crate::k8s::watch::Watch;

/// An uninstall removes the configurations and then Tenure's right to write them. Waiting this long
/// before putting one back lets it finish.
const RECREATION_DELAY: Duration = Duration::from_secs(5);
/// How long a path still counts after it has left the registration, for an API server that is
/// behind.
const PATH_GRACE: Duration = Duration::from_secs(20);
/// Calls to unknown paths cause at most one read of each configuration in this time.
const REREAD_INTERVAL: Duration = Duration::from_millis(250);
const REREAD_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) fn webhooks_of(configuration: &DynamicObject) -> &[Value] {
    configuration
        .data
        .get("webhooks")
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

pub(super) fn name_of(webhook: &Value) -> &str {
    webhook
        .get("name")
        .and_then(Value::as_str)
        .unwrap_or_default()
}

pub(super) fn is_tenures(webhook: &Value) -> bool {
    name_of(webhook).ends_with(".tenure.dev")
}

#[derive(Default)]
struct SeenConfiguration {
    is_listed: bool,
    object: Option<Arc<DynamicObject>>,
    lost_at: Option<Instant>,
    /// Each path that it names or has named, and when it ceased to.
    paths: HashMap<String, Option<Instant>>,
}

impl SeenConfiguration {
    fn update(&mut self, kind: &str, object: Option<Arc<DynamicObject>>) {
        if object.is_none() && self.object.is_some() {
            self.lost_at = Some(Instant::now());
            tracing::error!(
                "the {kind} {NAME} is missing, so nothing is guarded until it is put back"
            );
        }
        self.note_paths(object.as_deref());
        self.is_listed = true;
        self.object = object;
    }

    fn note_paths(&mut self, configuration: Option<&DynamicObject>) {
        // Every path counts as having left, until the loop below finds that it is still there.
        self.paths
            .retain(|_, left| left.get_or_insert_with(Instant::now).elapsed() < PATH_GRACE);
        let Some(configuration) = configuration else {
            return;
        };
        for path in webhooks_of(configuration).iter().filter_map(path_of) {
            self.paths.insert(path.to_owned(), None);
        }
    }

    fn names(&self, path: &str) -> bool {
        self.paths
            .get(path)
            .is_some_and(|left| left.is_none_or(|left| left.elapsed() < PATH_GRACE))
    }
}

/// One of the two webhook configurations.
pub(super) struct LiveConfiguration {
    pub(super) resource: ApiResource,
    pub(super) api: Api<DynamicObject>,
    seen: watch::Sender<SeenConfiguration>,
    /// When the last read for an unknown path began.
    reread: Mutex<Option<Instant>>,
}

impl LiveConfiguration {
    fn follow(client: &Client, kind: &'static str) -> Self {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
            "admissionregistration.k8s.io",
            "v1",
            kind,
        ));
        let api = Api::all_with(client.clone(), &resource);
        let seen = watch::Sender::new(SeenConfiguration::default());
        let noted = seen.clone();
        let watch = Watch::new(
            Collection::new(client, &resource, None).named(NAME),
            decode::<DynamicObject>,
        );
        let watch = watch.telling(move |copy| {
            if let Ok(copy) = copy {
                let object = copy.all().pop();
                noted.send_modify(|seen| seen.update(kind, object));
            }
        });
        watch.start();
        Self {
            resource,
            api,
            seen,
            reread: Mutex::default(),
        }
    }

    pub(super) fn get(&self) -> Option<Arc<DynamicObject>> {
        self.seen.borrow().object.clone()
    }

    pub(super) fn may_be_written(&self) -> bool {
        let seen = self.seen.borrow();
        seen.object.is_some()
            || seen
                .lost_at
                .is_none_or(|time| time.elapsed() >= RECREATION_DELAY)
    }

    fn names(&self, path: &str) -> bool {
        self.seen.borrow().names(path)
    }

    /// The watch may be behind the API server that calls. Callers that wait share one read, which
    /// began after they asked.
    async fn reread(&self) {
        let asked_at = Instant::now();
        let mut last = self.reread.lock().await;
        match *last {
            Some(began) if began >= asked_at => return,
            Some(began) => sleep_until(began + REREAD_INTERVAL).await,
            None => {}
        }
        let began = Instant::now();
        if let Ok(Ok(object)) = timeout(REREAD_TIMEOUT, self.api.get_opt(NAME)).await {
            self.seen
                .send_modify(|seen| seen.note_paths(object.as_ref()));
        }
        *last = Some(began);
    }
}

pub(crate) struct LiveRegistration {
    pub(super) mutating: LiveConfiguration,
    pub(super) validating: LiveConfiguration,
}

impl LiveRegistration {
    pub(crate) fn follow(client: &Client) -> Self {
        Self {
            mutating: LiveConfiguration::follow(client, "MutatingWebhookConfiguration"),
            validating: LiveConfiguration::follow(client, "ValidatingWebhookConfiguration"),
        }
    }

    /// The mutating one comes first, so that a Defer rule is never enforced without its patch.
    pub(super) fn both(&self) -> [&LiveConfiguration; 2] {
        [&self.mutating, &self.validating]
    }

    pub(crate) fn is_known(&self) -> bool {
        self.both()
            .iter()
            .all(|configuration| configuration.seen.borrow().is_listed)
    }

    /// Whether a call to `path` can have come through the registration.
    pub(crate) async fn names(&self, call: Call, path: &str) -> bool {
        let configuration = if call == Call::Mutate {
            &self.mutating
        } else {
            &self.validating
        };
        if configuration.names(path) {
            return true;
        }
        Box::pin(configuration.reread()).await;
        configuration.names(path)
    }
}
