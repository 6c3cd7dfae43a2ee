//! Finding, in an API server's audit log, the writes that passed because Tenure did not answer.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::coverage::{Gap, GapKind};
use crate::records::format::record::RecordedObject;

/// The API server adds an annotation whose key starts with this, and whose value is the webhook's name.
const FAILED_OPEN: &str = "failed-open.validating.webhook.admission.k8s.io/";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    stage: String,
    verb: String,
    #[serde(default, rename = "requestURI")]
    request_uri: String,
    user: User,
    impersonated_user: Option<User>,
    object_ref: BTreeMap<String, String>,
    response_status: Option<Status>,
    request_received_timestamp: Timestamp,
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct User {
    username: String,
}

#[derive(Deserialize)]
struct Status {
    code: u16,
}

pub(crate) fn unjudged(line: &[u8]) -> Option<Gap> {
    memchr::memmem::find(line, FAILED_OPEN.as_bytes())?;
    let event: Event = serde_json::from_slice(line.get(memchr::memchr(b'{', line)?..)?).ok()?;
    let is_ours = |(key, webhook): (&String, &String)| {
        key.starts_with(FAILED_OPEN) && webhook.ends_with(".tenure.dev")
    };
    let was_stored = event.stage == "ResponseComplete"
        && event.response_status.is_none_or(|status| status.code < 300)
        && !event.request_uri.contains("dryRun=All");
    let part = |key: &str| Cow::Borrowed(event.object_ref.get(key).map_or("", String::as_str));
    let object = RecordedObject {
        group: part("apiGroup"),
        resource: part("resource"),
        subresource: part("subresource"),
        namespace: part("namespace"),
        name: part("name"),
    };
    let time = event.request_received_timestamp;
    (was_stored && event.annotations.iter().any(is_ours)).then(|| Gap {
        user: Some(event.impersonated_user.unwrap_or(event.user).username),
        detail: Some(format!("{} {object}", event.verb)),
        ..Gap::new(GapKind::Unjudged, None, time, Some(time))
    })
}
