//! `onConflict: Share`: the last real change wins. While the holder sends the value that it sent before, that is
//! deferred, and a different one goes through.

use jiff::{SignedDuration, Timestamp};

use crate::fields::{FieldPath, Locator, Shape};
use crate::json::{Document, Pair};
use crate::ownership::{Declared, Entry, Holder, Holders, LAST_APPLIED, Manager};
use crate::policy::ConflictPolicy;
use crate::verdict::facts::ledger::KEPT_EDITS;
use crate::verdict::facts::review::Verb;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{Conflict, Fields, Finding};
use crate::verdict::patch::digests::{self, Sent};
use crate::verdict::reason::Verdict;

pub(crate) fn apply<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Finding<'p> {
    let goes_through = write.review.verb == Verb::Update && finding.verdict() != Verdict::Deny;
    let Finding::Fields(mut fields) = finding else {
        return finding;
    };
    if goes_through {
        let shared = fields
            .conflicts
            .iter()
            .filter(|one| one.resolution == ConflictPolicy::Share)
            .map(|one| &one.path);
        let unheld = fields.free.iter().chain(&fields.ignored);
        let unheld = unheld.filter(|path| write.resolution(path) == Some(ConflictPolicy::Share));
        let changed: Vec<_> = shared.chain(unheld).cloned().collect();
        if !changed.is_empty() {
            digests::remember(write, changed, &mut fields.fixups);
        }
        settle_all(write, &mut fields);
    }
    Finding::Fields(fields)
}

fn settle_all<'p>(write: &Write<'p, '_>, fields: &mut Fields<'p>) {
    let all = Sent::all_on(write.old);
    if all.is_empty() {
        return;
    }
    let holders = Holders::new(write.policy, write.rules, write.old, &write.old_claims);
    let values = Locator::new(write.objects());
    let kept = write
        .old
        .entries
        .iter()
        .filter(|entry| entry.manager.starts_with(KEPT_EDITS));
    let kept = Shape::new(kept.map(|entry| entry.fields));
    for sent in all {
        if write.context.is_spent() {
            return;
        }
        if let Some(holder) = writer_as_holder_of(write, &holders, &sent.field) {
            settle(write, &sent, holder, (&values, &kept), fields);
        }
    }
}

fn writer_as_holder_of<'p>(
    write: &Write<'p, '_>,
    holders: &Holders<'p, '_>,
    field: &FieldPath,
) -> Option<Holder<'p>> {
    let holder = holders
        .by_rule(field)
        .or(write.held().map(|held| &held.holder))
        .cloned();
    holder
        .or_else(|| Some(holders.of(field).ok()??.0))
        .filter(|holder| write.actor.is(holder.manager))
}

/// What the holder's write does to one field that has a digest. `kept` are the fields that an unlock keeps.
fn settle<'p>(
    write: &Write<'p, '_>,
    sent: &Sent<'_>,
    holder: Holder<'p>,
    (values, kept): (&Locator<'_>, &Shape<'_>),
    fields: &mut Fields<'p>,
) {
    let Sent { field, entry, .. } = sent;
    let rule = write
        .rules_about(field)
        .find(|rule| rule.on_conflict == Some(ConflictPolicy::Share));
    write
        .context
        .spend(fields.conflicts.len() + values.at(field).new.raw().len() / 4);
    if !values.at(field).differs() {
        // `/mutate` is called again if another webhook has changed anything, and then sees its own patch.
        let is_just_deferred = write
            .new
            .entry_like(entry)
            .is_some_and(|after| after.time() != entry.time());
        let is_kept = kept.touches(field);
        if !is_just_deferred
            && ((rule.is_none() && !is_kept) || has_caught_up(write, holder.manager, field))
        {
            sent.forget(&mut fields.fixups);
            fields.fixups.forgotten.insert(field);
        }
        return;
    }
    let is_kept = fields
        .conflicts
        .iter()
        .any(|one| one.resolution == ConflictPolicy::Defer && field.covers(&one.path));
    match rule.filter(|_| sent.is_sent_again(write, values) == Some(true)) {
        _ if is_kept => {}
        Some(rule) => {
            let conflict = Conflict::new(field.clone(), holder, ConflictPolicy::Defer);
            fields.conflicts.push(Conflict {
                exception: rule.exception(),
                ..conflict
            });
        }
        None => return sent.forget(&mut fields.fixups),
    }
    // The API server does not store a write that changes nothing but such times.
    let later = entry
        .time()
        .parse()
        .and_then(|time: Timestamp| time.checked_add(SignedDuration::from_secs(1)));
    fields.fixups.touched.insert(
        entry.manager.to_string(),
        later.unwrap_or_default().max(write.context.now),
    );
}

/// Whether the holder now declares the value that the field has. Its earlier value would then be a real change.
fn has_caught_up(write: &Write<'_, '_>, holder: &Manager, field: &FieldPath) -> bool {
    let Write {
        old, new, review, ..
    } = write;
    write
        .context
        .spend(new.json.raw().len() / 2 + new.entries.len().pow(2));
    if Declared::is_client_side(holder, new) {
        let Ok(manifest) = Document::parse(new.mark(&LAST_APPLIED).unwrap_or_default()) else {
            return false;
        };
        let values = Pair::new(manifest.root(), new.json).at(field);
        return values.old.exists() && !values.differs();
    }
    // A review does not say that it is of an apply, but any other change would show in an `Update` entry.
    let is_as_before = |entry: &Entry<'_>| {
        old.entry_like(entry)
            .is_some_and(|before| before.json.raw() == entry.json.raw())
    };
    let applies_it = |entry: &Entry<'_>| {
        entry.is_apply && entry.manager == review.field_manager && entry.lists(field)
    };
    review.subresource.is_empty()
        && holder.entries(new).any(applies_it)
        && holder
            .entries(new)
            .all(|entry| entry.is_apply || is_as_before(entry))
}
