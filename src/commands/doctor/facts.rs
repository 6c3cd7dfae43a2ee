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
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Secret, Service};
use kube::api::{DynamicObject, PostParams};
use kube::{Api, Client, Resource};
use serde_json::{Value, json};

use super::replicas;
use super::rights::{self, Right};
use super::rollout::Rollout;
use crate::commands::shared::output::explain;
use crate::install::manifests::{NAME, SECRET};
use crate::k8s::calls::{untyped, with_warnings};
use crate::k8s::collection::Collection;
use crate::policy::{API_VERSION, OwnershipPolicy};

/// What was read, or why it could not be.
pub(crate) type Fact<T> = Result<T, String>;

/// `None` is an object that does not exist.
pub(crate) struct Facts {
    pub(crate) namespace: String,
    pub(crate) rollout: Fact<Option<Rollout>>,
    pub(crate) lease: Fact<Option<Lease>>,
    /// The validating webhook configuration, and the mutating one.
    pub(crate) registration: Fact<[Option<Value>; 2]>,
    pub(crate) has_service: Fact<bool>,
    /// The name of the Secret that the replicas serve from, and its `tls.crt`.
    pub(crate) certificate: Fact<(String, Option<Vec<u8>>)>,
    pub(crate) missing_rights: Fact<Vec<Right>>,
    /// `None` without the CRD.
    pub(crate) policies: Fact<Option<Vec<Value>>>,
    pub(crate) probe: Fact<Probe>,
}

/// What became of a dry-run write of a policy.
pub(crate) enum Probe {
    Accepted { warnings: Vec<String> },
    Failed(String),
}

impl Facts {
    pub(super) fn webhooks(&self) -> impl Iterator<Item = &Value> {
        let configurations = self.registration.iter().flatten().flatten();
        configurations.flat_map(webhooks_in)
    }

    pub(super) fn logs_command(&self) -> String {
        format!(
            "kubectl logs -n {} -l app.kubernetes.io/name=tenure --tail 50",
            self.namespace
        )
    }
}

pub(super) fn webhooks_in(configuration: &Value) -> &[Value] {
    configuration
        .get("webhooks")
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

fn read<T>(result: Result<T, impl Into<anyhow::Error>>) -> Fact<T> {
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
fn mounted_secret(deployment: &DynamicObject) -> Option<&str> {
    let volumes = deployment
        .data
        .pointer("/spec/template/spec/volumes")?
        .as_array()?;
    let volume = volumes
        .iter()
        .find(|volume| volume.get("name").is_some_and(|name| name == "tls"))?;
    volume.pointer("/secret/secretName")?.as_str()
}

async fn certificate(client: &Client, namespace: &str) -> Result<(String, Option<Vec<u8>>)> {
    let deployment = untyped::<Deployment>(client, Some(namespace))
        .get_opt(NAME)
        .await?;
    let name = deployment
        .as_ref()
        .and_then(mounted_secret)
        .unwrap_or(SECRET);
    let secret = Api::<Secret>::namespaced(client.clone(), namespace)
        .get_opt(name)
        .await?;
    let pem = secret.and_then(|secret| Some(secret.data?.remove("tls.crt")?.0));
    Ok((name.to_owned(), pem))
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

async fn if_missing(client: &Client, namespace: &str, right: Right) -> Result<Option<Right>> {
    let is_granted = may(client, namespace, right.0.clone()).await?;
    Ok(if is_granted { None } else { Some(right) })
}

async fn missing_rights(client: &Client, namespace: &str) -> Result<Vec<Right>> {
    let answers: Vec<_> = futures::stream::iter(rights::needed(namespace)?)
        .map(|right| if_missing(client, namespace, right))
        .buffered(8)
        .try_collect()
        .await?;
    Ok(answers.into_iter().flatten().collect())
}

async fn probe(client: &Client) -> Result<Probe> {
    let policy = json!({
        "apiVersion": API_VERSION,
        "kind": "OwnershipPolicy",
        "metadata": {"generateName": "tenure-doctor-"},
        "spec": {"mode": "Audit"},
    });
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let path = OwnershipPolicy::url_path(&(), None);
    let request =
        kube::core::Request::new(path).create(&dry_run, policy.to_string().into_bytes())?;
    match with_warnings(client, request).await {
        Ok((_, warnings)) => Ok(Probe::Accepted { warnings }),
        Err(kube::Error::Api(status)) if status.code != 403 => Ok(Probe::Failed(status.message)),
        Err(error) => Err(error.into()),
    }
}
