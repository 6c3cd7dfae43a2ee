//! Writing a declaration by server-side apply.

use std::fmt::Debug;

use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::owners::{Owners, leftovers, other_owners, paths_of};
use super::rulings::{Rulings, as_the_server_prints, contested_fields};
use super::{ApplyError, Declaration, FieldConflict};
use crate::fields::FieldPath;
use crate::fields::patch::Patch as Operations;
use crate::json::{Document, Json, Pair};
use crate::k8s::{BoxError, back_off, has_code};

const MAX_ATTEMPTS: u32 = 10;
/// No object has this version, so an apply with it creates the object or fails.
const NOT_YET_CREATED: &str = "1";

/// What a declared write came to.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "some fields may have been refused"]
pub struct Applied<K> {
    /// The object as the API server now has it. Nothing, if it does not exist and only metadata, or
    /// nothing, was declared.
    pub object: Option<K>,
    /// The fields that kept another writer's value under `Defer`.
    pub deferred: Vec<FieldPath>,
    /// The fields that were left out under `Error`. All others were written.
    pub refused: Option<FieldConflict>,
}

impl<K> Applied<K> {
    fn untouched(object: Option<K>) -> Self {
        Self {
            object,
            deferred: Vec::new(),
            refused: None,
        }
    }

    /// The object, if no field was refused.
    ///
    /// # Errors
    ///
    /// The refused fields.
    pub fn or_refused(self) -> Result<Option<K>, FieldConflict> {
        self.refused.map_or(Ok(self.object), Err)
    }
}

/// Reads the object `name`, asks `declare` what its fields should be, and applies that.
///
/// Every write holds only for the version that `declare` saw. If another write lands in between,
/// `declare` is asked again. It returns `None` to write nothing.
///
/// # Errors
///
/// See [`ApplyError`]. Refused fields are no error here, but part of [`Applied`].
pub async fn apply<K, F>(api: &Api<K>, name: &str, mut declare: F) -> Result<Applied<K>, ApplyError>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
    F: FnMut(Option<&K>) -> Result<Option<Declaration>, BoxError>,
{
    let mut attempt = 0;
    loop {
        let current = api.get_opt(name).await?;
        let Some(declaration) = declare(current.as_ref()).map_err(ApplyError::Declare)? else {
            return Ok(Applied::untouched(current));
        };
        attempt += 1;
        let write = DeclaredWrite {
            api,
            name,
            declaration: &declaration,
        };
        match Box::pin(write.run(current)).await {
            Err(ApplyError::Api(error)) if is_stale(&error) && attempt < MAX_ATTEMPTS => {
                back_off(attempt).await;
            }
            result => return result,
        }
    }
}

fn is_stale(error: &kube::Error) -> bool {
    has_code(error, 409) && contested_fields(error).is_empty()
}

/// One attempt to write a declaration.
struct DeclaredWrite<'a, K> {
    api: &'a Api<K>,
    name: &'a str,
    declaration: &'a Declaration,
}

impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned> DeclaredWrite<'_, K> {
    async fn run(&self, current: Option<K>) -> Result<Applied<K>, ApplyError> {
        let declared = self.declaration.fields()?;
        let Some(current) = current else {
            return self.create(&declared).await;
        };
        let current = self.drop_leftovers(current, &declared).await?;
        match self
            .send(&declared, Some(&current), PatchParams::default())
            .await
        {
            Ok(object) => Ok(Applied::untouched(Some(object))),
            Err(error) => self.settle_conflicts(error, &current, &declared).await,
        }
    }

    async fn create(&self, declared: &Value) -> Result<Applied<K>, ApplyError> {
        let is_only_metadata = declared
            .as_object()
            .is_none_or(|fields| fields.keys().all(|name| name == "metadata"));
        if is_only_metadata {
            return Ok(Applied::untouched(None));
        }
        match self.send(declared, None, PatchParams::default()).await {
            Ok(created) => Ok(Applied::untouched(Some(created))),
            Err(error) => {
                let error = self.as_stale_if_changed(error, NOT_YET_CREATED).await;
                Err(error.into())
            }
        }
    }

    /// Applies again, with each field that `error` contests either forced or left out.
    async fn settle_conflicts(
        &self,
        error: kube::Error,
        current: &K,
        declared: &Value,
    ) -> Result<Applied<K>, ApplyError> {
        let version = current.resource_version().unwrap_or_default();
        let contested = contested_fields(&error);
        let mut rivals = if current.managed_fields().is_empty() {
            self.untracked_owners(current, declared).await?
        } else {
            other_owners(current.managed_fields(), &self.declaration.field_manager)
        };
        rivals.retain(|path, _| {
            contested.contains(as_the_server_prints(path).as_str()) && path.find(declared).is_some()
        });
        if rivals.is_empty() {
            return Err(self.as_stale_if_changed(error, &version).await.into());
        }

        let live = serde_json::to_value(current).map_err(kube::Error::SerdeError)?;
        let rulings = Rulings::on(rivals, self.declaration, declared, &live)?;
        // Force covers the whole request, so it is used only once every conflict has been ruled on.
        if !rulings.settle(&contested) {
            return Err(self.as_stale_if_changed(error, &version).await.into());
        }
        let parameters = PatchParams {
            force: !rulings.forced.is_empty(),
            ..PatchParams::default()
        };
        let object = self
            .send(&rulings.fields_to_send, Some(current), parameters)
            .await?;
        Ok(Applied {
            refused: FieldConflict::new(self.describe(&object), rulings.refused),
            deferred: rulings.deferred,
            object: Some(object),
        })
    }

    fn describe(&self, object: &K) -> String {
        let kind = self.declaration.kind();
        match object.namespace() {
            Some(namespace) => format!("{kind} {namespace}/{}", self.name),
            None => format!("{kind} {}", self.name),
        }
    }

    async fn send(
        &self,
        fields: &Value,
        current: Option<&K>,
        parameters: PatchParams,
    ) -> Result<K, kube::Error> {
        let version = current.and_then(|current| current.meta().resource_version.as_deref());
        let uid = current.and_then(|current| current.meta().uid.as_deref());
        let payload =
            self.declaration
                .payload(fields, self.name, version.unwrap_or(NOT_YET_CREATED), uid);
        let parameters = PatchParams {
            field_manager: Some(self.declaration.field_manager.clone()),
            ..parameters
        };
        self.api
            .patch(self.name, &parameters, &Patch::Apply(payload))
            .await
    }

    /// An object without managedFields is all someone else's. A dry run gives the declared fields'
    /// paths.
    async fn untracked_owners(&self, current: &K, declared: &Value) -> Result<Owners, kube::Error> {
        let parameters = PatchParams::default().force().dry_run();
        let rehearsed = self.send(declared, Some(current), parameters).await?;
        let paths = rehearsed.managed_fields().iter().flat_map(paths_of);
        Ok(paths
            .map(|path| (path, vec!["before-first-apply".to_owned()]))
            .collect())
    }

    /// The API server reports field conflicts before a stale version, so a conflict that the
    /// object as read cannot explain may come from a later write.
    async fn as_stale_if_changed(&self, mut error: kube::Error, version: &str) -> kube::Error {
        if let kube::Error::Api(status) = &mut error
            && status.code == 409
            && self
                .api
                .get_metadata(self.name)
                .await
                .is_ok_and(|now| now.metadata.resource_version.as_deref() != Some(version))
        {
            status.details = None;
        }
        error
    }

    /// Apply alone would leave the [`leftovers`], since this manager never owned them.
    async fn drop_leftovers(&self, object: K, declared: &Value) -> Result<K, kube::Error> {
        let leftovers = leftovers(self.declaration, declared, object.managed_fields());
        if leftovers.is_empty() {
            return Ok(object);
        }
        let live = serde_json::to_value(&object).map_err(kube::Error::SerdeError)?;
        let live = Document::of(&live).ok();
        let live = live.as_ref().map_or(Json::ABSENT, Document::root);
        let version = json!(object.resource_version()).to_string();

        let mut operations = Operations::default();
        operations.add("/metadata/resourceVersion", &version);
        // To restore fields from an absent object is to remove them.
        operations.restore(&leftovers, Pair::new(Json::ABSENT, live));
        let patch = serde_json::from_str(&operations.to_json()).map_err(kube::Error::SerdeError)?;
        let parameters = PatchParams::apply(&self.declaration.field_manager);
        self.api
            .patch(self.name, &parameters, &Patch::<()>::Json(patch))
            .await
    }
}
