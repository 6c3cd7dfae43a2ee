//! What the commands that reach a cluster share: kubectl's flags, its spellings, and the policies.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use jiff::SignedDuration;
use k8s_openapi::api::core::v1;
use kube::api::{DynamicObject, GetParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::{Value, json};

use super::authenticated;
use super::output::{explain, note};
use super::wording::listed;
use crate::files;
use crate::install::locate;
use crate::json::Document;
use crate::k8s::catalog::{Catalog, Served};
use crate::k8s::collection::{Collection, as_value};
use crate::k8s::deadline::with_deadline;
use crate::k8s::{connect, has_code};
use crate::ownership::{Policy, PolicySet};
use crate::policy::{OwnershipPolicy, User};
use crate::simulator::{DEFAULT_NAMESPACE, Policies};
use crate::state::lookups::Lookups;
use crate::state::namespaces::Namespace;
use crate::state::{exceptions, ledger};
use crate::verdict::{LookedUp, Needs};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct KubeFlags {
    /// The kubeconfig file [default: as for kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    pub(crate) context: Option<String>,
    /// The namespace
    #[arg(short, long, value_name = "NS")]
    pub(crate) namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub(crate) all_namespaces: bool,
    /// Impersonate this user
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// Impersonate this group; may be repeated
    #[arg(long = "as-group", value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
    /// How long to wait for each answer of the API server; 0s for no limit
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = super::arguments::duration)]
    request_timeout: SignedDuration,
}

impl KubeFlags {
    pub(crate) fn of_context(
        kubeconfig: Option<PathBuf>,
        context: Option<String>,
        timeout: SignedDuration,
    ) -> Self {
        Self {
            kubeconfig,
            context,
            namespace: None,
            all_namespaces: false,
            user: None,
            groups: Vec::new(),
            request_timeout: timeout,
        }
    }

    /// Whether the user asked for a particular cluster.
    pub(crate) fn is_explicit(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    /// The user of `--as`, in the groups that the API server would put them in.
    pub(crate) fn impersonated(&self) -> Option<User<'static>> {
        let mut user = authenticated(self.user.as_ref()?, &self.groups);
        // Impersonation gives a service account its own groups only if no others are named.
        if !self.groups.is_empty() {
            user.groups.retain(|group| {
                !group.starts_with("system:serviceaccounts")
                    || self.groups.iter().any(|own| own == group)
            });
        }
        Some(user)
    }

    pub(crate) fn impersonating(&self, user: String) -> Self {
        Self {
            user: Some(user),
            ..self.without_impersonation()
        }
    }

    pub(crate) fn without_impersonation(&self) -> Self {
        Self {
            user: None,
            groups: Vec::new(),
            ..self.clone()
        }
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => match Config::from_kubeconfig(&options).await {
                Ok(config) => config,
                Err(error) => Config::incluster()
                    .map_err(|_| anyhow!(error))
                    .context("no cluster is configured; pass --kubeconfig or set KUBECONFIG")?,
            },
        };
        config.connect_timeout = Some(Duration::from_secs(10));
        // kube's own retries outlast any deadline, which then hides what the server said.
        config.default_retry = false;
        if self.user.is_some() {
            config.auth_info.impersonate.clone_from(&self.user);
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        // This runs the kubeconfig's credential plugin, for which the other clusters of a fleet
        // should not wait.
        let client = tokio::task::spawn_blocking(|| connect(config)).await??;
        let limit = self.request_timeout.unsigned_abs();
        let limit = if limit.is_zero() {
            Duration::MAX
        } else {
            limit
        };
        Ok(with_deadline(client, limit))
    }

    pub(crate) async fn cluster(&self) -> Result<Cluster> {
        Ok(Cluster {
            is_everywhere: self.all_namespaces,
            ..Cluster::discover(self.client().await?).await?
        })
    }
}

/// The namespace that Tenure runs in.
pub(crate) async fn own_namespace(client: &Client) -> String {
    locate::namespace(client)
        .await
        .unwrap_or_else(|| DEFAULT_NAMESPACE.to_owned())
}

pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) catalog: Catalog,
    lookups: Lookups,
    /// The resources that a verdict asked for in vain.
    unanswered: RefCell<BTreeSet<String>>,
    is_everywhere: bool,
}

/// What `TYPE/NAME...` or `TYPE NAME...` name, as in kubectl.
pub(crate) fn types_and_names(words: &[String]) -> Result<Vec<(&str, &str)>> {
    const USAGE: &str = "name an object as TYPE/NAME, such as deploy/web";
    let mut pairs = Vec::new();
    if let [kinds, names @ ..] = words
        && !kinds.contains('/')
    {
        for kind in kinds.split(',') {
            pairs.extend(names.iter().map(|name| (kind, name.as_str())));
        }
    } else {
        for word in words {
            pairs.push(word.split_once('/').context(USAGE)?);
        }
    }
    ensure!(!pairs.is_empty(), USAGE);
    Ok(pairs)
}

impl Cluster {
    pub(crate) async fn discover(client: Client) -> Result<Self> {
        let lookups = Lookups::for_a_command(client.clone());
        let catalog = Catalog::discover(&client).await?;
        Ok(Self {
            client,
            catalog,
            lookups,
            unanswered: RefCell::default(),
            is_everywhere: false,
        })
    }

    /// Runs `ask` until it has all that it looks up, as the server does, and warns once of what cannot be read.
    pub(crate) async fn settle<T>(&self, mut ask: impl FnMut(&LookedUp) -> Needs<T>) -> T {
        self.lookups
            .settle(|looked_up: &LookedUp| {
                self.warn_of_unanswered(looked_up);
                ask(looked_up)
            })
            .await
    }

    fn warn_of_unanswered(&self, looked_up: &LookedUp) {
        for resource in looked_up.unanswered() {
            let is_new = self.unanswered.borrow_mut().insert(resource.to_owned());
            if is_new {
                note(format!(
                    "warning: {resource} could not be read, \
                     so the webhook may know more than this shows"
                ));
            }
        }
    }

    pub(crate) fn resolve(&self, spelling: &str) -> Result<&Served> {
        if let Some(served) = self.catalog.resolve(spelling) {
            return Ok(served);
        }
        let unavailable = self.catalog.unavailable.iter();
        let down = listed(unavailable.filter(|version| could_serve(version, spelling)));
        ensure!(
            !down.is_empty(),
            "the cluster has no resource type {spelling:?}; see `kubectl api-resources`"
        );
        bail!(
            "the type {spelling:?} may be in an API that does not answer: {down}; \
             see `kubectl get apiservices`"
        )
    }

    /// Calls `visit` with the type and metadata of each object, a page at a time.
    pub(crate) async fn for_each(
        &self,
        served: &Served,
        namespace: Option<&str>,
        label_selector: Option<String>,
        mut visit: impl AsyncFnMut(Value) -> Result<()>,
    ) -> Result<()> {
        let objects = served
            .objects(&self.client, namespace)
            .with_labels(label_selector)
            .only_metadata();
        let mut pages = objects.pages();
        while let Some(page) = pages.next().await? {
            for item in page.root().get("items").items().filter_map(as_value) {
                visit(served.typed(&item)).await?;
            }
        }
        Ok(())
    }

    /// The whole object, or nothing if it does not exist.
    pub(crate) async fn get(
        &self,
        served: &Served,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>> {
        let path =
            kube::core::Request::new(served.api(&self.client, Some(namespace)).resource_url());
        let request = path.get(name, &GetParams::default())?;
        match self.client.request::<Value>(request).await {
            Err(error) if has_code(&error, 404) => Ok(None),
            found => Ok(Some(served.typed(&found?))),
        }
    }

    /// Where to look for objects: one namespace, or all.
    pub(crate) fn namespace(&self) -> Option<&str> {
        (!self.is_everywhere).then(|| self.client.default_namespace())
    }

    /// The resources that lists such as `deploy,cm` and categories such as `all` name, each once.
    pub(crate) fn resolve_all(&self, words: &[String]) -> Result<Vec<&Served>> {
        let mut resources: Vec<&Served> = Vec::new();
        for spelling in words.iter().flat_map(|word| word.split(',')) {
            let category: Vec<_> = self
                .catalog
                .preferred()
                .filter(|served| served.categories.iter().any(|name| name == spelling))
                .collect();
            match self.resolve(spelling) {
                Err(_) if !category.is_empty() => resources.extend(category),
                resolved => resources.push(resolved?),
            }
        }
        let mut seen = BTreeSet::new();
        resources.retain(|served| seen.insert(served.name()));
        Ok(resources)
    }

    /// Every resource that can be listed and that a policy could guard.
    pub(crate) fn guardable(
        &self,
        only_namespaced: bool,
        policies: &Policies,
    ) -> impl Iterator<Item = &Served> {
        self.catalog.preferred().filter(move |served| {
            served.is_listable
                && (served.is_namespaced || !only_namespaced)
                && !served.target().is_never_guarded(&policies.own_namespace)
        })
    }

    /// The objects that `words` name, each with the plural of its kind.
    pub(crate) async fn named(&self, words: &[String]) -> Result<Vec<(String, Value)>> {
        let mut found = Vec::new();
        for (kind, name) in types_and_names(words)? {
            let served = self.resolve(kind)?;
            let objects = self.objects_called(served, name).await?;
            if objects.is_empty() {
                let place = match self.namespace() {
                    _ if !served.is_namespaced => String::new(),
                    Some(namespace) => format!(" in namespace {namespace}"),
                    None => " in any namespace".to_owned(),
                };
                bail!("{}/{name} was not found{place}", served.name());
            }
            for object in objects {
                found.push((served.resource.plural.clone(), object));
            }
        }
        Ok(found)
    }

    async fn objects_called(&self, served: &Served, name: &str) -> Result<Vec<Value>> {
        if let Some(namespace) = self.namespace() {
            let object = self.get(served, namespace, name).await?;
            return Ok(Vec::from_iter(object));
        }
        let everywhere = served.objects(&self.client, None).named(name);
        let objects = everywhere
            .list(|object| Some(served.typed(&as_value(object)?)))
            .await?;
        Ok(objects)
    }

    /// Every namespace, or the current one if only that may be read.
    async fn namespaces(&self) -> Result<Vec<Namespace>, (Vec<Namespace>, kube::Error)> {
        let collection = Collection::of::<v1::Namespace>(&self.client, None).only_metadata();
        let error = match collection.list(|one| Some(Namespace::read(one))).await {
            Ok(namespaces) => return Ok(namespaces),
            Err(error) => error,
        };
        let api = Api::<v1::Namespace>::all(self.client.clone());
        let current = api.get_metadata(self.client.default_namespace()).await.ok();
        let current = current.and_then(|metadata| Document::of(&json!(metadata)).ok());
        let known = current.map(|document| Namespace::read(document.root()));
        Err((Vec::from_iter(known), error))
    }

    async fn add_namespaces(&self, policies: &mut Policies) {
        let selects = policies.own.iter().any(Policy::selects_namespaces);
        if !selects && !policies.own.iter().any(Policy::guards_deletions) {
            return;
        }
        let namespaces = self.namespaces().await.unwrap_or_else(|(known, error)| {
            if selects {
                let cause = explain(&error.into());
                note(format!(
                    "warning: not all namespace selectors can be checked: {cause}"
                ));
            }
            known
        });
        for namespace in namespaces {
            if namespace.is_deletable {
                policies.deletable_namespaces.insert(namespace.name.clone());
            }
            policies.namespaces.insert(namespace.name, namespace.labels);
        }
    }

    /// What could not be read for a verdict so far.
    pub(crate) fn unanswered(&self) -> Vec<String> {
        self.unanswered.borrow().iter().cloned().collect()
    }
}

/// Whether the type that `spelling` names could be in this API. One that names no group could be in any.
fn could_serve(api_version: &str, spelling: &str) -> bool {
    let group = api_version.split('/').next().unwrap_or_default();
    !spelling.contains('.') || spelling.to_lowercase().ends_with(&format!(".{group}"))
}

#[derive(Args, Debug, Default)]
pub(crate) struct PolicyFlag {
    /// A policy file or folder; may be repeated [default: the cluster's policies, else the presets]
    #[arg(long, value_name = "PATH")]
    policy: Vec<PathBuf>,
}

impl PolicyFlag {
    pub(crate) async fn load(&self, cluster: Option<&Cluster>) -> Result<Policies> {
        let mut policies = self.read(cluster).await?;
        let Some(cluster) = cluster else {
            return Ok(policies);
        };
        policies.own_namespace = own_namespace(&cluster.client).await;
        policies.ledger = ledger::read(&cluster.client, &policies.own_namespace)
            .await
            .unwrap_or_default();
        let delegates = policies.own.iter().any(|policy| policy.delegated.is_some());
        if delegates && policies.own.exceptions.all().next().is_none() {
            match exceptions::list(&cluster.client).await {
                Ok(objects) => policies.own.exceptions.add_valid(objects),
                Err(error) => {
                    let cause = explain(&error.into());
                    note(format!(
                        "warning: teams' exceptions may allow more: {cause}"
                    ));
                }
            }
        }
        cluster.add_namespaces(&mut policies).await;
        cluster.lookups.set_policies(Arc::new(policies.own.clone()));
        if let Some(cause) = policies.unknown {
            note(format!(
                "warning: {cause}, so the presets are used; pass --policy to use others"
            ));
        }
        Ok(policies)
    }

    /// The policies alone: those of the flag, or else the cluster's.
    async fn read(&self, cluster: Option<&Cluster>) -> Result<Policies> {
        if !self.policy.is_empty() {
            let given = files::policies(&files::read(&self.policy)?)?;
            return Ok(Policies::new(given)?);
        }
        let Some(cluster) = cluster else {
            return unknown_policies("no cluster was reached");
        };
        match cluster_policies(&cluster.client).await? {
            Some(stored) => Ok(Policies::new(stored)?),
            None => unknown_policies("you may not list the cluster's policies"),
        }
    }
}

fn unknown_policies(cause: &'static str) -> Result<Policies> {
    Ok(Policies {
        unknown: Some(cause),
        ..Policies::new(PolicySet::default())?
    })
}

/// Nothing if the user may not list them.
async fn cluster_policies(client: &Client) -> Result<Option<PolicySet>> {
    let collection = Collection::of::<OwnershipPolicy>(client, None);
    let objects = match collection.list_if_served().await {
        Err(error) if has_code(&error, 403) => return Ok(None),
        listed => listed
            .context("cannot list the cluster's policies")?
            .unwrap_or_default(),
    };
    let policies = objects.iter().filter_map(valid_version).map(Arc::new);
    Ok(Some(PolicySet::of(policies)))
}

/// The policy as it stands, or else, with a warning, its last valid version.
fn valid_version(object: &DynamicObject) -> Option<Policy> {
    let problem = match Policy::from_document(json!(object)) {
        Ok(policy) => return Some(policy),
        Err(problem) => problem,
    };
    let earlier = Policy::last_valid(json!(object));
    let consequence = if earlier.is_some() {
        ", so its last valid version counts"
    } else {
        " and left out"
    };
    note(format!(
        "warning: policy {} is invalid{consequence}: {problem}",
        object.name_any()
    ));
    earlier
}
