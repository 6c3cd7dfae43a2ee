//! Taking Tenure out of a cluster.

use anyhow::{Context, Result};
use jiff::Timestamp;
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::installed::{
    CRDS, OnProgress, POLICIES, SHIPPED, UNLOCKS, delete, installed_names, label,
    refuse_if_helm_owns_it,
};
use super::manifests::{NAME, SECRET};
use crate::k8s::catalog::{Catalog, Served};
use crate::k8s::collection::{Collection, decode};
use crate::k8s::{FIELD_MANAGER, HISTORY_LABEL, has_code};
use crate::state::ledger::page_number;
use crate::state::suspension::SUSPENSION;

const REGISTRATION: [&str; 2] = [
    "validatingwebhookconfigurations",
    "mutatingwebhookconfigurations",
];
/// Each with its resource.
const MADE_BY_REPLICAS: [(&str, &str); 3] = [
    ("secrets", SECRET),
    ("configmaps", SUSPENSION),
    ("leases.coordination.k8s.io", NAME),
];

pub(crate) async fn uninstall(
    client: &Client,
    namespace: &str,
    delete_policies: bool,
    report: OnProgress<'_>,
) -> Result<()> {
    let catalog = Catalog::discover(client).await?;
    refuse_if_helm_owns_it(client, &catalog, "uninstall").await?;
    for resource in REGISTRATION {
        let served = catalog.resolve(resource).context("no admission API")?;
        delete(client, served, namespace, NAME, report).await?;
    }
    for (resource, name) in objects_to_delete(client, &catalog, namespace, delete_policies).await? {
        if let Some(served) = catalog.resolve(resource) {
            delete(client, served, namespace, &name, report).await?;
        }
    }
    if delete_policies {
        return Ok(());
    }
    if let Some(unlocks) = catalog.resolve(UNLOCKS) {
        delete_unlocks(client, unlocks, report).await?;
    }
    if let Some(policies) = catalog.resolve(POLICIES) {
        mark_not_ready(&policies.api(client, None), report)
            .await
            .context("cannot update the policies' status")?;
    }
    Ok(())
}

/// The resource and name of each, in the order of removal.
async fn objects_to_delete(
    client: &Client,
    catalog: &Catalog,
    namespace: &str,
    delete_policies: bool,
) -> Result<Vec<(&'static str, String)>> {
    let mut objects = Vec::new();
    for resource in SHIPPED.into_iter().chain(["namespaces"]) {
        let Some(served) = catalog.resolve(resource) else {
            continue;
        };
        for name in installed_names(client, served, namespace).await? {
            if resource != "namespaces" || name == namespace {
                objects.push((resource, name));
            }
        }
    }
    objects.extend(MADE_BY_REPLICAS.map(|(resource, name)| (resource, name.to_owned())));
    for name in ledger_and_history_pages(client, catalog, namespace).await? {
        objects.push(("configmaps", name));
    }
    // Again, in case a pod put the registration back before it lost the right to.
    objects.extend(REGISTRATION.map(|resource| (resource, NAME.to_owned())));
    if delete_policies {
        objects.extend(CRDS.map(|name| ("customresourcedefinitions", name.to_owned())));
    }
    Ok(objects)
}

async fn ledger_and_history_pages(
    client: &Client,
    catalog: &Catalog,
    namespace: &str,
) -> Result<Vec<String>> {
    let served = catalog.resolve("configmaps").context("no ConfigMaps")?;
    let config_maps = served
        .api(client, Some(namespace))
        .list_metadata(&ListParams::default())
        .await
        .context("cannot list the ledger")?;
    let mut pages = Vec::new();
    for config_map in config_maps {
        let name = config_map.name_any();
        if page_number(&name).is_some() || config_map.labels().contains_key(HISTORY_LABEL) {
            pages.push(name);
        }
    }
    Ok(pages)
}

/// Without the ledger they are void, and would look open after the next install.
async fn delete_unlocks(client: &Client, served: &Served, report: OnProgress<'_>) -> Result<()> {
    let unlocks = Collection::new(client, &served.resource, None)
        .only_metadata()
        .list(decode::<DynamicObject>)
        .await
        .context("cannot list the Unlocks")?;
    for unlock in unlocks {
        let namespace = unlock.namespace().unwrap_or_default();
        delete(client, served, &namespace, &unlock.name_any(), report).await?;
    }
    Ok(())
}

/// Comes last, when a pod that still runs has lost the right to say otherwise.
async fn mark_not_ready(policies: &Api<DynamicObject>, report: OnProgress<'_>) -> Result<()> {
    let parameters = PatchParams::apply(FIELD_MANAGER);
    for policy in policies.list_metadata(&ListParams::default()).await? {
        let ready = json!({
            "type": "Ready",
            "status": "False",
            "reason": "Uninstalled",
            "message": "Tenure was uninstalled",
            "observedGeneration": policy.metadata.generation,
            "lastTransitionTime": format!("{:.0}", Timestamp::now()),
        });
        let name = policy.name_any();
        let patch = Patch::Merge(json!({"status": {"conditions": [ready]}}));
        match policies.patch_status(&name, &parameters, &patch).await {
            Ok(_) => report(
                &label("OwnershipPolicy", &name),
                "kept, and no longer Ready",
            ),
            Err(error) if has_code(&error, 404) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
