//! The facts of one write under one policy, each worked out once: who makes it, what it changes,
//! the claims before and after, and the permit.

use jiff::Timestamp;

use super::actor::Actor;
use super::changes::{Changes, Edit};
use super::context::Context;
use super::permit::Permit;
use super::review::{Review, Verb};
use crate::fields::FieldPath;
use crate::json::Pair;
use crate::ownership::{
    Basis, Claim, Claims, HAND_OVER_TO, Holder, Ignored, LAST_APPLIED, Manager, Mark,
    OWN_ANNOTATIONS, Object, Policy, Rule,
};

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
    pub(crate) changes: Changes<'a>,
    pub(crate) permit: Permit<'a>,
    /// Who may take the object, because the holder has tried to prune it.
    pub(crate) let_go_to: Vec<&'a str>,
    /// What the claim's source leaves alone, once it has been asked.
    pub(crate) ignored: Ignored,
    /// The managers that hold nothing here, because their source is gone.
    pub(crate) released: Vec<&'p Manager>,
}

impl<'p: 'a, 'a> Write<'p, 'a> {
    pub(crate) fn new(
        policy: &'p Policy,
        rules: &'a [&'a Rule],
        review: &'a Review<'a>,
        context: &'a Context<'a>,
        actor: Actor<'p, 'a>,
        [old, new]: [&'a Object<'a>; 2],
    ) -> Self {
        let Review { target, user, .. } = review;
        let permit = match review.verb {
            Verb::Delete => Permit::to_delete(policy, target, old, user, context),
            _ if review.begins_an_uninstall() => {
                Permit::to_uninstall(policy, target, user, context)
            }
            _ => Permit::of(policy, target, user, context),
        };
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
            changes: Changes::between(old, new, review.carries_content()),
            permit,
            let_go_to: Vec::new(),
            ignored: Ignored::default(),
            released: Vec::new(),
        };
        // The holder's tracking labels hide the claim of a new holder that has none, until
        // `/mutate` has removed them.
        if let Some(manager) = actor.manager
            && let Some(hidden) = Claim::unmarked(manager, new)
            && write.accepts_an_offer(&hidden)
            && !write.new_claims.include(&hidden.holder)
        {
            write.new_claims.all.push(hidden);
        }
        write
    }

    /// The same write, once the sources have said what they ignore and which of them are gone.
    pub(crate) fn without(&self, ignored: Ignored, released: Vec<&'p Manager>) -> Self {
        let mut write = Self {
            ignored,
            released,
            ..self.clone()
        };
        if let Some(held) = self.held()
            && write.released.contains(&held.holder.manager)
        {
            for claims in [&mut write.old_claims, &mut write.new_claims] {
                claims.all.retain(|claim| claim.holder != held.holder);
            }
        }
        write
    }

    pub(crate) fn is_an_update(&self) -> bool {
        self.review.verb == Verb::Update
    }

    pub(crate) fn is_a_deletion(&self) -> bool {
        self.review.verb == Verb::Delete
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

    /// Argo CD's server-side diff and Flux's check send the fields that their source ignores too.
    pub(crate) fn is_the_holders_dry_run(&self) -> bool {
        self.review.dry_run && self.own_claim().is_some()
    }

    /// The holder's mark that keeps out the instance to which the object is offered.
    pub(crate) fn mark_in_the_offers_way(&self) -> Option<&'static Mark> {
        let offer = self.new.mark(&HAND_OVER_TO)?;
        if self.new_claims.holding()?.holder.is_named_by(&offer) {
            return None;
        }
        self.policy.mark_that_keeps_out(&offer)
    }

    /// The path of that mark, if the write removes it. This reads all annotations, so ask once and
    /// not for each field.
    pub(crate) fn cleared_for_the_offer(&self) -> Option<FieldPath> {
        let mark = self.mark_in_the_offers_way()?;
        let is_removed = self.new.mark(mark).is_none();
        is_removed.then(|| mark.place.path(&mark.key))
    }

    pub(crate) fn is_to_anothers_object(&self) -> bool {
        self.held().is_some() && self.own_claim().is_none()
    }

    /// Only tracking labels and annotations can be forged or take an object over. The weaker claims
    /// come with what a writer does.
    pub(crate) fn added_claims(&self) -> impl Iterator<Item = &Claim<'p>> {
        self.new_claims
            .all
            .iter()
            .filter(|claim| claim.is_by_marks() && !self.old_claims.include(&claim.holder))
    }

    /// The claim that rules 6 to 8 guard. Between Config Sync's reconcilers, rule 4 replaces them.
    pub(crate) fn guarded_claim(&self) -> Option<&Claim<'p>> {
        if self.actor.reconciler.is_some() && self.own_claim().is_some() {
            return None;
        }
        self.held()
    }

    /// Whether `rival` may replace `held`: after an offer or a prune, or by precedence.
    pub(crate) fn may_succeed(&self, rival: &Claim<'_>, held: &Claim<'_>) -> bool {
        self.is_let_go_to(rival) || rival.holder.may_take_over(&held.holder, self.old)
    }

    /// Whether some instance of the writer's manager may.
    pub(crate) fn may_take_over(&self, held: &Claim<'_>) -> bool {
        let Some(manager) = self.actor.manager else {
            return false;
        };
        let offer = self.old.mark(&HAND_OVER_TO);
        let mut invited = self.let_go_to.iter().copied().chain(offer.as_deref());
        manager.precedence > held.holder.manager.precedence
            || invited.any(|holder| *Holder::split(holder).0 == *manager.name)
    }

    pub(crate) fn is_let_go_to(&self, rival: &Claim<'_>) -> bool {
        self.let_go_to
            .iter()
            .any(|holder| *holder == rival.holder.to_string())
    }

    /// The claim that this write puts in the place of the holder's. Rule 7 has refused any that may
    /// not, where it applies.
    pub(crate) fn successor(&self) -> Option<&Claim<'p>> {
        let held = self.held()?;
        let was_checked = self.guarded_claim().is_some() && !matches!(held.basis, Basis::Entry);
        for rival in self.added_claims() {
            if was_checked || self.may_succeed(rival, held) {
                return Some(rival);
            }
        }
        let mut claims = self.new_claims.all.iter();
        claims.find(|claim| self.accepts_an_offer(claim))
    }

    /// Whether this is a manager without tracking labels taking what was offered to it. It never
    /// does so unasked.
    fn accepts_an_offer(&self, claim: &Claim<'_>) -> bool {
        let Some(held) = self.held() else {
            return false;
        };
        // An owner reference is not Tenure's to remove, and would go on outranking an entry.
        if matches!((held.basis, claim.basis), (Basis::Controller, Basis::Entry)) {
            return false;
        }
        !claim.is_by_marks()
            && self.actor.is(claim.holder.manager)
            && self.review.subresource.is_empty()
            && !self.old_claims.include(&claim.holder)
            && self
                .old
                .mark(&HAND_OVER_TO)
                .is_some_and(|name| claim.holder.is_named_by(&name))
    }

    /// Whether the object is a copy that the writer has made of another's, as Flagger does of a
    /// Service.
    fn is_to_the_writers_copy(&self) -> bool {
        let object = if self.old.exists() {
            self.old
        } else {
            self.new
        };
        self.actor
            .manager
            .is_some_and(|manager| manager.has_copied(object))
    }

    /// A restored or copied object has another's labels and managedFields, and is meant to.
    pub(crate) fn is_a_restore_or_a_copy(&self) -> bool {
        !self.is_a_deletion() && (self.actor.restores_backups() || self.is_to_the_writers_copy())
    }

    pub(crate) fn edit(&self) -> Edit {
        let managers = self.policy.managers.iter();
        let schemes: Vec<_> = managers
            .flat_map(|manager| &manager.schemes)
            .filter(|scheme| scheme.is_on(self.old) || scheme.is_on(self.new))
            .collect();
        let mut edit = Edit {
            fields: self.changes.content_paths().collect(),
            changes_content: !self.changes.content().is_empty(),
            ..Edit::default()
        };
        edit.fields.extend(self.changes.metadata_lists());
        for (place, key) in self.changes.keys() {
            let is_a_mark = OWN_ANNOTATIONS.covers(*place, key)
                || LAST_APPLIED.covers(*place, key)
                || schemes.iter().any(|scheme| scheme.covers(*place, key));
            if is_a_mark {
                edit.marks.push(place.path(key));
            } else {
                edit.fields.push(place.path(key));
            }
        }
        edit
    }

    pub(crate) fn last_write_by(&self, manager: &Manager) -> Option<Timestamp> {
        manager.last_write_to(self.old)
    }
}
