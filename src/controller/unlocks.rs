//! The end of an Unlock: a warning before kept edits are reverted, and clearing it away a day
//! later. Until then it stays, for whoever asks what happened last night.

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
use crate::verdict::Ledger;

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);
const INTERVAL: Duration = Duration::from_mins(10);

const WARNING_TIME: SignedDuration = SignedDuration::from_mins(15);
/// How often the ledger, which is in memory, is looked at.
const WARNING_INTERVAL: Duration = Duration::from_secs(1);
/// The ledger also has the versions of an Unlock from before it was renewed, so the Unlocks
/// themselves are listed: when the ledger changes, and this often while one may be ending.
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

fn has_long_ended(unlock: &Unlock) -> bool {
    Timestamp::now().duration_since(unlock.spec.until.0) > KEPT_FOR
}

/// Tries every deletion, and gives the first error.
async fn sweep(client: &Client) -> Result<(), kube::Error> {
    let mut result = Ok(());
    for unlock in list(client, has_long_ended).await? {
        let deleted = delete_if_unchanged(client, &unlock).await;
        result = result.and(deleted);
    }
    result
}

/// It may be renewed this very moment.
async fn delete_if_unchanged(client: &Client, unlock: &Unlock) -> Result<(), kube::Error> {
    let unchanged = DeleteParams::default().preconditions(Preconditions {
        resource_version: unlock.resource_version(),
        uid: unlock.uid(),
    });
    let namespace = unlock.namespace().unwrap_or_default();
    let api = Api::<Unlock>::namespaced(client.clone(), &namespace);
    api.delete(&unlock.name_any(), &unchanged).await?;
    Ok(())
}

/// The UID and spec of each version of an Unlock that the ledger has.
fn grants_in(ledger: &Ledger) -> impl Iterator<Item = (String, UnlockSpec)> {
    ledger
        .grants
        .all()
        .map(|grant| (grant.uid.clone(), grant.spec.clone()))
}

fn is_ending(spec: &UnlockSpec, now: Timestamp) -> bool {
    let left = spec.until.0.duration_since(now);
    spec.keeps_edits() && left.is_positive() && left <= WARNING_TIME
}

/// Makes one Event for each Unlock whose kept edits are about to be reverted, and counts those for
/// the alert.
pub(super) async fn warn_of_ends(client: Client, replica: Arc<dyn Replica>) {
    let mut warned = BTreeSet::new();
    let mut last_listing: Option<(Vec<_>, Instant)> = None;
    loop {
        tokio::time::sleep(WARNING_INTERVAL).await;
        let Some(ledger) = replica.ledger() else {
            continue;
        };
        let now = Timestamp::now();
        let due: Vec<_> = grants_in(&ledger)
            .filter(|(_, spec)| is_ending(spec, now))
            .collect();
        if due.is_empty() {
            replica.set_unlocks_ending(0);
            warned.clear();
            continue;
        }
        let grants: Vec<_> = grants_in(&ledger).collect();
        if let Some((known, listed_at)) = &last_listing
            && *known == grants
            && listed_at.elapsed() < CONFIRM_AFTER
        {
            continue;
        }
        last_listing = Some((grants, Instant::now()));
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
        create_warnings(&client, &unlocks, &mut warned, now).await;
    }
}

/// `warned` has the names of the Events that exist already.
async fn create_warnings(
    client: &Client,
    unlocks: &[Unlock],
    warned: &mut BTreeSet<String>,
    now: Timestamp,
) {
    for unlock in unlocks {
        let name = warning_name(unlock);
        if warned.contains(&name) {
            continue;
        }
        let Some(exists) = events::create(client, &warning(&name, unlock, now)).await else {
            break;
        };
        if exists {
            warned.insert(name);
        }
    }
}

/// Only a renewal changes the name, so a new leader does not repeat the warning.
fn warning_name(unlock: &Unlock) -> String {
    let identity = format!("{:?} {}", unlock.uid(), unlock.spec.until.0);
    format!("tenure.{}", digest(&identity))
}

fn warning(name: &str, unlock: &Unlock, now: Timestamp) -> Event {
    let namespace = unlock.namespace().unwrap_or_default();
    let until = unlock.spec.until.0;
    let reason = printable(clipped(&unlock.spec.reason, 100)).into_owned();
    let message = format!(
        "the unlock for {reason} ends at {until:.0}, and the edits that it keeps are then \
         reverted. Put them into Git (tenure scan -n {namespace} --drift -o patch), or renew it"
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
