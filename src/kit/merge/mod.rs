//! Merging what is required onto what exists. Each function edits in place and returns whether
//! anything changed, so that a caller can skip a write that would do nothing.

mod config;
mod crd;
mod generations;
mod metadata;

use serde_json::{Map, Value};

pub use config::{ConfigError, ConfigMerger, prune, require, set_config_map_key};
pub use crd::merge_crd;
pub use generations::{Generation, Generations};
pub use metadata::{
    merge_json_metadata, merge_map, merge_metadata, merge_owner_references, strip_removals,
};

/// Assigns `required`, and says whether that changed anything.
pub fn set<T: PartialEq>(existing: &mut T, required: T) -> bool {
    let differs = *existing != required;
    *existing = required;
    differs
}

/// Like [`set`], but `None` asks for nothing. To clear a list or a string, pass an empty one.
pub fn set_if_some<T: PartialEq>(existing: &mut Option<T>, required: Option<T>) -> bool {
    required.is_some() && set(existing, required)
}

/// `value` without nulls, empty lists and empty maps, which the API server does not tell from
/// absence.
pub(crate) fn without_empties(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let members: Map<_, _> = members
                .iter()
                .map(|(name, member)| (name.clone(), without_empties(member)))
                .filter(|(_, member)| !member.is_null())
                .collect();
            if members.is_empty() {
                Value::Null
            } else {
                members.into()
            }
        }
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.iter().map(without_empties).collect(),
        other => other.clone(),
    }
}
