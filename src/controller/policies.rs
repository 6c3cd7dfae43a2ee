//! The cluster's OwnershipPolicy objects, as every replica follows them.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::api::DynamicObject;
use kube::{Client, ResourceExt};
use serde_json::json;

use super::Replica;
use crate::k8s::collection::{Collection, decode};
use crate::k8s::watch::Watch;
use crate::ownership::{Policy, PolicySet};
use crate::policy::OwnershipPolicy;

/// One policy object.
#[derive(Clone, Default)]
struct Known {
    generation: Option<i64>,
    is_valid: bool,
    in_force: Option<Arc<Policy>>,
}

fn read(object: &DynamicObject, known: Known) -> Known {
    let generation = object.metadata.generation;
    let is_news = known.generation.is_none() || known.generation != generation;
    if !is_news && known.in_force.is_some() {
        return known;
    }
    let stored = json!(object);
    match Policy::from_document(stored.clone()) {
        Ok(policy) => Known {
            generation,
            is_valid: true,
            in_force: Some(policy.into()),
        },
        Err(error) => {
            // The status outlives a restart. What this replica remembers may be newer.
            let in_force = known
                .in_force
                .or_else(|| Policy::last_valid(stored).map(Arc::new));
            let consequence = if in_force.is_some() {
                "keeping its last good version"
            } else {
                "it has no good version, and guards nothing"
            };
            if is_news {
                tracing::error!(policy = object.name_any(), %error, "invalid policy; {consequence}");
            }
            Known {
                generation,
                is_valid: false,
                in_force,
            }
        }
    }
}

/// The objects are watched untyped, so that one bad policy cannot hide the others.
pub(crate) fn follow_cluster_policies(client: &Client, replica: Arc<dyn Replica>) {
    let (mut known, mut was_missing) = (BTreeMap::<Option<String>, Known>::new(), false);
    let watch = Watch::new(
        Collection::of::<OwnershipPolicy>(client, None),
        decode::<DynamicObject>,
    );
    let watch = watch.telling(move |seen| {
        let is_missing = seen.is_err_and(|failure| failure.has_code(404));
        if is_missing && !was_missing {
            tracing::error!(
                "the OwnershipPolicy CRD is missing, so nothing is guarded; install Tenure again"
            );
        }
        was_missing = is_missing;
        replica.set_missing("crd", is_missing);
        let Ok(store) = seen else { return };
        let objects = store.all();
        let current = objects.iter().map(|object| {
            (
                object.uid(),
                read(object, known.remove(&object.uid()).unwrap_or_default()),
            )
        });
        known = current.collect();
        replica.set_failing("policies", !known.values().all(|policy| policy.is_valid));
        let mut policies: Vec<_> = known
            .values()
            .filter_map(|policy| policy.in_force.clone())
            .collect();
        policies.sort_by(|a, b| a.name.cmp(&b.name));
        let policies = PolicySet::of(policies);
        // A write of a status changes no policy.
        if replica
            .policies()
            .is_none_or(|before| before.versions() != policies.versions())
        {
            replica.set_policies(policies);
        }
    });
    watch.start();
}
