//! The API server's part in a write: the new object, and who then owns each of its fields.

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::entry::StoredEntry;
use super::layout::{Difference, Layout};
use super::manifest::as_stored;
use crate::fields::text::digest;
use crate::fields::{FieldPath, FieldSet};
use crate::policy::User;

#[derive(Default)]
pub(crate) struct Requester {
    pub(crate) user: User<'static>,
    pub(crate) field_manager: String,
}

/// An apply or an update creates an object that does not exist.
#[derive(Clone, Copy)]
pub(crate) enum SimulatedWrite<'a> {
    /// A forced server-side apply. A client-side applier also removes what only its `last` manifest
    /// listed.
    Apply {
        manifest: &'a Value,
        last: Option<&'a Value>,
    },
    /// The whole new object.
    Update(&'a Value),
    /// `field` is spelt as a CRD's `specReplicasPath`.
    Scale {
        replicas: u32,
        field: &'a str,
    },
    Delete,
}

/// An object, or by default the absence of one.
#[derive(Clone, Default)]
pub(crate) struct StoredObject {
    /// Without managedFields.
    pub(crate) content: Value,
    entries: Vec<StoredEntry>,
}

fn replicas_path(field: &str) -> FieldPath {
    FieldPath::of_fields(field.split('.').skip(1))
}

impl StoredObject {
    pub(crate) fn of(object: &Value) -> Result<Self> {
        Ok(Self {
            content: as_stored(object),
            entries: StoredEntry::all_of(object).context("metadata.managedFields")?,
        })
    }

    pub(crate) fn exists(&self) -> bool {
        !self.content.is_null()
    }

    pub(crate) fn has_entries(&self) -> bool {
        !self.entries.is_empty()
    }

    pub(crate) fn to_json(&self) -> Value {
        let mut object = self.content.clone();
        if self.has_entries() {
            let entries: Value = self
                .entries
                .iter()
                .map(|entry| entry.json.clone())
                .collect();
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"managedFields": entries}}),
            );
        }
        object
    }

    fn owned(&self) -> FieldSet {
        self.entries
            .iter()
            .fold(FieldSet::default(), |owned, entry| {
                owned.union(&entry.fields)
            })
    }

    fn layout(&self, manifest: &Value) -> Layout<'_> {
        let typed = if self.exists() {
            &self.content
        } else {
            manifest
        };
        Layout::new(&self.content, self.owned(), typed)
    }

    /// `object` after `kubectl patch`. A map is merged in by this object's list keys, and a list is
    /// a JSON patch.
    pub(crate) fn patched(&self, mut object: Value, patch: &Value) -> Result<Value> {
        if patch.is_object() {
            self.layout(&object).patch(&mut object, patch);
        } else {
            let operations = serde_json::from_value::<json_patch::Patch>(patch.clone());
            let operations =
                operations.map_err(|error| anyhow!("patch is a map, or a JSON patch: {error}"))?;
            json_patch::patch(&mut object, &operations).context("patch")?;
        }
        ensure!(
            object.pointer("/metadata/managedFields").is_none(),
            "a patch cannot set managedFields here"
        );
        Ok(object)
    }

    /// The fields in which `other` differs, leaving out those that lie inside one of them.
    pub(crate) fn differs_from(&self, other: &Value) -> Vec<FieldPath> {
        let Difference { lost, written } = self
            .layout(other)
            .difference(&self.content, &as_stored(other));
        let mut paths = lost.union(&written).paths();
        paths.sort();
        paths.dedup_by(|later, earlier| earlier.covers(later));
        paths
    }

    /// The object that the API server would send to its webhooks.
    pub(crate) fn after(
        &self,
        change: SimulatedWrite<'_>,
        writer: &Requester,
        time: Timestamp,
    ) -> Result<Self> {
        let (content, listed) = match change {
            SimulatedWrite::Delete => return Ok(Self::default()),
            SimulatedWrite::Update(object) => (as_stored(object), None),
            SimulatedWrite::Scale { replicas, field } => {
                (self.with_replicas(field, json!(replicas)), None)
            }
            SimulatedWrite::Apply { manifest, last } => {
                let (content, listed) = self.applied(&as_stored(manifest), last, writer);
                (content, Some(listed))
            }
        };
        let mut fresh = json!({
            "manager": writer.field_manager,
            "operation": if listed.is_some() { "Apply" } else { "Update" },
            "apiVersion": content.get("apiVersion"),
            "fieldsType": "FieldsV1",
            "time": format!("{time:.0}"),
        });
        if matches!(change, SimulatedWrite::Scale { .. }) {
            json_patch::merge(&mut fresh, &json!({"subresource": "scale"}));
        }
        let fresh = StoredEntry::of(fresh)?;
        let Difference { lost, written } =
            self.layout(&content).difference(&self.content, &content);
        let earlier = self.entries.iter().find(|entry| entry.key() == fresh.key());
        // An entry's time is that of its last real change.
        let own = match earlier {
            Some(earlier) if lost.is_empty() && written.is_empty() => earlier,
            _ => &fresh,
        };
        let fields = match (listed, earlier) {
            (Some(listed), _) => listed,
            (None, Some(earlier)) => earlier.fields.outside(&lost).union(&written),
            // An update does not start to track an object that has no entries.
            (None, None) if self.exists() && !self.has_entries() => FieldSet::default(),
            (None, None) => written,
        };
        let mut entries = Vec::new();
        for other in self.entries.iter().filter(|entry| entry.key() != own.key()) {
            entries.push(other.with_fields(other.fields.outside(&lost))?);
        }
        entries.push(own.with_fields(fields)?);
        entries.retain(|entry| !entry.fields.is_empty());
        Ok(Self {
            content: self.with_identity(content, time),
            entries,
        })
    }

    /// What the API server sets when it creates an object, and then keeps.
    fn with_identity(&self, mut content: Value, time: Timestamp) -> Value {
        let identity = if self.exists() {
            json!({
                "uid": self.content.pointer("/metadata/uid"),
                "creationTimestamp": self.content.pointer("/metadata/creationTimestamp"),
            })
        } else {
            json!({
                "uid": digest(&format!("{time}{content}")),
                "creationTimestamp": format!("{time:.0}"),
            })
        };
        json_patch::merge(&mut content, &json!({"metadata": identity}));
        content
    }

    /// The content after an apply, and what the applier then owns.
    fn applied(
        &self,
        manifest: &Value,
        last: Option<&Value>,
        writer: &Requester,
    ) -> (Value, FieldSet) {
        let layout = self.layout(manifest);
        let mut content = self.content.clone();
        layout.apply(&mut content, manifest);
        let listed = layout.listed(manifest);

        let mut own = FieldSet::default();
        let mut others = FieldSet::default();
        for entry in &self.entries {
            let is_own = entry.key() == [Some(&*writer.field_manager), Some("Apply"), None];
            let set = if is_own { &mut own } else { &mut others };
            set.absorb(entry.fields.clone());
        }
        let only_its_own = own
            .paths()
            .into_iter()
            .filter(|path| !others.contains(path));
        let last_listed = last
            .into_iter()
            .flat_map(|last| layout.listed(&as_stored(last)).paths());
        for path in only_its_own.chain(last_listed) {
            let is_dropped = listed.at(path.steps()).is_empty();
            // A list item goes with whatever others have put into it. A map stays for as long as
            // they own a part.
            if is_dropped && (path.ends_in_item() || !others.at(path.steps()).has_children()) {
                path.remove_from(&mut content);
            }
        }
        (content, listed)
    }

    fn with_replicas(&self, field: &str, replicas: Value) -> Value {
        let mut patch = replicas;
        for name in field.rsplit('.').filter(|name| !name.is_empty()) {
            patch = json!({name: patch});
        }
        let mut content = self.content.clone();
        json_patch::merge(&mut content, &patch);
        content
    }

    /// Its `/scale`, which shows only the replica count and who owns that.
    pub(super) fn to_scale(&self, field: &str) -> Result<Value> {
        let replicas = replicas_path(field);
        let content = json!({
            "apiVersion": "autoscaling/v1",
            "kind": "Scale",
            "metadata": {
                "name": self.content.pointer("/metadata/name"),
                "namespace": self.content.pointer("/metadata/namespace"),
                "uid": self.content.pointer("/metadata/uid"),
            },
            "spec": {"replicas": replicas.find(&self.content).unwrap_or(&json!(1))},
        });
        let entries = self
            .entries
            .iter()
            .filter(|entry| entry.fields.contains(&replicas))
            .map(|owner| owner.with_fields(FieldSet::of([&replicas_path(".spec.replicas")])))
            .collect::<Result<_>>()?;
        Ok(Self { content, entries }.to_json())
    }

    /// The object once the replica count and its owners have been carried over from `scale`.
    pub(super) fn with_scale(&self, field: &str, scale: &Self) -> Result<Self> {
        let replicas_field = FieldSet::of([&replicas_path(field)]);
        let mut entries = Vec::new();
        for entry in &self.entries {
            let fields = if scale.has_entry_like(entry) {
                entry.fields.union(&replicas_field)
            } else {
                entry.fields.outside(&replicas_field)
            };
            entries.push(entry.with_fields(fields)?);
        }
        for owner in &scale.entries {
            if !self.has_entry_like(owner) {
                entries.push(owner.with_fields(replicas_field.clone())?);
            }
        }
        entries.retain(|entry| !entry.fields.is_empty());
        let replicas = scale.content.pointer("/spec/replicas").cloned();
        Ok(Self {
            content: self.with_replicas(field, replicas.unwrap_or(json!(0))),
            entries,
        })
    }

    fn has_entry_like(&self, other: &StoredEntry) -> bool {
        self.entries.iter().any(|entry| entry.key() == other.key())
    }
}
