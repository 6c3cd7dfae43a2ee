//! The end of an Unlock: a warning before kept edits are reverted, and clearing it away a day later. Until then it
//! stays, for whoever asks what happened last night.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Event;
use kube::api::{DeleteParams, ObjectMeta, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};

use super::Replica;
use crate::fields::text::{clipped, digest, printable};
use crate::k8s::collection::{Collection, decode};
use crate::k8s::{events, has_code};
use crate::policy::{Unlock, UnlockSpec};

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);
const INTERVAL: Duration = Duration::from_mins(10);

const WARNING_TIME: SignedDuration = SignedDuration::from_mins(15);
/// How often the ledger, which is in memory, is looked at.
const WARNING_INTERVAL: Duration = Duration::from_secs(1);
/// The ledger also has the versions of an Unlock from before it was renewed, so the Unlocks themselves are listed:
/// when the ledger changes, and this often while one may be ending.
const CONFIRM_AFTER: Duration = Duration::from_secs(15);

pub(super) async fn clear_expired(client: Client) {
    loop {
        match tokio::time::timeout(INTERVAL, sweep(&client)).await {
            // Without the CRD there is nothing to clear.
            Ok(Err(error)) if !has_code(&error, 404) => {
                tracing::warn!(%error, "cannot clear expired Unlocks away");
            }
            _ => {}
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Only those that are `wanted` are kept in memory, since any team may be allowed to make many.
async fn list(
    client: &Client,
    wanted: impl Fn(&Unlock) -> bool,
) -> Result<Vec<Unlock>, kube::Error> {
    Collection::of::<Unlock>(client, None)
        .list(|unlock| decode(unlock).filter(&wanted))
        .await
}

async fn sweep(client: &Client) -> Result<(), kube::Error> {
    let mut result = Ok(());
    for unlock in list(client, |unlock| {
        Timestamp::now().duration_since(unlock.spec.until.0) > KEPT_FOR
    })
    .await?
    {
        // It may be renewed this very moment.
        let unchanged = Preconditions {
            resource_version: unlock.resource_version(),
            uid: unlock.uid(),
        };
        let api =
            Api::<Unlock>::namespaced(client.clone(), &unlock.namespace().unwrap_or_default());
        result = result.and(
            api.delete(
                &unlock.name_any(),
                &DeleteParams::default().preconditions(unchanged),
            )
            .await
            .map(drop),
        );
    }
    result
}

fn is_ending(spec: &UnlockSpec, now: Timestamp) -> bool {
    let left = spec.until.0.duration_since(now);
    spec.keep_edits && left.is_positive() && left <= WARNING_TIME
}

/// Makes one Event for each Unlock whose kept edits are about to be reverted, and counts those for the alert.
pub(super) async fn warn_of_ends(client: Client, replica: Arc<dyn Replica>) {
    let (mut warned, mut last) = (BTreeSet::new(), None::<(Vec<_>, Instant)>);
    loop {
        tokio::time::sleep(WARNING_INTERVAL).await;
        let (Some(ledger), now) = (replica.ledger(), Timestamp::now()) else {
            continue;
        };
        let granted = || {
            ledger
                .grants()
                .map(|grant| (grant.uid.clone(), grant.spec.clone()))
        };
        let due: Vec<_> = granted().filter(|(_, spec)| is_ending(spec, now)).collect();
        if due.is_empty() {
            replica.set_unlocks_ending(0);
            warned.clear();
            continue;
        }
        let all: Vec<_> = granted().collect();
        if last
            .as_ref()
            .is_some_and(|(known, at)| *known == all && at.elapsed() < CONFIRM_AFTER)
        {
            continue;
        }
        last = Some((all, Instant::now()));
        let is_due = |unlock: &Unlock| {
            due.contains(&(unlock.uid().unwrap_or_default(), unlock.spec.clone()))
        };
        let Ok(Ok(unlocks)) = tokio::time::timeout(CONFIRM_AFTER, list(&client, is_due)).await
        else {
            // An alert too many costs less than a fix that is reverted without one.
            replica.set_unlocks_ending(due.len());
            continue;
        };
        replica.set_unlocks_ending(unlocks.len());
        for unlock in &unlocks {
            // With a name that only a renewal changes, a new leader does not repeat it.
            let name = format!(
                "tenure.{}",
                digest(&format!("{:?} {}", unlock.uid(), unlock.spec.until.0))
            );
            if warned.contains(&name) {
                continue;
            }
            let Some(is_there) = events::create(&client, &warning(&name, unlock, now)).await else {
                break;
            };
            warned.extend(is_there.then_some(name));
        }
    }
}

fn warning(name: &str, unlock: &Unlock, now: Timestamp) -> Event {
    let (namespace, until) = (unlock.namespace().unwrap_or_default(), unlock.spec.until.0);
    let reason = printable(clipped(&unlock.spec.reason, 100)).into_owned();
    let message = format!(
        "the unlock for {reason} ends at {until:.0}, and the edits that it keeps are then reverted. Put them into Git \
         (tenure scan -n {namespace} --drift -o patch), or renew it"
    );
    Event {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            ..ObjectMeta::default()
        },
        ..events::warning(
            unlock.object_ref(&()),
            "UnlockEnding".to_owned(),
            message,
            now,
        )
    }
}
