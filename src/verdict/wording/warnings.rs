//! What a writer is told whose write goes through.

use super::help::Help;
use super::message::summary;
use super::names::{AtIssue, MAX_FIELDS_IN_A_LINE, joined, object_in_words};
use crate::fields::text::{printable, quoted};
use crate::ownership::release;
use crate::policy::Mode;
use crate::verdict::decision::Decision;
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::finding::Finding;
use crate::verdict::reason::{Reason, Verdict};

/// From `/validate`.
pub(crate) fn of(decision: &Decision<'_>, review: &Review<'_>) -> Option<String> {
    match (decision.mode, decision.verdict, decision.reason) {
        (Mode::Enforce, Verdict::Deny, _) => of_what_helm_hides(decision, review),
        (Mode::Warn, Verdict::Deny, _) => Some(under_enforce("refuse this", decision, review)),
        (Mode::Warn, Verdict::Defer, _) => {
            Some(under_enforce("keep the holder's value", decision, review))
        }
        (Mode::Warn | Mode::Enforce, Verdict::Allow, Reason::Undecided) => Some(format!(
            "policy {} let this through [Undecided]: {}",
            decision.policy.name,
            summary(decision, review)
        )),
        (Mode::Enforce, _, Reason::Unlocked) => Some(of_an_unlocked_write(decision, review)),
        _ => None,
    }
}

/// Helm shows nothing of the refusal of an uninstall, and Helm 3 nothing of that of a prune. Both
/// print warnings. Only Helm 4 applies server-side.
fn of_what_helm_hides(decision: &Decision<'_>, review: &Review<'_>) -> Option<String> {
    if review.begins_an_uninstall() {
        let line = in_one_line("refused this", decision, review);
        return Some(line + &how_to_install_again(review).unwrap_or_default());
    }
    let may_be_helm_3 = review.verb == Verb::Delete
        && release::of_object(&review.old).is_some()
        && !review.old.entries.iter().any(|entry| entry.is_apply);
    if !may_be_helm_3 {
        return None;
    }
    // The help has been given, when the uninstall began.
    if matches!(decision.finding, Finding::UninstallRefused { .. }) {
        let object = object_in_words(&review.target);
        return Some(format!(
            "{object} stays, since {}",
            summary(decision, review)
        ));
    }
    decision.writer?;
    let line = in_one_line("refused this", decision, review);
    Some(line + "; Helm 3 does not try again, so once that is approved, delete it by hand")
}

/// Where it may not clean up after a failed install, Helm takes that to be still under way.
fn how_to_install_again(review: &Review<'_>) -> Option<String> {
    let record = &review.target;
    (release::status_in(&review.old)? == release::INSTALLING).then(|| {
        format!(
            "; or to keep it all and install again: kubectl delete {} {} -n {}",
            review.old.kind.to_lowercase(),
            record.name,
            record.namespace
        )
    })
}

fn under_enforce(outcome: &str, decision: &Decision<'_>, review: &Review<'_>) -> String {
    let outcome = format!("would {outcome} under Enforce");
    in_one_line(&outcome, decision, review)
}

fn in_one_line(outcome: &str, decision: &Decision<'_>, review: &Review<'_>) -> String {
    let mut line = format!(
        "policy {} {outcome} [{}]: {}",
        decision.policy.name,
        decision.reason,
        summary(decision, review),
    );
    let help = Help::new(decision, review);
    let step = help
        .asking()
        .unwrap_or_else(|| help.the_proper_way(&AtIssue::of(decision)));
    line.extend(["; ", &step]);
    line
}

fn of_an_unlocked_write(decision: &Decision<'_>, review: &Review<'_>) -> String {
    let policy = &decision.policy.name;
    let recorded = format!("policy {policy} let this through and recorded it [Unlocked]");
    let unlock = decision.finding.unlock();
    if review.verb == Verb::Delete {
        recorded
    } else if unlock.is_some_and(|unlock| unlock.keeps_edits_in.is_some()) {
        format!("{recorded}; it is kept until the unlock ends")
    } else {
        let object = object_in_words(&review.target);
        format!("{recorded}; the holder of {object} may still revert it")
    }
}

/// From `/mutate`.
pub(crate) fn of_a_patch(decision: &Decision<'_>, review: &Review<'_>) -> Vec<String> {
    let mut warnings = Vec::new();
    if decision.verdict == Verdict::Defer {
        warnings = of_a_deferral(decision, review);
    }
    if let Some((from, to)) = decision.hand_over() {
        warnings.push(format!(
            "policy {} moved {} from {} to {}, and removed the old claim [HandedOver]",
            decision.policy.name,
            object_in_words(&review.target),
            from.holder,
            to.holder
        ));
    }
    warnings
}

fn of_a_deferral(decision: &Decision<'_>, review: &Review<'_>) -> Vec<String> {
    let fields = AtIssue::of(decision);
    let unlock = decision.finding.unlock();
    let mut holders = fields.holders.iter();
    let is_shared = holders.all(|holder| Some(holder.manager) == decision.writer);
    let leaves_the_count = decision
        .finding
        .fields()
        .is_some_and(|found| found.leaves_the_count);
    let why = match unlock {
        Some(unlock) => format!("edited under Unlock {}", unlock.name),
        None if leaves_the_count => "since an autoscaler targets it".to_owned(),
        None if is_shared => {
            "which is shared, and was changed after you last sent this value".to_owned()
        }
        None => format!("held by {}", joined(&fields.holders)),
    };
    let mut kept = format!(
        "policy {} kept {} of {}, {why}, and accepted the rest [Deferred]",
        decision.policy.name,
        fields.in_a_line(),
        object_in_words(&review.target)
    );
    if let Some(release) = Help::new(decision, review).release() {
        kept.extend(["; ", &release]);
    }
    let mut warnings = vec![kept];
    // A tool that is told to ignore a shared field would not notice a new value for it in Git.
    if unlock.is_none() && !is_shared && !leaves_the_count && !review.is_scale() {
        warnings.extend(how_to_ignore(&fields, decision, review));
    }
    warnings
}

fn how_to_ignore(
    fields: &AtIssue<'_, '_>,
    decision: &Decision<'_>,
    review: &Review<'_>,
) -> Option<String> {
    let tool = decision.writer?.tool;
    let listed = fields.conflicts.iter().take(MAX_FIELDS_IN_A_LINE);
    let pointers: Vec<_> = listed
        .map(|conflict| quoted(&conflict.path.pointer_in(review.old.json)))
        .collect();
    let advice = tool.if_deferred(&review.old, &pointers.join(", "))?;
    Some(printable(&advice).into_owned())
}
