//! What this writer may do to this object that it otherwise could not, why, and until when.
//!
//! Nothing else reads the grants. Whether an Unlock still stands takes a lookup, so each question
//! is asked only when a verdict depends on it.

use jiff::{SignedDuration, Timestamp};

use super::context::Context;
use super::ledger::{Grant, Granted, KEPT_EDITS};
use super::lookup::{Fetched, Lookup, Needs, Topic};
use crate::ownership::{Object, Policy};
use crate::policy::{InScope, Target, UnlockSpec, User};

pub(crate) const MAX_UNLOCK: SignedDuration = SignedDuration::from_hours(24);

/// An Unlock that is open.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ActiveUnlock {
    pub(crate) name: String,
    pub(crate) reason: String,
    pub(crate) until: Timestamp,
    /// The managedFields entry that lists the edits, if they are kept.
    pub(crate) keeps_edits_in: Option<String>,
    pub(crate) is_for_deletions: bool,
}

/// An open grant that covers the object, and that the policy honours.
#[derive(Clone)]
struct Covering<'a> {
    grant: &'a Grant,
    is_for_the_writer: bool,
}

#[derive(Clone)]
pub(crate) struct Permit<'a> {
    context: &'a Context<'a>,
    /// Those that keep edits come first.
    grants: Vec<Covering<'a>>,
}

impl<'a> Permit<'a> {
    pub(crate) fn of(
        policy: &Policy,
        target: &Target<'_>,
        user: &User<'_>,
        context: &'a Context<'a>,
    ) -> Self {
        let mut open = open_for(target, context);
        // A CRD's Unlock is for the objects that go with it too, as a Namespace's is.
        if let Some(container) = context.container
            && !container.is_namespace()
        {
            open.extend(open_for(container, context));
        }
        let steps_for_each = 10 + user.groups.len() + policy.break_glass.comparisons_for(user);
        context.spend(open.len() * steps_for_each);

        let mut grants = Vec::new();
        for granted in open {
            if granted.grant.is_honoured_by(policy) {
                grants.push(Covering {
                    grant: &granted.grant,
                    is_for_the_writer: is_for(granted, user, policy),
                });
            }
        }
        grants.sort_by_key(|covering| !covering.grant.spec.keep_edits);
        Self { context, grants }
    }

    /// Whether any Unlock is open for `target`, whichever policy honours it and whomever it is for.
    pub(crate) fn may_exist_for(target: &Target<'_>, context: &Context<'_>) -> bool {
        !open_for(target, context).is_empty()
    }

    /// The unlock under which the writer may change or delete what another holds.
    pub(crate) fn to_step_in(&self) -> Needs<Option<ActiveUnlock>> {
        self.first_that_stands(|covering| covering.is_for_the_writer)
    }

    /// Whether [`Self::to_step_in`] could give one. This takes no lookup.
    pub(crate) fn may_let_the_writer_in(&self) -> bool {
        self.grants
            .iter()
            .any(|covering| covering.is_for_the_writer)
    }

    /// The unlock that lifts protection and the limit, whoever deletes.
    pub(crate) fn to_pass_the_deletion_guards(&self) -> Needs<Option<ActiveUnlock>> {
        self.first_that_stands(|covering| covering.grant.spec.deletions)
    }

    /// The unlock that keeps the fields which the managedFields entry of this name lists.
    pub(crate) fn keeping_edits_in(&self, entry: &str) -> Needs<Option<ActiveUnlock>> {
        self.first_that_stands(|covering| covering.grant.keeps_edits_in(entry))
    }

    /// Whether `/mutate` cannot have made an entry of this name for this writer.
    pub(crate) fn rules_out_kept_edits_in(&self, entry: &str) -> bool {
        let ledger = self.context.ledger;
        let has_no_unlock = ledger.is_known && !ledger.keeps_edits_in(entry);
        let is_for_others = self
            .grants
            .iter()
            .any(|covering| covering.grant.keeps_edits_in(entry) && !covering.is_for_the_writer);
        entry.starts_with(KEPT_EDITS) && (has_no_unlock || is_for_others)
    }

    fn first_that_stands(
        &self,
        is_wanted: impl Fn(&Covering<'_>) -> bool,
    ) -> Needs<Option<ActiveUnlock>> {
        for covering in &self.grants {
            if is_wanted(covering) && covering.grant.stands(self.context)? {
                return Ok(Some(covering.grant.unlock()));
            }
        }
        Ok(None)
    }
}

/// The open grants that cover `target`, whichever policies honour them.
fn open_for<'l>(target: &Target<'_>, context: &Context<'l>) -> Vec<&'l Granted> {
    let namespace = target.home().unwrap_or(context.own_namespace);
    let mut open = Vec::new();
    for granted in context.ledger.granted_for(namespace, &target.name) {
        let scope = &granted.scope;
        context.spend(2 + scope.names.len() + scope.resources.len());
        // The Unlock of a cluster-scoped object is in Tenure's namespace. It has to name the
        // resource, so that unlocking that namespace does not open the whole cluster.
        if target.home().is_none() && scope.resources.is_empty() {
            continue;
        }
        if granted.grant.is_open(context.now) && scope.covers(target, &[]) == InScope::Yes {
            open.push(granted);
        }
    }
    open
}

fn is_for(granted: &Granted, user: &User<'_>, policy: &Policy) -> bool {
    if let Some(subjects) = &granted.subjects {
        return subjects.include(user);
    }
    // Under `delegate.unlocks`, its author need be no breakGlass subject.
    let grant = &granted.grant;
    policy.break_glass.include(user)
        || (grant.user == user.name && !policy.break_glass.include(&grant.author()))
}

impl Grant {
    pub(crate) fn unlock(&self) -> ActiveUnlock {
        let keeps_edits = self.spec.keep_edits;
        ActiveUnlock {
            name: self.name.clone(),
            reason: self.spec.reason.clone(),
            until: self.spec.until.0,
            keeps_edits_in: keeps_edits.then(|| [KEPT_EDITS, &self.uid].concat()),
            is_for_deletions: self.spec.deletions,
        }
    }

    fn keeps_edits_in(&self, entry: &str) -> bool {
        self.spec.keep_edits && entry.strip_prefix(KEPT_EDITS) == Some(&self.uid)
    }

    pub(crate) fn is_honoured_by(&self, policy: &Policy) -> bool {
        policy.honours_an_unlock_by(&self.author(), self.spec.deletions)
    }

    /// Whether this very Unlock was stored after Tenure admitted it, and has not been changed or
    /// deleted since.
    fn stands(&self, context: &Context<'_>) -> Needs<bool> {
        let unlocks = ["tenure.dev", "v1alpha1", "unlocks"];
        let lookup = Lookup::new(Topic::Unlock, unlocks, &self.namespace, &self.name);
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
