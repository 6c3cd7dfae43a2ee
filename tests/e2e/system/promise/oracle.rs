//! What must stay true. It reads only the API server.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::lab::Cluster;

/// The one volume of each team whose deletion gets a yes.
pub const SPARE: &str = "spare";
pub const DEFINITION: &str = "customresourcedefinitions/gadgets.example.com";

pub struct Oracle<'c> {
    cluster: &'c Cluster,
    namespaces: Vec<String>,
    /// Every protected object that there has been, by its uid.
    seen: BTreeMap<String, String>,
}

impl<'c> Oracle<'c> {
    pub fn new(cluster: &'c Cluster, namespaces: Vec<String>) -> Self {
        let mut oracle = Self {
            cluster,
            namespaces,
            seen: BTreeMap::new(),
        };
        oracle.check();
        oracle
    }

    pub fn count(&self) -> usize {
        self.seen.len()
    }

    /// An object that is terminating is as good as gone, and so is one in a Namespace or of a CRD
    /// that is.
    #[track_caller]
    pub fn check(&mut self) {
        let admin = self.cluster.admin();
        for container in self
            .namespaces
            .iter()
            .map(|name| format!("namespaces/{name}"))
            .chain([DEFINITION.to_owned()])
        {
            assert!(
                admin.has(&container),
                "{container} was deleted with protected objects in it"
            );
        }
        let alive = self.alive();
        let lost: Vec<_> = self
            .seen
            .iter()
            .filter(|(uid, _)| !alive.contains_key(*uid))
            .map(|(_, name)| name)
            .collect();
        assert!(lost.is_empty(), "deleted without a yes: {lost:?}");
        self.seen.extend(alive);
    }

    fn alive(&self) -> BTreeMap<String, String> {
        let mut alive = BTreeMap::new();
        for namespace in &self.namespaces {
            for resource in ["persistentvolumeclaims", "gadgets"] {
                let list = self.cluster.within(namespace).get(resource);
                let all = list["items"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|item| &item["metadata"]);
                for metadata in
                    all.filter(|one| one["deletionTimestamp"].is_null() && one["name"] != SPARE)
                {
                    let [uid, name] =
                        ["uid", "name"].map(|key| Value::as_str(&metadata[key]).unwrap());
                    alive.insert(uid.to_owned(), format!("{namespace}/{resource}/{name}"));
                }
            }
        }
        alive
    }
}
