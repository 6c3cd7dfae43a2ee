//! A cluster in memory: it stores the writes that are admitted, keeps the ledger, and answers
//! lookups.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use super::admission::{Admission, Played, settled};
use super::stored::{Requester, SimulatedWrite, StoredObject};
use super::{Labels, Policies, id_of};
use crate::json::Document;
use crate::ownership::config_sync::ObjectId;
use crate::ownership::{Object, Tool, inventory};
use crate::verdict::{Amendment, Context, Found, Ledger, LookedUp, Lookup, Needs, Note, Topic};

/// A guess, for where no API server says.
pub(crate) fn usual_plural(group: &str, kind: &str) -> String {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "", kind)).plural
}

/// An empty part of a lookup matches anything.
fn is_any_or(wanted: &str, found: &str) -> bool {
    wanted.is_empty() || wanted == found
}

#[derive(Default)]
pub(crate) struct FakeCluster {
    pub(crate) objects: BTreeMap<ObjectId, StoredObject>,
    /// Whether these are all the objects that there are. If not, nothing is known about others.
    pub(crate) is_complete: bool,
    /// By kind, where the usual one is wrong.
    pub(crate) plurals: BTreeMap<String, String>,
    /// For a namespace that is not among the objects.
    pub(crate) namespace_labels: Labels,
    /// For the objects that their tool does not mark, where no source is given: the instance that
    /// lists each `KIND/NAME`.
    pub(crate) listers: BTreeMap<String, String>,
    notes: BTreeMap<String, Note>,
}

impl FakeCluster {
    pub(crate) fn add(&mut self, object: &Value) -> Result<()> {
        let mut stored = StoredObject::of(object)?;
        if object.pointer("/metadata/uid").is_none() {
            let uid = format!("given-{}", self.objects.len());
            json_patch::merge(&mut stored.content, &json!({"metadata": {"uid": uid}}));
        }
        self.objects.insert(id_of(object), stored);
        Ok(())
    }

    pub(crate) fn get(&self, id: &ObjectId) -> StoredObject {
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
        let crd_name = format!("{}.{}", self.plural(id), id.group);
        let definition = self.cluster_scoped("CustomResourceDefinition", &crd_name);
        let field = definition
            .and_then(|crd| crd.pointer("/spec/versions/0/subresources/scale/specReplicasPath"));
        field
            .and_then(Value::as_str)
            .unwrap_or(".spec.replicas")
            .to_owned()
    }

    fn is_deletable(&self, namespace: &str) -> bool {
        let stored = self.cluster_scoped("Namespace", namespace);
        let document = stored.and_then(|stored| Document::of(stored).ok());
        document.is_some_and(|document| Object::new(document.root()).is_marked_deletable())
    }

    fn labels_of(&self, namespace: &str) -> Result<Labels> {
        let own = self
            .cluster_scoped("Namespace", namespace)
            .and_then(|found| found.pointer("/metadata/labels"));
        let mut labels = match own {
            Some(labels) => serde_json::from_value(labels.clone())?,
            None => self.namespace_labels.clone(),
        };
        labels.insert(
            "kubernetes.io/metadata.name".to_owned(),
            namespace.to_owned(),
        );
        Ok(labels)
    }

    fn is_among_the_contents(&self, id: &ObjectId, lookup: &Lookup) -> bool {
        if let Topic::Listed { .. } = lookup.topic {
            return id.group == lookup.group
                && id.kind == lookup.resource
                && is_any_or(&id.namespace, &lookup.namespace);
        }
        is_any_or(&lookup.namespace, &id.namespace)
            && (lookup.resource.is_empty()
                || (id.group == lookup.group && self.plural(id) == lookup.resource))
    }

    fn dependents(&self, lookup: &Lookup) -> Result<Found> {
        let mut items = Vec::new();
        for (id, stored) in &self.objects {
            let owners = stored.content.pointer("/metadata/ownerReferences");
            for owner in owners.and_then(Value::as_array).into_iter().flatten() {
                let uid = owner.get("uid").and_then(Value::as_str);
                if lookup.name.split(' ').any(|wanted| Some(wanted) == uid) {
                    items.push(json!({
                        "group": id.group,
                        "kind": id.kind,
                        "namespace": id.namespace,
                        "name": id.name,
                        "owner": uid,
                    }));
                }
            }
        }
        Ok(Document::of(&items.into())?.into())
    }

    fn unmarked(&self) -> Result<Found> {
        let mut instances = self.listers.clone();
        for (id, stored) in self.objects.iter().rev() {
            let Some((tool, source)) = Tool::behind(&id.group, &id.kind) else {
                continue;
            };
            let document = Document::of(&stored.content)?;
            for object in inventory::unmarked(tool, &source.inventory, document.root()) {
                let instance = inventory::instance_behind(tool, &source.is, document.root());
                instances.extend(instance.map(|instance| (object, instance)));
            }
        }
        Ok(Document::of(&json!(instances))?.into())
    }

    /// What there is in a namespace, or of one kind.
    fn contents(&self, lookup: &Lookup) -> Result<Found> {
        let mut lists = Vec::new();
        for (id, stored) in &self.objects {
            if self.is_among_the_contents(id, lookup) {
                lists.push(json!({
                    "apiVersion": stored.content.get("apiVersion"),
                    "kind": id.kind,
                    "resource": self.plural(id),
                    "list": {"items": [stored.to_json()]},
                }));
            }
        }
        Ok(Document::of(&json!({"lists": lists}))?.into())
    }

    fn look_up(&self, lookup: &Lookup) -> Result<Found> {
        match lookup.topic {
            Topic::Contents { .. } | Topic::Listed { .. } => return self.contents(lookup),
            Topic::Dependents => return self.dependents(lookup),
            Topic::Unmarked => return self.unmarked(),
            _ => {}
        }
        let matching = self.objects.iter().filter(|(id, _)| {
            id.group == lookup.group
                && self.plural(id) == lookup.resource
                && is_any_or(&lookup.namespace, &id.namespace)
                && is_any_or(&lookup.name, &id.name)
        });
        let items: Vec<_> = matching.map(|(_, stored)| stored.to_json()).collect();
        let is_list =
            matches!(lookup.topic, Topic::Source | Topic::Namespace) || lookup.name.is_empty();
        Ok(match items.first() {
            _ if is_list && !self.is_complete && lookup.topic != Topic::Namespace => {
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

    /// Has a write judged, and keeps what it leaves behind. A refusal can leave a note in the
    /// ledger too.
    pub(crate) fn submit<'p>(
        &mut self,
        policies: &'p Policies,
        id: &ObjectId,
        change: SimulatedWrite<'_>,
        writer: &Requester,
        now: Timestamp,
    ) -> Result<Played<'p>> {
        let own: Vec<_> = policies.own.iter().collect();
        let old = self.get(id);
        let resource = self.plural(id);
        let ledger = self.ledger();
        let labels = self.labels_of(&id.namespace)?;
        let is_namespace_deletable = self.is_deletable(&id.namespace);
        let mut exceptions = policies.own.exceptions.clone();
        let stored = self
            .objects
            .iter()
            .filter(|(id, _)| id.group == "tenure.dev" && id.kind == "OwnershipException");
        exceptions.add_valid(stored.map(|(_, stored)| stored.content.clone()));
        let played = self.settle(|looked_up| {
            let admission = Admission {
                policies: &own,
                context: Context {
                    ledger: &ledger,
                    exceptions: &exceptions,
                    namespace_labels: Some(&labels),
                    is_namespace_deletable,
                    ..Context::new(now, &policies.own_namespace, looked_up)
                },
                resource: &resource,
            };
            settled(admission.play(&old, change, writer))
        })??;
        for amendment in &played.amendments {
            self.amend_ledger(amendment);
        }
        self.store(id, &played.object);
        Ok(played)
    }

    fn amend_ledger(&mut self, amendment: &Amendment) {
        match amendment {
            Amendment::Add(note) => {
                let merged = note.after(self.notes.get(&note.key()));
                self.notes.insert(note.key(), merged);
            }
            Amendment::Remove(note) => {
                self.notes.remove(&note.key());
            }
        }
    }

    fn store(&mut self, id: &ObjectId, object: &StoredObject) {
        self.objects.insert(id.clone(), object.clone());
        self.objects.retain(|_, stored| stored.exists());
        if id.kind == "Namespace" && !object.exists() {
            self.objects.retain(|other, _| other.namespace != id.name);
        }
    }
}
