//! Bringing one object in the cluster in line with its desired state.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client, ResourceExt};

use super::stored::{DEFAULTED, only_defaults_differ};
use super::{ImmutableChange, MergeError, merge_desired};
use crate::k8s::{back_off, has_code};
use crate::kit::merge::strip_removals;

/// Tells a default that the API server added from a field that is no longer desired.
const DIGEST: &str = "desired.tenure.dev/digest";
const MAX_ATTEMPTS: u32 = 10;
const DELETION_TIMEOUT: Duration = Duration::from_mins(1);

/// What [`ensure`] did, with the object as the API server now has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Ensured {
    /// It did not exist.
    Created(DynamicObject),
    /// It differed.
    Updated(DynamicObject),
    /// It was as desired.
    Unchanged(DynamicObject),
}

impl Ensured {
    /// The object as the API server now has it.
    #[must_use]
    pub fn into_object(self) -> DynamicObject {
        let (Self::Created(object) | Self::Updated(object) | Self::Unchanged(object)) = self;
        object
    }
}

/// Why an object is not as desired.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EnsureError {
    /// The caller may [`recreate`] the object.
    #[error(transparent)]
    Immutable(ImmutableChange),
    /// The desired object cannot be merged.
    #[error(transparent)]
    Merge(MergeError),
    /// A typed object of a namespaced kind names no namespace.
    #[error("the desired object needs a metadata.namespace")]
    NoNamespace,
    /// A finalizer has held the old object for a minute.
    #[error("the old object is still being deleted")]
    StillDeleting,
    /// The API server refused.
    #[error("cannot write the object")]
    Api(#[from] kube::Error),
}

impl From<MergeError> for EnsureError {
    fn from(error: MergeError) -> Self {
        if let MergeError::Immutable(change) = error {
            Self::Immutable(change)
        } else {
            Self::Merge(error)
        }
    }
}

pub(crate) fn api_for(
    client: &Client,
    object: &DynamicObject,
) -> Result<Api<DynamicObject>, EnsureError> {
    let kind = object
        .types
        .as_ref()
        .and_then(|types| GroupVersionKind::try_from(types).ok());
    let kind = kind.ok_or_else(|| MergeError::UnsupportedKind(String::new()))?;
    let resource = ApiResource::from_gvk(&kind);
    Ok(match &object.metadata.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    })
}

/// Creates `desired`, or merges it onto what exists. A second call with the same object sends no
/// write.
///
/// # Errors
///
/// See [`EnsureError`]. Lost races with other writers are retried.
pub async fn ensure(
    client: &Client,
    field_manager: &str,
    desired: &DynamicObject,
) -> Result<Ensured, EnsureError> {
    let api = api_for(client, desired)?;
    let desired = with_digest(desired);
    let parameters = PostParams {
        field_manager: Some(field_manager.to_owned()),
        ..PostParams::default()
    };
    let mut attempt = 0;
    loop {
        attempt += 1;
        match ensure_once(&api, &parameters, &desired).await {
            Err(EnsureError::Api(error)) if has_code(&error, 409) && attempt < MAX_ATTEMPTS => {
                back_off(attempt).await;
            }
            result => return result,
        }
    }
}

async fn ensure_once(
    api: &Api<DynamicObject>,
    parameters: &PostParams,
    desired: &DynamicObject,
) -> Result<Ensured, EnsureError> {
    let Some(live) = api.get_opt(&desired.name_any()).await? else {
        let created = api.create(parameters, &fresh(desired)?).await?;
        return Ok(Ensured::Created(created));
    };
    let field_manager = parameters.field_manager.as_deref().unwrap_or_default();
    let mut merged = live.clone();
    let changed = merge_desired(&mut merged, desired)?;
    if !changed || only_defaults_differ(&live, &merged, field_manager) {
        return Ok(Ensured::Unchanged(live));
    }
    let stored = api
        .replace(&desired.name_any(), parameters, &merged)
        .await?;
    Ok(if stored.resource_version() == live.resource_version() {
        Ensured::Unchanged(stored)
    } else {
        Ensured::Updated(stored)
    })
}

/// The object to create. Merging `desired` onto it checks the kind, and carries out the `key-`
/// removals of the pod template too.
fn fresh(desired: &DynamicObject) -> Result<DynamicObject, MergeError> {
    let mut fresh = desired.clone();
    strip_removals(&mut fresh.metadata);
    if let Some(metadata) = fresh.data.pointer_mut("/spec/template/metadata") {
        *metadata = serde_json::json!({});
    }
    merge_desired(&mut fresh, desired)?;
    Ok(fresh)
}

/// Deletes the object, waits until it is gone, and creates `desired`. Its dependents go with it.
/// Nothing is deleted if the API server finds `desired` invalid.
///
/// # Errors
///
/// See [`EnsureError`].
pub async fn recreate(
    client: &Client,
    field_manager: &str,
    desired: &DynamicObject,
) -> Result<Ensured, EnsureError> {
    let api = api_for(client, desired)?;
    let name = desired.name_any();
    // The API server validates before it finds the name taken, so a dry run tells whether `desired`
    // is valid. Only a Service's addresses fail it wrongly, since the old object still has them.
    let rehearsal = PostParams {
        dry_run: true,
        field_manager: Some(field_manager.to_owned()),
    };
    if let Err(error) = api.create(&rehearsal, &fresh(desired)?).await
        && has_code(&error, 422)
        && !error.to_string().contains("already allocated")
    {
        return Err(error.into());
    }
    if let Err(error) = api.delete(&name, &DeleteParams::background()).await
        && !has_code(&error, 404)
    {
        return Err(error.into());
    }
    tokio::time::timeout(DELETION_TIMEOUT, wait_for_deletion(&api, &name))
        .await
        .map_err(|_| EnsureError::StillDeleting)??;
    ensure(client, field_manager, desired).await
}

async fn wait_for_deletion(api: &Api<DynamicObject>, name: &str) -> Result<(), kube::Error> {
    while let Some(object) = api.get_metadata_opt(name).await?
        && object.metadata.deletion_timestamp.is_some()
    {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}

/// The digest covers only what gets defaults, so none of a Secret's data ends up in its metadata.
fn with_digest(desired: &DynamicObject) -> DynamicObject {
    let mut desired = desired.clone();
    if let Some(spec) = DEFAULTED
        .into_iter()
        .find_map(|field| desired.data.get(field))
    {
        let digest = ring::digest::digest(&ring::digest::SHA256, spec.to_string().as_bytes());
        desired
            .annotations_mut()
            .insert(DIGEST.to_owned(), BASE64_URL_SAFE_NO_PAD.encode(digest));
    }
    desired
}
