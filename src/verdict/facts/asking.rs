//! What a write would ask for, if it were refused. This depends on the write alone, and on nothing
//! that `/mutate` changes, so that each try and each replica comes to the same id.

use serde_json::json;

use super::credit::writers_entries;
use super::effort::STEPS_FOR_A_FIELD;
use super::review::{MAX_ENTRIES, Verb};
use super::write::Write;
use crate::fields::FieldPath;
use crate::ownership::{Claim, release};
use crate::policy::Wish;

/// The claim with which the writer would take the object from its holder.
pub(crate) fn rival_claim<'w, 'p>(write: &'w Write<'p, '_>) -> Option<&'w Claim<'p>> {
    write.held()?;
    let mut added = write.added_claims();
    added.find(|claim| write.actor.is(claim.holder.manager))
}

/// The fields that an approver is shown. Where the content changes too, `/mutate` puts the tracking
/// labels and annotations back. There are none for a write that is too large to judge, whose approval
/// is then for any field.
pub(crate) fn fields_of(write: &Write<'_, '_>) -> Vec<FieldPath> {
    let is_readable = write.review.is_readable() && write.new.entries.len() <= MAX_ENTRIES;
    if !write.is_an_update() || !is_readable || write.context.is_spent() {
        return Vec::new();
    }
    let edit = write.edit();
    let mut fields = edit.fields;
    if !edit.changes_content {
        fields.extend(edit.marks);
    }
    fields.sort();
    write.context.spend(fields.len() * STEPS_FOR_A_FIELD / 2);
    fields
}

/// Whether the write leaves a held object unclaimed. Where the content changes too, `/mutate` puts
/// the claim back.
pub(crate) fn ends_the_claim(write: &Write<'_, '_>) -> bool {
    write.is_an_update()
        && write.review.is_readable()
        && write.held().is_some()
        && write.new_claims.holding().is_none()
        && !write.edit().changes_content
}

/// The id of a write that is no deletion.
pub(crate) fn id_of(write: &Write<'_, '_>) -> String {
    id_with(write, &fields_of(write))
}

fn id_with(write: &Write<'_, '_>, fields: &[FieldPath]) -> String {
    let review = write.review;
    let user = &review.user.name;
    if let Some(release) = release::of_record(write.new).or_else(|| release::of_record(write.old))
        && write.actor.manager.is_none()
    {
        return Wish::Release.id(&json!([user, release]));
    }
    // A new object gets another uid at each try.
    let uid = write.old.uid();
    let object = json!([
        review.target.resource_name(),
        review.target.namespace,
        review.target.name,
        uid
    ]);
    if let Some(rival) = rival_claim(write) {
        return Wish::Takeover.id(&json!([user, object, rival.holder.to_string()]));
    }
    let fields: Vec<_> = fields.iter().map(ToString::to_string).collect();
    let borrowed = write.actor.borrowed.map(|(_, name)| name);
    Wish::Edit.id(&json!([
        user,
        object,
        review.verb.as_str(),
        borrowed,
        fields
    ]))
}

/// The id under which the user may run Helm on the release that the object is in, or records.
fn id_of_its_release(write: &Write<'_, '_>) -> Option<String> {
    let object = if write.old.exists() {
        write.old
    } else {
        write.new
    };
    let release = release::of_record(object).or_else(|| release::of_object(object))?;
    Some(Wish::Release.id(&json!([write.review.user.name, release])))
}

/// Completes the permit. The id of an edit takes all its changes, so it is worked out only while
/// something is approved.
pub(crate) fn add_approvals(write: &mut Write<'_, '_>) {
    if !write.context.ledger.grants.has_approvals() {
        return;
    }
    let mut ids = Vec::from_iter(id_of_its_release(write));
    if !write.is_a_deletion() {
        ids.extend([id_of(write), id_with(write, &[])]);
    }
    ids.dedup();
    for id in ids {
        write.permit.add_approvals_of(&id);
    }
    write.permit.add_approvals_named_on(write.old);
}

/// The one id for all that a tool is refused in one go, if the write is a tool's.
pub(crate) fn id_of_the_batch(write: &Write<'_, '_>) -> Option<String> {
    let manager = write.actor.manager?;
    let user = &write.review.user.name;
    let held = write.held().map(|held| held.holder.to_string());
    if write.review.verb == Verb::Delete {
        write.own_claim()?;
        return Some(Wish::Deletion.id(&json!([user, held])));
    }
    let own = write.new_claims.of(manager)?.holder.to_string();
    if !writers_entries(write).any(|entry| manager.writes_as(&entry.manager)) {
        return None;
    }
    let wish = match rival_claim(write) {
        Some(_) => Wish::Takeover,
        None => Wish::Edit,
    };
    Some(wish.id(&json!([user, held, own])))
}
