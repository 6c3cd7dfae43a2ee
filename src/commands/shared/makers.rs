//! Which field manager made an object, and what its name gives away.

use super::marks::{is_of_kubernetes, name_pattern};
use crate::k8s::FIELD_MANAGER;
use crate::ownership::{MERGED_ENTRY, Object, config_sync};
use crate::policy::Target;

/// The starts of the names under which people write: command lines, browsers and web consoles.
const BY_HAND: [&str; 8] = [
    "kubectl",
    "Mozilla",
    "k9s",
    "node-fetch",
    "dashboard",
    "headlamp",
    "argocd-server",
    "curl",
];

/// What the API server calls a client that keeps its library's or its scaffold's default name.
const COMMON_NAMES: [&str; 12] = [
    "unknown",
    "manager",
    "controller",
    "controller-manager",
    "operator",
    "main",
    "app",
    "Go-http-client",
    "OpenAPI-Generator",
    "python-requests",
    "fabric8-kubernetes-client",
    "okhttp",
];

pub(crate) struct Maker {
    /// With `*` for a version or a hash at its end.
    pub(crate) name: String,
    /// Whether it owns something outside `metadata`, which a claim by field manager takes.
    pub(crate) owns_content: bool,
}

/// Nothing for what Kubernetes makes, such as a Deployment's ReplicaSets, for what Tenure makes, and
/// for Config Sync's inventories, which are guarded without a claim.
pub(crate) fn of(object: &Object<'_>) -> Option<Maker> {
    if config_sync::is_inventory(object) {
        return None;
    }
    if let Some(controller) = object.controller() {
        let version = controller.get("apiVersion").text();
        let group = version.split_once('/').map_or("", |(group, _)| group);
        if !is_custom_group(group) {
            return None;
        }
    }
    // An entry has only the time of its latest write. If none is from the creation, the largest is
    // the best guess.
    let created = object.metadata.get("creationTimestamp").text();
    let entries = object
        .entries
        .iter()
        .filter(|entry| entry.subresource.is_empty());
    let entry = entries.max_by_key(|entry| {
        (
            entry.time() == created,
            entry.owns_content(),
            entry.fields.raw().len(),
        )
    })?;
    let name = &*entry.manager;
    if is_of_kubernetes(name) || [FIELD_MANAGER, MERGED_ENTRY, ""].contains(&name) {
        return None;
    }
    Some(Maker {
        name: name_pattern(name),
        owns_content: entry.owns_content(),
    })
}

/// Whether an API group is none of Kubernetes' own.
pub(crate) fn is_custom_group(group: &str) -> bool {
    let target = Target {
        group: group.into(),
        ..Target::default()
    };
    target.is_custom()
}

pub(crate) fn is_run_by_hand(name: &str) -> bool {
    BY_HAND.iter().any(|start| name.starts_with(start))
}

/// Whether unrelated programs write under this name, so that no manager can reserve it.
pub(crate) fn is_common(name: &str) -> bool {
    COMMON_NAMES.contains(&name)
}
