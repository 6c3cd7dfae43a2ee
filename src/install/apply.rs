//! Installing, upgrading and removing Tenure.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DeleteParams, DynamicObject, ListParams, PartialObjectMeta, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::manifests::{self, INSTALLED, NAME, Parameters, SECRET};
use crate::k8s::calls::untyped;
use crate::k8s::catalog::{Catalog, Served};
use crate::k8s::collection::{Collection, decode};
use crate::k8s::{FIELD_MANAGER, HISTORY_LABEL, has_code};
use crate::kit::desired::{EnsureError, Ensured, api_for, ensure, recreate};
use crate::state::ledger::page_number;
use crate::state::suspension::SUSPENSION;

const POLICIES: &str = "ownershippolicies.tenure.dev";
const UNLOCKS: &str = "unlocks.tenure.dev";
const CRDS: [&str; 3] = [POLICIES, UNLOCKS, "ownershipexceptions.tenure.dev"];
const CRD_TIMEOUT: Duration = Duration::from_mins(1);

const REGISTRATION: [&str; 2] = [
    "validatingwebhookconfigurations",
    "mutatingwebhookconfigurations",
];
/// Every resource that any release may have shipped, in the order of removal. Bindings go first,
/// so that pods which are still running cannot put anything back.
const SHIPPED: [&str; 11] = [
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
pub(crate) type Report<'a> = &'a mut dyn FnMut(&str, &str);

fn kind_of(object: &DynamicObject) -> &str {
    object.types.as_ref().map_or("", |types| &types.kind)
}

fn label(kind: &str, name: &str) -> String {
    format!("{}/{name}", kind.to_lowercase())
}

fn installer(object: &DynamicObject) -> Option<&str> {
    object
        .labels()
        .get("app.kubernetes.io/managed-by")
        .map(String::as_str)
}

async fn refuse_if_helm_owns_it(client: &Client, catalog: &Catalog, command: &str) -> Result<()> {
    let Some(roles) = catalog.resolve("clusterroles.rbac.authorization.k8s.io") else {
        return Ok(());
    };
    if roles
        .api(client, None)
        .get_opt(NAME)
        .await?
        .as_ref()
        .and_then(installer)
        == Some("Helm")
    {
        bail!("Tenure was installed by Helm here; use `helm {command}`");
    }
    Ok(())
}

/// The namespace of the existing installation, if there is one. Its ServiceAccount is removed late, so
/// an interrupted uninstall can be run again.
pub(crate) async fn installed_namespace(client: &Client) -> Result<Option<String>> {
    let ours = ListParams::default()
        .labels(INSTALLED)
        .fields(&format!("metadata.name={NAME}"));
    let accounts = Api::<ServiceAccount>::all(client.clone())
        .list_metadata(&ours)
        .await?;
    Ok(accounts.iter().find_map(ResourceExt::namespace))
}

/// Old and new pods would serve under different CAs, and calls to one of them would fail.
async fn refuse_a_change_of_issuer(client: &Client, parameters: &Parameters) -> Result<()> {
    let live = Api::<ValidatingWebhookConfiguration>::all(client.clone())
        .get_metadata_opt(NAME)
        .await?;
    let is_ours =
        |live: &PartialObjectMeta<_>| live.labels().contains_key("app.kubernetes.io/name");
    match (
        live.filter(is_ours)
            .map(|live| live.annotations().contains_key(manifests::INJECT_CA)),
        &parameters.issuer,
    ) {
        (Some(true), None) => {
            bail!(
                "Tenure uses cert-manager here; pass --cert-manager-issuer again, or uninstall first"
            )
        }
        (Some(false), Some(_)) => {
            bail!("Tenure uses its own CA here; uninstall first, which keeps the policies")
        }
        _ => Ok(()),
    }
}

pub(crate) async fn install(
    client: &Client,
    parameters: &Parameters,
    report: Report<'_>,
) -> Result<()> {
    let catalog = Catalog::discover(client).await?;
    refuse_if_helm_owns_it(client, &catalog, "upgrade").await?;
    if let Some(other) = installed_namespace(client)
        .await?
        .filter(|other| *other != parameters.namespace)
    {
        bail!(
            "Tenure is installed in namespace {other}; pass -n {other} to upgrade it, or uninstall it first"
        );
    }
    if parameters.issuer.is_some() && catalog.resolve("certificates.cert-manager.io").is_none() {
        bail!(
            "cert-manager is not installed in this cluster; install it, or leave --cert-manager-issuer out"
        );
    }
    refuse_a_change_of_issuer(client, parameters).await?;
    let objects = manifests::build(parameters)?;
    for object in &objects {
        let name = label(kind_of(object), &object.name_any());
        let outcome = apply(client, object)
            .await
            .with_context(|| format!("cannot apply {name}"))?;
        report(&name, outcome);
    }
    for served in SHIPPED.iter().filter_map(|name| catalog.resolve(name)) {
        let is_shipped = |name: &str| {
            objects
                .iter()
                .any(|object| kind_of(object) == served.resource.kind && object.name_any() == name)
        };
        for name in installed(client, served, &parameters.namespace)
            .await?
            .iter()
            .filter(|name| !is_shipped(name))
        {
            delete(
                client,
                served,
                &parameters.namespace,
                name,
                &mut |name, _| report(name, "pruned"),
            )
            .await?;
        }
    }
    // So that a policy can be applied, or an Unlock made, the moment this returns.
    for name in CRDS {
        let established = tokio::time::timeout(CRD_TIMEOUT, until_established(client, name));
        established
            .await
            .with_context(|| format!("the CRD {name} was not established in time"))??;
    }
    Ok(())
}

async fn until_established(client: &Client, name: &str) -> Result<(), kube::Error> {
    let definitions = untyped::<CustomResourceDefinition>(client, None);
    let is_it = |one: &Value| {
        one.get("type") == Some(&json!("Established")) && one.get("status") == Some(&json!("True"))
    };
    loop {
        let DynamicObject { data, .. } = definitions.get(name).await?;
        if data
            .pointer("/status/conditions")
            .and_then(Value::as_array)
            .is_some_and(|all| all.iter().any(is_it))
        {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn apply(client: &Client, object: &DynamicObject) -> Result<&'static str> {
    if kind_of(object) == "Namespace" {
        match api_for(client, object)?.get_opt(&object.name_any()).await? {
            Some(live) if live.metadata.deletion_timestamp.is_some() => {
                return Ok(recreate(client, FIELD_MANAGER, object)
                    .await
                    .map(|_| "created")?);
            }
            // Its Pod Security level is its owner's business, and an uninstall must not remove it.
            Some(live) if installer(&live) != Some(NAME) => return Ok("left as it is"),
            _ => {}
        }
    }
    Ok(match ensure(client, FIELD_MANAGER, object).await {
        Ok(Ensured::Created(_)) => "created",
        Ok(Ensured::Updated(_)) => "configured",
        Ok(Ensured::Unchanged(_)) => "unchanged",
        Err(EnsureError::Immutable(_)) => recreate(client, FIELD_MANAGER, object)
            .await
            .map(|_| "recreated")?,
        Err(error) => return Err(error.into()),
    })
}

/// The names of what an install made. An object with an owner only inherited the labels.
async fn installed(client: &Client, served: &Served, namespace: &str) -> Result<Vec<String>> {
    let list = served
        .api(client, Some(namespace))
        .list_metadata(&ListParams::default().labels(INSTALLED))
        .await;
    let list = list.with_context(|| format!("cannot list {}", served.name()))?;
    Ok(list
        .into_iter()
        .filter(|object| object.owner_references().is_empty())
        .map(|object| object.name_any())
        .collect())
}

async fn delete(
    client: &Client,
    served: &Served,
    namespace: &str,
    name: &str,
    report: Report<'_>,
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

pub(crate) async fn uninstall(
    client: &Client,
    namespace: &str,
    delete_policies: bool,
    report: Report<'_>,
) -> Result<()> {
    let catalog = Catalog::discover(client).await?;
    refuse_if_helm_owns_it(client, &catalog, "uninstall").await?;
    let registration = REGISTRATION.map(|resource| (resource, NAME.to_owned()));
    for (resource, name) in &registration {
        delete(
            client,
            catalog.resolve(resource).context("no admission API")?,
            namespace,
            name,
            report,
        )
        .await?;
    }
    let mut doomed = Vec::new();
    for resource in SHIPPED.into_iter().chain(["namespaces"]) {
        let Some(served) = catalog.resolve(resource) else {
            continue;
        };
        let names = installed(client, served, namespace).await?.into_iter();
        doomed.extend(
            names
                .filter(|name| resource != "namespaces" || name == namespace)
                .map(|name| (resource, name)),
        );
    }
    let made_by_replicas = [
        ("secrets", SECRET),
        ("configmaps", SUSPENSION),
        ("leases.coordination.k8s.io", NAME),
    ];
    doomed.extend(made_by_replicas.map(|(resource, name)| (resource, name.to_owned())));
    let config_maps = catalog
        .resolve("configmaps")
        .context("no ConfigMaps")?
        .api(client, Some(namespace));
    let config_maps = config_maps
        .list_metadata(&ListParams::default())
        .await
        .context("cannot list the ledger")?;
    let pages = config_maps.iter().filter(|one| {
        page_number(&one.name_any()).is_some() || one.labels().contains_key(HISTORY_LABEL)
    });
    doomed.extend(pages.map(|page| ("configmaps", page.name_any())));
    // Again, in case a pod put the registration back before it lost the right to.
    doomed.extend(registration);
    doomed.extend(
        CRDS.iter()
            .filter(|_| delete_policies)
            .map(|name| ("customresourcedefinitions", (*name).to_owned())),
    );
    for (resource, name) in doomed {
        let Some(served) = catalog.resolve(resource) else {
            continue;
        };
        delete(client, served, namespace, &name, report).await?;
    }
    // Without the ledger they are void, and would look open after the next install.
    if let Some(unlocks) = catalog.resolve(UNLOCKS).filter(|_| !delete_policies) {
        let all = Collection::new(client, &unlocks.resource, None)
            .only_metadata()
            .list(decode::<DynamicObject>)
            .await;
        for unlock in all.context("cannot list the Unlocks")? {
            delete(
                client,
                unlocks,
                &unlock.namespace().unwrap_or_default(),
                &unlock.name_any(),
                report,
            )
            .await?;
        }
    }
    match catalog.resolve(POLICIES).filter(|_| !delete_policies) {
        Some(policies) => mark_not_ready(&policies.api(client, None), report)
            .await
            .context("cannot update the policies' status"),
        None => Ok(()),
    }
}

/// Comes last, when a pod that still runs has lost the right to say otherwise.
async fn mark_not_ready(policies: &Api<DynamicObject>, report: Report<'_>) -> Result<()> {
    for policy in policies.list_metadata(&ListParams::default()).await? {
        let ready = json!({"type": "Ready", "status": "False", "reason": "Uninstalled", "message": "Tenure was uninstalled",
            "observedGeneration": policy.metadata.generation, "lastTransitionTime": format!("{:.0}", Timestamp::now())});
        let (name, patch) = (
            policy.name_any(),
            Patch::Merge(json!({"status": {"conditions": [ready]}})),
        );
        match policies
            .patch_status(&name, &PatchParams::apply(FIELD_MANAGER), &patch)
            .await
        {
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
