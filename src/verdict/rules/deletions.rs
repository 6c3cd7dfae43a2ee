//! `deletions.protect` and `deletions.limit`. They bind the holder too, and an ordinary unlock does
//! not lift them.

use std::collections::BTreeSet;

use super::limit;
use crate::ownership::{Identity, Object, Policy, Tool, disposable};
use crate::policy::{Mode, Target};
use crate::verdict::facts::actor::Role;
use crate::verdict::facts::context::Context;
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::facts::write::Write;
use crate::verdict::facts::{control_plane, listed};
use crate::verdict::finding::{Fields, Finding};
use crate::verdict::reason::Verdict;

/// Whether `review` deletes something under an enforced policy, or may end a protection. Only fresh
/// answers allow that.
pub(crate) fn cannot_be_undone<'p>(
    mut policies: impl Iterator<Item = &'p Policy>,
    review: &Review<'_>,
) -> bool {
    match review.verb {
        Verb::Delete => {
            let is_judged = !control_plane::includes(&review.user)
                || control_plane::collects_garbage(&review.user);
            is_judged
                && !review.old.is_terminating()
                && policies.any(|policy| policy.mode == Mode::Enforce)
        }
        Verb::Update if review.begins_an_uninstall() => {
            policies.any(|policy| policy.mode == Mode::Enforce)
        }
        Verb::Update if may_end_a_protection(review) => policies
            .filter(|policy| policy.enforces_protection())
            .flat_map(Policy::protections)
            .any(|protection| {
                review.target.is_namespace() || protection.covers(&review.target, &review.old, None)
            }),
        _ => false,
    }
}

fn may_end_a_protection(review: &Review<'_>) -> bool {
    let metadata = review.objects().get("metadata");
    review.old.is_marked_deletable() != review.new.is_marked_deletable()
        || metadata.get("labels").differs()
        || metadata.get("ownerReferences").differs()
}

/// For an object that is deleted by itself. `cascade.rs` does the same for what goes with one.
pub(crate) fn guard<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Needs<Finding<'p>> {
    if write.actor.role == Role::ControlPlane
        || write.context.container.is_some()
        || write.context.is_namespace_terminating
        || write.old.is_terminating()
    {
        return Ok(finding);
    }
    // That the holder tried to prune it is what lets a move go on. But protection may be enforced
    // where that is not.
    let is_held_for_a_move = matches!(finding, Finding::MovePending(_))
        && write.actor.mode == write.context.protection_mode(write.policy);
    let refusal = match write.review.verb {
        Verb::Update if ends_protection(write) => {
            return Ok(match write.permit.to_end_a_protection()? {
                None => Finding::ProtectionRemoved,
                Some(_) if finding.verdict() == Verdict::Deny || finding.unlock().is_some() => {
                    finding
                }
                Some(unlock) => {
                    Finding::Unlocked(unlock, finding.fields().cloned().unwrap_or_default())
                }
            });
        }
        Verb::Delete if is_held_for_a_move || is_reclaimed(write.old) => None,
        Verb::Delete if is_kept_from_this_writer(write)? => Some(Finding::Protected),
        Verb::Delete if finding.verdict() == Verdict::Allow => limit::refusal(write)?,
        _ => None,
    };
    let Some(refusal) = refusal else {
        return Ok(finding);
    };
    Ok(match write.permit.to_pass_the_deletion_guards()? {
        None => {
            // It may go with another object, whose deletion reached another replica.
            if write.context.protection_mode(write.policy) == Mode::Enforce {
                write.context.catch_up_with_the_ledger()?;
            }
            refusal
        }
        Some(unlock) if finding.verdict() == Verdict::Allow => {
            Finding::Unlocked(unlock, Fields::default())
        }
        Some(_) => finding,
    })
}

/// A CSI provisioner erases the storage first, and deletes its `PersistentVolume` last. Refusing
/// that would save nothing, and leave an object that stands for no storage.
fn is_reclaimed(volume: &Object<'_>) -> bool {
    let reclaim_policy = volume.json.get("spec").get("persistentVolumeReclaimPolicy");
    volume.is("", "PersistentVolume")
        && volume.json.get("status").get("phase").text() == "Released"
        && reclaim_policy.text() == "Delete"
}

pub(super) fn is_protected(
    policy: &Policy,
    target: &Target<'_>,
    object: &Object<'_>,
    context: &Context<'_>,
) -> bool {
    if context.is_namespace_deletable {
        return false;
    }
    let mut protections = policy.protections();
    if target.is_namespace() && policy.selects_namespaces() {
        let own_labels = object.labels();
        return protections.any(|protection| protection.covers(target, object, Some(&own_labels)));
    }
    protections.any(|protection| protection.covers(target, object, context.namespace_labels))
}

/// Whether it goes with another object, whose deletion was allowed to take it.
pub(super) fn is_cleared(policy: &Policy, object: &Object<'_>, context: &Context<'_>) -> bool {
    let clearances = &context.ledger.clearances;
    let found = clearances.for_object(object, &policy.name, context.now);
    found.iter().any(|(_, lifts_protection)| *lifts_protection)
}

fn is_kept_from_this_writer(write: &Write<'_, '_>) -> Needs<bool> {
    let Write {
        policy,
        old,
        context,
        ..
    } = *write;
    Ok(is_protected(policy, &write.review.target, old, context)
        && !is_cleared(policy, old, context)
        && !write
            .actor
            .manager
            .is_some_and(|manager| disposable::is_a_passing_hook(old, manager))
        && !removes_a_scratch_volume(write)?)
}

/// An operator that deletes a volume because its owner is going destroys data like anyone else.
fn removes_a_scratch_volume(write: &Write<'_, '_>) -> Needs<bool> {
    let deploys = write.actor.manager.is_some_and(|manager| {
        let is_its_operator = manager.tool.preset.is_none() && write.own_claim().is_some();
        (manager.has_marks() || manager.claims_by_entries) && !is_its_operator
    });
    if !write.actor.is_a_controller() || deploys {
        return Ok(false);
    }
    let Some(owner) = disposable::owner_of_a_scratch_volume(write.old, write.context.now) else {
        return Ok(false);
    };
    let identity = Identity::of_owner(owner, &write.old.namespace);
    let found = listed::read(&[&identity], false, write.context)?.unwrap_or_default();
    Ok(found
        .iter()
        .any(|listed| listed.object.is_unread() || listed.object.uid() == owner.get("uid").text()))
}

fn gains_an_owner(write: &Write<'_, '_>) -> bool {
    let uids = |object: &Object<'_>| -> BTreeSet<String> {
        let owners = object.owner_references();
        owners.map(|owner| owner.get("uid").text().into()).collect()
    };
    !uids(write.new).is_subset(&uids(write.old))
}

/// An annotation, a label or an owner reference would otherwise be a way round the refusal.
fn ends_protection(write: &Write<'_, '_>) -> bool {
    let Write {
        policy,
        review,
        context,
        ..
    } = *write;
    let actor = &write.actor;
    if actor.needs_a_second_person && actor.role == Role::Person {
        // That also takes a held object out of the limit.
        let marks_it = write.new.is_marked_deletable() && !write.old.is_marked_deletable();
        if marks_it && write.held().is_some() {
            return true;
        }
        // The garbage collector's request would be nobody's own.
        if gains_an_owner(write)
            && (write.held().is_some() || is_protected(policy, &review.target, write.old, context))
        {
            return true;
        }
    } else if write.own_claim().is_some() || actor.may_end_any_protection() {
        return false;
    }
    is_protected(policy, &review.target, write.old, context)
        && !is_protected(policy, &review.target, write.new, context)
        && !Tool::generators().any(|generator| generator.is_behind(write.old, &review.user))
}
