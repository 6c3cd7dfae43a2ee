//! The cluster's OwnershipExceptions. Each is read by itself, so that one team's mistake cannot hide another's.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use kube::Client;
use serde_json::Value;

use crate::fields::text::{clipped, digest};
use crate::json::Json;
use crate::k8s::collection::Collection;
use crate::k8s::has_code;
use crate::k8s::watch::{Store, Watch};
use crate::ownership::{Exception, Exceptions};
use crate::policy::OwnershipException;

/// For a command: those of all namespaces, or of the current one if only that may be read.
pub(crate) async fn list(client: &Client) -> Result<Vec<Value>, kube::Error> {
    let within = async |namespace| {
        Collection::of::<OwnershipException>(client, namespace)
            .list_if_served()
            .await
    };
    let listed = match within(None).await {
        Err(error) if has_code(&error, 403) => within(Some(client.default_namespace())).await,
        listed => listed,
    };
    Ok(listed?.unwrap_or_default())
}

/// What a replica keeps of one.
pub(crate) struct Seen {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) generation: Option<i64>,
    /// Or why it is invalid.
    pub(crate) exception: Result<Arc<Exception>, String>,
    status_digest: String,
}

impl Seen {
    fn read(object: Json<'_>) -> Self {
        let [namespace, name, generation] =
            object
                .get("metadata")
                .get_each(["namespace", "name", "generation"]);
        let (namespace, name) = (namespace.text().into_owned(), name.text().into_owned());
        let [spec, status] = object
            .get_each(["spec", "status"])
            .map(|part| serde_json::from_str::<Value>(part.raw()).unwrap_or_default());
        let exception = Exception::new(&namespace, &name, spec);
        Self {
            namespace,
            name,
            generation: generation.raw().parse().ok(),
            exception: exception
                .map(Arc::new)
                .map_err(|problem| clipped(&problem.to_string(), 1024).into_owned()),
            status_digest: digest(&status.to_string()),
        }
    }

    pub(crate) fn has_status(&self, status: &Value) -> bool {
        self.status_digest == digest(&status.to_string())
    }
}

#[derive(Clone)]
pub(crate) struct WatchedExceptions {
    pub(crate) objects: Store<Seen>,
    checked: Arc<ArcSwapOption<Exceptions>>,
}

impl WatchedExceptions {
    pub(crate) fn follow(client: &Client) -> Self {
        let checked = Arc::new(ArcSwapOption::empty());
        let published = Arc::clone(&checked);
        let watch = Watch::new(
            Collection::of::<OwnershipException>(client, None),
            |object| Some(Seen::read(object)),
        );
        let watch = watch.telling(move |seen| match seen {
            Ok(store) => {
                let mut all = Exceptions::default();
                store
                    .all()
                    .iter()
                    .flat_map(|seen| &seen.exception)
                    .for_each(|one| all.add(Arc::clone(one)));
                published.store(Some(Arc::new(all)));
            }
            // Without the CRD, or the permission to read it, there are none.
            Err(failure)
                if published.load().is_none()
                    && (failure.has_code(403) || failure.has_code(404)) =>
            {
                published.store(Some(Arc::default()));
            }
            Err(_) => {}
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
