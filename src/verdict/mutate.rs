//! What `/mutate` answers. Only policies under `Enforce` patch.

use super::answer::{Answer, Route};
use super::decision::{Decision, Ruling};
use super::facts::context::{Context, Suspended};
use super::facts::control_plane;
use super::facts::lookup::Needs;
use super::facts::permit::Permit;
use super::facts::review::Review;
use super::judge::judge;
use super::patch::repair::Repair;
use super::patch::scale;
use super::reason::Verdict;
use super::wording::warnings;
use crate::ownership::{Policy, Rule};
use crate::policy::{InScope, Mode};

pub(crate) fn answer<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Answer<'p>> {
    let mut answer = Answer::default();
    if context.suspended != Suspended::Nothing
        || !review.can_be_patched()
        || review.has_too_many_entries()
    {
        return Ok(answer);
    }
    let mut enforced = policies.to_vec();
    enforced.retain(|policy| policy.mode == Mode::Enforce);
    let mut rulings = Vec::new();
    if is_worth_judging(&enforced, review, context) {
        for policy in &enforced {
            rulings.extend(judge(Route::Mutate, policy, review, context)?);
        }
    }

    // One policy's patch must not hide the write from another policy that denies it.
    if rulings.iter().any(Ruling::refuses) {
        if !review.subresource.is_empty() && !review.is_scale() && review.changes_metadata() {
            Repair::keep_owners_of_metadata(review, &mut answer.patch);
        }
        return Ok(answer);
    }

    enforced.retain(|policy| context.scope_of(policy, review) == InScope::Yes);
    let mut repair = Repair::default();
    if !enforced.is_empty() && !control_plane::includes(&review.user) {
        repair.keep_notes(review, context);
        for policy in &enforced {
            repair.keep_entries_of(policy, review);
        }
    }
    for ruling in rulings {
        follow(ruling, review, &mut repair, &mut answer);
    }
    if review.is_scale() {
        answer.patch = scale::patch(&enforced, &repair.fixups, review, context);
    } else if repair.has_work {
        answer.patch = repair.into_patch(review);
    }
    Ok(answer)
}

/// Judging a Scale takes a lookup, which only a rule that patches, an exception or an unlock makes
/// worth it.
fn is_worth_judging(enforced: &[&Policy], review: &Review<'_>, context: &Context<'_>) -> bool {
    if !review.is_scale() {
        return true;
    }
    let mut exceptions = context.exceptions.within(&review.target.namespace);
    let mut rules = enforced.iter().flat_map(|policy| &policy.rules);
    Permit::may_exist_for(&review.target, context)
        || exceptions.next().is_some()
        || rules.any(Rule::patches)
}

fn follow<'p>(
    ruling: Ruling<'p>,
    review: &Review<'_>,
    repair: &mut Repair<'p>,
    answer: &mut Answer<'p>,
) {
    repair.add(ruling.fixups);
    if ruling.decision.as_ref().is_none_or(Decision::is_enforced) {
        answer.amendments.extend(ruling.amendments);
    }
    let Some(decision) = ruling.decision else {
        return;
    };
    if !decision.is_enforced() || !repair.include(&decision, &review.new) {
        return;
    }
    answer
        .warnings
        .extend(warnings::of_a_patch(&decision, review));
    // `/validate` records all else.
    if decision.verdict == Verdict::Defer {
        answer.decisions.push(decision);
    }
}
