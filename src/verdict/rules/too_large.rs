//! A write that is too large to judge. Its size must not get it through, so only the holder's
//! passes.

use crate::verdict::facts::review::{MAX_ENTRIES, Verb};
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Finding;

/// What to make of the write, if it is past a limit. A deletion takes no more than one reading of
/// its object.
pub(crate) fn past<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    let cause = if write.review.verb == Verb::Delete {
        return None;
    } else if write.old.entries.len().max(write.new.entries.len()) > MAX_ENTRIES {
        format!("it has more than {MAX_ENTRIES} managedFields entries")
    } else if write.context.is_spent() {
        "this write is too large to judge in time".to_owned()
    } else {
        return None;
    };
    if nobody_holds_anything(write) {
        return Some(Finding::nothing());
    }
    Some(Finding::TooLarge {
        cause,
        is_refused: !is_by_the_holder(write),
    })
}

fn nobody_holds_anything(write: &Write<'_, '_>) -> bool {
    write.old_claims.all.is_empty()
        && write.new_claims.all.is_empty()
        && write.rules.iter().all(|rule| rule.owner.is_none())
        && write
            .policy
            .managers
            .iter()
            .all(|manager| manager.entries(write.old).next().is_none())
}

/// Another instance of the holder's tool has the same account, and shows by the claim that it adds.
fn is_by_the_holder(write: &Write<'_, '_>) -> bool {
    if write.held().is_some() {
        return write.own_claim().is_some() && write.added_claims().next().is_none();
    }
    write.actor.manager.is_some()
        && write
            .new_claims
            .all
            .iter()
            .all(|claim| write.actor.is(claim.holder.manager))
}
