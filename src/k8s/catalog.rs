//! The resources that a cluster serves, under every spelling that kubectl takes.

use std::collections::HashSet;

use http::StatusCode;
use http::header::{ACCEPT, ETAG, HeaderValue, IF_NONE_MATCH};
#[cfg(test)]
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::api::{ApiResource, DynamicObject};
use kube::client::Body;
use kube::core::GroupVersion;
use kube::core::discovery::v2::{
    ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscoveryList, APIResourceDiscovery,
};
use kube::{Api, Client};
use serde_json::json;

use super::calls::failure;
use super::collection::Collection;
use crate::policy::{ResourcePattern, Target};

#[derive(Clone, Debug)]
pub(crate) struct Served {
    pub(crate) resource: ApiResource,
    pub(crate) is_namespaced: bool,
    pub(crate) is_listable: bool,
    pub(crate) is_writable: bool,
    /// Those that can be written to.
    pub(crate) subresources: Vec<String>,
    pub(crate) categories: Vec<String>,
    /// Its singular and short names.
    aliases: Vec<String>,
}

impl Served {
    /// Nothing for a resource that has only subresources.
    fn new(version: &GroupVersion, listed: &APIResourceDiscovery) -> Option<Self> {
        let plural = listed.resource.as_ref()?;
        let kind = listed.response_kind.as_ref()?.kind.as_ref()?;
        let subresources = listed
            .subresources
            .iter()
            .filter(|subresource| has_a_write_verb(&subresource.verbs))
            .filter_map(|subresource| subresource.subresource.clone())
            .collect();
        let mut aliases = listed.short_names.clone();
        aliases.extend(listed.singular_resource.clone());
        aliases.push(kind.to_lowercase());
        Some(Self {
            resource: ApiResource::from_gvk_with_plural(&version.clone().with_kind(kind), plural),
            is_namespaced: listed.scope.as_deref() == Some("Namespaced"),
            is_listable: listed.verbs.iter().any(|verb| verb == "list"),
            is_writable: has_a_write_verb(&listed.verbs),
            subresources,
            categories: listed.categories.clone(),
            aliases,
        })
    }

    /// Whether `name` is its plural or an alias.
    fn is_called(&self, name: &str) -> bool {
        self.resource.plural == name || self.aliases.iter().any(|alias| alias == name)
    }

    /// Whether `suffix` is its `GROUP` or its `VERSION.GROUP`.
    fn is_in(&self, suffix: &str) -> bool {
        let ApiResource { group, version, .. } = &self.resource;
        suffix == group || suffix.split_once('.') == Some((version, group))
    }

    /// A cluster-scoped resource is in no namespace, whichever is asked for.
    fn scope<'n>(&self, namespace: Option<&'n str>) -> Option<&'n str> {
        if self.is_namespaced { namespace } else { None }
    }

    /// `deployments.apps`
    pub(crate) fn name(&self) -> String {
        let ApiResource { plural, group, .. } = &self.resource;
        if group.is_empty() {
            plural.clone()
        } else {
            format!("{plural}.{group}")
        }
    }

    pub(crate) fn target(&self) -> Target<'_> {
        Target {
            group: (*self.resource.group).into(),
            resource: (*self.resource.plural).into(),
            ..Target::default()
        }
    }

    /// Those in `namespace`, or all of them.
    pub(crate) fn objects(&self, client: &Client, namespace: Option<&str>) -> Collection {
        Collection::new(client, &self.resource, self.scope(namespace))
    }

    /// An object of this resource as JSON with its type, which list items and bare metadata lack.
    pub(crate) fn typed(&self, object: &impl serde::Serialize) -> serde_json::Value {
        let mut object = serde_json::to_value(object).unwrap_or_default();
        let type_meta = json!({
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
        });
        json_patch::merge(&mut object, &type_meta);
        object
    }

    /// For `namespace`, or for all of them.
    pub(crate) fn api(&self, client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
        match self.scope(namespace) {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        }
    }
}

fn has_a_write_verb(verbs: &[String]) -> bool {
    verbs
        .iter()
        .any(|verb| matches!(verb.as_str(), "create" | "update" | "patch" | "delete"))
}

/// Every version of every resource: the core group first, and each group's preferred version first.
#[derive(Default)]
pub(crate) struct Catalog {
    served: Vec<Served>,
    /// Group versions that did not answer, as an aggregated API may not.
    pub(crate) unavailable: Vec<String>,
    /// What those served when they last answered, as far as the API server remembers.
    last_known: Vec<Served>,
}

impl Catalog {
    pub(crate) async fn discover(client: &Client) -> Result<Self, kube::Error> {
        let catalog = Discovery::new(client.clone()).poll().await?;
        Ok(catalog.unwrap_or_default())
    }

    fn add(&mut self, list: &APIGroupDiscoveryList) {
        for group in &list.items {
            let name = group
                .metadata
                .as_ref()
                .and_then(|metadata| metadata.name.as_deref())
                .unwrap_or_default();
            for listed in &group.versions {
                let version = GroupVersion::gv(name, listed.version.as_deref().unwrap_or_default());
                let resources = listed
                    .resources
                    .iter()
                    .filter_map(|resource| Served::new(&version, resource));
                if listed.freshness.as_deref() == Some("Stale") {
                    self.unavailable.push(version.api_version());
                    self.last_known.extend(resources);
                } else {
                    self.served.extend(resources);
                }
            }
        }
    }

    #[cfg(test)]
    pub(crate) fn of(
        lists: impl IntoIterator<Item = APIResourceList>,
        unavailable: Vec<String>,
    ) -> Self {
        let mut served = Vec::new();
        for list in lists {
            for resource in &list.resources {
                if resource.name.contains('/') {
                    continue;
                }
                let listed = json!({
                    "resource": resource.name,
                    "responseKind": {"kind": resource.kind},
                    "scope": if resource.namespaced { "Namespaced" } else { "Cluster" },
                    "verbs": resource.verbs,
                    "singularResource": resource.singular_name,
                    "shortNames": resource.short_names.clone().unwrap_or_default(),
                    "categories": resource.categories.clone().unwrap_or_default(),
                });
                let version = list.group_version.parse().unwrap();
                served.extend(Served::new(
                    &version,
                    &serde_json::from_value(listed).unwrap(),
                ));
            }
        }
        Self {
            served,
            unavailable,
            last_known: Vec::new(),
        }
    }

    pub(crate) fn last_known(&self) -> impl Iterator<Item = &Served> {
        self.last_known.iter()
    }

    pub(crate) fn in_every_version(&self) -> impl Iterator<Item = &Served> {
        self.served.iter()
    }

    /// Each resource once, in its preferred version.
    pub(crate) fn preferred(&self) -> impl Iterator<Item = &Served> {
        let mut seen = HashSet::new();
        self.served
            .iter()
            .filter(move |served| seen.insert(served.name()))
    }

    /// `deploy`, `Deployment`, `deployments.apps` or `deployments.v1.apps`.
    pub(crate) fn resolve(&self, spelling: &str) -> Option<&Served> {
        let spelling = spelling.to_lowercase();
        let (name, suffix) = spelling.split_once('.').unwrap_or((&spelling, ""));
        self.served
            .iter()
            .find(|served| served.is_called(name) && (suffix.is_empty() || served.is_in(suffix)))
    }

    pub(crate) fn of_kind(&self, api_version: &str, kind: &str) -> Option<&Served> {
        self.served.iter().find(|served| {
            served.resource.api_version == api_version && served.resource.kind == kind
        })
    }

    pub(crate) fn in_any_version(&self, group: &str, kind: &str) -> Option<&Served> {
        self.served
            .iter()
            .find(|served| served.resource.group == group && served.resource.kind == kind)
    }

    pub(crate) fn serves(&self, pattern: &ResourcePattern) -> bool {
        self.served
            .iter()
            .any(|served| pattern.matches(&served.resource.group, &served.resource.plural))
    }
}

/// Asks what a cluster serves, again and again. Aggregated discovery gives all groups in one
/// answer, says which of them are down, and costs nothing while it has not changed.
pub(crate) struct Discovery {
    client: Client,
    /// The last answer of `/api`.
    core: GroupList,
    /// The last answer of `/apis`.
    named: GroupList,
}

#[derive(Default)]
struct GroupList {
    etag: Option<HeaderValue>,
    groups: APIGroupDiscoveryList,
}

impl Discovery {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            core: GroupList::default(),
            named: GroupList::default(),
        }
    }

    /// Nothing, if the API server says that nothing has changed since the last call.
    pub(crate) async fn poll(&mut self) -> Result<Option<Catalog>, kube::Error> {
        let core = self.get_if_changed("/api", &self.core).await?;
        let named = self.get_if_changed("/apis", &self.named).await?;
        if core.is_none() && named.is_none() {
            return Ok(None);
        }
        if let Some(core) = core {
            self.core = core;
        }
        if let Some(named) = named {
            self.named = named;
        }
        let mut catalog = Catalog::default();
        catalog.add(&self.core.groups);
        catalog.add(&self.named.groups);
        Ok(Some(catalog))
    }

    async fn get_if_changed(
        &self,
        path: &str,
        known: &GroupList,
    ) -> Result<Option<GroupList>, kube::Error> {
        let mut request = http::Request::get(path).header(ACCEPT, ACCEPT_AGGREGATED_DISCOVERY_V2);
        if let Some(etag) = &known.etag {
            request = request.header(IF_NONE_MATCH, etag);
        }
        let request = request
            .body(Body::empty())
            .map_err(kube::Error::HttpError)?;
        let (head, body) = self.client.send(request).await?.into_parts();
        let body = body.collect_bytes().await?;
        if head.status == StatusCode::NOT_MODIFIED {
            return Ok(None);
        }
        if !head.status.is_success() {
            return Err(failure(head.status, &body));
        }
        let groups: APIGroupDiscoveryList =
            serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
        if groups.items.is_empty() {
            let cause =
                "the API server has no aggregated discovery; Tenure needs Kubernetes 1.30 or later";
            return Err(failure(head.status, cause.as_bytes()));
        }
        let etag = head.headers.get(ETAG).cloned();
        Ok(Some(GroupList { etag, groups }))
    }
}
