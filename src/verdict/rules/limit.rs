//! `deletions.limit`: how many of its own objects a holder may delete in ten minutes.

use crate::ownership::{Claim, inventory};
use crate::verdict::facts::ledger::{Amendment, Note};
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::review::Verb;
use crate::verdict::facts::sources;
use crate::verdict::facts::tally::{Count, Tally, id_of};
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Finding;

/// The claim whose limit this deletion counts against. Hooks and most of an operator's children
/// come and go all day.
fn counted<'w, 'p>(write: &'w Write<'p, '_>) -> Option<(&'w Claim<'p>, usize)> {
    let Write { old, actor, .. } = write;
    let limit = write.policy.deletion_limit?;
    let held = write.own_claim()?;
    let counts = write.review.verb == Verb::Delete
        && !actor.is_exempt
        && !old.is_a_hook()
        && !old.is_marked_deletable()
        && held.guards_against_deletion(old);
    counts.then_some((held, limit))
}

fn count_of<'l>(write: &Write<'_, 'l>, held: &Claim<'_>) -> &'l Count {
    write
        .context
        .ledger
        .count(&write.policy.name, &held.holder.to_string())
}

/// The refusal, if this deletion is past the limit.
pub(crate) fn refusal<'p>(write: &Write<'p, '_>) -> Needs<Option<Finding<'p>>> {
    let Some((held, limit)) = counted(write) else {
        return Ok(None);
    };
    let context = write.context;
    let count = count_of(write, held);
    let planned = planned_deletions(write, held, count)?;
    if planned.is_some_and(|planned| planned > limit) {
        return Ok(Some(Finding::TooManyDeletions { limit, planned }));
    }

    // The API server may ask twice about one deletion, which must not then count against itself.
    let id = id_of(&write.old.uid());
    if count.deleted_with(&id, context.now).is_some() {
        return Ok(None);
    }
    let own = context
        .container
        .and_then(|container| count.deleted_with(container.id, context.now));
    let mut used = count
        .deleted(context.now)
        .saturating_sub(own.unwrap_or_default())
        + context.deleted_along;

    // Refused tries count, so that a holder stays refused while it goes on trying. But a source
    // that shows a plan within the limit has got over the commit that it was refused for.
    let mut is_held_back = false;
    if planned.is_none() {
        used += count.refused(context.now);
        is_held_back = count.holds_back(&id, context.now);
    }
    Ok(
        (is_held_back || used >= limit).then_some(Finding::TooManyDeletions {
            limit,
            planned: None,
        }),
    )
}

/// How many objects the holder's source shows that it is about to delete.
fn planned_deletions(
    write: &Write<'_, '_>,
    held: &Claim<'_>,
    count: &Count,
) -> Needs<Option<usize>> {
    // What a container holds is counted exactly, so there a plan matters only for forgetting
    // earlier refusals.
    let matters = write.context.container.is_none() || count.holds_anything_back(write.context.now);
    if !matters || !held.holder.manager.tool.shows_its_prunes {
        return Ok(None);
    }
    let source = sources::of_claim(held, write.context)?;
    Ok(source.and_then(|source| inventory::planned_deletions(source, write.old)))
}

/// In every mode, so that `Warn` and `Audit` can say what would have been refused.
pub(crate) fn note(write: &Write<'_, '_>, finding: &Finding<'_>) -> Option<Amendment> {
    let (held, _) = counted(write)?;
    if write.review.dry_run || write.old.is_terminating() || write.context.is_namespace_terminating
    {
        return None;
    }
    let now = write.context.now;
    let id = id_of(&write.old.uid());
    let tally = Tally::new(&write.policy.name, held.holder.to_string());
    let tally = match finding {
        Finding::TooManyDeletions { .. }
            if count_of(write, held).would_note_a_refusal(&id, now) =>
        {
            tally.with_refusal(id, now)
        }
        Finding::Deleted { .. } => tally.with_deletion(id, 1, now),
        Finding::Unlocked(unlock, _) if !unlock.is_for_deletions => tally.with_deletion(id, 1, now),
        _ => return None,
    };
    Some(Amendment::Add(Note::Tally(tally)))
}
