//! What Argo CD, Flux and Config Sync say that they hold, for the kinds that Tenure may not list.
//!
//! Reading thousands of Applications takes longer than a deletion can wait, so a replica watches
//! them.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::Client;
use kube::api::{ApiResource, GroupVersionKind};

use crate::json::Json;
use crate::k8s::catalog::Catalog;
use crate::k8s::collection::Collection;
use crate::k8s::has_code;
use crate::k8s::watch::{Watch, WatchCache};
use crate::ownership::inventory::{self, Destination};
use crate::ownership::{Identity, Inventory, Kind, Tool};

/// One source's objects.
pub(crate) struct SourceInventory {
    pub(crate) tool: &'static Tool,
    pub(crate) instance: Option<String>,
    /// By namespace, a line of `GROUP/KIND/NAME` for each. One string takes a fraction of the
    /// memory that many would.
    objects: BTreeMap<String, String>,
    /// `KIND/NAME` of those that have no marks.
    pub(crate) unmarked: Vec<String>,
    pub(crate) is_surely_here: bool,
}

impl SourceInventory {
    /// The group, kind, namespace and name of each object in `namespace`, or in any.
    pub(crate) fn objects(&self, namespace: Option<&str>) -> impl Iterator<Item = [&str; 4]> {
        let wanted = self
            .objects
            .iter()
            .filter(move |(listed, _)| namespace.is_none_or(|wanted| wanted == *listed));
        wanted.flat_map(|(namespace, lines)| {
            lines.lines().filter_map(move |line| {
                let (group, rest) = line.split_once('/')?;
                let (kind, name) = rest.split_once('/')?;
                Some([group, kind, namespace, name])
            })
        })
    }
}

#[derive(Clone, Copy)]
struct SourceKind {
    tool: &'static Tool,
    kind: &'static Kind,
    format: &'static Inventory,
}

impl SourceKind {
    fn all() -> impl Iterator<Item = Self> {
        let mut by_name = BTreeMap::new();
        for tool in Tool::all() {
            for (kind, format) in tool.inventories() {
                by_name.insert(&kind.kind, Self { tool, kind, format });
            }
        }
        by_name.into_values()
    }

    fn api_resource(self) -> ApiResource {
        let Kind {
            kind,
            group,
            version,
            resource,
        } = self.kind;
        let gvk = GroupVersionKind::gvk(group, version, kind);
        ApiResource::from_gvk_with_plural(&gvk, resource)
    }

    fn read(self, source: Json<'_>) -> Option<SourceInventory> {
        let Self { tool, kind, format } = self;
        let destination = inventory::destination(format, source);
        let unmarked = inventory::unmarked(tool, format, source);
        if destination != Destination::Here && unmarked.is_empty() {
            return None;
        }
        let mut objects: BTreeMap<_, String> = BTreeMap::new();
        for Identity {
            group,
            kind,
            namespace,
            name,
        } in inventory::surely_here(format, source)
        {
            objects
                .entry(namespace)
                .or_default()
                .extend([&group, "/", &kind, "/", &name, "\n"]);
        }
        objects.values_mut().for_each(String::shrink_to_fit);
        Some(SourceInventory {
            tool,
            instance: inventory::instance_behind(tool, kind, source),
            objects,
            unmarked,
            is_surely_here: destination == Destination::Here,
        })
    }
}

pub(crate) struct Inventories {
    client: Client,
    /// By the source's kind.
    watched: BTreeMap<&'static str, WatchCache<SourceInventory>>,
}

impl Inventories {
    pub(crate) fn unwatched(client: &Client) -> Self {
        Self {
            client: client.clone(),
            watched: BTreeMap::new(),
        }
    }

    pub(crate) fn watch(client: &Client) -> Self {
        let mut inventories = Self::unwatched(client);
        for source in SourceKind::all() {
            let collection = Collection::new(client, &source.api_resource(), None);
            let watch = Watch::new(collection, move |object| source.read(object));
            let store = watch.optional().start();
            inventories.watched.insert(&source.kind.kind, store);
        }
        inventories
    }

    /// Of one tool, or of all. A kind is listed where no watch is keeping up with it.
    pub(crate) async fn all(
        &self,
        catalog: &Catalog,
        tool: Option<&str>,
    ) -> Result<Vec<Arc<SourceInventory>>, kube::Error> {
        let mut inventories = Vec::new();
        let mut kinds: Vec<_> = SourceKind::all().collect();
        kinds.retain(|source| tool.is_none_or(|name| source.tool.name == name));
        for source in kinds {
            let Some(served) = catalog.in_any_version(&source.kind.group, &source.kind.kind) else {
                continue;
            };
            if let Some(watched) = self.watched.get(&*source.kind.kind)
                && watched.is_current()
            {
                inventories.extend(watched.all());
                continue;
            }
            let collection = Collection::new(&self.client, &served.resource, None);
            let listed = collection
                .list(|object| source.read(object).map(Arc::new))
                .await;
            match listed {
                Ok(listed) => inventories.extend(listed),
                Err(error) if has_code(&error, 404) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(inventories)
    }
}
