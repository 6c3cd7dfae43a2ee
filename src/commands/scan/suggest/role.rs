//! The ClusterRole that lets Tenure see the custom kinds that a suggested policy concerns.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::Evidence;
use super::manager::DraftManager;
use super::traces::{GroupKind, group_kind};
use crate::commands::shared::makers::is_custom_group;
use crate::commands::shared::proposal::Item;
use crate::k8s::catalog::Served;
use crate::ownership::Tool;
use crate::verdict::AGGREGATE_TO_PARENTS;

/// Beside cloud resources and sources, the kinds for whose sake an owner's deletion is refused.
const WORTH_KEEPING: [(&str, &str); 3] = [
    ("", "PersistentVolumeClaim"),
    ("", "Namespace"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
];

impl Evidence<'_> {
    /// Nothing if the roles that Tenure ships with are enough.
    pub(super) fn role(
        &self,
        policy: &str,
        managers: &[DraftManager],
        cloud_kinds: &[&Served],
    ) -> Option<Item> {
        let mut by_group = BTreeMap::<&str, BTreeSet<&str>>::new();
        let owners = self.owners_in_between(cloud_kinds);
        for served in owners.iter().chain(cloud_kinds) {
            let resource = &served.resource;
            by_group
                .entry(&resource.group)
                .or_default()
                .insert(&resource.plural);
        }
        let of_tools = self
            .traces
            .tools
            .iter()
            .filter(|(preset, _)| !Tool::of(Some(**preset)).is_an_autoscaler())
            .flat_map(|(_, trace)| &trace.locations);
        for held in of_tools.chain(managers.iter().flat_map(|manager| &manager.made)) {
            by_group
                .entry(&held.group)
                .or_default()
                .insert(&held.resource);
        }

        let mut rules = Vec::new();
        for (group, mut resources) in by_group {
            resources.retain(|resource| !is_read_already(group, resource));
            if is_custom_group(group) && !resources.is_empty() {
                rules.push(json!({"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]}));
            }
        }
        if rules.is_empty() {
            return None;
        }
        let role = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {
                "name": format!("tenure-kinds-{policy}"),
                "labels": {AGGREGATE_TO_PARENTS: "true"},
            },
            "rules": rules,
        });
        let comment = "Lets Tenure see what a deletion takes along: \
                       the custom kinds that are held or protected, and their owners.";
        Some(Item::new(role, vec![comment.to_owned()]))
    }

    /// The kinds that own what is worth keeping, and their owners in turn.
    fn owners_in_between(&self, cloud_kinds: &[&Served]) -> Vec<&Served> {
        let protected: BTreeSet<_> = cloud_kinds.iter().copied().map(group_kind).collect();
        let owners = &self.traces.owners;
        let mut pending: Vec<_> = owners
            .keys()
            .filter(|kind| protected.contains(*kind) || is_worth_keeping(kind))
            .collect();
        let mut found = BTreeSet::new();
        while let Some(kind) = pending.pop() {
            for owner in owners.get(kind).into_iter().flatten() {
                if found.insert(owner) {
                    pending.push(owner);
                }
            }
        }
        found
            .into_iter()
            .filter_map(|(group, kind)| self.catalog.in_any_version(group, kind))
            .collect()
    }
}

fn is_worth_keeping((group, kind): &GroupKind) -> bool {
    WORTH_KEEPING.contains(&(group.as_str(), kind.as_str())) || Tool::behind(group, kind).is_some()
}

fn is_read_already(group: &str, resource: &str) -> bool {
    let mut kinds = Tool::all().iter().flat_map(Tool::kinds_read);
    kinds.any(|kind| kind.group == group && kind.resource == resource)
}
