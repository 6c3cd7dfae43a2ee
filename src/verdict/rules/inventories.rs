//! Config Sync's part in a move, which shows in its inventories.
//!
//! A sync keeps an object in its inventory until it has pruned it, so after a move it would fail for
//! ever. Tenure takes that object out. And a RepoSync sends no write to another sync's object, so only
//! its inventory shows that it wants one.

use std::collections::HashSet;

use super::moves;
use crate::ownership::config_sync::{self, SyncId};
use crate::ownership::{Claims, Holder, Identity, Object, inventory};
use crate::policy::{InScope, Mode};
use crate::verdict::facts::ledger::{Amendment, Departure, MoveRecord, Note};
use crate::verdict::facts::listed;
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Finding;
use crate::verdict::reason::Verdict;

fn items_of(inventory: &Object<'_>) -> Vec<Identity> {
    let resources = inventory.json.get("spec").get("resources");
    resources.items().map(Identity::listed_in).collect()
}

/// The name of the reconciler, if this is one's write under `Enforce`.
fn reconciler<'w>(write: &'w Write<'_, '_>) -> Option<&'w str> {
    let counts = write.actor.mode == Mode::Enforce && !write.review.dry_run;
    if counts { write.actor.reconciler } else { None }
}

fn is_served_by(instance: &str, reconciler: &str) -> bool {
    SyncId::from_manager(instance).is_some_and(|sync| sync.reconciler() == reconciler)
}

/// The writer's instance, if it is writing its own inventory.
fn owner_of_the_inventory(write: &Write<'_, '_>) -> Option<String> {
    let reconciler = reconciler(write)?;
    if !config_sync::is_inventory(write.new) || !write.review.subresource.is_empty() {
        return None;
    }
    let tool = write.actor.manager?.tool;
    let (kind, _) = tool.inventories().next()?;
    let instance = inventory::instance_behind(tool, kind, write.new.json)?;
    is_served_by(&instance, reconciler).then_some(instance)
}

fn departures<'w>(write: &'w Write<'_, '_>) -> impl Iterator<Item = &'w Departure> {
    let context = write.context;
    context.ledger.departures.iter().filter(|departure| {
        reconciler(write) == Some(&departure.reconciler) && !departure.has_expired(context.now)
    })
}

/// For `/mutate`: the positions of the items that an inventory is to lose.
pub(crate) fn departed_items(write: &Write<'_, '_>) -> Vec<usize> {
    if owner_of_the_inventory(write).is_none() {
        return Vec::new();
    }
    let departed: HashSet<_> = departures(write).map(|one| &one.object).collect();
    let items = items_of(write.new).into_iter().enumerate();
    items
        .filter(|(_, item)| departed.contains(item))
        .map(|(position, _)| position)
        .collect()
}

/// For `/validate`: what the ledger is to say after this write.
pub(crate) fn notes(write: &Write<'_, '_>, finding: &Finding<'_>) -> Needs<Vec<Amendment>> {
    if finding.verdict() == Verdict::Deny {
        return Ok(of_a_refused_prune(write));
    }
    let Some(instance) = owner_of_the_inventory(write) else {
        return Ok(Vec::new());
    };
    let mut items: HashSet<_> = items_of(write.new).into_iter().collect();
    let taken_out = departures(write).filter(|departure| !items.contains(&departure.object));
    let mut amendments: Vec<_> = taken_out
        .map(|departure| Amendment::Remove(Note::Departure(departure.clone())))
        .collect();
    for known in items_of(write.old) {
        items.remove(&known);
    }
    amendments.extend(disputes_about(&items, &instance, write)?);
    Ok(amendments)
}

/// A sync that prunes another's object has dropped it from its source.
fn of_a_refused_prune(write: &Write<'_, '_>) -> Vec<Amendment> {
    let (Some(reconciler), Some(held)) = (reconciler(write), write.held()) else {
        return Vec::new();
    };
    let holder = &held.holder;
    let is_its_own = write.actor.is(holder.manager) && is_served_by(&holder.instance, reconciler);
    if !write.is_a_deletion() || is_its_own || write.context.container.is_some() {
        return Vec::new();
    }
    let mut amendments = end_of_its_dispute(write, &holder.to_string(), reconciler);
    let object = write.old.identity();
    if departures(write).all(|known| known.object != object) {
        amendments.push(Amendment::Add(Note::Departure(Departure {
            reconciler: reconciler.to_owned(),
            object,
            at: write.context.now,
        })));
    }
    amendments
}

/// After a hand-over, the old sync asks for the object until its source has dropped it. That
/// dispute would hold back the new holder's prunes for an hour.
fn end_of_its_dispute(write: &Write<'_, '_>, holder: &str, reconciler: &str) -> Vec<Amendment> {
    let ledger = write.context.ledger;
    let is_the_writers = |record: &&MoveRecord| {
        let (_, rival) = Holder::split(&record.rival);
        record.policy == write.policy.name
            && rival.is_some_and(|rival| is_served_by(rival, reconciler))
    };
    let uid = write.old.uid();
    let disputes = ledger.disputes.with_holder(holder).iter();
    let (ended, others): (Vec<_>, Vec<_>) = disputes
        .filter(is_the_writers)
        .partition(|dispute| dispute.uid == uid);
    let mut notes: Vec<_> = ended.into_iter().cloned().map(Note::Dispute).collect();
    if !notes.is_empty() && others.is_empty() {
        let held_back = ledger.let_go.with_holder(holder).iter();
        notes.extend(held_back.filter(is_the_writers).cloned().map(Note::LetGo));
    }
    notes.into_iter().map(Amendment::Remove).collect()
}

/// A dispute for each of the `added` objects that `instance` wants and will not write to.
fn disputes_about(
    added: &HashSet<Identity>,
    instance: &str,
    write: &Write<'_, '_>,
) -> Needs<Vec<Amendment>> {
    let Write {
        policy, context, ..
    } = *write;
    let mut amendments = Vec::new();
    let Some(manager) = write.actor.manager else {
        return Ok(amendments);
    };
    let Some(mark) = manager.tool.mark_that_keeps_out(instance) else {
        return Ok(amendments);
    };
    let rival = format!("{}:{instance}", manager.name);
    let found = listed::read(&Vec::from_iter(added), false, context)?;
    for listed in found.unwrap_or_default() {
        let object = &listed.object;
        let claims = Claims::on(object, policy);
        let Some(held) = claims.holding() else {
            continue;
        };
        let dispute = MoveRecord {
            policy: policy.name.clone(),
            holder: held.holder.to_string(),
            namespace: object.namespace.to_string(),
            uid: object.uid().into(),
            rival: rival.clone(),
            at: context.now,
            is_handed_over: false,
        };
        let mut about_it = context.ledger.disputes.about(&dispute.uid).iter();
        let known = about_it.find(|known| known.is_about_the_same(&dispute));
        if object.mark(mark).is_some()
            && dispute.holder != rival
            && policy.scope.covers(&listed.target, &[]) != InScope::No
            && moves::is_news(&dispute, known, write)?
        {
            amendments.push(Amendment::Add(Note::Dispute(dispute)));
        }
    }
    Ok(amendments)
}
