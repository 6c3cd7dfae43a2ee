//! Telling what the API server made of a value from a real difference.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::kinds::Storage;
use crate::fields::{FieldSet, spelling};
use crate::kit::merge::without_empties;

/// The top-level fields that get defaults.
pub(super) const DEFAULTED: [&str; 2] = ["spec", "webhooks"];

fn same_quantity(live: &Value, wanted: &Value) -> bool {
    spelling::same_quantity(&quantity_text(live), &quantity_text(wanted))
}

/// A quantity may be written as a string or as a number.
fn quantity_text(quantity: &Value) -> String {
    match quantity {
        Value::String(text) => text.clone(),
        _ => quantity.to_string(),
    }
}

/// Whether `live` is `wanted` as a built-in kind stores it: with defaults added, some zero values
/// dropped and quantities normalised.
pub(super) fn is_stored_form(live: &Value, wanted: &Value) -> bool {
    is_stored_at(Storage::BuiltIn, "", live, wanted)
}

/// The same for the field `name` of a map that is called `parent`. It may be absent from `live`.
#[cfg(feature = "webhook")]
pub(crate) fn is_stored_field(
    parent: &str,
    name: &str,
    live: Option<&Value>,
    wanted: &Value,
) -> bool {
    is_stored_at(
        Storage::BuiltIn,
        parent,
        &serde_json::json!({name: live}),
        &serde_json::json!({name: wanted}),
    )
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
    if live.metadata != merged.metadata
        || !DEFAULTED
            .into_iter()
            .any(|field| is_stored_as_merged(live, merged, field))
    {
        return false;
    }
    let drops_anothers_field = live
        .managed_fields()
        .iter()
        .filter(|entry| entry.manager.as_deref() != Some(field_manager))
        .filter_map(fields_of)
        .flat_map(|fields| fields.paths())
        .any(|path| path.find(&live.data).is_some() && path.find(&merged.data).is_none());
    !drops_anothers_field
}

fn is_stored_as_merged(live: &DynamicObject, merged: &DynamicObject, field: &str) -> bool {
    match (live.data.get(field), merged.data.get(field)) {
        (Some(stored), Some(wanted)) => is_stored_at(Storage::of(live), field, stored, wanted),
        _ => false,
    }
}

fn fields_of(entry: &ManagedFieldsEntry) -> Option<FieldSet> {
    entry.fields_v1.as_ref()?.0.to_string().parse().ok()
}
