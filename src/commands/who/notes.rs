//! What is said about an object as a whole.

use std::collections::BTreeSet;

use serde_json::Value;

use super::answers::FieldAnswer;
use super::why::Reasons;
use crate::commands::shared::wording::let_in_by;
use crate::commands::shared::{PolicyCoverage, marks};
use crate::ownership::Object;
use crate::policy::Target;
use crate::simulator::Policies;
use crate::verdict::{Address, Context, LookedUp, open_for};

pub(super) fn about(
    object: &Object<'_>,
    coverage: &PolicyCoverage<'_, '_>,
    reasons: &Reasons<'_, '_>,
    answers: &[FieldAnswer<'_>],
) -> Vec<String> {
    let mut notes = Vec::new();
    if object.is_too_large_to_track() && coverage.holding().is_some() {
        notes.extend(too_large(coverage));
    }
    notes.extend(ignored_marks(object, coverage));
    for gone in reasons.views.iter().flat_map(|view| &view.sources.gone) {
        let consequence = if gone.is_released {
            "holds nothing"
        } else {
            "holds on until `tenure release`"
        };
        notes.push(format!(
            "{}, so {} {consequence}",
            gone.evidence, gone.manager.name
        ));
    }
    if answers.iter().any(|answer| answer.is_unlocked) {
        notes.push("it is unlocked for this user, whose changes are recorded".to_owned());
    }
    let causes: BTreeSet<_> = answers
        .iter()
        .filter_map(|answer| answer.undecided.as_ref())
        .collect();
    for cause in causes {
        notes.push(format!("the answers are not certain: {cause}"));
    }
    notes.dedup();
    notes
}

/// Each open unlock and approval that covers `target`.
pub(super) fn unlocks(target: &Target<'_>, context: &Context<'_>) -> Vec<String> {
    let (ledger, now) = (context.ledger, context.now);
    let mut notes = Vec::new();
    for granted in open_for(target, context) {
        let grant = &granted.grant;
        notes.push(format!(
            "until {:.0}, {} has unlocked it for {}, with Unlock {}: {}",
            grant.spec.until.0,
            grant.user,
            let_in_by(&grant.spec),
            grant.name,
            grant.spec.reason
        ));
    }
    for grant in ledger.grants.approvals_about(target, now) {
        let request = grant
            .spec
            .request
            .as_ref()
            .and_then(|id| ledger.requests.get(id));
        let writes = request
            .into_iter()
            .flat_map(|request| request.writes.values());
        for write in writes.filter(|write| write.object == Address::of(target)) {
            notes.push(format!(
                "until {:.0}, {} has approved that {} may {}",
                grant.spec.until.0, grant.user, write.user, write.summary
            ));
        }
    }
    notes
}

/// What could not be read, and might change the answers.
pub(super) fn unread(
    policies: &Policies,
    looked_up: &LookedUp,
    is_for_a_user: bool,
) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(cause) = policies.unknown {
        notes.push(cause.to_owned());
    }
    if is_for_a_user && let Some(warning) = policies.ledger_warning() {
        notes.push(warning.to_owned());
    }
    for name in looked_up.unanswered() {
        notes.push(format!(
            "{name} could not be read, and may free some of this"
        ));
    }
    notes
}

fn too_large(coverage: &PolicyCoverage<'_, '_>) -> Vec<String> {
    let mut notes = vec![
        "it is so large that the API server stores it without managedFields",
        "its tracking labels and annotations are still held, \
         and it is guarded against deletion and takeover",
    ];
    let holds_undeclared_fields = coverage
        .views
        .iter()
        .any(|(policy, _)| policy.holds_undeclared_fields());
    if !holds_undeclared_fields {
        notes.push(
            "fields that are shown as untracked take a rule with an owner, \
             or undeclaredFields: Held",
        );
    }
    notes.into_iter().map(str::to_owned).collect()
}

fn ignored_marks(object: &Object<'_>, coverage: &PolicyCoverage<'_, '_>) -> Vec<String> {
    let mut notes = Vec::new();
    let unknown = coverage.marks_under_unknown_names(object);
    for (manager, name) in &unknown {
        let names = Value::from(marks::field_managers_with(manager, name));
        let tool = &manager.name;
        notes.push(format!(
            "the tracking labels and annotations of {tool} count for nothing, \
             since {name} wrote them; if that is {tool}, set fieldManagers: {names}"
        ));
    }
    for manager in coverage.copied_marks() {
        if unknown.iter().any(|(other, _)| *other == manager) {
            continue;
        }
        let tool = &manager.name;
        notes.push(if object.entries.is_empty() {
            format!(
                "the tracking labels and annotations of {tool} count for nothing, \
                 since no managedFields say who wrote them"
            )
        } else {
            format!("copied tracking labels and annotations of {tool} are ignored")
        });
    }
    notes
}
