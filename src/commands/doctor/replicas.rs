//! Reading the rollout of Tenure's pods.

use anyhow::Result;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, ListParams};
use kube::{Api, Client};

use super::rollout::Rollout;
use crate::install::manifests::NAME;

/// Nothing if there is no Deployment.
pub(crate) async fn read(client: &Client, namespace: &str) -> Result<Option<Rollout>> {
    let (deployments, sets, pods) = (
        ApiResource::erase::<Deployment>(&()),
        ApiResource::erase::<ReplicaSet>(&()),
        ApiResource::erase::<Pod>(&()),
    );
    let Some(deployment) = Api::namespaced_with(client.clone(), namespace, &deployments)
        .get_opt(NAME)
        .await?
    else {
        return Ok(None);
    };
    let ours = ListParams::default().labels(&format!("app.kubernetes.io/name={NAME}"));
    let sets = Api::namespaced_with(client.clone(), namespace, &sets)
        .list(&ours)
        .await?
        .items;
    let pods = Api::namespaced_with(client.clone(), namespace, &pods)
        .list(&ours)
        .await?
        .items;
    Ok(Some(Rollout::of(&deployment, &sets, &pods)))
}
