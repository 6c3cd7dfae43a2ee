//! What people read: what was refused, whose it is, which policy says so, and what to do next.
//! No message ever holds a field's value.

use std::fmt::Write;

use super::help::Help;
use crate::fields::FieldPath;
use crate::fields::text::{clipped, printable, quoted, shell_word};
use crate::ownership::{DELETABLE, Holder};
use crate::policy::{ConflictPolicy, Mode, Target};
use crate::verdict::decision::{Decision, MAX_LISTED_FIELDS};
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::finding::{Conflict, Contents, Finding, Move};
use crate::verdict::reason::{Reason, Verdict};

/// A warning is one line, and the API server cuts long ones short.
const MAX_FIELDS_IN_A_LINE: usize = 10;

/// A path as it is shown. Keys are written by users, and can be as long as an object.
pub(crate) fn shown(path: &FieldPath) -> String {
    let text = path.to_string();
    if text.len() <= 1024 {
        text
    } else {
        clipped(&text, 1024).into_owned()
    }
}

/// `deployments.apps/web`, safe to paste into a shell.
pub(crate) fn object_name(target: &Target<'_>) -> String {
    shell_word(&[&target.resource_name(), "/", &target.name].concat())
}

/// `deployments.apps/web -n shop`, as Tenure's commands take it.
pub(crate) fn object_arguments(target: &Target<'_>) -> String {
    let name = object_name(target);
    if target.namespace.is_empty() {
        name
    } else {
        format!("{name} -n {}", shell_word(&target.namespace))
    }
}

fn object(target: &Target<'_>) -> String {
    let name = object_name(target);
    if target.namespace.is_empty() {
        name
    } else {
        format!("{name} in namespace {}", printable(&*target.namespace))
    }
}

/// The conflicts that the message is about.
fn at_issue<'d, 'p>(decision: &'d Decision<'p>) -> Vec<&'d Conflict<'p>> {
    let refused: Vec<_> = decision.resolved_by(ConflictPolicy::Error).collect();
    if refused.is_empty() {
        decision.resolved_by(ConflictPolicy::Defer).collect()
    } else {
        refused
    }
}

fn holders_of<'d, 'p>(conflicts: &[&'d Conflict<'p>]) -> Vec<&'d Holder<'p>> {
    let mut holders = Vec::new();
    for conflict in conflicts {
        if !holders.contains(&&conflict.holder) {
            holders.push(&conflict.holder);
        }
    }
    holders
}

fn joined(holders: &[&Holder<'_>]) -> String {
    holders
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(" and ")
}

fn in_a_line(conflicts: &[&Conflict<'_>]) -> String {
    let paths: Vec<_> = conflicts
        .iter()
        .take(MAX_FIELDS_IN_A_LINE)
        .map(|conflict| shown(&conflict.path))
        .collect();
    match conflicts.len() - paths.len() {
        0 => paths.join(", "),
        more => format!("{} and {more} more", paths.join(", ")),
    }
}

fn counted(count: usize) -> String {
    if count == 1 {
        "1 object".to_owned()
    } else {
        format!("{count} objects")
    }
}

/// Each with why it may not be deleted.
fn examples(contents: &Contents<'_>) -> impl Iterator<Item = String> {
    contents
        .examples
        .iter()
        .map(|(name, holder, reason)| match holder {
            Some(holder) => format!("{name}, held by {holder} [{reason}]"),
            None => format!("{name} [{reason}]"),
        })
}

fn headline(decision: &Decision<'_>, review: &Review<'_>, conflicts: &[&Conflict<'_>]) -> String {
    let object = object(&review.target);
    let holder = || {
        decision
            .holder()
            .map_or("another sync".to_owned(), ToString::to_string)
    };
    let (user, text) = (
        || quoted(&review.user.name),
        |text: &str| printable(clipped(text, 1024)).into_owned(),
    );
    match &decision.finding {
        Finding::ReservedFieldManager { name, manager } => {
            let manager = manager.map_or("Tenure", |manager| &manager.name);
            format!(
                "the field manager name {} belongs to {manager}, so {} may not write {object} under it",
                quoted(name),
                user()
            )
        }
        Finding::AnotherReconcilers { cause, .. } => {
            format!("{object} is held by {}: {}", holder(), text(cause))
        }
        Finding::Inventory(manager) => format!(
            "{object} is an inventory that only {} may write",
            manager.name
        ),
        Finding::ReleaseRecord(manager) => {
            format!(
                "{object} records a release, and {} is not among the subjects of {}",
                user(),
                manager.name
            )
        }
        Finding::ForgedClaim(claim) => format!(
            "{} may not mark {object} as held by {}",
            user(),
            claim.holder
        ),
        Finding::Claimed => format!(
            "{object} is held by {}, and only its holder may delete it",
            holder()
        ),
        Finding::Collected => {
            format!(
                "{object} is held by {}, which did not declare the owner that it would be collected with",
                holder()
            )
        }
        Finding::Takeover(claim) => {
            format!(
                "{object} is held by {}, so {} may not take it over",
                holder(),
                claim.holder
            )
        }
        Finding::MarkEdited(_) => {
            format!(
                "{object} is held by {}, and this write changes the labels or annotations that govern it",
                holder()
            )
        }
        Finding::MovePending(Move::OfferedTo(to)) => {
            format!(
                "{object} is offered to {}, so {} may not delete it",
                text(to),
                holder()
            )
        }
        Finding::MovePending(Move::AwaitedBy(rival)) => {
            format!(
                "{object} may be moving to {rival}, so its deletion by {} is held back",
                holder()
            )
        }
        Finding::MovePending(Move::JustArrived) => {
            format!(
                "{object} has just moved to {}, and this may be its former holder's prune",
                holder()
            )
        }
        Finding::MovePending(Move::Unknown(_)) => {
            format!(
                "Tenure cannot tell whether {object} is moving, so its deletion by {} is held back",
                holder()
            )
        }
        Finding::ForcedRecreate => {
            format!(
                "the last write to {object} did not fit a value that Tenure keeps, which is no reason to delete it"
            )
        }
        Finding::Protected => format!("{object} is protected from deletion"),
        Finding::ProtectionRemoved => {
            format!(
                "{object} is protected from deletion, and {} may not change that",
                user()
            )
        }
        Finding::Unprotects(contents) => format!(
            "these labels would end the protection of {} in {object}, which {} may not do",
            counted(contents.count),
            user()
        ),
        Finding::PolicyPruned => pruned_policy(review),
        Finding::TooManyDeletions {
            limit,
            planned: Some(planned),
        } => {
            format!(
                "{} is about to delete {}, and the limit is {limit}, so {object} stays",
                holder(),
                counted(*planned)
            )
        }
        Finding::TooManyDeletions {
            limit,
            planned: None,
        } => {
            format!(
                "{} may delete {} in ten minutes, and this is more, so {object} stays",
                holder(),
                counted(*limit)
            )
        }
        Finding::Contains(contents) => {
            let holders = joined(&Vec::from_iter(&contents.holders));
            let held = if holders.is_empty() {
                holders
            } else {
                format!(", held by {holders}")
            };
            format!(
                "deleting {object} would destroy {} that {} may not delete{held}",
                counted(contents.count),
                user()
            )
        }
        Finding::ContentsUnknown(cause) => format!(
            "Tenure could not find out what {object} holds: {}",
            text(cause)
        ),
        Finding::Undecided { cause, .. } => {
            format!("Tenure cannot tell who holds {object}: {}", text(cause))
        }
        Finding::TooLarge { cause, .. } => {
            format!("Tenure cannot judge this write to {object}: {cause}")
        }
        Finding::UnlockRefused(cause) | Finding::ExceptionRefused(cause) => text(cause),
        _ => {
            let fields = if conflicts.len() == 1 {
                "a field"
            } else {
                "fields"
            };
            format!(
                "this write changes {fields} of {object} held by {}",
                joined(&holders_of(conflicts))
            )
        }
    }
}

fn pruned_policy(review: &Review<'_>) -> String {
    format!(
        "{} protects objects from deletion, so only a person may delete it",
        object(&review.target)
    )
}

/// The refusal of a controller's deletion of a policy.
pub(crate) fn of_a_pruned_policy(review: &Review<'_>) -> String {
    format!(
        "{}\n  policy: {} [{}]\n    help: if this comes from a bad commit, revert that\n    help: if it is meant, \
         first give the policy the annotation {}: \"true\"",
        pruned_policy(review),
        printable(&*review.target.name),
        Reason::Protected,
        DELETABLE.key
    )
}

/// What the record of a decision says beside its reason.
pub(crate) fn cause(decision: &Decision<'_>) -> Option<String> {
    Some(match &decision.finding {
        Finding::Undecided { cause, .. }
        | Finding::TooLarge { cause, .. }
        | Finding::UnlockRefused(cause)
        | Finding::ExceptionChanged(cause)
        | Finding::ExceptionRefused(cause)
        | Finding::ContentsUnknown(cause)
        | Finding::MovePending(Move::Unknown(cause)) => cause.clone(),
        Finding::Contains(contents) | Finding::Unprotects(contents) => {
            format!(
                "{}: {}",
                counted(contents.count),
                examples(contents).collect::<Vec<_>>().join("; ")
            )
        }
        Finding::Deleted {
            inside: inside @ 1..,
        } => format!("with {} that someone held", counted(*inside)),
        _ => decision
            .sources
            .gone
            .first()
            .map(|gone| &gone.evidence)
            .or(decision.sources.unasked.as_ref())?
            .clone(),
    })
}

fn next_steps<'p>(
    decision: &Decision<'p>,
    review: &Review<'_>,
    conflicts: &[&Conflict<'p>],
) -> Vec<String> {
    Help {
        decision,
        review,
        arguments: &object_arguments(&review.target),
    }
    .steps(conflicts, &holders_of(conflicts))
}

/// The message of a denial.
pub(crate) fn refusal(decision: &Decision<'_>, review: &Review<'_>) -> String {
    let conflicts = at_issue(decision);
    let mut text = headline(decision, review, &conflicts);
    text.reserve(512);
    let has_one_holder = holders_of(&conflicts).len() == 1;
    for Conflict { path, holder, .. } in conflicts.iter().take(MAX_LISTED_FIELDS) {
        text.extend(["\n   field: ", &shown(path)]);
        if !has_one_holder {
            let _ = write!(text, " ({holder})");
        }
    }
    if let Some(more) = conflicts
        .len()
        .checked_sub(MAX_LISTED_FIELDS)
        .filter(|more| *more > 0)
    {
        let _ = write!(text, "\n          and {more} more");
    }
    if let Some(contents) = decision.finding.contents() {
        text.extend(examples(contents).map(|example| format!("\n  object: {example}")));
        let more = contents.count - contents.examples.len();
        text.extend((more > 0).then(|| format!("\n          and {more} more")));
    }
    let _ = write!(
        text,
        "\n  policy: {} [{}]",
        decision.policy.name, decision.reason
    );
    let about_the_ledger = if let Finding::MovePending(Move::Unknown(cause)) = &decision.finding {
        Some(cause)
    } else {
        None
    };
    if let Some(unasked) = about_the_ledger.or(decision.sources.unasked.as_ref()) {
        text.extend(["\n    note: ", &printable(clipped(unasked, 1024))]);
    }
    for step in next_steps(decision, review, &conflicts) {
        text.extend(["\n    help: ", &step]);
    }
    text
}

/// Whether an API server's message passes a [`refusal`] on, and not one of RBAC or of another webhook.
pub(crate) fn is_refusal(message: &str) -> bool {
    let Some((_, refusal)) = message.split_once("denied the request:") else {
        return false;
    };
    let words: Vec<_> = refusal.split_whitespace().collect();
    words.array_windows().any(|[label, _, reason]| {
        let reason = reason
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        *label == "policy:" && serde_json::from_value::<Reason>(reason.into()).is_ok()
    })
}

/// A denial or a deferral in one line.
pub(crate) fn summary(decision: &Decision<'_>, review: &Review<'_>) -> String {
    let conflicts = at_issue(decision);
    let headline = headline(decision, review, &conflicts);
    match decision.finding.contents() {
        Some(contents) => format!(
            "{headline}: {}",
            examples(contents).collect::<Vec<_>>().join("; ")
        ),
        _ if conflicts.is_empty() => headline,
        _ => format!("{headline}: {}", in_a_line(&conflicts)),
    }
}

/// What `/validate` tells a writer whom it does not refuse.
pub(crate) fn warning(decision: &Decision<'_>, review: &Review<'_>) -> Option<String> {
    let policy = &decision.policy.name;
    Some(match (decision.mode, decision.verdict, decision.reason) {
        (Mode::Warn, Verdict::Deny | Verdict::Defer, reason) => {
            let outcome = if decision.verdict == Verdict::Deny {
                "refuse this"
            } else {
                "keep the holder's value"
            };
            let conflicts = at_issue(decision);
            let steps = next_steps(decision, review, &conflicts);
            let step = steps.first()?;
            format!(
                "policy {policy} would {outcome} under Enforce [{reason}]: {}; {step}",
                summary(decision, review)
            )
        }
        (Mode::Warn | Mode::Enforce, Verdict::Allow, Reason::Undecided) => {
            format!(
                "policy {policy} let this through [Undecided]: {}",
                summary(decision, review)
            )
        }
        (Mode::Enforce, _, Reason::Unlocked) if review.verb == Verb::Delete => {
            format!("policy {policy} let this through and recorded it [Unlocked]")
        }
        (Mode::Enforce, _, Reason::Unlocked)
            if decision
                .finding
                .unlock()
                .is_some_and(|unlock| unlock.keeps_edits_in.is_some()) =>
        {
            format!(
                "policy {policy} let this through and recorded it [Unlocked]; it is kept until the unlock ends"
            )
        }
        (Mode::Enforce, _, Reason::Unlocked) => {
            format!(
                "policy {policy} let this through and recorded it [Unlocked]; the holder of {} may still revert it",
                object(&review.target)
            )
        }
        _ => return None,
    })
}

/// What `/mutate` tells a writer whose write it patches.
pub(crate) fn repair_warnings(decision: &Decision<'_>, review: &Review<'_>) -> Vec<String> {
    let (policy, object) = (&decision.policy.name, object(&review.target));
    let mut warnings = Vec::new();
    if decision.verdict == Verdict::Defer {
        let conflicts = at_issue(decision);
        let is_shared = conflicts
            .iter()
            .all(|one| Some(one.holder.manager) == decision.writer);
        let why = match decision.finding.unlock().map(|unlock| &unlock.name) {
            Some(unlock) => format!("edited under Unlock {unlock}"),
            None if is_shared => {
                "which is shared, and was changed after you last sent this value".to_owned()
            }
            None => format!("held by {}", joined(&holders_of(&conflicts))),
        };
        let hints: String = Help {
            decision,
            review,
            arguments: &object_arguments(&review.target),
        }
        .releases()
        .flat_map(|hint| ["; ".to_owned(), hint])
        .collect();
        let fields = in_a_line(&conflicts);
        warnings
            .push(format!("policy {policy} kept {fields} of {object}, {why}, and accepted the rest [Deferred]{hints}"));
        let pointers = conflicts
            .iter()
            .take(MAX_FIELDS_IN_A_LINE)
            .map(|conflict| quoted(&conflict.path.pointer_in(review.old.json)));
        // A tool that is told to ignore a shared field would not notice a new value for it in Git.
        let tool = decision
            .writer
            .filter(|_| decision.finding.unlock().is_none() && !is_shared && !review.is_scale())
            .map(|writer| writer.tool);
        let advice = tool.and_then(|tool| {
            tool.if_deferred(&review.old, &pointers.collect::<Vec<_>>().join(", "))
        });
        warnings.extend(advice.map(|advice| printable(&advice).into_owned()));
    }
    if let Some((from, to)) = decision.hand_over() {
        warnings.push(format!(
            "policy {policy} moved {object} from {} to {}, and removed the old claim [HandedOver]",
            from.holder, to.holder
        ));
    }
    warnings
}
