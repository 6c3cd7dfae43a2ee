//! Tenure's notes about a count that was changed through `/scale`.
//!
//! A `Scale` can only carry managedFields entries that own the count, and such an entry stops a
//! holder that applies without force, as Helm 4 does. So for those holders the notes wait in the
//! ledger, until a write to the object itself can carry them in entries that own nothing.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::Document;

/// Nothing tells the ledger when the object is deleted.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);

/// Stored data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ScaleNotes {
    pub(crate) namespace: String,
    pub(crate) uid: String,
    /// The FieldsV1 of each entry, by its name.
    pub(crate) entries: BTreeMap<String, Value>,
    pub(crate) at: Timestamp,
}

impl ScaleNotes {
    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        now.duration_since(self.at) > KEPT_FOR
    }

    /// As a list of managedFields entries.
    pub(crate) fn as_entries(&self) -> Option<Document<'static>> {
        let entries = self.entries.iter().map(|(name, fields)| {
            json!({
                "manager": name,
                "operation": "Apply",
                "time": format!("{:.0}", self.at),
                "fieldsV1": fields,
            })
        });
        Document::of(&entries.collect()).ok()
    }
}
