//! Electing one replica, through a Lease.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, Client};
use serde_json::json;

use super::declare::{ApplyError, Declaration, apply};
use crate::fields::{ConflictPolicy, FieldPath};

const DURATION: SignedDuration = SignedDuration::from_secs(10);

/// One replica that stands for a Lease. A term lasts ten seconds, so stand again every few.
///
/// Two replicas whose clocks differ by more than a term may both lead, so give writes preconditions too.
pub struct Candidate {
    api: Api<Lease>,
    /// Of the Lease, and of the field manager that writes it.
    name: String,
    identity: String,
}

fn holder(lease: &Lease) -> Option<&str> {
    let spec = lease.spec.as_ref()?;
    let is_fresh = Timestamp::now()
        .duration_since(spec.renew_time.as_ref()?.0)
        .abs()
        < DURATION;
    spec.holder_identity
        .as_deref()
        .filter(|holder| is_fresh && !holder.is_empty())
}

impl Candidate {
    /// A candidate for the Lease `name`, which it needs the rights to get, create and patch.
    #[must_use]
    pub fn new(client: &Client, namespace: &str, name: &str) -> Self {
        let pod = std::env::var("HOSTNAME").unwrap_or_else(|_| name.to_owned());
        let identity = format!("{pod}_{:08x}", fastrand::u32(..));
        Self {
            api: Api::namespaced(client.clone(), namespace),
            name: name.to_owned(),
            identity,
        }
    }

    /// Takes or renews the Lease, and says whether this replica now holds it.
    ///
    /// # Errors
    ///
    /// The Lease cannot be read or written.
    pub async fn stand(&self) -> Result<bool, ApplyError> {
        let lease = self
            .write(&self.identity, |holder| {
                holder.is_none_or(|holder| holder == self.identity)
            })
            .await?;
        Ok(lease.as_ref().and_then(holder) == Some(&self.identity))
    }

    /// Lets another replica take over at once.
    ///
    /// # Errors
    ///
    /// The Lease cannot be read or written.
    pub async fn resign(&self) -> Result<(), ApplyError> {
        self.write("", |holder| holder == Some(&self.identity))
            .await
            .map(drop)
    }

    async fn write(
        &self,
        new_holder: &str,
        may_replace: impl Fn(Option<&str>) -> bool,
    ) -> Result<Option<Lease>, ApplyError> {
        let applied = apply(&self.api, &self.name, |lease| {
            let spec = json!({"holderIdentity": new_holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": MicroTime(Timestamp::now())});
            let declaration = Declaration::new(
                &self.name,
                json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": spec}),
            );
            Ok(may_replace(lease.and_then(holder)).then(|| {
                declaration.policy(FieldPath::of_fields(["spec"]), ConflictPolicy::Override)
            }))
        });
        Ok(applied.await?.object)
    }
}
