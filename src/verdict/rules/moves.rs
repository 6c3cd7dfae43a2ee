//! A move never becomes a deletion.
//!
//! When a manifest moves from one application to another, the new one is refused and the old one then
//! prunes. So the refusal opens a dispute; during it the prune is held back; and that attempt shows
//! that the holder has let go, so the rival's next apply is a hand-over.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::sources;
use crate::ownership::{Claim, HAND_OVER_TO, Holder, Policy};
use crate::policy::Mode;
use crate::verdict::facts::context::Context;
use crate::verdict::facts::ledger::{Amendment, Ledger, MoveRecord, MoveRecords, Note};
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{Finding, Move};
use crate::verdict::reason::{Reason, Verdict};

/// How long the guess stands that the holder's other objects are moving too.
const GUESS_FOR: SignedDuration = SignedDuration::from_hours(1);
/// A refused reconciler tries again and again, and each try must not be a write to the ledger.
const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// How long a sync may go on acting on what it saw before a move.
const STALE_FOR: SignedDuration = SignedDuration::from_mins(1);

/// The claim on the old object, if its holder is a tool that prunes by itself.
fn of_a_reconciler<'w, 'p>(write: &'w Write<'p, '_>) -> Option<&'w Claim<'p>> {
    write
        .held()
        .filter(|held| held.is_by_marks() && held.holder.manager.tool.reconciles)
}

/// The note about this object and its holder.
fn own<'l>(notes: &'l MoveRecords, write: &Write<'_, '_>) -> Option<&'l MoveRecord> {
    let holder = &of_a_reconciler(write)?.holder;
    notes
        .about(&write.old.uid())
        .iter()
        .find(|note| note.policy == write.policy.name && note.holder == holder.to_string())
}

fn own_dispute<'l>(write: &Write<'_, 'l>) -> Option<&'l MoveRecord> {
    own(&write.context.ledger.disputes, write)
        .filter(|dispute| !Ledger::is_closed(dispute, write.context.now))
}

/// The holder's attempt to prune the object, unless it has written to it since.
fn let_go<'l>(write: &Write<'_, 'l>) -> Option<&'l MoveRecord> {
    let Context { ledger, now, .. } = write.context;
    let attempt = own(&ledger.let_go, write).filter(|note| !ledger.is_forgotten(note, *now))?;
    (write.last_write_by(write.held()?.holder.manager) <= Some(attempt.at)).then_some(attempt)
}

/// Who may take the object because its holder has let it go: the rival for which the prune was held back, and
/// the one that has asked for this very object.
pub(crate) fn let_go_to<'l>(write: &Write<'_, 'l>) -> Vec<&'l str> {
    let Some(attempt) = let_go(write) else {
        return Vec::new();
    };
    [Some(attempt), own_dispute(write)]
        .into_iter()
        .flatten()
        .map(|note| note.rival.as_str())
        .collect()
}

/// Whether the rival is still waiting for the object, however long ago it asked.
fn is_open(dispute: &MoveRecord, policy: &Policy, context: &Context<'_>) -> Needs<bool> {
    Ok(dispute.age(context.now) < GUESS_FOR
        || !sources::has_stopped_asking(dispute, policy, context)?)
}

/// The removal of the disputes that nobody is waiting for, and that no write has come by to settle.
pub(crate) fn ended_disputes(policies: &[&Policy], context: &Context<'_>) -> Needs<Vec<Amendment>> {
    let mut ended = Vec::new();
    for dispute in context
        .ledger
        .disputes
        .all()
        .filter(|dispute| dispute.age(context.now) > GUESS_FOR * 24)
    {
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
    let pending = match offered(write) {
        None => disputed(write)?.or_else(|| just_moved(write)),
        offered => offered,
    };
    Ok(pending.map_or(finding, Finding::MovePending))
}

/// What the ledger is to say of a move after this write: a dispute, its end, or that the holder has let go.
pub(crate) fn note(write: &Write<'_, '_>, finding: &Finding<'_>) -> Needs<Option<Amendment>> {
    let Some(held) = of_a_reconciler(write).filter(|_| write.actor.mode == Mode::Enforce) else {
        return Ok(None);
    };
    let (Context { now, .. }, dry_run) = (*write.context, write.review.dry_run);
    let record = |rival: String, is_handed_over| {
        let (policy, namespace) = (
            write.policy.name.clone(),
            write.review.target.namespace.to_string(),
        );
        let (holder, uid) = (held.holder.to_string(), write.old.uid().into());
        MoveRecord {
            policy,
            holder,
            namespace,
            uid,
            rival,
            at: now,
            is_handed_over,
        }
    };
    if let Finding::MovePending(Move::AwaitedBy(rival)) = finding {
        let is_news = !dry_run && let_go(write).is_none_or(|attempt| attempt.rival != *rival);
        return Ok(is_news.then(|| Amendment::Add(Note::LetGo(record(rival.clone(), false)))));
    }
    let Some(((verdict, reason), rival)) = finding.outcome().zip(finding.new_claim()) else {
        return Ok(None);
    };
    let (known, dispute) = (
        own_dispute(write),
        record(rival.holder.to_string(), verdict != Verdict::Deny),
    );
    // Flux is refused at its dry run, so that counts too. Someone else's dry run under its name does not.
    let counts = if dispute.is_handed_over {
        known.is_some() && !dry_run
    } else {
        reason == Reason::Takeover
            && rival.holder.manager.tool.reconciles
            && !write.actor.is_preview
    };
    let is_news = match known {
        _ if !counts => false,
        None => true,
        Some(known) if known.is_handed_over != dispute.is_handed_over => true,
        Some(known) if known.rival == dispute.rival => known.age(now) > RENEW_AFTER,
        // The first to ask keeps its place.
        Some(known) => !is_open(known, write.policy, write.context)?,
    };
    Ok(is_news.then_some(Amendment::Add(Note::Dispute(dispute))))
}

/// The object is offered to someone else.
fn offered(write: &Write<'_, '_>) -> Option<Move> {
    let held = write
        .held()
        .filter(|held| held.guards_against_deletion(write.old))?;
    let to = write
        .old
        .mark(&HAND_OVER_TO)
        .filter(|to| !to.is_empty() && !held.holder.is_named_by(to))?;
    Some(Move::OfferedTo(to.into()))
}

/// There is a dispute, or this replica cannot tell whether there is one.
fn disputed(write: &Write<'_, '_>) -> Needs<Option<Move>> {
    let Some(held) = of_a_reconciler(write) else {
        return Ok(None);
    };
    let is_for_real = write.actor.mode == Mode::Enforce && !write.review.dry_run;
    // Asked first, since the answer brings the ledger up to date.
    let doubt = if is_for_real {
        write
            .context
            .doubt_about_the_ledger(&write.review.target.namespace)?
    } else {
        None
    };
    let awaited = waiting_rival(write, held)?.map(|rival| Move::AwaitedBy(rival.to_owned()));
    Ok(awaited.or(doubt.map(|cause| Move::Unknown(cause.to_owned()))))
}

/// Flux stops at the first object of many that it is refused, so a dispute about one object is a reason to keep all
/// of that holder's, in any namespace. Two tools can contest an object for months, though, so there the rival's source
/// may rule other namespaces out.
fn waiting_rival<'l>(write: &Write<'_, 'l>, held: &Claim<'_>) -> Needs<Option<&'l str>> {
    let context = write.context;
    if let Some(dispute) = own_dispute(write)
        && is_open(dispute, write.policy, context)?
    {
        return Ok(Some(&dispute.rival));
    }
    let is_recent = |note: &&MoveRecord| note.age(context.now) < GUESS_FOR;
    if let Some(attempt) = let_go(write) {
        return Ok(Some(attempt)
            .filter(is_recent)
            .map(|attempt| attempt.rival.as_str()));
    }
    let holder = held.holder.to_string();
    let about_others = context
        .ledger
        .disputes
        .with_holder(&holder)
        .iter()
        .take_while(is_recent);
    let about_others = about_others.filter(|dispute| dispute.policy == write.policy.name);
    let (here, mut asked) = (&*write.review.target.namespace, BTreeSet::new());
    for MoveRecord {
        rival, namespace, ..
    } in about_others
    {
        context.spend(10);
        let is_nearby = namespace == here || namespace.is_empty() || here.is_empty();
        let is_the_same_tool = Holder::split(rival).0 == &*held.holder.manager.name;
        if is_nearby
            || is_the_same_tool
            || (asked.insert(rival) && sources::may_declare(rival, write)?)
        {
            return Ok(Some(rival));
        }
    }
    Ok(None)
}

/// Both applications retry at about the same time, so the old one's prune may arrive just after the new
/// one's apply. They share an account, and nothing in a deletion tells which of them sent it.
fn just_moved(write: &Write<'_, '_>) -> Option<Move> {
    let Context { ledger, now, .. } = *write.context;
    let holder = &of_a_reconciler(write)
        .filter(|held| held.holder.manager.tool.prunes_unchecked)?
        .holder;
    let is_the_former_holders = |attempt: &MoveRecord| {
        attempt.policy == write.policy.name
            && attempt.holder != holder.to_string()
            && attempt.holder.split(':').next() == Some(&holder.manager.name)
            && attempt.age(now) < GUESS_FOR
    };
    let was_let_go = ledger
        .let_go
        .about(&write.old.uid())
        .iter()
        .any(is_the_former_holders);
    (was_let_go && now.duration_since(write.last_write_by(holder.manager)?) < STALE_FOR)
        .then_some(Move::JustArrived)
}
