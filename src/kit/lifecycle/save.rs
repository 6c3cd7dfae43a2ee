//! Saving what a pass changed, without losing what anyone else did.

use std::marker::PhantomData;

use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::Reconciled;
use super::rebase::merge_patch;
use crate::k8s::{back_off, has_code};

const MAX_ATTEMPTS: u32 = 5;

/// What one patch saves.
#[derive(Clone, Copy)]
enum SavedPart {
    Status,
    Metadata,
    AllButStatus,
}

impl SavedPart {
    fn includes(self, field: &str) -> bool {
        match self {
            Self::Status => field == "status",
            Self::Metadata => field == "metadata",
            Self::AllButStatus => field != "status",
        }
    }
}

/// An object as the API server last showed it.
pub(super) struct LiveObject<K> {
    api: Api<DynamicObject>,
    parameters: PatchParams,
    live: DynamicObject,
    is_gone: bool,
    kind: PhantomData<fn() -> K>,
}

impl<K: Reconciled> LiveObject<K> {
    pub(super) async fn fetch(
        client: &Client,
        field_manager: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Self>, kube::Error> {
        let resource = ApiResource::erase::<K>(&());
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        let live = api.get_opt(name).await?;
        Ok(live.map(|live| Self {
            api,
            parameters: PatchParams::apply(field_manager),
            live,
            is_gone: false,
            kind: PhantomData,
        }))
    }

    pub(super) fn object(&self) -> Result<K, kube::Error> {
        serde_json::from_value(json!(self.live)).map_err(kube::Error::SerdeError)
    }

    /// Whether a save found the object deleted.
    pub(super) fn is_gone(&self) -> bool {
        self.is_gone
    }

    /// Status says that a pass is complete, so it goes last, unless the object may go with its
    /// finalizers. Then it goes first, and cannot hold up the deletion.
    pub(super) async fn save(&mut self, after: &Value, with_spec: bool) -> Result<(), kube::Error> {
        // Through the type, so that fields which it does not know are no difference.
        let before = serde_json::to_value(self.object()?).map_err(kube::Error::SerdeError)?;
        let rest = if with_spec {
            SavedPart::AllButStatus
        } else {
            SavedPart::Metadata
        };
        if self.live.metadata.deletion_timestamp.is_some() {
            let saved_status = self.patch(&before, after, SavedPart::Status).await;
            self.patch(&before, after, rest).await?;
            return saved_status;
        }
        self.patch(&before, after, rest).await?;
        self.patch(&before, after, SavedPart::Status).await
    }

    async fn patch(
        &mut self,
        before: &Value,
        after: &Value,
        part: SavedPart,
    ) -> Result<(), kube::Error> {
        let name = self.live.name_any();
        let mut attempt = 0;
        while let Some(patch) = self.rebased_patch(before, after, part) {
            attempt += 1;
            let sent = match part {
                SavedPart::Status => self.api.patch_status(&name, &self.parameters, &patch).await,
                SavedPart::Metadata | SavedPart::AllButStatus => {
                    self.api.patch(&name, &self.parameters, &patch).await
                }
            };
            let error = match sent {
                Ok(live) => {
                    self.live = live;
                    return Ok(());
                }
                Err(error) if has_code(&error, 409) || has_code(&error, 404) => error,
                Err(error) => return Err(error),
            };
            back_off(attempt).await;
            let reread = self.api.get_opt(&name).await?;
            let Some(live) = reread.filter(|live| live.uid() == self.live.uid()) else {
                self.is_gone = true;
                return Ok(());
            };
            if !has_code(&error, 409) || attempt >= MAX_ATTEMPTS {
                return Err(error);
            }
            self.live = live;
        }
        Ok(())
    }

    /// What the pass changed in `part`, if anything, as a patch that holds only for the live
    /// version.
    fn rebased_patch(
        &self,
        before: &Value,
        after: &Value,
        part: SavedPart,
    ) -> Option<Patch<Value>> {
        let Value::Object(mut fields) = merge_patch("", before, after, &json!(self.live))? else {
            return None;
        };
        fields.retain(|field, _| part.includes(field));
        if fields.is_empty() {
            return None;
        }
        let mut patch = Value::Object(fields);
        let precondition = json!({"metadata": {"resourceVersion": self.live.resource_version()}});
        json_patch::merge(&mut patch, &precondition);
        Some(Patch::Merge(patch))
    }
}
