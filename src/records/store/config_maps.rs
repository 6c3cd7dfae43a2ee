//! The history's ConfigMaps in one cluster.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, ResourceQuota};
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, Preconditions};
use kube::{Api, Client, ResourceExt};

use super::history::{History, Unreadable};
use super::page::{Page, weight_of};
use crate::json::Json;
use crate::k8s::collection::Collection;
use crate::k8s::{HISTORY_LABEL, has_code};

const FIELD_MANAGER: &str = "tenure-history";
/// A few MiB of pages for each answer. `Collection` would find that size only by fetching a full
/// history's first answer twice.
const LISTED_AT_ONCE: u32 = 100;
/// With more changed pages than this, one list is cheaper than a call for each.
const FETCHED_ONE_BY_ONE: usize = 32;

/// The ledger and the suspension need ConfigMaps too. They are left this many of a quota, or half
/// of a small one.
const LEFT_OF_A_QUOTA: usize = 16;

#[derive(Clone)]
pub(crate) struct HistoryStore(Api<ConfigMap>);

impl HistoryStore {
    pub(crate) fn within(client: &Client, namespace: &str) -> Self {
        Self(Api::namespaced(client.clone(), namespace))
    }

    async fn metadata(&self) -> Result<Vec<ObjectMeta>, kube::Error> {
        let list = self
            .0
            .list_metadata(&ListParams::default().labels(HISTORY_LABEL))
            .await?;
        Ok(list.into_iter().map(|stored| stored.metadata).collect())
    }

    /// What all pages count against the budget.
    pub(super) async fn weight(&self) -> Result<usize, kube::Error> {
        Ok(self.metadata().await?.iter().map(weight_of).sum())
    }

    /// Whether a quota has no ConfigMap to spare for a further page.
    pub(super) async fn is_short_of_quota(&self) -> Result<bool, kube::Error> {
        let client = self.0.clone().into_client();
        let quotas = Collection::of::<ResourceQuota>(&client, self.0.namespace());
        let short_quotas = quotas.list(|quota: Json<'_>| is_short(quota).then_some(()));
        match short_quotas.await {
            Err(error) if has_code(&error, 403) => Ok(false),
            listed => Ok(!listed?.is_empty()),
        }
    }

    pub(crate) async fn read(&self) -> Result<History, kube::Error> {
        let mut parameters = ListParams::default()
            .labels(HISTORY_LABEL)
            .limit(LISTED_AT_ONCE);
        let mut pages = Vec::new();
        loop {
            let list = self.0.list(&parameters).await?;
            pages.extend(list.items.into_iter().map(page));
            parameters.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
            if parameters.continue_token.is_none() {
                return Ok(History::of(pages));
            }
        }
    }

    /// The same as `read`, but it fetches only the pages that differ from those in `known`.
    pub(crate) async fn read_again(&self, known: &History) -> Result<History, kube::Error> {
        let known: HashMap<_, _> = known.pages.iter().map(|page| (&page.name, page)).collect();
        let mut pages = Vec::new();
        let mut changed = Vec::new();
        for metadata in self.metadata().await? {
            let name = metadata.name.unwrap_or_default();
            let version = metadata.resource_version.as_ref();
            match known.get(&name) {
                Some(page) if Some(&page.version) == version => pages.push(Ok(Arc::clone(page))),
                _ => changed.push(name),
            }
        }
        if changed.len() > FETCHED_ONE_BY_ONE {
            return self.read().await;
        }
        for name in changed {
            match self.0.get_opt(&name).await? {
                Some(stored) => pages.push(page(stored)),
                // Its records have moved to a page that the list did not have yet.
                None => return self.read().await,
            }
        }
        Ok(History::of(pages))
    }

    pub(crate) async fn write(&self, page: &Page) -> Result<(), kube::Error> {
        let parameters = PatchParams::apply(FIELD_MANAGER).force();
        let patch = Patch::Apply(page.to_config_map());
        self.0
            .patch_metadata(&page.name, &parameters, &patch)
            .await?;
        Ok(())
    }

    /// Leaves a page that has changed since it was read.
    pub(crate) async fn delete(&self, name: &str, version: &str) -> Result<(), kube::Error> {
        let unchanged = Preconditions {
            resource_version: Some(version.to_owned()),
            uid: None,
        };
        let parameters = DeleteParams::default().preconditions(unchanged);
        match self.0.delete(name, &parameters).await {
            Err(error) if !has_code(&error, 404) && !has_code(&error, 409) => Err(error),
            _ => Ok(()),
        }
    }
}

fn is_short(quota: Json<'_>) -> bool {
    let [hard, used] = quota.get("status").get_each(["hard", "used"]);
    for key in ["configmaps", "count/configmaps"] {
        if let Ok(limit) = hard.get(key).text().parse::<usize>()
            && let Ok(count) = used.get(key).text().parse::<usize>()
            && count + LEFT_OF_A_QUOTA.min(limit / 2) >= limit
        {
            return true;
        }
    }
    false
}

fn page(stored: ConfigMap) -> Result<Arc<Page>, Unreadable> {
    let name = stored.name_any();
    let version = stored.resource_version().unwrap_or_default();
    let weight = weight_of(&stored.metadata);
    let created = stored.creation_timestamp().map(|time| time.0);
    Page::read(stored)
        .map(Arc::new)
        .map_err(|problem| Unreadable {
            name,
            version,
            weight,
            created,
            problem,
        })
}
