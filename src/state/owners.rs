//! Which objects name a given owner, for [`Topic::Dependents`](crate::verdict::Topic).
//!
//! The API server cannot be asked that, and a search for each deletion would cost too much. So a
//! replica watches the owner references of the kinds that matter: those that are protected or that
//! hold other objects, and the kinds of their owners, up to the top.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::json::Json;
use crate::k8s::catalog::{Catalog, Discovery, Served};
use crate::k8s::tasks;
use crate::k8s::watch::{Watch, WatchCache};
use crate::ownership::{Identity, Object, Policy, PolicySet, Tool, disposable};

/// How long a deletion waits for the first lists, after a start or a change of the policies.
const MAX_WAIT: Duration = Duration::from_secs(1);
const WHILE_CATCHING_UP: Duration = Duration::from_millis(50);
const BETWEEN_ROUNDS: Duration = Duration::from_secs(1);
const BETWEEN_DISCOVERIES: Duration = Duration::from_secs(10);

/// A group and a kind.
type Kinds = BTreeSet<(String, String)>;

struct Dependent {
    identity: Identity,
    /// Each with its uid.
    owners: Vec<(String, Identity)>,
}

impl Dependent {
    /// Nothing for an object without owners, or one that is meant to go with them.
    fn read(metadata: Json<'_>, served: &Served) -> Option<Self> {
        let resource = &served.resource;
        let object = Object::new(metadata).typed(
            resource.api_version.as_str().into(),
            resource.kind.as_str().into(),
        );
        object.owner_references().next()?;
        if object.is_terminating() || disposable::is_a_jobs_volume(&object) {
            return None;
        }
        let owners = object.owner_references().map(|owner| {
            let uid = owner.get("uid").text().into_owned();
            (uid, Identity::of_owner(owner, ""))
        });
        Some(Self {
            identity: object.identity(),
            owners: owners.collect(),
        })
    }

    /// Adds an item of the answer for each of its owners among `uids`.
    fn answer(&self, uids: &HashSet<&str>, items: &mut Vec<Value>) {
        for (uid, _) in &self.owners {
            if uids.contains(uid.as_str()) {
                let mut item = json!(self.identity);
                json_patch::merge(&mut item, &json!({"owner": uid}));
                items.push(item);
            }
        }
    }

    fn add_kinds_of_owners(&self, kinds: &mut Kinds) {
        for (_, Identity { group, kind, .. }) in &self.owners {
            if !kinds
                .iter()
                .any(|known| known.0 == *group && known.1 == *kind)
                && kinds.len() < MAX_KINDS
            {
                kinds.insert((group.clone(), kind.clone()));
            }
        }
    }
}

/// Nothing checks the kind in an owner reference.
const MAX_KINDS: usize = 256;

/// Pods are left out for their number. A volume that one owns is not protected anyway.
fn wanted<'c>(catalog: &'c Catalog, policies: &PolicySet, of_owners: &Kinds) -> Vec<&'c Served> {
    if !policies.iter().any(Policy::guards_deletions) {
        return Vec::new();
    }
    let matter = catalog.preferred().filter(|served| {
        let target = served.target();
        let (group, kind) = (&served.resource.group, &served.resource.kind);
        let mut protections = policies.iter().flat_map(Policy::protections);
        let matters = target.is_a_container()
            || Tool::behind(group, kind).is_some()
            || of_owners.contains(&(group.clone(), kind.clone()))
            || protections.any(|protection| protection.has_resource(group, &target.resource));
        matters && served.is_listable && !target.is("", "pods") && !target.is_never_guarded("")
    });
    matter.collect()
}

#[derive(Default)]
struct State {
    policies: Arc<PolicySet>,
    caches: Vec<WatchCache<Dependent>>,
    /// Whether every kind that these policies need has been listed, or has failed to be.
    is_caught_up: bool,
}

pub(crate) struct Owners {
    client: Client,
    state: Sender<State>,
    /// A command lists the same kinds, once.
    listed: Option<OnceCell<Vec<Dependent>>>,
}

impl Owners {
    pub(crate) fn for_a_command(client: &Client) -> Self {
        Self {
            client: client.clone(),
            state: Sender::default(),
            listed: Some(OnceCell::new()),
        }
    }

    pub(crate) fn for_the_server(client: &Client) -> Self {
        let state = Sender::default();
        let watcher = Watcher {
            client: client.clone(),
            state: state.clone(),
            discovery: Discovery::new(client.clone()),
            catalog: Catalog::default(),
            discovered: Instant::now(),
            of_owners: Kinds::new(),
            watches: BTreeMap::new(),
        };
        tasks::spawn("the watches of owner references", watcher.run());
        Self {
            client: client.clone(),
            state,
            listed: None,
        }
    }

    pub(crate) fn set_policies(&self, policies: Arc<PolicySet>) {
        self.state.send_modify(|state| {
            state.policies = policies;
            state.is_caught_up = false;
        });
    }

    /// `uids` has spaces between them.
    pub(crate) async fn dependents_of(&self, uids: &str) -> Value {
        let uids = uids.split(' ').collect();
        let mut items = Vec::new();
        if let Some(listed) = &self.listed {
            for dependent in listed.get_or_init(|| self.list()).await {
                dependent.answer(&uids, &mut items);
            }
            return items.into();
        }
        let mut changes = self.state.subscribe();
        drop(timeout(MAX_WAIT, changes.wait_for(|state| state.is_caught_up)).await);
        for cache in &self.state.borrow().caches {
            cache.for_each(|dependent| dependent.answer(&uids, &mut items));
        }
        items.into()
    }

    async fn list(&self) -> Vec<Dependent> {
        let catalog = Catalog::discover(&self.client).await.unwrap_or_default();
        let policies = Arc::clone(&self.state.borrow().policies);
        let mut all = Vec::<Dependent>::new();
        let mut of_owners = Kinds::new();
        let mut listed = BTreeSet::new();
        loop {
            let mut kinds = wanted(&catalog, &policies, &of_owners);
            kinds.retain(|served| listed.insert(served.name()));
            if kinds.is_empty() {
                return all;
            }
            let lists = join_all(kinds.into_iter().map(|served| self.list_kind(served))).await;
            for dependent in lists.into_iter().flatten() {
                dependent.add_kinds_of_owners(&mut of_owners);
                all.push(dependent);
            }
        }
    }

    /// In all namespaces, or else in the user's own.
    async fn list_kind(&self, served: &Served) -> Vec<Dependent> {
        for namespace in [None, Some(self.client.default_namespace())] {
            let objects = served.objects(&self.client, namespace).only_metadata();
            if let Ok(found) = objects.list(|one| Dependent::read(one, served)).await {
                return found;
            }
        }
        Vec::new()
    }
}

/// Starts and stops the watches.
struct Watcher {
    client: Client,
    state: Sender<State>,
    discovery: Discovery,
    catalog: Catalog,
    discovered: Instant,
    of_owners: Kinds,
    /// By the resource's path.
    watches: BTreeMap<String, (WatchCache<Dependent>, AbortOnDropHandle<()>)>,
}

impl Watcher {
    async fn run(mut self) {
        let mut changes = self.state.subscribe();
        let mut known = Arc::default();
        loop {
            let policies = Arc::clone(&changes.borrow().policies);
            let are_new = !Arc::ptr_eq(&policies, &known);
            known = policies;
            // Read first, so that the kinds below are those of complete lists.
            let were_answered = self.are_all_answered();
            let has_new_owners = self.read_kinds_of_owners();
            if are_new || has_new_owners || self.discovered.elapsed() > BETWEEN_DISCOVERIES {
                self.follow(&known).await;
            }
            let is_caught_up = were_answered && self.are_all_answered();
            self.state.send_modify(|state| {
                state.caches = self.watches.values().map(|watch| watch.0.clone()).collect();
                state.is_caught_up |= is_caught_up && Arc::ptr_eq(&state.policies, &known);
            });
            let pause = if is_caught_up {
                BETWEEN_ROUNDS
            } else {
                WHILE_CATCHING_UP
            };
            let new_policies = changes.wait_for(|state| !Arc::ptr_eq(&state.policies, &known));
            drop(timeout(pause, new_policies).await);
        }
    }

    fn are_all_answered(&self) -> bool {
        self.watches.values().all(|(cache, _)| cache.is_answered())
    }

    /// Says whether they have changed.
    fn read_kinds_of_owners(&mut self) -> bool {
        let mut kinds = Kinds::new();
        for (cache, _) in self.watches.values() {
            cache.for_each(|dependent| dependent.add_kinds_of_owners(&mut kinds));
        }
        std::mem::replace(&mut self.of_owners, kinds) != self.of_owners
    }

    /// If discovery fails, it goes by the last answer.
    async fn follow(&mut self, policies: &PolicySet) {
        if policies.iter().any(Policy::guards_deletions)
            && let Ok(Ok(Some(catalog))) = timeout(BETWEEN_DISCOVERIES, self.discovery.poll()).await
        {
            self.catalog = catalog;
        }
        self.discovered = Instant::now();
        let mut earlier = std::mem::take(&mut self.watches);
        for served in wanted(&self.catalog, policies, &self.of_owners) {
            let objects = served.objects(&self.client, None).only_metadata();
            let path = objects.path.clone();
            let watch = earlier.remove(&path).unwrap_or_else(|| {
                let served = served.clone();
                Watch::new(objects, move |one| Dependent::read(one, &served))
                    .optional()
                    .start_for_a_while()
            });
            self.watches.insert(path, watch);
        }
    }
}
