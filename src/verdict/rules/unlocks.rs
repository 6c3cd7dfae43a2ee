//! Unlocks: a way past a refusal that expires and leaves a record.

use super::conflicts;
use crate::fields::FieldSet;
use crate::verdict::facts::asking;
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::permit::ActiveUnlock;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{Fields, Finding};
use crate::verdict::reason::Verdict;

/// Lets a write under an unlock through. An allowed edit of another's object is recorded as one
/// too, so that the record shows all that was done.
pub(crate) fn let_through<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Needs<Finding<'p>> {
    let is_allowed = finding.verdict() == Verdict::Allow;
    let edits_anothers =
        write.is_an_update() && (finding.outcome().is_some() || write.is_to_anothers_object());
    if is_allowed && !edits_anothers {
        return Ok(finding);
    }
    let permit = &write.permit;
    let unlock = if !is_allowed && permit.may_let_the_writer_in() && asking::ends_the_claim(write) {
        permit.to_end_the_claim()?
    } else {
        permit.to_step_in()?
    };
    let Some(unlock) = unlock else {
        return Ok(finding);
    };
    let can_be_read = !matches!(
        finding,
        Finding::Undecided { .. } | Finding::TooLarge { .. }
    );
    if write.is_an_update() && can_be_read {
        Ok(with_the_edit(write, finding, unlock))
    } else if is_allowed {
        Ok(finding)
    } else {
        Ok(Finding::Unlocked(unlock, at_issue(&finding)))
    }
}

/// What would have been refused.
fn at_issue<'p>(finding: &Finding<'p>) -> Fields<'p> {
    Fields {
        conflicts: finding.conflicts().to_vec(),
        new_claim: finding.new_claim().cloned(),
        ..Fields::default()
    }
}

fn with_the_edit<'p>(
    write: &Write<'p, '_>,
    finding: Finding<'p>,
    unlock: ActiveUnlock,
) -> Finding<'p> {
    let mut edit = write.edit();
    if finding.verdict() == Verdict::Allow && edit.fields.is_empty() {
        return finding;
    }
    let mut fields = at_issue(&finding);

    // The first rule that decides ends it, so the held fields may not have been looked for.
    let known = fields.conflicting_paths();
    let found = conflicts::find(write, Vec::new()).unwrap_or_default();
    for conflict in found.conflicts {
        if conflict.taken {
            edit.taken.push(conflict.path.restorable());
        }
        if !known.contains(&conflict.path) {
            fields.conflicts.push(conflict);
        }
    }
    let held: FieldSet = fields.conflicting_paths();
    let free = edit.fields.iter().filter(|path| !held.covers(path));
    fields.free = free.cloned().collect();

    if edit.fields.is_empty() && drops_a_hold(write) {
        return Finding::Released(unlock, fields);
    }
    fields.edit = Some(edit);
    Finding::Unlocked(unlock, fields)
}

fn drops_a_hold(write: &Write<'_, '_>) -> bool {
    let loses_its_claim = write
        .held()
        .is_some_and(|held| !write.new_claims.include(&held.holder));
    loses_its_claim || write.old.entries.len() > write.new.entries.len()
}
