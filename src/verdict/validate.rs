//! What `/validate` answers: from the policies' rulings to a refusal, warnings and records. This
//! applies the mode.

use super::answer::{Answer, Route};
use super::decision::{Decision, Ruling};
use super::denial::{Cause, Denial};
use super::facts::context::Context;
use super::facts::lookup::Needs;
use super::facts::review::Review;
use super::judge::judge;
use super::reason::{Reason, Verdict};
use super::rules::{cascade, definitions, relabel, request, uninstall};
use super::wording::{message, warnings};
use crate::ownership::Policy;

pub(crate) fn answer<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Answer<'p>> {
    let mut answer = Answer::default();
    let mut trail = Vec::new();
    let mut rulings = rulings(policies, review, context)?;
    let asked = request::gather(&mut rulings);
    for ruling in rulings {
        answer.decisions.extend(ruling.decision);
        answer.amendments.extend(ruling.amendments);
        trail.extend(ruling.trail);
    }
    refuse_what_was_not_patched(&mut answer.decisions);

    let is_retried = asked.is_retried;
    let request = request::make(asked, &answer.decisions, review, context);
    let is_a_repeat = request.as_ref().is_some_and(|request| request.is_a_repeat);
    let mut refusals = Vec::new();
    let mut causes = Vec::new();
    let mut help = String::new();
    for decision in &mut answer.decisions {
        let refuses = decision.enforces(Verdict::Deny);
        let gives_the_help = refuses && refusals.is_empty() && !is_a_repeat;
        if refuses {
            decision.request = request.as_ref().map(|request| request.id.clone());
            refusals.push(message::refusal(decision, review));
            causes.push(Cause::Verdict(decision.reason));
        }
        if gives_the_help {
            help = message::help(decision, review);
        }
        if gives_the_help || !refuses {
            answer.warnings.extend(warnings::of(decision, review));
        }
    }
    // A reconciler may show only its latest error, so each must lead to the approval.
    if let Some(request) = &request
        && is_a_repeat
        && is_retried
    {
        help = message::instead_of_help(&request.id, review);
    }
    if refusals.is_empty() {
        answer.decisions.splice(..0, trail);
    } else {
        let message = defused(refusals.join("\n") + &help);
        answer.denial = Some(Denial { message, causes });
        answer
            .amendments
            .extend(request.and_then(|request| request.note));
        answer
            .decisions
            .retain(|decision| !is_only_a_record(decision));
        answer
            .amendments
            .retain(|amendment| !amendment.presumes_a_deletion());
    }
    answer
        .amendments
        .extend(uninstall::note(&answer, review, context)?);
    Ok(answer)
}

/// Of the object itself, and of what goes with it.
fn rulings<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Vec<Ruling<'p>>> {
    if let Some(refusal) = uninstall::refuse_the_rest(policies, review, context)? {
        return Ok(vec![refusal]);
    }
    // These come first, since their request shows an approver more.
    let mut rulings = definitions::judge_all(policies, review, context)?;
    for policy in policies {
        rulings.extend(judge(Route::Validate, policy, review, context)?);
    }
    let of_the_cascade = cascade::judge_all(policies, review, context)?;
    // One refusal is enough for the writer, but an approver has to see all that would go.
    if rulings.iter().any(Ruling::refuses) {
        rulings.extend(of_the_cascade.into_iter().map(|ruling| Ruling {
            asked: ruling.asked,
            ..Ruling::default()
        }));
        return Ok(rulings);
    }
    for of_contents in of_the_cascade {
        // One record says that it is deleted, and how much with it.
        if let Some(Decision { policy, .. }) = &of_contents.decision {
            for ruling in &mut rulings {
                ruling
                    .decision
                    .take_if(|own| is_only_a_record(own) && own.policy.name == policy.name);
            }
        }
        rulings.push(of_contents);
    }
    rulings.extend(relabel::judge_all(policies, review, context)?);
    Ok(rulings)
}

/// Nobody patched the holder's value back, and this is the last chance to keep it.
fn refuse_what_was_not_patched(decisions: &mut [Decision<'_>]) {
    if decisions
        .iter()
        .any(|decision| decision.enforces(Verdict::Deny))
    {
        return;
    }
    for decision in decisions {
        if decision.enforces(Verdict::Defer) {
            decision.verdict = Verdict::Deny;
            decision.reason = Reason::FieldConflict;
        }
    }
}

/// With `force`, Flux deletes an object whose error has these words, and users' text could hold
/// them.
fn defused(text: String) -> String {
    if !text.contains("immutable") {
        return text;
    }
    text.replace("is immutable", "is-immutable")
        .replace("immutable field", "immutable-field")
}

/// Whether it only says that something happened, which is untrue of a write that is refused.
fn is_only_a_record(decision: &Decision<'_>) -> bool {
    matches!(
        decision.reason,
        Reason::Deleted | Reason::Unheld | Reason::Ignored
    )
}
