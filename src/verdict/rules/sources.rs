//! Asking the source before refusing: does it still want the object, and does it ignore these
//! fields? Only a definite answer changes a verdict.

use super::chain;
use crate::verdict::decision::Sources;
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::sources::SourcesAnswers;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Finding;
use crate::verdict::reason::Verdict;

/// Applies the rules again, without whatever the sources turn out not to hold.
pub(crate) fn reconsider<'p>(
    write: &Write<'p, '_>,
    finding: Finding<'p>,
) -> Needs<(Finding<'p>, Sources<'p>)> {
    let context = write.context;
    if !rests_on_a_hold(&finding) || context.spares_sources || context.looked_up.is_offline() {
        return Ok((finding, Sources::default()));
    }
    let answers = ask_those_at_issue(write, &finding)?;
    let (released, holding_on): (Vec<_>, Vec<_>) =
        answers.gone.into_iter().partition(|gone| gone.is_released);
    let finding = if released.is_empty() && answers.ignored.is_empty() {
        finding
    } else {
        let managers = released.iter().map(|gone| gone.manager).collect();
        chain::apply(&write.without(answers.ignored, managers))
    };

    if finding.verdict() != Verdict::Allow {
        let sources = Sources {
            gone: holding_on,
            unasked: answers.unasked,
        };
        return Ok((finding, sources));
    }
    if released.is_empty() {
        return Ok((finding, Sources::default()));
    }
    // With both claims named, `/mutate` clears the lapsed one away as after a hand-over.
    let mut fields = finding.fields().cloned().unwrap_or_default();
    fields.new_claim = write.added_claims().next().cloned();
    let sources = Sources {
        gone: released,
        unasked: None,
    };
    Ok((Finding::OwnerGone(fields), sources))
}

fn rests_on_a_hold(finding: &Finding<'_>) -> bool {
    let is_about_a_hold = matches!(
        finding,
        Finding::Claimed
            | Finding::Collected
            | Finding::Takeover(_)
            | Finding::AnotherReconcilers { .. }
            | Finding::MarkEdited(_)
            | Finding::Fields(_)
    );
    is_about_a_hold && finding.verdict() != Verdict::Allow
}

fn ask_those_at_issue<'p>(
    write: &Write<'p, '_>,
    finding: &Finding<'p>,
) -> Needs<SourcesAnswers<'p>> {
    let conflicts = finding.conflicts();
    let mut at_issue = Vec::new();
    for manager in &write.policy.managers {
        let mut holders = conflicts.iter().map(|conflict| &conflict.holder);
        if holders.any(|holder| holder.manager == manager) {
            at_issue.push(manager);
        }
    }
    let claim = write
        .held()
        .filter(|held| conflicts.is_empty() || at_issue.contains(&held.holder.manager));
    let sides = [write.old, write.new];
    let mut answers = SourcesAnswers::ask(claim, at_issue.into_iter(), sides, write.context)?;
    if claim.is_none() && write.is_the_holders_dry_run() && finding.verdict() == Verdict::Deny {
        let own = SourcesAnswers::ask(write.held(), std::iter::empty(), sides, write.context)?;
        answers.ignored = own.ignored;
    }
    Ok(answers)
}
