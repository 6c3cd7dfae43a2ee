//! The switch that stops all refusing and patching for a while.
//!
//! It is a ConfigMap in Tenure's namespace that no manifest declares, so no GitOps tool undoes it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;

use crate::k8s::FIELD_MANAGER;
use crate::k8s::collection::{Collection, decode};
use crate::k8s::watch::Watch;
use crate::verdict::Suspended;

pub(crate) const SUSPENSION: &str = "tenure-suspension";
pub(crate) const MAX_SUSPENSION: SignedDuration = SignedDuration::from_hours(24);

/// The ConfigMap's data.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Suspension {
    pub(crate) by: String,
    pub(crate) reason: String,
    pub(crate) since: Option<Timestamp>,
    pub(crate) until: Timestamp,
    /// `true` if it lifts protection too. A ConfigMap holds only strings.
    deletions: Option<String>,
    pub(crate) resumed_by: Option<String>,
    pub(crate) resumed_at: Option<Timestamp>,
    /// How far the leader has written it to the audit log.
    pub(crate) recorded: Option<AuditProgress>,
    #[serde(skip)]
    version: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum AuditProgress {
    Start,
    End,
}

/// The API server sets the creation time, so no edit makes a suspension last longer than this.
fn latest_end(stored: &ConfigMap) -> Option<Timestamp> {
    let created = stored.metadata.creation_timestamp.as_ref()?.0;
    created.checked_add(MAX_SUSPENSION).ok()
}

impl Suspension {
    pub(crate) fn new(by: String, reason: String, since: Timestamp, until: Timestamp) -> Self {
        Self {
            by,
            reason,
            since: Some(since),
            until,
            ..Self::default()
        }
    }

    pub(crate) fn with_deletions(self, lifts_protection: bool) -> Self {
        Self {
            deletions: lifts_protection.then(|| true.to_string()),
            ..self
        }
    }

    pub(crate) fn lifts_protection(&self) -> bool {
        self.deletions.as_deref() == Some("true")
    }

    pub(crate) fn lifts(&self, now: Timestamp) -> Suspended {
        if !self.is_active(now) {
            Suspended::Nothing
        } else if self.lifts_protection() {
            Suspended::Everything
        } else {
            Suspended::AllButProtection
        }
    }

    /// A ConfigMap that cannot be read suspends nothing.
    pub(crate) fn read(stored: &ConfigMap) -> Option<Self> {
        let data: Self = serde_json::from_value(json!(stored.data)).ok()?;
        let until = data.until.min(latest_end(stored)?);
        Some(Self {
            until,
            version: stored.metadata.resource_version.clone(),
            ..data
        })
    }

    pub(crate) fn is_active(&self, now: Timestamp) -> bool {
        self.resumed_at.is_none() && now < self.until
    }
}

/// The ConfigMap of one installation.
#[derive(Clone)]
pub(crate) struct Switch(Api<ConfigMap>);

impl Switch {
    pub(crate) fn within(client: &Client, namespace: &str) -> Self {
        Self(Api::namespaced(client.clone(), namespace))
    }

    pub(crate) async fn get(&self) -> Result<Option<Suspension>, kube::Error> {
        let stored = self.0.get_opt(SUSPENSION).await?;
        Ok(stored.as_ref().and_then(Suspension::read))
    }

    /// Starts a suspension, in place of any earlier one. It goes with `owner`, so that it outlives
    /// no uninstall.
    pub(crate) async fn start(
        &self,
        suspension: &Suspension,
        owner: Option<OwnerReference>,
    ) -> Result<(), kube::Error> {
        if let Some(stored) = self.0.get_opt(SUSPENSION).await? {
            let lasts_long_enough = latest_end(&stored).is_some_and(|end| suspension.until <= end);
            if lasts_long_enough {
                let unconditional = Suspension {
                    version: None,
                    ..suspension.clone()
                };
                return self.update(&unconditional).await;
            }
            self.0.delete(SUSPENSION, &DeleteParams::default()).await?;
        }
        self.create(suspension, owner).await
    }

    async fn create(
        &self,
        suspension: &Suspension,
        owner: Option<OwnerReference>,
    ) -> Result<(), kube::Error> {
        // The merge drops the nulls, which a ConfigMap cannot hold.
        let mut data = json!({});
        json_patch::merge(&mut data, &json!(suspension));
        let stored = ConfigMap {
            metadata: ObjectMeta {
                name: Some(SUSPENSION.to_owned()),
                owner_references: owner.map(|owner| vec![owner]),
                ..ObjectMeta::default()
            },
            data: serde_json::from_value(data).map_err(kube::Error::SerdeError)?,
            ..ConfigMap::default()
        };
        let parameters = PostParams {
            field_manager: Some(FIELD_MANAGER.to_owned()),
            ..PostParams::default()
        };
        self.0.create(&parameters, &stored).await.map(drop)
    }

    /// Fails with a conflict if the ConfigMap has changed since `suspension` was read from it.
    pub(crate) async fn update(&self, suspension: &Suspension) -> Result<(), kube::Error> {
        let metadata = ObjectMeta {
            resource_version: suspension.version.clone(),
            ..ObjectMeta::default()
        };
        let patch = Patch::Merge(json!({"metadata": metadata, "data": suspension}));
        self.0
            .patch(SUSPENSION, &PatchParams::apply(FIELD_MANAGER), &patch)
            .await
            .map(drop)
    }
}

#[derive(Default)]
struct WatchedSuspension {
    is_answered: bool,
    suspension: Option<Arc<Suspension>>,
}

/// The ConfigMap as a replica last saw it.
#[derive(Clone)]
pub(crate) struct WatchedSwitch(watch::Receiver<WatchedSuspension>);

impl WatchedSwitch {
    pub(crate) fn follow(client: &Client, namespace: &str) -> Self {
        let (sender, receiver) = watch::channel(WatchedSuspension::default());
        let collection = Collection::of::<ConfigMap>(client, Some(namespace)).named(SUSPENSION);
        let watch = Watch::new(collection, |stored| Suspension::read(&decode(stored)?));
        let watch = watch.telling(move |result| match result {
            Ok(store) => {
                sender.send_replace(WatchedSuspension {
                    is_answered: true,
                    suspension: store.all().pop(),
                });
            }
            // A server that may not read it goes on guarding.
            Err(failure) => {
                sender.send_modify(|watched| watched.is_answered |= failure.has_code(403));
            }
        });
        watch.start();
        Self(receiver)
    }

    pub(crate) fn is_answered(&self) -> bool {
        self.0.borrow().is_answered
    }

    /// The latest suspension, which may have ended.
    pub(crate) fn latest(&self) -> Option<Arc<Suspension>> {
        self.0.borrow().suspension.clone()
    }

    pub(crate) fn lifts(&self, now: Timestamp) -> Suspended {
        match &self.0.borrow().suspension {
            Some(suspension) => suspension.lifts(now),
            None => Suspended::Nothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_edit_makes_it_last_past_a_day() {
        let is_active = |data: serde_json::Value, now: &str| {
            let stored =
                json!({"metadata": {"creationTimestamp": "2027-01-01T00:00:00Z"}, "data": data});
            let suspension = Suspension::read(&serde_json::from_value(stored).unwrap());
            suspension.is_some_and(|suspension| suspension.is_active(now.parse().unwrap()))
        };
        assert!(is_active(
            json!({"until": "2030-01-01T00:00:00Z"}),
            "2027-01-01T23:59:59Z"
        ));
        assert!(!is_active(
            json!({"until": "2030-01-01T00:00:00Z"}),
            "2027-01-02T00:00:00Z"
        ));
        assert!(!is_active(
            json!({"until": "for ever"}),
            "2027-01-01T00:00:01Z"
        ));
        assert!(!is_active(json!({}), "2027-01-01T00:00:01Z"));
    }
}
