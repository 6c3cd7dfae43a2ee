//! One entry of an object's managedFields.

use anyhow::Result;
use serde_json::Value;

use crate::fields::FieldSet;

#[derive(Clone)]
pub(super) struct StoredEntry {
    pub(super) json: Value,
    /// Its `fieldsV1`, parsed.
    pub(super) fields: FieldSet,
}

impl StoredEntry {
    pub(super) fn of(json: Value) -> Result<Self> {
        let fields = match json.get("fieldsV1") {
            Some(fields) => fields.to_string().parse()?,
            None => FieldSet::default(),
        };
        Ok(Self { json, fields })
    }

    pub(super) fn all_of(object: &Value) -> Result<Vec<Self>> {
        let entries: Vec<Value> = match object.pointer("/metadata/managedFields") {
            None | Some(Value::Null) => return Ok(Vec::new()),
            Some(entries) => serde_json::from_value(entries.clone())?,
        };
        entries.into_iter().map(Self::of).collect()
    }

    pub(super) fn with_fields(&self, fields: FieldSet) -> Result<Self> {
        let mut json = self.json.clone();
        if fields != self.fields
            && let Some(members) = json.as_object_mut()
        {
            let fields_v1 = serde_json::from_str(&fields.to_string())?;
            members.insert("fieldsV1".to_owned(), fields_v1);
        }
        Ok(Self { json, fields })
    }

    pub(super) fn key(&self) -> [Option<&str>; 3] {
        ["manager", "operation", "subresource"]
            .map(|key| self.json.get(key).and_then(Value::as_str))
    }
}
