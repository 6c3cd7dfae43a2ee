//! Looking up the object behind a `Scale`.

use std::time::Duration;

use kube::Client;
use kube::api::GetParams;
use kube::core::Request;

use super::manifests::AGGREGATE_TO_PARENTS;
use crate::fields::json::Document;
use crate::verdict::{Parent, Review};

/// Leaves time to answer within the webhook's three seconds.
const PATIENCE: Duration = Duration::from_secs(2);

/// The error says why there is no parent, in words for the writer.
pub(crate) async fn look_up(client: &Client, review: &Review<'_>) -> Result<Parent, String> {
    let both = async { tokio::try_join!(object(client, review), replicas_path(client, review)) };
    match tokio::time::timeout(PATIENCE, both).await {
        Ok(Ok((object, replicas))) => Ok(Parent { object, replicas }),
        Ok(Err(cause)) => Err(format!("the lookup of its parent failed: {cause}")),
        Err(_) => Err("the lookup of its parent timed out".to_owned()),
    }
}

async fn get(client: &Client, collection: String, name: &str) -> Result<Option<Document<'static>>, String> {
    let request = Request::new(collection).get(name, &GetParams::default()).map_err(|error| error.to_string())?;
    match client.request_text(request).await {
        Ok(text) => Document::parse(text).map(Some).map_err(|error| error.to_string()),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        Err(kube::Error::Api(status)) if status.code == 403 => {
            Err(format!("{}; grant it in a ClusterRole labelled {AGGREGATE_TO_PARENTS}=true", status.message))
        }
        Err(kube::Error::Api(status)) => Err(status.message),
        Err(error) => Err(error.to_string()),
    }
}

async fn object(client: &Client, review: &Review<'_>) -> Result<Document<'static>, String> {
    let Review { target, version, .. } = review;
    let is_segment = |text: &&str| !text.contains(['/', '?', '%', '#']) && *text != "..";
    if ![&*target.group, version, &target.resource, &target.namespace, &target.name].iter().all(is_segment) {
        return Err("its name is not one that the API server allows".to_owned());
    }
    let root = if target.group.is_empty() { "/api".to_owned() } else { format!("/apis/{}", target.group) };
    let scope = if target.namespace.is_empty() { String::new() } else { format!("/namespaces/{}", target.namespace) };
    let found = get(client, format!("{root}/{version}{scope}/{}", target.resource), &target.name).await?;
    found.ok_or_else(|| "it was not found".to_owned())
}

/// A custom resource names its replicas field in its CRD. Every other kind has `spec.replicas`.
async fn replicas_path(client: &Client, review: &Review<'_>) -> Result<Vec<String>, String> {
    let Review { target, version, .. } = review;
    let mut path = None;
    if target.group.contains('.') && !target.group.contains('/') && !target.resource.contains('/') {
        let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions".to_owned();
        if let Some(crd) = get(client, definitions, &format!("{}.{}", target.resource, target.group)).await? {
            let served =
                crd.root().get("spec").get("versions").items().find(|served| served.get("name").text() == *version);
            path = served
                .and_then(|served| served.get("subresources").get("scale").get("specReplicasPath").as_str())
                .map(String::from);
        }
    }
    Ok(path.as_deref().unwrap_or(".spec.replicas").split('.').skip(1).map(str::to_owned).collect())
}
