//! A move never becomes a deletion.
//!
//! When a manifest moves from one application to another, the new one is refused and the old one
//! then prunes. So the refusal opens a dispute; during it the prune is held back; and that attempt
//! shows that the holder has let go, so the rival's next apply is a hand-over.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use crate::ownership::{Claim, HAND_OVER_TO, Holder, Policy};
use crate::policy::Mode;
use crate::verdict::facts::context::Context;
use crate::verdict::facts::ledger::{Amendment, Ledger, MoveRecord, MoveRecords, Note};
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::sources;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{Finding, Move};
use crate::verdict::reason::{Reason, Verdict};

/// How long the guess stands that the holder's other objects are moving too.
const GUESS_FOR: SignedDuration = SignedDuration::from_hours(1);
/// A refused reconciler tries again and again, and each try must not be a write to the ledger.
const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// How long a sync may go on acting on what it saw before a move.
const STALE_FOR: SignedDuration = SignedDuration::from_mins(1);
/// A dispute of this age is removed if nobody is waiting for its object.
const SWEPT_AFTER: SignedDuration = SignedDuration::from_hours(24);

/// The claim on the old object, if its holder is a tool that prunes by itself.
fn of_a_reconciler<'w, 'p>(write: &'w Write<'p, '_>) -> Option<&'w Claim<'p>> {
    write
        .held()
        .filter(|held| held.is_by_marks() && held.holder.manager.tool.reconciles)
}

/// The note about this object and its holder.
fn own<'l>(notes: &'l MoveRecords, write: &Write<'_, '_>) -> Option<&'l MoveRecord> {
    let holder = &of_a_reconciler(write)?.holder;
    let mut about_it = notes.about(&write.old.uid()).iter();
    about_it.find(|note| note.policy == write.policy.name && note.holder == holder.to_string())
}

fn own_dispute<'l>(write: &Write<'_, 'l>) -> Option<&'l MoveRecord> {
    own(&write.context.ledger.disputes, write)
        .filter(|dispute| !Ledger::is_closed(dispute, write.context.now))
}

/// The holder's attempt to prune the object, unless it has written to it since.
fn let_go<'l>(write: &Write<'_, 'l>) -> Option<&'l MoveRecord> {
    let Context { ledger, now, .. } = *write.context;
    let attempt = own(&ledger.let_go, write)?;
    let has_written_since = write.last_write_by(write.held()?.holder.manager) > Some(attempt.at);
    if has_written_since || ledger.is_forgotten(attempt, now) {
        return None;
    }
    Some(attempt)
}

/// Who may take the object because its holder has let it go: the rival for which the prune was held
/// back, and the one that has asked for this very object.
pub(crate) fn let_go_to<'l>(write: &Write<'_, 'l>) -> Vec<&'l str> {
    let Some(attempt) = let_go(write) else {
        return Vec::new();
    };
    let mut rivals = vec![attempt.rival.as_str()];
    if let Some(dispute) = own_dispute(write) {
        rivals.push(&dispute.rival);
    }
    rivals
}

/// Whether the rival is still waiting for the object, however long ago it asked.
fn is_open(dispute: &MoveRecord, policy: &Policy, context: &Context<'_>) -> Needs<bool> {
    Ok(dispute.age(context.now) < GUESS_FOR
        || !sources::has_stopped_asking(dispute, policy, context)?)
}

/// The removal of the disputes that nobody is waiting for, and that no write has come by to settle.
pub(crate) fn ended_disputes(policies: &[&Policy], context: &Context<'_>) -> Needs<Vec<Amendment>> {
    let mut ended = Vec::new();
    for dispute in context.ledger.disputes.all() {
        if dispute.age(context.now) <= SWEPT_AFTER {
            continue;
        }
        match policies.iter().find(|policy| policy.name == dispute.policy) {
            Some(policy) if is_open(dispute, policy, context)? => {}
            _ => ended.push(Amendment::Remove(Note::Dispute(dispute.clone()))),
        }
    }
    Ok(ended)
}

/// Holds the holder's own deletion back, if the object may be moving.
pub(crate) fn hold_back<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Needs<Finding<'p>> {
    if !matches!(finding, Finding::Deleted { .. }) || write.own_claim().is_none() {
        return Ok(finding);
    }
    if let Some(offer) = offered(write) {
        return Ok(Finding::MovePending(offer));
    }
    if let Some(dispute) = disputed(write)? {
        return Ok(Finding::MovePending(dispute));
    }
    if has_just_moved(write) {
        return Ok(Finding::MovePending(Move::JustArrived));
    }
    Ok(finding)
}

/// What the ledger is to say of a move after this write: a dispute, its end, or that the holder has
/// let go.
pub(crate) fn note(write: &Write<'_, '_>, finding: &Finding<'_>) -> Needs<Option<Amendment>> {
    let Some(held) = of_a_reconciler(write) else {
        return Ok(None);
    };
    if write.actor.mode != Mode::Enforce {
        return Ok(None);
    }
    if let Finding::MovePending(Move::AwaitedBy(rival)) = finding {
        let is_known = let_go(write).is_some_and(|attempt| attempt.rival == *rival);
        if is_known || write.review.dry_run {
            return Ok(None);
        }
        let attempt = record(write, held, rival.clone());
        return Ok(Some(Amendment::Add(Note::LetGo(attempt))));
    }
    let (Some((verdict, reason)), Some(rival)) = (finding.outcome(), finding.new_claim()) else {
        return Ok(None);
    };
    let known = own_dispute(write);
    let mut dispute = record(write, held, rival.holder.to_string());
    dispute.is_handed_over = verdict != Verdict::Deny;
    let counts = if dispute.is_handed_over {
        known.is_some() && !write.review.dry_run
    } else {
        // Flux is refused at its dry run, so that counts too. Someone else's under its name does
        // not.
        reason == Reason::Takeover
            && rival.holder.manager.tool.reconciles
            && !write.actor.is_preview
    };
    if !counts || !is_news(&dispute, known, write)? {
        return Ok(None);
    }
    Ok(Some(Amendment::Add(Note::Dispute(dispute))))
}

fn record(write: &Write<'_, '_>, held: &Claim<'_>, rival: String) -> MoveRecord {
    MoveRecord {
        policy: write.policy.name.clone(),
        holder: held.holder.to_string(),
        namespace: write.review.target.namespace.to_string(),
        uid: write.old.uid().into(),
        rival,
        at: write.context.now,
        is_handed_over: false,
    }
}

pub(super) fn is_news(
    dispute: &MoveRecord,
    known: Option<&MoveRecord>,
    write: &Write<'_, '_>,
) -> Needs<bool> {
    Ok(match known {
        None => true,
        Some(known) if known.is_handed_over != dispute.is_handed_over => true,
        Some(known) if known.rival == dispute.rival => known.age(dispute.at) > RENEW_AFTER,
        // The first to ask keeps its place.
        Some(known) => !is_open(known, write.policy, write.context)?,
    })
}

/// The object is offered to someone else.
fn offered(write: &Write<'_, '_>) -> Option<Move> {
    let held = write.held()?;
    let to = write.old.mark(&HAND_OVER_TO)?;
    if to.is_empty() || held.holder.is_named_by(&to) || !held.guards_against_deletion(write.old) {
        return None;
    }
    Some(Move::OfferedTo(to.into()))
}

/// There is a dispute, or this replica cannot tell whether there is one.
fn disputed(write: &Write<'_, '_>) -> Needs<Option<Move>> {
    let Some(held) = of_a_reconciler(write) else {
        return Ok(None);
    };
    // Asked first, since the answer brings the ledger up to date.
    let mut doubt = None;
    if write.actor.mode == Mode::Enforce && !write.review.dry_run {
        let namespace = &write.review.target.namespace;
        doubt = write.context.doubt_about_the_ledger(namespace)?;
    }
    if let Some(rival) = waiting_rival(write, held)? {
        return Ok(Some(Move::AwaitedBy(rival.to_owned())));
    }
    Ok(doubt.map(|cause| Move::Unknown(cause.to_owned())))
}

fn waiting_rival<'l>(write: &Write<'_, 'l>, held: &Claim<'_>) -> Needs<Option<&'l str>> {
    if let Some(dispute) = own_dispute(write)
        && is_open(dispute, write.policy, write.context)?
    {
        return Ok(Some(&dispute.rival));
    }
    match let_go(write) {
        Some(attempt) if attempt.age(write.context.now) < GUESS_FOR => Ok(Some(&attempt.rival)),
        Some(_) => Ok(None),
        None => rival_for_a_neighbour(write, held),
    }
}

/// Flux stops at the first object of many that it is refused, so a dispute about one object is a
/// reason to keep all of that holder's, in any namespace. Two tools can contest an object for
/// months, though, so there the rival's source may rule other namespaces out.
fn rival_for_a_neighbour<'l>(write: &Write<'_, 'l>, held: &Claim<'_>) -> Needs<Option<&'l str>> {
    let context = write.context;
    let here = &*write.review.target.namespace;
    let disputes = &context.ledger.disputes;
    let mut asked = BTreeSet::new();
    for dispute in disputes.with_holder(&held.holder.to_string()) {
        if dispute.age(context.now) >= GUESS_FOR {
            break;
        }
        if dispute.policy != write.policy.name {
            continue;
        }
        context.spend(10);
        let MoveRecord {
            rival, namespace, ..
        } = dispute;
        let is_nearby = namespace == here || namespace.is_empty() || here.is_empty();
        let is_the_same_tool = Holder::split(rival).0 == &*held.holder.manager.name;
        if is_nearby || is_the_same_tool {
            return Ok(Some(rival));
        }
        if asked.insert(rival) && sources::may_declare(rival, write.old, write.policy, context)? {
            return Ok(Some(rival));
        }
    }
    Ok(None)
}

/// Both applications retry at about the same time, so the old one's prune may arrive just after the
/// new one's apply. They share an account, and nothing in a deletion tells which of them sent it.
fn has_just_moved(write: &Write<'_, '_>) -> bool {
    let Context { ledger, now, .. } = *write.context;
    let Some(Claim { holder, .. }) = of_a_reconciler(write) else {
        return false;
    };
    if !holder.manager.tool.prunes_unchecked {
        return false;
    }
    let was_let_go = ledger.let_go.about(&write.old.uid()).iter().any(|attempt| {
        attempt.policy == write.policy.name
            && attempt.holder != holder.to_string()
            && Holder::split(&attempt.holder).0 == &*holder.manager.name
            && attempt.age(now) < GUESS_FOR
    });
    let last_write = write.last_write_by(holder.manager);
    was_let_go && last_write.is_some_and(|at| now.duration_since(at) < STALE_FOR)
}
