//! The objects that `unlock`, `lock`, `hand-over` and `release` act on.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use futures::StreamExt;
use serde_json::{Value, json};

use super::{Extent, Hold, NamedHolder};
use crate::commands::shared::PolicyCoverage;
use crate::commands::shared::input::read_manifests;
use crate::commands::shared::kube::{Cluster, types_and_names};
use crate::commands::shared::output::{note, show_progress};
use crate::json::Document;
use crate::k8s::catalog::Served;
use crate::ownership::Object;
use crate::simulator::{Policies, id_of};
use crate::verdict::with_its_lister;

#[derive(Args, Debug)]
pub(crate) struct Selection {
    /// The objects, or with -l or --holder their types
    #[arg(value_name = "TYPE/NAME", required_unless_present_any = ["holder", "filename"])]
    objects: Vec<String>,
    /// Every object of the given types with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Everything that this manager, or this instance of it, holds in the namespace, or with -A anywhere
    #[arg(long, value_name = "NAME[:INSTANCE]")]
    holder: Option<String>,
    /// The objects in these manifests: a file, a folder, or - for standard input; may be repeated
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["objects", "selector", "holder"])]
    filename: Vec<PathBuf>,
}

pub(crate) struct Chosen<'c> {
    pub(crate) served: &'c Served,
    /// Its type and metadata. Of one that was not found, only the name and namespace.
    pub(crate) object: Value,
    pub(crate) exists: bool,
    pub(crate) extent: Extent,
    /// What `--holder` has of it.
    pub(crate) hold: Option<Hold>,
}

impl Chosen<'_> {
    pub(crate) fn must_exist(&self) -> Result<()> {
        let namespace = id_of(&self.object).namespace;
        let place = if namespace.is_empty() {
            String::new()
        } else {
            format!(" in namespace {namespace}")
        };
        ensure!(self.exists, "it was not found{place}");
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Choice<'c> {
    pub(crate) objects: Vec<Chosen<'c>>,
    /// The objects and types that could not be read.
    pub(crate) unread: Vec<(String, anyhow::Error)>,
}

impl<'c> Choice<'c> {
    async fn fetch(
        &mut self,
        cluster: &Cluster,
        served: &'c Served,
        namespace: &str,
        name: &str,
        extent: Extent,
    ) {
        let api = served.api(&cluster.client, Some(namespace));
        let found = match api.get_metadata_opt(name).await {
            Ok(found) => found,
            Err(error) => {
                let name = format!("{}/{name}", served.name());
                self.unread.push((name, error.into()));
                return;
            }
        };
        let object = if let Some(found) = &found {
            served.typed(found)
        } else {
            let namespace = served.is_namespaced.then_some(namespace);
            served.typed(&json!({"metadata": {"name": name, "namespace": namespace}}))
        };
        self.objects.push(Chosen {
            served,
            object,
            exists: found.is_some(),
            extent,
            hold: None,
        });
    }
}

/// Whether some policy matches the resource.
pub(super) fn is_guarded(served: &Served, policies: &Policies) -> bool {
    let resource = &served.resource;
    let mut policies = policies.or_presets().iter();
    policies.any(|policy| policy.scope.has_resource(&resource.group, &resource.plural))
}

/// A Namespace that is named, or chosen by its labels, stands for everything in it.
fn named_extent(served: &Served) -> Extent {
    if served.target().is_namespace() {
        Extent::WholeNamespace
    } else {
        Extent::Object
    }
}

impl Selection {
    /// Whether the user cannot tell from the arguments how many objects there are.
    pub(crate) fn is_bulk(&self) -> bool {
        self.holder.is_some() || !self.filename.is_empty()
    }

    pub(crate) fn has_holder(&self) -> bool {
        self.holder.is_some()
    }

    /// What to say when nothing was chosen.
    pub(crate) fn nothing_in(&self, cluster: &Cluster) -> String {
        let place = cluster.namespace().map_or(String::new(), |namespace| {
            format!(" in namespace {namespace}")
        });
        match &self.holder {
            Some(holder) => {
                format!("{holder} holds no object{place}; `tenure scan` lists the holders")
            }
            None => format!(
                "no object matches {}{place}",
                self.selector.as_deref().unwrap_or_default()
            ),
        }
    }

    /// `given_namespace` is that of `-n`.
    pub(crate) async fn choose<'c>(
        &self,
        cluster: &'c Cluster,
        policies: &Policies,
        given_namespace: Option<&str>,
    ) -> Result<Choice<'c>> {
        if self.selector.is_some() || self.holder.is_some() {
            return self.search(cluster, policies).await;
        }
        let namespace = cluster
            .namespace()
            .context("-A goes with -l or --holder; name one namespace with -n")?;
        if self.filename.is_empty() {
            self.named(cluster, namespace).await
        } else {
            self.in_manifests(cluster, namespace, given_namespace).await
        }
    }

    async fn named<'c>(&self, cluster: &'c Cluster, namespace: &str) -> Result<Choice<'c>> {
        let mut named = Vec::new();
        for (kind, name) in types_and_names(&self.objects)? {
            named.push((cluster.resolve(kind)?, name));
        }
        let mut choice = Choice::default();
        for (served, name) in named {
            let extent = named_extent(served);
            choice.fetch(cluster, served, namespace, name, extent).await;
        }
        Ok(choice)
    }

    /// A manifest that names no namespace is for `usual_namespace`.
    async fn in_manifests<'c>(
        &self,
        cluster: &'c Cluster,
        usual_namespace: &str,
        given_namespace: Option<&str>,
    ) -> Result<Choice<'c>> {
        let manifests = read_manifests(&self.filename)?;
        let ids: BTreeSet<_> = manifests.iter().map(|(_, object)| id_of(object)).collect();
        ensure!(!ids.is_empty(), "the manifests hold no object");

        let mut choice = Choice::default();
        for id in &ids {
            let name = format!("{}/{}", id.kind, id.name);
            let Some(served) = cluster.catalog.in_any_version(&id.group, &id.kind) else {
                let error = anyhow!("the cluster does not serve this kind");
                choice.unread.push((name, error));
                continue;
            };
            let own = id.namespace.as_str();
            if let Some(given) = given_namespace
                && served.is_namespaced
                && !own.is_empty()
                && own != given
            {
                let error = anyhow!("its manifest names namespace {own}, and -n names {given}");
                choice.unread.push((name, error));
                continue;
            }
            let namespace = if own.is_empty() { usual_namespace } else { own };
            choice
                .fetch(cluster, served, namespace, &id.name, Extent::Object)
                .await;
        }
        Ok(choice)
    }

    fn check_for_a_search(&self) -> Result<()> {
        let names_an_object = self.objects.iter().any(|word| word.contains('/'));
        match &self.selector {
            Some(selector) if names_an_object || selector.trim().is_empty() => {
                bail!("-l takes types and a selector, such as: deploy,cm -l app=web")
            }
            None if names_an_object => {
                bail!("--holder takes types or nothing, such as: deploy,cm --holder argocd:shop")
            }
            _ => Ok(()),
        }
    }

    async fn search<'c>(&self, cluster: &'c Cluster, policies: &Policies) -> Result<Choice<'c>> {
        self.check_for_a_search()?;
        let holder = self
            .holder
            .as_deref()
            .map(|holder| NamedHolder::new(holder, policies))
            .transpose()?;
        let mut kinds = cluster.resolve_all(&self.objects)?;
        if kinds.is_empty() {
            kinds.extend(cluster.guardable(cluster.namespace().is_some(), policies));
            for version in &cluster.catalog.unavailable {
                note(format!(
                    "warning: skipped {version}: its API does not answer"
                ));
            }
        }
        let listing = futures::stream::iter(&kinds)
            .map(async |served| self.list(cluster, served, holder.as_ref(), policies).await);
        let mut listing = listing
            .buffered(8)
            .zip(futures::stream::iter(kinds.iter().enumerate()));
        let mut choice = Choice::default();
        while let Some((listed, (position, served))) = listing.next().await {
            show_progress(format!(
                "{} of {}: {}",
                position + 1,
                kinds.len(),
                served.name()
            ));
            let matters = !self.objects.is_empty()
                || policies.unknown.is_some()
                || is_guarded(served, policies);
            match listed {
                Ok(objects) => choice.objects.extend(objects),
                Err(error) if matters => choice.unread.push((served.name(), error)),
                Err(_) => {
                    show_progress("");
                    note(format!(
                        "warning: skipped {}, which no policy guards: it cannot be listed",
                        served.name()
                    ));
                }
            }
        }
        show_progress("");
        Ok(choice)
    }

    async fn list<'c>(
        &self,
        cluster: &Cluster,
        served: &'c Served,
        holder: Option<&NamedHolder<'_>>,
        policies: &Policies,
    ) -> Result<Vec<Chosen<'c>>> {
        let mut chosen = Vec::new();
        let visit = async |object: Value| {
            let Some(holder) = holder else {
                chosen.push(Chosen {
                    served,
                    object,
                    exists: true,
                    extent: named_extent(served),
                    hold: None,
                });
                return Ok(());
            };
            let document = Document::of(&object)?;
            let found = Object::new(document.root());
            let hold = cluster
                .settle(|looked_up| {
                    let listed = with_its_lister(&found, looked_up)?;
                    let one = listed.as_ref().unwrap_or(&found);
                    let coverage = PolicyCoverage::of(one, &served.resource.plural, policies);
                    Ok(holder.hold_on(one, &coverage))
                })
                .await;
            if hold.is_some() {
                chosen.push(Chosen {
                    served,
                    object,
                    exists: true,
                    extent: Extent::Object,
                    hold,
                });
            }
            Ok(())
        };
        cluster
            .for_each(served, cluster.namespace(), self.selector.clone(), visit)
            .await?;
        Ok(chosen)
    }
}
