//! Writes to Tenure's own resources. An Unlock's gets it a grant, and an exception's is checked against what the
//! policies delegate.

use serde_json::Value;

use super::policy_writes;
use crate::fields::patch::member_pointer;
use crate::fields::text::{printable, quoted};
use crate::ownership::{Exception, Place, Policy};
use crate::policy::{Glob, Mode, OPENED_BY, UnlockSpec};
use crate::verdict::answer::{Answer, Route};
use crate::verdict::decision::Decision;
use crate::verdict::facts::context::Context;
use crate::verdict::facts::grants::MAX_UNLOCK;
use crate::verdict::facts::ledger::{Amendment, Grant, Note};
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::finding::{ActiveUnlock, Finding};

/// Its grant has to fit on a page of the ledger.
const MAX_SPEC_BYTES: usize = 64 << 10;

/// Nothing for a write to any other resource.
pub(crate) fn answer<'p>(
    route: Route,
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Option<Answer<'p>> {
    if review.target.group != "tenure.dev" {
        return None;
    }
    let changes_spec = review.subresource.is_empty() && review.objects().get("spec").differs();
    Some(match (&*review.target.resource, route) {
        ("ownershippolicies", Route::Validate) => policy_writes::answer(policies, review, context),
        ("unlocks", Route::Mutate) => stamp(review, changes_spec),
        ("unlocks", Route::Validate) if review.verb == Verb::Delete => {
            close(policies, review, context)
        }
        ("unlocks", Route::Validate) if changes_spec => open(policies, review, context),
        ("ownershipexceptions", Route::Validate) if changes_spec => {
            change_exception(policies, review, context)
        }
        _ => Answer::default(),
    })
}

/// Names whoever last changed the spec, for `kubectl get unlocks`.
fn stamp<'p>(review: &Review<'_>, changes_spec: bool) -> Answer<'p> {
    let mut answer = Answer::default();
    let [before, written] =
        [&review.old, &review.new].map(|side| side.map(Place::Annotations).get(OPENED_BY).as_str());
    let author = if changes_spec {
        Some(review.user.name.clone())
    } else {
        before
    };
    if let Some(author) =
        author.filter(|author| Some(author) != written.as_ref() && review.new.metadata.is_object())
    {
        if !review.new.map(Place::Annotations).is_object() {
            answer.patch.add("/metadata/annotations", "{}");
        }
        answer.patch.add(
            &member_pointer("/metadata/annotations", OPENED_BY),
            &Value::from(author).to_string(),
        );
    }
    answer
}

/// An Unlock in Tenure's own namespace is for cluster-scoped objects.
fn for_namespace<'p>(
    policies: &[&'p Policy],
    namespace: &str,
    context: &Context<'_>,
) -> Vec<&'p Policy> {
    let is_own = namespace == context.own_namespace;
    policies
        .iter()
        .copied()
        .filter(|policy| is_own || context.may_match_namespace(policy, namespace))
        .collect()
}

/// These refusals are no matter of any policy's mode.
fn refuse<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
    cause: &str,
    finding: fn(String) -> Finding<'p>,
) -> Answer<'p> {
    let policy = for_namespace(policies, &review.target.namespace, context)
        .into_iter()
        .chain(policies.iter().copied())
        .next();
    let finding = finding(cause.to_owned());
    let reason = finding
        .outcome()
        .map(|(_, reason)| reason.to_string())
        .unwrap_or_default();
    Answer {
        denial: Some(format!(
            "{}\n  policy: {} [{reason}]",
            printable(cause),
            policy.map_or("none", |policy| &policy.name)
        )),
        decisions: Vec::from_iter(
            policy.and_then(|policy| Decision::new(policy, Mode::Enforce, finding)),
        ),
        ..Answer::default()
    }
}

fn change_exception<'p>(
    policies: &[&'p Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Answer<'p> {
    let (namespace, name) = (&review.target.namespace, &review.target.name);
    let spec = if review.verb == Verb::Delete {
        &review.old
    } else {
        &review.new
    }
    .json
    .get("spec");
    let concerned = for_namespace(policies, namespace, context);
    let exception = Exception::new(
        namespace,
        name,
        serde_json::from_str(spec.raw()).unwrap_or_default(),
    );
    let accepting = exception
        .map_err(|problem| problem.to_string())
        .and_then(|exception| exception.accepted_by(&concerned));
    let accepting = match accepting.and_then(|accepting| {
        context
            .exceptions
            .check_room(namespace, name)
            .map(|()| accepting)
    }) {
        Ok(accepting) => accepting,
        Err(_) if review.verb == Verb::Delete => concerned.into_iter().take(1).collect(),
        Err(cause) => return refuse(policies, review, context, &cause, Finding::ExceptionRefused),
    };
    let record = |policy: &'p Policy| {
        Decision::new(
            policy,
            policy.mode,
            Finding::ExceptionChanged(spec.get("reason").text().into()),
        )
    };
    Answer {
        decisions: accepting.into_iter().filter_map(record).collect(),
        ..Answer::default()
    }
}

/// One record for each policy that honours the grant and can match its namespace, or else for one that honours it.
fn records<'p>(
    policies: &[&'p Policy],
    grant: &Grant,
    finding: fn(ActiveUnlock) -> Finding<'p>,
    context: &Context<'_>,
) -> Vec<Decision<'p>> {
    let honouring: Vec<_> = policies
        .iter()
        .copied()
        .filter(|policy| grant.is_honoured_by(policy))
        .collect();
    let mut concerned = for_namespace(&honouring, &grant.namespace, context);
    if concerned.is_empty() {
        concerned.extend(honouring.first());
    }
    concerned
        .into_iter()
        .filter_map(|policy| Decision::new(policy, policy.mode, finding(grant.unlock())))
        .collect()
}

fn grant(
    policies: &[&Policy],
    review: &Review<'_>,
    context: &Context<'_>,
) -> Result<Grant, String> {
    let (user, target, uid) = (&review.user, &review.target, review.new.uid());
    let is_delegated = for_namespace(policies, &target.namespace, context)
        .iter()
        .any(|policy| policy.honours_an_unlock_by(user, false));
    let is_for_deletions = review.new.json.get("spec").get("deletions").is_true();
    if !policies
        .iter()
        .any(|policy| policy.break_glass.include(user))
        && (!is_delegated || is_for_deletions)
    {
        let what = if is_delegated {
            "an Unlock for deletions"
        } else {
            "an Unlock"
        };
        return Err(format!(
            "{} is no policy's breakGlass subject, and only those may open or change {what}",
            quoted(&user.name)
        ));
    }
    let spec = review.new.json.get("spec").raw();
    if spec.len() > MAX_SPEC_BYTES {
        return Err(format!("spec: is larger than {} KiB", MAX_SPEC_BYTES >> 10));
    }
    let spec: UnlockSpec = serde_json::from_str(spec).map_err(|error| format!("spec: {error}"))?;
    spec.reach().map_err(|problem| problem.to_string())?;
    if spec.until.0.duration_since(context.now) > MAX_UNLOCK {
        return Err(
            "spec.until: is more than 24 hours ahead; renew the Unlock if it takes longer"
                .to_owned(),
        );
    }
    if spec.reason.trim().is_empty() {
        return Err("spec.reason: is empty; say why, for the audit log".to_owned());
    }
    let counts = |group: &&std::borrow::Cow<'_, str>| {
        policies
            .iter()
            .any(|policy| Glob::any(&policy.break_glass.groups, group))
    };
    let earlier = context
        .ledger
        .grants()
        .filter(|grant| grant.uid == uid && grant.is_open(context.now));
    Ok(Grant {
        namespace: target.namespace.to_string(),
        name: target.name.to_string(),
        user: user.name.to_string(),
        groups: user
            .groups
            .iter()
            .filter(counts)
            .map(ToString::to_string)
            .collect(),
        since: earlier
            .map(|grant| grant.since)
            .min()
            .unwrap_or(context.now),
        uid: uid.into(),
        spec,
    })
}

fn open<'p>(policies: &[&'p Policy], review: &Review<'_>, context: &Context<'_>) -> Answer<'p> {
    let grant = match grant(policies, review, context) {
        Ok(grant) => grant,
        Err(cause) => return refuse(policies, review, context, &cause, Finding::UnlockRefused),
    };
    let ignoring = policies.iter().filter(|policy| {
        policy.mode == Mode::Enforce
            && context.may_match_namespace(policy, &grant.namespace)
            && !grant.is_honoured_by(policy)
    });
    let warning = |policy: &&Policy| {
        format!(
            "policy {} does not honour this Unlock, since you are not among its breakGlass subjects",
            policy.name
        )
    };
    let finding = if grant.is_open(context.now) {
        Finding::UnlockOpened
    } else {
        Finding::UnlockClosed
    };
    Answer {
        warnings: ignoring.map(warning).collect(),
        decisions: records(policies, &grant, finding, context),
        amendments: (!review.dry_run)
            .then_some(Amendment::Add(Note::Grant(grant)))
            .into_iter()
            .collect(),
        ..Answer::default()
    }
}

/// Anyone whom RBAC lets delete an Unlock may, since that only brings the guard back.
fn close<'p>(policies: &[&'p Policy], review: &Review<'_>, context: &Context<'_>) -> Answer<'p> {
    let uid = review.old.uid();
    let grants: Vec<_> = context
        .ledger
        .grants()
        .filter(|grant| grant.uid == uid)
        .collect();
    let spec = serde_json::from_str::<UnlockSpec>(review.old.json.get("spec").raw()).ok();
    let current = grants
        .iter()
        .find(|grant| Some(&grant.spec) == spec.as_ref() && grant.is_open(context.now));
    let decisions = current
        .map(|grant| records(policies, grant, Finding::UnlockClosed, context))
        .unwrap_or_default();
    let ended = grants
        .into_iter()
        .filter(|_| !review.dry_run)
        .cloned()
        .map(Note::Grant)
        .map(Amendment::Remove);
    Answer {
        decisions,
        amendments: ended.collect(),
        ..Answer::default()
    }
}
