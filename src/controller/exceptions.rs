//! Keeping each OwnershipException's status: which policies accept it, or why none does.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::Replica;
use crate::k8s::FIELD_MANAGER;
use crate::k8s::calls::untyped;
use crate::ownership::{Exceptions, Policy};
use crate::policy::OwnershipException;
use crate::state::exceptions::{Seen, WatchedExceptions};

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
    let mut last = None;
    loop {
        tokio::time::sleep(TICK).await;
        let (Some(all), Some(policies), Some(namespaces)) =
            (watched.current(), replica.policies(), replica.namespaces())
        else {
            continue;
        };
        let is_done = |(at, exceptions, known): &(Instant, _, _)| {
            at.elapsed() < REFRESH && Arc::ptr_eq(exceptions, &all) && Arc::ptr_eq(known, &policies)
        };
        if last.as_ref().is_some_and(is_done) {
            continue;
        }
        let labels: HashMap<_, _> = namespaces
            .iter()
            .map(|namespace| (&namespace.name, &namespace.labels))
            .collect();
        for object in watched.objects.all() {
            let Seen {
                namespace, name, ..
            } = &*object;
            let matches = |policy: &&Policy| {
                policy
                    .scope
                    .may_have_namespace(Some(namespace), labels.get(namespace).copied())
            };
            let status = status_of(
                &object,
                &all,
                &policies.iter().filter(matches).collect::<Vec<_>>(),
            );
            if object.has_status(&status) {
                continue;
            }
            let api = untyped::<OwnershipException>(&client, Some(namespace));
            let (parameters, patch) = (
                PatchParams::apply(FIELD_MANAGER),
                Patch::Merge(json!({"status": status})),
            );
            if let Ok(Err(error)) =
                tokio::time::timeout(CALL_TIMEOUT, api.patch_status(name, &parameters, &patch))
                    .await
            {
                tracing::debug!(%error, namespace, name, "cannot write an exception's status");
            }
            tokio::time::sleep(PAUSE).await;
        }
        last = Some((Instant::now(), all, policies));
    }
}

fn status_of(object: &Seen, all: &Exceptions, policies: &[&Policy]) -> Value {
    let accepting = object.exception.clone().and_then(|exception| {
        if exception.has_ended(Timestamp::now()) {
            return Err("it has ended".to_owned());
        }
        all.check_room(&exception.namespace, &exception.name)?;
        exception.accepted_by(policies)
    });
    let names: Vec<_> = accepting
        .iter()
        .flatten()
        .map(|policy| &policy.name)
        .collect();
    json!({"acceptedBy": names, "message": accepting.as_ref().err().map_or("", String::as_str), "observedGeneration": object.generation})
}
