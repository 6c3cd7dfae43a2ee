//! One entry of `metadata.managedFields`.

use std::borrow::Cow;

use super::Mark;
use crate::fields::{FieldPath, Shape};
use crate::json::Json;

/// The API server keeps this many `Update` entries, and merges older ones into one.
pub(crate) const MAX_UPDATE_ENTRIES: usize = 10;
pub(crate) const MERGED_ENTRY: &str = "ancient-changes";

/// Tenure's own entries list their fields beneath this one, which no object has. So they own nothing,
/// and stand in no applier's way.
pub(crate) const NOTES_ROOT: &str = "tenure.dev";

/// One `managedFields` entry.
#[derive(Clone, Debug)]
pub(crate) struct Entry<'a> {
    pub(crate) manager: Cow<'a, str>,
    pub(crate) is_apply: bool,
    pub(crate) subresource: Cow<'a, str>,
    pub(crate) fields: Json<'a>,
    pub(crate) json: Json<'a>,
    time: Json<'a>,
}

impl<'a> Entry<'a> {
    pub(super) fn new(json: Json<'a>) -> Self {
        let [manager, operation, subresource, fields, time] =
            json.get_each(["manager", "operation", "subresource", "fieldsV1", "time"]);
        Self {
            manager: manager.text(),
            is_apply: operation.text() == "Apply",
            subresource: subresource.text(),
            fields,
            json,
            time,
        }
    }

    pub(crate) fn raw(&self) -> &'a str {
        self.json.raw()
    }

    /// The fields that the entry of an unlock keeps. One that came with a `Scale` owns the count.
    pub(crate) fn kept_fields(&self) -> Json<'a> {
        let noted = self.fields.get_field(NOTES_ROOT);
        if noted.exists() { noted } else { self.fields }
    }

    pub(crate) fn owns(&self, mark: &Mark) -> bool {
        self.fields
            .get_field("metadata")
            .get_field(mark.place.field())
            .get_field(&mark.key)
            .exists()
    }

    /// The top-level fields in which it owns something, but for `metadata`, `status` and Tenure's notes.
    pub(crate) fn content(&self) -> impl Iterator<Item = (Cow<'a, str>, Json<'a>)> {
        self.fields.members().filter(|(key, _)| {
            let name = key.strip_prefix("f:").unwrap_or(key);
            !matches!(name, "metadata" | "status" | NOTES_ROOT)
        })
    }

    pub(crate) fn owns_content(&self) -> bool {
        self.content().next().is_some()
    }

    /// `key` is the reference's FieldsV1 key: `k:{"uid":…}`.
    pub(super) fn owns_owner_reference(&self, key: &str) -> bool {
        self.fields
            .get_field("metadata")
            .get_field("ownerReferences")
            .get(key)
            .exists()
    }

    /// Whether it owns the field, a part of it, or an atomic field around it.
    pub(crate) fn lists(&self, field: &FieldPath) -> bool {
        Shape::new([self.fields]).touches(field)
    }

    /// RFC 3339 in UTC, so that later times sort later.
    pub(crate) fn time(&self) -> Cow<'a, str> {
        self.time.text()
    }

    pub(crate) fn api_version(&self) -> Cow<'a, str> {
        self.json.get("apiVersion").text()
    }

    /// The API server keeps one entry per updater and version, and one per applier.
    pub(crate) fn identity(&self) -> (Cow<'a, str>, Cow<'a, str>, Option<Cow<'a, str>>) {
        let version = if self.is_apply {
            None
        } else {
            Some(self.api_version())
        };
        (self.manager.clone(), self.subresource.clone(), version)
    }
}
