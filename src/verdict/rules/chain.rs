//! Rules 3 to 9 of `docs/verdicts.md`, one function each. The first that decides ends it.

use super::marks::{self, Key};
use super::{conflicts, owner_references};
use crate::ownership::config_sync::{self, MANAGER, ObjectId, ReconcilerAction, validate_manager};
use crate::ownership::{Basis, Entry, Place};
use crate::policy::ConflictPolicy;
use crate::verdict::facts::actor::{Role, is_written};
use crate::verdict::facts::ledger::KEPT_EDITS;
use crate::verdict::facts::review::Verb;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Finding;
use crate::verdict::patch::digests;

pub(crate) fn apply<'p>(write: &Write<'p, '_>) -> Finding<'p> {
    // A restored or copied object has another's labels and managedFields, and is meant to.
    if write.review.verb != Verb::Delete
        && (write.actor.restores_backups() || write.is_to_the_writers_copy())
    {
        return restored_or_copied(write);
    }
    reserved_name(write)
        .or_else(|| another_reconcilers_object(write))
        .or_else(|| someone_elses_inventory(write))
        .or_else(|| a_release_record(write))
        .or_else(|| forged_claim(write))
        .or_else(|| deletion(write))
        .or_else(|| shared_container(write))
        .or_else(|| takeover(write))
        .unwrap_or_else(|| marks_and_fields(write))
}

fn restored_or_copied<'p>(write: &Write<'p, '_>) -> Finding<'p> {
    let is_a_restore = write.actor.restores_backups() && write.review.verb == Verb::Update;
    let mut fields = if is_a_restore {
        conflicts::find(write, Vec::new()).unwrap_or_default()
    } else {
        <_>::default()
    };
    if !is_a_restore {
        // A later update may leave out the controller reference, and those entries would then make a claim.
        let copied = write
            .policy
            .managers
            .iter()
            .flat_map(|manager| manager.entries(write.new));
        fields
            .fixups
            .removed_entries
            .extend(copied.map(|entry| entry.manager.to_string()));
    }
    Finding::Fields(fields)
}

/// Rule 3: it is made under the field manager name of a manager that the user is not, or under one of Tenure's.
pub(crate) fn reserved_name<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    if let Some((manager, name)) = write.actor.borrowed {
        return Some(Finding::ReservedFieldManager {
            name: name.to_owned(),
            manager: Some(manager),
        });
    }
    let Write {
        review,
        context,
        grants,
        ..
    } = write;
    // `/validate` also sees the entries that `/mutate` has added to this very write.
    let is_forged = |entry: &&Entry<'_>| {
        let has_no_unlock =
            || context.ledger.is_known && !context.ledger.keeps_edits_in(&entry.manager);
        let is_not_for_the_user = || {
            entry.manager.starts_with(KEPT_EDITS)
                && (has_no_unlock() || grants.keep_others_edits_in(&entry.manager))
        };
        digests::is_tenures(&entry.manager)
            && is_written(entry, review)
            && (!entry.is_apply || is_not_for_the_user())
    };
    let forged = || {
        if review.has_too_many_entries() {
            return None;
        }
        review
            .new
            .entries
            .iter()
            .filter(|_| review.verb == Verb::Update)
            .find(is_forged)
            .map(|entry| &entry.manager)
    };
    let name = Some(&review.field_manager)
        .filter(|name| digests::is_tenures(name))
        .or_else(forged)?;
    Some(Finding::ReservedFieldManager {
        name: name.to_string(),
        manager: None,
    })
}

/// Rule 4: a Config Sync reconciler writes to another's object.
fn another_reconcilers_object<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let (reconciler, Write { old, new, .. }) = (write.actor.reconciler?, write);
    let action = match write.review.verb {
        Verb::Create => ReconcilerAction::Create,
        Verb::Delete => ReconcilerAction::Delete,
        Verb::Update | Verb::Connect => ReconcilerAction::Update,
    };
    let id = ObjectId::of(if old.exists() { old } else { new });
    let has_lapsed = write.added_claims().any(|rival| write.is_let_go_to(rival))
        || write.released.iter().any(|manager| write.actor.is(manager));
    // The new annotation is checked too, or a reconciler could sign its object over to any other.
    let sides = if has_lapsed {
        vec![new]
    } else {
        vec![old, new]
    };
    let mut annotations = sides.into_iter().filter_map(|object| object.mark(&MANAGER));
    let conflict = annotations
        .find_map(|annotation| validate_manager(reconciler, &annotation, &id, action).err())?;
    let rival = write.new_claims.of(write.actor.manager?).cloned();
    Some(Finding::AnotherReconcilers {
        rival,
        cause: conflict.to_string(),
    })
}

/// Rule 4: anyone else writes to one of its inventories.
fn someone_elses_inventory<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let manager = write
        .policy
        .managers
        .iter()
        .find(|manager| manager.tool.reconciler_rules)?;
    let is_closed = [write.old, write.new]
        .into_iter()
        .any(config_sync::is_inventory)
        && write.actor.role != Role::GarbageCollector
        && !write
            .actor
            .manager
            .is_some_and(|writer| writer.tool.reconciler_rules);
    is_closed.then_some(Finding::Inventory(manager))
}

/// Rule 4: a user who is no manager writes the record of a Helm release. Helm writes that first, and so fails cleanly.
fn a_release_record<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let manager = write
        .review
        .release_keeper(write.policy)
        .filter(|_| write.actor.manager.is_none())?;
    let only_labels_it = write.actor.is_a_controller()
        && !write.objects().get("data").differs()
        && write.review.verb == Verb::Update;
    (write.actor.role != Role::GarbageCollector && !only_labels_it)
        .then_some(Finding::ReleaseRecord(manager))
}

/// Rule 5: it adds a claim of another manager.
fn forged_claim<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    write
        .added_claims()
        .find(|claim| !write.actor.is(claim.holder.manager))
        .cloned()
        .map(Finding::ForgedClaim)
}

/// Rule 6: it deletes a claimed object.
fn deletion<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let held = write.held().filter(|_| write.review.verb == Verb::Delete)?;
    Some(match write.actor.role {
        _ if write.actor.is(held.holder.manager) || !held.guards_against_deletion(write.old) => {
            Finding::Deleted { inside: 0 }
        }
        Role::GarbageCollector if owner_references::has_a_declared_one(held, write.old) => {
            Finding::Deleted { inside: 0 }
        }
        Role::GarbageCollector => Finding::Collected,
        _ => Finding::Claimed,
    })
}

/// Rule 7: a second instance applies a Namespace or a CRD, and changes nothing but the tracking labels.
fn shared_container<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let (held, rival, old) = (
        write.guarded_claim()?,
        write.added_claims().next()?,
        write.old,
    );
    let is_container =
        old.is("", "Namespace") || old.is("apiextensions.k8s.io", "CustomResourceDefinition");
    let is_tracking = |(place, key): (Place, String)| {
        [held, rival].iter().any(|claim| {
            matches!(
                Key::of(claim, place, &key),
                Key::Tracking | Key::LastApplied
            )
        })
    };
    let is_shared = is_container
        && rival.holder.manager == held.holder.manager
        && !write.may_succeed(rival, held)
        && !write.objects().get("spec").differs()
        && ["ownerReferences", "finalizers"]
            .iter()
            .all(|list| !write.objects().get("metadata").get(list).differs())
        && marks::changed(write).all(is_tracking);
    is_shared.then(|| Finding::Shared(rival.clone()))
}

/// Rule 7: it claims a claimed object, with no hand-over and no higher precedence.
fn takeover<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let held = write
        .guarded_claim()
        .filter(|held| !matches!(held.basis, Basis::Entry))?;
    write
        .added_claims()
        .find(|rival| !write.may_succeed(rival, held))
        .cloned()
        .map(Finding::Takeover)
}

/// Rules 8 and 9: it changes the keys that say who holds the object, or fields that someone else holds.
fn marks_and_fields<'p>(write: &Write<'p, '_>) -> Finding<'p> {
    if write.review.verb != Verb::Update {
        return Finding::nothing();
    }
    let (refused, allowed): (Vec<_>, _) = marks::conflicts(write)
        .into_iter()
        .partition(|conflict| conflict.resolution == ConflictPolicy::Error);
    if !refused.is_empty() {
        return Finding::MarkEdited(refused);
    }
    match conflicts::find(write, allowed) {
        Ok(mut fields) => {
            fields.fixups.unblocked = owner_references::to_unblock(write);
            Finding::Fields(fields)
        }
        Err(unreadable) => write.undecided(&unreadable),
    }
}
