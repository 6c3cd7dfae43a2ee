//! Finding the changes that the API server would refuse, because the field cannot change.

use serde_json::Value;

use super::kinds;
use super::pointer::{at, copy, group_and_kind, items_at, text_at};
use super::stored::is_stored_form;
use crate::fields::FieldPath;
use crate::kit::merge::without_empties;

/// The immutable fields that `desired` would change. One that it leaves out is no change.
pub(crate) fn immutable_changes(live: &Value, desired: &Value) -> Vec<FieldPath> {
    let (group, kind) = group_and_kind(desired);
    let mut changed = Vec::new();
    if let Some(rule) = kinds::merge_rule(group, kind) {
        for &(pointer, default) in rule.immutable {
            let wanted = at(desired, pointer);
            let spells_out_the_default =
                default.is_some() && wanted.as_str() == default && at(live, pointer).is_null();
            if !wanted.is_null() && !spells_out_the_default && differs(live, desired, pointer) {
                changed.push(pointer);
            }
        }
    }
    match (group, kind) {
        ("", "ConfigMap" | "Secret") if at(live, "/immutable") == true => {
            for pointer in ["/data", "/binaryData"] {
                if differs(live, desired, pointer) {
                    changed.push(pointer);
                }
            }
            if at(desired, "/immutable") == false {
                changed.push("/immutable");
            }
        }
        ("", "Service") if changes_cluster_ip(live, desired) => changed.push("/spec/clusterIP"),
        ("apps", "StatefulSet") if !same_claim_templates(live, desired) => {
            changed.push("/spec/volumeClaimTemplates");
        }
        _ => {}
    }
    for &pointer in kinds::immutable_and_unmerged(group, kind) {
        let wanted = at(desired, pointer);
        if !wanted.is_null() && !is_stored_form(at(live, pointer), wanted) {
            changed.push(pointer);
        }
    }
    changed
        .into_iter()
        .map(|pointer| FieldPath::of_fields(pointer.split('/').skip(1)))
        .collect()
}

fn differs(live: &Value, desired: &Value, pointer: &str) -> bool {
    without_empties(at(live, pointer)) != without_empties(at(desired, pointer))
}

fn changes_cluster_ip(live: &Value, desired: &Value) -> bool {
    let live = text_at(live, "/spec/clusterIP");
    let desired = text_at(desired, "/spec/clusterIP");
    !live.is_empty() && !desired.is_empty() && live != desired
}

fn same_claim_templates(live: &Value, desired: &Value) -> bool {
    let live = items_at(live, "/spec/volumeClaimTemplates");
    let desired = items_at(desired, "/spec/volumeClaimTemplates");
    live.len() == desired.len()
        && live
            .iter()
            .zip(desired)
            .all(|(live, desired)| same_claim_template(live, desired))
}

fn same_claim_template(live: &Value, desired: &Value) -> bool {
    let mut desired = desired.clone();
    if text_at(&desired, "/spec/volumeMode").is_empty() {
        copy(live, &mut desired, "/spec/volumeMode");
    }
    let compared = [
        "/metadata/name",
        "/metadata/labels",
        "/metadata/annotations",
        "/spec",
    ];
    compared.iter().all(|pointer| {
        let live = at(live, pointer);
        let desired = at(&desired, pointer);
        is_stored_form(live, desired) && is_stored_form(desired, live)
    })
}
