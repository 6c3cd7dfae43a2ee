//! The patch of a `Scale`. The API server carries its count and its entries to the parent.

use serde_json::{Value, json};

use super::fixups::Fixups;
use crate::fields::patch::Patch;
use crate::ownership::{Manager, Policy};
use crate::policy::Glob;
use crate::verdict::facts::actor::Actor;
use crate::verdict::facts::context::Context;
use crate::verdict::facts::review::Review;
use crate::verdict::facts::subresource::{changes_replicas, replicas};

pub(crate) fn patch(
    guarding: &[&Policy],
    fixups: &Fixups,
    review: &Review<'_>,
    context: &Context<'_>,
) -> Patch {
    let mut patch = Patch::default();
    if !fixups.values.is_empty() {
        keep_replicas(review, &mut patch);
        return patch;
    }
    if !fixups.owners.is_empty() || !fixups.noted.is_empty() {
        keep_owners(review, fixups.noted.keys(), &mut patch);
        return patch;
    }
    let mut takes_the_count = false;
    for policy in guarding {
        let writer = Actor::of(policy, review, context).manager;
        if let Some(autoscaler) = writer.filter(|writer| writer.is_an_autoscaler()) {
            add_missing_entry(autoscaler, review, &mut patch);
            return patch;
        }
        takes_the_count |= takes_the_count_unchanged(policy, writer, review);
    }
    if takes_the_count {
        keep_replicas(review, &mut patch);
    }
    patch
}

/// A `Scale` leaves a zero out, so a forced apply of zero takes the field though nothing changes.
fn takes_the_count_unchanged(
    policy: &Policy,
    writer: Option<&Manager>,
    review: &Review<'_>,
) -> bool {
    let managers = policy.managers.iter();
    let others = managers.filter(|manager| Some(*manager) != writer);
    let mut their_entries = others.flat_map(|manager| manager.entries(&review.old));
    !changes_replicas(review) && their_entries.any(|entry| review.new.entry_like(entry).is_none())
}

/// Keeps the old count and the old owners.
fn keep_replicas(review: &Review<'_>, patch: &mut Patch) {
    patch.add("/spec/replicas", replicas(review.old.json));
    let entries = review.objects().get("metadata").get("managedFields");
    if entries.old.exists() {
        keep_owners(review, std::iter::empty(), patch);
    } else if entries.new.exists() {
        patch.remove("/metadata/managedFields");
    }
}

/// Lets the new count stand, with the old owners and the entries named `beside` them.
fn keep_owners<'n>(
    review: &Review<'_>,
    beside: impl Iterator<Item = &'n String>,
    patch: &mut Patch,
) {
    // The API server tells an updater's entries apart by their version. With the Scale's, it would
    // split the parent's entry in two, and drop one of them at the next write.
    let version = format!("{}/{}", review.target.group, review.version);
    let parents_version = json!({"apiVersion": version.trim_start_matches('/')});
    let mut entries = Vec::new();
    for entry in &review.old.entries {
        let mut kept: Value = serde_json::from_str(entry.json.raw()).unwrap_or_default();
        if !entry.is_apply {
            json_patch::merge(&mut kept, &parents_version);
        }
        entries.push(kept);
    }
    for name in beside {
        let mut known = review.old.entries.iter();
        if !known.any(|entry| entry.manager == **name) {
            entries.push(entry_for_the_count(name, "Apply"));
        }
    }
    patch.add("/metadata/managedFields", &Value::from(entries).to_string());
}

/// Without the subresource it would replace the parent's entry of that name, which a `Scale` does
/// not show.
fn entry_for_the_count(manager: &str, operation: &str) -> Value {
    json!({
        "manager": manager,
        "operation": operation,
        "apiVersion": "autoscaling/v1",
        "subresource": "scale",
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:spec": {"f:replicas": {}}},
    })
}

/// A scale to zero leaves the count with no owner, and while it has none the API server records no
/// write to `/scale`. Without its entry, an autoscaler would hold nothing.
fn add_missing_entry(autoscaler: &Manager, review: &Review<'_>, patch: &mut Patch) {
    let is_recorded = autoscaler.entries(&review.new).any(|entry| {
        let spec = entry.fields.get_field("spec");
        spec.get_field("replicas").exists()
    });
    if is_recorded || !changes_replicas(review) {
        return;
    }
    let Some(name) = field_manager_of(autoscaler, review) else {
        return;
    };
    let entry = entry_for_the_count(name, "Update");
    if review.new.entries.is_empty() {
        patch.add("/metadata/managedFields", &format!("[{entry}]"));
    } else {
        patch.add("/metadata/managedFields/-", &entry.to_string());
    }
}

/// The name that the write gives, or else the likeliest of the autoscaler's.
fn field_manager_of<'a>(autoscaler: &'a Manager, review: &'a Review<'_>) -> Option<&'a str> {
    if autoscaler.writes_as(&review.field_manager) {
        return Some(&review.field_manager);
    }
    let mut names = autoscaler
        .field_managers
        .iter()
        .filter(|name| name.is_literal())
        .map(Glob::as_str);
    let like_the_user = names.clone().find(|name| review.user.name.contains(name));
    like_the_user.or_else(|| names.next())
}
