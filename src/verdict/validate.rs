//! What `/validate` answers: from the policies' rulings to a refusal, warnings and records. This applies the mode.

use super::answer::Answer;
use super::decision::{Decision, Ruling};
use super::facts::context::Context;
use super::facts::lookup::Needs;
use super::facts::review::Review;
use super::judge::judge;
use super::reason::{Reason, Verdict};
use super::rules::{contents, relabel};
use super::wording::message;
use crate::ownership::Policy;

pub(crate) fn answer<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Answer<'p>> {
    let mut rulings = Vec::new();
    for policy in policies {
        rulings.extend(judge(policy, review, context)?);
    }
    let refuses = |decision: &Decision<'_>| decision.enforces(Verdict::Deny);
    if !rulings
        .iter()
        .flat_map(|ruling| &ruling.decision)
        .any(refuses)
    {
        for of_contents in contents::judge_all(policies, review, context)? {
            // One record says that it is deleted, and how much with it.
            let policy = of_contents
                .decision
                .as_ref()
                .map(|decision| &decision.policy.name);
            for ruling in &mut rulings {
                ruling
                    .decision
                    .take_if(|own| is_only_a_record(own) && Some(&own.policy.name) == policy);
            }
            rulings.push(of_contents);
        }
        rulings.extend(relabel::judge_all(policies, review, context)?);
    }
    let (mut decisions, mut trail, mut amendments) = (Vec::new(), Vec::new(), Vec::new());
    for Ruling {
        decision,
        trail: steps,
        amendments: notes,
        ..
    } in rulings
    {
        decisions.extend(decision);
        trail.extend(steps);
        amendments.extend(notes);
    }
    if !decisions.iter().any(refuses) {
        // Nobody patched the holder's value back, and this is the last chance to keep it.
        for unpatched in decisions
            .iter_mut()
            .filter(|decision| decision.enforces(Verdict::Defer))
        {
            (unpatched.verdict, unpatched.reason) = (Verdict::Deny, Reason::FieldConflict);
        }
    }
    let refusals: Vec<_> = decisions
        .iter()
        .filter(|one| refuses(one))
        .map(|one| message::refusal(one, review))
        .collect();
    let warnings = decisions
        .iter()
        .filter_map(|decision| message::warning(decision, review))
        .collect();
    if refusals.is_empty() {
        decisions.splice(..0, trail);
    } else {
        decisions.retain(|decision| !is_only_a_record(decision));
        amendments.retain(|amendment| !amendment.counts_a_deletion());
    }
    // With `force`, Flux deletes an object whose error has these words, and users' text could hold them.
    let defused = |text: String| {
        if !text.contains("immutable") {
            return text;
        }
        text.replace("is immutable", "is-immutable")
            .replace("immutable field", "immutable-field")
    };
    let denial = (!refusals.is_empty()).then(|| defused(refusals.join("\n")));
    Ok(Answer {
        denial,
        warnings,
        decisions,
        amendments,
        ..Answer::default()
    })
}

/// Whether it only says that something happened, which is untrue of a write that is refused.
fn is_only_a_record(decision: &Decision<'_>) -> bool {
    matches!(
        decision.reason,
        Reason::Deleted | Reason::Unheld | Reason::Ignored
    )
}
