//! Moving Tenure's notes from a `Scale` to the ledger, and from there to the object.
//! `facts/scale_notes.rs` says why.

use std::collections::BTreeMap;

use super::fixups::Fixups;
use crate::fields::FieldSet;
use crate::policy::Mode;
use crate::verdict::facts::ledger::{Amendment, Note};
use crate::verdict::facts::review::Review;
use crate::verdict::facts::scale_notes::ScaleNotes;
use crate::verdict::facts::write::Write;

/// Whether this is a `Scale` whose notes may go on the object, as entries that own the count.
pub(super) fn may_own_the_count(write: &Write<'_, '_>) -> bool {
    let stops_at_a_conflict = write.held().is_some_and(|held| {
        let manager = held.holder.manager;
        !manager.tool.forces_its_applies && manager.entries(write.old).any(|entry| entry.is_apply)
    });
    write.review.is_scale() && !stops_at_a_conflict
}

fn waiting(write: &Write<'_, '_>) -> BTreeMap<String, FieldSet> {
    let context = write.context;
    let mut waiting = BTreeMap::new();
    let notes = context.scale_notes_of(write.old);
    for (name, fields) in notes.into_iter().flat_map(|notes| &notes.entries) {
        if !context.ledger.has_ended(name, context.now)
            && let Ok(fields) = fields.to_string().parse()
        {
            waiting.insert(name.clone(), fields);
        }
    }
    waiting
}

/// Takes the notes out of the fixups of a `Scale` that must not carry them.
pub(crate) fn put_aside(write: &Write<'_, '_>, fixups: &mut Fixups) -> Option<Amendment> {
    if !write.review.is_scale() || may_own_the_count(write) || fixups.noted.is_empty() {
        return None;
    }
    let mut all = waiting(write);
    for (name, fields) in std::mem::take(&mut fixups.noted) {
        all.entry(name).or_default().absorb(fields);
    }
    if write.review.dry_run {
        return None;
    }
    let mut notes = ScaleNotes {
        namespace: write.old.namespace.to_string(),
        uid: write.old.uid().into(),
        entries: BTreeMap::new(),
        at: write.context.now,
    };
    for (name, fields) in all {
        let fields_v1 = serde_json::from_str(&fields.to_string()).ok()?;
        notes.entries.insert(name, fields_v1);
    }
    Some(Amendment::Add(Note::Scale(notes)))
}

fn can_carry_notes(write: &Write<'_, '_>) -> bool {
    write.is_an_update() && write.review.subresource.is_empty() && write.actor.mode == Mode::Enforce
}

/// For `/mutate`: puts on the object the waiting notes that this write does not end.
pub(crate) fn carry_over(write: &Write<'_, '_>, fixups: &mut Fixups) {
    if !can_carry_notes(write) {
        return;
    }
    for (name, fields) in waiting(write) {
        for path in fields.outside(&fixups.forgotten).paths() {
            fixups.note(name.clone(), &path);
        }
    }
}

/// For `/validate`, once a write is allowed. The write that carries the notes may yet lose to
/// another and be tried again, so they wait until a later one shows that they were stored.
pub(crate) fn end_of_wait(write: &Write<'_, '_>) -> Option<Amendment> {
    let notes = write.context.scale_notes_of(write.old)?;
    let Review { old, new, .. } = write.review;
    let are_on_their_way = waiting(write).iter().any(|(name, fields)| {
        new.has_entry_with(name, fields) && !old.has_entry_with(name, fields)
    });
    (can_carry_notes(write) && !write.review.dry_run && !are_on_their_way)
        .then(|| Amendment::Remove(Note::Scale(notes.clone())))
}
