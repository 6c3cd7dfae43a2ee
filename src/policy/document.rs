//! A policy from a document.

use serde_json::Value;

use super::{API_VERSION, OwnershipPolicy, Problem};
use crate::fields::documents::drop_nulls;

/// Reads a policy strictly: a key that means nothing is a mistake.
pub(crate) fn from_document(mut object: Value) -> Result<OwnershipPolicy, Problem> {
    drop_nulls(&mut object);
    for (key, expected) in [("kind", "OwnershipPolicy"), ("apiVersion", API_VERSION)] {
        match object.get(key) {
            Some(found) if found == expected => {}
            Some(found) => {
                return Err(Problem::at(key, format!("is {found}; expected {expected}")));
            }
            None => return Err(Problem::at(key, format!("is missing; expected {expected}"))),
        }
    }
    let is_known = |key: &&String| {
        matches!(
            key.as_str(),
            "apiVersion" | "kind" | "metadata" | "spec" | "status"
        )
    };
    if let Some(key) = object
        .as_object()
        .and_then(|members| members.keys().find(|key| !is_known(key)))
    {
        return Err(Problem::at(
            key,
            "unknown field; a policy's settings go under `spec`",
        ));
    }
    serde_path_to_error::deserialize(object)
        .map_err(|error| Problem::at(error.path(), error.inner()))
}
