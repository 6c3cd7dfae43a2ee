//! The request that a refusal makes, and the note that it leaves for whoever approves.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde_json::json;

use crate::json::Json;
use crate::ownership::{Holder, Manager};
use crate::policy::{SecondPerson, Wish};
use crate::verdict::decision::{Decision, Ruling};
use crate::verdict::facts::actor::Role;
use crate::verdict::facts::asking;
use crate::verdict::facts::context::Context;
use crate::verdict::facts::ledger::{Amendment, Note};
use crate::verdict::facts::request::{
    Address, Asked, MAX_KEYS, MAX_NAMED, RefusedWrite, Request, key_of, unchecked_key_of,
};
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::facts::write::Write;
use crate::verdict::finding::Finding;
use crate::verdict::reason::{Reason, Verdict};
use crate::verdict::wording::action;

/// A refused reconciler tries again and again, and each try must not be a write to the ledger.
const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(2);
/// Refusals that are this close together are of one run of a command such as Helm.
const ONE_RUN: SignedDuration = SignedDuration::from_secs(3);

pub(crate) fn asked_by(write: &Write<'_, '_>, finding: &Finding<'_>) -> Asked {
    let actor = &write.actor;
    let mut asked = Asked {
        batch: asking::id_of_the_batch(write),
        is_retried: is_retried(actor.role, actor.manager),
        is_a_preview: actor.is_preview,
        lets_go: write.review.begins_an_uninstall() || asking::ends_the_claim(write),
        second_person: Some(write.policy.second_person),
        ..Asked::default()
    };
    if !write.is_a_deletion() || matches!(finding, Finding::ReleaseRecord(_)) {
        asked.write = Some((asking::id_of(write), action::of(write, finding)));
    }
    asked
}

/// A pipeline has an account like a controller's, but runs a tool that stops at a refusal.
pub(crate) fn is_retried(role: Role, manager: Option<&Manager>) -> bool {
    match manager.map(|manager| manager.tool) {
        Some(tool) if tool.preset.is_some() => tool.reconciles || !tool.subjects().is_empty(),
        _ => role != Role::Person,
    }
}

/// Takes what the rulings know out of them.
pub(crate) fn gather(rulings: &mut [Ruling<'_>]) -> Asked {
    let mut all = Asked::default();
    for ruling in rulings {
        all.absorb(std::mem::take(&mut ruling.asked));
    }
    all
}

/// Takes an object out of the requests for its deletion, once it loses an owner or its tool is told
/// to keep it. Whoever approves the rest must not open it too.
pub(crate) fn ended_by_keeping(write: &Write<'_, '_>) -> Vec<Amendment> {
    let Write { old, new, .. } = *write;
    let requests = &write.context.ledger.requests;
    if requests.is_empty() || !write.is_an_update() || write.review.dry_run {
        return Vec::new();
    }
    let is_told_to_keep = write.held().is_some_and(|held| {
        let tool = held.holder.manager.tool;
        tool.keeps(new, Json::ABSENT) && !tool.keeps(old, Json::ABSENT)
    });
    if !is_told_to_keep && new.owner_references().count() >= old.owner_references().count() {
        return Vec::new();
    }
    let name = key_of(old);
    let mut amendments = Vec::new();
    for request in requests.values() {
        if let Some(refused) = request.writes.get(&name)
            && refused.is_retried
        {
            let kept = RefusedWrite {
                kept: Some(write.context.now),
                ..refused.clone()
            };
            amendments.push(Amendment::Add(Note::Request(Request {
                id: request.id.clone(),
                writes: BTreeMap::from([(name.clone(), kept)]),
                ..Request::default()
            })));
        }
    }
    amendments
}

/// What a refusal says of its request.
pub(crate) struct Made {
    pub(crate) id: String,
    /// Whether the same run of the same command has just been told all this.
    pub(crate) is_a_repeat: bool,
    pub(crate) note: Option<Amendment>,
}

pub(crate) fn make(
    asked: Asked,
    decisions: &[Decision<'_>],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Option<Made> {
    let mut refusals = decisions.iter().filter(|one| one.enforces(Verdict::Deny));
    let first = refusals.clone().next()?;
    if let Finding::UninstallRefused { request, .. } = &first.finding {
        return Some(Made {
            id: request.clone(),
            is_a_repeat: false,
            note: None,
        });
    }
    let is_unchecked = refusals
        .clone()
        .any(|one| matches!(one.finding, Finding::ContentsUnknown(_)));
    let mut write = RefusedWrite {
        user: review.user.name.to_string(),
        object: Address::of(&review.target),
        policies: refusals
            .clone()
            .map(|one| one.policy.name.clone())
            .collect(),
        is_destructive: refusals
            .any(|one| matches!(one.reason, Reason::Protected | Reason::Contains)),
        is_retried: asked.is_retried,
        is_a_trial: review.dry_run && !asked.is_retried,
        since: context.now,
        last: context.now,
        ..RefusedWrite::default()
    };
    let deletes =
        review.verb == Verb::Delete || (review.begins_an_uninstall() && write.is_destructive);
    let (name, own_id) = match asked.write {
        Some((id, summary))
            if !deletes || Wish::of(&id) == Some(Wish::Release) && !write.is_destructive =>
        {
            write.summary = summary;
            write.keys.push(id.clone());
            (id.clone(), id)
        }
        _ => {
            let holder = first.held.as_ref().map(|held| &held.holder);
            describe_a_deletion(&mut write, asked.destroys, review, holder, is_unchecked);
            (key_of(&review.old), Wish::Deletion.id(&json!(write.keys)))
        }
    };
    write.takes_a_second_person = match asked.second_person {
        Some(SecondPerson::Always) => true,
        Some(SecondPerson::ForDeletions) => write.is_destructive || asked.lets_go,
        _ => false,
    };
    let id = asked.batch.unwrap_or(own_id);
    let known = context.ledger.requests.get(&id);
    let known = known.filter(|request| !request.is_over(context.now));
    let is_a_repeat = known.is_some_and(|known| follows_another(known, &name, &write));
    let is_news = !asked.is_a_preview && known.is_none_or(|known| is_news(known, &name, &write));
    let note = Request {
        id: id.clone(),
        writes: BTreeMap::from([(name, write)]),
        ..Request::default()
    };
    Some(Made {
        id,
        is_a_repeat,
        note: is_news.then_some(Amendment::Add(Note::Request(note))),
    })
}

fn describe_a_deletion(
    write: &mut RefusedWrite,
    destroys: BTreeMap<String, (bool, String)>,
    review: &Review<'_>,
    holder: Option<&Holder<'_>>,
    is_unchecked: bool,
) {
    write.is_destructive = true;
    write.summary = action::of_a_deletion(review, holder, is_unchecked);
    write.keys.push(key_of(&review.old));
    if is_unchecked {
        write.keys.push(unchecked_key_of(&review.old));
    }
    // What is left over makes the next request.
    let mut objects: Vec<_> = destroys.into_iter().take(MAX_KEYS).collect();
    write
        .keys
        .extend(objects.iter().map(|(key, _)| key.clone()));
    objects.sort_by(|(_, a), (_, b)| (!a.0, &a.1).cmp(&(!b.0, &b.1)));
    write.more = objects.len().saturating_sub(MAX_NAMED);
    let named = objects.into_iter().take(MAX_NAMED);
    write.destroys = named.map(|(_, (_, name))| name).collect();
}

/// Helm joins all its errors into one, in the same order at each run, and a reconciler those of its
/// prunes. Flux stops at the first apply that is refused, so each of those is helped.
fn follows_another(known: &Request, name: &str, write: &RefusedWrite) -> bool {
    let together_within = match (write.is_retried, write.is_destructive) {
        (false, _) => ONE_RUN,
        (true, true) => RENEW_AFTER + ONE_RUN,
        (true, false) => return false,
    };
    let since = known.writes.get(name).map_or(write.since, |own| own.since);
    let mut others = known.to_approve();
    others.any(|other| {
        other.since < since
            && !other.was_approved()
            && write.last.duration_since(other.last) < together_within
    })
}

fn is_news(known: &Request, name: &str, write: &RefusedWrite) -> bool {
    let Some(own) = known.writes.get(name) else {
        return known.has_room_for(write);
    };
    let renew_after = if write.is_retried || known.writes.len() == 1 {
        RENEW_AFTER
    } else {
        ONE_RUN / 3
    };
    own.keys != write.keys
        || own.was_approved()
        || own.was_kept()
        || own.takes_a_second_person != write.takes_a_second_person
        || (own.is_a_trial && !write.is_a_trial)
        || write.last.duration_since(own.last) > renew_after
}
