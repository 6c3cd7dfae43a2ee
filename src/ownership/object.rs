//! The parts of an object that ownership is read from.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use jiff::Timestamp;

use super::mark::HELM_HOOK;
use super::{DELETABLE, Entry, Identity, MAX_UPDATE_ENTRIES, MERGED_ENTRY, Mark, Place};
use crate::fields::embedded::Strings;
use crate::fields::{FieldSet, Shape};
use crate::json::Json;

/// The API server drops all of managedFields from an object that etcd would not take with them. No
/// smaller object comes near that limit.
const LEAST_UNTRACKED_BYTES: usize = 128 << 10;

/// A Kubernetes object, or the absence of one.
#[derive(Clone, Debug)]
pub(crate) struct Object<'a> {
    pub(crate) json: Json<'a>,
    pub(crate) metadata: Json<'a>,
    pub(crate) kind: Cow<'a, str>,
    pub(crate) namespace: Cow<'a, str>,
    pub(crate) name: Cow<'a, str>,
    pub(crate) entries: Vec<Entry<'a>>,
    /// For an object that is known only from a source's inventory, or is of a kind that its tool does
    /// not mark: the name of that tool, and its instance.
    pub(crate) listed_by: Option<(Cow<'a, str>, Cow<'a, str>)>,
    api_version: Cow<'a, str>,
    labels: Json<'a>,
    annotations: Json<'a>,
    owners: Json<'a>,
    entries_are_a_list: bool,
    is_terminating: bool,
    controllers_names: OnceLock<BTreeSet<String>>,
}

impl<'a> Object<'a> {
    pub(crate) fn new(json: Json<'a>) -> Self {
        let [api_version, kind, metadata] = json.get_each(["apiVersion", "kind", "metadata"]);
        let [
            namespace,
            name,
            labels,
            annotations,
            entries,
            owners,
            deleted_at,
        ] = metadata.get_each([
            "namespace",
            "name",
            "labels",
            "annotations",
            "managedFields",
            "ownerReferences",
            "deletionTimestamp",
        ]);
        let entries_are_a_list = entries.is_array() || !entries.exists();
        Self {
            json,
            metadata,
            api_version: api_version.text(),
            kind: kind.text(),
            namespace: namespace.text(),
            name: name.text(),
            labels,
            annotations,
            entries: entries.items().map(Entry::new).collect(),
            entries_are_a_list,
            owners,
            is_terminating: deleted_at.exists(),
            listed_by: None,
            controllers_names: OnceLock::new(),
        }
    }

    /// For an item of a list of metadata, which does not say what it is.
    pub(crate) fn typed(self, api_version: Cow<'a, str>, kind: Cow<'a, str>) -> Self {
        Self {
            kind,
            api_version,
            ..self
        }
    }

    /// Whether an entry of the field manager `name` has all of `fields`.
    pub(crate) fn has_entry_with(&self, name: &str, fields: &FieldSet) -> bool {
        let mut entries = self.entries.iter().filter(|entry| entry.manager == name);
        entries.any(|entry| {
            fields
                .difference(Shape::new([entry.fields]).fields())
                .is_empty()
        })
    }

    /// The same object with further managedFields entries, unless it has them already.
    pub(crate) fn with_entries(&self, more: Json<'a>) -> Self {
        let mut object = self.clone();
        for entry in more.items().map(Entry::new) {
            if !self.has_entry_with(&entry.manager, Shape::new([entry.fields]).fields()) {
                object.entries.push(entry);
            }
        }
        object
    }

    pub(crate) fn as_listed_by(&self, tool: Cow<'a, str>, instance: Cow<'a, str>) -> Self {
        Self {
            listed_by: Some((tool, instance)),
            ..self.clone()
        }
    }

    /// For an object of which only the name is known.
    pub(crate) fn unread(identity: Identity) -> Self {
        Self {
            api_version: format!("{}/", identity.group).into(),
            kind: identity.kind.into(),
            namespace: identity.namespace.into(),
            name: identity.name.into(),
            ..Self::new(Json::ABSENT)
        }
    }

    /// Whether its labels and annotations are not known.
    pub(crate) fn is_unread(&self) -> bool {
        !self.exists() || (self.listed_by.is_some() && self.entries.is_empty())
    }

    /// What tells it from all others: its uid, or else its name.
    pub(crate) fn key(&self) -> String {
        let uid = self.uid();
        if !uid.is_empty() {
            return uid.into_owned();
        }
        [self.group(), &self.kind, &self.namespace, &self.name].join("/")
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity::new(&self.api_version, &self.kind, &self.namespace, &self.name)
    }

    pub(crate) fn created(&self) -> Option<Timestamp> {
        self.metadata.get("creationTimestamp").text().parse().ok()
    }

    pub(crate) fn exists(&self) -> bool {
        self.json.exists()
    }

    /// Whether every part that ownership is read from has the type that it should.
    pub(crate) fn is_readable(&self) -> bool {
        let is_map = |json: Json<'_>| json.is_object() || !json.exists();
        self.json.is_object()
            && [self.metadata, self.labels, self.annotations]
                .into_iter()
                .all(is_map)
            && self.entries_are_a_list
            && self
                .entries
                .iter()
                .all(|entry| entry.json.is_object() && is_map(entry.fields))
    }

    pub(crate) fn group(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    pub(crate) fn version(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or(&self.api_version, |(_, version)| version)
    }

    pub(crate) fn uid(&self) -> Cow<'a, str> {
        self.metadata.get("uid").text()
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.is_terminating
    }

    pub(crate) fn owner_references(&self) -> impl Iterator<Item = Json<'a>> {
        self.owners.items()
    }

    /// Whether its tool deletes it and makes it again as a matter of course.
    pub(crate) fn is_a_hook(&self) -> bool {
        self.annotations.get("argocd.argoproj.io/hook").exists() || self.mark(&HELM_HOOK).is_some()
    }

    /// The owner reference of its controller.
    pub(crate) fn controller(&self) -> Option<Json<'a>> {
        self.owner_references()
            .find(|owner| owner.get("controller").is_true())
    }

    /// The field manager names under which the controller reference was written.
    pub(crate) fn controllers_names(&self) -> &BTreeSet<String> {
        self.controllers_names.get_or_init(|| {
            let Some(owner) = self.controller() else {
                return BTreeSet::new();
            };
            let key = format!(r#"k:{{"uid":{}}}"#, owner.get("uid").raw());
            self.entries
                .iter()
                .filter(|entry| entry.manager != MERGED_ENTRY && entry.owns_owner_reference(&key))
                .map(|entry| entry.manager.to_string())
                .collect()
        })
    }

    pub(crate) fn is_marked_deletable(&self) -> bool {
        self.mark(&DELETABLE).is_some_and(|value| value == "true")
    }

    pub(crate) fn is_too_large_to_track(&self) -> bool {
        self.entries.is_empty() && self.json.raw().len() >= LEAST_UNTRACKED_BYTES
    }

    /// Whether `mark` is in the entry into which the API server merges old ones.
    pub(crate) fn has_merged_away(&self, mark: &Mark) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.manager == MERGED_ENTRY && entry.owns(mark))
    }

    pub(crate) fn strings(&self) -> Strings {
        if self.is_secret() {
            Strings::Base64
        } else {
            Strings::Plain
        }
    }

    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    /// A Secret is applied with `stringData`, but stored and edited as `data`.
    pub(crate) fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    pub(crate) fn map(&self, place: Place) -> Json<'a> {
        match place {
            Place::Labels => self.labels,
            Place::Annotations => self.annotations,
        }
    }

    pub(crate) fn mark(&self, mark: &Mark) -> Option<Cow<'a, str>> {
        self.map(mark.place).get(&mark.key).as_str()
    }

    pub(crate) fn labels(&self) -> BTreeMap<String, String> {
        self.labels
            .members()
            .map(|(key, value)| (key.into(), value.text().into()))
            .collect()
    }

    /// Every label and annotation.
    pub(crate) fn marks(&self) -> impl Iterator<Item = (Place, Cow<'a, str>, Json<'a>)> {
        Place::BOTH.into_iter().flat_map(|place| {
            self.map(place)
                .members()
                .map(move |(key, value)| (place, key, value))
        })
    }

    pub(crate) fn field_sets(&self) -> impl Iterator<Item = Json<'a>> {
        self.entries.iter().map(|entry| entry.fields)
    }

    /// The entry into which the API server has merged `entry`, if it is gone for want of room.
    pub(crate) fn merged_entry_for(&self, entry: &Entry<'_>) -> Option<&Entry<'a>> {
        if entry.is_apply || self.updates().count() < MAX_UPDATE_ENTRIES {
            return None;
        }
        self.updates()
            .find(|own| own.manager == MERGED_ENTRY && own.api_version() == entry.api_version())
    }

    fn updates(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().filter(|entry| !entry.is_apply)
    }

    /// The entry that continues `entry` on this object.
    pub(crate) fn entry_like(&self, entry: &Entry<'_>) -> Option<&Entry<'a>> {
        self.entries
            .iter()
            .find(|own| own.manager == entry.manager && own.identity() == entry.identity())
    }
}
