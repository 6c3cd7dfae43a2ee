//! What an install has left in the cluster, for an upgrade and an uninstall alike.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::{DeleteParams, DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};

use super::manifests::{INSTALLED, NAME};
use crate::k8s::catalog::{Catalog, Served};
use crate::k8s::has_code;

pub(super) const POLICIES: &str = "ownershippolicies.tenure.dev";
pub(super) const UNLOCKS: &str = "unlocks.tenure.dev";
pub(super) const CRDS: [&str; 3] = [POLICIES, UNLOCKS, "ownershipexceptions.tenure.dev"];

/// Every resource that any release may have shipped, in the order of removal. Bindings go first,
/// so that pods which are still running cannot put anything back.
pub(super) const SHIPPED: [&str; 11] = [
    "clusterrolebindings.rbac.authorization.k8s.io",
    "rolebindings.rbac.authorization.k8s.io",
    "deployments.apps",
    "poddisruptionbudgets.policy",
    "services",
    "configmaps",
    "networkpolicies.networking.k8s.io",
    "certificates.cert-manager.io",
    "serviceaccounts",
    "roles.rbac.authorization.k8s.io",
    "clusterroles.rbac.authorization.k8s.io",
];

/// Told of each object, as `kind/name`, and what became of it.
pub(crate) type OnProgress<'a> = &'a mut dyn FnMut(&str, &str);

pub(super) fn label(kind: &str, name: &str) -> String {
    format!("{}/{name}", kind.to_lowercase())
}

pub(super) fn installer(object: &DynamicObject) -> Option<&str> {
    object
        .labels()
        .get("app.kubernetes.io/managed-by")
        .map(String::as_str)
}

pub(super) async fn refuse_if_helm_owns_it(
    client: &Client,
    catalog: &Catalog,
    command: &str,
) -> Result<()> {
    let Some(roles) = catalog.resolve("clusterroles.rbac.authorization.k8s.io") else {
        return Ok(());
    };
    let role = roles.api(client, None).get_opt(NAME).await?;
    if role.as_ref().and_then(installer) == Some("Helm") {
        bail!("Tenure was installed by Helm here; use `helm {command}`");
    }
    Ok(())
}

/// The namespace of the existing installation, if there is one. Its ServiceAccount is removed late,
/// so an interrupted uninstall can be run again.
pub(crate) async fn installed_namespace(client: &Client) -> Result<Option<String>> {
    let ours = ListParams::default()
        .labels(INSTALLED)
        .fields(&format!("metadata.name={NAME}"));
    let accounts = Api::<ServiceAccount>::all(client.clone())
        .list_metadata(&ours)
        .await?;
    Ok(accounts.iter().find_map(ResourceExt::namespace))
}

/// The names of what an install made. An object with an owner only inherited the labels.
pub(super) async fn installed_names(
    client: &Client,
    served: &Served,
    namespace: &str,
) -> Result<Vec<String>> {
    let list = served
        .api(client, Some(namespace))
        .list_metadata(&ListParams::default().labels(INSTALLED))
        .await
        .with_context(|| format!("cannot list {}", served.name()))?;
    Ok(list
        .into_iter()
        .filter(|object| object.owner_references().is_empty())
        .map(|object| object.name_any())
        .collect())
}

pub(super) async fn delete(
    client: &Client,
    served: &Served,
    namespace: &str,
    name: &str,
    report: OnProgress<'_>,
) -> Result<()> {
    let label = label(&served.resource.kind, name);
    match served
        .api(client, Some(namespace))
        .delete(name, &DeleteParams::background())
        .await
    {
        Ok(_) => report(&label, "deleted"),
        Err(error) if has_code(&error, 404) => {}
        Err(error) => return Err(error).with_context(|| format!("cannot delete {label}")),
    }
    Ok(())
}
