//! Unlocks: a way past a refusal that expires and leaves a record.

use super::{conflicts, marks};
use crate::fields::owned::changed_in;
use crate::fields::{FieldPath, FieldSet, Locator};
use crate::ownership::{LAST_APPLIED, OWN_ANNOTATIONS, Place};
use crate::policy::ConflictPolicy;
use crate::verdict::facts::changes::Changes;
use crate::verdict::facts::ledger::KEPT_EDITS;
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::review::Verb;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{ActiveUnlock, Conflict, Fields, Finding, Fixups};
use crate::verdict::patch::digests::{self, Sent};
use crate::verdict::reason::Verdict;

/// Lets a write under an unlock through, and keeps what was edited under one from the managers.
pub(crate) fn apply<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Needs<Finding<'p>> {
    let is_update = write.review.verb == Verb::Update;
    let edits_anothers =
        is_update && (finding.outcome().is_some() || write.is_to_anothers_object());
    if (finding.verdict() != Verdict::Allow || edits_anothers)
        && let Some(unlock) = write
            .grants
            .find(write.context, |_, is_for_the_user| is_for_the_user)?
    {
        return Ok(let_through(write, finding, unlock));
    }
    match finding {
        Finding::Fields(fields)
            if is_update && write.actor.manager.is_some() && !write.grants.name_the_user() =>
        {
            keep_edits(write, fields).map(Finding::Fields)
        }
        other => Ok(other),
    }
}

/// The same for a write whose fields are not looked at.
pub(crate) fn let_in<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Needs<Finding<'p>> {
    if finding.verdict() == Verdict::Allow {
        return Ok(finding);
    }
    let unlock = write
        .grants
        .find(write.context, |_, is_for_the_user| is_for_the_user)?;
    Ok(unlock.map_or(finding, |unlock| {
        Finding::Unlocked(unlock, Fields::default())
    }))
}

fn let_through<'p>(
    write: &Write<'p, '_>,
    finding: Finding<'p>,
    unlock: ActiveUnlock,
) -> Finding<'p> {
    let is_readable =
        write.review.verb == Verb::Update && !matches!(finding, Finding::Undecided { .. });
    let edit = is_readable.then(|| Edit::of(write));
    if finding.verdict() == Verdict::Allow
        && edit.as_ref().is_none_or(|edit| edit.fields.is_empty())
    {
        return finding;
    }
    let mut fields = Fields {
        conflicts: finding.conflicts().to_vec(),
        new_claim: finding.new_claim().cloned(),
        fixups: finding
            .fields()
            .map(|fields| fields.fixups.clone())
            .unwrap_or_default(),
        ..Fields::default()
    };
    let Some(edit) = edit else {
        return Finding::Unlocked(unlock, fields);
    };

    // The first rule that decides ends it, so the held fields may not have been looked for.
    let known = FieldSet::of(fields.conflicts.iter().map(|conflict| &conflict.path));
    let found = conflicts::find(write, Vec::new())
        .unwrap_or_default()
        .conflicts;
    let taken: Vec<_> = found
        .iter()
        .filter(|one| one.taken)
        .map(|one| one.path.restorable())
        .collect();
    fields.conflicts.extend(
        found
            .into_iter()
            .filter(|conflict| !known.contains(&conflict.path)),
    );
    let held = FieldSet::of(fields.conflicts.iter().map(|conflict| &conflict.path));
    fields.free = edit
        .fields
        .iter()
        .filter(|path| !held.covers(path))
        .cloned()
        .collect();

    let drops_a_hold = write.old.entries.len() > write.new.entries.len()
        || write
            .held()
            .is_some_and(|held| !write.new_claims.include(&held.holder));
    if edit.fields.is_empty() && drops_a_hold {
        return Finding::Released(unlock, fields);
    }
    if !write
        .added_claims()
        .any(|claim| write.actor.is(claim.holder.manager))
    {
        fields.fixups = Fixups {
            unblocked: fields.fixups.unblocked,
            ..edit.fixups(write, &taken, &unlock)
        };
    }
    Finding::Unlocked(unlock, fields)
}

/// What a write under an unlock changes.
struct Edit {
    /// All but the marks.
    fields: Vec<FieldPath>,
    /// The tracking labels and annotations of any manager, kubectl's and Tenure's own.
    marks: Vec<(Place, String)>,
    changes_content: bool,
}

impl Edit {
    fn of(write: &Write<'_, '_>) -> Self {
        let schemes = write
            .policy
            .managers
            .iter()
            .flat_map(|manager| &manager.schemes);
        let schemes: Vec<_> = schemes
            .filter(|scheme| scheme.is_on(write.old) || scheme.is_on(write.new))
            .collect();
        let is_mark = |(place, key): &(Place, String)| {
            OWN_ANNOTATIONS.covers(*place, key)
                || LAST_APPLIED.covers(*place, key)
                || schemes.iter().any(|scheme| scheme.covers(*place, key))
        };
        let (marks, others): (Vec<_>, Vec<_>) = marks::changed(write).partition(is_mark);
        let changes = Changes::of(write);
        let mut fields: Vec<_> = changes
            .outside_metadata()
            .into_iter()
            .map(|(path, _)| path)
            .collect();
        let changes_content = !fields.is_empty();
        fields.extend(
            changes
                .in_metadata_lists()
                .chain(others.iter().map(|(place, key)| place.path(key))),
        );
        Self {
            fields,
            marks,
            changes_content,
        }
    }

    /// An edited field stays its holder's. And `rollout undo` or `kubectl apply` replace the annotations
    /// along with the content, which must not change the claim.
    fn fixups(&self, write: &Write<'_, '_>, taken: &[FieldPath], unlock: &ActiveUnlock) -> Fixups {
        let put_back = if self.changes_content {
            self.marks.as_slice()
        } else {
            &[]
        };
        let edited: FieldSet = self.fields.iter().map(FieldPath::restorable).collect();
        let mut fixups = Fixups {
            values: put_back
                .iter()
                .map(|(place, key)| place.path(key))
                .collect(),
            owners: FieldSet::of(
                taken
                    .iter()
                    .filter(|path| self.changes_content || edited.contains(path)),
            ),
            ..Fixups::default()
        };
        if write.held().is_some() && !edited.is_empty() {
            // Without `keepEdits` too, since the Unlock may yet be renewed with it.
            digests::remember(write, edited.paths(), &mut fixups);
            fixups
                .noted
                .extend(unlock.keeps_edits_in.clone().map(|name| (name, edited)));
        }
        fixups
    }
}

/// Defers a manager's changes to the fields that were edited under an open Unlock with `keepEdits`, unless the holder
/// sends a new value. That is the proper fix.
fn keep_edits<'p>(write: &Write<'p, '_>, mut fields: Fields<'p>) -> Needs<Fields<'p>> {
    let Write { context, old, .. } = write;
    let Some(held) = write.held() else {
        return Ok(fields);
    };
    let mut fixed = None;
    for entry in old
        .entries
        .iter()
        .filter(|entry| entry.manager.starts_with(KEPT_EDITS))
    {
        if context.ledger.has_ended(&entry.manager, context.now) {
            fields
                .fixups
                .removed_entries
                .push(entry.manager.to_string());
            continue;
        }
        context.spend(write.new.json.raw().len() / 4 + fields.conflicts.len());
        if context.is_spent() {
            break;
        }
        let fixed = fixed.get_or_insert_with(|| with_new_values(write));
        let reverted = changed_in(entry.fields, write.objects())
            .into_iter()
            .map(|change| change.path.restorable());
        let reverted: Vec<_> = reverted.filter(|path| !fixed.covers(path)).collect();
        let is_refused = fields
            .conflicts
            .iter()
            .any(|conflict| conflict.resolution == ConflictPolicy::Error);
        if reverted.is_empty() || is_refused {
            continue;
        }
        if let Some(unlock) = write
            .grants
            .find(context, |grant, _| grant.keeps_edits_in(&entry.manager))?
        {
            let kept = |path| Conflict::new(path, held.holder.clone(), ConflictPolicy::Defer);
            fields.conflicts.extend(reverted.into_iter().map(kept));
            fields.kept_under = Some(unlock);
        }
    }
    Ok(fields)
}

/// The edited fields for which the holder surely sends another value than it did before.
fn with_new_values(write: &Write<'_, '_>) -> FieldSet {
    if write.own_claim().is_none() {
        return FieldSet::default();
    }
    let values = Locator::new(write.objects());
    let changed = Sent::all_on(write.old)
        .into_iter()
        .filter(|sent| sent.is_sent_again(write, &values) == Some(false));
    changed.map(|sent| sent.field).collect()
}
