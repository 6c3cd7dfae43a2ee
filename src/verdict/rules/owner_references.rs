//! Owner references that the holder did not declare. The garbage collector does not get to follow those.

use crate::fields::{FieldPath, ListKind, Step};
use crate::json::Json;
use crate::ownership::{Basis, Claim, Declared, Object};
use crate::verdict::facts::write::Write;

pub(crate) fn path_of(position: usize, reference: Json<'_>) -> FieldPath {
    let item = ListKind::Keyed(vec!["uid".to_owned()])
        .step(position, reference)
        .unwrap_or(Step::Index(position));
    FieldPath::from_steps([
        Step::field("metadata"),
        Step::field("ownerReferences"),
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

/// The garbage collector deletes an object once all of its owners are gone, so that one is gone too.
pub(crate) fn has_a_declared_one(held: &Claim<'_>, object: &Object<'_>) -> bool {
    object.owner_references().any(declared_by(held, object))
}

/// The positions of those that would keep their owner terminating, while it waits for an object that is not collected.
pub(crate) fn to_unblock(write: &Write<'_, '_>) -> Vec<usize> {
    let is_guarded = |held: &&Claim<'_>| {
        write.is_to_anothers_object() && held.guards_against_deletion(write.old)
    };
    let is_changed = write
        .objects()
        .get("metadata")
        .get("ownerReferences")
        .differs();
    let Some(held) = write
        .held()
        .filter(|held| is_changed && is_guarded(held) && write.successor().is_none())
    else {
        return Vec::new();
    };
    let is_declared = declared_by(held, write.old);
    let blocks = |reference: Json<'_>| {
        reference.get("blockOwnerDeletion").is_true() && !is_declared(reference)
    };
    write
        .new
        .owner_references()
        .enumerate()
        .filter(|(_, reference)| blocks(*reference))
        .map(|(at, _)| at)
        .collect()
}
