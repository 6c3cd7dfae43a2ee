//! Telling objects apart.

use serde_json::Value;

use crate::ownership::config_sync::{ObjectId, with_object};

/// The identity of a manifest or a live object.
#[must_use]
pub fn id_of(object: &Value) -> ObjectId {
    with_object(object, ObjectId::of)
}
