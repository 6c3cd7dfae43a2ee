//! Fetching what a verdict asks for.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use kube::Client;
use kube::api::ListParams;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::contents::ContentsFinder;
use super::ledger::SharedLedger;
use super::owners::Owners;
use super::recent_answers::{KEPT_FOR, RecentAnswers, SharedAnswer};
use crate::json::{Document, Json};
use crate::k8s::calls::read;
use crate::k8s::collection::{Collection, is_path_segment};
use crate::k8s::memory::{Budget, MemoryShare};
use crate::k8s::watch::{Watch, WatchCache};
use crate::ownership::{Object, PolicySet};
use crate::policy::Unlock;
use crate::verdict::{AGGREGATE_TO_PARENTS, Found, Lookup, Topic, grant_key};

/// How long a server shares any answer.
const FRESH_FOR: Duration = Duration::from_secs(2);
const CALLS_AT_ONCE: usize = 64;

type Observer = Box<dyn Fn(&Lookup, bool) + Send + Sync>;

pub(crate) struct Answered {
    pub(crate) found: Found,
    /// When the API server was asked. Nothing if the answer is from a watch.
    pub(crate) asked: Option<Instant>,
    pub(crate) memory: Option<Arc<MemoryShare>>,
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
    /// The key of each Unlock's grant.
    unlocks: WatchCache<String>,
}

/// The reads of one cluster.
pub(crate) struct Lookups {
    client: Client,
    /// Told of each call to the API server, and whether it was answered.
    observe: Observer,
    recent: Mutex<RecentAnswers>,
    calls: Semaphore,
    watched: Option<Watched>,
    contents: Arc<ContentsFinder>,
    owners: Owners,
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
            recent: Mutex::new(RecentAnswers::new(FRESH_FOR)),
            watched: Some(Watched { ledger, unlocks }),
            contents: ContentsFinder::for_the_server(&command.client, command.memory.clone())
                .into(),
            owners: Owners::for_the_server(&command.client),
            ..command
        }
    }

    pub(crate) fn for_a_command(client: Client) -> Self {
        let memory = Budget::default();
        Self {
            contents: ContentsFinder::for_a_command(&client, memory.clone()).into(),
            owners: Owners::for_a_command(&client),
            memory,
            client,
            observe: Box::new(|_, _| {}),
            recent: Mutex::new(RecentAnswers::new(KEPT_FOR)),
            calls: Semaphore::new(CALLS_AT_ONCE),
            watched: None,
        }
    }

    /// They say whose owner references matter.
    pub(crate) fn set_policies(&self, policies: Arc<PolicySet>) {
        self.owners.set_policies(policies);
    }

    /// With `since`, the API server is asked unless someone else has asked it after that.
    pub(crate) async fn find(
        &self,
        lookup: &Lookup,
        since: Option<Instant>,
        deadline: Instant,
    ) -> Answered {
        match (lookup.topic, &self.watched) {
            (Topic::Ledger, Some(watched)) => {
                let found = match watched.ledger.confirm(&lookup.namespace, deadline).await {
                    Ok(()) => Found::Missing,
                    Err(error) => Found::Unknown(error.to_string()),
                };
                Answered::now(found)
            }
            (Topic::Notes, Some(watched)) => {
                // If that fails, the verdict goes by the notes that it has.
                drop(watched.ledger.touch(deadline).await);
                Answered::now(Found::Missing)
            }
            (Topic::Contents { .. } | Topic::Listed { .. }, _) => {
                self.search(lookup, deadline).await
            }
            (Topic::Dependents, _) => {
                let found = timeout_at(deadline, self.owners.dependents_of(&lookup.name)).await;
                let document = found.ok().and_then(|items| Document::of(&items).ok());
                Answered::now(document.map_or_else(timed_out, Found::from))
            }
            (Topic::Unlock, _) => self.find_unlock(lookup, since, deadline).await,
            _ => self.find_shared(lookup, since, deadline).await,
        }
    }

    /// An Unlock counts from the very next write, and ends as promptly, so its answer is never
    /// shared.
    async fn find_unlock(
        &self,
        lookup: &Lookup,
        since: Option<Instant>,
        deadline: Instant,
    ) -> Answered {
        let found = self.fetch(lookup, deadline).await;
        let may_guess = since.is_none() && matches!(found, Found::Unknown(_));
        if may_guess
            && let Some(watched) = &self.watched
            && let Some(last_seen) = watched.last_seen(lookup)
        {
            return Answered {
                found: last_seen,
                asked: None,
                memory: None,
            };
        }
        Answered::now(found)
    }

    async fn find_shared(
        &self,
        lookup: &Lookup,
        since: Option<Instant>,
        deadline: Instant,
    ) -> Answered {
        let shared = self.share(lookup, since);
        let filled = shared.found.get_or_try_init(|| async {
            let found = self.fetch(lookup, deadline).await;
            // That one review ran out of time is no answer for the next, which has time of its own.
            if Instant::now() < deadline {
                Ok(found)
            } else {
                Err(found)
            }
        });
        let found = match timeout_at(deadline, filled).await {
            Ok(Ok(found)) => found.clone(),
            Ok(Err(late)) => late,
            Err(_) => timed_out(),
        };
        Answered {
            found,
            asked: Some(shared.asked),
            memory: None,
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

    fn share(&self, lookup: &Lookup, since: Option<Instant>) -> SharedAnswer {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        recent.share(lookup, since)
    }

    async fn fetch(&self, lookup: &Lookup, deadline: Instant) -> Found {
        if lookup.topic == Topic::Unmarked {
            return match timeout_at(deadline, self.contents.unmarked(&lookup.name)).await {
                Ok(Ok(document)) => document.into(),
                Ok(Err(error)) => Found::Unknown(format!("{error:#}")),
                Err(_) => timed_out(),
            };
        }
        match self.fetch_from_its_namespace(lookup, deadline).await {
            Some(found) => found,
            None => self.call(lookup, ListParams::default(), deadline).await,
        }
    }

    /// Argo CD's marks leave out the Application's namespace, and a fresh search of all namespaces
    /// may have the API server decode every Application. So its cache says where to read. Nothing
    /// unless that leads to exactly one, since only a fresh search shows that there is none.
    async fn fetch_from_its_namespace(&self, lookup: &Lookup, deadline: Instant) -> Option<Found> {
        if lookup.topic != Topic::Source || !lookup.namespace.is_empty() || lookup.name.is_empty() {
            return None;
        }
        let from_the_cache = ListParams::default().match_any();
        let cached = self.call(lookup, from_the_cache, deadline).await;
        if !matches!(cached, Found::Json(_)) {
            return Some(cached);
        }
        let narrowed = Lookup {
            namespace: namespace_of_the_only_one(&cached)?,
            ..lookup.clone()
        };
        let fresh = self.call(&narrowed, ListParams::default(), deadline).await;
        namespace_of_the_only_one(&fresh).map(|_| fresh)
    }

    async fn call(&self, lookup: &Lookup, parameters: ListParams, deadline: Instant) -> Found {
        let Some(request) = request_for(lookup, parameters) else {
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

fn namespace_of_the_only_one(found: &Found) -> Option<String> {
    let Found::Json(list) = found else {
        return None;
    };
    let mut items = list.root().get("items").items();
    let only = items.next().filter(|_| items.next().is_none())?;
    Some(only.get("metadata").get("namespace").text().into())
}

impl Watched {
    /// An API server that is struggling must not keep out whoever is on call, so what the watch
    /// last saw stands in.
    fn last_seen(&self, lookup: &Lookup) -> Option<Found> {
        let Lookup {
            namespace, name, ..
        } = lookup;
        let key = self.unlocks.get(&format!("{namespace}/{name}"))?;
        let ledger = self.ledger.current();
        let grant = ledger.grants.all().find(|grant| {
            grant.namespace == *namespace
                && grant.name == *name
                && grant_key(&grant.uid, &grant.spec) == *key
        })?;
        let unlock = json!({"metadata": {"uid": grant.uid}, "spec": grant.spec});
        Document::of(&unlock).ok().map(Found::from)
    }
}

/// Anyone who may make Unlocks can make many large ones, so a replica keeps no more of each than
/// this.
fn key_of_the_grant(unlock: Json<'_>) -> Option<String> {
    let spec = serde_json::from_str(unlock.get("spec").raw()).ok()?;
    let unlock = Object::new(unlock);
    if unlock.is_terminating() {
        return None;
    }
    Some(grant_key(&unlock.uid(), &spec))
}

fn timed_out() -> Found {
    Found::Unknown("it timed out".to_owned())
}

/// The names come from a review or a label, so none may lead to another path or selector.
fn request_for(lookup: &Lookup, mut parameters: ListParams) -> Option<http::Request<Vec<u8>>> {
    let Lookup {
        topic,
        group,
        version,
        resource,
        namespace,
        name,
        ..
    } = lookup;
    let segments = [group, version, resource, namespace, name];
    if !segments.iter().all(|segment| is_path_segment(segment)) {
        return None;
    }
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
    if !name.is_empty() {
        parameters.field_selector = Some(format!("metadata.name={name}"));
    }
    kube::core::Request::new(path).list(&parameters).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_api_servers_cache_only_says_where_an_application_is() {
        let here = r#"{"items": [{"metadata": {"namespace": "argocd"}}]}"#;
        let none = r#"{"items": []}"#;
        // What the cache, the namespace and a fresh search have, and how many of them are asked.
        for (answers, calls) in [([here, here, none], 2), ([here, none, here], 3)] {
            let asked = Arc::new(Mutex::new(Vec::new()));
            let log = Arc::clone(&asked);
            let api_server = tower::service_fn(move |request: http::Request<_>| {
                let mut log = log.lock().unwrap();
                let answer = answers[log.len()].as_bytes().to_vec();
                log.push(request.uri().to_string());
                std::future::ready(http::Response::builder().body(kube::client::Body::from(answer)))
            });
            let lookups = Lookups::for_a_command(Client::new(api_server, "default"));
            let applications = ["argoproj.io", "v1alpha1", "applications"];
            let source = Lookup::new(Topic::Source, applications, "", "shop");
            let deadline = Instant::now() + Duration::from_secs(10);
            let found = lookups.find(&source, None, deadline).await.found;

            assert_eq!(namespace_of_the_only_one(&found).unwrap(), "argocd");
            let asked = asked.lock().unwrap();
            assert_eq!(asked.len(), calls);
            assert!(asked[0].contains("resourceVersion=0"), "{asked:?}");
            assert!(asked[1].contains("/namespaces/argocd/"), "{asked:?}");
            assert!(!asked[calls - 1].contains("resourceVersion"), "{asked:?}");
        }
    }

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
                .find(&source, None, Instant::now() + Duration::from_secs(10))
                .await
                .found,
            Found::Json(_)
        ));
    }
}
