//! Calls that kube's `Api` does not offer.

use http::header::WARNING;
use http_body_util::BodyExt;
use kube::api::{ApiResource, DynamicObject};
use kube::core::Status;
use kube::{Api, Client, Error, Resource};

use super::memory::NoRoom;
use crate::json::Document;

/// The objects of a kind in one namespace or in all, as plain JSON. So one invalid object cannot
/// hide the others, and no parser has to be compiled for a large kind of which a field or two are
/// read.
pub(crate) fn untyped<K: Resource<DynamicType = ()>>(
    client: &Client,
    namespace: Option<&str>,
) -> Api<DynamicObject> {
    let resource = ApiResource::erase::<K>(&());
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

/// The API server's refusal, from the body of its answer.
pub(crate) fn failure(code: http::StatusCode, body: &[u8]) -> Error {
    let status = serde_json::from_slice(body).unwrap_or_else(|_| {
        let plain_text = String::from_utf8_lossy(body);
        Status::failure(&plain_text, "").with_code(code.as_u16())
    });
    Error::Api(status.into())
}

/// The JSON answer to a read. `take` is told of each piece as it arrives, and can end the read.
pub(crate) async fn read(
    client: &Client,
    request: http::Request<Vec<u8>>,
    mut take: impl FnMut(usize) -> Result<(), NoRoom>,
) -> Result<Document<'static>, Error> {
    let (head, mut body) = client.send(request.map(Into::into)).await?.into_parts();
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let piece = frame?.into_data().unwrap_or_default();
        take(piece.len()).map_err(|error| Error::Service(error.into()))?;
        bytes.extend_from_slice(&piece);
    }
    if !head.status.is_success() {
        return Err(failure(head.status, &bytes));
    }
    let text = String::from_utf8(bytes).map_err(Error::FromUtf8)?;
    Document::parse(text).map_err(|error| Error::Service(error.into()))
}

/// The answer to a write, with the warnings that an `Api` would drop.
pub(crate) async fn with_warnings(
    client: &Client,
    request: http::Request<Vec<u8>>,
) -> Result<(DynamicObject, Vec<String>), Error> {
    let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
    let body = body.collect_bytes().await?;
    if !head.status.is_success() {
        return Err(failure(head.status, &body));
    }
    let headers = head.headers.get_all(WARNING);
    let warnings = headers.iter().filter_map(warning_text).collect();
    let object = serde_json::from_slice(&body).map_err(Error::SerdeError)?;
    Ok((object, warnings))
}

/// The header is `299 - "TEXT"`.
fn warning_text(header: &http::HeaderValue) -> Option<String> {
    let quoted = header.as_bytes().splitn(3, |byte| *byte == b' ').last()?;
    serde_json::from_slice(quoted).ok()
}
