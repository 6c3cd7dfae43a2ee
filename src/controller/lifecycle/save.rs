//! Saving what a pass changed, without losing what anyone else did.

use std::marker::PhantomData;

use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::Reconciled;
use super::rebase::merge_patch;
use crate::cluster::{back_off, has_code};

const MAX_ATTEMPTS: u32 = 5;

/// An object as the API server last showed it.
pub(super) struct Stored<K> {
    api: Api<DynamicObject>,
    parameters: PatchParams,
    live: DynamicObject,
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
        Ok(live.map(|live| Self { api, parameters: PatchParams::apply(field_manager), live, kind: PhantomData }))
    }

    pub(super) fn object(&self) -> Result<K, kube::Error> {
        serde_json::from_value(json!(self.live)).map_err(kube::Error::SerdeError)
    }

    /// Status goes first, because removing the last finalizer removes the object.
    pub(super) async fn save(&mut self, after: &Value, with_spec: bool) -> Result<(), kube::Error> {
        // Through the type, so that fields which it does not know are no difference.
        let before = serde_json::to_value(self.object()?).map_err(kube::Error::SerdeError)?;
        self.patch(&before, after, true, |field| field == "status").await?;
        self.patch(&before, after, false, |field| field == "metadata" || (with_spec && field != "status")).await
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
            let Some(Value::Object(mut fields)) = merge_patch("", before, after, &json!(self.live)) else {
                return Ok(());
            };
            fields.retain(|field, _| is_saved(field));
            if fields.is_empty() {
                return Ok(());
            }
            let mut patch = Value::Object(fields);
            json_patch::merge(&mut patch, &json!({"metadata": {"resourceVersion": self.live.resource_version()}}));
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
            match self.api.get_opt(&name).await?.filter(|live| live.uid() == self.live.uid()) {
                None => return Ok(()),
                Some(live) if has_code(&error, 409) && attempt < MAX_ATTEMPTS => self.live = live,
                Some(_) => return Err(error),
            }
        }
    }
}
