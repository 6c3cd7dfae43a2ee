//! One policy's verdict on one write, from top to bottom: the facts, the rules, the exceptions, and what to note.

use std::collections::HashSet;

use super::decision::{Decision, Ruling, Sources};
use super::facts::actor::{Actor, Role};
use super::facts::context::Context;
use super::facts::lookup::Needs;
use super::facts::review::{Review, Verb};
use super::facts::subresource::{self, Parent};
use super::facts::write::Write;
use super::finding::Finding;
use super::patch::digests;
use super::reason::Verdict;
use super::rules::{
    chain as rules, deletions, limit, moves, recreation, sharing, sources, too_large, trail,
    unlocks,
};
use crate::json::Json;
use crate::ownership::{Object, Place, Policy};
use crate::policy::{InScope, Selector};

/// Nothing for a write that the policy does not judge.
pub(crate) fn judge<'p>(
    policy: &'p Policy,
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Option<Ruling<'p>>> {
    let scope = context.scope_of(policy, review);
    if scope == InScope::No {
        return Ok(None);
    }
    let actor = Actor::of(policy, review, context);
    let passes = always_passes(review, &actor, context);
    let deletes =
        (review.verb == Verb::Delete || review.is_eviction()) && !review.old.is_terminating();
    let is_recorded =
        policy.records_all_by_people && actor.role == Role::Person && review.verb != Verb::Connect;
    let may_end_protection = actor.is_exempt && !policy.protected.is_empty();
    if passes && !(deletes || is_recorded || may_end_protection) {
        return Ok(None);
    }

    // The facts.
    let parent = subresource::parent_of(review, context.looked_up)?;
    let of_parent = parent.sides().map(|sides| sides.map(Object::new));
    let sides = of_parent
        .as_ref()
        .map_or([&review.old, &review.new], <[_; 2]>::each_ref);
    let unreadable = match &parent {
        Parent::Unknown(cause) => Some(cause.as_str()),
        _ => (!review.is_readable()).then_some("the review's objects are missing or malformed"),
    };
    let labels = sides
        .into_iter()
        .filter(|side| side.exists())
        .map(|side| side.map(Place::Labels));
    let has_known_labels = unreadable.is_none() && review.old.listed_by.is_none();
    if has_known_labels
        && !policy.scope.selects(labels.clone())
        && review.release_keeper(policy).is_none()
    {
        return Ok(None);
    }
    context.spend(
        sides
            .iter()
            .map(|side| side.metadata.raw().len() * policy.managers.len() / 64)
            .sum(),
    );
    // Field rules say nothing about a deletion.
    let (mut rules, rules_are_certain) = if review.verb == Verb::Delete {
        (Vec::new(), true)
    } else {
        context.rules_of(policy, review)
    };
    let label_bytes: usize = labels.clone().map(|labels| labels.raw().len()).sum();
    rules.retain(|rule| {
        let keys = rule
            .scope
            .object_selector
            .as_ref()
            .map_or(0, Selector::key_count);
        context.spend(1 + keys * label_bytes / 32);
        context.is_spent() || rule.scope.selects(labels.clone())
    });
    let write = Write::new((policy, &rules), review, context, actor, sides);
    let write = Write {
        let_go_to: moves::let_go_to(&write),
        ..write
    };

    // The rules.
    let finding = match unreadable {
        _ if passes && deletes && write.held().is_some() => Finding::Deleted { inside: 0 },
        _ if passes || too_large::past(&write).is_some() => Finding::nothing(),
        Some(cause) => rules::reserved_name(&write).unwrap_or_else(|| write.undecided(cause)),
        None => rules::apply(&write),
    };
    let is_doubtful = |finding: &Finding<'_>| {
        (scope == InScope::Unknown && finding.verdict() != Verdict::Allow)
            || (!rules_are_certain && !finding.conflicts().is_empty())
    };

    // The exceptions.
    let (finding, sources) = if passes {
        (finding, Sources::default())
    } else {
        with_exceptions(&write, finding, is_doubtful)?
    };
    let finding = deletions::guard(&write, finding)?;
    let finding = trail::by_a_person(&write, finding);

    // What is to be noted and recorded. The answer applies the mode.
    let notes = [
        moves::note(&write, &finding)?,
        limit::note(&write, &finding),
        recreation::end_of_note(&write),
    ];
    let sources = if finding.unlock().is_some() {
        Sources::default()
    } else {
        sources
    };
    let mut fixups = finding
        .fields()
        .map(|fields| fields.fixups.clone())
        .unwrap_or_default();
    digests::tidy_a_secrets(&write, &mut fixups);
    Ok(Some(Ruling {
        amendments: notes.into_iter().flatten().collect(),
        when_deferred: recreation::note(&write, &finding),
        fixups,
        trail: if passes {
            None
        } else {
            trail::offer(&write).and_then(|offer| write.decision(offer))
        },
        decision: write.decision(finding).map(|decision| Decision {
            sources,
            ..decision
        }),
    }))
}

/// Each step turns one finding into another.
fn with_exceptions<'p>(
    write: &Write<'p, '_>,
    finding: Finding<'p>,
    is_doubtful: impl Fn(&Finding<'_>) -> bool,
) -> Needs<(Finding<'p>, Sources<'p>)> {
    let unjudged = |finding| Ok((unlocks::let_in(write, finding)?, Sources::default()));
    if let Some(finding) = too_large::past(write) {
        return unjudged(finding);
    }
    let (finding, sources) = sources::reconsider(write, finding)?;
    let finding = moves::hold_back(write, finding)?;
    let finding = recreation::refuse(write, finding)?;
    let is_undecided = is_doubtful(&finding) && !matches!(finding, Finding::Undecided { .. });
    let finding = if is_undecided {
        write.undecided("the labels of its namespace are not known")
    } else {
        finding
    };
    let finding = unlocks::apply(write, finding)?;
    let finding = sharing::apply(write, finding);
    too_large::past(write).map_or(Ok((finding, sources)), unjudged)
}

/// Rule 1, and the writes that carry nothing to hold.
fn always_passes(review: &Review<'_>, actor: &Actor<'_, '_>, context: &Context<'_>) -> bool {
    let carries_nothing = match review.verb {
        Verb::Connect => true,
        _ if review.subresource.is_empty() => false,
        Verb::Update if review.is_scale() => actor.is_an_autoscaler(),
        Verb::Update => {
            !review.carries_content() && review.is_readable() && !review.changes_metadata()
        }
        // Evictions, bindings and tokens.
        Verb::Create | Verb::Delete => true,
    };
    let empties_a_namespace = review.verb == Verb::Delete && context.is_namespace_terminating;
    carries_nothing
        || actor.role == Role::ControlPlane
        || actor.is_exempt
        || empties_a_namespace
        || finishes_deletion(review)
}

/// On a terminating object, a repeated DELETE or a write that removes a finalizer. A typed client drops
/// the fields that it does not know along the way, and refusing that would leave the object for ever.
fn finishes_deletion(review: &Review<'_>) -> bool {
    if !review.old.is_terminating() {
        return false;
    }
    let finalizers = review.objects().get("metadata").get("finalizers");
    let left: HashSet<_> = finalizers.new.items().map(Json::raw).collect();
    review.verb == Verb::Delete
        || finalizers
            .old
            .items()
            .any(|finalizer| !left.contains(finalizer.raw()))
}
