//! The resources that the webhooks' rules are made from: what discovery says, once it has stopped
//! changing.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kube::Client;
use serde_json::Value;

use crate::k8s::catalog::{Catalog, Discovery, Served};
use crate::policy::Target;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Each new registration makes every API server compile its conditions again, so a stream of new
/// CRDs is gathered for this long.
const MAX_DELAY: Duration = Duration::from_secs(10);

/// A resource or a subresource that can be written to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Resource {
    pub(super) group: String,
    pub(super) plural: String,
    /// Empty for the resource itself.
    pub(super) subresource: String,
    pub(super) is_namespaced: bool,
}

impl Resource {
    pub(super) fn target(&self) -> Target<'_> {
        Target {
            group: self.group.as_str().into(),
            resource: self.plural.as_str().into(),
            ..Target::default()
        }
    }

    /// As a rule names it.
    pub(super) fn name(&self) -> String {
        if self.subresource.is_empty() {
            self.plural.clone()
        } else {
            format!("{}/{}", self.plural, self.subresource)
        }
    }

    /// Whether a write to it can change or remove something that is held.
    fn can_matter(&self) -> bool {
        let is_a_pods = self.group.is_empty() && self.plural == "pods";
        match &*self.subresource {
            "" | "scale" => true,
            "resize" | "ephemeralcontainers" | "eviction" => is_a_pods,
            // These can carry labels and annotations. A Pod's status is left out for its sheer
            // volume.
            "status" | "finalize" | "approval" => !is_a_pods,
            _ => false,
        }
    }

    fn all_of(served: &Served) -> impl Iterator<Item = Self> {
        let mut subresources = served.subresources.clone();
        if served.is_writable {
            subresources.push(String::new());
        }
        subresources.into_iter().map(|subresource| Self {
            group: served.resource.group.clone(),
            plural: served.resource.plural.clone(),
            subresource,
            is_namespaced: served.is_namespaced,
        })
    }

    fn all_in(rule: &Value) -> impl Iterator<Item = Self> {
        let group = rule
            .pointer("/apiGroups/0")
            .and_then(Value::as_str)
            .unwrap_or_default();
        let names = rule
            .get("resources")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        names.map(|name| {
            let (plural, subresource) = name.split_once('/').unwrap_or((name, ""));
            Self {
                group: group.to_owned(),
                plural: plural.to_owned(),
                subresource: subresource.trim_matches('*').to_owned(),
                is_namespaced: rule.get("scope").is_none_or(|scope| scope != "Cluster"),
            }
        })
    }
}

pub(super) struct Resources {
    discovery: Discovery,
    polled: Option<Instant>,
    /// What discovery says now, and since when that has not been taken up.
    pending: Option<(Catalog, Instant)>,
    pub(super) settled: BTreeSet<Resource>,
}

impl Resources {
    pub(super) fn new(client: Client) -> Self {
        Self {
            discovery: Discovery::new(client),
            polled: None,
            pending: None,
            settled: BTreeSet::new(),
        }
    }

    /// `at_once` is for a changed policy, which is to guard a CRD that was made a moment before it.
    /// `registered` are the webhooks as they are, which say what a group served before it went
    /// down.
    pub(super) async fn refresh(
        &mut self,
        at_once: bool,
        registered: impl Iterator<Item = &Value>,
    ) -> Result<()> {
        let was_just_polled = self
            .polled
            .is_some_and(|polled| polled.elapsed() < POLL_INTERVAL);
        if was_just_polled && !at_once {
            return Ok(());
        }
        let news = self
            .discovery
            .poll()
            .await
            .context("cannot discover the cluster's resources")?;
        self.polled = Some(Instant::now());
        let is_quiet = news.is_none();
        if let Some(catalog) = news {
            let since = match &self.pending {
                Some((_, since)) => *since,
                None => Instant::now(),
            };
            self.pending = Some((catalog, since));
        }
        let due = self
            .pending
            .take_if(|(_, since)| at_once || is_quiet || since.elapsed() > MAX_DELAY);
        if let Some((catalog, _)) = due {
            self.settled = resources_in(&catalog, registered);
        }
        Ok(())
    }
}

/// What is served, and what the `registered` webhooks have for the groups that are down.
fn resources_in<'w>(
    catalog: &Catalog,
    registered: impl Iterator<Item = &'w Value>,
) -> BTreeSet<Resource> {
    let down: BTreeSet<_> = catalog
        .unavailable
        .iter()
        .map(|version| group_of(version))
        .collect();
    let rules = registered
        .filter_map(|webhook| webhook.get("rules")?.as_array())
        .flatten();
    let last_known = rules
        .flat_map(Resource::all_in)
        .filter(|resource| down.contains(resource.group.as_str()));
    let served = catalog.in_every_version().flat_map(Resource::all_of);
    served
        .chain(last_known)
        .filter(Resource::can_matter)
        .collect()
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}
