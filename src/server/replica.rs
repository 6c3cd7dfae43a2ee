//! The server, as the controller sees it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::Engine;
use super::metrics::set_count;
use super::tls::read_pem;
use crate::controller::authority::KeyedCertificate;
use crate::controller::{Namespaces, Replica};
use crate::ownership::PolicySet;
use crate::records::Record;
use crate::verdict::{DigestKey, Ledger};

pub(super) struct ServingReplica {
    pub(super) engine: Arc<Engine>,
    pub(super) client_ca: Option<PathBuf>,
}

impl Replica for ServingReplica {
    fn policies(&self) -> Option<Arc<PolicySet>> {
        self.engine.policies()
    }

    fn set_policies(&self, policies: PolicySet) {
        self.engine.set_policies(policies);
    }

    fn serve_with(&self, serving: &KeyedCertificate) -> Result<()> {
        let client_ca = self.client_ca.as_deref().map(read_pem).transpose()?;
        self.engine.tls.set(
            serving.certificate.as_bytes(),
            serving.key.as_bytes(),
            client_ca.as_deref(),
        )
    }

    fn set_failing(&self, source: &str, is_failing: bool) {
        self.engine.metrics.set_reload_failing(source, is_failing);
    }

    fn set_missing(&self, what: &str, is_missing: bool) {
        self.engine.metrics.set_missing(what, is_missing);
    }

    fn set_unlocks_ending(&self, count: usize) {
        set_count(&self.engine.metrics.unlocks.ending, count);
    }

    fn ledger(&self) -> Option<Arc<Ledger>> {
        self.engine.ledger()
    }

    fn digest_key(&self) -> Arc<DigestKey> {
        self.engine.digest_key.load_full()
    }

    fn set_digest_key(&self, key: Arc<DigestKey>) {
        self.engine.digest_key.store(key);
    }

    fn namespaces(&self) -> Option<Namespaces> {
        self.engine.namespaces()
    }

    fn record(&self, record: &Record<'_>) {
        self.engine.audit.keep(record.clone());
    }

    fn set_fights(&self, count: usize) {
        set_count(&self.engine.metrics.fights, count);
    }

    fn set_history_bytes(&self, bytes: usize) {
        set_count(&self.engine.metrics.history.bytes, bytes);
    }
}
