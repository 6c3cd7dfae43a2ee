//! Desired objects as k8s-openapi's types.

use std::any::TypeId;

use k8s_openapi::NamespaceResourceScope;
use kube::api::ObjectMeta;
use kube::{Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::builder::erased;
use super::{EnsureError, MergeError, ensure, recreate};

/// What [`ensure_typed`] does when a field that cannot change differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnImmutable {
    /// Leave the object as it is, and return [`EnsureError::Immutable`].
    Fail,
    /// [`recreate`] the object. Its dependents go with it.
    Recreate,
}

/// [`ensure`] for a typed object. Returns it as the API server now has it.
///
/// # Errors
///
/// See [`EnsureError`].
pub async fn ensure_typed<K>(
    client: &Client,
    field_manager: &str,
    desired: &K,
    on_immutable: OnImmutable,
) -> Result<K, EnsureError>
where
    K: Resource + Serialize + DeserializeOwned + 'static,
{
    let is_namespaced = TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>();
    if is_namespaced && desired.meta().namespace.is_none() {
        return Err(EnsureError::NoNamespace);
    }
    let desired = erased(desired).map_err(MergeError::Malformed)?;
    let ensured = match ensure(client, field_manager, &desired).await {
        Err(EnsureError::Immutable(_)) if on_immutable == OnImmutable::Recreate => {
            recreate(client, field_manager, &desired).await?
        }
        other => other?,
    };
    let typed = serde_json::to_value(ensured.into_object()).and_then(serde_json::from_value);
    Ok(typed.map_err(MergeError::Malformed)?)
}

/// Metadata with `owner`'s name and namespace, and `owner` as the controller, so that the garbage
/// collector removes the child with it. `owner` must have been read from the API server, for its
/// UID.
pub fn child_of<K: Resource<DynamicType = ()>>(owner: &K) -> ObjectMeta {
    ObjectMeta {
        name: owner.meta().name.clone(),
        namespace: owner.meta().namespace.clone(),
        owner_references: owner
            .controller_owner_ref(&())
            .map(|reference| vec![reference]),
        ..ObjectMeta::default()
    }
}
