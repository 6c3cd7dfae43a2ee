//! What the suggested policy protects from deletion.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Evidence, cloud};
use crate::commands::shared::wording::counted;
use crate::k8s::catalog::Served;

/// The CRD's limits.
const MAX_ITEMS: usize = 16;
const MAX_RESOURCES: usize = 256;
/// Tenure watches every protected kind. Of a provider with more, only those in use are protected.
const FEW_KINDS: usize = 40;

pub(super) struct Protected<'a> {
    /// `deletions.protect`
    pub(super) items: Vec<Value>,
    pub(super) cloud_kinds: Vec<&'a Served>,
    pub(super) comments: Vec<String>,
}

impl<'a> Protected<'a> {
    /// Each kind is named. A pattern for its group would take in bookkeeping that controllers
    /// delete, and later kinds that Tenure may not list.
    pub(super) fn of(evidence: &Evidence<'a>) -> Self {
        let mut protected = Self {
            items: vec![json!({"resources": ["persistentvolumeclaims"]})],
            cloud_kinds: Vec::new(),
            comments: Vec::new(),
        };
        for (provider, mut kinds) in cloud_kinds(evidence) {
            let served = kinds.len();
            if served > FEW_KINDS {
                kinds.retain(|kind| evidence.traces.has_objects_of(kind));
                protected.note_unused(provider, served - kinds.len());
            }
            protected.add(provider, kinds);
        }
        protected.comments.extend([
            "To protect Secrets that cannot be made again, label them and add this to protect:".to_owned(),
            "  - {resources: [secrets], objectSelector: {matchLabels: {irreplaceable: \"true\"}}}".to_owned(),
            "That also takes match.resources: [\"*\", secrets], and Tenure's right to list and watch Secrets.".to_owned(),
        ]);
        protected
    }

    fn note_unused(&mut self, provider: &str, count: usize) {
        if count > 0 {
            self.comments.push(format!(
                "Not protected, since no objects were seen: {} of {provider}. Add each when you start to use it.",
                counted(count, "kind")
            ));
        }
    }

    fn add(&mut self, provider: &str, mut kinds: Vec<&'a Served>) {
        let room = (MAX_ITEMS - self.items.len()) * MAX_RESOURCES;
        if kinds.len() > room {
            self.comments.push(format!(
                "Not protected, since the policy is full: {} of {provider}.",
                counted(kinds.len() - room, "kind")
            ));
            kinds.truncate(room);
        }
        if kinds.is_empty() {
            return;
        }
        self.comments.push(format!(
            "protect has {} of {provider}: deleting such an object deletes what it stands for in the cloud.",
            counted(kinds.len(), "kind")
        ));
        for chunk in kinds.chunks(MAX_RESOURCES) {
            let names: Vec<_> = chunk.iter().map(|kind| kind.name()).collect();
            self.items.push(json!({"resources": names}));
        }
        self.cloud_kinds.extend(kinds);
    }
}

/// By provider. A policy for one namespace matches no cluster-scoped kind.
fn cloud_kinds<'a>(evidence: &Evidence<'a>) -> BTreeMap<&'static str, Vec<&'a Served>> {
    let mut by_provider = BTreeMap::<_, Vec<_>>::new();
    for served in evidence.catalog.preferred() {
        let is_in_reach = served.is_namespaced || evidence.namespace.is_none();
        if is_in_reach
            && served.is_listable
            && let Some(provider) = cloud::provider_of(served)
        {
            by_provider.entry(provider).or_default().push(served);
        }
    }
    for kinds in by_provider.values_mut() {
        kinds.sort_by_key(|kind| (&kind.resource.group, &kind.resource.plural));
    }
    by_provider
}
