//! Finding, in an API server's audit log, the writes that passed because Tenure did not answer.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::coverage::{Gap, GapKind};
use crate::records::format::record::RecordedObject;

/// The API server adds an annotation whose key starts with this, and whose value is the webhook's
/// name.
const FAILED_OPEN: &str = "failed-open.validating.webhook.admission.k8s.io/";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WriteEvent {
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

impl WriteEvent {
    fn was_stored(&self) -> bool {
        self.stage == "ResponseComplete"
            && self
                .response_status
                .as_ref()
                .is_none_or(|status| status.code < 300)
            && !self.request_uri.contains("dryRun=All")
    }

    fn tenure_failed_open(&self) -> bool {
        self.annotations
            .iter()
            .any(|(key, webhook)| key.starts_with(FAILED_OPEN) && webhook.ends_with(".tenure.dev"))
    }

    fn object(&self) -> RecordedObject<'_> {
        RecordedObject {
            group: self.object_part("apiGroup"),
            resource: self.object_part("resource"),
            subresource: self.object_part("subresource"),
            namespace: self.object_part("namespace"),
            name: self.object_part("name"),
        }
    }

    fn object_part(&self, key: &str) -> Cow<'_, str> {
        Cow::Borrowed(self.object_ref.get(key).map_or("", String::as_str))
    }
}

pub(crate) fn unjudged(line: &[u8]) -> Option<Gap> {
    // Few lines have the annotation, and a search costs far less than parsing.
    memchr::memmem::find(line, FAILED_OPEN.as_bytes())?;
    let json = line.get(memchr::memchr(b'{', line)?..)?;
    let event: WriteEvent = serde_json::from_slice(json).ok()?;
    if !event.was_stored() || !event.tenure_failed_open() {
        return None;
    }
    let detail = format!("{} {}", event.verb, event.object());
    let time = event.request_received_timestamp;
    Some(Gap {
        user: Some(event.impersonated_user.unwrap_or(event.user).username),
        detail: Some(detail),
        ..Gap::new(GapKind::Unjudged, None, time, Some(time))
    })
}
