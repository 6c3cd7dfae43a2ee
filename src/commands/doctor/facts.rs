//! Reading what `doctor` examines.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use k8s_openapi::api::core::v1::{Secret, Service};
use kube::api::PostParams;
use kube::{Api, Client, Resource};
use serde_json::{Value, json};

use super::rights::{self, Right};
use super::{Facts, Probe, Read, replicas};
use crate::commands::shared::output::explain;
use crate::install::manifests::{NAME, SECRET};
use crate::k8s::calls::{untyped, with_warnings};
use crate::k8s::collection::Collection;
use crate::policy::{API_VERSION, OwnershipPolicy};

fn read<T>(result: Result<T, impl Into<anyhow::Error>>) -> Read<T> {
    result.map_err(|error| explain(&error.into()))
}

pub(crate) async fn gather(client: &Client, namespace: &str) -> Facts {
    let service = Api::<Service>::namespaced(client.clone(), namespace)
        .get_metadata_opt(NAME)
        .await;
    let policies = Collection::of::<OwnershipPolicy>(client, None)
        .list_if_served()
        .await;
    Facts {
        namespace: namespace.to_owned(),
        rollout: read(replicas::read(client, namespace).await),
        lease: read(
            Api::namespaced(client.clone(), namespace)
                .get_opt(NAME)
                .await,
        ),
        registration: read(registration(client).await),
        has_service: read(service.map(|service| service.is_some())),
        certificate: read(certificate(client, namespace).await),
        missing_rights: read(missing_rights(client, namespace).await),
        policies: read(policies),
        probe: read(probe(client).await),
    }
}

async fn registration(client: &Client) -> Result<[Option<Value>; 2]> {
    let validating = Api::<ValidatingWebhookConfiguration>::all(client.clone())
        .get_opt(NAME)
        .await?;
    let mutating = Api::<MutatingWebhookConfiguration>::all(client.clone())
        .get_opt(NAME)
        .await?;
    Ok([
        validating.map(|found| json!(found)),
        mutating.map(|found| json!(found)),
    ])
}

/// With cert-manager, the pods mount another Secret than Tenure's own.
async fn certificate(client: &Client, namespace: &str) -> Result<(String, Option<Vec<u8>>)> {
    let deployment = untyped::<Deployment>(client, Some(namespace))
        .get_opt(NAME)
        .await?;
    let volumes = deployment
        .as_ref()
        .and_then(|one| one.data.pointer("/spec/template/spec/volumes")?.as_array());
    let mounted = volumes
        .into_iter()
        .flatten()
        .find(|volume| volume.get("name").is_some_and(|name| name == "tls"));
    let name = mounted
        .and_then(|volume| volume.pointer("/secret/secretName")?.as_str())
        .unwrap_or(SECRET)
        .to_owned();
    let secret = Api::<Secret>::namespaced(client.clone(), namespace)
        .get_opt(&name)
        .await?;
    Ok((
        name,
        secret.and_then(|secret| Some(secret.data?.remove("tls.crt")?.0)),
    ))
}

/// Whether the ServiceAccount of the Tenure in `namespace` may do that.
pub(crate) async fn may(
    client: &Client,
    namespace: &str,
    what: ResourceAttributes,
) -> Result<bool> {
    let groups = [
        "system:authenticated",
        "system:serviceaccounts",
        &format!("system:serviceaccounts:{namespace}"),
    ];
    let spec = SubjectAccessReviewSpec {
        user: Some(format!("system:serviceaccount:{namespace}:{NAME}")),
        groups: Some(groups.map(str::to_owned).into()),
        resource_attributes: Some(what),
        ..SubjectAccessReviewSpec::default()
    };
    let review = SubjectAccessReview {
        spec,
        ..SubjectAccessReview::default()
    };
    let answer = Api::all(client.clone())
        .create(&PostParams::default(), &review)
        .await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

async fn missing_rights(client: &Client, namespace: &str) -> Result<Vec<Right>> {
    let if_missing = async |right: Right| {
        anyhow::Ok((!may(client, namespace, right.0.clone()).await?).then_some(right))
    };
    let answers: Vec<_> = futures::stream::iter(rights::needed(namespace)?)
        .map(if_missing)
        .buffered(8)
        .try_collect()
        .await?;
    Ok(answers.into_iter().flatten().collect())
}

async fn probe(client: &Client) -> Result<Probe> {
    let policy = json!({"apiVersion": API_VERSION, "kind": "OwnershipPolicy",
        "metadata": {"generateName": "tenure-doctor-"}, "spec": {"mode": "Audit"}});
    let request = kube::core::Request::new(OwnershipPolicy::url_path(&(), None)).create(
        &PostParams {
            dry_run: true,
            ..PostParams::default()
        },
        policy.to_string().into_bytes(),
    )?;
    match with_warnings(client, request).await {
        Ok((_, warnings)) => Ok(Probe::Accepted { warnings }),
        Err(kube::Error::Api(status)) if status.code != 403 => Ok(Probe::Failed(status.message)),
        Err(error) => Err(error.into()),
    }
}
