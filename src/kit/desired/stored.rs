//! Telling what the API server made of a value from a real difference.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::kinds::Storage;
use crate::fields::{FieldSet, spelling};
use crate::kit::merge::without_empties;

/// The top-level fields that get defaults.
pub(super) const DEFAULTED: [&str; 2] = ["spec", "webhooks"];

fn same_quantity(live: &Value, wanted: &Value) -> bool {
    let [live, wanted] = [live, wanted].map(|value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    });
    spelling::same_quantity(&live, &wanted)
}

/// Whether `live` is `wanted` as a built-in kind stores it: with defaults added, some zero values
/// dropped and quantities normalised.
pub(super) fn is_stored_form(live: &Value, wanted: &Value) -> bool {
    is_stored_at(Storage::BuiltIn, "", live, wanted)
}

/// `field` is the name of the field that holds both values, or the list that they are in.
fn is_stored_at(storage: Storage, field: &str, live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) => wanted.iter().all(|(name, wanted)| {
            let Some(live) = live.get(name).filter(|live| !live.is_null()) else {
                return storage.drops(field, name, wanted);
            };
            let is_quantity = matches!(field, "requests" | "limits") || name == "sizeLimit";
            (is_quantity && same_quantity(live, wanted))
                || is_stored_at(storage, name, live, wanted)
        }),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len()
                && live
                    .iter()
                    .zip(wanted)
                    .all(|(a, b)| is_stored_at(storage, field, a, b))
        }
        _ => without_empties(live) == without_empties(wanted),
    }
}

/// Whether writing `merged` would only drop defaults that the API server then puts back. A default
/// is credited to whoever wrote the object, so what another manager owns is none.
pub(super) fn only_defaults_differ(
    live: &DynamicObject,
    merged: &DynamicObject,
    field_manager: &str,
) -> bool {
    let others = live
        .managed_fields()
        .iter()
        .filter(|entry| entry.manager.as_deref() != Some(field_manager));
    let mut theirs = others
        .filter_map(|entry| {
            entry
                .fields_v1
                .as_ref()?
                .0
                .to_string()
                .parse::<FieldSet>()
                .ok()
        })
        .flat_map(|set| set.paths());
    let is_as_stored = |field| {
        let values = live.data.get(field).zip(merged.data.get(field));
        values
            .is_some_and(|(stored, wanted)| is_stored_at(Storage::of(live), field, stored, wanted))
    };
    live.metadata == merged.metadata
        && DEFAULTED.into_iter().any(is_as_stored)
        && !theirs.any(|path| path.find(&live.data).is_some() && path.find(&merged.data).is_none())
}
