//! Reading the rollout of Tenure's pods.

use anyhow::Result;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, ListParams};
use kube::core::DynamicResourceScope;
use kube::{Api, Client, Resource};

use super::rollout::Rollout;
use crate::install::manifests::NAME;

/// Nothing if there is no Deployment.
pub(crate) async fn read(client: &Client, namespace: &str) -> Result<Option<Rollout>> {
    let deployments = api_as::<Deployment, _>(client, namespace);
    let Some(deployment) = deployments.get_opt(NAME).await? else {
        return Ok(None);
    };
    let ours = ListParams::default().labels(&format!("app.kubernetes.io/name={NAME}"));
    let sets = api_as::<ReplicaSet, _>(client, namespace)
        .list(&ours)
        .await?;
    let pods = api_as::<Pod, _>(client, namespace).list(&ours).await?;
    Ok(Some(Rollout::of(&deployment, &sets.items, &pods.items)))
}

/// The API of the kind `K`, whose objects are read as the lighter type `T`.
fn api_as<K, T>(client: &Client, namespace: &str) -> Api<T>
where
    K: Resource<DynamicType = ()>,
    T: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
{
    Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<K>(&()))
}
