//! Rule 8: the tracking labels and annotations, and the other keys that say who holds an object.

use std::cell::LazyCell;

use crate::fields::FieldPath;
use crate::json::{Pair, changed_members};
use crate::ownership::{Author, Claim, Declared, LAST_APPLIED, OWN_ANNOTATIONS, Place, Rule};
use crate::policy::ConflictPolicy;
use crate::verdict::facts::credit::Credit;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Conflict;

/// What a label or an annotation is to a claim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Key {
    Tracking,
    /// It tells the holder to leave the object alone.
    OptOut,
    LastApplied,
    Tenures,
    Other,
}

impl Key {
    pub(crate) fn of(claim: &Claim<'_>, place: Place, key: &str) -> Self {
        let kinds = [
            (claim.has_mark(place, key), Self::Tracking),
            (
                claim
                    .holder
                    .manager
                    .tool
                    .opt_outs
                    .iter()
                    .any(|mark| mark.covers(place, key)),
                Self::OptOut,
            ),
            (LAST_APPLIED.covers(place, key), Self::LastApplied),
            (OWN_ANNOTATIONS.covers(place, key), Self::Tenures),
        ];
        kinds
            .into_iter()
            .find_map(|(applies, kind)| applies.then_some(kind))
            .unwrap_or(Self::Other)
    }
}

/// The labels and annotations that come, go or change.
pub(crate) fn changed<'a>(
    write: &Write<'_, 'a>,
) -> impl Iterator<Item = (Place, String)> + use<'a> {
    let (old, new) = (write.old, write.new);
    Place::BOTH.into_iter().flat_map(|place| {
        let changed = changed_members(Pair::new(old.map(place), new.map(place))).into_iter();
        changed
            .filter(|(_, values)| values.differs())
            .map(move |(key, _)| (place, key.into_owned()))
    })
}

/// The guarded keys that a write changes on another's object, each with `Error` or `Override`.
pub(crate) fn conflicts<'p>(write: &Write<'p, '_>) -> Vec<Conflict<'p>> {
    let held = write
        .guarded_claim()
        .filter(|held| !write.actor.is(held.holder.manager) && write.successor().is_none());
    let Some(held) = held else { return Vec::new() };
    let conflict = |path, resolution| Conflict::new(path, held.holder.clone(), resolution);
    let guarded = changed(write).map(|(place, key)| (Key::of(held, place, &key), place.path(&key)));
    let credit = LazyCell::new(|| Credit::of(write));
    let guarded =
        guarded.filter(|(key, path)| is_guarded(write, held, *key) && !credit.is_a_mutators(path));
    let mut conflicts: Vec<_> = guarded
        .map(|(key, path)| {
            let is_allowed = write
                .rule_for(&path)
                .is_some_and(|rule| frees(rule, key, &path));
            conflict(
                path,
                if is_allowed {
                    ConflictPolicy::Override
                } else {
                    ConflictPolicy::Error
                },
            )
        })
        .collect();
    // A claim can also end with its keys in place. Without entries they count only while the object is too large to
    // have any, and they never count on what looks like a copy.
    if conflicts.is_empty() && !write.new_claims.include(&held.holder) {
        let looks_copied = write
            .policy
            .managers
            .iter()
            .any(|manager| manager.has_copied(write.new));
        let causes = [
            (write.old.is_too_large_to_track(), "managedFields"),
            (looks_copied, "ownerReferences"),
        ];
        let paths = causes
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, name)| FieldPath::of_fields(["metadata", name]));
        conflicts.extend(paths.map(|path| conflict(path, ConflictPolicy::Error)));
    }
    conflicts
}

fn is_guarded(write: &Write<'_, '_>, held: &Claim<'_>, key: Key) -> bool {
    // Flux removes kubectl's annotation in a patch of its own, before the apply with which it takes an object over.
    let prepares_a_takeover =
        || write.new.mark(&LAST_APPLIED).is_none() && write.may_take_over(held);
    match key {
        Key::Tracking | Key::OptOut => true,
        Key::LastApplied => {
            Declared::is_client_side(held.holder.manager, write.old) && !prepares_a_takeover()
        }
        Key::Tenures => !write.actor.may_break_glass,
        Key::Other => false,
    }
}

/// A policy's rule for all labels or annotations is not meant to give the claim away, so it has to name the key.
fn frees(rule: &Rule, key: Key, path: &FieldPath) -> bool {
    rule.on_conflict == Some(ConflictPolicy::Override)
        && match rule.author {
            Author::Preset => key != Key::Tenures,
            Author::Policy => key == Key::OptOut && rule.path == *path,
            Author::Exception(_) => false,
        }
}
