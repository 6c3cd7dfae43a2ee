//! A refusal: what was refused, whose it is, which policy says so, and what to do next.

use std::fmt::Write;

use super::advice::approve;
use super::headline;
use super::help::Help;
use super::names::{AtIssue, examples, object_in_words, objects, others_text};
use crate::fields::text::printable;
use crate::ownership::DELETABLE;
use crate::verdict::decision::{Decision, MAX_LISTED_FIELDS};
use crate::verdict::facts::context::Context;
use crate::verdict::facts::review::Review;
use crate::verdict::finding::{Finding, Move};
use crate::verdict::reason::Reason;

pub(crate) use super::names::{object_arguments, object_name, shown, way_down};

/// What one policy says in a denial.
pub(crate) fn refusal(decision: &Decision<'_>, review: &Review<'_>) -> String {
    let fields = AtIssue::of(decision);
    let mut text = headline::of(decision, review, &fields);
    text.reserve(512);
    for conflict in fields.conflicts.iter().take(MAX_LISTED_FIELDS) {
        text.extend(["\n   field: ", &shown(&conflict.path)]);
        if fields.holders.len() > 1 {
            let _ = write!(text, " ({})", conflict.holder);
        }
    }
    let unlisted = fields.conflicts.len().saturating_sub(MAX_LISTED_FIELDS);
    count_the_rest(&mut text, unlisted);
    if let Some(contents) = decision.finding.contents() {
        for example in examples(contents) {
            text.extend(["\n  object: ", &example]);
        }
        count_the_rest(&mut text, contents.count - contents.examples.len());
    }
    let policy = &decision.policy.name;
    let _ = write!(text, "\n  policy: {policy} [{}]", decision.reason);
    if let Some(cause) = what_could_not_be_asked(decision) {
        text.extend(["\n    note: ", &others_text(cause)]);
    }
    text
}

/// The last lines of a denial, however many policies refuse.
pub(crate) fn help(decision: &Decision<'_>, review: &Review<'_>) -> String {
    let help = Help::new(decision, review);
    let mut text = format!(
        "\n    help: {}",
        help.the_proper_way(&AtIssue::of(decision))
    );
    if let Some(asking) = help.asking() {
        text.extend(["\n    help: ", &asking]);
    }
    text
}

/// The last line of a denial that follows one with the help.
pub(crate) fn instead_of_help(request: &str, review: &Review<'_>) -> String {
    let command = approve(request, review.target.home());
    format!("\n    note: one of several refusals with the same approval: {command}")
}

fn count_the_rest(text: &mut String, more: usize) {
    if more > 0 {
        let _ = write!(text, "\n          and {more} more");
    }
}

fn what_could_not_be_asked<'d>(decision: &'d Decision<'_>) -> Option<&'d String> {
    match &decision.finding {
        Finding::MovePending(Move::Unknown(cause)) => Some(cause),
        _ => decision.sources.unasked.as_ref(),
    }
}

/// The refusal of a controller's deletion of a policy.
pub(crate) fn of_a_pruned_policy(review: &Review<'_>) -> String {
    let lines = [
        headline::of_a_pruned_policy(&object_in_words(&review.target)),
        format!(
            "  policy: {} [{}]",
            printable(&*review.target.name),
            Reason::Protected
        ),
        "    help: if this comes from a bad commit, revert that".to_owned(),
        format!(
            "    help: if it is meant, first give the policy the annotation {}: \"true\"",
            DELETABLE.key
        ),
    ];
    lines.join("\n")
}

/// The warning for whoever changes or deletes an enforced policy.
pub(crate) fn of_waiting_deletions(policy: &str, context: &Context<'_>) -> Option<String> {
    const MAX_NAMED: usize = 3;
    let now = context.now;
    let waiting = context.ledger.waiting(now).map(|(_, write)| write);
    let deletions: Vec<_> = waiting
        .filter(|write| write.is_a_waiting_deletion(now))
        .filter(|write| write.policies.iter().any(|name| name == policy))
        .collect();
    let first_few = deletions.iter().take(MAX_NAMED);
    let names: Vec<_> = first_few
        .map(|write| object_arguments(&write.object.target()))
        .collect();
    let more = match deletions.len() - names.len() {
        _ if names.is_empty() => return None,
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    Some(format!(
        "refused deletions may still be tried, and go through once no policy refuses them: \
         {}{more}; `tenure approve -A` lists them",
        names.join(", ")
    ))
}

/// A denial or a deferral in one line.
pub(crate) fn summary(decision: &Decision<'_>, review: &Review<'_>) -> String {
    let fields = AtIssue::of(decision);
    let headline = headline::of(decision, review, &fields);
    match decision.finding.contents() {
        Some(contents) => format!("{headline}: {}", examples(contents).join("; ")),
        None if fields.conflicts.is_empty() => headline,
        None => format!("{headline}: {}", fields.in_a_line()),
    }
}

/// What the record of a decision says beside its reason.
pub(crate) fn cause(decision: &Decision<'_>) -> Option<String> {
    match &decision.finding {
        Finding::Undecided { cause, .. }
        | Finding::TooLarge { cause, .. }
        | Finding::UnlockRefused(cause)
        | Finding::ExceptionChanged(cause)
        | Finding::ExceptionRefused(cause)
        | Finding::ContentsUnknown(cause)
        | Finding::MovePending(Move::Unknown(cause)) => Some(cause.clone()),
        Finding::Contains(contents)
        | Finding::Narrows(contents)
        | Finding::Unprotects(contents) => Some(format!(
            "{}: {}",
            objects(contents.count),
            examples(contents).join("; ")
        )),
        Finding::UninstallRefused { release, .. } => {
            Some(format!("the uninstall of release {release} was refused"))
        }
        Finding::Deleted { inside } if *inside > 0 => {
            Some(format!("with {} that someone held", objects(*inside)))
        }
        _ => match decision.sources.gone.first() {
            Some(gone) => Some(gone.evidence.clone()),
            None => decision.sources.unasked.clone(),
        },
    }
}
