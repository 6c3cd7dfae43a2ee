//! The fixups that one policy's final finding calls for.

use super::fixups::Fixups;
use super::notes;
use super::waiting_notes::may_own_the_count;
use crate::fields::{FieldPath, FieldSet, PathStep, Shape};
use crate::ownership::{Entry, HAND_OVER_TO};
use crate::verdict::facts::changes::Edit;
use crate::verdict::facts::grants::KEPT_EDITS;
use crate::verdict::facts::owner_references;
use crate::verdict::facts::permit::ActiveUnlock;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{Fields, Finding};
use crate::verdict::reason::Verdict;
use crate::verdict::rules::replicas;

/// For an update that the rules have looked at.
pub(crate) fn fixups_for(write: &Write<'_, '_>, finding: &Finding<'_>) -> Fixups {
    let mut fixups = Fixups::default();
    match finding {
        Finding::Fields(fields) => {
            keep_holds(write, fields, &mut fixups);
            keep_the_offer(write, &mut fixups);
            keep_the_difference_open(write, &mut fixups);
            leave_the_count(write, fields, &mut fixups);
            remove_ended_unlocks(write, &mut fixups);
            if finding.verdict() != Verdict::Deny {
                notes::remember_shared(write, fields, &mut fixups);
                notes::settle(write, fields, &mut fixups);
            }
        }
        Finding::OwnerGone(fields) => keep_holds(write, fields, &mut fixups),
        Finding::Unlocked(unlock, fields) => match &fields.edit {
            Some(edit) if !adds_its_own_claim(write) => {
                keep_the_claim(write, edit, unlock, &mut fixups);
            }
            Some(_) => keep_holds(write, fields, &mut fixups),
            None => {}
        },
        _ => {}
    }
    fixups
}

/// An offer stands until it is taken or withdrawn, and can be taken.
fn keep_the_offer(write: &Write<'_, '_>, fixups: &mut Fixups) {
    if let Some(mark) = write.mark_in_the_offers_way()
        && write.new.mark(mark).is_some()
    {
        fixups
            .removed_marks
            .insert((mark.place, mark.key.to_string()));
    }
    let (Some(own), Some(offer)) = (write.own_claim(), write.old.mark(&HAND_OVER_TO)) else {
        return;
    };
    // A tool that replaces whole objects drops the annotations that it does not know.
    let manager = own.holder.manager;
    let drops_it_unknowingly = write.new.mark(&HAND_OVER_TO).is_none()
        && write.review.subresource.is_empty()
        && write.added_claims().next().is_none()
        && !own.holder.is_named_by(&offer)
        && !manager
            .entries(write.old)
            .any(|entry| entry.owns(&HAND_OVER_TO))
        && (write.review.field_manager.is_empty()
            || manager.writes_as(&write.review.field_manager));
    if drops_it_unknowingly {
        fixups
            .values
            .insert(&HAND_OVER_TO.place.path(&HAND_OVER_TO.key));
    }
}

/// A tool that took a kept edit for the API server's doing would not revert it after the unlock.
fn keep_the_difference_open(write: &Write<'_, '_>, fixups: &mut Fixups) {
    let context = write.context;
    let is_open =
        |name: &str| name.starts_with(KEPT_EDITS) && !context.ledger.has_ended(name, context.now);
    if let Some(own) = write.own_claim()
        && let Some(mark) = &own.holder.manager.tool.accepts_the_difference_in
        && write.new.mark(mark).is_some()
        && write
            .old
            .entries
            .iter()
            .any(|entry| is_open(&entry.manager))
    {
        fixups
            .removed_marks
            .insert((mark.place, mark.key.to_string()));
    }
}

/// An applier that got the count back would drop it again at each apply.
fn leave_the_count(write: &Write<'_, '_>, fields: &Fields<'_>, fixups: &mut Fixups) {
    if !fields.leaves_the_count {
        return;
    }
    let count = replicas::path();
    let mut owners = write.old.entries.iter().filter(|entry| entry.lists(&count));
    if owners.all(|entry| entry.is_apply) {
        fixups.disowned.insert(&count);
    }
}

fn adds_its_own_claim(write: &Write<'_, '_>) -> bool {
    write
        .added_claims()
        .any(|claim| write.actor.is(claim.holder.manager))
}

/// A write that goes through must not cost the holder what it holds.
fn keep_holds(write: &Write<'_, '_>, fields: &Fields<'_>, fixups: &mut Fixups) {
    for path in &fields.respelt {
        if path.steps().iter().all(PathStep::is_stable) {
            fixups.values.insert(path);
        }
    }
    for conflict in &fields.conflicts {
        if conflict.stays_held {
            fixups.owners.insert(&conflict.path);
        }
    }
    if !write.is_a_restore_or_a_copy() {
        fixups.unblocked = owner_references::to_unblock(write);
    } else if !write.actor.restores_backups() {
        // A later update of the copy may leave out the controller reference, and the entries that
        // were copied would then make a claim.
        for manager in &write.policy.managers {
            let copied = manager.entries(write.new);
            let names = copied.map(|entry| entry.manager.to_string());
            fixups.removed_entries.extend(names);
        }
    }
}

/// An edited field stays its holder's. And `rollout undo` or `kubectl apply` replace the
/// annotations along with the content, which must not change the claim.
fn keep_the_claim(write: &Write<'_, '_>, edit: &Edit, unlock: &ActiveUnlock, fixups: &mut Fixups) {
    let edited: FieldSet = edit.fields.iter().map(FieldPath::restorable).collect();
    if edit.changes_content {
        fixups.values.extend(&edit.marks);
    }
    for path in &edit.taken {
        if edit.changes_content || edited.contains(path) {
            fixups.owners.insert(path);
        }
    }
    fixups.unblocked = owner_references::to_unblock(write);
    if write.held().is_none() || edited.is_empty() {
        return;
    }
    // Without `keepEdits` too, since the Unlock may yet be renewed with it.
    notes::remember(write, edited.paths(), fixups);
    let Some(entry) = &unlock.keeps_edits_in else {
        return;
    };
    if may_own_the_count(write) {
        for field in edited.paths() {
            fixups.note(entry.clone(), &field);
        }
        return;
    }
    // An entry that came with a `Scale` lists the count as an owner does, which is no longer read
    // once it has notes.
    let entries = write.old.entries.iter();
    let earlier = entries.filter(|earlier| earlier.manager == **entry);
    let kept = Shape::new(earlier.map(Entry::kept_fields));
    for field in edited.paths().iter().chain(&kept.fields().paths()) {
        fixups.note(entry.clone(), &notes::kept_path(field));
    }
}

/// A manager's next write clears away the entries that listed the edits.
fn remove_ended_unlocks(write: &Write<'_, '_>, fixups: &mut Fixups) {
    if write.actor.manager.is_none()
        || write.held().is_none()
        || write.permit.may_let_the_writer_in()
    {
        return;
    }
    let context = write.context;
    for entry in &write.old.entries {
        let name = &entry.manager;
        if name.starts_with(KEPT_EDITS) && context.ledger.has_ended(name, context.now) {
            fixups.removed_entries.push(name.to_string());
        }
    }
}
