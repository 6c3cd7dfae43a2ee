//! What a suggestion is made from.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::rights::Rights;
use super::traces::Traces;
use crate::k8s::catalog::Catalog;
use crate::ownership::Tool;
use crate::ownership::config_sync::ObjectId;
use crate::policy::{Preset, Subject};
use crate::simulator::{Policies, id_of};

pub(super) struct Evidence<'a> {
    pub(super) traces: &'a Traces,
    pub(super) rights: &'a Rights,
    /// The accounts that each tool was found to impersonate.
    pub(super) impersonated: &'a BTreeMap<Preset, BTreeSet<Subject>>,
    /// The Applications, Kustomizations, autoscalers and the like in this cluster.
    pub(super) sources: &'a [Value],
    /// The resources that could not be listed, for the scan or for the evidence.
    pub(super) unread: &'a [String],
    pub(super) catalog: &'a Catalog,
    pub(super) policies: &'a Policies,
    /// The only one that was scanned.
    pub(super) namespace: Option<&'a str>,
}

fn has_source_among(tool: &Tool, instance: &str, ids: &[ObjectId]) -> bool {
    let Some(source) = tool.source(instance) else {
        return false;
    };
    ids.iter().any(|id| {
        id.group == source.kind.group
            && id.kind == source.kind.kind
            && id.name == source.name
            && (source.namespace.is_empty() || source.namespace == id.namespace)
    })
}

impl Evidence<'_> {
    /// The instances of `tool` whose sources were not seen. To Tenure, one in another cluster looks
    /// gone.
    pub(super) fn unseen_sources(&self, tool: &Tool, instances: &BTreeSet<String>) -> Vec<String> {
        // Argo CD can know this cluster under any name, so an Application's destination shows nothing.
        let is_local = |source: &&Value| source.pointer("/spec/kubeConfig").is_none();
        let local: Vec<_> = self.sources.iter().filter(is_local).map(id_of).collect();
        instances
            .iter()
            .filter(|instance| !has_source_among(tool, instance, &local))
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
