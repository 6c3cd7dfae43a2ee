//! Writes to a policy. They are recorded, and only one is ever refused: a controller's deletion of
//! one that protects.

use serde_json::Value;

use crate::fields::FieldPath;
use crate::json::{Pair, changed_members};
use crate::ownership::{DELETABLE, Object, Policy};
use crate::policy::Mode;
use crate::verdict::answer::{Answer, PolicyChange};
use crate::verdict::decision::Decision;
use crate::verdict::denial::{Cause, Denial};
use crate::verdict::facts::context::{Context, Suspended};
use crate::verdict::facts::control_plane;
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::finding::Finding;
use crate::verdict::reason::Reason;
use crate::verdict::wording::message;

/// `tenure doctor` looks for this in the answer to its dry run.
pub(crate) const SEEN: &str = "tenure saw this write";

pub(crate) fn answer<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Answer<'p> {
    if let Some(refusal) = refuse_a_prune(policies, review, context) {
        return refusal;
    }
    if review.dry_run {
        let seen = format!("{SEEN}, which is a dry run");
        return Answer {
            warnings: [seen]
                .into_iter()
                .chain(message::of_waiting_deletions(&review.target.name, context))
                .collect(),
            ..Answer::default()
        };
    }
    if !review.subresource.is_empty() {
        return Answer::default();
    }
    let mut keys = Vec::new();
    changed_keys(review.objects().get("spec"), &["spec"], &mut keys);
    if review.verb == Verb::Update
        && review.old.is_marked_deletable() != review.new.is_marked_deletable()
    {
        keys.push(DELETABLE.place.path(&DELETABLE.key));
    }
    if keys.is_empty() && review.verb == Verb::Update {
        return Answer::default();
    }
    let change = PolicyChange {
        before: mode_of(&review.old),
        after: mode_of(&review.new),
        keys,
    };
    let mut warnings = Vec::new();
    if change.before == Some(Mode::Enforce) {
        warnings.extend(message::of_waiting_deletions(&review.target.name, context));
    }
    Answer {
        warnings,
        policy_change: Some(change),
        ..Answer::default()
    }
}

fn mode_of(policy: &Object<'_>) -> Option<Mode> {
    policy.exists().then(|| {
        serde_json::from_str(policy.json.get("spec").get("mode").raw()).unwrap_or_default()
    })
}

/// Down to the likes of `spec.deletions.protect`. A list is one key.
fn changed_keys(values: Pair<'_>, path: &[&str], keys: &mut Vec<FieldPath>) {
    let has_keys = values.old.is_object() || values.new.is_object();
    if has_keys && path.len() < 3 {
        for (name, values) in changed_members(values) {
            changed_keys(values, &[path, &[&name]].concat(), keys);
        }
    } else if values.differs() {
        keys.push(FieldPath::of_fields(path.iter().copied()));
    }
}

/// After a bad commit, a GitOps tool prunes the policy along with what it protects. A person may
/// delete it, so that a wrong policy can always be repaired.
fn refuse_a_prune<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Option<Answer<'p>> {
    let is_by_a_controller = !review.user.is_person() || control_plane::includes(&review.user);
    let is_guarded = review.verb == Verb::Delete
        && is_by_a_controller
        && context.suspended != Suspended::Everything
        && !review.old.is_marked_deletable()
        && !review.old.is_terminating();
    if !is_guarded {
        return None;
    }
    let in_force = policies
        .iter()
        .copied()
        .find(|policy| policy.name == review.target.name);
    // This replica may not have seen the stored version yet.
    let stored =
        serde_json::from_str::<Value>(review.old.json.get("spec").raw()).unwrap_or_default();
    let says_so = mode_of(&review.old) == Some(Mode::Enforce)
        && stored.pointer("/deletions/protect/0").is_some();
    if !says_so && !in_force.is_some_and(Policy::enforces_protection) {
        return None;
    }
    let decision =
        in_force.and_then(|policy| Decision::new(policy, Mode::Enforce, Finding::PolicyPruned));
    let message = message::of_a_pruned_policy(review);
    Some(Answer {
        denial: Some(Denial::new(message, Cause::Verdict(Reason::Protected))),
        decisions: decision.into_iter().collect(),
        ..Answer::default()
    })
}
