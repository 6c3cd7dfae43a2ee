//! How inventories, manifests and owner references name an object.

use serde::{Deserialize, Serialize};

use crate::json::Json;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub(crate) group: String,
    pub(crate) kind: String,
    /// It may be set for a cluster-scoped object too, and then means nothing.
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Identity {
    /// From an item with the keys of this struct, as an Application or a ResourceGroup has them.
    pub(crate) fn listed_in(item: Json<'_>) -> Self {
        let [group, kind, namespace, name] = item
            .get_each(["group", "kind", "namespace", "name"])
            .map(|value| value.text().into_owned());
        Self {
            group,
            kind,
            namespace,
            name,
        }
    }

    /// `namespace` is the dependent's.
    pub(crate) fn of_owner(reference: Json<'_>, namespace: &str) -> Self {
        let [api_version, kind, name] = reference
            .get_each(["apiVersion", "kind", "name"])
            .map(Json::text);
        Self::new(&api_version, &kind, namespace, &name)
    }

    pub(crate) fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let (group, _) = api_version.split_once('/').unwrap_or_default();
        Self {
            group: group.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}
