//! A deferral never gets an object deleted.
//!
//! A value that Tenure keeps may not fit the rest of the write, and the API server then says that
//! the object is invalid. With `force`, Flux, Argo CD and kubectl answer that by deleting the
//! object. Such a write never reaches `/validate`, so `/mutate` leaves a note, `/validate` removes
//! it, and while it is there that user may not delete.

use crate::fields::FieldSet;
use crate::ownership::Rule;
use crate::policy::{ConflictPolicy, Mode};
use crate::verdict::facts::digests::is_tenures;
use crate::verdict::facts::grants::KEPT_EDITS;
use crate::verdict::facts::ledger::{Amendment, Note, WriteRecord};
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Finding;
use crate::verdict::reason::Verdict;

fn pending<'l>(write: &Write<'_, 'l>) -> Option<&'l WriteRecord> {
    let context = write.context;
    let mut deferrals = context.ledger.deferrals_of(&write.old.uid(), context.now);
    deferrals.find(|deferred| {
        deferred.by == write.review.user.name && deferred.policy == write.policy.name
    })
}

/// For `/mutate`, unless the patched object cannot be invalid: all else is as it was, or only a
/// count is kept.
pub(crate) fn note(write: &Write<'_, '_>, finding: &Finding<'_>) -> Option<Amendment> {
    let conflicts = finding.conflicts().iter();
    let deferred: Vec<_> = conflicts
        .filter(|conflict| conflict.resolution == ConflictPolicy::Defer)
        .map(|conflict| &conflict.path)
        .collect();
    let is_only_a_count = !write.review.target.is_custom()
        && deferred
            .iter()
            .all(|path| path.starts_with(&["spec", "replicas"]));
    let keeps_a_value =
        has_kept_edits(write) || (finding.verdict() == Verdict::Defer && !is_only_a_count);
    if !keeps_a_value || write.actor.is_preview {
        return None;
    }
    let deferred = FieldSet::of(deferred);
    let mut changes = write.changes.content().iter();
    if changes.all(|(path, _)| deferred.covers(path)) {
        return None;
    }
    Some(Amendment::Add(Note::Deferred(WriteRecord {
        policy: write.policy.name.clone(),
        by: write.review.user.name.to_string(),
        uid: write.old.uid().into(),
        at: write.context.now,
    })))
}

/// The entry of a kept edit also keeps a field that the holder no longer applies, as `value` beside
/// a new `valueFrom`.
fn has_kept_edits(write: &Write<'_, '_>) -> bool {
    let mut entries = write.old.entries.iter();
    write.own_claim().is_some() && entries.any(|entry| entry.manager.starts_with(KEPT_EDITS))
}

/// For `/validate`, which the API server calls only for a valid object.
pub(crate) fn end_of_note(write: &Write<'_, '_>) -> Option<Amendment> {
    if !write.is_an_update() {
        return None;
    }
    Some(Amendment::Remove(Note::Deferred(pending(write)?.clone())))
}

pub(crate) fn refuse<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Needs<Finding<'p>> {
    let context = write.context;
    if !write.is_a_deletion() || finding.verdict() != Verdict::Allow {
        return Ok(finding);
    }
    // The deletion follows the write at once, and may reach another replica before the watch brings
    // the note there.
    if write.actor.mode == Mode::Enforce
        && context.container.is_none()
        && may_have_been_deferred(write)
    {
        context.catch_up_with_the_ledger()?;
    }
    if pending(write).is_some() {
        return Ok(Finding::ForcedRecreate);
    }
    Ok(finding)
}

fn may_have_been_deferred(write: &Write<'_, '_>) -> bool {
    let (rules, _) = write.context.rules_of(write.policy, write.review);
    let mut entries = write.old.entries.iter();
    rules.into_iter().any(Rule::patches) || entries.any(|entry| is_tenures(&entry.manager))
}
