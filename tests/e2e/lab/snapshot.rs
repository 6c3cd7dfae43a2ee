//! Which objects there are, to show that a refusal has left them all.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Api;

const RESOURCES: [&str; 7] = [
    "configmaps",
    "deployments",
    "jobs",
    "persistentvolumeclaims",
    "secrets",
    "services",
    "statefulsets",
];

/// The uid of each object by its name, or that it is terminating.
#[derive(Debug, Default, PartialEq)]
pub struct Snapshot(BTreeMap<String, String>);

impl Snapshot {
    /// A namespace and its applications' objects. Helm's records come and go, and are left out.
    pub fn of(api: &Api<'_>) -> Self {
        let mut snapshot = Self::default();
        snapshot.add(api, &format!("namespaces/{}", api.namespace));
        for resource in RESOURCES {
            for object in api.get(resource)["items"].as_array().unwrap() {
                if object["type"] != "helm.sh/release.v1" {
                    snapshot.insert(resource, object);
                }
            }
        }
        snapshot
    }

    pub fn add(&mut self, api: &Api<'_>, target: &str) {
        let (resource, _) = target.split_once('/').unwrap();
        self.insert(resource, &api.get(target));
    }

    fn insert(&mut self, resource: &str, object: &Value) {
        let metadata = &object["metadata"];
        let state = if metadata["deletionTimestamp"].is_null() {
            metadata["uid"].as_str().unwrap()
        } else {
            "terminating"
        };
        let name = metadata["name"].as_str().unwrap();
        self.0
            .insert(format!("{resource}/{name}"), state.to_owned());
    }

    /// How many objects there are in the namespace.
    pub fn count(&self) -> usize {
        self.0.len() - 1
    }
}
