//! Kubernetes Events.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

use super::has_code;

const TIMEOUT: Duration = Duration::from_secs(10);

/// The API server gives it a name, unless the caller does.
pub(crate) fn warning(
    about: ObjectReference,
    reason: String,
    message: String,
    now: Timestamp,
) -> Event {
    Event {
        metadata: ObjectMeta {
            generate_name: Some("tenure.".to_owned()),
            ..ObjectMeta::default()
        },
        involved_object: about,
        type_: Some("Warning".to_owned()),
        reason: Some(reason),
        message: Some(message),
        source: Some(EventSource {
            component: Some("tenure".to_owned()),
            host: None,
        }),
        reporting_component: Some("tenure".to_owned()),
        count: Some(1),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        ..Event::default()
    }
}

/// Says whether the Event is there now, or gives nothing if the API server has not answered.
pub(crate) async fn create(client: &Client, event: &Event) -> Option<bool> {
    // Events about cluster-scoped objects live in `default`.
    let namespace = event.involved_object.namespace.as_deref();
    let api = Api::namespaced(client.clone(), namespace.unwrap_or("default"));
    let created = tokio::time::timeout(TIMEOUT, api.create(&PostParams::default(), event))
        .await
        .ok()?;
    match created {
        Err(error) if !has_code(&error, 409) => {
            tracing::warn!(%error, "cannot create an Event");
            Some(false)
        }
        _ => Some(true),
    }
}
