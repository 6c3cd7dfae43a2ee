//! A deletion is judged by all that goes with it, so that a refusal comes before anything is lost.
//!
//! Protection and the limit apply to every object of the cascade. Those in the deleted Namespace or
//! CRD are also judged as if the same user had deleted each.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::{container, deletions, limit, request};
use crate::ownership::{Claim, Claims, Place, Policy};
use crate::policy::{InScope, Mode};
use crate::verdict::decision::{Decision, Ruling};
use crate::verdict::facts::actor::{Actor, Role};
use crate::verdict::facts::cascade::{Cascade, Casualty, TOO_MUCH};
use crate::verdict::facts::clearance::{Clearance, MAX_CLEARED};
use crate::verdict::facts::context::Context;
use crate::verdict::facts::inside;
use crate::verdict::facts::ledger::{Amendment, Note};
use crate::verdict::facts::lookup::{Needs, together};
use crate::verdict::facts::namespaces::Namespaces;
use crate::verdict::facts::permit::{ActiveUnlock, Permit};
use crate::verdict::facts::request::{Asked, key_of};
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::facts::tally::Tally;
use crate::verdict::finding::{Contents, Fields, Finding, OverTheLimit};
use crate::verdict::reason::Reason;
use crate::verdict::wording::message;

/// What judging one object takes, whatever its size.
const STEPS_FOR_AN_OBJECT: usize = 400;
/// How long the rest of a cascade may take. Hooks and waves make some slow.
const CLEARED_FOR: SignedDuration = SignedDuration::from_hours(1);

/// One ruling for each policy that guards something which goes with what `review` deletes.
pub(crate) fn judge_all<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Vec<Ruling<'p>>> {
    let deletes = review.verb == Verb::Delete && !review.old.is_terminating();
    if !(deletes || review.begins_an_uninstall())
        || context.is_namespace_terminating
        || context.looked_up.is_offline()
    {
        return Ok(Vec::new());
    }
    let mut policies = policies.to_vec();
    policies.retain(|policy| {
        (policy.guards_deletions() || review.target.is_a_container())
            && Actor::of(policy, review, context).role != Role::ControlPlane
    });
    if policies.is_empty() {
        return Ok(Vec::new());
    }
    let cascade = Cascade::of(review, &policies, context)?;
    if cascade.objects.len() == 1 && cascade.searches.is_empty() && cascade.doubt.is_none() {
        return Ok(Vec::new());
    }
    let namespaces = Namespaces::of(&cascade, context)?;
    together(policies.into_iter().map(|policy| {
        let deletion = Deletion {
            policy,
            review,
            context,
            cascade: &cascade,
            namespaces: &namespaces,
            actor: Actor::of(policy, review, context),
            claim: Claims::on(&review.old, policy).holding().cloned(),
            id: key_of(&review.old),
        };
        deletion.judge()
    }))
}

/// A cascade, as one policy sees it.
struct Deletion<'p, 'a> {
    policy: &'p Policy,
    review: &'a Review<'a>,
    context: &'a Context<'a>,
    cascade: &'a Cascade<'a>,
    namespaces: &'a Namespaces,
    actor: Actor<'p, 'a>,
    /// The first object's.
    claim: Option<Claim<'p>>,
    id: String,
}

/// What the objects have come to so far.
#[derive(Default)]
struct Progress<'p, 'a> {
    refused: BTreeMap<Mode, Contents<'p>>,
    held: usize,
    /// Those that are held or protected, each with whether it is protected.
    at_stake: Vec<(&'a Casualty<'a>, bool)>,
    /// By whose limit they count against, those that are not refused for anything else.
    counted: BTreeMap<String, Vec<(&'a Casualty<'a>, Claim<'p>)>>,
    unlock: Option<ActiveUnlock>,
    clearance: Clearance,
    amendments: Vec<Amendment>,
}

impl<'p, 'a> Deletion<'p, 'a> {
    fn judge(&self) -> Needs<Ruling<'p>> {
        let mut progress = Progress::default();
        let steps = STEPS_FOR_AN_OBJECT + self.policy.comparisons_for(&self.review.user);
        let in_time = self.cascade.objects.iter().skip(1).take_while(|_| {
            self.context.spend(steps);
            !self.context.is_spent()
        });
        together(in_time.map(|casualty| self.judge_object(casualty, &mut progress)))?;
        self.apply_the_limit(&mut progress)?;

        // One object that may not go is an answer, however many were not reached.
        let mode = self.mode_in_doubt();
        if !progress.refused.contains_key(&mode)
            && let Some(cause) = self.doubt()
        {
            match self.permit().to_delete_unchecked()? {
                Some(unlock) => progress.unlock = Some(unlock),
                // This cannot be undone, so it is refused whatever `failurePolicy` says.
                None => {
                    return Ok(Ruling {
                        asked: self.asked(&progress),
                        ..self.ruling(mode, Finding::ContentsUnknown(cause))
                    });
                }
            }
        }
        // What refuses it may have been cleared a moment ago, through another replica.
        if progress.refused.contains_key(&Mode::Enforce) && self.policy.guards_deletions() {
            self.context.catch_up_with_the_ledger()?;
        }
        Ok(self.conclude(progress))
    }

    fn permit(&self) -> Permit<'_> {
        let Review {
            target, old, user, ..
        } = self.review;
        Permit::to_delete(self.policy, target, old, user, self.context)
    }

    fn asked(&self, progress: &Progress<'p, 'a>) -> Asked {
        let mut asked = Asked {
            is_retried: request::is_retried(self.actor.role, self.actor.manager),
            ..Asked::default()
        };
        if self.policy.mode != Mode::Enforce {
            return asked;
        }
        if !progress.at_stake.is_empty() || self.doubt().is_some() {
            asked.second_person = Some(self.policy.second_person);
        }
        for (casualty, is_protected) in &progress.at_stake {
            let mut name = message::object_arguments(&casualty.target);
            if *is_protected {
                name.push_str(" (protected)");
            }
            asked
                .destroys
                .insert(key_of(&casualty.object), (*is_protected, name));
        }
        asked
    }

    fn may_protect(&self) -> bool {
        let target = &self.review.target;
        if !target.is_a_container() {
            return !self.policy.protected.is_empty();
        }
        !inside::protections_in(self.policy, &inside::place_of(target), &self.review.old).is_empty()
    }

    fn mode_in_doubt(&self) -> Mode {
        if self.may_protect() {
            self.context.protection_mode(self.policy)
        } else {
            self.actor.mode
        }
    }

    /// Why something that this user may not delete could go unseen, if it could.
    fn doubt(&self) -> Option<String> {
        let Review { target, old, .. } = self.review;
        let may_guard = !target.is_a_container()
            || inside::may_guard(self.policy, &inside::place_of(target), old);
        let may_refuse = self.may_protect() || (may_guard && !self.actor.is_exempt);
        if may_refuse && self.context.is_spent() {
            return Some(TOO_MUCH.to_owned());
        }
        if may_refuse && let Some(cause) = self.cascade.doubt {
            return Some(cause.to_owned());
        }
        self.cascade.searches.iter().find_map(|search| {
            let container = &self.cascade.objects.get(search.position)?.object;
            let protections = inside::protections_in(self.policy, &search.place, container);
            search.inside.blind_spot(&protections)
        })
    }

    fn judge_object(
        &self,
        casualty: &'a Casualty<'a>,
        progress: &mut Progress<'p, 'a>,
    ) -> Needs<()> {
        let Casualty { target, object, .. } = casualty;
        let context = Context {
            container: self.cascade.container_of(casualty),
            ..self.namespaces.context_in(target.home(), self.context)
        };
        let scope = &self.policy.scope;
        let is_matched = scope.covers(target, context.namespace_labels.as_slice()) != InScope::No
            && (object.is_unread() || scope.selects([object.map(Place::Labels)]));
        if !is_matched || context.is_namespace_terminating {
            return Ok(());
        }
        let claim = Claims::on(object, self.policy).holding().cloned();
        progress.held += usize::from(claim.is_some());

        let is_protected = self.is_still_protected(casualty, &context, progress);
        // An operator's other children come and go, and would change the id of the request.
        if is_protected
            || claim
                .as_ref()
                .is_some_and(|claim| claim.guards_against_deletion(object))
        {
            progress.at_stake.push((casualty, is_protected));
        }

        let permit = Permit::to_delete(self.policy, target, object, &self.review.user, &context);
        if is_protected {
            let Some(unlock) = permit.to_pass_the_deletion_guards()? else {
                let mode = context.protection_mode(self.policy);
                self.refuse(casualty, claim.as_ref(), mode, Reason::Protected, progress);
                return Ok(());
            };
            // The Unlock may go with the Namespace before this object does.
            if self.review.target.is_namespace() && !casualty.is_inside_the_first() {
                progress.clearance.unprotected.insert(key_of(object));
            }
            progress.unlock = Some(unlock);
        }
        if casualty.is_inside_the_first() {
            let own = container::Own {
                actor: &self.actor,
                claim: self.claim.as_ref(),
                is_refused: progress.refused.contains_key(&self.actor.mode),
            };
            let found =
                container::judge_object(self.policy, self.review, casualty, &own, &context)?;
            progress.unlock = progress.unlock.take().or(found.unlock);
            if let Some(reason) = found.refusal {
                self.refuse(casualty, claim.as_ref(), self.actor.mode, reason, progress);
                return Ok(());
            }
        }
        self.count(casualty, claim, &permit, &context, progress)
    }

    fn is_still_protected(
        &self,
        casualty: &Casualty<'_>,
        context: &Context<'_>,
        progress: &mut Progress<'p, 'a>,
    ) -> bool {
        let Casualty { target, object, .. } = casualty;
        if !deletions::is_protected(self.policy, target, object, context)
            || deletions::is_cleared(self.policy, object, context)
        {
            return false;
        }
        if self.is_of_a_failed_install(casualty) {
            progress.clearance.unprotected.insert(key_of(object));
            return false;
        }
        true
    }

    /// What others have put into the release's Namespace since is none of its making.
    fn is_of_a_failed_install(&self, casualty: &Casualty<'_>) -> bool {
        let uninstall = self.context.uninstall_in(self.review);
        uninstall.is_some_and(|uninstall| uninstall.undoes(&casualty.object))
            && !self.cascade.is_a_bystander(casualty)
    }

    fn count(
        &self,
        casualty: &'a Casualty<'a>,
        claim: Option<Claim<'p>>,
        permit: &Permit<'_>,
        context: &Context<'_>,
        progress: &mut Progress<'p, 'a>,
    ) -> Needs<()> {
        let object = &casualty.object;
        if self.policy.deletion_limit.is_none() {
            return Ok(());
        }
        if !casualty.is_inside_the_first() && progress.clearance.counted.len() < MAX_CLEARED {
            progress.clearance.counted.insert(key_of(object));
        }
        let Some(claim) = claim else {
            return Ok(());
        };
        let is_free = self.actor.is_exempt
            || casualty.needs_confirmation
            || !limit::is_a_loss(self.policy, object, &claim, context)
            || self.is_of_a_failed_install(casualty);
        if is_free {
            return Ok(());
        }
        let Some(account) = self.account_for(casualty, &claim) else {
            return Ok(());
        };
        if let Some(unlock) = permit.to_pass_the_deletion_guards()? {
            progress.unlock = Some(unlock);
        } else {
            let counted = progress.counted.entry(account).or_default();
            counted.push((casualty, claim));
        }
        Ok(())
    }

    /// Whose limit an object counts against. A holder that deletes a Namespace or a release deletes
    /// its own objects. All others count against whoever dropped the first.
    fn account_for(&self, casualty: &Casualty<'_>, claim: &Claim<'_>) -> Option<String> {
        let is_inside = casualty.is_inside_the_first();
        if self.actor.is(claim.holder.manager) && (is_inside || self.review.begins_an_uninstall()) {
            return Some(limit::account_of(claim, self.review));
        }
        if is_inside {
            return None;
        }
        Some(match self.own_claim() {
            Some(own) => limit::account_of(own, self.review),
            // No manager's name has a space.
            None => format!("user {}", self.review.user.name),
        })
    }

    fn own_claim(&self) -> Option<&Claim<'p>> {
        let claim = self.claim.as_ref()?;
        self.actor.is(claim.holder.manager).then_some(claim)
    }

    fn apply_the_limit(&self, progress: &mut Progress<'p, 'a>) -> Needs<()> {
        let Some(limit) = self.policy.deletion_limit else {
            return Ok(());
        };
        let context = self.context;
        for (account, counted) in std::mem::take(&mut progress.counted) {
            let has_the_first = self.own_claim().is_some_and(|own| {
                limit::account_of(own, self.review) == account
                    && limit::is_a_loss(self.policy, &self.review.old, own, context)
            });
            let objects = counted.len() + usize::from(has_the_first);
            let count = context.ledger.count(&self.policy.name, &account);
            let tally = Tally::new(&self.policy.name, account.clone());
            let used = count.deleted_beside(&self.id, context.now) + context.deleted_along;
            if used + objects <= limit && !count.holds_back(&self.id, context.now) {
                let tally = tally.with_deletion(self.id.clone(), objects, context.now);
                progress.amendments.push(Amendment::Add(Note::Tally(tally)));
                continue;
            }
            if let Some(unlock) = self.permit().to_pass_the_limit_with_the_rest()? {
                progress.unlock = Some(unlock);
                continue;
            }
            // It would otherwise pass as soon as the ten minutes are over.
            if objects <= limit && count.would_note_a_refusal(&self.id, context.now) {
                let tally = tally.with_refusal(self.id.clone(), context.now);
                progress.amendments.push(Amendment::Add(Note::Tally(tally)));
            }
            // It is a holder that goes on to delete them, whoever sets that off.
            let mode = context.mode(self.policy.mode);
            for (casualty, claim) in &counted {
                self.refuse(
                    casualty,
                    Some(claim),
                    mode,
                    Reason::TooManyDeletions,
                    progress,
                );
            }
            let contents = progress.refused.entry(mode).or_default();
            contents.over_the_limit = Some(OverTheLimit { account, limit });
        }
        Ok(())
    }

    fn refuse(
        &self,
        casualty: &Casualty<'_>,
        claim: Option<&Claim<'p>>,
        mode: Mode,
        reason: Reason,
        progress: &mut Progress<'p, 'a>,
    ) {
        let name = || {
            let way = self.cascade.way_down_to(casualty);
            message::way_down(&self.review.target, &way, &casualty.target)
        };
        let contents = progress.refused.entry(mode).or_default();
        contents.add(name, claim.map(|claim| &claim.holder), reason);
    }

    fn ruling(&self, mode: Mode, finding: Finding<'p>) -> Ruling<'p> {
        let decision = Decision::new(self.policy, mode, finding);
        let decision = decision.map(|decision| Decision {
            writer: self.actor.manager,
            held: self.claim.clone(),
            ..decision
        });
        Ruling {
            decision,
            ..Ruling::default()
        }
    }

    fn conclude(&self, mut progress: Progress<'p, 'a>) -> Ruling<'p> {
        let asked = self.asked(&progress);
        let Clearance {
            counted,
            unprotected,
            ..
        } = &progress.clearance;
        if progress.refused.is_empty() && !(counted.is_empty() && unprotected.is_empty()) {
            let clearance = Clearance {
                policy: self.policy.name.clone(),
                namespace: self.review.target.namespace.to_string(),
                first: self.id.clone(),
                at: self.context.now,
                until: self.context.now + CLEARED_FOR,
                ..progress.clearance
            };
            progress
                .amendments
                .push(Amendment::Add(Note::Clearance(clearance)));
        }
        let mut ruling = if let Some((strictest, contents)) = progress.refused.pop_last() {
            self.ruling(strictest, Finding::Contains(contents))
        } else if let Some(unlock) = progress.unlock {
            let finding = Finding::Unlocked(unlock, Fields::default());
            self.ruling(self.actor.mode, finding)
        } else if progress.held > 0 {
            let inside = progress.held;
            self.ruling(self.actor.mode, Finding::Deleted { inside })
        } else {
            Ruling::default()
        };
        ruling.asked = asked;
        if !self.review.dry_run {
            ruling.amendments = progress.amendments;
        }
        ruling
    }
}
