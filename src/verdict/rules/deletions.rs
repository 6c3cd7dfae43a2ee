//! `deletions.protect` and `deletions.limit`. They bind the holder too, and an ordinary unlock does
//! not lift them.

use super::limit;
use crate::ownership::{Object, Policy};
use crate::policy::Mode;
use crate::verdict::facts::actor::Role;
use crate::verdict::facts::control_plane;
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::facts::write::Write;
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

pub(crate) fn guard<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Needs<Finding<'p>> {
    if write.actor.role == Role::ControlPlane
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
        Verb::Update if ends_protection(write) => return Ok(Finding::ProtectionRemoved),
        Verb::Delete if is_held_for_a_move || reclaims_a_volume(write) => None,
        Verb::Delete if is_protected(write, write.old) => Some(Finding::Protected),
        Verb::Delete if finding.verdict() == Verdict::Allow => limit::refusal(write)?,
        _ => None,
    };
    let Some(refusal) = refusal else {
        return Ok(finding);
    };
    Ok(match write.permit.to_pass_the_deletion_guards()? {
        None => refusal,
        Some(unlock) if finding.verdict() == Verdict::Allow => {
            Finding::Unlocked(unlock, Fields::default())
        }
        Some(_) => finding,
    })
}

/// A CSI provisioner erases the storage first, and deletes its `PersistentVolume` last. Refusing
/// that would save nothing, and leave an object that stands for no storage.
fn reclaims_a_volume(write: &Write<'_, '_>) -> bool {
    let volume = write.old.json;
    write.actor.role == Role::Controller
        && write.old.is("", "PersistentVolume")
        && volume.get("status").get("phase").text() == "Released"
        && volume
            .get("spec")
            .get("persistentVolumeReclaimPolicy")
            .text()
            == "Delete"
}

fn is_protected(write: &Write<'_, '_>, object: &Object<'_>) -> bool {
    let target = &write.review.target;
    let mut protections = write.policy.protections();
    if target.is_namespace() && write.policy.selects_namespaces() {
        let own_labels = object.labels();
        return protections.any(|protection| protection.covers(target, object, Some(&own_labels)));
    }
    protections.any(|protection| protection.covers(target, object, write.context.namespace_labels))
}

/// An annotation, a label or an owner reference would otherwise be a way round the refusal.
fn ends_protection(write: &Write<'_, '_>) -> bool {
    let may = write.own_claim().is_some() || write.actor.may_end_any_protection();
    !may && is_protected(write, write.old) && !is_protected(write, write.new)
}
