//! What `/mutate` answers. Only policies under `Enforce` patch.

use super::answer::Answer;
use super::decision::{Decision, Ruling};
use super::facts::actor::Actor;
use super::facts::context::{Context, Suspended};
use super::facts::lookup::Needs;
use super::facts::review::Review;
use super::facts::{control_plane, grants, subresource};
use super::judge::judge;
use super::patch::repair::Repair;
use super::reason::Verdict;
use super::wording::message;
use crate::fields::patch::Patch;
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
    let enforced: Vec<_> = policies
        .iter()
        .copied()
        .filter(|policy| policy.mode == Mode::Enforce)
        .collect();
    // Judging a Scale takes a lookup, which only a rule that patches, an exception or an unlock makes worth it.
    let is_worth_judging = !review.is_scale()
        || !grants::open_for(&review.target, context).is_empty()
        || context
            .exceptions
            .within(&review.target.namespace)
            .next()
            .is_some()
        || enforced
            .iter()
            .any(|policy| policy.rules.iter().any(Rule::patches));
    let mut rulings = Vec::new();
    for policy in enforced.iter().filter(|_| is_worth_judging) {
        rulings.extend(judge(policy, review, context)?);
    }

    // One policy's patch must not hide the write from another policy that denies it.
    if rulings
        .iter()
        .flat_map(|ruling| &ruling.decision)
        .any(|decision| decision.enforces(Verdict::Deny))
    {
        if !review.subresource.is_empty() && !review.is_scale() && review.changes_metadata() {
            Repair::keep_owners_of_metadata(review, &mut answer.patch);
        }
        return Ok(answer);
    }
    let mut repair = Repair::default();
    for policy in enforced.iter().filter(|policy| {
        !control_plane::includes(&review.user) && context.scope_of(policy, review) == InScope::Yes
    }) {
        repair.keep_entries_of(policy, review);
        repair.keep_notes(review, context);
    }
    for Ruling {
        decision,
        fixups,
        when_deferred,
        ..
    } in rulings
    {
        repair.add(fixups);
        answer
            .amendments
            .extend(when_deferred.filter(|_| decision.as_ref().is_none_or(Decision::is_enforced)));
        if let Some(decision) = decision
            .filter(|decision| decision.is_enforced() && repair.include(decision, &review.new))
        {
            answer
                .warnings
                .extend(message::repair_warnings(&decision, review));
            answer
                .decisions
                .extend(Some(decision).filter(|decision| decision.verdict == Verdict::Defer));
        }
    }
    if review.is_scale() {
        answer.patch = patch_scale(&enforced, &repair, review, context);
    } else if repair.has_work {
        answer.patch = repair.into_patch(review);
    }
    Ok(answer)
}

fn patch_scale(
    enforced: &[&Policy],
    repair: &Repair<'_>,
    review: &Review<'_>,
    context: &Context<'_>,
) -> Patch {
    let mut patch = Patch::default();
    let guarding = enforced
        .iter()
        .filter(|policy| context.scope_of(policy, review) == InScope::Yes);
    let mut writers = guarding.map(|policy| (policy, Actor::of(policy, review, context).manager));
    let autoscaler = writers
        .clone()
        .filter_map(|(_, writer)| writer)
        .find(|writer| writer.is_an_autoscaler());
    let fixups = &repair.fixups;
    match autoscaler {
        _ if !fixups.values.is_empty() => subresource::keep_replicas(review, &mut patch),
        _ if !fixups.owners.is_empty() || !fixups.noted.is_empty() => {
            subresource::keep_owners(review, fixups.noted.keys(), &mut patch);
        }
        Some(autoscaler) => subresource::add_missing_entry(autoscaler, review, &mut patch),
        None if writers.any(|(policy, writer)| {
            subresource::takes_the_count_unchanged(policy, writer, review)
        }) =>
        {
            subresource::keep_replicas(review, &mut patch);
        }
        None => {}
    }
    patch
}
