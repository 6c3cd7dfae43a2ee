//! A cluster in memory: it stores the writes that are admitted, keeps the ledger, and answers lookups.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use super::admission::{Admission, Played, settled};
use super::stored::{Change, Stored, Writer};
use super::{Labels, Policies, id_of};
use crate::json::Document;
use crate::ownership::config_sync::ObjectId;
use crate::verdict::{Amendment, Context, Found, Ledger, LookedUp, Lookup, Needs, Note, Topic};

/// A guess, for where no API server says.
pub(crate) fn usual_plural(group: &str, kind: &str) -> String {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "", kind)).plural
}

#[derive(Default)]
pub(crate) struct FakeCluster {
    pub(crate) objects: BTreeMap<ObjectId, Stored>,
    /// Whether these are all the objects that there are. If not, nothing is known about others.
    pub(crate) is_complete: bool,
    /// By kind, where the usual one is wrong.
    pub(crate) plurals: BTreeMap<String, String>,
    /// For a namespace that is not among the objects.
    pub(crate) namespace_labels: Labels,
    notes: BTreeMap<String, Note>,
}

impl FakeCluster {
    pub(crate) fn add(&mut self, object: &Value) -> Result<()> {
        let mut stored = Stored::of(object)?;
        if object.pointer("/metadata/uid").is_none() {
            json_patch::merge(
                &mut stored.content,
                &json!({"metadata": {"uid": format!("given-{}", self.objects.len())}}),
            );
        }
        self.objects.insert(id_of(object), stored);
        Ok(())
    }

    pub(crate) fn get(&self, id: &ObjectId) -> Stored {
        self.objects.get(id).cloned().unwrap_or_default()
    }

    pub(crate) fn ledger(&self) -> Ledger {
        Ledger::of(self.notes.values().cloned())
    }

    pub(crate) fn plural(&self, id: &ObjectId) -> String {
        self.plurals
            .get(&id.kind)
            .cloned()
            .unwrap_or_else(|| usual_plural(&id.group, &id.kind))
    }

    fn cluster_scoped(&self, kind: &str, name: &str) -> Option<&Value> {
        self.objects
            .iter()
            .find(|(id, _)| id.kind == kind && id.name == name)
            .map(|(_, stored)| &stored.content)
    }

    /// The field behind an object's `/scale`.
    pub(crate) fn replicas_field(&self, id: &ObjectId) -> String {
        let definition = self.cluster_scoped(
            "CustomResourceDefinition",
            &format!("{}.{}", self.plural(id), id.group),
        );
        let field = definition
            .and_then(|crd| crd.pointer("/spec/versions/0/subresources/scale/specReplicasPath"));
        field
            .and_then(Value::as_str)
            .unwrap_or(".spec.replicas")
            .to_owned()
    }

    fn labels_of(&self, namespace: &str) -> Result<Labels> {
        let own = self
            .cluster_scoped("Namespace", namespace)
            .and_then(|found| found.pointer("/metadata/labels"));
        let mut labels = own
            .cloned()
            .map_or(Ok(self.namespace_labels.clone()), serde_json::from_value)?;
        labels.insert(
            "kubernetes.io/metadata.name".to_owned(),
            namespace.to_owned(),
        );
        Ok(labels)
    }

    fn look_up(&self, lookup: &Lookup) -> Result<Found> {
        let is_any_or = |wanted: &str, found: &str| wanted.is_empty() || wanted == found;
        if matches!(lookup.topic, Topic::Contents { .. }) {
            let is_inside = |id: &ObjectId| {
                is_any_or(&lookup.namespace, &id.namespace)
                    && (lookup.resource.is_empty()
                        || (id.group == lookup.group && self.plural(id) == lookup.resource))
            };
            let lists = self.objects.iter().filter(|(id, _)| is_inside(id)).map(|(id, stored)| {
                let version = stored.content.get("apiVersion");
                json!({"apiVersion": version, "kind": id.kind, "resource": self.plural(id), "list": {"items": [stored.to_json()]}})
            });
            return Ok(Document::of(&json!({"lists": lists.collect::<Value>()}))?.into());
        }
        let matching = self.objects.iter().filter(|(id, _)| {
            id.group == lookup.group
                && self.plural(id) == lookup.resource
                && is_any_or(&lookup.namespace, &id.namespace)
                && is_any_or(&lookup.name, &id.name)
        });
        let items: Vec<_> = matching.map(|(_, stored)| stored.to_json()).collect();
        let is_list = lookup.topic == Topic::Source || lookup.name.is_empty();
        Ok(match items.first() {
            _ if is_list && !self.is_complete => {
                Found::Unknown("the case has no `cluster`".to_owned())
            }
            _ if is_list => Document::of(&json!({"items": items}))?.into(),
            Some(object) => Document::of(object)?.into(),
            None => Found::Missing,
        })
    }

    /// Runs `ask` until it has all that it looks up.
    pub(crate) fn settle<T>(&self, mut ask: impl FnMut(&LookedUp) -> Needs<T>) -> Result<T> {
        let mut looked_up = LookedUp::default();
        loop {
            let wanted = match ask(&looked_up) {
                Ok(result) => return Ok(result),
                Err(wanted) => wanted,
            };
            for lookup in wanted {
                let found = self.look_up(&lookup)?;
                looked_up.add(lookup, found);
            }
        }
    }

    /// Has a write judged, and keeps what it leaves behind. A refusal can leave a note in the ledger too.
    pub(crate) fn submit<'p>(
        &mut self,
        policies: &'p Policies,
        id: &ObjectId,
        change: Change<'_>,
        writer: &Writer,
        now: Timestamp,
    ) -> Result<Played<'p>> {
        let (own, old, resource) = (
            policies.own.iter().collect::<Vec<_>>(),
            self.get(id),
            self.plural(id),
        );
        let (ledger, labels) = (self.ledger(), self.labels_of(&id.namespace)?);
        let mut exceptions = policies.own.exceptions.clone();
        let stored = self
            .objects
            .iter()
            .filter(|(id, _)| id.group == "tenure.dev" && id.kind == "OwnershipException");
        exceptions.add_valid(stored.map(|(_, stored)| stored.content.clone()));
        let played = self.settle(|looked_up| {
            let alone = Context::new(now, &policies.own_namespace, looked_up);
            let context = Context {
                ledger: &ledger,
                exceptions: &exceptions,
                namespace_labels: Some(&labels),
                ..alone
            };
            settled(
                Admission {
                    policies: &own,
                    context,
                    resource: &resource,
                }
                .play(&old, change, writer),
            )
        })??;
        for amendment in &played.amendments {
            match amendment {
                Amendment::Add(note) => self
                    .notes
                    .insert(note.key(), note.after(self.notes.get(&note.key()))),
                Amendment::Remove(note) => self.notes.remove(&note.key()),
            };
        }
        self.objects.insert(id.clone(), played.object.clone());
        let is_emptied = |other: &ObjectId| {
            id.kind == "Namespace" && other.namespace == id.name && !played.object.exists()
        };
        self.objects
            .retain(|other, stored| stored.exists() && !is_emptied(other));
        Ok(played)
    }
}
