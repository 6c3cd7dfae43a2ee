//! Rule 8: the tracking labels and annotations, and the other keys that say who holds an object.

use std::cell::LazyCell;

use crate::fields::FieldPath;
use crate::ownership::{Author, Claim, Declared, LAST_APPLIED, OWN_ANNOTATIONS, Place, Rule, Tool};
use crate::policy::ConflictPolicy;
use crate::verdict::facts::credit::Credit;
use crate::verdict::facts::effort::STEPS_FOR_A_FIELD;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Conflict;

/// What a label or an annotation is to a claim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Key {
    Tracking,
    /// It tells the holder to leave the object alone.
    OptOut,
    LastApplied,
    Tenures,
    Other,
}

impl Key {
    pub(super) fn of(claim: &Claim<'_>, place: Place, key: &str) -> Self {
        let opt_outs = &claim.holder.manager.tool.opt_outs;
        if claim.has_mark(place, key) {
            Self::Tracking
        } else if opt_outs.iter().any(|mark| mark.covers(place, key)) {
            Self::OptOut
        } else if LAST_APPLIED.covers(place, key) {
            Self::LastApplied
        } else if OWN_ANNOTATIONS.covers(place, key) {
            Self::Tenures
        } else {
            Self::Other
        }
    }
}

/// The guarded keys that a write changes on another's object, each with `Error` or `Override`.
pub(super) fn conflicts<'p>(write: &Write<'p, '_>) -> Vec<Conflict<'p>> {
    let Some(held) = write.guarded_claim() else {
        return Vec::new();
    };
    if write.actor.is(held.holder.manager) || write.successor().is_some() {
        return Vec::new();
    }
    write
        .context
        .spend(write.changes.keys().len() * STEPS_FOR_A_FIELD);
    if write.context.is_spent() {
        return Vec::new();
    }
    let credit = LazyCell::new(|| Credit::of(write));
    let cleared_for_the_offer = write.cleared_for_the_offer();
    let mut conflicts = Vec::new();
    for (place, name) in write.changes.keys() {
        let key = Key::of(held, *place, name);
        if !is_guarded(write, held, key) && !poses_as_restored(write, *place, name) {
            continue;
        }
        let path = place.path(name);
        if cleared_for_the_offer.as_ref() == Some(&path) || credit.is_a_mutators(&path) {
            continue;
        }
        let resolution = match write.rule_for(&path) {
            Some(rule) if frees(rule, key, &path) => ConflictPolicy::Override,
            _ => ConflictPolicy::Error,
        };
        conflicts.push(Conflict::new(path, held.holder.clone(), resolution));
    }
    if conflicts.is_empty() && !write.new_claims.include(&held.holder) {
        return ending_the_claim_with_its_keys_in_place(write, held);
    }
    conflicts
}

/// Without entries, marks count only while the object is too large to have any. And they never
/// count on what looks like a copy.
fn ending_the_claim_with_its_keys_in_place<'p>(
    write: &Write<'p, '_>,
    held: &Claim<'p>,
) -> Vec<Conflict<'p>> {
    let mut causes = Vec::new();
    if write.old.is_too_large_to_track() {
        causes.push("managedFields");
    }
    let mut managers = write.policy.managers.iter();
    if managers.any(|manager| manager.has_copied(write.new)) {
        causes.push("ownerReferences");
    }
    causes
        .into_iter()
        .map(|name| FieldPath::of_fields(["metadata", name]))
        .map(|path| Conflict::new(path, held.holder.clone(), ConflictPolicy::Error))
        .collect()
}

fn is_guarded(write: &Write<'_, '_>, held: &Claim<'_>, key: Key) -> bool {
    match key {
        Key::Tracking | Key::OptOut => true,
        Key::LastApplied => {
            Declared::is_client_side(held.holder.manager, write.old)
                && !prepares_a_takeover(write, held)
        }
        Key::Tenures => !write.actor.may_break_glass,
        Key::Other => false,
    }
}

/// A restored object is held less firmly than others.
fn poses_as_restored(write: &Write<'_, '_>, place: Place, key: &str) -> bool {
    Tool::restore_labels().any(|label| label.covers(place, key) && write.old.mark(label).is_none())
}

/// Flux removes kubectl's annotation in a patch of its own, before the apply with which it takes an
/// object over.
fn prepares_a_takeover(write: &Write<'_, '_>, held: &Claim<'_>) -> bool {
    write.new.mark(&LAST_APPLIED).is_none() && write.may_take_over(held)
}

/// A policy's rule for all labels or annotations is not meant to give the claim away, so it has to
/// name the key.
fn frees(rule: &Rule, key: Key, path: &FieldPath) -> bool {
    if rule.on_conflict != Some(ConflictPolicy::Override) {
        return false;
    }
    match rule.author {
        Author::Preset => key != Key::Tenures,
        Author::Policy => key == Key::OptOut && rule.path == *path,
        Author::Exception(_) => false,
    }
}
