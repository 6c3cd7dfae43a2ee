//! What a server that is connected to a cluster watches and can ask.

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use kube::Client;

use super::events::Events;
use super::metrics::Metrics;
use crate::k8s::collection::{Collection, decode};
use crate::k8s::watch::{Watch, WatchCache};
use crate::state::exceptions::WatchedExceptions;
use crate::state::inquiry::Inquiry;
use crate::state::ledger::SharedLedger;
use crate::state::lookups::Lookups;
use crate::state::namespaces::Namespace;
use crate::state::suspension::{SUSPENSION, Suspension, WatchedSwitch};
use crate::verdict::{Found, Lookup, Suspended, Topic};

pub(super) struct Connection {
    pub(super) lookups: Lookups,
    pub(super) ledger: SharedLedger,
    pub(super) namespaces: WatchCache<Namespace>,
    pub(super) events: Events,
    pub(super) switch: WatchedSwitch,
    pub(super) exceptions: WatchedExceptions,
}

impl Connection {
    pub(super) fn start(client: &Client, own_namespace: &str, metrics: &Metrics) -> Self {
        let namespaces = Collection::of::<v1::Namespace>(client, None).only_metadata();
        let ledger = SharedLedger::follow(client, own_namespace);
        Self {
            lookups: Lookups::for_the_server(
                client.clone(),
                ledger.clone(),
                metrics.lookup_counter(),
            ),
            ledger,
            namespaces: Watch::new(namespaces, |namespace| Some(Namespace::read(namespace)))
                .start(),
            events: Events::start(client.clone()),
            switch: WatchedSwitch::follow(client, own_namespace),
            exceptions: WatchedExceptions::follow(client),
        }
    }

    /// What it has yet to hear of, if anything.
    pub(super) fn unready(&self) -> Option<&'static str> {
        if !self.namespaces.is_listed() {
            Some("waiting for the namespaces")
        } else if !self.ledger.is_answered() {
            Some("waiting for the ledger")
        } else if !self.switch.is_answered() {
            Some("waiting to learn of any suspension")
        } else if self.exceptions.current().is_none() {
            Some("waiting for the exceptions")
        } else {
            None
        }
    }

    /// The Namespace as the API server has it now, if it says.
    pub(super) async fn namespace(inquiry: &Inquiry<'_>, name: &str) -> Option<Namespace> {
        let lookup = Lookup::new(Topic::Namespace, ["", "v1", "namespaces"], "", name);
        let Found::Json(list) = inquiry.find_fresh(&lookup).await else {
            return None;
        };
        list.root().get("items").items().next().map(Namespace::read)
    }

    /// What is suspended as the API server has it now, if it says.
    pub(super) async fn suspension(
        inquiry: &Inquiry<'_>,
        own_namespace: &str,
        now: Timestamp,
    ) -> Option<Suspended> {
        let lookup = Lookup::new(
            Topic::Suspension,
            ["", "v1", "configmaps"],
            own_namespace,
            SUSPENSION,
        );
        let Found::Json(stored) = inquiry.find_fresh(&lookup).await else {
            return None;
        };
        let suspension = Suspension::read(&decode(stored.root())?)?;
        Some(suspension.lifts(now))
    }
}
