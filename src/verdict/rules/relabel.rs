//! A Namespace's labels decide what a `namespaceSelector` protects, and nothing is protected in one
//! that is marked deletable. So a change to either needs the same right as ending the protection of
//! each object in it.

use std::collections::BTreeMap;

use super::container;
use crate::ownership::{Claims, Policy, Protection};
use crate::verdict::decision::Ruling;
use crate::verdict::facts::actor::{Actor, Role};
use crate::verdict::facts::cascade::TOO_MUCH;
use crate::verdict::facts::context::Context;
use crate::verdict::facts::inside::{self, Inside};
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::finding::{Contents, Finding};
use crate::verdict::reason::Reason;
use crate::verdict::wording::message;

const STEPS_FOR_AN_OBJECT: usize = 100;

struct Relabelling<'p, 'a> {
    policies: &'a [&'p Policy],
    review: &'a Review<'a>,
    context: &'a Context<'a>,
    before: BTreeMap<String, String>,
    after: BTreeMap<String, String>,
}

/// One ruling for each policy under which `review` ends a protection that the user may not end.
pub(crate) fn judge_all<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Vec<Ruling<'p>>> {
    let relabels = review.verb == Verb::Update
        && review.target.is_namespace()
        && !review.old.is_terminating()
        && !review.target.is_never_guarded(context.own_namespace)
        && !review.old.is_marked_deletable()
        && (review.new.is_marked_deletable()
            || review.objects().get("metadata").get("labels").differs());
    if !relabels || context.looked_up.is_offline() {
        return Ok(Vec::new());
    }
    let change = Relabelling {
        policies,
        review,
        context,
        before: review.old.labels(),
        after: review.new.labels(),
    };
    let mut rulings = Vec::new();
    for policy in policies {
        let actor = Actor::of(policy, review, context);
        if let Some(finding) = change.judge(policy, &actor)? {
            let mode = context.protection_mode(policy);
            rulings.push(container::ruling_on_an_update(
                policy, mode, finding, review, context,
            )?);
        }
    }
    Ok(rulings)
}

impl<'p> Relabelling<'p, '_> {
    fn judge(&self, policy: &'p Policy, actor: &Actor<'p, '_>) -> Needs<Option<Finding<'p>>> {
        let namespace = &self.review.target.name;
        let ended = policy.protections().filter(|protection| {
            protection.may_have_namespace(namespace, Some(&self.before))
                && !self.applies_afterwards(*protection)
        });
        let ended: Vec<_> = ended.collect();
        if ended.is_empty() || actor.may_end_any_protection() || actor.role == Role::ControlPlane {
            return Ok(None);
        }
        let place = inside::place_of(&self.review.target);
        let inside = match Inside::look_up(&place, self.policies.iter().copied(), self.context)? {
            Ok(inside) => inside,
            Err(cause) => return Ok(Some(Finding::ContentsUnknown(cause.to_owned()))),
        };
        let remaining = self.remaining_protections(policy);
        let mut exposed = Contents::default();
        for (target, object) in inside.objects() {
            self.context.spend(
                STEPS_FOR_AN_OBJECT * (ended.len() + remaining.len()) + object.json.raw().len() / 8,
            );
            if self.context.is_spent() {
                return Ok(Some(Finding::ContentsUnknown(TOO_MUCH.to_owned())));
            }
            let is_exposed = !object.is_terminating()
                && ended
                    .iter()
                    .any(|protection| protection.covers(&target, &object, Some(&self.before)))
                && !remaining
                    .iter()
                    .any(|protection| protection.covers(&target, &object, Some(&self.after)));
            if !is_exposed {
                continue;
            }
            let claims = Claims::on(&object, policy);
            let holder = claims.holding().map(|claim| &claim.holder);
            if actor.needs_a_second_person || !holder.is_some_and(|holder| actor.is(holder.manager))
            {
                exposed.add(|| message::object_name(&target), holder, Reason::Protected);
            }
        }
        if exposed.count > 0 {
            return Ok(Some(Finding::Unprotects(exposed)));
        }
        Ok(inside.blind_spot(&ended).map(Finding::ContentsUnknown))
    }

    /// A namespace may move from one policy to another that protects the same, and then nothing is
    /// lost.
    fn remaining_protections(&self, policy: &Policy) -> Vec<Protection<'p>> {
        let as_strict = self
            .policies
            .iter()
            .filter(|other| other.mode >= policy.mode);
        as_strict
            .flat_map(|other| other.protections())
            .filter(|protection| self.applies_afterwards(*protection))
            .collect()
    }

    fn applies_afterwards(&self, protection: Protection<'_>) -> bool {
        !self.review.new.is_marked_deletable()
            && protection.may_have_namespace(&self.review.target.name, Some(&self.after))
    }
}
