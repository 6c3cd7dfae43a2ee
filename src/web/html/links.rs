//! Addresses in `tenure ui`. A saved page has nothing to link to, so there the same calls give
//! plain text.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use maud::{Markup, Render, html};

use super::parts::{link, long_name, number};
use crate::records::Record;
use crate::records::report::facet::Facet;

/// The parameters of an address.
#[derive(Clone, Default)]
pub(crate) struct Query {
    pairs: BTreeMap<String, String>,
    /// The values of the one key that may repeat.
    facets: BTreeSet<String>,
}

impl Query {
    /// Stands for "no namespace", since a form sends an empty value for "any".
    pub(crate) const CLUSTER_SCOPED: &str = "-";

    pub(crate) const FACET: &str = "only";

    pub(crate) fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (key, value) in form_urlencoded::parse(text.as_bytes()) {
            query.set(&key, &value);
        }
        query
    }

    fn set(&mut self, key: &str, value: &str) {
        if value.trim().is_empty() {
            self.pairs.remove(key);
        } else if key == Self::FACET {
            self.facets.insert(value.to_owned());
        } else {
            self.pairs.insert(key.to_owned(), value.to_owned());
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.pairs.get(key).map(String::as_str)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pairs.is_empty() && self.facets.is_empty()
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub(crate) fn facets(&self) -> impl Iterator<Item = &str> {
        self.facets.iter().map(String::as_str)
    }

    /// An empty value removes its key.
    pub(crate) fn with(&self, changes: &[(&str, &str)]) -> Self {
        let mut query = self.clone();
        for (key, value) in changes {
            query.set(key, value);
        }
        query
    }

    /// It is relative, so it keeps the token that the path starts with.
    pub(crate) fn at(&self, page: &str) -> String {
        let text = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&self.pairs)
            .extend_pairs(self.facets().map(|facet| (Self::FACET, facet)))
            .finish();
        format!("./{page}{}{text}", if text.is_empty() { "" } else { "?" })
    }
}

/// One object. The cluster is empty unless there are several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ObjectRef<'a> {
    pub(crate) cluster: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) resource: &'a str,
    pub(crate) name: &'a str,
}

/// Takes ` in CLUSTER` off the end. The cluster is empty if there is no such ending.
fn split_cluster<'a>(text: &'a str, clusters: &'a [String]) -> (&'a str, &'a str) {
    for cluster in clusters {
        if let Some(rest) = text.strip_suffix(cluster.as_str())
            && let Some(object) = rest.strip_suffix(" in ")
        {
            return (object, cluster);
        }
    }
    (text, "")
}

impl<'a> ObjectRef<'a> {
    /// Reads what the reports call an object: `deployments.apps/web -n shop`, and then perhaps
    /// `in CLUSTER`.
    pub(crate) fn parse(text: &'a str, clusters: &'a [String]) -> Self {
        let (text, cluster) = split_cluster(text, clusters);
        let (text, namespace) = match text.rsplit_once(" -n ") {
            // A quoted name can contain ` -n ` too.
            Some((object, namespace)) if !namespace.contains([' ', '\'']) => (object, namespace),
            _ => (text, ""),
        };
        let unquoted = text
            .strip_prefix('\'')
            .and_then(|text| text.strip_suffix('\''))
            .unwrap_or(text);
        let (resource, name) = unquoted.split_once('/').unwrap_or((unquoted, ""));
        Self {
            cluster,
            namespace,
            resource,
            name,
        }
    }

    pub(crate) fn of(query: &'a Query) -> Self {
        Self {
            cluster: query.get("cluster").unwrap_or_default(),
            namespace: query.get("namespace").unwrap_or_default(),
            resource: query.get("resource").unwrap_or_default(),
            name: query.get("name").unwrap_or_default(),
        }
    }

    pub(crate) fn is_of(&self, record: &Record<'_>) -> bool {
        record.object.name == self.name
            && record.object.namespace == self.namespace
            && record.cluster.as_deref().unwrap_or_default() == self.cluster
            && record.object.resource_name() == self.resource
    }

    pub(crate) fn address(&self) -> String {
        let pairs = [
            ("cluster", self.cluster),
            ("namespace", self.namespace),
            ("resource", self.resource),
            ("name", self.name),
        ];
        Query::default().with(&pairs).at("object")
    }

    /// Narrows `query` to the decisions about it.
    pub(crate) fn filter(&self, query: &Query) -> Query {
        let namespace = if self.namespace.is_empty() {
            Query::CLUSTER_SCOPED
        } else {
            self.namespace
        };
        let object = format!("{}/{}", self.resource, self.name);
        query.with(&[
            ("cluster", self.cluster),
            ("namespace", namespace),
            ("object", &object),
        ])
    }
}

#[derive(Default)]
pub(crate) struct Links<'a> {
    /// The filters behind the numbers on the page. Nothing on a saved page.
    pub(crate) filters: Option<Query>,
    /// The time that they choose.
    pub(crate) since: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
    pub(crate) clusters: &'a [String],
}

impl Links<'_> {
    /// The address of `page`, with the present filters and further ones.
    pub(crate) fn address(&self, page: &str, more: &[(&str, &str)]) -> Option<String> {
        Some(self.filters.as_ref()?.with(more).at(page))
    }

    pub(crate) fn decisions(&self, more: &[(&str, &str)], text: impl Render) -> Markup {
        link(self.address("decisions", more), text)
    }

    /// A count, which leads to just the writes that it counts.
    pub(crate) fn count(&self, facet: &Facet<'_>, count: u64) -> Markup {
        self.decisions(&[(Query::FACET, &facet.to_string())], number(count))
    }

    pub(crate) fn decisions_about(&self, object: &str, text: impl Render) -> Markup {
        let Some(filters) = &self.filters else {
            return text.render();
        };
        let place = ObjectRef::parse(object, self.clusters);
        link(Some(place.filter(filters).at("decisions")), text)
    }

    pub(crate) fn object(&self, object: &str) -> Markup {
        let text = match object.split_once(" -n ") {
            Some((name, rest)) => html! { (long_name(name)) " " span .word { "-n " (rest) } },
            None => long_name(object),
        };
        let address = ObjectRef::parse(object, self.clusters).address();
        link(self.filters.is_some().then_some(address), text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_found_again_from_its_name_in_a_report() {
        let clusters = ["eu".to_owned(), "prod in eu".to_owned()];
        for (text, [cluster, namespace, resource, name]) in [
            (
                "deployments.apps/web -n shop",
                ["", "shop", "deployments.apps", "web"],
            ),
            (
                "configmaps/cfg -n shop in eu",
                ["eu", "shop", "configmaps", "cfg"],
            ),
            ("namespaces/shop in eu", ["eu", "", "namespaces", "shop"]),
            (
                "clusterroles.rbac/log in twice",
                ["", "", "clusterroles.rbac", "log in twice"],
            ),
            (
                "'roles.rbac/a -n b' -n shop",
                ["", "shop", "roles.rbac", "a -n b"],
            ),
            (
                "'clusterroles.rbac/a -n b'",
                ["", "", "clusterroles.rbac", "a -n b"],
            ),
        ] {
            let place = ObjectRef::parse(text, &clusters);
            assert_eq!(
                place,
                ObjectRef {
                    cluster,
                    namespace,
                    resource,
                    name
                }
            );
            assert_eq!(
                ObjectRef::of(&Query::parse(place.address().split_once('?').unwrap().1)),
                place
            );
        }
    }
}
