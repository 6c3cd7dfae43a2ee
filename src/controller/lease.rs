//! Choosing one replica to write. Every write has its own precondition, so the Lease is not what
//! keeps them safe; it keeps two releases from undoing each other during an upgrade.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, Client};
use serde_json::json;

use crate::cluster::FIELD_MANAGER;
use crate::cluster::declare::{ApplyError, Declaration, apply};
use crate::cluster::manifests::NAME;
use crate::fields::FieldPath;
use crate::policy::ConflictPolicy;

const DURATION: SignedDuration = SignedDuration::from_secs(10);

pub(super) struct Candidate {
    api: Api<Lease>,
    identity: String,
}

fn holder(lease: &Lease) -> Option<&str> {
    let spec = lease.spec.as_ref()?;
    let is_fresh = Timestamp::now().duration_since(spec.renew_time.as_ref()?.0).abs() < DURATION;
    spec.holder_identity.as_deref().filter(|holder| is_fresh && !holder.is_empty())
}

impl Candidate {
    pub(super) fn new(client: &Client, namespace: &str) -> Self {
        let pod = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.to_owned());
        Self { api: Api::namespaced(client.clone(), namespace), identity: format!("{pod}_{:08x}", fastrand::u32(..)) }
    }

    /// Takes or renews the Lease, and says whether this replica now holds it.
    pub(super) async fn stand(&self) -> Result<bool, ApplyError> {
        let lease = self.write(&self.identity, |holder| holder.is_none_or(|holder| holder == self.identity)).await?;
        Ok(lease.as_ref().and_then(holder) == Some(&self.identity))
    }

    /// Lets another replica take over at once.
    pub(super) async fn resign(&self) -> Result<(), ApplyError> {
        self.write("", |holder| holder == Some(&self.identity)).await.map(drop)
    }

    async fn write(
        &self,
        new_holder: &str,
        may_replace: impl Fn(Option<&str>) -> bool,
    ) -> Result<Option<Lease>, ApplyError> {
        let applied = apply(&self.api, NAME, |lease| {
            let spec = json!({"holderIdentity": new_holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": MicroTime(Timestamp::now())});
            let declaration = Declaration::new(
                FIELD_MANAGER,
                json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "spec": spec}),
            );
            Ok(may_replace(lease.and_then(holder))
                .then(|| declaration.policy(FieldPath::of_fields(["spec"]), ConflictPolicy::Override)))
        });
        Ok(applied.await?.object)
    }
}
