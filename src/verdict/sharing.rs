//! `onConflict: Share`: the last real change wins. While the holder sends the value that it sent before, that is
//! deferred, and a different one goes through.

use jiff::{SignedDuration, Timestamp};

use super::digests::{self, Sent};
use super::finding::{Conflict, Fields, Finding};
use super::grants::KEPT_EDITS;
use super::reason::Verdict;
use super::review::Verb;
use super::write::Write;
use crate::fields::FieldPath;
use crate::fields::json::{Document, Pair};
use crate::ownership::{Declared, Entry, Holder, Holders, LAST_APPLIED, Manager};
use crate::policy::ConflictPolicy;

pub(super) fn apply<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Finding<'p> {
    let goes_through = write.review.verb == Verb::Update && finding.verdict() != Verdict::Deny;
    let Finding::Fields(mut fields) = finding else { return finding };
    if goes_through {
        let shared = fields.conflicts.iter().filter(|one| one.resolution == ConflictPolicy::Share).map(|one| &one.path);
        let unheld = fields.free.iter().chain(&fields.ignored);
        let unheld = unheld.filter(|path| write.resolution(path) == Some(ConflictPolicy::Share));
        let changed: Vec<_> = shared.chain(unheld).cloned().collect();
        if !changed.is_empty() {
            digests::remember(write, changed, &mut fields.fixups);
        }
        for sent in Sent::all_on(write.old) {
            if let Some(holder) = writer_as_holder_of(write, &sent.field) {
                settle(write, &sent, holder, &mut fields);
            }
        }
    }
    Finding::Fields(fields)
}

fn writer_as_holder_of<'p>(write: &Write<'p, '_>, field: &FieldPath) -> Option<Holder<'p>> {
    let holders = Holders::new(write.policy, write.rules, write.old, &write.old_claims);
    let holder = holders.by_rule(field).or(write.held().map(|held| &held.holder)).cloned();
    holder.or_else(|| Some(holders.of(field).ok()??.0)).filter(|holder| write.actor.is(holder.manager))
}

/// What the holder's write does to one field that has a digest.
fn settle<'p>(write: &Write<'p, '_>, sent: &Sent<'_>, holder: Holder<'p>, fields: &mut Fields<'p>) {
    let Sent { field, entry, .. } = sent;
    let rule = write.rules_about(field).find(|rule| rule.on_conflict == Some(ConflictPolicy::Share));
    if !write.objects().at(field).differs() {
        // `/mutate` is called again if another webhook has changed anything, and then sees its own patch.
        let is_just_deferred = write.new.entry_like(entry).is_some_and(|after| after.time() != entry.time());
        let is_kept = write.old.entries.iter().any(|one| one.manager.starts_with(KEPT_EDITS) && one.lists(field));
        if !is_just_deferred && ((rule.is_none() && !is_kept) || has_caught_up(write, holder.manager, field)) {
            sent.forget(&mut fields.fixups);
            fields.fixups.forgotten.insert(field);
        }
        return;
    }
    let is_kept = fields.conflicts.iter().any(|one| one.resolution == ConflictPolicy::Defer && field.covers(&one.path));
    match rule.filter(|_| sent.is_sent_again(write)) {
        _ if is_kept => {}
        Some(rule) => {
            let conflict = Conflict::new(field.clone(), holder, ConflictPolicy::Defer);
            fields.conflicts.push(Conflict { exception: rule.exception(), ..conflict });
        }
        None => return sent.forget(&mut fields.fixups),
    }
    // The API server does not store a write that changes nothing but such times.
    let later = entry.time().parse().and_then(|time: Timestamp| time.checked_add(SignedDuration::from_secs(1)));
    fields.fixups.touched.insert(entry.manager.to_string(), later.unwrap_or_default().max(write.context.now));
}

/// Whether the holder now declares the value that the field has. Its earlier value would then be a real change.
fn has_caught_up(write: &Write<'_, '_>, holder: &Manager, field: &FieldPath) -> bool {
    let Write { old, new, review, .. } = write;
    if Declared::is_client_side(holder, new) {
        let Ok(manifest) = Document::parse(new.mark(&LAST_APPLIED).unwrap_or_default()) else { return false };
        let values = Pair::new(manifest.root(), new.json).at(field);
        return values.old.exists() && !values.differs();
    }
    // A review does not say that it is of an apply, but any other change would show in an `Update` entry.
    let is_as_before =
        |entry: &Entry<'_>| old.entry_like(entry).is_some_and(|before| before.json.raw() == entry.json.raw());
    let applies_it = |entry: &Entry<'_>| entry.is_apply && entry.manager == review.field_manager && entry.lists(field);
    review.subresource.is_empty()
        && holder.entries(new).any(applies_it)
        && holder.entries(new).all(|entry| entry.is_apply || is_as_before(entry))
}
