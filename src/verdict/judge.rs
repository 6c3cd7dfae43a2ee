//! One policy's verdict on one write, in the order of `docs/verdicts.md`: the facts, the rules,
//! what can still change the verdict, and what follows from it.

use std::collections::HashSet;

use super::answer::Route;
use super::decision::{Decision, Ruling, Sources};
use super::facts::actor::{Actor, Role};
use super::facts::asking;
use super::facts::context::Context;
use super::facts::lookup::Needs;
use super::facts::review::{Review, Verb};
use super::facts::scale_notes::ScaleNotes;
use super::facts::sources::with_its_lister;
use super::facts::subresource::{self, Parent};
use super::facts::write::Write;
use super::finding::Finding;
use super::patch::fixups::Fixups;
use super::patch::{from_finding, notes, waiting_notes};
use super::reason::Verdict;
use super::rules::{
    chain, deletions, inventories, limit, moves, recreation, replicas, request, sharing, sources,
    too_large, trail, unlocks,
};
use crate::json::Json;
use crate::ownership::{Object, Place, Policy, Rule};
use crate::policy::{InScope, Mode, Selector};

/// What could not be found out about a write.
#[derive(Clone, Copy)]
struct Doubts<'a> {
    /// Why its objects cannot be read, if they cannot.
    unreadable: Option<&'a str>,
    /// Whether the policy matches depends on namespace labels that are not known.
    about_the_policy: bool,
    /// The same for some of its rules.
    about_the_rules: bool,
}

/// Nothing for a write that the policy does not judge.
pub(crate) fn judge<'p>(
    route: Route,
    policy: &'p Policy,
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Option<Ruling<'p>>> {
    let scope = context.scope_of(policy, review);
    if scope == InScope::No || (route == Route::Validate && review.changes_nothing()) {
        return Ok(None);
    }
    let actor = Actor::of(policy, review, context);
    let passes = always_passes(review, &actor, context);
    if passes && !matters_all_the_same(policy, review, &actor) {
        return Ok(None);
    }

    let parent = subresource::parent_of(review, context.looked_up)?;
    let of_parent = parent.sides().map(|sides| sides.map(Object::new));
    let [old, new] = match &of_parent {
        Some([old, new]) => [old, new],
        None => [&review.old, &review.new],
    };
    let notes = context.scale_notes_of(old).and_then(ScaleNotes::as_entries);
    let with_notes = notes.as_ref().map(|notes| old.with_entries(notes.root()));
    let old = with_notes.as_ref().unwrap_or(old);
    let listed = with_their_lister([old, new], context)?;
    let sides = listed.as_ref().map_or([old, new], <[_; 2]>::each_ref);
    let unreadable = why_unreadable(review, &parent);
    if unreadable.is_none() && !is_selected(policy, review, sides) {
        return Ok(None);
    }
    for side in sides {
        context.spend(side.metadata.raw().len() * policy.managers.len() / 64);
    }
    let (rules, are_rules_certain) = matching_rules(policy, review, context, sides);
    let mut write = Write::new(policy, &rules, review, context, actor, sides);
    write.let_go_to = moves::let_go_to(&write);
    asking::add_approvals(&mut write);

    let (finding, sources) = if passes {
        (of_a_write_that_passes(&write), Sources::default())
    } else {
        let doubts = Doubts {
            unreadable,
            about_the_policy: scope == InScope::Unknown,
            about_the_rules: !are_rules_certain,
        };
        decide(&write, doubts)?
    };
    let finding = deletions::guard(&write, finding)?;

    let ruling = match route {
        Route::Mutate => to_patch(&write, finding, sources, passes),
        Route::Validate => to_record(&write, finding, sources, passes)?,
    };
    Ok(Some(ruling))
}

/// For an object that only its source's inventory shows to be held.
fn with_their_lister<'a>(
    [old, new]: [&Object<'a>; 2],
    context: &Context<'a>,
) -> Needs<Option<[Object<'a>; 2]>> {
    let Some(old) = with_its_lister(old, context.looked_up)? else {
        return Ok(None);
    };
    let new = with_its_lister(new, context.looked_up)?.unwrap_or_else(|| new.clone());
    Ok(Some([old, new]))
}

/// The rules, and then each thing that can still change their verdict.
fn decide<'p>(write: &Write<'p, '_>, doubts: Doubts<'_>) -> Needs<(Finding<'p>, Sources<'p>)> {
    if too_large::past(write).is_none() {
        let finding = match doubts.unreadable {
            None => chain::apply(write),
            Some(cause) => chain::reserved_name(write)
                .unwrap_or_else(|| Finding::undecided(cause.to_owned(), write.policy)),
        };
        let (finding, sources) = sources::reconsider(write, finding)?;
        let finding = replicas::keep_for_an_autoscaler(write, finding)?;
        let finding = moves::hold_back(write, finding)?;
        let finding = recreation::refuse(write, finding)?;
        let finding = unless_in_doubt(write, finding, doubts);
        let finding = unlocks::let_through(write, finding)?;
        let finding = sharing::keep_others_values(write, finding)?;
        // Judging may have been abandoned along the way.
        if too_large::past(write).is_none() {
            return Ok((finding, sources));
        }
    }
    let finding = match too_large::past(write) {
        Some(finding @ Finding::TooLarge { .. }) => unlocks::let_through(write, finding)?,
        _ => Finding::nothing(),
    };
    Ok((finding, Sources::default()))
}

fn unless_in_doubt<'p>(
    write: &Write<'p, '_>,
    finding: Finding<'p>,
    doubts: Doubts<'_>,
) -> Finding<'p> {
    let rests_on_a_guess = (doubts.about_the_policy && finding.verdict() != Verdict::Allow)
        || (doubts.about_the_rules && !finding.conflicts().is_empty());
    if rests_on_a_guess && !matches!(finding, Finding::Undecided { .. }) {
        let cause = "the labels of its namespace are not known";
        return Finding::undecided(cause.to_owned(), write.policy);
    }
    finding
}

/// What follows from the finding for `/mutate`.
fn to_patch<'p>(
    write: &Write<'p, '_>,
    finding: Finding<'p>,
    sources: Sources<'p>,
    passes: bool,
) -> Ruling<'p> {
    let mut fixups = Fixups::default();
    let mut amendments = Vec::from_iter(recreation::note(write, &finding));
    if !passes {
        fixups = from_finding::fixups_for(write, &finding);
        amendments.extend(waiting_notes::put_aside(write, &mut fixups));
        waiting_notes::carry_over(write, &mut fixups);
        fixups
            .removed_items
            .extend(inventories::departed_items(write));
    }
    notes::tidy_a_secrets(write, &mut fixups);
    if write.context.is_spent() {
        fixups = Fixups::default();
    }
    Ruling {
        amendments,
        fixups,
        decision: Decision::about(write, finding, sources),
        ..Ruling::default()
    }
}

/// What follows from the finding for `/validate`.
fn to_record<'p>(
    write: &Write<'p, '_>,
    finding: Finding<'p>,
    sources: Sources<'p>,
    passes: bool,
) -> Needs<Ruling<'p>> {
    let finding = trail::by_a_person(write, finding);
    let mut ruling = Ruling::default();
    ruling.amendments.extend(moves::note(write, &finding)?);
    ruling
        .amendments
        .extend(inventories::notes(write, &finding)?);
    ruling.amendments.extend(limit::note(write, &finding)?);
    ruling.amendments.extend(recreation::end_of_note(write));
    if !passes && finding.verdict() == Verdict::Allow {
        ruling.amendments.extend(waiting_notes::end_of_wait(write));
        ruling.amendments.extend(request::ended_by_keeping(write));
    }
    if !passes && let Some(offer) = trail::offer(write) {
        ruling.trail = Decision::about(write, offer, Sources::default());
    }
    // A deletion may yet be refused for what goes with it.
    let may_be_refused = finding.verdict() != Verdict::Allow || write.is_a_deletion();
    if may_be_refused && write.policy.mode == Mode::Enforce && write.context.container.is_none() {
        ruling.asked = request::asked_by(write, &finding);
    }
    ruling.decision = Decision::about(write, finding, sources);
    Ok(ruling)
}

/// Rule 1, and the writes that carry nothing to hold.
fn always_passes(review: &Review<'_>, actor: &Actor<'_, '_>, context: &Context<'_>) -> bool {
    let empties_a_namespace = review.verb == Verb::Delete && context.is_namespace_terminating;
    carries_nothing(review, actor)
        || actor.role == Role::ControlPlane
        || actor.is_exempt
        || empties_a_namespace
        || finishes_deletion(review)
}

fn carries_nothing(review: &Review<'_>, actor: &Actor<'_, '_>) -> bool {
    match review.verb {
        Verb::Connect => true,
        _ if review.subresource.is_empty() => false,
        Verb::Update if review.is_scale() => actor.is_an_autoscaler(),
        Verb::Update => {
            !review.carries_content() && review.is_readable() && !review.changes_metadata()
        }
        // Evictions, bindings and tokens.
        Verb::Create | Verb::Delete => true,
    }
}

/// On a terminating object, a repeated DELETE or a write that removes a finalizer. A typed client
/// drops the fields that it does not know along the way, and refusing that would leave the object
/// for ever.
fn finishes_deletion(review: &Review<'_>) -> bool {
    if !review.old.is_terminating() {
        return false;
    }
    if review.verb == Verb::Delete {
        return true;
    }
    let finalizers = review.objects().get("metadata").get("finalizers");
    let left: HashSet<_> = finalizers.new.items().map(Json::raw).collect();
    let mut before = finalizers.old.items();
    before.any(|finalizer| !left.contains(finalizer.raw()))
}

/// A write that passes the rules may still have to be recorded, or destroy what is protected.
fn matters_all_the_same(policy: &Policy, review: &Review<'_>, actor: &Actor<'_, '_>) -> bool {
    let is_recorded =
        policy.records_all_by_people && actor.role == Role::Person && review.verb != Verb::Connect;
    let may_end_protection = actor.is_exempt && !policy.protected.is_empty();
    begins_a_deletion(review) || is_recorded || may_end_protection
}

fn begins_a_deletion(review: &Review<'_>) -> bool {
    (review.verb == Verb::Delete || review.is_eviction()) && !review.old.is_terminating()
}

fn of_a_write_that_passes<'p>(write: &Write<'p, '_>) -> Finding<'p> {
    if begins_a_deletion(write.review) && write.held().is_some() {
        Finding::Deleted { inside: 0 }
    } else {
        Finding::nothing()
    }
}

fn why_unreadable<'a>(review: &Review<'_>, parent: &'a Parent<'_>) -> Option<&'a str> {
    match parent {
        Parent::Unknown(cause) => Some(cause),
        _ if review.is_readable() => None,
        _ => Some("the review's objects are missing or malformed"),
    }
}

fn labels_of<'a>(sides: [&Object<'a>; 2]) -> impl Iterator<Item = Json<'a>> {
    let existing = sides.into_iter().filter(|side| side.exists());
    existing.map(|side| side.map(Place::Labels))
}

/// By the policy's `objectSelector`. An object that only an inventory shows may have any labels,
/// and a Helm release record does not have those of its objects.
fn is_selected(policy: &Policy, review: &Review<'_>, sides: [&Object<'_>; 2]) -> bool {
    (review.old.exists() && review.old.is_unread())
        || policy.scope.selects(labels_of(sides))
        || review.release_keeper(policy).is_some()
}

/// The field rules that may match the object, and whether all of them surely do.
fn matching_rules<'a>(
    policy: &'a Policy,
    review: &Review<'_>,
    context: &Context<'a>,
    sides: [&Object<'_>; 2],
) -> (Vec<&'a Rule>, bool) {
    // They say nothing about a deletion.
    if review.verb == Verb::Delete {
        return (Vec::new(), true);
    }
    let (mut rules, are_certain) = context.rules_of(policy, review);
    let label_bytes: usize = labels_of(sides).map(|labels| labels.raw().len()).sum();
    rules.retain(|rule| {
        let selector = rule.scope.object_selector.as_ref();
        context.spend(1 + selector.map_or(0, Selector::key_count) * label_bytes / 32);
        context.is_spent() || rule.scope.selects(labels_of(sides))
    });
    (rules, are_certain)
}
