//! Adding, renewing and dropping the digests that Tenure keeps on an object.

use jiff::{SignedDuration, Timestamp};

use super::fixups::Fixups;
use super::waiting_notes::may_own_the_count;
use crate::fields::{FieldPath, Locator, PathStep, Shape};
use crate::json::{Document, Json, Pair};
use crate::ownership::{Declared, Entry, LAST_APPLIED, Manager, NOTES_ROOT};
use crate::policy::ConflictPolicy;
use crate::verdict::facts::digest_key::DigestKey;
use crate::verdict::facts::digests::{
    MAX_DIGESTS, SHARED, Sent, as_noted, listed_path, plain_digest,
};
use crate::verdict::facts::grants::KEPT_EDITS;
use crate::verdict::facts::permit::Permit;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Fields;

/// The path under which the entry of an unlock lists a field.
pub(super) fn kept_path(field: &FieldPath) -> FieldPath {
    FieldPath::from_steps([&[PathStep::field(NOTES_ROOT)], field.steps()].concat())
}

/// Notes the holder's values of the shared fields that this write changes.
pub(super) fn remember_shared(write: &Write<'_, '_>, fields: &Fields<'_>, fixups: &mut Fixups) {
    let mut shared = Vec::new();
    for conflict in &fields.conflicts {
        if conflict.resolution == ConflictPolicy::Share {
            shared.push(conflict.path.clone());
        }
    }
    for path in fields.free.iter().chain(&fields.ignored) {
        if write.resolution(path) == Some(ConflictPolicy::Share) {
            shared.push(path.clone());
        }
    }
    if !shared.is_empty() {
        remember(write, shared, fixups);
    }
}

/// Notes the old values of `fields` as the holder's, where none is noted yet.
pub(super) fn remember(write: &Write<'_, '_>, fields: Vec<FieldPath>, fixups: &mut Fixups) {
    let mut fields: Vec<_> = fields.into_iter().map(|field| field.restorable()).collect();
    fields.sort();
    fields.dedup_by(|later, earlier| earlier.covers(later));

    let known = Sent::all_on(write.old);
    let (holders, others) = fields_of_the_holder_and_of_others(write);
    let manifest = client_side_manifest(write);
    let manifest_root = manifest.as_ref().map_or(Json::ABSENT, Document::root);
    let declared = Locator::new(Pair::new(manifest_root, Json::ABSENT));
    let written = Locator::new(write.objects());
    for field in fields.into_iter().take(MAX_DIGESTS - known.len()) {
        let values = written.at(&field);
        if !values.differs() || known.iter().any(|sent| sent.field.covers(&field)) {
            continue;
        }
        // A client-side apply never takes back a field that already has its value, but its manifest
        // says what it sends.
        let is_anothers_value = others.has_whole(&field) && !holders.has_whole(&field);
        let holders_value = if is_anothers_value {
            declared.at(&field).old
        } else {
            values.old
        };
        if is_anothers_value && !holders_value.exists() {
            continue;
        }
        for part in known.iter().filter(|sent| field.covers(&sent.field)) {
            fixups.forgotten.insert(&part.listed);
        }
        let digest = as_noted(write, plain_digest(write, holders_value));
        if may_own_the_count(write) {
            fixups.note(format!("{SHARED}-{digest}"), &field);
        } else {
            fixups.note(SHARED.to_owned(), &listed_path(&digest, &field));
        }
    }
}

fn fields_of_the_holder_and_of_others<'a>(write: &Write<'_, 'a>) -> (Shape<'a>, Shape<'a>) {
    let mut holders = Vec::new();
    let mut others = Vec::new();
    for entry in &write.old.entries {
        match write.held() {
            Some(held) if !held.holder.manager.owns_entry(entry, write.old) => {
                others.push(entry.fields);
            }
            _ => holders.push(entry.fields),
        }
    }
    (Shape::new(holders), Shape::new(others))
}

fn client_side_manifest<'a>(write: &Write<'_, 'a>) -> Option<Document<'a>> {
    if !Declared::is_client_side(write.held()?.holder.manager, write.old) {
        return None;
    }
    Document::parse(write.old.mark(&LAST_APPLIED)?).ok()
}

/// On the holder's write, a digest stays for as long as it keeps someone else's value.
pub(super) fn settle(write: &Write<'_, '_>, fields: &Fields<'_>, fixups: &mut Fixups) {
    let digests = Sent::of_the_writer(write);
    if digests.is_empty() {
        return;
    }
    let values = Locator::new(write.objects());
    let entries = write.old.entries.iter();
    let of_unlocks = entries.filter(|entry| entry.manager.starts_with(KEPT_EDITS));
    let kept_edits = Shape::new(of_unlocks.map(Entry::kept_fields));
    for (sent, holder) in digests {
        let field = &sent.field;
        let value = values.at(field);
        let steps = fields.conflicts.len() + value.new.raw().len() / 4;
        write.context.spend(steps);
        if write.context.is_spent() {
            return;
        }
        if value.differs() {
            if fields.defers(field) {
                touch(sent.entry, write.context.now, fixups);
            } else {
                forget(&sent, fixups);
            }
        } else if !is_just_deferred(write, sent.entry) {
            let is_needed = write.rule_that_shares(field).is_some() || kept_edits.touches(field);
            if !is_needed || has_caught_up(write, holder.manager, field) {
                forget(&sent, fixups);
            }
        }
    }
}

/// The field has its holder's value again, so neither a rule nor an unlock has anything to keep.
fn forget(sent: &Sent<'_>, fixups: &mut Fixups) {
    fixups.forgotten.insert(&sent.listed);
    fixups.forgotten.insert(&sent.field);
    fixups.forgotten.insert(&kept_path(&sent.field));
}

/// `/mutate` is called again if another webhook has changed anything, and then sees its own patch.
/// A new time on the entry shows it that. The API server does not store a write that changes
/// nothing but such times.
fn touch(entry: &Entry<'_>, now: Timestamp, fixups: &mut Fixups) {
    let time = entry.time().parse::<Timestamp>();
    let later = time.and_then(|time| time.checked_add(SignedDuration::from_secs(1)));
    let time = later.unwrap_or_default().max(now);
    fixups.touched.insert(entry.manager.to_string(), time);
}

fn is_just_deferred(write: &Write<'_, '_>, entry: &Entry<'_>) -> bool {
    let after = write.new.entry_like(entry);
    after.is_some_and(|after| after.time() != entry.time())
}

/// Whether the holder now declares the value that the field has. Its earlier value would then be a
/// real change.
fn has_caught_up(write: &Write<'_, '_>, holder: &Manager, field: &FieldPath) -> bool {
    let new = write.new;
    let steps = new.json.raw().len() / 2 + new.entries.len().pow(2);
    write.context.spend(steps);
    if Declared::is_client_side(holder, new) {
        let Ok(manifest) = Document::parse(new.mark(&LAST_APPLIED).unwrap_or_default()) else {
            return false;
        };
        let values = Pair::new(manifest.root(), new.json).at(field);
        return values.old.exists() && !values.differs();
    }
    if !write.review.subresource.is_empty() {
        return false;
    }
    let applies_it = holder.entries(new).any(|entry| {
        entry.is_apply && entry.manager == write.review.field_manager && entry.lists(field)
    });
    // A review does not say that it is of an apply, but any other change would show in an `Update`
    // entry.
    let is_an_apply = holder.entries(new).all(|entry| {
        entry.is_apply || write.old.entry_like(entry).map(Entry::raw) == Some(entry.raw())
    });
    applies_it && is_an_apply
}

/// Whoever writes to a Secret, a digest goes once no rule and no unlock needs it, and one without
/// a key gets that.
pub(crate) fn tidy_a_secrets(write: &Write<'_, '_>, fixups: &mut Fixups) {
    if !write.old.is_secret() {
        return;
    }
    let context = write.context;
    let may_be_unlocked =
        !context.ledger.is_known || Permit::may_exist_for(&write.review.target, context);
    for sent in Sent::all_on(write.old) {
        let is_needed = may_be_unlocked || write.rule_that_shares(&sent.field).is_some();
        if context.is_spent() || fixups.forgotten.covers(&sent.listed) {
            continue;
        }
        if !is_needed {
            fixups.forgotten.insert(&sent.listed);
        } else if !DigestKey::is_sealed(&sent.digest) {
            fixups.forgotten.insert(&sent.listed);
            let sealed = as_noted(write, sent.digest);
            fixups.note(SHARED.to_owned(), &listed_path(&sealed, &sent.field));
        }
    }
}
