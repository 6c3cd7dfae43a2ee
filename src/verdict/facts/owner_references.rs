//! Owner references that the holder did not declare. The garbage collector does not get to follow
//! those.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::write::Write;
use crate::fields::{FieldPath, ListKind, PathStep};
use crate::json::Json;
use crate::ownership::{Basis, Claim, Declared, Object};

fn path_of(position: usize, reference: Json<'_>) -> FieldPath {
    let item = ListKind::Keyed(vec!["uid".to_owned()])
        .step(position, reference)
        .unwrap_or(PathStep::Index(position));
    FieldPath::from_steps([
        PathStep::field("metadata"),
        PathStep::field("ownerReferences"),
        item,
    ])
}

/// Tells whether the holder declared an owner reference.
fn declared_by<'a>(held: &Claim<'_>, object: &Object<'a>) -> impl Fn(Json<'_>) -> bool + use<'a> {
    let is_the_controller = matches!(held.basis, Basis::Controller);
    let by_entries = Declared::by_entries(held.holder.manager, object);
    let by_any_means = Declared::by(held.holder.manager, object).ok();
    move |reference| {
        let path = path_of(0, reference);
        let mut lists = by_any_means.iter().chain([&by_entries]);
        (is_the_controller && reference.get("controller").is_true())
            || lists.any(|declared| !declared.fields().at(path.steps()).is_empty())
    }
}

/// The garbage collector deletes an object once all of its owners are gone, so that one is gone
/// too.
pub(crate) fn has_a_declared_one(held: &Claim<'_>, object: &Object<'_>) -> bool {
    object.owner_references().any(declared_by(held, object))
}

/// The positions of those that would keep their owner terminating, while it waits for an object
/// that is not collected.
pub(crate) fn to_unblock(write: &Write<'_, '_>) -> Vec<usize> {
    let Some(held) = write.held() else {
        return Vec::new();
    };
    let references = write.objects().get("metadata").get("ownerReferences");
    if !references.differs()
        || !write.is_to_anothers_object()
        || !held.guards_against_deletion(write.old)
        || write.successor().is_some()
    {
        return Vec::new();
    }
    let is_declared = declared_by(held, write.old);
    let mut positions = Vec::new();
    for (position, reference) in write.new.owner_references().enumerate() {
        if reference.get("blockOwnerDeletion").is_true() && !is_declared(reference) {
            positions.push(position);
        }
    }
    positions
}

/// The references that are new, or that now point at another name.
pub(crate) fn added(write: &Write<'_, '_>) -> Vec<FieldPath> {
    let known: BTreeSet<_> = write.old.owner_references().map(identity).collect();
    let mut paths = Vec::new();
    for (position, reference) in write.new.owner_references().enumerate() {
        if !known.contains(&identity(reference)) {
            paths.push(path_of(position, reference));
        }
    }
    paths
}

fn identity(reference: Json<'_>) -> [Cow<'_, str>; 3] {
    reference.get_each(["uid", "kind", "name"]).map(Json::text)
}
