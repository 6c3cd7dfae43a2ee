//! The cluster's OwnershipPolicy objects, as every replica follows them.

use std::collections::BTreeMap;
use std::mem;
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
struct KnownPolicy {
    generation: Option<i64>,
    is_valid: bool,
    in_force: Option<Arc<Policy>>,
}

/// By their UIDs.
type KnownPolicies = BTreeMap<Option<String>, KnownPolicy>;

fn read(object: &DynamicObject, known: KnownPolicy) -> KnownPolicy {
    let generation = object.metadata.generation;
    let has_changed = known.generation.is_none() || known.generation != generation;
    if !has_changed && known.in_force.is_some() {
        return known;
    }
    let stored = json!(object);
    match Policy::from_document(stored.clone()) {
        Ok(policy) => KnownPolicy {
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
            if has_changed {
                tracing::error!(
                    policy = object.name_any(),
                    %error,
                    "invalid policy; {consequence}"
                );
            }
            KnownPolicy {
                generation,
                is_valid: false,
                in_force,
            }
        }
    }
}

fn read_all(objects: &[Arc<DynamicObject>], mut known: KnownPolicies) -> KnownPolicies {
    let mut current = KnownPolicies::new();
    for object in objects {
        let uid = object.uid();
        let before = known.remove(&uid).unwrap_or_default();
        current.insert(uid, read(object, before));
    }
    current
}

fn supply(replica: &dyn Replica, known: &KnownPolicies) {
    replica.set_failing("policies", !known.values().all(|policy| policy.is_valid));
    let mut policies: Vec<_> = known
        .values()
        .filter_map(|policy| policy.in_force.clone())
        .collect();
    policies.sort_by(|a, b| a.name.cmp(&b.name));
    let policies = PolicySet::of(policies);
    // A write of a status changes no policy.
    let has_changed = replica
        .policies()
        .is_none_or(|before| before.versions() != policies.versions());
    if has_changed {
        replica.set_policies(policies);
    }
}

/// The objects are watched untyped, so that one bad policy cannot hide the others.
pub(crate) fn follow_cluster_policies(client: &Client, replica: Arc<dyn Replica>) {
    let mut known = KnownPolicies::new();
    let mut was_missing = false;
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
        if let Ok(store) = seen {
            known = read_all(&store.all(), mem::take(&mut known));
            supply(&*replica, &known);
        }
    });
    watch.start();
}
