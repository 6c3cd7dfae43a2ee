//! Rules 3 to 9 of `docs/verdicts.md`, one function each. The first that decides ends it.

use super::conflicts;
use super::marks::{self, Key};
use crate::ownership::config_sync::{self, MANAGER, ObjectId, ReconcilerAction, validate_manager};
use crate::ownership::{Basis, Entry, HAND_OVER_TO};
use crate::policy::ConflictPolicy;
use crate::verdict::facts::actor::{Role, is_written};
use crate::verdict::facts::digests::is_tenures;
use crate::verdict::facts::owner_references;
use crate::verdict::facts::review::Verb;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Finding;

pub(crate) fn apply<'p>(write: &Write<'p, '_>) -> Finding<'p> {
    restored_or_copied(write)
        .or_else(|| reserved_name(write))
        .or_else(|| another_reconcilers_object(write))
        .or_else(|| someone_elses_inventory(write))
        .or_else(|| a_release_record(write))
        .or_else(|| forged_claim(write))
        .or_else(|| deletion(write))
        .or_else(|| shared_container(write))
        .or_else(|| takeover(write))
        .unwrap_or_else(|| marks_and_fields(write))
}

/// These skip rules 3 to 8. What a restore overwrites is still recorded.
fn restored_or_copied<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    if !write.is_a_restore_or_a_copy() {
        return None;
    }
    if write.actor.restores_backups() && write.is_an_update() {
        let fields = conflicts::find(write, Vec::new());
        return Some(Finding::Fields(fields.unwrap_or_default()));
    }
    Some(Finding::nothing())
}

/// Rule 3: it is made under the field manager name of a manager that the user is not, or under one
/// of Tenure's.
pub(crate) fn reserved_name<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    if let Some((manager, name)) = write.actor.borrowed {
        return Some(Finding::ReservedFieldManager {
            name: name.to_owned(),
            manager: Some(manager),
        });
    }
    let review = write.review;
    let name = if is_tenures(&review.field_manager) {
        &review.field_manager
    } else if write.is_an_update() && !review.has_too_many_entries() {
        let mut entries = review.new.entries.iter();
        &entries.find(|entry| is_forged(write, entry))?.manager
    } else {
        return None;
    };
    Some(Finding::ReservedFieldManager {
        name: name.to_string(),
        manager: None,
    })
}

/// `/validate` also sees the entries that `/mutate` has added to this very write.
fn is_forged(write: &Write<'_, '_>, entry: &Entry<'_>) -> bool {
    let was_waiting = || {
        let notes = write.context.scale_notes_of(write.old);
        notes.is_some_and(|notes| notes.entries.contains_key(&*entry.manager))
    };
    is_tenures(&entry.manager)
        && is_written(entry, write.review)
        && (!entry.is_apply
            || write.permit.rules_out_kept_edits_in(&entry.manager) && !was_waiting())
}

/// Rule 4: a Config Sync reconciler writes to another's object.
fn another_reconcilers_object<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let reconciler = write.actor.reconciler?;
    let Write { old, new, .. } = write;
    let action = match write.review.verb {
        Verb::Create => ReconcilerAction::Create,
        Verb::Delete => ReconcilerAction::Delete,
        Verb::Update | Verb::Connect => ReconcilerAction::Update,
    };
    let id = ObjectId::of(if old.exists() { old } else { new });
    let offer = old.mark(&HAND_OVER_TO).unwrap_or_default();
    let mut rivals = write.added_claims();
    let has_lapsed = rivals
        .any(|rival| write.is_let_go_to(rival) || rival.holder.is_named_by(&offer))
        || write.released.iter().any(|manager| write.actor.is(manager));
    // The new annotation is checked too, or a reconciler could sign its object over to any other.
    let sides: &[_] = if has_lapsed { &[new] } else { &[old, new] };
    let conflict = sides
        .iter()
        .filter_map(|object| object.mark(&MANAGER))
        .find_map(|annotation| validate_manager(reconciler, &annotation, &id, action).err());
    let takes_it_back = !has_lapsed
        && write.added_claims().next().is_some()
        && old.mark(&MANAGER).is_some()
        && write
            .held()
            .is_some_and(|held| held.holder.is_named_by(&offer));
    let cause = match conflict {
        Some(conflict) => conflict.to_string(),
        None if takes_it_back => format!("it was handed over, so {reconciler} may not adopt it"),
        None => return None,
    };
    Some(Finding::AnotherReconcilers {
        rival: write.new_claims.of(write.actor.manager?).cloned(),
        cause,
    })
}

/// Rule 4: anyone else writes to one of its inventories.
fn someone_elses_inventory<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let mut managers = write.policy.managers.iter();
    let config_sync = managers.find(|manager| manager.tool.reconciler_rules)?;
    if !config_sync::is_inventory(write.old) && !config_sync::is_inventory(write.new) {
        return None;
    }
    let writer = write.actor.manager;
    let may_write = write.actor.role == Role::GarbageCollector
        || writer.is_some_and(|writer| writer.tool.reconciler_rules);
    (!may_write).then_some(Finding::Inventory(config_sync))
}

/// Rule 4: a user who is no manager writes the record of a Helm release. Helm writes that first,
/// and so fails cleanly.
fn a_release_record<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let helm = write.review.release_keeper(write.policy)?;
    let only_labels_it = write.actor.is_a_controller()
        && write.is_an_update()
        && !write.objects().get("data").differs();
    let may_write = write.actor.manager.is_some()
        || write.actor.role == Role::GarbageCollector
        || only_labels_it;
    (!may_write).then_some(Finding::ReleaseRecord(helm))
}

/// Rule 5: it adds a claim of another manager.
fn forged_claim<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let mut added = write.added_claims();
    let forged = added.find(|claim| !write.actor.is(claim.holder.manager))?;
    Some(Finding::ForgedClaim(forged.clone()))
}

/// Rule 6: it deletes a claimed object.
fn deletion<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    if !write.is_a_deletion() {
        return None;
    }
    let held = write.held()?;
    let is_collected = write.actor.role == Role::GarbageCollector;
    let may_delete = write.actor.is(held.holder.manager)
        || !held.guards_against_deletion(write.old)
        || (is_collected && owner_references::has_a_declared_one(held, write.old));
    Some(if may_delete {
        Finding::Deleted { inside: 0 }
    } else if is_collected {
        Finding::Collected
    } else {
        Finding::Claimed
    })
}

/// Rule 7: a second instance applies a Namespace or a CRD, and changes only the tracking labels.
fn shared_container<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let held = write.guarded_claim()?;
    let rival = write.added_claims().next()?;
    let is_container = write.old.is("", "Namespace")
        || write
            .old
            .is("apiextensions.k8s.io", "CustomResourceDefinition");
    if !is_container
        || rival.holder.manager != held.holder.manager
        || write.may_succeed(rival, held)
    {
        return None;
    }
    let metadata = write.objects().get("metadata");
    if write.objects().get("spec").differs()
        || metadata.get("ownerReferences").differs()
        || metadata.get("finalizers").differs()
    {
        return None;
    }
    let changes_only_marks = write.changes.keys().iter().all(|(place, key)| {
        let meanings = [Key::of(held, *place, key), Key::of(rival, *place, key)];
        meanings.contains(&Key::Tracking) || meanings.contains(&Key::LastApplied)
    });
    changes_only_marks.then(|| Finding::Shared(rival.clone()))
}

/// Rule 7: it claims a claimed object, with no hand-over and no higher precedence.
fn takeover<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let held = write.guarded_claim()?;
    if matches!(held.basis, Basis::Entry) {
        return None;
    }
    let mut added = write.added_claims();
    let rival = added.find(|rival| !write.may_succeed(rival, held))?;
    Some(Finding::Takeover(rival.clone()))
}

/// Rules 8 and 9: it changes the keys that say who holds the object, or fields that someone else
/// holds.
fn marks_and_fields<'p>(write: &Write<'p, '_>) -> Finding<'p> {
    if !write.is_an_update() {
        return Finding::nothing();
    }
    let (refused, allowed): (Vec<_>, _) = marks::conflicts(write)
        .into_iter()
        .partition(|conflict| conflict.resolution == ConflictPolicy::Error);
    if !refused.is_empty() {
        return Finding::MarkEdited(refused);
    }
    match conflicts::find(write, allowed) {
        Ok(fields) => Finding::Fields(fields),
        Err(unreadable) => Finding::undecided(unreadable.to_string(), write.policy),
    }
}
