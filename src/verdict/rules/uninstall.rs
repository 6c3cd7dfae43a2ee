//! A refused `helm uninstall` changes nothing.
//!
//! Helm marks its record, ignores a refusal of that, and deletes the objects one by one. So that
//! refusal leaves a note, and while it is there the same user deletes nothing of the release.

use crate::ownership::{Mark, Object, Policy, release};
use crate::policy::Mode;
use crate::verdict::answer::Answer;
use crate::verdict::decision::{Decision, Ruling};
use crate::verdict::facts::context::Context;
use crate::verdict::facts::control_plane;
use crate::verdict::facts::ledger::{Amendment, Note};
use crate::verdict::facts::lookup::Needs;
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::facts::uninstall::RefusedUninstall;
use crate::verdict::finding::Finding;
use crate::verdict::reason::Verdict;

static INSTANCE: Mark = Mark::label("app.kubernetes.io/instance");

fn notes_of<'l>(
    review: &'l Review<'_>,
    context: &Context<'l>,
) -> impl Iterator<Item = &'l RefusedUninstall> {
    let now = context.now;
    let notes = context.ledger.uninstalls.iter();
    notes.filter(move |note| note.by == review.user.name && !note.has_expired(now))
}

/// A hook does not name its release, though charts usually label it.
fn is_a_hook_of(note: &RefusedUninstall, hook: &Object<'_>) -> bool {
    match hook.mark(&INSTANCE) {
        Some(name) => note.release == format!("{}/{name}", hook.namespace),
        None => note.namespace() == hook.namespace,
    }
}

/// The refusal of a later step of an uninstall that was refused.
pub(crate) fn refuse_the_rest<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Option<Ruling<'p>>> {
    let release = release::of_object(&review.old);
    let is_a_step = match review.verb {
        Verb::Delete => release.is_some() && !review.old.is_terminating(),
        Verb::Create => release::is_a_pre_delete_hook(&review.new),
        Verb::Update | Verb::Connect => false,
    };
    let mut guarding = policies.iter().copied().filter(|policy| {
        policy.guards_deletions() && context.protection_mode(policy) == Mode::Enforce
    });
    if !is_a_step || control_plane::includes(&review.user) || guarding.clone().next().is_none() {
        return Ok(None);
    }
    context.catch_up_with_the_ledger()?;
    let note = notes_of(review, context).find(|note| match &release {
        Some(release) => note.release == *release,
        None => is_a_hook_of(note, &review.new),
    });
    let Some(note) = note else {
        return Ok(None);
    };
    let Some(policy) = guarding.find(|policy| policy.name == note.policy) else {
        return Ok(None);
    };
    let finding = Finding::UninstallRefused {
        release: note.release.clone(),
        request: note.request.clone(),
    };
    let mut ruling = Ruling {
        decision: Decision::new(policy, Mode::Enforce, finding),
        ..Ruling::default()
    };
    if note.needs_renewal(context.now) && !review.dry_run {
        let renewed = RefusedUninstall {
            at: context.now,
            ..note.clone()
        };
        ruling
            .amendments
            .push(Amendment::Add(Note::Uninstall(renewed)));
    }
    Ok(Some(ruling))
}

/// What the ledger is to say of uninstalls after `answer`.
pub(crate) fn note(
    answer: &Answer<'_>,
    review: &Review<'_>,
    context: &Context<'_>,
) -> Needs<Option<Amendment>> {
    if review.dry_run || review.verb == Verb::Delete {
        return Ok(None);
    }
    if !review.begins_an_uninstall() {
        return Ok(end_with_an_upgrade(review, context));
    }
    let Some(uninstall) = context.uninstall_in(review) else {
        return Ok(None);
    };
    let mut decisions = answer.decisions.iter();
    if let Some(refusal) = decisions.find(|decision| decision.enforces(Verdict::Deny)) {
        return Ok(Some(Amendment::Add(Note::Uninstall(RefusedUninstall {
            policy: refusal.policy.name.clone(),
            release: uninstall.release.clone(),
            by: review.user.name.to_string(),
            request: refusal.request.clone().unwrap_or_default(),
            at: context.now,
        }))));
    }
    context.catch_up_with_the_ledger()?;
    Ok(end_for(&uninstall.release, review, context))
}

/// An uninstall applies nothing.
fn end_with_an_upgrade(review: &Review<'_>, context: &Context<'_>) -> Option<Amendment> {
    if context.ledger.uninstalls.is_empty() {
        return None;
    }
    end_for(&release::of_object(&review.new)?, review, context)
}

fn end_for(release: &str, review: &Review<'_>, context: &Context<'_>) -> Option<Amendment> {
    let note = notes_of(review, context).find(|note| note.release == release)?;
    Some(Amendment::Remove(Note::Uninstall(note.clone())))
}
