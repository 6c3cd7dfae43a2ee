//! The Unlocks or OwnershipExceptions that are in the clusters now.

use kube::ResourceExt;
use kube::api::DynamicObject;
use maud::{Markup, html};
use serde::de::DeserializeOwned;

use crate::policy::Glob;
use crate::web::html::Query;
use crate::web::site::{ClusterData, Latest};
use crate::web::state::Snapshot;

/// An Unlock or an OwnershipException in a cluster.
pub(super) struct ListedObject<'v, Spec> {
    /// The cluster's label.
    pub(super) cluster: &'v str,
    pub(super) object: &'v DynamicObject,
    pub(super) spec: Spec,
}

/// The clusters' objects in the chosen namespaces, and what could not be listed.
pub(super) fn stored<'v, Spec: DeserializeOwned>(
    view: &'v Snapshot<'_>,
    query: &Query,
    part: fn(&ClusterData) -> &Latest<Vec<DynamicObject>>,
) -> (Vec<ListedObject<'v, Spec>>, Markup) {
    let namespace = Glob::new(query.get("namespace").unwrap_or("*").trim());
    let mut found = Vec::new();
    for cluster in &view.clusters {
        let Some(objects) = part(&cluster.known).value.as_deref() else {
            continue;
        };
        for object in objects {
            if namespace.matches(&object.namespace().unwrap_or_default())
                && let Some(spec) = object.data.get("spec")
                && let Ok(spec) = Spec::deserialize(spec)
            {
                found.push(ListedObject {
                    cluster: cluster.label,
                    object,
                    spec,
                });
            }
        }
    }
    let problems = html! {
        @for cluster in &view.clusters {
            @let latest = part(&cluster.known);
            @if latest.is_awaited() { p { "Reading " (cluster.name) "…" } }
            @if let Some(problem) = &latest.problem {
                p .warn { "Those of " (cluster.name) " cannot be listed: " (problem) "." }
            }
        }
    };
    (found, problems)
}
