//! The last real change wins. While the holder sends the value that it sent before, that is
//! deferred, and a different one goes through.
//!
//! `onConflict: Share` does this for good, and an Unlock's `keepEdits` until the Unlock ends.

use crate::fields::owned::changed_in;
use crate::fields::{FieldPath, FieldSet, Locator};
use crate::ownership::Holder;
use crate::policy::ConflictPolicy;
use crate::verdict::facts::digests::Sent;
use crate::verdict::facts::grants::KEPT_EDITS;
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{Conflict, Fields, Finding};
use crate::verdict::reason::Verdict;

/// A field of the writer's that someone else has changed, and that this write changes again.
struct Resent<'p> {
    field: FieldPath,
    holder: Holder<'p>,
    /// Whether it has the value that the writer sent before. Nothing if that cannot be told.
    is_as_before: Option<bool>,
}

pub(crate) fn keep_others_values<'p>(
    write: &Write<'p, '_>,
    finding: Finding<'p>,
) -> Needs<Finding<'p>> {
    if !write.is_an_update() || write.actor.manager.is_none() || finding.verdict() == Verdict::Deny
    {
        return Ok(finding);
    }
    let Finding::Fields(mut fields) = finding else {
        return Ok(finding);
    };
    let resent = resent_fields(write);
    keep_for_an_unlock(write, &resent, &mut fields)?;
    keep_for_a_rule(write, resent, &mut fields);
    Ok(Finding::Fields(fields))
}

fn resent_fields<'p>(write: &Write<'p, '_>) -> Vec<Resent<'p>> {
    let values = Locator::new(write.objects());
    let mut resent = Vec::new();
    for (sent, holder) in Sent::of_the_writer(write) {
        let value = values.at(&sent.field);
        write.context.spend(value.new.raw().len() / 4);
        if !write.context.is_spent() && value.differs() {
            resent.push(Resent {
                is_as_before: sent.is_sent_again(write, &values),
                field: sent.field,
                holder,
            });
        }
    }
    resent
}

/// Every edited field is kept from every manager, unless its holder surely sends a new value. That
/// is the proper fix.
fn keep_for_an_unlock<'p>(
    write: &Write<'p, '_>,
    resent: &[Resent<'p>],
    fields: &mut Fields<'p>,
) -> Needs<()> {
    let context = write.context;
    let Some(held) = write.held() else {
        return Ok(());
    };
    if write.permit.may_let_the_writer_in() {
        return Ok(());
    }
    let with_new_values = resent
        .iter()
        .filter(|sent| sent.is_as_before == Some(false));
    let fixed = FieldSet::of(with_new_values.map(|sent| &sent.field));
    for entry in &write.old.entries {
        let name = &entry.manager;
        if !name.starts_with(KEPT_EDITS) || context.ledger.has_ended(name, context.now) {
            continue;
        }
        context.spend(write.new.json.raw().len() / 4);
        if context.is_spent() {
            break;
        }
        let reverted: Vec<_> = changed_in(entry.kept_fields(), write.objects())
            .into_iter()
            .map(|change| change.path.restorable())
            .filter(|path| !fixed.covers(path))
            .collect();
        if !reverted.is_empty()
            && let Some(unlock) = write.permit.keeping_edits_in(name)?
        {
            for path in reverted {
                let kept = Conflict::new(path, held.holder.clone(), ConflictPolicy::Defer);
                fields.conflicts.push(kept);
            }
            fields.kept_under = Some(unlock);
        }
    }
    Ok(())
}

fn keep_for_a_rule<'p>(write: &Write<'p, '_>, resent: Vec<Resent<'p>>, fields: &mut Fields<'p>) {
    for sent in resent {
        write.context.spend(fields.conflicts.len());
        if sent.is_as_before != Some(true) || fields.defers(&sent.field) {
            continue;
        }
        if let Some(rule) = write.rule_that_shares(&sent.field) {
            fields.conflicts.push(Conflict {
                exception: rule.exception(),
                ..Conflict::new(sent.field, sent.holder, ConflictPolicy::Defer)
            });
        }
    }
}
