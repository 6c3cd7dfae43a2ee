//! What a replica keeps of each Namespace.

use std::collections::BTreeMap;

use crate::json::Json;
use crate::ownership::Object;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Namespace {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) is_terminating: bool,
    pub(crate) is_deletable: bool,
}

impl Namespace {
    pub(crate) fn read(json: Json<'_>) -> Self {
        let object = Object::new(json);
        Self {
            name: object.name.to_string(),
            version: object.metadata.get("resourceVersion").text().into_owned(),
            labels: object.labels(),
            is_terminating: object.is_terminating(),
            is_deletable: object.is_marked_deletable(),
        }
    }
}
