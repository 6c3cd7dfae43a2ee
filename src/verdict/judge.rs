//! One policy's decision on one write: whether it is judged at all, and what stands over the rules.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::rules::Case;
use super::{Decision, Operation, Parent, Reason, Review, Verdict, break_glass, control_plane, scale};
use crate::fields::json::{Json, changed_members};
use crate::ownership::{Charter, Manager, Object, Place, Rule};
use crate::policy::{FailurePolicy, InScope, NamespaceLabels, Preset, Target};

/// What a decision needs from outside the review.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) now: Timestamp,
    /// Tenure's own namespace, which is never guarded.
    pub(crate) own_namespace: &'a str,
    /// The labels of the object's namespace, if they are known.
    pub(crate) namespace_labels: Option<&'a BTreeMap<String, String>>,
    /// The parent of a `Scale`, or why it is not known.
    pub(crate) parent: Result<&'a Parent, &'a str>,
    /// Judges the write as this manager's, whoever the user is. `tenure plan` asks so.
    pub(crate) acting_as: Option<&'a str>,
}

impl<'a> Context<'a> {
    /// With no cluster to ask.
    pub(crate) fn offline(now: Timestamp, own_namespace: &'a str) -> Self {
        let parent = Err("a Scale is judged by its parent, and no cluster is connected to look that up");
        Self { now, own_namespace, namespace_labels: None, parent, acting_as: None }
    }

    fn with_labels<T>(&self, policy: &Charter, review: &Review<'_>, read: impl FnOnce(NamespaceLabels<'_>) -> T) -> T {
        if !review.target.is_namespace() || !policy.selects_namespaces() {
            return read(self.namespace_labels.as_slice());
        }
        let labels = |object: &Object<'_>| {
            object.map(Place::Labels).members().map(|(key, value)| (key.into(), value.text().into())).collect()
        };
        let sides: Vec<_> =
            [&review.old, &review.new].into_iter().filter(|object| object.exists()).map(labels).collect();
        read(&sides.iter().collect::<Vec<_>>())
    }

    pub(super) fn scope_of(&self, policy: &Charter, review: &Review<'_>) -> InScope {
        if review.target.is_never_guarded(self.own_namespace) {
            return InScope::No;
        }
        self.with_labels(policy, review, |labels| policy.scope.covers(&review.target, labels))
    }
}

/// The policy's rules that may apply to `target`, and whether all of them surely do.
pub(crate) fn matching_rules<'p>(
    policy: &'p Charter,
    target: &Target<'_>,
    labels: NamespaceLabels<'_>,
) -> (Vec<&'p Rule>, bool) {
    let mut is_certain = true;
    let rules = policy.rules.iter().filter(|rule| {
        let scope = rule.scope.covers(target, labels);
        is_certain &= scope != InScope::Unknown;
        scope != InScope::No
    });
    (rules.collect(), is_certain)
}

/// The decision, or nothing for a write that the policy does not contest.
pub(crate) fn judge<'p>(policy: &'p Charter, review: &Review<'_>, context: &Context<'_>) -> Option<Decision<'p>> {
    let scope = context.scope_of(policy, review);
    if scope == InScope::No {
        return None;
    }
    let writer = context.acting_as.map_or_else(|| policy.writer(&review.user), |name| policy.manager(name));
    if always_passes(policy, review, writer) {
        return None;
    }
    let (rules, rules_are_certain) =
        context.with_labels(policy, review, |labels| matching_rules(policy, &review.target, labels));
    let parents = scale::changes_replicas(review).then(|| context.parent.map(|parent| parent.before_and_after(review)));
    let parent_objects =
        parents.iter().flatten().flatten().map(|document| Object::new(document.root())).collect::<Vec<_>>();
    let (old, new) = match parent_objects.as_slice() {
        [old, new] => (old, new),
        _ => (&review.old, &review.new),
    };
    let unknown = match parents {
        Some(Err(cause)) => Some(cause),
        _ => (!review.is_readable()).then_some("the review's objects are missing or malformed"),
    };

    let mut decision = match (Case { policy, rules: &rules, review, old, new, writer }).decide(unknown) {
        Ok(None) => return None,
        Ok(Some(decision)) if scope == InScope::Yes && (rules_are_certain || decision.conflicts.is_empty()) => decision,
        Ok(Some(_)) => undecided(policy, writer, "the labels of its namespace are not known".to_owned()),
        Err(cause) => undecided(policy, writer, cause),
    };
    if decision.verdict != Verdict::Allow
        && policy.break_glass.include(&review.user)
        && let Some(reason) = [old, new].iter().find_map(|object| break_glass::unlock_reason(object, context.now))
    {
        (decision.verdict, decision.reason, decision.detail) = (Verdict::Allow, Reason::Unlocked, reason);
    }
    Some(decision)
}

/// Whether judging `review` under `policy` takes the parent of its `Scale`.
pub(crate) fn needs_parent(policy: &Charter, review: &Review<'_>, context: &Context<'_>) -> bool {
    scale::changes_replicas(review)
        && context.scope_of(policy, review) != InScope::No
        && !always_passes(policy, review, policy.writer(&review.user))
}

fn undecided<'p>(policy: &'p Charter, writer: Option<&'p Manager>, cause: String) -> Decision<'p> {
    let verdict = if policy.failure_policy == FailurePolicy::Fail { Verdict::Deny } else { Verdict::Allow };
    Decision { writer, detail: cause, ..Decision::new(policy, verdict, Reason::Undecided) }
}

/// Rule 1, and the writes that carry nothing to hold.
fn always_passes(policy: &Charter, review: &Review<'_>, writer: Option<&Manager>) -> bool {
    let carries_nothing = match (review.operation, &*review.subresource) {
        (Operation::Connect, _) => true,
        (_, "") => false,
        (Operation::Update, "scale") => writer.is_some_and(|writer| writer.is(Preset::Autoscaler)),
        (Operation::Update, _) => review.is_readable() && !review.changes_metadata(),
        // Evictions, bindings and tokens.
        _ => true,
    };
    carries_nothing
        || control_plane::includes(&review.user)
        || policy.exempt.include(&review.user)
        || finishes_deletion(review)
}

/// A repeated DELETE, or a write that only removes finalizers, on a terminating object.
fn finishes_deletion(review: &Review<'_>) -> bool {
    if !review.old.metadata.get("deletionTimestamp").exists() {
        return false;
    }
    let metadata = review.objects().get("metadata");
    let finalizers = metadata.get("finalizers");
    let before: std::collections::BTreeSet<_> = finalizers.old.items().map(Json::text).collect();
    let only = |pair, allowed: &[&str]| {
        changed_members(pair).iter().all(|(name, values)| allowed.contains(&&**name) || !values.differs())
    };
    review.operation == Operation::Delete
        || (finalizers.new.items().count() < finalizers.old.items().count()
            && finalizers.new.items().all(|finalizer| before.contains(&finalizer.text()))
            && only(review.objects(), &["metadata", "status"])
            && only(metadata, &["finalizers", "managedFields", "resourceVersion", "generation"]))
}
