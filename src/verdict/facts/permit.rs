//! What this writer may do to this object that it otherwise could not, why, and until when.
//!
//! An Unlock either names objects in advance, or approves one request. Nothing else reads the grants.
//! Whether an Unlock still stands takes a lookup, so each question is asked only when a verdict
//! depends on it.

use jiff::{SignedDuration, Timestamp};

use super::context::Context;
use super::grants::{Grant, Granted, KEPT_EDITS};
use super::lookup::{Fetched, Lookup, Needs, Topic};
use super::request::{key_of, unchecked_key_of};
use crate::ownership::{Object, Policy};
use crate::policy::{InScope, SecondPerson, Target, UnlockSpec, User, Wish};

pub(crate) const MAX_UNLOCK: SignedDuration = SignedDuration::from_hours(24);

/// An Unlock that is open.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ActiveUnlock {
    pub(crate) name: String,
    pub(crate) reason: String,
    pub(crate) until: Timestamp,
    /// Who opened it.
    pub(crate) by: String,
    /// The request that it approves.
    pub(crate) request: Option<String>,
    /// The managedFields entry that lists the edits, if they are kept.
    pub(crate) keeps_edits_in: Option<String>,
}

/// What a grant does for this write.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cover {
    /// It names the object, and lets others in.
    ForOthers,
    /// It names the object, and lets the writer in.
    ForTheWriter,
    /// It approves this very write, or the object's deletion by anyone.
    Approves,
    /// It approves the object's deletion without a look at what goes with it.
    ApprovesUnchecked,
    /// It lets the writer run Helm on the object's release.
    AdmitsHelm,
}

/// An open grant that concerns the object, and that the policy honours.
#[derive(Clone)]
struct Covering<'a> {
    grant: &'a Grant,
    cover: Cover,
    /// Whether it counts for a deletion, or for the end of a protection.
    may_destroy: bool,
    /// Whether a `breakGlass` subject made it, who is not the writer if it takes a second person.
    is_vouched_for: bool,
}

impl Covering<'_> {
    fn lets_the_writer_in(&self) -> bool {
        !matches!(self.cover, Cover::ForOthers | Cover::ApprovesUnchecked)
    }
}

#[derive(Clone)]
pub(crate) struct Permit<'a> {
    policy: &'a Policy,
    user: &'a User<'a>,
    context: &'a Context<'a>,
    /// The namespace that the object is in, or is.
    home: Option<String>,
    is_for_a_deletion: bool,
    /// Those that keep edits come first.
    grants: Vec<Covering<'a>>,
}

impl<'a> Permit<'a> {
    /// For a write that is no deletion. [`Self::add_approvals_of`] completes it.
    pub(crate) fn of(
        policy: &'a Policy,
        target: &Target<'_>,
        user: &'a User<'a>,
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

        let mut permit = Self {
            policy,
            user,
            context,
            home: None,
            is_for_a_deletion: false,
            grants: Vec::new(),
        };
        if context.ledger.grants.has_approvals() {
            permit.home = target.home().map(str::to_owned);
        }
        for granted in open {
            let cover = if is_for(granted, user, policy) {
                Cover::ForTheWriter
            } else {
                Cover::ForOthers
            };
            permit.add(&granted.grant, cover);
        }
        permit
    }

    /// For the update with which Helm begins to delete a release.
    pub(crate) fn to_uninstall(
        policy: &'a Policy,
        record: &Target<'_>,
        user: &'a User<'a>,
        context: &'a Context<'a>,
    ) -> Self {
        Self {
            is_for_a_deletion: true,
            ..Self::of(policy, record, user, context)
        }
    }

    pub(crate) fn to_delete(
        policy: &'a Policy,
        target: &Target<'_>,
        object: &Object<'_>,
        user: &'a User<'a>,
        context: &'a Context<'a>,
    ) -> Self {
        let mut permit = Self::of(policy, target, user, context);
        permit.is_for_a_deletion = true;
        if !context.ledger.grants.has_approvals() {
            return permit;
        }
        permit.add_those_that_list(&key_of(object), Cover::Approves);
        permit.add_those_that_list(&unchecked_key_of(object), Cover::ApprovesUnchecked);
        // An object that could not be read is listed by its name, which a later one may have too.
        let by_name = key_of(&Object::unread(object.identity()));
        for grant in context.ledger.grants.approvals_of(&by_name) {
            if object.exists() && object.created() <= Some(grant.since) {
                permit.add(grant, Cover::Approves);
            }
        }
        permit
    }

    /// Adds the approvals of the write with this id.
    pub(crate) fn add_approvals_of(&mut self, id: &str) {
        let cover = match Wish::of(id) {
            Some(Wish::Release) => Cover::AdmitsHelm,
            _ => Cover::Approves,
        };
        self.add_those_that_list(id, cover);
    }

    /// Adds the approvals under which `object` was edited, so that those edits are kept.
    pub(crate) fn add_approvals_named_on(&mut self, object: &Object<'_>) {
        for entry in &object.entries {
            if entry.manager.starts_with(KEPT_EDITS) {
                self.add_those_that_list(&entry.manager, Cover::ForOthers);
            }
        }
    }

    fn add_those_that_list(&mut self, key: &str, cover: Cover) {
        for grant in self.context.ledger.grants.approvals_of(key) {
            let is_known = self
                .grants
                .iter()
                .any(|known| std::ptr::eq(known.grant, grant));
            if !is_known || cover != Cover::ForOthers {
                self.add(grant, cover);
            }
        }
    }

    fn add(&mut self, grant: &'a Grant, mut cover: Cover) {
        let policy = self.policy;
        let is_break_glass = policy.break_glass.include(&grant.author());
        // A team approves only in its own namespace.
        let is_in_reach = is_break_glass
            || grant.spec.request.is_none()
            || self.home.as_deref() == Some(&grant.namespace);
        if !grant.is_open(self.context.now) || !grant.is_honoured_by(policy) || !is_in_reach {
            return;
        }
        let is_own = grant.user == self.user.name;
        if is_own && policy.second_person == SecondPerson::Always {
            cover = Cover::ForOthers;
        }
        let is_vouched_for =
            is_break_glass && (!is_own || policy.second_person == SecondPerson::Never);
        let covering = Covering {
            grant,
            cover,
            may_destroy: is_vouched_for && (grant.spec.deletions || grant.spec.request.is_some()),
            is_vouched_for,
        };
        let position = if grant.spec.keeps_edits() {
            0
        } else {
            self.grants.len()
        };
        self.grants.insert(position, covering);
    }

    /// Whether any Unlock may be open for `target`, whichever policy honours it and whomever it is for.
    pub(crate) fn may_exist_for(target: &Target<'_>, context: &Context<'_>) -> bool {
        context.ledger.grants.may_approve_an_edit(context.now)
            || !open_for(target, context).is_empty()
    }

    /// The unlock under which the writer may change or delete what another holds.
    pub(crate) fn to_step_in(&self) -> Needs<Option<ActiveUnlock>> {
        self.first_that_stands(|covering| {
            covering.lets_the_writer_in() && (covering.may_destroy || !self.is_for_a_deletion)
        })
    }

    /// The unlock under which the writer may leave the object unclaimed. Anyone could then delete
    /// it, so an unlock for edits is enough only for someone who could allow that themselves.
    pub(crate) fn to_end_the_claim(&self) -> Needs<Option<ActiveUnlock>> {
        let may_break_glass = self.policy.break_glass.include(self.user);
        self.first_that_stands(|covering| {
            covering.lets_the_writer_in()
                && (covering.may_destroy || (covering.is_vouched_for && may_break_glass))
        })
    }

    /// Whether [`Self::to_step_in`] could give one. This takes no lookup.
    pub(crate) fn may_let_the_writer_in(&self) -> bool {
        self.grants.iter().any(Covering::lets_the_writer_in)
    }

    /// The unlock that lifts protection and the limit for this object, whoever deletes.
    pub(crate) fn to_pass_the_deletion_guards(&self) -> Needs<Option<ActiveUnlock>> {
        self.first_that_destroys(&[Cover::ForOthers, Cover::ForTheWriter, Cover::Approves])
    }

    /// The unlock that lifts the limit for all that goes with this object. An approval lists those
    /// objects itself, and so covers none that came later.
    pub(crate) fn to_pass_the_limit_with_the_rest(&self) -> Needs<Option<ActiveUnlock>> {
        self.first_that_destroys(&[Cover::ForOthers, Cover::ForTheWriter])
    }

    /// The unlock under which the object may go although Tenure cannot tell what goes with it.
    pub(crate) fn to_delete_unchecked(&self) -> Needs<Option<ActiveUnlock>> {
        self.first_that_destroys(&[
            Cover::ForOthers,
            Cover::ForTheWriter,
            Cover::ApprovesUnchecked,
        ])
    }

    /// The unlock under which the writer may make an update that ends a protection.
    pub(crate) fn to_end_a_protection(&self) -> Needs<Option<ActiveUnlock>> {
        self.first_that_destroys(&[Cover::ForTheWriter, Cover::Approves])
    }

    fn first_that_destroys(&self, covers: &[Cover]) -> Needs<Option<ActiveUnlock>> {
        self.first_that_stands(|covering| covering.may_destroy && covers.contains(&covering.cover))
    }

    /// The unlock that keeps the fields which the managedFields entry of this name lists.
    pub(crate) fn keeping_edits_in(&self, entry: &str) -> Needs<Option<ActiveUnlock>> {
        self.first_that_stands(|covering| covering.grant.keeps_edits_in(entry))
    }

    /// Whether `/mutate` cannot have made an entry of this name for this writer.
    pub(crate) fn rules_out_kept_edits_in(&self, entry: &str) -> bool {
        let ledger = self.context.ledger;
        let has_no_unlock = ledger.is_known && ledger.grants.end_of_kept_edits(entry).is_none();
        let mut keeping = self
            .grants
            .iter()
            .filter(|covering| covering.grant.keeps_edits_in(entry));
        let is_known =
            keeping.clone().next().is_some() || ledger.grants.approvals_of(entry).next().is_some();
        let is_for_others = is_known && !keeping.any(Covering::lets_the_writer_in);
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
pub(crate) fn open_for<'l>(target: &Target<'_>, context: &Context<'l>) -> Vec<&'l Granted> {
    let namespace = target.home().unwrap_or(context.own_namespace);
    let mut open = Vec::new();
    for granted in context.ledger.grants.granted_for(namespace, &target.name) {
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
        let keeps_edits = self.spec.keeps_edits();
        ActiveUnlock {
            name: self.name.clone(),
            reason: self.spec.reason.clone(),
            until: self.spec.until.0,
            keeps_edits_in: keeps_edits.then(|| [KEPT_EDITS, &self.uid].concat()),
            by: self.user.clone(),
            request: self.spec.request.clone(),
        }
    }

    fn keeps_edits_in(&self, entry: &str) -> bool {
        self.spec.keeps_edits() && entry.strip_prefix(KEPT_EDITS) == Some(&self.uid)
    }

    pub(crate) fn is_honoured_by(&self, policy: &Policy) -> bool {
        policy.honours_an_unlock_by(&self.author(), self.spec.is_for_deletions())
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
