//! A deferral never gets an object deleted.
//!
//! A value that Tenure keeps may not fit the rest of the write, and the API server then says that the object is
//! invalid. With `force`, Flux, Argo CD and kubectl answer that by deleting the object. Such a write never reaches
//! `/validate`, so `/mutate` leaves a note, `/validate` removes it, and while it is there that user may not delete.

use crate::fields::FieldSet;
use crate::ownership::Rule;
use crate::policy::{ConflictPolicy, Mode};
use crate::verdict::facts::changes::Changes;
use crate::verdict::facts::ledger::{Amendment, KEPT_EDITS, Note, WriteRecord};
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::review::Verb;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Finding;
use crate::verdict::patch::digests::is_tenures;
use crate::verdict::reason::Verdict;

fn pending<'l>(write: &Write<'_, 'l>) -> Option<&'l WriteRecord> {
    let mut deferrals = write
        .context
        .ledger
        .deferrals_of(&write.old.uid(), write.context.now);
    deferrals.find(|deferred| {
        deferred.by == write.review.user.name && deferred.policy == write.policy.name
    })
}

/// For `/mutate`, unless the patched object cannot be invalid: all else is as it was, or only a count is kept.
pub(crate) fn note(write: &Write<'_, '_>, finding: &Finding<'_>) -> Option<Amendment> {
    let Write {
        review, context, ..
    } = write;
    let deferred = finding
        .conflicts()
        .iter()
        .filter(|one| one.resolution == ConflictPolicy::Defer)
        .map(|one| &one.path);
    let is_only_a_count = !review.target.is_custom()
        && deferred
            .clone()
            .all(|path| path.starts_with(&["spec", "replicas"]));
    // The entry of a kept edit also keeps a field that the holder no longer applies, as `value` beside a new `valueFrom`.
    let has_kept_edits = review.verb == Verb::Update
        && write.own_claim().is_some()
        && write
            .old
            .entries
            .iter()
            .any(|entry| entry.manager.starts_with(KEPT_EDITS));
    let keeps_a_value = has_kept_edits || (finding.verdict() == Verdict::Defer && !is_only_a_count);
    if !keeps_a_value || write.actor.is_preview {
        return None;
    }
    let deferred = FieldSet::of(deferred);
    let changes_more = Changes::of(write)
        .outside_metadata()
        .iter()
        .any(|(path, _)| !deferred.covers(path));
    let (policy, by, uid) = (
        write.policy.name.clone(),
        review.user.name.to_string(),
        write.old.uid().into(),
    );
    changes_more.then_some(Amendment::Add(Note::Deferred(WriteRecord {
        policy,
        by,
        uid,
        at: context.now,
    })))
}

/// For `/validate`, which the API server calls only for a valid object.
pub(crate) fn end_of_note(write: &Write<'_, '_>) -> Option<Amendment> {
    pending(write)
        .filter(|_| write.review.verb == Verb::Update)
        .cloned()
        .map(Note::Deferred)
        .map(Amendment::Remove)
}

pub(crate) fn refuse<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Needs<Finding<'p>> {
    let Write {
        review, context, ..
    } = write;
    if review.verb != Verb::Delete || finding.verdict() != Verdict::Allow {
        return Ok(finding);
    }
    // The deletion follows the write at once, and may reach another replica before the watch brings the note there.
    if may_have_been_deferred(write)
        && write.actor.mode == Mode::Enforce
        && context.container.is_none()
    {
        context.doubt_about_the_ledger(&review.target.namespace)?;
    }
    Ok(if pending(write).is_some() {
        Finding::ForcedRecreate
    } else {
        finding
    })
}

fn may_have_been_deferred(write: &Write<'_, '_>) -> bool {
    let (rules, _) = write.context.rules_of(write.policy, write.review);
    rules.into_iter().any(Rule::patches)
        || write
            .old
            .entries
            .iter()
            .any(|entry| is_tenures(&entry.manager))
}
