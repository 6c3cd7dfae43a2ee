//! `deletions.limit`: how many of its own objects a holder may delete in ten minutes. It counts only
//! what is lost.

use std::collections::HashSet;

use crate::json::Json;
use crate::ownership::disposable::{generated_stem, is_stamped};
use crate::ownership::{Basis, Claim, Claims, Identity, Object, Policy, Teardown, Tool, inventory};
use crate::policy::InScope;
use crate::verdict::facts::context::Context;
use crate::verdict::facts::ledger::{Amendment, Note};
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::facts::tally::{Count, Tally, id_of};
use crate::verdict::facts::write::Write;
use crate::verdict::facts::{listed, sources};
use crate::verdict::finding::Finding;

/// Hooks, Jobs, what is stamped into namespaces and most of an operator's children come and go all day.
/// And what goes with another object was counted with that one.
pub(super) fn is_a_loss(
    policy: &Policy,
    object: &Object<'_>,
    held: &Claim<'_>,
    context: &Context<'_>,
) -> bool {
    let clearances = &context.ledger.clearances;
    let is_meant_to_go = object.is_a_hook()
        || object.is("batch", "Job")
        || object.is_marked_deletable()
        || context.is_namespace_deletable
        || (context.container.is_some() && is_stamped(object, held.holder.manager));
    !is_meant_to_go
        && held.guards_against_deletion(object)
        && clearances
            .for_object(object, &policy.name, context.now)
            .is_empty()
}

/// Whose limit a holder's deletion counts against. Nothing on an object names a Pulumi stack or a
/// Terraform state, so those are told apart by the user that runs them.
pub(super) fn account_of(held: &Claim<'_>, review: &Review<'_>) -> String {
    match held.basis {
        Basis::Entry => format!("{} as {}", held.holder, review.user.name),
        _ => held.holder.to_string(),
    }
}

/// A deletion that counts against its holder's limit.
struct Counted<'w, 'p> {
    held: &'w Claim<'p>,
    limit: usize,
    /// The holder's source, if that shows what it is about to delete.
    source: Json<'w>,
}

fn counted<'w, 'p>(write: &'w Write<'p, '_>) -> Needs<Option<Counted<'w, 'p>>> {
    let Write { old, context, .. } = *write;
    let (Some(limit), Some(held)) = (write.policy.deletion_limit, write.own_claim()) else {
        return Ok(None);
    };
    let may_count = write.review.verb == Verb::Delete
        && context.container.is_none()
        && !write.actor.is_exempt
        && is_a_loss(write.policy, old, held, context);
    if !may_count {
        return Ok(None);
    }
    let tool = held.holder.manager.tool;
    let mut source = Json::ABSENT;
    if tool.shows_its_prunes {
        source = sources::of_claim(held, context)?.unwrap_or(Json::ABSENT);
    }
    if is_confirmed(tool, old, source) || is_replaced(write, held, source)? {
        return Ok(None);
    }
    Ok(Some(Counted {
        held,
        limit,
        source,
    }))
}

/// The tool deletes such an object only once a person has said yes to it.
fn is_confirmed(tool: &Tool, object: &Object<'_>, source: Json<'_>) -> bool {
    match teardown_of(source) {
        Some(teardown) => teardown.asks_about(object, source),
        None => tool.asks_before_pruning(object, source),
    }
}

fn is_kept(tool: &Tool, object: &Object<'_>, source: Json<'_>) -> bool {
    match teardown_of(source) {
        Some(teardown) => teardown.keeps(object, source),
        None => tool.keeps(object, source),
    }
}

/// Nothing unless the source is being deleted.
fn teardown_of(source: Json<'_>) -> Option<&'static Teardown> {
    let source = Object::new(source);
    let (_, kind) = Tool::behind(source.group(), &source.kind)?;
    source.is_terminating().then_some(&kind.teardown)
}

/// What stays the same when kustomize gives an object a new name.
fn lineage(identity: &Identity) -> Option<[&str; 3]> {
    let stem = generated_stem(&identity.kind, &identity.name)?;
    Some([&identity.kind, &identity.namespace, stem])
}

/// A generated ConfigMap or Secret counts only if Tenure can see that no other takes its place.
fn is_replaced(write: &Write<'_, '_>, held: &Claim<'_>, source: Json<'_>) -> Needs<bool> {
    let identity = write.old.identity();
    let Some(own) = lineage(&identity) else {
        return Ok(false);
    };
    // Argo CD prunes before it applies.
    if held.holder.manager.tool.shows_its_prunes {
        let Some(plan) = inventory::plan_with(source, &identity) else {
            return Ok(true);
        };
        return Ok(plan.staying.iter().any(|other| lineage(other) == Some(own)));
    }
    let Ok(found) = listed::beside(&identity, write.context)? else {
        return Ok(false);
    };
    let mut others = found.objects().map(|(_, object)| object);
    Ok(found.unlisted_kind().is_some()
        || others.any(|other| {
            other.name != identity.name
                && lineage(&other.identity()) == Some(own)
                && Claims::on(&other, write.policy).include(&held.holder)
        }))
}

fn count_of<'l>(write: &Write<'_, 'l>, held: &Claim<'_>) -> &'l Count {
    write
        .context
        .ledger
        .count(&write.policy.name, &account_of(held, write.review))
}

/// The refusal, if this deletion is past the limit.
pub(crate) fn refusal<'p>(write: &Write<'p, '_>) -> Needs<Option<Finding<'p>>> {
    let Some(counted) = counted(write)? else {
        return Ok(None);
    };
    let context = write.context;
    let limit = counted.limit;
    let planned = planned_losses(write, &counted)?;
    if planned.is_some_and(|planned| planned > limit) {
        return Ok(Some(Finding::TooManyDeletions { limit, planned }));
    }

    // The API server may ask twice about one deletion, which must not then count against itself.
    let count = count_of(write, counted.held);
    let id = id_of(&write.old.key());
    if count.deleted_with(&id, context.now).is_some() {
        return Ok(None);
    }
    let mut used = count.deleted(context.now) + context.deleted_along;

    // Refused tries count, so that a holder stays refused while it goes on trying. But a source
    // that shows a plan within the limit, or has wanted the object again, has got over the commit
    // that it was refused for.
    let mut is_held_back = false;
    if planned.is_none() && !inventory::was_wanted(counted.source, &write.old.identity()) {
        used += count.refused(context.now);
        is_held_back = count.holds_back(&id, context.now);
    }
    Ok(
        (is_held_back || used >= limit).then_some(Finding::TooManyDeletions {
            limit,
            planned: None,
        }),
    )
}

/// How many objects would be lost of those that the holder's source is about to delete. They are
/// read only if there are enough of them to matter.
fn planned_losses(write: &Write<'_, '_>, counted: &Counted<'_, '_>) -> Needs<Option<usize>> {
    let Counted { held, source, .. } = *counted;
    let Some(plan) = inventory::plan_with(source, &write.old.identity()) else {
        return Ok(None);
    };
    let replaced: HashSet<_> = plan.staying.iter().filter_map(lineage).collect();
    let mut going: Vec<_> = plan.going.iter().collect();
    going.retain(|identity| lineage(identity).is_none_or(|own| !replaced.contains(&own)));
    if going.len() <= counted.limit {
        return Ok(Some(going.len()));
    }
    let Ok(found) = listed::read(&going, false, write.context)? else {
        return Ok(Some(going.len()));
    };
    let tool = held.holder.manager.tool;
    let lost = found.iter().filter(|listed| {
        write.policy.scope.covers(&listed.target, &[]) != InScope::No
            && is_a_loss(write.policy, &listed.object, held, write.context)
            && !is_kept(tool, &listed.object, source)
            && !is_confirmed(tool, &listed.object, source)
    });
    Ok(Some(lost.count()))
}

/// In every mode, so that `Warn` and `Audit` can say what would have been refused.
pub(crate) fn note(write: &Write<'_, '_>, finding: &Finding<'_>) -> Needs<Option<Amendment>> {
    let goes_through = match finding {
        Finding::TooManyDeletions { .. } => false,
        Finding::Deleted { .. } => true,
        _ => return Ok(None),
    };
    if write.review.dry_run || write.old.is_terminating() || write.context.is_namespace_terminating
    {
        return Ok(None);
    }
    let Some(Counted { held, .. }) = counted(write)? else {
        return Ok(None);
    };
    let now = write.context.now;
    let id = id_of(&write.old.key());
    let tally = Tally::new(&write.policy.name, account_of(held, write.review));
    let tally = if goes_through {
        tally.with_deletion(id, 1, now)
    } else if count_of(write, held).would_note_a_refusal(&id, now) {
        tally.with_refusal(id, now)
    } else {
        return Ok(None);
    };
    Ok(Some(Amendment::Add(Note::Tally(tally))))
}
