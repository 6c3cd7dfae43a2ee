//! Calls that kube's `Api` does not offer.

use http::header::WARNING;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::core::Status;
use kube::{Api, Client, Error, Resource};

use super::has_code;

/// The objects of a kind in one namespace or in all, as plain JSON. So one invalid object cannot hide the others, and
/// no parser has to be compiled for a large kind of which a field or two are read.
pub(crate) fn untyped<K: Resource<DynamicType = ()>>(client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
    let resource = ApiResource::erase::<K>(&());
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

/// Nothing if the cluster has no CRD for them.
pub(crate) async fn list_if_served(api: Api<DynamicObject>) -> Result<Option<Vec<DynamicObject>>, Error> {
    match api.list(&ListParams::default()).await {
        Err(error) if has_code(&error, 404) => Ok(None),
        list => Ok(Some(list?.items)),
    }
}

/// The answer to a write, with the warnings that an `Api` would drop.
pub(crate) async fn with_warnings(
    client: &Client,
    request: http::Request<Vec<u8>>,
) -> Result<(DynamicObject, Vec<String>), Error> {
    let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
    let body = body.collect_bytes().await?;
    if !head.status.is_success() {
        let in_plain_text = |_| Status::failure(&String::from_utf8_lossy(&body), "").with_code(head.status.as_u16());
        return Err(Error::Api(serde_json::from_slice(&body).unwrap_or_else(in_plain_text).into()));
    }
    // Each is `299 - "TEXT"`.
    let text = |header: &http::HeaderValue| {
        serde_json::from_slice(header.as_bytes().splitn(3, |byte| *byte == b' ').last()?).ok()
    };
    let warnings = head.headers.get_all(WARNING).iter().filter_map(text).collect();
    Ok((serde_json::from_slice(&body).map_err(Error::SerdeError)?, warnings))
}
