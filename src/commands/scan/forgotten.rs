//! Objects that their Helm release no longer lists. Helm 3 only logs a deletion that is refused in
//! an upgrade, and never tries it again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::commands::shared::kube::Cluster;
use crate::json::Json;
use crate::ownership::release::{self, RECORD_TYPE, Release};
use crate::ownership::{Claim, Identity, Object};
use crate::policy::{Preset, is_dns_label};

/// An object that a release claims.
pub(crate) struct OfARelease {
    /// As the report names it.
    pub(super) object: String,
    pub(super) holder: String,
    /// `NAMESPACE/NAME`
    pub(super) release: String,
    identity: Identity,
    created: Option<Timestamp>,
}

impl OfARelease {
    /// Nothing for a hook, which no manifest lists, or for what is going already.
    pub(super) fn new(object: &Object<'_>, name: &str, claim: &Claim<'_>) -> Option<Self> {
        let is_helms = claim.holder.manager.tool.preset == Some(Preset::Helm);
        if !is_helms || object.is_a_hook() || object.is_terminating() {
            return None;
        }
        Some(Self {
            object: name.to_owned(),
            holder: claim.holder.to_string(),
            release: release::of_object(object)?,
            identity: object.identity(),
            created: object.created(),
        })
    }

    /// Where Helm keeps the records. The annotation can hold any text.
    fn home(&self) -> Option<&str> {
        let (namespace, _) = self.release.split_once('/')?;
        is_dns_label(namespace).then_some(namespace)
    }
}

/// All that is kept of a deployed record.
struct Revision {
    release: String,
    number: u64,
    created: Option<Timestamp>,
    objects: Vec<Identity>,
}

impl Revision {
    fn read(record: Json<'_>) -> Option<Self> {
        let release = Release::in_record(record)?;
        let secret = Object::new(record);
        Some(Self {
            release: release.id(),
            number: secret.labels().get("version")?.parse().ok()?,
            created: secret.created(),
            objects: release
                .objects()
                .into_iter()
                .map(|one| one.identity)
                .collect(),
        })
    }

    /// What is younger than the record comes from an upgrade that has failed or is under way.
    fn has_dropped(&self, claimed: &OfARelease) -> bool {
        claimed.created <= self.created
            && !self
                .objects
                .iter()
                .any(|listed| names(listed, &claimed.identity))
    }
}

/// A manifest gives a cluster-scoped object a namespace too.
fn names(listed: &Identity, live: &Identity) -> bool {
    listed.name == live.name
        && listed.kind == live.kind
        && listed.group == live.group
        && (live.namespace.is_empty() || listed.namespace == live.namespace)
}

pub(super) async fn among<'c>(cluster: &Cluster, claimed: &'c [OfARelease]) -> Vec<&'c OfARelease> {
    let homes: BTreeSet<_> = claimed.iter().filter_map(OfARelease::home).collect();
    let mut latest = BTreeMap::new();
    for namespace in homes {
        let mut revisions = deployed_in(cluster, namespace).await;
        revisions.sort_by_key(|revision| revision.number);
        for revision in revisions {
            // A record speaks only for a release of its own namespace.
            if revision.release.starts_with(&format!("{namespace}/")) {
                latest.insert(revision.release.clone(), revision);
            }
        }
    }
    claimed
        .iter()
        .filter(|one| {
            latest
                .get(&one.release)
                .is_some_and(|revision| revision.has_dropped(one))
        })
        .collect()
}

/// None if the user may not read Secrets there, as most may not.
async fn deployed_in(cluster: &Cluster, namespace: &str) -> Vec<Revision> {
    let Some(secrets) = cluster.catalog.of_kind("v1", "Secret") else {
        return Vec::new();
    };
    let records = secrets
        .objects(&cluster.client, Some(namespace))
        .with_fields(format!("type={RECORD_TYPE}"))
        .with_labels(Some("owner=helm,status=deployed".to_owned()));
    records.list(Revision::read).await.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_older_object_that_is_not_listed_was_dropped() {
        let at = |second| Timestamp::from_second(second).ok();
        let thing = |namespace, name| Identity::new("a.example/v1", "Thing", namespace, name);
        let revision = Revision {
            release: "shop/web".to_owned(),
            number: 2,
            created: at(10),
            objects: vec![thing("shop", "listed")],
        };
        for (namespace, name, created, is_dropped) in [
            ("shop", "listed", 1, false),
            ("", "listed", 1, false),
            ("other", "listed", 1, true),
            ("shop", "old", 10, true),
            ("shop", "new", 11, false),
        ] {
            let claimed = OfARelease {
                object: String::new(),
                holder: String::new(),
                release: revision.release.clone(),
                identity: thing(namespace, name),
                created: at(created),
            };
            assert_eq!(
                revision.has_dropped(&claimed),
                is_dropped,
                "{namespace}/{name}"
            );
        }
    }
}
