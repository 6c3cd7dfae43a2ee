//! Finding out what a Namespace or a CRD holds, for [`Topic::Contents`], and what there is of one
//! kind, for [`Topic::Listed`].
//!
//! Each kind that Tenure may list is listed, as metadata only. For the other kinds, the inventories
//! of Argo CD, Flux and Config Sync say what those tools hold. A search answers only the reviews
//! that arrived before it began.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::{BoxFuture, WeakShared};
use futures::{FutureExt, StreamExt, TryStreamExt};
use k8s_openapi::api::authorization::v1::{ResourceRule, SelfSubjectRulesReview};
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::inventories::Inventories;
use crate::json::Document;
use crate::k8s::catalog::{Catalog, Discovery, Served};
use crate::k8s::collection::{Collection, is_path_segment};
use crate::k8s::has_code;
use crate::k8s::memory::{Budget, MemoryShare};
use crate::policy::is_dns_label;
use crate::verdict::{Found, Lookup, Topic};

/// Two webhooks ask about one deletion at the same moment, and one search is to answer both.
const GATHERING: Duration = Duration::from_millis(20);
const SEARCHES_AT_ONCE: usize = 16;
const LISTS_AT_ONCE: usize = 16;

/// What was found, and the memory that it takes for as long as someone keeps it.
pub(crate) type Searched = (Found, Arc<MemoryShare>);
type Search = BoxFuture<'static, Searched>;

struct Discovered {
    discovery: Discovery,
    catalog: Arc<Catalog>,
    asked: Option<Instant>,
}

pub(crate) struct ContentsFinder {
    client: Client,
    /// A command tries every kind. The server asks first, so that it does not fill the API server's
    /// log with refusals.
    asks_for_permission: bool,
    inventories: Inventories,
    memory: Budget,
    discovered: tokio::sync::Mutex<Discovered>,
    turns: Semaphore,
    /// The searches that have not begun. One that nobody waits for any more is dropped.
    waiting: Mutex<HashMap<Lookup, WeakShared<Search>>>,
}

impl ContentsFinder {
    pub(crate) fn for_the_server(client: &Client, memory: Budget) -> Self {
        Self {
            asks_for_permission: true,
            inventories: Inventories::watch(client),
            ..Self::for_a_command(client, memory)
        }
    }

    pub(crate) fn for_a_command(client: &Client, memory: Budget) -> Self {
        let discovered = Discovered {
            discovery: Discovery::new(client.clone()),
            catalog: Arc::default(),
            asked: None,
        };
        Self {
            client: client.clone(),
            asks_for_permission: false,
            inventories: Inventories::unwatched(client),
            memory,
            discovered: discovered.into(),
            turns: Semaphore::new(SEARCHES_AT_ONCE),
            waiting: Mutex::default(),
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<Lookup, WeakShared<Search>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn find(
        self: &Arc<Self>,
        lookup: &Lookup,
    ) -> impl Future<Output = Searched> + use<> {
        let mut waiting = self.waiting();
        waiting.retain(|_, search| search.upgrade().is_some());
        if let Some(search) = waiting.get(lookup).and_then(WeakShared::upgrade) {
            return search;
        }
        let search = Arc::clone(self)
            .take_a_turn(lookup.clone())
            .boxed()
            .shared();
        if let Some(weak) = search.downgrade() {
            waiting.insert(lookup.clone(), weak);
        }
        search
    }

    async fn take_a_turn(self: Arc<Self>, lookup: Lookup) -> Searched {
        sleep(GATHERING).await;
        let _turn = self.turns.acquire().await;
        self.waiting().remove(&lookup);
        let memory = self.memory.share();
        let found = match lookup.topic {
            Topic::Listed { .. } => self.list_one_kind(&lookup, &memory).await,
            _ => self.search(&lookup, &memory).await,
        };
        match found {
            Ok(document) => (document.into(), memory.into()),
            Err(error) => {
                let cause = format!("{error}: {}", error.root_cause());
                (Found::Unknown(cause), self.memory.share().into())
            }
        }
    }

    async fn catalog(&self) -> Result<Arc<Catalog>> {
        let needed = Instant::now();
        let discovered = &mut *self.discovered.lock().await;
        if discovered.asked.is_none_or(|asked| asked < needed) {
            let asked = Instant::now();
            let polled = discovered.discovery.poll().await;
            if let Some(catalog) = polled.context("cannot discover the cluster's resources")? {
                discovered.catalog = catalog.into();
            }
            discovered.asked = Some(asked);
        }
        Ok(Arc::clone(&discovered.catalog))
    }

    /// Nothing where every kind is to be tried.
    async fn permissions(&self, namespace: Option<&str>) -> Result<Option<Vec<ResourceRule>>> {
        if !self.asks_for_permission {
            return Ok(None);
        }
        let Some(namespace) = namespace else {
            return Ok(None);
        };
        let question = serde_json::from_value(json!({"spec": {"namespace": namespace}}))?;
        let review = Api::<SelfSubjectRulesReview>::all(self.client.clone())
            .create(&PostParams::default(), &question)
            .await
            .context("cannot ask what Tenure may list")?;
        Ok(review.status.map(|status| status.resource_rules))
    }

    async fn search(&self, lookup: &Lookup, memory: &MemoryShare) -> Result<Document<'static>> {
        let namespace = Some(&*lookup.namespace).filter(|name| !name.is_empty());
        let (catalog, rules) = futures::try_join!(self.catalog(), self.permissions(namespace))?;
        let rules = rules.as_deref();
        // `view` covers ConfigMaps. Without that role Tenure would see nothing, and take every
        // namespace for empty.
        let is_blind = namespace.is_some()
            && catalog
                .resolve("configmaps")
                .is_some_and(|served| !may_list(served, lookup, rules));
        ensure!(
            !is_blind,
            "its ServiceAccount lacks the role view; \
             install the manifests again, and run tenure doctor"
        );
        let (listable, mut forbidden): (Vec<_>, Vec<_>) = catalog
            .preferred()
            .filter(|served| is_inside(served, lookup))
            .partition(|served| may_list(served, lookup, rules));

        let mut contents = ContentsJson::new();
        let lists: Vec<_> = listable
            .iter()
            .map(|served| list(served, served.objects(&self.client, namespace), memory).boxed())
            .collect();
        let mut lists = futures::stream::iter(lists).buffered(LISTS_AT_ONCE);
        for served in listable.iter().copied() {
            let Some(pages) = lists.try_next().await?.flatten() else {
                forbidden.push(served);
                continue;
            };
            for page in pages {
                contents.add_list(served, &page);
            }
        }

        let mut unlisted = outages(&catalog, lookup);
        for Served { resource, .. } in &forbidden {
            unlisted.push(json!({"group": resource.group, "resource": resource.plural}));
        }

        let mut unreadable = forbidden;
        unreadable.extend(
            catalog
                .last_known()
                .filter(|served| is_inside(served, lookup)),
        );
        let inventoried = self
            .in_inventories(&catalog, &unreadable, namespace, memory)
            .await?;
        for (served, items) in inventoried {
            let list = format!(r#"{{"items":[{}]}}"#, items.join(","));
            contents.add_list(served, &list);
        }
        contents.finish(unlisted)
    }

    async fn list_one_kind(
        &self,
        lookup: &Lookup,
        memory: &MemoryShare,
    ) -> Result<Document<'static>> {
        let Lookup {
            group,
            resource: kind,
            namespace,
            name,
            ..
        } = lookup;
        let mut catalog = Arc::clone(&self.discovered.lock().await.catalog);
        if catalog.in_any_version(group, kind).is_none() {
            catalog = self.catalog().await?;
        }
        let mut contents = ContentsJson::new();
        let Some(served) = catalog.in_any_version(group, kind) else {
            return contents.finish(Vec::new());
        };
        if served.is_namespaced && !is_dns_label(namespace) {
            return contents.finish(Vec::new());
        }
        let mut objects = served.objects(&self.client, Some(namespace));
        if !name.is_empty() && is_path_segment(name) {
            objects = objects.named(name);
        }
        if may_list(served, lookup, None)
            && let Some(pages) = list(served, objects, memory).await?
        {
            for page in pages {
                contents.add_list(served, &page);
            }
            return contents.finish(Vec::new());
        }
        contents.finish(vec![json!({
            "group": group,
            "resource": served.resource.plural,
            "namespace": served.is_namespaced.then_some(namespace),
        })])
    }

    /// For [`Topic::Unmarked`].
    pub(crate) async fn unmarked(&self, tool: &str) -> Result<Document<'static>> {
        let catalog = self.catalog().await?;
        let mut inventories = self.inventories.all(&catalog, Some(tool)).await?;
        // Of several that list one object, the last counts.
        inventories
            .sort_by(|a, b| (a.is_surely_here, &b.instance).cmp(&(b.is_surely_here, &a.instance)));
        let mut instances = BTreeMap::new();
        for inventory in &inventories {
            for object in &inventory.unmarked {
                instances.insert(object, &inventory.instance);
            }
        }
        Ok(Document::of(&json!(instances))?)
    }

    /// The objects of `kinds` that some source lists, each as JSON.
    async fn in_inventories<'k>(
        &self,
        catalog: &Catalog,
        kinds: &[&'k Served],
        namespace: Option<&str>,
        memory: &MemoryShare,
    ) -> Result<Vec<(&'k Served, Vec<String>)>> {
        if kinds.is_empty() {
            return Ok(Vec::new());
        }
        let mut found = BTreeMap::new();
        for &served in kinds {
            let group_kind = (&*served.resource.group, &*served.resource.kind);
            found.insert(group_kind, (served, Vec::new()));
        }
        let inventories = self
            .inventories
            .all(catalog, None)
            .await
            .context("cannot read the sources' inventories")?;
        for inventory in &inventories {
            for [group, kind, namespace, name] in inventory.objects(namespace) {
                let Some((served, items)) = found.get_mut(&(group, kind)) else {
                    continue;
                };
                let namespace = if served.is_namespaced { namespace } else { "" };
                let item = json!({
                    "metadata": {"namespace": namespace, "name": name},
                    "listedBy": {"tool": inventory.tool.name, "instance": inventory.instance},
                });
                let item = item.to_string();
                memory.take(item.len())?;
                items.push(item);
            }
        }
        Ok(found
            .into_values()
            .filter(|(_, items)| !items.is_empty())
            .collect())
    }
}

/// The pages of metadata that are not empty. Nothing if this kind may not be listed.
async fn list(
    served: &Served,
    objects: Collection,
    memory: &MemoryShare,
) -> Result<Option<Vec<String>>> {
    let objects = objects.only_metadata();
    let mut pages = objects.pages();
    let mut texts = Vec::new();
    loop {
        match pages.next_within(memory).await {
            Ok(Some(page)) if page.root().get("items").has_children() => {
                texts.push(page.into_text());
            }
            Ok(Some(_)) => {}
            Ok(None) => return Ok(Some(texts)),
            // Its CRD has just gone.
            Err(error) if has_code(&error, 404) => return Ok(Some(texts)),
            Err(error) if has_code(&error, 403) => return Ok(None),
            Err(error) => {
                return Err(error).with_context(|| format!("cannot list {}", served.name()));
            }
        }
    }
}

fn is_inside(served: &Served, lookup: &Lookup) -> bool {
    let target = served.target();
    let is_wanted = if lookup.namespace.is_empty() {
        target.is(&lookup.group, &lookup.resource)
    } else {
        served.is_namespaced
    };
    // An API that takes no writes, such as the metrics', stores nothing.
    is_wanted && served.is_listable && served.is_writable && !target.is_never_guarded("")
}

/// What could be inside, and is not served just now. That does not make it empty.
fn outages(catalog: &Catalog, lookup: &Lookup) -> Vec<Value> {
    if !lookup.namespace.is_empty() {
        return outages_in_a_namespace(catalog, lookup);
    }
    if catalog.preferred().any(|served| is_inside(served, lookup)) {
        return Vec::new();
    }
    let cause = "no version of its resource is served";
    vec![outage(&lookup.group, &lookup.resource, cause)]
}

fn outages_in_a_namespace(catalog: &Catalog, lookup: &Lookup) -> Vec<Value> {
    let mut outages = Vec::new();
    for version in &catalog.unavailable {
        let group = version.split('/').next().unwrap_or_default();
        let cause = format!("the API {version} is down");
        let known: Vec<_> = catalog
            .last_known()
            .filter(|served| served.resource.api_version == *version)
            .collect();
        // The metrics' APIs store nothing. If they have never answered, only their name says so.
        if known.is_empty() && !group.ends_with("metrics.k8s.io") {
            outages.push(outage(group, "", &cause));
        }
        for served in known {
            let resource = &served.resource;
            if is_inside(served, lookup) && catalog.in_any_version(group, &resource.kind).is_none()
            {
                outages.push(outage(group, &resource.plural, &cause));
            }
        }
    }
    outages
}

fn outage(group: &str, resource: &str, cause: &str) -> Value {
    json!({"group": group, "resource": resource, "outage": cause})
}

/// Without `rules`, every kind is tried.
fn may_list(served: &Served, lookup: &Lookup, rules: Option<&[ResourceRule]>) -> bool {
    let with_secrets = matches!(
        lookup.topic,
        Topic::Contents { with_secrets: true } | Topic::Listed { with_secrets: true }
    );
    if !with_secrets && served.name() == "secrets" {
        return false;
    }
    rules.is_none_or(|rules| rules.iter().any(|rule| lets_list(rule, served)))
}

fn lets_list(rule: &ResourceRule, served: &Served) -> bool {
    let groups = rule.api_groups.as_deref().unwrap_or_default();
    let resources = rule.resources.as_deref().unwrap_or_default();
    covers(&rule.verbs, "list")
        && covers(groups, &served.resource.group)
        && covers(resources, &served.resource.plural)
        && rule.resource_names.as_ref().is_none_or(Vec::is_empty)
}

fn covers(allowed: &[String], wanted: &str) -> bool {
    allowed.iter().any(|name| name == wanted || name == "*")
}

/// `{"lists": [..], "unlisted": [..]}`, built as text so that no page has to be decoded.
struct ContentsJson(String);

impl ContentsJson {
    fn new() -> Self {
        Self(r#"{"lists":["#.to_owned())
    }

    fn add_list(&mut self, served: &Served, list: &str) {
        let head = json!({
            "apiVersion": served.resource.api_version,
            "kind": served.resource.kind,
            "resource": served.resource.plural,
        });
        let head = head.to_string();
        self.0
            .extend([head.trim_end_matches('}'), r#","list":"#, list, "},"]);
    }

    fn finish(self, unlisted: Vec<Value>) -> Result<Document<'static>> {
        let Self(mut text) = self;
        text.truncate(text.trim_end_matches(',').len());
        text.extend([r#"],"unlisted":"#, &Value::from(unlisted).to_string(), "}"]);
        Document::parse(text).context("there is too much to check")
    }
}
