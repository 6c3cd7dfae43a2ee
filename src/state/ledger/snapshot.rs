//! Reading the ledger once, without a watch.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

use super::pages::{LedgerPage, page_name};
use crate::k8s::has_code;
use crate::verdict::Ledger;

/// The ledger as it is now, for a command.
pub(crate) async fn read(client: &Client, namespace: &str) -> Result<Ledger, kube::Error> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let mut notes = Vec::new();
    // By name, so that the right to read the ledger is enough.
    for number in 0.. {
        let config_map = match api.get_opt(&page_name(number)).await {
            Ok(Some(config_map)) => config_map,
            Ok(None) => break,
            Err(error) if number > 0 && has_code(&error, 403) => break,
            Err(error) => return Err(error),
        };
        for stored in LedgerPage::read(&config_map).notes.into_values() {
            notes.push(Arc::unwrap_or_clone(stored.note));
        }
    }
    Ok(Ledger::of(notes))
}
