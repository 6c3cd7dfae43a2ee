//! Keeping each OwnershipException's status: which policies accept it, or why none does.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::{Namespaces, Replica};
use crate::k8s::FIELD_MANAGER;
use crate::k8s::calls::untyped;
use crate::ownership::{Exceptions, Policy, PolicySet};
use crate::policy::OwnershipException;
use crate::state::exceptions::{WatchedException, WatchedExceptions};

const TICK: Duration = Duration::from_secs(1);
/// For what changes without an edit: an exception ends, or a namespace gets other labels.
const REFRESH: Duration = Duration::from_secs(30);
/// Between two writes, so that a flood of exceptions does not become a flood of calls.
const PAUSE: Duration = Duration::from_millis(20);
const CALL_TIMEOUT: Duration = Duration::from_secs(8);

pub(super) async fn keep_status(
    client: Client,
    watched: WatchedExceptions,
    replica: Arc<dyn Replica>,
) {
    let mut last_round: Option<(Instant, _, _)> = None;
    loop {
        tokio::time::sleep(TICK).await;
        let Some(exceptions) = watched.current() else {
            continue;
        };
        let Some(policies) = replica.policies() else {
            continue;
        };
        let Some(namespaces) = replica.namespaces() else {
            continue;
        };
        if let Some((ended_at, last_exceptions, last_policies)) = &last_round
            && ended_at.elapsed() < REFRESH
            && Arc::ptr_eq(last_exceptions, &exceptions)
            && Arc::ptr_eq(last_policies, &policies)
        {
            continue;
        }
        update_statuses(&client, &watched, &exceptions, &policies, &namespaces).await;
        last_round = Some((Instant::now(), exceptions, policies));
    }
}

async fn update_statuses(
    client: &Client,
    watched: &WatchedExceptions,
    exceptions: &Exceptions,
    policies: &PolicySet,
    namespaces: &Namespaces,
) {
    let labels_by_namespace: HashMap<_, _> = namespaces
        .iter()
        .map(|namespace| (&namespace.name, &namespace.labels))
        .collect();
    for object in watched.objects.all() {
        let namespace = &object.namespace;
        let labels = labels_by_namespace.get(namespace).copied();
        let matching: Vec<_> = policies
            .iter()
            .filter(|policy| policy.scope.may_have_namespace(Some(namespace), labels))
            .collect();
        let status = status_of(&object, exceptions, &matching);
        if !object.has_status(&status) {
            write_status(client, namespace, &object.name, &status).await;
            tokio::time::sleep(PAUSE).await;
        }
    }
}

async fn write_status(client: &Client, namespace: &str, name: &str, status: &Value) {
    let api = untyped::<OwnershipException>(client, Some(namespace));
    let parameters = PatchParams::apply(FIELD_MANAGER);
    let patch = Patch::Merge(json!({"status": status}));
    let write = api.patch_status(name, &parameters, &patch);
    if let Ok(Err(error)) = tokio::time::timeout(CALL_TIMEOUT, write).await {
        tracing::debug!(%error, namespace, name, "cannot write an exception's status");
    }
}

fn status_of(object: &WatchedException, exceptions: &Exceptions, policies: &[&Policy]) -> Value {
    let accepting = object.exception.clone().and_then(|exception| {
        if exception.has_ended(Timestamp::now()) {
            return Err("it has ended".to_owned());
        }
        exceptions.check_room(&exception.namespace, &exception.name)?;
        exception.accepted_by(policies)
    });
    let names: Vec<_> = accepting
        .iter()
        .flatten()
        .map(|policy| &policy.name)
        .collect();
    let message = accepting.as_ref().err().map_or("", String::as_str);
    json!({"acceptedBy": names, "message": message, "observedGeneration": object.generation})
}
