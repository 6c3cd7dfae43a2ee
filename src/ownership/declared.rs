//! The fields that a manager has declared on an object.

use super::{ClaimScheme, Entry, Manager, Mark, Object, Place};
use crate::fields::manifest::listed_fields;
use crate::fields::{FieldPath, FieldSet, Shape, Union};
use crate::json::{Document, Json};

pub(crate) static LAST_APPLIED: Mark =
    Mark::annotation("kubectl.kubernetes.io/last-applied-configuration");

/// Where it is written that a field is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Origin {
    Rule,
    DeclaredFields,
    LastApplied,
    ManagedFields,
    /// Nowhere: the policy's `undeclaredFields` gives it to the claim's holder.
    Undeclared,
}

/// An annotation that should list a holder's fields and cannot be parsed.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the annotation {0} is corrupt")]
pub(crate) struct Unreadable(&'static str);

pub(crate) struct Declared<'a> {
    pub(crate) source: Origin,
    entries: Vec<Json<'a>>,
    /// FieldsV1 from an annotation, which stands in for the entries.
    listed: Option<Document<'static>>,
    is_secret: bool,
    parsed: Union,
}

impl<'a> Declared<'a> {
    pub(crate) fn by(manager: &Manager, object: &Object<'a>) -> Result<Self, Unreadable> {
        let listed = |source, fields: FieldSet, name| {
            let listed = Some(Document::parse(fields.to_string()).map_err(|_| Unreadable(name))?);
            Ok(Self {
                source,
                entries: Vec::new(),
                listed,
                is_secret: object.is_secret(),
                parsed: fields.into(),
            })
        };
        if manager.tool.holds_no_field_of(object) {
            return listed(Origin::DeclaredFields, FieldSet::default(), "");
        }
        if let Some(name) = &manager.tool.declared_fields
            && let Some(text) = object.map(Place::Annotations).get(name).as_str()
        {
            return listed(
                Origin::DeclaredFields,
                text.parse().map_err(|_| Unreadable(name))?,
                name,
            );
        }
        if Self::is_client_side(manager, object) {
            let name = &*LAST_APPLIED.key;
            let manifest = Document::parse(object.mark(&LAST_APPLIED).unwrap_or_default())
                .map_err(|_| Unreadable(name))?;
            return listed(
                Origin::LastApplied,
                listed_fields(
                    manifest.root(),
                    object.json,
                    &Shape::new(object.field_sets()),
                ),
                name,
            );
        }
        Ok(Self::by_entries(manager, object))
    }

    pub(crate) fn by_entries(manager: &Manager, object: &Object<'a>) -> Self {
        let entries = manager.entries(object).map(|entry| entry.fields).collect();
        Self {
            source: Origin::ManagedFields,
            entries,
            listed: None,
            is_secret: object.is_secret(),
            parsed: Union::default(),
        }
    }

    /// A client-side apply owns every defaulted field, and none that already had the applied value,
    /// so its entry says little. The annotation is the manager's if its latest way of applying wrote it.
    pub(crate) fn is_client_side(manager: &Manager, object: &Object<'_>) -> bool {
        let manifest = object.map(LAST_APPLIED.place).get(&LAST_APPLIED.key);
        // An operator may copy the annotation from its own resource.
        if !manifest.exists() || manager.controller.is_some() {
            return false;
        }
        let latest = |wanted: fn(&Entry<'_>) -> bool| {
            manager
                .entries(object)
                .filter(|entry| wanted(entry))
                .map(Entry::time)
                .max()
        };
        // Once its entry has been merged away, its marks in the manifest show whose that is.
        let is_merged_away = || {
            object.has_merged_away(&LAST_APPLIED)
                && !manager.entries(object).any(|entry| entry.is_apply)
                && manager
                    .schemes
                    .iter()
                    .flat_map(ClaimScheme::keys)
                    .any(|mark| manifest.raw().contains(&*mark.key))
        };
        object.entries.is_empty()
            || is_merged_away()
            || latest(|entry| !entry.is_apply && entry.owns(&LAST_APPLIED))
                > latest(|entry| entry.is_apply)
    }

    /// The fields as unparsed FieldsV1.
    pub(crate) fn sets(&self) -> impl Iterator<Item = Json<'_>> {
        self.entries
            .iter()
            .copied()
            .chain(self.listed.as_ref().map(Document::root))
    }

    pub(crate) fn fields(&self) -> &FieldSet {
        self.parsed.fields(&self.entries)
    }

    pub(crate) fn contains(&self, path: &FieldPath) -> bool {
        let as_applied = || {
            path.rerooted("data", "stringData")
                .filter(|_| self.is_secret)
        };
        let has = |path: &FieldPath| self.parsed.at(&self.entries, path.steps()).is_member;
        has(path) || as_applied().is_some_and(|path| has(&path))
    }
}
