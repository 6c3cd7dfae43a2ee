//! Writes to `/scale`, which are judged as the same change to the parent.

use serde_json::{Value, json};

use super::{Operation, Review};
use crate::fields::json::{Document, Json};
use crate::fields::patch::Patch;
use crate::fields::touched::has_field;
use crate::ownership::{Charter, Manager};

/// The object that a `Scale` belongs to. A `Scale` has no labels or annotations of its own.
#[derive(Debug)]
pub(crate) struct Parent {
    pub(crate) object: Document<'static>,
    /// The fields that lead to its replica count.
    pub(crate) replicas: Vec<String>,
}

/// A count of zero is left out of a `Scale`.
fn replicas(scale: Json<'_>) -> &str {
    Some(scale.get("spec").get("replicas")).filter(|count| count.exists()).map_or("0", Json::raw)
}

pub(super) fn changes_replicas(review: &Review<'_>) -> bool {
    review.is_scale() && review.operation == Operation::Update && replicas(review.old.json) != replicas(review.new.json)
}

impl Parent {
    /// The parent's metadata with the old count, and with the new one.
    pub(super) fn before_and_after(&self, review: &Review<'_>) -> Vec<Document<'static>> {
        let root = self.object.root();
        let kept = ["apiVersion", "kind", "metadata"].into_iter().filter(|field| root.get(field).exists());
        let kept: String = kept.flat_map(|field| ["\"", field, "\":", root.get(field).raw(), ","]).collect();
        let with_count = |scale| {
            let names = self.replicas.iter().map(|name| Value::from(name.as_str()).to_string());
            let (opening, closing) = (names.collect::<Vec<_>>().join(":{"), "}".repeat(self.replicas.len()));
            Document::parse(format!("{{{kept}{opening}:{}{closing}", replicas(scale))).ok()
        };
        [review.old.json, review.new.json].into_iter().filter_map(with_count).collect()
    }
}

/// A `Scale` leaves a zero out, so a forced apply of zero takes the field though nothing changes.
pub(super) fn takes_the_count_unchanged(policy: &Charter, review: &Review<'_>) -> bool {
    let mut others = policy.managers.iter().filter(|manager| Some(*manager) != policy.writer(&review.user));
    !changes_replicas(review)
        && others.any(|manager| manager.entries(&review.old).any(|entry| review.new.entry_like(entry).is_none()))
}

/// Keeps the old count and the old owners. The API server carries both to the parent.
pub(super) fn keep_replicas(review: &Review<'_>, patch: &mut Patch) {
    patch.add("/spec/replicas", replicas(review.old.json));
    let entries = review.objects().get("metadata").get("managedFields");
    if entries.old.exists() {
        patch.add("/metadata/managedFields", entries.old.raw());
    } else if entries.new.exists() {
        patch.remove("/metadata/managedFields");
    }
}

/// A scale to zero leaves the count with no owner, and while it has none the API server records no
/// write to `/scale`. Without its entry, an autoscaler would hold nothing.
pub(super) fn add_missing_entry(autoscaler: &Manager, review: &Review<'_>, patch: &mut Patch) {
    let is_recorded = autoscaler.entries(&review.new).any(|entry| has_field(entry.fields, &["spec", "replicas"]));
    let names = &autoscaler.field_managers;
    let name = names.iter().find(|name| **name == review.field_manager);
    let name = name.or_else(|| names.iter().find(|name| review.user.name.contains(*name))).or(names.first());
    let Some(name) = name.filter(|_| changes_replicas(review) && !is_recorded) else { return };
    let entry = json!({"manager": name, "operation": "Update", "apiVersion": "autoscaling/v1", "subresource": "scale",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:replicas": {}}}});
    if review.new.entries.is_empty() {
        patch.add("/metadata/managedFields", &format!("[{entry}]"));
    } else {
        patch.add("/metadata/managedFields/-", &entry.to_string());
    }
}
