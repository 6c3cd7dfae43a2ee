//! Fetching what a verdict asks for. A stream of refusals must not become a stream of API calls, so answers are
//! shared for a moment, and for longer while many sources are being asked about. A caller can insist on a fresh one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use kube::Client;
use kube::api::ListParams;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::contents::Contents;
use super::inquiry::Inquiry;
use super::ledger::SharedLedger;
use crate::json::{Document, Json};
use crate::k8s::calls::read;
use crate::k8s::collection::Collection;
use crate::k8s::memory::{Budget, Share};
use crate::k8s::watch::{Store, Watch};
use crate::ownership::Object;
use crate::policy::Unlock;
use crate::verdict::{AGGREGATE_TO_PARENTS, Found, LookedUp, Lookup, Needs, Topic, grant_key};

/// Past its budget, a server goes on with an answer that is up to this old.
const KEPT_FOR: Duration = Duration::from_secs(30);
const MAX_KEPT: usize = 4096;
const MAX_KEPT_BYTES: usize = 32 << 20;
/// The budget for asking again: a burst of forty, and then twenty a second. A first question is always asked.
const BURST: Duration = Duration::from_secs(2);
const COST: Duration = Duration::from_millis(50);
const CALLS_AT_ONCE: usize = 64;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);

type Observer = Box<dyn Fn(&Lookup, bool) + Send + Sync>;
type Shared = Arc<OnceCell<Found>>;

#[derive(Default)]
struct Recent {
    answers: HashMap<Lookup, (Instant, Shared)>,
    /// When the budget will be whole again.
    rested_at: Option<Instant>,
}

impl Recent {
    /// Whether there was budget left.
    fn spend(&mut self, now: Instant) -> bool {
        let rested_at = self.rested_at.map_or(now, |at| at.max(now));
        let has_budget = rested_at - now < BURST;
        if has_budget {
            self.rested_at = Some(rested_at + COST);
        }
        has_budget
    }

    fn make_room(&mut self, now: Instant, fresh_for: Duration) {
        let kept_for = |lookup: &Lookup| {
            if lookup.topic == Topic::Source {
                KEPT_FOR
            } else {
                fresh_for
            }
        };
        self.answers
            .retain(|lookup, (asked, _)| now - *asked < kept_for(lookup));
        let size = |shared: &Shared| match shared.get() {
            Some(Found::Json(document)) => document.root().raw().len(),
            _ => 0,
        };
        let mut bytes: usize = self.answers.values().map(|(_, shared)| size(shared)).sum();
        while self.answers.len() >= MAX_KEPT || bytes > MAX_KEPT_BYTES {
            let oldest = self
                .answers
                .iter()
                .min_by_key(|(_, (asked, _))| *asked)
                .map(|(oldest, _)| oldest.clone());
            let Some((_, shared)) = oldest.and_then(|oldest| self.answers.remove(&oldest)) else {
                break;
            };
            bytes = bytes.saturating_sub(size(&shared));
        }
    }
}

pub(crate) struct Answered {
    pub(crate) found: Found,
    /// When the API server was asked. Nothing for a watch's word.
    pub(crate) asked: Option<Instant>,
    pub(crate) memory: Option<Arc<Share>>,
}

impl Answered {
    pub(crate) fn now(found: Found) -> Self {
        Self {
            found,
            asked: Some(Instant::now()),
            memory: None,
        }
    }
}

/// What a replica watches, and a command does not.
struct Watched {
    ledger: SharedLedger,
    /// The key of each one's grant.
    unlocks: Store<String>,
}

/// The reads of one cluster.
pub(crate) struct Lookups {
    client: Client,
    /// Told of each call to the API server, and whether it was answered.
    observe: Observer,
    fresh_for: Duration,
    recent: Mutex<Recent>,
    calls: Semaphore,
    watched: Option<Watched>,
    contents: Arc<Contents>,
    memory: Budget,
}

impl Lookups {
    pub(crate) fn for_the_server(
        client: Client,
        ledger: SharedLedger,
        observe: impl Fn(&Lookup, bool) + Send + Sync + 'static,
    ) -> Self {
        let unlocks = Watch::new(Collection::of::<Unlock>(&client, None), key_of_the_grant).start();
        let command = Self::for_a_command(client);
        Self {
            observe: Box::new(observe),
            fresh_for: Duration::from_secs(2),
            watched: Some(Watched { ledger, unlocks }),
            contents: Contents::for_the_server(&command.client, command.memory.clone()).into(),
            ..command
        }
    }

    pub(crate) fn for_a_command(client: Client) -> Self {
        let memory = Budget::default();
        Self {
            contents: Contents::for_a_command(&client, memory.clone()).into(),
            memory,
            client,
            observe: Box::new(|_, _| {}),
            fresh_for: KEPT_FOR,
            recent: Mutex::default(),
            calls: Semaphore::new(CALLS_AT_ONCE),
            watched: None,
        }
    }

    /// Runs `ask` until it needs no further lookup, for work that no API server is waiting for.
    pub(crate) async fn settle<T>(&self, ask: impl FnMut(&LookedUp) -> Needs<T>) -> T {
        let now = Instant::now();
        Inquiry::new(Some(self), now, now + COMMAND_TIMEOUT)
            .settle(ask)
            .await
    }

    /// With `since`, the API server is asked unless someone else has asked it after that.
    pub(crate) async fn find(
        &self,
        lookup: &Lookup,
        since: Option<Instant>,
        deadline: Instant,
    ) -> Answered {
        match (lookup.topic, &self.watched) {
            (Topic::Ledger, Some(Watched { ledger, .. })) => {
                let confirmed = ledger.confirm(&lookup.namespace, deadline).await;
                Answered::now(confirmed.map_or_else(
                    |error| Found::Unknown(error.to_string()),
                    |()| Found::Missing,
                ))
            }
            (Topic::Contents { .. }, _) => self.search(lookup, deadline).await,
            // An Unlock counts from the very next write, and ends as promptly, so its answer is never shared.
            (Topic::Unlock, watched) => {
                let found = self.fetch(lookup, deadline).await;
                let may_guess = since.is_none() && matches!(found, Found::Unknown(_));
                match watched
                    .as_ref()
                    .filter(|_| may_guess)
                    .and_then(|watched| watched.last_seen(lookup))
                {
                    Some(found) => Answered {
                        found,
                        asked: None,
                        memory: None,
                    },
                    None => Answered::now(found),
                }
            }
            _ => {
                let (asked, shared) = self.share(lookup, since);
                // That one review ran out of time is no answer for the next, which has time of its own.
                let fetch = || async {
                    let found = self.fetch(lookup, deadline).await;
                    if Instant::now() < deadline {
                        Ok(found)
                    } else {
                        Err(found)
                    }
                };
                let found = match timeout_at(deadline, shared.get_or_try_init(fetch)).await {
                    Ok(Ok(found)) => found.clone(),
                    Ok(Err(late)) => late,
                    Err(_) => timed_out(),
                };
                Answered {
                    found,
                    asked: Some(asked),
                    memory: None,
                }
            }
        }
    }

    async fn search(&self, lookup: &Lookup, deadline: Instant) -> Answered {
        let answered = match timeout_at(deadline, self.contents.find(lookup)).await {
            Ok((found, memory)) => Answered {
                memory: Some(memory),
                ..Answered::now(found)
            },
            Err(_) => Answered::now(Found::Unknown(
                "that takes longer than a write may wait".to_owned(),
            )),
        };
        (self.observe)(lookup, !matches!(answered.found, Found::Unknown(_)));
        answered
    }

    /// Where the answer is or will be, and since when it has been asked for.
    fn share(&self, lookup: &Lookup, since: Option<Instant>) -> (Instant, Shared) {
        let (mut recent, now) = (
            self.recent.lock().unwrap_or_else(PoisonError::into_inner),
            Instant::now(),
        );
        if let Some((asked, shared)) = recent.answers.get(lookup).cloned() {
            let age = now - asked;
            let is_reused = match (lookup.topic, shared.get()) {
                _ if since.is_some_and(|since| asked < since) => false,
                (Topic::Source, _) if age < self.fresh_for => true,
                // That a source is gone ends a hold, so that is never taken from an old answer.
                (Topic::Source, Some(Found::Json(list))) => {
                    age < KEPT_FOR && list.root().get("items").has_children() && !recent.spend(now)
                }
                // Without these a write cannot be judged at all, so a failure is tried again.
                (_, Some(Found::Unknown(_))) => false,
                _ => age < self.fresh_for,
            };
            if is_reused {
                return (asked, shared);
            }
        }
        recent.make_room(now, self.fresh_for);
        recent
            .answers
            .entry(lookup.clone())
            .insert_entry((now, Shared::default()))
            .get()
            .clone()
    }

    async fn fetch(&self, lookup: &Lookup, deadline: Instant) -> Found {
        let Some(request) = request_for(lookup) else {
            return Found::Unknown("its name is not one that the API server allows".to_owned());
        };
        let call = async {
            let _turn = self.calls.acquire().await;
            let memory = self.memory.share();
            read(&self.client, request, |bytes| memory.take(bytes)).await
        };
        let found = match timeout_at(deadline, call).await {
            Ok(Ok(document)) => document.into(),
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => Found::Missing,
            Ok(Err(kube::Error::Api(status))) if status.code == 403 => Found::Unknown(format!(
                "{}; grant it in a ClusterRole labelled {AGGREGATE_TO_PARENTS}=true",
                status.message
            )),
            Ok(Err(kube::Error::Api(status))) => Found::Unknown(status.message),
            Ok(Err(error)) => Found::Unknown(error.to_string()),
            Err(_) => timed_out(),
        };
        (self.observe)(lookup, !matches!(found, Found::Unknown(_)));
        found
    }
}

impl Watched {
    /// An API server that is struggling must not keep out whoever is on call, so what the watch last saw stands in.
    fn last_seen(
        &self,
        Lookup {
            namespace, name, ..
        }: &Lookup,
    ) -> Option<Found> {
        let key = self.unlocks.get(&format!("{namespace}/{name}"))?;
        let ledger = self.ledger.current();
        let mut its_grants = ledger
            .grants()
            .filter(|grant| grant.namespace == *namespace && grant.name == *name);
        let grant = its_grants.find(|grant| grant_key(&grant.uid, &grant.spec) == *key)?;
        Document::of(&serde_json::json!({"metadata": {"uid": grant.uid}, "spec": grant.spec}))
            .ok()
            .map(Found::from)
    }
}

/// Anyone who may make Unlocks can make many large ones, so a replica keeps no more of each than this.
fn key_of_the_grant(unlock: Json<'_>) -> Option<String> {
    let spec = serde_json::from_str(unlock.get("spec").raw()).ok()?;
    let unlock = Object::new(unlock);
    (!unlock.is_terminating()).then(|| grant_key(&unlock.uid(), &spec))
}

fn timed_out() -> Found {
    Found::Unknown("it timed out".to_owned())
}

/// The names come from a review or a label, so none may lead to another path or selector.
fn request_for(
    Lookup {
        topic,
        group,
        version,
        resource,
        namespace,
        name,
        ..
    }: &Lookup,
) -> Option<http::Request<Vec<u8>>> {
    let is_segment =
        |text: &&String| !text.contains(['/', '?', '%', '#', '&', ',', '=', '\\']) && *text != "..";
    [group, version, resource, namespace, name]
        .iter()
        .all(is_segment)
        .then_some(())?;
    let root = if group.is_empty() {
        "/api".to_owned()
    } else {
        format!("/apis/{group}")
    };
    let scope = if namespace.is_empty() {
        String::new()
    } else {
        format!("/namespaces/{namespace}")
    };
    let path = format!("{root}/{version}{scope}/{resource}");
    if !matches!(topic, Topic::Source | Topic::Namespace) {
        return http::Request::get(format!("{path}/{name}"))
            .body(Vec::new())
            .ok();
    }
    let field_selector = (!name.is_empty()).then(|| format!("metadata.name={name}"));
    kube::core::Request::new(path)
        .list(&ListParams {
            field_selector,
            ..ListParams::default()
        })
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_review_that_ran_out_of_time_leaves_no_answer_for_the_next() {
        let api_server = tower::service_fn(|_| async {
            tokio::time::sleep(Duration::from_millis(20)).await;
            http::Response::builder().body(kube::client::Body::from(br#"{"items": []}"#.to_vec()))
        });
        let lookups = Lookups::for_a_command(Client::new(api_server, "default"));
        let source = Lookup::new(
            Topic::Source,
            ["argoproj.io", "v1alpha1", "applications"],
            "",
            "shop",
        );
        assert!(matches!(
            lookups.find(&source, None, Instant::now()).await.found,
            Found::Unknown(_)
        ));
        assert!(matches!(
            lookups
                .find(&source, None, Instant::now() + COMMAND_TIMEOUT)
                .await
                .found,
            Found::Json(_)
        ));
    }
}
