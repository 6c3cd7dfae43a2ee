//! The facts of one write under one policy, each worked out once: who makes it, and the claims before and after.

use jiff::Timestamp;

use super::actor::Actor;
use super::context::Context;
use super::grants::Grants;
use super::review::Review;
use crate::json::Pair;
use crate::ownership::{
    Basis, Claim, Claims, HAND_OVER_TO, Holder, Ignored, Manager, Object, Policy, Rule,
};
use crate::policy::FailurePolicy;
use crate::verdict::decision::{Decision, MAX_LISTED_FIELDS};
use crate::verdict::finding::Finding;

#[derive(Clone)]
pub(crate) struct Write<'p, 'a> {
    pub(crate) policy: &'p Policy,
    pub(crate) review: &'a Review<'a>,
    pub(crate) context: &'a Context<'a>,
    pub(crate) actor: Actor<'p, 'a>,
    /// The rules that match the object.
    pub(crate) rules: &'a [&'a Rule],
    /// The review's objects, or for a `Scale` or an `Eviction` its parent before and after.
    pub(crate) old: &'a Object<'a>,
    pub(crate) new: &'a Object<'a>,
    pub(crate) old_claims: Claims<'p>,
    pub(crate) new_claims: Claims<'p>,
    pub(crate) grants: Grants<'a>,
    /// Who may take the object, because the holder has tried to prune it.
    pub(crate) let_go_to: Vec<&'a str>,
    /// What the claim's source leaves alone, once it has been asked.
    pub(crate) ignored: Ignored,
    /// The managers that hold nothing here, because their source is gone.
    pub(crate) released: Vec<&'p Manager>,
}

impl<'p, 'a> Write<'p, 'a> {
    pub(crate) fn new(
        (policy, rules): (&'p Policy, &'a [&'a Rule]),
        review: &'a Review<'a>,
        context: &'a Context<'a>,
        actor: Actor<'p, 'a>,
        [old, new]: [&'a Object<'a>; 2],
    ) -> Self {
        let mut write = Self {
            policy,
            review,
            context,
            actor,
            rules,
            old,
            new,
            old_claims: Claims::on(old, policy),
            new_claims: Claims::on(new, policy),
            grants: Grants::of(policy, review, context),
            let_go_to: Vec::new(),
            ignored: Ignored::default(),
            released: Vec::new(),
        };
        // The holder's tracking labels hide the claim of a new holder that has none, until `/mutate` has removed them.
        let unmarked = actor
            .manager
            .and_then(|manager| Claim::unmarked(manager, new));
        let hidden = unmarked.filter(|claim| {
            write.accepts_an_offer(claim) && !write.new_claims.include(&claim.holder)
        });
        write.new_claims.all.extend(hidden);
        write
    }

    /// The same write, once the sources have said what they ignore and which of them are gone.
    pub(crate) fn without(&self, ignored: Ignored, released: Vec<&'p Manager>) -> Self {
        let mut write = Self {
            ignored,
            released,
            ..self.clone()
        };
        if let Some(lapsed) = self
            .held()
            .filter(|held| write.released.contains(&held.holder.manager))
        {
            write
                .old_claims
                .all
                .retain(|claim| claim.holder != lapsed.holder);
            write
                .new_claims
                .all
                .retain(|claim| claim.holder != lapsed.holder);
        }
        write
    }

    pub(crate) fn objects(&self) -> Pair<'a> {
        Pair::new(self.old.json, self.new.json)
    }

    /// The claim that holds the old object.
    pub(crate) fn held(&self) -> Option<&Claim<'p>> {
        self.old_claims.holding()
    }

    /// That claim, if it is the writer's own.
    pub(crate) fn own_claim(&self) -> Option<&Claim<'p>> {
        self.held()
            .filter(|held| self.actor.is(held.holder.manager))
    }

    pub(crate) fn is_to_anothers_object(&self) -> bool {
        self.held().is_some() && self.own_claim().is_none()
    }

    /// Only tracking labels and annotations can be forged or take an object over. The weaker claims come with what a
    /// writer does.
    pub(crate) fn added_claims(&self) -> impl Iterator<Item = &Claim<'p>> {
        self.new_claims
            .all
            .iter()
            .filter(|claim| claim.is_by_marks() && !self.old_claims.include(&claim.holder))
    }

    /// The claim that rules 6 to 8 guard. Between Config Sync's reconcilers, rule 4 stands in for them.
    pub(crate) fn guarded_claim(&self) -> Option<&Claim<'p>> {
        self.held()
            .filter(|held| self.actor.reconciler.is_none() || !self.actor.is(held.holder.manager))
    }

    /// Whether `rival` may replace `held`: after an offer or a prune, or by precedence.
    pub(crate) fn may_succeed(&self, rival: &Claim<'_>, held: &Claim<'_>) -> bool {
        self.is_let_go_to(rival) || rival.holder.may_take_over(&held.holder, self.old)
    }

    /// Whether some instance of the writer's manager may.
    pub(crate) fn may_take_over(&self, held: &Claim<'_>) -> bool {
        let offer = self.old.mark(&HAND_OVER_TO);
        let mut invited = self
            .let_go_to
            .iter()
            .copied()
            .chain(offer.as_deref())
            .map(|holder| Holder::split(holder).0);
        self.actor.manager.is_some_and(|manager| {
            manager.precedence > held.holder.manager.precedence
                || invited.any(|name| *name == *manager.name)
        })
    }

    pub(crate) fn is_let_go_to(&self, rival: &Claim<'_>) -> bool {
        self.let_go_to
            .iter()
            .any(|holder| *holder == rival.holder.to_string())
    }

    /// The claim that this write puts in the place of the guarded one.
    pub(crate) fn successor(&self) -> Option<&Claim<'p>> {
        let held = self.guarded_claim()?;
        let by_marks = self
            .added_claims()
            .find(|rival| !matches!(held.basis, Basis::Entry) || self.may_succeed(rival, held));
        by_marks.or_else(|| {
            self.new_claims
                .all
                .iter()
                .find(|claim| self.accepts_an_offer(claim))
        })
    }

    /// Whether this is a manager without tracking labels taking what was offered to it. It never does so unasked.
    fn accepts_an_offer(&self, claim: &Claim<'_>) -> bool {
        // An owner reference is not Tenure's to remove, and would go on outranking a managedFields entry.
        let stays_outranked = |held: &Claim<'_>| {
            matches!((held.basis, claim.basis), (Basis::Controller, Basis::Entry))
        };
        !claim.is_by_marks()
            && self.actor.is(claim.holder.manager)
            && self.review.subresource.is_empty()
            && !self.old_claims.include(&claim.holder)
            && self.held().is_some_and(|held| !stays_outranked(held))
            && self
                .old
                .mark(&HAND_OVER_TO)
                .is_some_and(|name| claim.holder.is_named_by(&name))
    }

    /// Whether the object is a copy that the writer has made of another's, as Flagger does of a Service.
    pub(crate) fn is_to_the_writers_copy(&self) -> bool {
        let object = if self.old.exists() {
            self.old
        } else {
            self.new
        };
        self.actor
            .manager
            .is_some_and(|manager| manager.has_copied(object))
    }

    pub(crate) fn last_write_by(&self, manager: &Manager) -> Option<Timestamp> {
        manager.last_write_to(self.old)
    }

    pub(crate) fn undecided(&self, cause: &(impl ToString + ?Sized)) -> Finding<'p> {
        Finding::Undecided {
            cause: cause.to_string(),
            fails_closed: self.policy.on_failure == FailurePolicy::Fail,
        }
    }

    pub(crate) fn decision(&self, finding: Finding<'p>) -> Option<Decision<'p>> {
        let held = self
            .held()
            .filter(|_| !matches!(finding, Finding::Undecided { .. }));
        let is_protection = matches!(finding, Finding::Protected | Finding::ProtectionRemoved);
        let mode = if is_protection {
            self.context.protection_mode(self.policy)
        } else {
            self.actor.mode
        };
        let decision = Decision::new(self.policy, mode, finding)?;
        let taken = decision
            .finding
            .conflicts()
            .iter()
            .filter(|one| one.taken && decision.goes_through());
        let mut losers: Vec<_> = taken
            .take(MAX_LISTED_FIELDS)
            .map(|one| one.holder.manager)
            .collect();
        losers.dedup();
        let holder_wrote = losers
            .into_iter()
            .filter_map(|manager| self.last_write_by(manager))
            .max();
        Some(Decision {
            writer: self.actor.manager,
            held: held.cloned(),
            holder_wrote,
            ..decision
        })
    }
}
