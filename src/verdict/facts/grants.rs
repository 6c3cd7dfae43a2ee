//! Which unlocks are open for a write.

use jiff::SignedDuration;

use super::context::Context;
use super::ledger::{Grant, Granted, KEPT_EDITS};
use super::lookup::{Fetched, Lookup, Needs, Topic};
use super::review::Review;
use crate::ownership::{Object, Policy};
use crate::policy::{InScope, Target, UnlockSpec};
use crate::verdict::finding::ActiveUnlock;

pub(crate) const MAX_UNLOCK: SignedDuration = SignedDuration::from_hours(24);

/// The open grants that cover `target`, whichever policies honour them.
pub(crate) fn open_for<'l>(target: &Target<'_>, context: &Context<'l>) -> Vec<&'l Granted> {
    // The Unlock of a cluster-scoped object is in Tenure's namespace. It has to name the resource, so that unlocking
    // that namespace does not open the whole cluster.
    let is_cluster_scoped = target.home().is_none();
    let candidates = context
        .ledger
        .granted_for(target.home().unwrap_or(context.own_namespace), &target.name);
    let covering = candidates.filter(|Granted { grant, scope, .. }| {
        context.spend(2 + scope.names.len() + scope.resources.len());
        grant.is_open(context.now)
            && scope.covers(target, &[]) == InScope::Yes
            && !(is_cluster_scoped && scope.resources.is_empty())
    });
    covering.collect()
}

impl Grant {
    pub(crate) fn unlock(&self) -> ActiveUnlock {
        ActiveUnlock {
            name: self.name.clone(),
            reason: self.spec.reason.clone(),
            until: self.spec.until.0,
            keeps_edits_in: self
                .spec
                .keep_edits
                .then(|| [KEPT_EDITS, &self.uid].concat()),
            is_for_deletions: self.spec.deletions,
        }
    }

    pub(crate) fn keeps_edits_in(&self, entry: &str) -> bool {
        self.spec.keep_edits && entry.strip_prefix(KEPT_EDITS) == Some(&self.uid)
    }

    pub(crate) fn is_honoured_by(&self, policy: &Policy) -> bool {
        policy.honours_an_unlock_by(&self.author(), self.spec.deletions)
    }

    /// Whether this very Unlock was stored after Tenure admitted it, and has not been changed or deleted since.
    fn stands(&self, context: &Context<'_>) -> Needs<bool> {
        let lookup = Lookup::new(
            Topic::Unlock,
            ["tenure.dev", "v1alpha1", "unlocks"],
            &self.namespace,
            &self.name,
        );
        let Fetched::Found(live) = context.looked_up.get(lookup)? else {
            return Ok(false);
        };
        context.spend(live.raw().len() / 4);
        let spec = serde_json::from_str::<UnlockSpec>(live.get("spec").raw());
        let live = Object::new(live);
        Ok(live.uid() == self.uid
            && !live.is_terminating()
            && spec.is_ok_and(|spec| spec == self.spec))
    }
}

/// The open grants that cover one object and that one policy honours, each with whether it lets this user through.
#[derive(Clone)]
pub(crate) struct Grants<'l>(Vec<(&'l Grant, bool)>);

impl<'l> Grants<'l> {
    pub(crate) fn of(policy: &Policy, review: &Review<'_>, context: &Context<'l>) -> Self {
        let Review { target, user, .. } = review;
        let mut covering = open_for(target, context);
        // A CRD's Unlock is for the objects that go with it too, as a Namespace's is.
        if let Some(container) = context
            .container
            .filter(|container| !container.target.is_namespace())
        {
            covering.extend(open_for(container.target, context));
        }
        context.spend(
            covering.len() * (10 + user.groups.len() + policy.break_glass.comparisons_for(user)),
        );
        covering.retain(|granted| granted.grant.is_honoured_by(policy));
        let with_its_users = |Granted {
                                  grant, subjects, ..
                              }: &'l Granted| match subjects {
            Some(subjects) => (grant, subjects.include(user)),
            // Under `delegate.unlocks`, its author need be no breakGlass subject.
            None => (
                grant,
                policy.break_glass.include(user)
                    || (grant.user == user.name && !policy.break_glass.include(&grant.author())),
            ),
        };
        let mut grants: Vec<_> = covering.into_iter().map(with_its_users).collect();
        grants.sort_by_key(|(grant, _)| !grant.spec.keep_edits);
        Self(grants)
    }

    pub(crate) fn name_the_user(&self) -> bool {
        self.0.iter().any(|(_, is_for_the_user)| *is_for_the_user)
    }

    /// Whether the entry belongs to an Unlock that is for others.
    pub(crate) fn keep_others_edits_in(&self, entry: &str) -> bool {
        self.0
            .iter()
            .any(|(grant, is_for_the_user)| grant.keeps_edits_in(entry) && !is_for_the_user)
    }

    /// The first that is `wanted`, and whose Unlock stands.
    pub(crate) fn find(
        &self,
        context: &Context<'_>,
        wanted: impl Fn(&Grant, bool) -> bool,
    ) -> Needs<Option<ActiveUnlock>> {
        for (grant, _) in self
            .0
            .iter()
            .filter(|(grant, is_for_the_user)| wanted(grant, *is_for_the_user))
        {
            if grant.stands(context)? {
                return Ok(Some(grant.unlock()));
            }
        }
        Ok(None)
    }
}
