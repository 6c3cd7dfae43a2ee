//! Writing a declaration by server-side apply.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{ApplyError, Declaration, FieldConflict};
use crate::fields::patch::Patch as Operations;
use crate::fields::{ConflictPolicy, FieldPath, FieldSet, Step};
use crate::json::{Document, Json, Pair};
use crate::k8s::{BoxError, back_off};

const MAX_ATTEMPTS: u32 = 10;
/// No object has this version, so an apply with it creates the object or fails.
const NOT_YET_CREATED: &str = "1";

/// What a declared write came to.
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "some fields may have been refused"]
pub struct Applied<K> {
    /// The object as the API server now has it. Nothing, if it does not exist and only metadata, or nothing, was declared.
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
        match Box::pin(
            Write {
                api,
                name,
                declaration: &declaration,
            }
            .run(current),
        )
        .await
        {
            Err(ApplyError::Api(error)) if is_stale(&error) && attempt < MAX_ATTEMPTS => {
                back_off(attempt).await;
            }
            result => return result,
        }
    }
}

fn contested_fields(error: &kube::Error) -> BTreeSet<&str> {
    let kube::Error::Api(status) = error else {
        return BTreeSet::new();
    };
    let causes = status.details.iter().flat_map(|details| &details.causes);
    causes
        .filter(|cause| cause.reason == "FieldManagerConflict")
        .map(|cause| cause.field.as_str())
        .collect()
}

fn is_stale(error: &kube::Error) -> bool {
    crate::k8s::has_code(error, 409) && contested_fields(error).is_empty()
}

/// A path as the API server prints it, where a key's dots look like any others.
fn as_the_server_prints(path: &FieldPath) -> String {
    let step = |step: &Step| {
        if let Step::Field(name) = step {
            format!(".{name}")
        } else {
            step.to_string()
        }
    };
    path.steps().iter().map(step).collect()
}

fn paths_of(entry: &ManagedFieldsEntry) -> Vec<FieldPath> {
    let fields = entry
        .fields_v1
        .as_ref()
        .and_then(|fields| fields.0.to_string().parse::<FieldSet>().ok());
    fields.map(|fields| fields.paths()).unwrap_or_default()
}

/// Fields, each with its managers.
type Owners = BTreeMap<FieldPath, Vec<String>>;

struct Write<'a, K> {
    api: &'a Api<K>,
    name: &'a str,
    declaration: &'a Declaration,
}

impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned> Write<'_, K> {
    async fn run(&self, current: Option<K>) -> Result<Applied<K>, ApplyError> {
        let mut fields = self.declaration.fields()?;
        let Some(current) = current else {
            if fields
                .as_object()
                .is_none_or(|fields| fields.keys().all(|name| name == "metadata"))
            {
                return Ok(Applied::untouched(None));
            }
            return match self.send(&fields, None, false).await {
                Ok(created) => Ok(Applied::untouched(Some(created))),
                Err(error) => Err(self
                    .as_stale_if_changed(error, NOT_YET_CREATED)
                    .await
                    .into()),
            };
        };
        let declared = fields.clone();
        let current = self.drop_leftovers(current, &declared).await?;
        let version = current.resource_version().unwrap_or_default();
        let error = match self.send(&fields, Some(&current), false).await {
            Ok(object) => return Ok(Applied::untouched(Some(object))),
            Err(error) => error,
        };
        let contested = contested_fields(&error);
        let mut rivals = if current.managed_fields().is_empty() {
            self.untracked_owners(&current, &declared).await?
        } else {
            self.other_owners(&current)
        };
        rivals.retain(|path, _| {
            contested.contains(as_the_server_prints(path).as_str())
                && path.find(&declared).is_some()
        });
        if rivals.is_empty() {
            return Err(self.as_stale_if_changed(error, &version).await.into());
        }

        let live = serde_json::to_value(&current).map_err(kube::Error::SerdeError)?;
        let (mut deferred, mut refused, mut forced) =
            (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for (path, owners) in rivals {
            let policy = self
                .declaration
                .governing(&path)
                .ok_or_else(|| ApplyError::NoPolicy(path.clone()))?;
            let is_ours = owners.iter().all(|owner| self.is_ours(owner));
            if is_ours
                || policy == ConflictPolicy::Override
                || (policy == ConflictPolicy::Error && path.find(&live) == path.find(&declared))
            {
                forced.insert(as_the_server_prints(&path));
                continue;
            }
            path.remove_from(&mut fields);
            if policy == ConflictPolicy::Error {
                _ = refused.insert(path);
            } else {
                deferred.push(path);
            }
        }
        // Force covers the whole request, so it is used only once every conflict has been ruled on.
        let ruled_on: BTreeSet<_> = deferred
            .iter()
            .chain(&refused)
            .map(as_the_server_prints)
            .chain(forced.iter().cloned())
            .collect();
        if !contested.iter().all(|field| ruled_on.contains(*field)) {
            return Err(self.as_stale_if_changed(error, &version).await.into());
        }
        let object = self
            .send(&fields, Some(&current), !forced.is_empty())
            .await?;
        let place = object
            .namespace()
            .map_or(String::new(), |namespace| format!("{namespace}/"));
        let refused = FieldConflict::new(
            format!("{} {place}{}", self.declaration.kind(), self.name),
            refused,
        );
        Ok(Applied {
            object: Some(object),
            deferred,
            refused,
        })
    }

    async fn send(
        &self,
        fields: &Value,
        current: Option<&K>,
        force: bool,
    ) -> Result<K, kube::Error> {
        self.send_with(
            fields,
            current,
            PatchParams {
                force,
                ..PatchParams::default()
            },
        )
        .await
    }

    async fn send_with(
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

    /// An object without managedFields is all someone else's. A dry run gives the declared fields' paths.
    async fn untracked_owners(&self, current: &K, declared: &Value) -> Result<Owners, kube::Error> {
        let rehearsed = self
            .send_with(
                declared,
                Some(current),
                PatchParams::default().force().dry_run(),
            )
            .await?;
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

    /// To the API server, a manager's own earlier updates are another owner's.
    fn is_ours(&self, manager: &str) -> bool {
        manager == self.declaration.field_manager
            || self
                .declaration
                .predecessors
                .iter()
                .any(|name| name == manager)
    }

    /// Every field of every entry but this declaration's own, with its managers.
    fn other_owners(&self, object: &K) -> Owners {
        let mut owners = Owners::new();
        for entry in object.managed_fields() {
            let manager = entry.manager.clone().unwrap_or_default();
            if manager != self.declaration.field_manager
                || entry.operation.as_deref() != Some("Apply")
            {
                for path in paths_of(entry) {
                    owners.entry(path).or_default().push(manager.clone());
                }
            }
        }
        owners
    }

    /// Deletes what only an earlier manager holds at a policy path that is no longer declared.
    /// Apply alone would leave it, since this manager never owned it.
    async fn drop_leftovers(&self, object: K, declared: &Value) -> Result<K, kube::Error> {
        let Declaration {
            policies,
            predecessors,
            field_manager,
            ..
        } = self.declaration;
        let owners = if predecessors.is_empty() {
            BTreeMap::new()
        } else {
            self.other_owners(&object)
        };
        let is_leftover = |path: &&FieldPath| {
            let mut managers = owners
                .iter()
                .filter(|(field, _)| path.covers(field))
                .flat_map(|(_, managers)| managers)
                .peekable();
            path.find(declared).is_none()
                && managers.peek().is_some()
                && managers.all(|manager| predecessors.contains(manager))
        };
        let given_up: Vec<_> = policies
            .iter()
            .map(|(path, _)| path)
            .filter(is_leftover)
            .collect();
        let is_given_up = |field: &FieldPath| {
            given_up.iter().any(|path| path.covers(field)) && field.find(declared).is_none()
        };
        let leftovers: FieldSet = owners
            .keys()
            .filter(|field| is_given_up(field))
            .cloned()
            .collect();
        if leftovers.is_empty() {
            return Ok(object);
        }
        let live =
            Document::of(&serde_json::to_value(&object).map_err(kube::Error::SerdeError)?).ok();
        let mut operations = Operations::default();
        operations.add(
            "/metadata/resourceVersion",
            &json!(object.resource_version()).to_string(),
        );
        operations.restore(
            &leftovers,
            Pair::new(
                Json::ABSENT,
                live.as_ref().map_or(Json::ABSENT, Document::root),
            ),
        );
        let patch = Patch::<()>::Json(
            serde_json::from_str(&operations.to_json()).map_err(kube::Error::SerdeError)?,
        );
        self.api
            .patch(self.name, &PatchParams::apply(field_manager), &patch)
            .await
    }
}
