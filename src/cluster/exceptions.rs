//! The cluster's OwnershipExceptions. They are read untyped, so that one team's mistake cannot hide another's.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::reflector::Store;
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use super::calls::{list_if_served, untyped};
use super::{has_code, watch};
use crate::ownership::{Exception, Exceptions};
use crate::policy::OwnershipException;

/// For a command: those of all namespaces, or of the current one if only that may be read.
pub(crate) async fn list(client: &Client) -> Result<Vec<Value>, kube::Error> {
    let within = |namespace| list_if_served(untyped::<OwnershipException>(client, namespace));
    let listed = match within(None).await {
        Err(error) if has_code(&error, 403) => within(Some(client.default_namespace())).await,
        listed => listed,
    };
    Ok(listed?.iter().flatten().map(|object| json!(object)).collect())
}

#[derive(Clone)]
pub(crate) struct WatchedExceptions {
    pub(crate) objects: Store<DynamicObject>,
    checked: Arc<ArcSwapOption<Exceptions>>,
}

impl WatchedExceptions {
    pub(crate) fn follow(client: &Client) -> Self {
        let checked = Arc::new(ArcSwapOption::empty());
        let (published, mut known) = (Arc::clone(&checked), HashMap::<_, Option<Arc<Exception>>>::new());
        let (api, resource) =
            (untyped::<OwnershipException>(client, None), ApiResource::erase::<OwnershipException>(&()));
        let objects = watch::mirror(api, None, resource, move |seen| match seen {
            Ok(store) => {
                let read = |object: &Arc<DynamicObject>| {
                    let version = (object.uid(), object.metadata.generation);
                    let earlier = known.remove(&version);
                    (version, earlier.unwrap_or_else(|| Exception::from_document(&json!(**object)).ok().map(Arc::new)))
                };
                known = store.state().iter().map(read).collect();
                let mut all = Exceptions::default();
                known.values().flatten().for_each(|exception| all.add(Arc::clone(exception)));
                published.store(Some(Arc::new(all)));
            }
            // Without the CRD, or the permission to read it, there are none.
            Err(failure) if published.load().is_none() && (failure.has_code(403) || failure.has_code(404)) => {
                published.store(Some(Arc::default()));
            }
            Err(_) => {}
        });
        Self { objects, checked }
    }

    /// Nothing until the API server has answered.
    pub(crate) fn current(&self) -> Option<Arc<Exceptions>> {
        self.checked.load_full()
    }
}
