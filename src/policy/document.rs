//! A policy from a document.

use serde_json::Value;

use super::{API_VERSION, OwnershipPolicy, Problem};
use crate::fields::documents::drop_nulls;

const TOP_LEVEL_KEYS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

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
    if let Some(members) = object.as_object()
        && let Some(key) = members
            .keys()
            .find(|key| !TOP_LEVEL_KEYS.contains(&key.as_str()))
    {
        return Err(Problem::at(
            key,
            "unknown field; a policy's settings go under `spec`",
        ));
    }
    serde_path_to_error::deserialize(object)
        .map_err(|error| Problem::at(error.path(), error.inner()))
}
