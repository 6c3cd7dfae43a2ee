//! Tenure looking after itself: its certificates and registration, and the policies' status.

pub(crate) mod authority;
mod certificates;
mod digest_key;
mod exceptions;
mod history;
mod leader;
mod policies;
mod registration;
mod rotation;
mod status;
mod suspension;
mod unlocks;

use std::sync::Arc;

pub(crate) use leader::{ControllerSettings, Trust, run_registration};
pub(crate) use policies::follow_cluster_policies;
pub(crate) use registration::{Call, Endpoint, LiveRegistration, set_suspended};

use self::authority::KeyedCertificate;
use crate::ownership::PolicySet;
use crate::records::Record;
use crate::state::namespaces::Namespace;
use crate::verdict::{DigestKey, Ledger};

pub(crate) type Namespaces = Vec<Arc<Namespace>>;

/// The server that the controller keeps supplied.
pub(crate) trait Replica: Send + Sync + 'static {
    fn policies(&self) -> Option<Arc<PolicySet>>;
    fn set_policies(&self, policies: PolicySet);
    fn serve_with(&self, certificate: &KeyedCertificate) -> anyhow::Result<()>;
    /// Shows in the metrics whether keeping `source` current works.
    fn set_failing(&self, source: &str, is_failing: bool);
    fn set_missing(&self, what: &str, is_missing: bool);
    /// Shows in the metrics how many Unlocks with kept edits are about to end.
    fn set_unlocks_ending(&self, count: usize);
    fn ledger(&self) -> Option<Arc<Ledger>>;
    fn digest_key(&self) -> Arc<DigestKey>;
    fn set_digest_key(&self, key: Arc<DigestKey>);
    /// Nothing until they have been listed.
    fn namespaces(&self) -> Option<Namespaces>;
    fn record(&self, record: &Record<'_>);
    fn set_fights(&self, count: usize);
    fn set_history_bytes(&self, bytes: usize);
}
