//! What a suggestion is made from.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::rights::{Rights, text};
use super::traces::Traces;
use crate::k8s::catalog::Catalog;
use crate::ownership::Tool;
use crate::policy::{Preset, Subject};
use crate::simulator::{Policies, id_of};

pub(crate) struct Evidence<'a> {
    pub(crate) traces: &'a Traces,
    pub(crate) rights: &'a Rights,
    /// The accounts that each tool was found to impersonate.
    pub(crate) impersonated: &'a BTreeMap<Preset, BTreeSet<Subject>>,
    /// The Applications, Kustomizations, autoscalers and the like in this cluster.
    pub(crate) sources: &'a [Value],
    /// The resources that could not be listed, for the scan or for the evidence.
    pub(crate) unread: &'a [String],
    pub(crate) catalog: &'a Catalog,
    pub(crate) policies: &'a Policies,
    /// The only one that was scanned.
    pub(crate) namespace: Option<&'a str>,
}

/// Whether a source applies its objects to the cluster that it is in.
fn applies_here(source: &Value) -> bool {
    let is_absent_or = |pointer, local| {
        text(source, pointer).is_none_or(|given| given.trim_end_matches('/') == local)
    };
    source.pointer("/spec/kubeConfig").is_none()
        && is_absent_or("/spec/destination/server", "https://kubernetes.default.svc")
        && is_absent_or("/spec/destination/name", "in-cluster")
}

impl Evidence<'_> {
    /// The instances of `tool` whose sources were not seen. To Tenure, one in another cluster looks gone.
    pub(super) fn unseen_sources(&self, tool: &Tool, instances: &BTreeSet<String>) -> Vec<String> {
        let local: Vec<_> = self
            .sources
            .iter()
            .filter(|source| applies_here(source))
            .map(id_of)
            .collect();
        let is_seen = |instance: &&String| {
            tool.source(instance).is_some_and(|source| {
                local.iter().any(|id| {
                    (&id.group, &id.kind, &id.name)
                        == (&source.kind.group, &source.kind.kind, &source.name)
                        && (source.namespace.is_empty() || source.namespace == id.namespace)
                })
            })
        };
        instances
            .iter()
            .filter(|instance| !is_seen(instance))
            .cloned()
            .collect()
    }

    pub(super) fn has_a_source_of(&self, tool: &Tool) -> bool {
        let mut ids = self.sources.iter().map(id_of);
        ids.any(|id| {
            tool.kinds_read()
                .any(|kind| kind.group == id.group && kind.kind == id.kind)
        })
    }
}
