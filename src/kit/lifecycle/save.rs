//! Saving what a pass changed, without losing what anyone else did.

use std::marker::PhantomData;

use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::Reconciled;
use super::rebase::merge_patch;
use crate::k8s::{back_off, has_code};

const MAX_ATTEMPTS: u32 = 5;

/// An object as the API server last showed it.
pub(super) struct Stored<K> {
    api: Api<DynamicObject>,
    parameters: PatchParams,
    live: DynamicObject,
    is_gone: bool,
    kind: PhantomData<fn() -> K>,
}

impl<K: Reconciled> Stored<K> {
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
        let (is_status, is_rest) = (
            |field: &str| field == "status",
            |field: &str| field == "metadata" || (with_spec && field != "status"),
        );
        if self.live.metadata.deletion_timestamp.is_some() {
            let status = self.patch(&before, after, true, is_status).await;
            return self.patch(&before, after, false, is_rest).await.and(status);
        }
        self.patch(&before, after, false, is_rest).await?;
        self.patch(&before, after, true, is_status).await
    }

    async fn patch(
        &mut self,
        before: &Value,
        after: &Value,
        is_status: bool,
        is_saved: impl Fn(&str) -> bool,
    ) -> Result<(), kube::Error> {
        let name = self.live.name_any();
        let mut attempt = 0;
        loop {
            attempt += 1;
            let Some(Value::Object(mut fields)) = merge_patch("", before, after, &json!(self.live))
            else {
                return Ok(());
            };
            fields.retain(|field, _| is_saved(field));
            if fields.is_empty() {
                return Ok(());
            }
            let mut patch = Value::Object(fields);
            json_patch::merge(
                &mut patch,
                &json!({"metadata": {"resourceVersion": self.live.resource_version()}}),
            );
            let patch = Patch::Merge(patch);
            let sent = if is_status {
                self.api.patch_status(&name, &self.parameters, &patch).await
            } else {
                self.api.patch(&name, &self.parameters, &patch).await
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
            match self
                .api
                .get_opt(&name)
                .await?
                .filter(|live| live.uid() == self.live.uid())
            {
                None => {
                    self.is_gone = true;
                    return Ok(());
                }
                Some(live) if has_code(&error, 409) && attempt < MAX_ATTEMPTS => self.live = live,
                Some(_) => return Err(error),
            }
        }
    }
}
