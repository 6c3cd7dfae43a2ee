//! Kubernetes Events about refused and patched writes, sent off the request path.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, ObjectReference};
use kube::Client;
use tokio::sync::mpsc;

use crate::fields::text::{clipped, printable};
use crate::k8s::{events, tasks};
use crate::ownership::Object;
use crate::verdict::message;
use crate::verdict::{Decision, Review, Verdict};

/// A reconciler that is refused tries again and again, and one Event a minute says so.
const REPEAT_AFTER: Duration = Duration::from_mins(1);
/// With the pause, this allows a burst of 64 and then ten a second.
const QUEUE_LENGTH: usize = 64;
const PAUSE: Duration = Duration::from_millis(100);
const MAX_REMEMBERED: usize = 4096;

pub(crate) struct Events {
    queue: mpsc::Sender<Event>,
    recent: Mutex<HashMap<u64, Instant>>,
}

impl Events {
    pub(crate) fn start(client: Client) -> Self {
        let (queue, mut queued) = mpsc::channel::<Event>(QUEUE_LENGTH);
        tasks::spawn("the writer of Events", async move {
            while let Some(event) = queued.recv().await {
                events::create(&client, &event).await;
                tokio::time::sleep(PAUSE).await;
            }
        });
        Self {
            queue,
            recent: Mutex::default(),
        }
    }

    /// Queues an Event on `object`, and says whether the rate limit let it through.
    pub(crate) fn report(
        &self,
        decision: &Decision<'_>,
        review: &Review<'_>,
        object: &Object<'_>,
        now: Timestamp,
    ) -> bool {
        let Ok(slot) = self.queue.try_reserve() else {
            return false;
        };
        let outcome = if decision.verdict == Verdict::Deny {
            "refused"
        } else {
            "kept the holder's value in"
        };
        let policy = &decision.policy.name;
        let user = printable(&*review.user.name);
        let note = format!(
            "policy {policy} {outcome} a write by {user}: {}",
            message::summary(decision, review)
        );
        if !self.is_news(&note) {
            return false;
        }
        let about = ObjectReference {
            api_version: non_empty(&object.json.get("apiVersion").text()),
            kind: non_empty(&object.kind),
            namespace: non_empty(&review.target.namespace),
            name: non_empty(&review.target.name),
            uid: non_empty(&object.uid()),
            ..ObjectReference::default()
        };
        slot.send(events::warning(
            about,
            decision.reason.to_string(),
            clipped(&note, 1000).into_owned(),
            now,
        ));
        true
    }

    fn is_news(&self, note: &str) -> bool {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let key = recent.hasher().hash_one(note);
        if recent
            .get(&key)
            .is_some_and(|sent| sent.elapsed() < REPEAT_AFTER)
        {
            return false;
        }
        if recent.len() >= MAX_REMEMBERED {
            recent.retain(|_, sent| sent.elapsed() < REPEAT_AFTER);
        }
        recent.insert(key, Instant::now());
        true
    }
}

fn non_empty(text: &str) -> Option<String> {
    if text.is_empty() {
        None
    } else {
        Some(text.to_owned())
    }
}
