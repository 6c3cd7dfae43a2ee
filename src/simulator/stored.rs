//! The API server's part in a write: the new object, and who then owns each of its fields.

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::id_of;
use super::layout::{Difference, Layout};
use crate::fields::text::digest;
use crate::fields::{FieldPath, FieldSet};
use crate::kit::desired::fold_string_data;
use crate::policy::User;

#[derive(Default)]
pub(crate) struct Writer {
    pub(crate) user: User<'static>,
    pub(crate) field_manager: String,
}

/// An apply or an update creates an object that does not exist.
#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    /// A forced server-side apply. A client-side applier also removes what only its `last` manifest listed.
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

/// A managedFields entry.
#[derive(Clone)]
struct Entry {
    json: Value,
    /// Its `fieldsV1`, parsed.
    fields: FieldSet,
}

impl Entry {
    fn of(json: Value) -> Result<Self> {
        let fields = json
            .get("fieldsV1")
            .map(|fields| fields.to_string().parse())
            .transpose()?;
        Ok(Self {
            json,
            fields: fields.unwrap_or_default(),
        })
    }

    fn with_fields(&self, fields: FieldSet) -> Result<Self> {
        let mut json = self.json.clone();
        if let Some(members) = json.as_object_mut().filter(|_| fields != self.fields) {
            members.insert(
                "fieldsV1".to_owned(),
                serde_json::from_str(&fields.to_string())?,
            );
        }
        Ok(Self { json, fields })
    }

    fn key(&self) -> [Option<&str>; 3] {
        ["manager", "operation", "subresource"]
            .map(|key| self.json.get(key).and_then(Value::as_str))
    }
}

/// An object, or by default the absence of one.
#[derive(Clone, Default)]
pub(crate) struct Stored {
    /// Without managedFields.
    pub(crate) content: Value,
    entries: Vec<Entry>,
}

/// A manifest as the API server would store it, without managedFields.
pub(crate) fn as_stored(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    fold_string_data(&mut manifest);
    default_protocols(&mut manifest);
    manifest
}

/// A port's protocol is part of its key, and manifests leave it to the default.
fn default_protocols(object: &mut Value) {
    fn walk(value: &mut Value, number: &str) {
        match value {
            Value::Object(members) if members.get(number).is_some_and(Value::is_number) => {
                _ = members.entry("protocol").or_insert(json!("TCP"));
            }
            Value::Object(members) => members.values_mut().for_each(|member| walk(member, number)),
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, number)),
            _ => {}
        }
    }
    let id = id_of(object);
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "Service") => walk(object, "port"),
        ("" | "apps" | "batch", _) => walk(object, "containerPort"),
        _ => {}
    }
}

fn count_at(field: &str) -> FieldPath {
    FieldPath::of_fields(field.split('.').skip(1))
}

impl Stored {
    pub(crate) fn of(object: &Value) -> Result<Self> {
        let given = object
            .pointer("/metadata/managedFields")
            .filter(|entries| !entries.is_null());
        let entries = given
            .cloned()
            .map_or(Ok(Vec::new()), serde_json::from_value)
            .map_err(anyhow::Error::from);
        let entries =
            entries.and_then(|entries| entries.into_iter().map(Entry::of).collect::<Result<_>>());
        Ok(Self {
            content: as_stored(object),
            entries: entries.context("metadata.managedFields")?,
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
            .fold(FieldSet::default(), |all, entry| all.union(&entry.fields))
    }

    fn layout(&self, manifest: &Value) -> Layout<'_> {
        Layout::new(
            &self.content,
            self.owned(),
            if self.exists() {
                &self.content
            } else {
                manifest
            },
        )
    }

    /// `object` after `kubectl patch`. A map is merged in by this object's list keys, and a list is a JSON patch.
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
        change: Change<'_>,
        writer: &Writer,
        time: Timestamp,
    ) -> Result<Self> {
        let (content, listed) = match change {
            Change::Delete => return Ok(Self::default()),
            Change::Update(object) => (as_stored(object), None),
            Change::Scale { replicas, field } => (self.with_count(field, json!(replicas)), None),
            Change::Apply { manifest, last } => {
                let (content, listed) = self.applied(&as_stored(manifest), last, writer);
                (content, Some(listed))
            }
        };
        let mut own = json!({"manager": writer.field_manager, "operation": if listed.is_some() { "Apply" } else { "Update" },
            "apiVersion": content.get("apiVersion"), "fieldsType": "FieldsV1", "time": format!("{time:.0}")});
        if matches!(change, Change::Scale { .. }) {
            json_patch::merge(&mut own, &json!({"subresource": "scale"}));
        }
        let (own, Difference { lost, written }) = (
            Entry::of(own)?,
            self.layout(&content).difference(&self.content, &content),
        );
        let earlier = self.entries.iter().find(|entry| entry.key() == own.key());
        // An entry's time is that of its last real change.
        let own = earlier
            .filter(|_| lost.is_empty() && written.is_empty())
            .unwrap_or(&own);
        let fields = match (listed, earlier) {
            (Some(listed), _) => listed,
            (None, Some(earlier)) => earlier.fields.outside(&lost).union(&written),
            // An update does not start to track an object that has no entries.
            (None, None) if self.exists() && !self.has_entries() => FieldSet::default(),
            (None, None) => written,
        };
        let others = self.entries.iter().filter(|entry| entry.key() != own.key());
        let entries = others
            .map(|entry| entry.with_fields(entry.fields.outside(&lost)))
            .chain([own.with_fields(fields)]);
        let mut entries = entries.collect::<Result<Vec<_>>>()?;
        entries.retain(|entry| !entry.fields.is_empty());
        Ok(Self {
            content: self.with_identity(content, time),
            entries,
        })
    }

    /// What the API server sets when it creates an object, and then keeps.
    fn with_identity(&self, mut content: Value, time: Timestamp) -> Value {
        let identity = if self.exists() {
            let kept = |name| self.content.get("metadata")?.get(name);
            json!({"uid": kept("uid"), "creationTimestamp": kept("creationTimestamp")})
        } else {
            json!({"uid": digest(&format!("{time}{content}")), "creationTimestamp": format!("{time:.0}")})
        };
        json_patch::merge(&mut content, &json!({"metadata": identity}));
        content
    }

    /// The content after an apply, and what the applier then owns.
    fn applied(
        &self,
        manifest: &Value,
        last: Option<&Value>,
        writer: &Writer,
    ) -> (Value, FieldSet) {
        let (layout, mut content) = (self.layout(manifest), self.content.clone());
        layout.apply(&mut content, manifest);
        let listed = layout.listed(manifest);

        let (mut own, mut others) = (FieldSet::default(), FieldSet::default());
        for entry in &self.entries {
            let is_own = entry.key() == [Some(&*writer.field_manager), Some("Apply"), None];
            let set = if is_own { &mut own } else { &mut others };
            set.absorb(entry.fields.clone());
        }
        // A list item goes with whatever others have put into it. A map stays for as long as they own a part.
        let goes = |path: &FieldPath| {
            listed.at(path.steps()).is_empty()
                && (path.ends_in_item() || !others.at(path.steps()).has_children())
        };
        let only_its_own = own
            .paths()
            .into_iter()
            .filter(|path| !others.contains(path));
        let last_listed = last
            .into_iter()
            .flat_map(|last| layout.listed(&as_stored(last)).paths());
        for path in only_its_own.chain(last_listed).filter(goes) {
            path.remove_from(&mut content);
        }
        (content, listed)
    }

    fn with_count(&self, field: &str, count: Value) -> Value {
        let mut content = self.content.clone();
        let names = field.rsplit('.').filter(|name| !name.is_empty());
        json_patch::merge(
            &mut content,
            &names.fold(count, |inner, name| json!({name: inner})),
        );
        content
    }

    /// Its `/scale`, which shows only the count and who owns that.
    pub(super) fn to_scale(&self, field: &str) -> Result<Value> {
        let (count, at) = (count_at(field), |pointer| self.content.pointer(pointer));
        let content = json!({"apiVersion": "autoscaling/v1", "kind": "Scale",
            "metadata": {"name": at("/metadata/name"), "namespace": at("/metadata/namespace"), "uid": at("/metadata/uid")},
            "spec": {"replicas": count.find(&self.content).unwrap_or(&json!(1))}});
        let owners = self
            .entries
            .iter()
            .filter(|entry| entry.fields.contains(&count));
        let entries =
            owners.map(|entry| entry.with_fields(FieldSet::of([&count_at(".spec.replicas")])));
        Ok(Self {
            content,
            entries: entries.collect::<Result<_>>()?,
        }
        .to_json())
    }

    /// The object once the count and its owners have been carried over from `scale`.
    pub(super) fn with_scale(&self, field: &str, scale: &Self) -> Result<Self> {
        let (count, mut entries) = (FieldSet::of([&count_at(field)]), Vec::new());
        for entry in &self.entries {
            let owns_it = scale.entries.iter().any(|owner| owner.key() == entry.key());
            entries.push(entry.with_fields(if owns_it {
                entry.fields.union(&count)
            } else {
                entry.fields.outside(&count)
            })?);
        }
        for owner in scale
            .entries
            .iter()
            .filter(|owner| self.entries.iter().all(|entry| entry.key() != owner.key()))
        {
            entries.push(owner.with_fields(count.clone())?);
        }
        entries.retain(|entry| !entry.fields.is_empty());
        let replicas = scale
            .content
            .pointer("/spec/replicas")
            .cloned()
            .unwrap_or(json!(0));
        Ok(Self {
            content: self.with_count(field, replicas),
            entries,
        })
    }
}
