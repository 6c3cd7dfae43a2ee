//! The cluster's OwnershipExceptions. Each is read by itself, so that one team's mistake cannot
//! hide another's.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use kube::Client;
use serde_json::Value;

use crate::fields::text::{clipped, digest};
use crate::json::Json;
use crate::k8s::collection::Collection;
use crate::k8s::has_code;
use crate::k8s::watch::{Watch, WatchCache};
use crate::ownership::{Exception, Exceptions};
use crate::policy::OwnershipException;

/// For a command: those of all namespaces, or of the current one if only that may be read.
pub(crate) async fn list(client: &Client) -> Result<Vec<Value>, kube::Error> {
    match list_within(client, None).await {
        Err(error) if has_code(&error, 403) => {
            list_within(client, Some(client.default_namespace())).await
        }
        listed => listed,
    }
}

async fn list_within(client: &Client, namespace: Option<&str>) -> Result<Vec<Value>, kube::Error> {
    let collection = Collection::of::<OwnershipException>(client, namespace);
    Ok(collection.list_if_served().await?.unwrap_or_default())
}

/// What a replica keeps of one OwnershipException.
pub(crate) struct WatchedException {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) generation: Option<i64>,
    /// Or why it is invalid.
    pub(crate) exception: Result<Arc<Exception>, String>,
    status_digest: String,
}

impl WatchedException {
    fn read(object: Json<'_>) -> Self {
        let [namespace, name, generation] =
            object
                .get("metadata")
                .get_each(["namespace", "name", "generation"]);
        let namespace = namespace.text().into_owned();
        let name = name.text().into_owned();
        let [spec, status] = object.get_each(["spec", "status"]);
        let exception = match Exception::new(&namespace, &name, value_or_null(spec)) {
            Ok(exception) => Ok(Arc::new(exception)),
            Err(problem) => Err(clipped(&problem.to_string(), 1024).into_owned()),
        };
        Self {
            namespace,
            name,
            generation: generation.raw().parse().ok(),
            exception,
            status_digest: digest(&value_or_null(status).to_string()),
        }
    }

    pub(crate) fn has_status(&self, status: &Value) -> bool {
        self.status_digest == digest(&status.to_string())
    }
}

fn value_or_null(json: Json<'_>) -> Value {
    serde_json::from_str(json.raw()).unwrap_or_default()
}

fn valid_exceptions(store: &WatchCache<WatchedException>) -> Exceptions {
    let mut valid = Exceptions::default();
    for object in store.all() {
        if let Ok(exception) = &object.exception {
            valid.add(Arc::clone(exception));
        }
    }
    valid
}

#[derive(Clone)]
pub(crate) struct WatchedExceptions {
    pub(crate) objects: WatchCache<WatchedException>,
    checked: Arc<ArcSwapOption<Exceptions>>,
}

impl WatchedExceptions {
    pub(crate) fn follow(client: &Client) -> Self {
        let checked = Arc::new(ArcSwapOption::empty());
        let published = Arc::clone(&checked);
        let collection = Collection::of::<OwnershipException>(client, None);
        let watch = Watch::new(collection, |object| Some(WatchedException::read(object)));
        let watch = watch.telling(move |result| match result {
            Ok(store) => published.store(Some(Arc::new(valid_exceptions(store)))),
            Err(failure) => {
                // Without the CRD, or the permission to read it, there are none.
                let there_are_none = failure.has_code(403) || failure.has_code(404);
                if there_are_none && published.load().is_none() {
                    published.store(Some(Arc::default()));
                }
            }
        });
        Self {
            objects: watch.start(),
            checked,
        }
    }

    /// Nothing until the API server has answered.
    pub(crate) fn current(&self) -> Option<Arc<Exceptions>> {
        self.checked.load_full()
    }
}
