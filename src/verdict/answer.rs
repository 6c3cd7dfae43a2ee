//! From the policies' decisions to one answer. This is where mode is applied.

use super::repair::Repair;
use super::{Context, Decision, Reason, Review, Verdict, judge, message, scale};
use crate::fields::patch::Patch;
use crate::ownership::Charter;
use crate::policy::{ConflictPolicy, InScope, Mode, Preset};

/// A validating webhook may not patch, so there are two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// Only patches, and always allows.
    Mutate,
    /// Only allows or denies.
    Validate,
}

#[derive(Debug, Default)]
pub(crate) struct Answer<'p> {
    /// The refusal, if the write is denied.
    pub(crate) denial: Option<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) patch: Patch,
    /// What to record. A write passes both routes, and each decision is recorded by one of them.
    pub(crate) decisions: Vec<Decision<'p>>,
}

impl<'p> Answer<'p> {
    pub(crate) fn new(route: Route, policies: &[&'p Charter], review: &Review<'_>, context: &Context<'_>) -> Self {
        match route {
            Route::Mutate => Self::mutate(policies, review, context),
            Route::Validate => Self::validate(policies, review, context),
        }
    }

    /// `/validate` for one of `policies`. If its deferral went unpatched because another policy
    /// denies, it gives that refusal: the API server shows whichever comes first.
    pub(crate) fn of_one(name: &str, policies: &[&'p Charter], review: &Review<'_>, context: &Context<'_>) -> Self {
        let own: Vec<_> = policies.iter().copied().filter(|policy| policy.name == name).collect();
        let answer = Self::validate(&own, review, context);
        let defers = |decision: &Decision<'_>| {
            decision.resolved_by(ConflictPolicy::Error).next().is_none() && decision.reason == Reason::FieldConflict
        };
        if answer.denial.is_none() || !answer.decisions.iter().any(defers) {
            return answer;
        }
        let mut of_all = Self::validate(policies, review, context);
        of_all.decisions.retain(|decision| decision.policy.name == name);
        Self { warnings: Vec::new(), ..of_all }
    }

    fn mutate(policies: &[&'p Charter], review: &Review<'_>, context: &Context<'_>) -> Self {
        let mut answer = Self::default();
        if !review.can_be_patched() {
            return answer;
        }
        let enforced = policies.iter().filter(|policy| policy.mode == Mode::Enforce);
        let decisions: Vec<_> = enforced.clone().filter_map(|policy| judge(policy, review, context)).collect();
        // One policy's patch must not hide the write from another policy that denies it.
        if decisions.iter().any(|decision| decision.verdict == Verdict::Deny) {
            if !review.subresource.is_empty() && !review.is_scale() && review.changes_metadata() {
                Repair::keep_owners_of_metadata(review, &mut answer.patch);
            }
            return answer;
        }
        let mut repair = Repair::default();
        for decision in decisions {
            if repair.include(&decision, &review.new) {
                answer.warnings.extend(message::repair_warnings(&decision, review));
                answer.decisions.extend(Some(decision).filter(|decision| decision.verdict == Verdict::Defer));
            }
        }
        if !review.is_scale() {
            if !answer.warnings.is_empty() {
                answer.patch = repair.into_patch(review);
            }
        } else if !answer.decisions.is_empty() {
            scale::keep_replicas(review, &mut answer.patch);
        } else {
            let guarding = enforced.filter(|policy| context.scope_of(policy, review) == InScope::Yes);
            let mut writers = guarding.clone().filter_map(|policy| policy.writer(&review.user));
            if let Some(autoscaler) = writers.find(|writer| writer.is(Preset::Autoscaler)) {
                scale::add_missing_entry(autoscaler, review, &mut answer.patch);
            } else if guarding.into_iter().any(|policy| scale::takes_the_count_unchanged(policy, review)) {
                scale::keep_replicas(review, &mut answer.patch);
            }
        }
        answer
    }

    fn validate(policies: &[&'p Charter], review: &Review<'_>, context: &Context<'_>) -> Self {
        let mut decisions: Vec<_> = policies.iter().filter_map(|policy| judge(policy, review, context)).collect();
        let denies = |decision: &Decision<'_>| decision.is_enforced() && decision.verdict == Verdict::Deny;
        if !decisions.iter().any(denies) {
            // Nobody patched the holder's value back, and this is the last chance to keep it.
            for decision in
                decisions.iter_mut().filter(|decision| decision.is_enforced() && decision.verdict == Verdict::Defer)
            {
                (decision.verdict, decision.reason) = (Verdict::Deny, Reason::FieldConflict);
            }
        }
        let refusals: Vec<_> = decisions
            .iter()
            .filter(|decision| denies(decision))
            .map(|decision| message::refusal(decision, review))
            .collect();
        Self {
            denial: (!refusals.is_empty()).then(|| refusals.join("\n")),
            warnings: decisions.iter().filter_map(|decision| message::warning(decision, review)).collect(),
            patch: Patch::default(),
            decisions,
        }
    }
}
