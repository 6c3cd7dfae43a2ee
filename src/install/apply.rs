//! Installing and upgrading Tenure.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::DynamicObject;
use kube::{Api, Client, ResourceExt};
use serde_json::Value;

use super::installed::{
    CRDS, OnProgress, SHIPPED, delete, installed_names, installed_namespace, installer, label,
    refuse_if_helm_owns_it,
};
use super::manifests::{self, NAME, Parameters};
use crate::k8s::FIELD_MANAGER;
use crate::k8s::calls::untyped;
use crate::k8s::catalog::Catalog;
use crate::kit::desired::{EnsureError, Ensured, api_for, ensure, recreate};

const CRD_TIMEOUT: Duration = Duration::from_mins(1);

fn kind_of(object: &DynamicObject) -> &str {
    object.types.as_ref().map_or("", |types| &types.kind)
}

/// Old and new pods would serve under different CAs, and calls to one of them would fail.
async fn refuse_a_change_of_issuer(client: &Client, parameters: &Parameters) -> Result<()> {
    let live = Api::<ValidatingWebhookConfiguration>::all(client.clone())
        .get_metadata_opt(NAME)
        .await?;
    let Some(live) = live else {
        return Ok(());
    };
    if !live.labels().contains_key("app.kubernetes.io/name") {
        return Ok(());
    }
    let uses_cert_manager = live.annotations().contains_key(manifests::INJECT_CA);
    if uses_cert_manager && parameters.issuer.is_none() {
        bail!(
            "Tenure uses cert-manager here; pass --cert-manager-issuer again, or uninstall first"
        );
    }
    if !uses_cert_manager && parameters.issuer.is_some() {
        bail!("Tenure uses its own CA here; uninstall first, which keeps the policies");
    }
    Ok(())
}

async fn check_preconditions(
    client: &Client,
    catalog: &Catalog,
    parameters: &Parameters,
) -> Result<()> {
    refuse_if_helm_owns_it(client, catalog, "upgrade").await?;
    if let Some(other) = installed_namespace(client).await?
        && other != parameters.namespace
    {
        bail!(
            "Tenure is installed in namespace {other}; pass -n {other} to upgrade it, or \
             uninstall it first"
        );
    }
    if parameters.issuer.is_some() && catalog.resolve("certificates.cert-manager.io").is_none() {
        bail!(
            "cert-manager is not installed in this cluster; install it, or leave \
             --cert-manager-issuer out"
        );
    }
    refuse_a_change_of_issuer(client, parameters).await
}

pub(crate) async fn install(
    client: &Client,
    parameters: &Parameters,
    report: OnProgress<'_>,
) -> Result<()> {
    let catalog = Catalog::discover(client).await?;
    check_preconditions(client, &catalog, parameters).await?;
    let objects = manifests::build(parameters)?;
    for object in &objects {
        let name = label(kind_of(object), &object.name_any());
        let outcome = apply(client, object)
            .await
            .with_context(|| format!("cannot apply {name}"))?;
        report(&name, outcome);
    }
    prune(client, &catalog, &parameters.namespace, &objects, report).await?;
    // So that a policy can be applied, or an Unlock made, the moment this returns.
    for name in CRDS {
        tokio::time::timeout(CRD_TIMEOUT, until_established(client, name))
            .await
            .with_context(|| format!("the CRD {name} was not established in time"))??;
    }
    Ok(())
}

/// Deletes what an earlier install made and is not among the `wanted` objects.
async fn prune(
    client: &Client,
    catalog: &Catalog,
    namespace: &str,
    wanted: &[DynamicObject],
    report: OnProgress<'_>,
) -> Result<()> {
    for served in SHIPPED.iter().filter_map(|name| catalog.resolve(name)) {
        for name in installed_names(client, served, namespace).await? {
            let is_wanted = wanted
                .iter()
                .any(|object| kind_of(object) == served.resource.kind && object.name_any() == name);
            if !is_wanted {
                delete(client, served, namespace, &name, &mut |label, _| {
                    report(label, "pruned");
                })
                .await?;
            }
        }
    }
    Ok(())
}

async fn until_established(client: &Client, name: &str) -> Result<(), kube::Error> {
    let definitions = untyped::<CustomResourceDefinition>(client, None);
    while !is_established(&definitions.get(name).await?) {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

fn is_established(definition: &DynamicObject) -> bool {
    let conditions = definition
        .data
        .pointer("/status/conditions")
        .and_then(Value::as_array);
    conditions.into_iter().flatten().any(|condition| {
        condition.get("type").and_then(Value::as_str) == Some("Established")
            && condition.get("status").and_then(Value::as_str) == Some("True")
    })
}

async fn apply(client: &Client, object: &DynamicObject) -> Result<&'static str> {
    if kind_of(object) == "Namespace" {
        match api_for(client, object)?.get_opt(&object.name_any()).await? {
            Some(live) if live.metadata.deletion_timestamp.is_some() => {
                recreate(client, FIELD_MANAGER, object).await?;
                return Ok("created");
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
        Err(EnsureError::Immutable(_)) => {
            recreate(client, FIELD_MANAGER, object).await?;
            "recreated"
        }
        Err(error) => return Err(error.into()),
    })
}
