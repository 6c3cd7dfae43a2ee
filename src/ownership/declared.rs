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
pub(crate) struct CorruptAnnotation(&'static str);

pub(crate) struct Declared<'a> {
    pub(crate) source: Origin,
    entries: Vec<Json<'a>>,
    /// FieldsV1 from an annotation, which stands in for the entries.
    listed: Option<Document<'static>>,
    is_secret: bool,
    parsed: Union,
}

impl<'a> Declared<'a> {
    pub(crate) fn by(manager: &Manager, object: &Object<'a>) -> Result<Self, CorruptAnnotation> {
        if manager.tool.holds_no_field_of(object) {
            return Self::from_annotation("", Origin::DeclaredFields, FieldSet::default(), object);
        }
        if let Some(name) = &manager.tool.declared_fields
            && let Some(text) = object.map(Place::Annotations).get(name).as_str()
        {
            let fields = text.parse().map_err(|_| CorruptAnnotation(name))?;
            return Self::from_annotation(name, Origin::DeclaredFields, fields, object);
        }
        if Self::is_client_side(manager, object) {
            return Self::by_last_applied(object);
        }
        Ok(Self::by_entries(manager, object))
    }

    fn by_last_applied(object: &Object<'a>) -> Result<Self, CorruptAnnotation> {
        let name = &*LAST_APPLIED.key;
        let text = object.mark(&LAST_APPLIED).unwrap_or_default();
        let manifest = Document::parse(text).map_err(|_| CorruptAnnotation(name))?;
        let shape = Shape::new(object.field_sets());
        let fields = listed_fields(manifest.root(), object.json, &shape);
        Self::from_annotation(name, Origin::LastApplied, fields, object)
    }

    fn from_annotation(
        name: &'static str,
        source: Origin,
        fields: FieldSet,
        object: &Object<'a>,
    ) -> Result<Self, CorruptAnnotation> {
        let listed = Document::parse(fields.to_string()).map_err(|_| CorruptAnnotation(name))?;
        Ok(Self {
            source,
            entries: Vec::new(),
            listed: Some(listed),
            is_secret: object.is_secret(),
            parsed: fields.into(),
        })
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
    /// so its entry says little. The annotation is the manager's if its latest way of applying
    /// wrote it.
    pub(crate) fn is_client_side(manager: &Manager, object: &Object<'_>) -> bool {
        let manifest = object.map(LAST_APPLIED.place).get(&LAST_APPLIED.key);
        // An operator may copy the annotation from its own resource.
        if !manifest.exists() || manager.controller.is_some() {
            return false;
        }
        if object.entries.is_empty() || is_merged_away_manifest_of(manager, manifest, object) {
            return true;
        }
        let last_client_side = manager
            .entries(object)
            .filter(|entry| !entry.is_apply && entry.owns(&LAST_APPLIED))
            .map(Entry::time)
            .max();
        let last_server_side = manager
            .entries(object)
            .filter(|entry| entry.is_apply)
            .map(Entry::time)
            .max();
        last_client_side > last_server_side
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
        if self.has_member(path) {
            return true;
        }
        // A Secret's `data` may have been applied as `stringData`.
        self.is_secret
            && path
                .rerooted("data", "stringData")
                .is_some_and(|as_applied| self.has_member(&as_applied))
    }

    fn has_member(&self, path: &FieldPath) -> bool {
        self.parsed.at(&self.entries, path.steps()).is_member
    }
}

/// Once the entry that wrote the last-applied `manifest` has been merged away, the marks in the
/// manifest show whose it is.
fn is_merged_away_manifest_of(manager: &Manager, manifest: Json<'_>, object: &Object<'_>) -> bool {
    if !object.has_merged_away(&LAST_APPLIED) || manager.entries(object).any(|entry| entry.is_apply)
    {
        return false;
    }
    manager
        .schemes
        .iter()
        .flat_map(ClaimScheme::keys)
        .any(|mark| manifest.raw().contains(&*mark.key))
}
