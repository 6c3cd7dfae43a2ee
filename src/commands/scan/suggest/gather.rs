//! Reading what a suggestion takes beyond the scan: RBAC, and the tools' own objects.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::{Evidence, Rights};
use crate::commands::scan::ScanReport;
use crate::commands::shared::kube::Cluster;
use crate::commands::shared::proposal::Proposal;
use crate::k8s::catalog::Served;
use crate::k8s::collection::as_value;
use crate::ownership::Tool;
use crate::simulator::Policies;

const RBAC_RESOURCES: [&str; 4] = [
    "clusterroles.rbac.authorization.k8s.io",
    "clusterrolebindings.rbac.authorization.k8s.io",
    "roles.rbac.authorization.k8s.io",
    "rolebindings.rbac.authorization.k8s.io",
];

/// `namespace` is the only one that was scanned.
pub(crate) async fn suggest(
    cluster: &Cluster,
    report: &ScanReport,
    policies: &Policies,
    namespace: Option<&str>,
) -> Proposal {
    let mut reader = EvidenceReader {
        cluster,
        namespace,
        unread: report.unread(),
    };
    let mut rbac = Vec::new();
    for resource in RBAC_RESOURCES {
        rbac.extend(reader.read(resource, None).await);
    }
    let rights = Rights::new(&rbac);

    let mut impersonated = BTreeMap::<_, BTreeSet<_>>::new();
    let mut sources = Vec::new();
    for &preset in &report.tools {
        let tool = Tool::of(Some(preset));
        for impersonation in &tool.impersonates {
            let deployments = reader
                .read("deployments.apps", Some(&impersonation.controller))
                .await;
            let objects = reader.read(&impersonation.resource, None).await;
            let accounts = rights.impersonated(&deployments, &objects);
            impersonated.entry(preset).or_default().extend(accounts);
        }
        let source_resources: BTreeSet<_> = tool
            .kinds_read()
            .map(|kind| format!("{}.{}", kind.resource, kind.group))
            .collect();
        for resource in source_resources {
            sources.extend(reader.read(&resource, None).await);
        }
    }
    let evidence = Evidence {
        traces: &report.traces,
        rights: &rights,
        impersonated: &impersonated,
        sources: &sources,
        unread: &reader.unread,
        catalog: &cluster.catalog,
        policies,
        namespace,
    };
    evidence.suggest()
}

struct EvidenceReader<'a> {
    cluster: &'a Cluster,
    namespace: Option<&'a str>,
    /// The resources that could not be listed across the cluster.
    unread: Vec<String>,
}

impl EvidenceReader<'_> {
    /// Whole objects, from every namespace if that is allowed.
    async fn read(&mut self, resource: &str, name: Option<&str>) -> Vec<Value> {
        let Some(served) = self.cluster.catalog.resolve(resource) else {
            return Vec::new();
        };
        if let Ok(objects) = self.list(served, None, name).await {
            return objects;
        }
        self.unread.push(served.name());
        if self.namespace.is_none() {
            return Vec::new();
        }
        self.list(served, self.namespace, name)
            .await
            .unwrap_or_default()
    }

    async fn list(
        &self,
        served: &Served,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<Vec<Value>> {
        let mut collection = served.objects(&self.cluster.client, namespace);
        if let Some(name) = name {
            collection = collection.named(name);
        }
        let objects = collection
            .list(|object| Some(served.typed(&as_value(object)?)))
            .await?;
        Ok(objects)
    }
}
