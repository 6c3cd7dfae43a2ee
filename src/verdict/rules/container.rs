//! Writes to a Namespace or a CRD that are judged by what is in it. An object in a deleted one is
//! judged as if the same user had deleted it.

use super::request;
use crate::ownership::{Claim, Claims, Object, Policy, disposable};
use crate::policy::Mode;
use crate::verdict::answer::Route;
use crate::verdict::decision::{Decision, Ruling};
use crate::verdict::facts::actor::Actor;
use crate::verdict::facts::asking;
use crate::verdict::facts::cascade::Casualty;
use crate::verdict::facts::context::Context;
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::permit::{ActiveUnlock, Permit};
use crate::verdict::facts::review::Review;
use crate::verdict::facts::sources;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{Fields, Finding};
use crate::verdict::judge::judge;
use crate::verdict::reason::{Reason, Verdict};

/// What is known of the container's deletion.
pub(super) struct Own<'p, 'a> {
    pub(super) actor: &'a Actor<'p, 'a>,
    pub(super) claim: Option<&'a Claim<'p>>,
    /// Whether another object already keeps it from going.
    pub(super) is_refused: bool,
}

#[derive(Default)]
pub(super) struct Judged {
    /// Why the object may not go, if it may not.
    pub(super) refusal: Option<Reason>,
    pub(super) unlock: Option<ActiveUnlock>,
}

pub(super) fn judge_object<'p>(
    policy: &'p Policy,
    review: &Review<'_>,
    Casualty { target, object, .. }: &Casualty<'_>,
    own: &Own<'p, '_>,
    context: &Context<'_>,
) -> Needs<Judged> {
    let claims = Claims::on(object, policy);
    let Some(claim) = claims.holding() else {
        return Ok(Judged::default());
    };
    if review.target.is_namespace() && disposable::is_stamped(object, claim.holder.manager) {
        return Ok(Judged::default());
    }
    let source_may_matter =
        sources::ends_with_its_source(claim, object) || own.actor.is(claim.holder.manager);
    let context = &Context {
        spares_sources: !source_may_matter || own.is_refused,
        ..*context
    };
    let deletion = review.deletion_of(target.clone(), object.clone());
    let ruling = judge(Route::Validate, policy, &deletion, context)?.unwrap_or_default();
    let Some(decision) = ruling.decision else {
        return Ok(Judged::default());
    };
    let mut judged = Judged {
        refusal: None,
        unlock: decision.finding.unlock().cloned(),
    };
    if decision.verdict != Verdict::Allow || decision.reason == Reason::Undecided {
        judged.refusal = Some(decision.reason);
    } else if is_another_instances(&decision, object, own, context)? {
        let permit = Permit::to_delete(policy, target, object, &review.user, context);
        judged.unlock = permit.to_pass_the_deletion_guards()?;
        if judged.unlock.is_none() {
            judged.refusal = Some(Reason::Claimed);
        }
    }
    Ok(judged)
}

/// For an update that would harm what is in it. The policy need not match the container itself, so no
/// ruling may have these facts yet.
pub(super) fn ruling_on_an_update<'p>(
    policy: &'p Policy,
    mode: Mode,
    mut finding: Finding<'p>,
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Ruling<'p>> {
    let actor = Actor::of(policy, review, context);
    let sides = [&review.old, &review.new];
    let mut write = Write::new(policy, &[], review, context, actor, sides);
    asking::add_approvals(&mut write);
    let asked = request::asked_by(&write, &finding);
    if let Some(unlock) = write.permit.to_end_a_protection()? {
        finding = Finding::Unlocked(unlock, Fields::default());
    }
    let decision = Decision::new(policy, mode, finding).map(|decision| Decision {
        writer: actor.manager,
        ..decision
    });
    Ok(Ruling {
        decision,
        asked,
        ..Ruling::default()
    })
}

/// A deletion does not say which application sent it, but the container's claim does.
fn is_another_instances(
    decision: &Decision<'_>,
    object: &Object<'_>,
    own: &Own<'_, '_>,
    context: &Context<'_>,
) -> Needs<bool> {
    let (Some(containers), Some(held)) = (own.claim, &decision.held) else {
        return Ok(false);
    };
    let is_a_siblings = decision.reason == Reason::Deleted
        && own.actor.is(containers.holder.manager)
        && containers.holder.manager == held.holder.manager
        && containers.holder != held.holder
        && held.guards_against_deletion(object);
    // One sync may prune a Namespace together with the HelmRelease or Application that fills it.
    Ok(is_a_siblings && !sources::is_terminating(held, context)?)
}
