//! Writes to Tenure's own resources. An Unlock's gets it a grant, and an exception's is checked
//! against what the policies delegate.

use serde_json::Value;

use super::policy_writes;
use crate::fields::patch::member_pointer;
use crate::fields::text::{printable, quoted};
use crate::ownership::{Exception, Place, Policy};
use crate::policy::{Glob, Mode, OPENED_BY, SecondPerson, UnlockSpec, Wish};
use crate::verdict::answer::{Answer, Route};
use crate::verdict::decision::Decision;
use crate::verdict::denial::{Cause, Denial};
use crate::verdict::facts::context::Context;
use crate::verdict::facts::grants::Grant;
use crate::verdict::facts::ledger::{Amendment, Note};
use crate::verdict::facts::permit::MAX_UNLOCK;
use crate::verdict::facts::request::{MAX_NAMED, RefusedWrite};
use crate::verdict::facts::review::{Review, Verb};
use crate::verdict::finding::Finding;
use crate::verdict::reason::Reason;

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
    let write = OwnWrite {
        policies,
        review,
        context,
    };
    Some(match (&*review.target.resource, route) {
        ("ownershippolicies", Route::Validate) => policy_writes::answer(policies, review, context),
        ("unlocks", Route::Mutate) => stamp(review, changes_spec),
        ("unlocks", Route::Validate) if review.verb == Verb::Delete => write.close_an_unlock(),
        ("unlocks", Route::Validate) if changes_spec => write.open_an_unlock(),
        ("ownershipexceptions", Route::Validate) if changes_spec => write.change_an_exception(),
        _ => Answer::default(),
    })
}

/// Names whoever last changed the spec, for `kubectl get unlocks`.
fn stamp<'p>(review: &Review<'_>, changes_spec: bool) -> Answer<'p> {
    let mut answer = Answer::default();
    let author = if changes_spec {
        Some(review.user.name.clone())
    } else {
        review.old.map(Place::Annotations).get(OPENED_BY).as_str()
    };
    let annotations = review.new.map(Place::Annotations);
    let is_right = annotations.get(OPENED_BY).as_str() == author;
    let Some(author) = author else {
        return answer;
    };
    if is_right || !review.new.metadata.is_object() {
        return answer;
    }
    if !annotations.is_object() {
        answer.patch.add("/metadata/annotations", "{}");
    }
    let pointer = member_pointer("/metadata/annotations", OPENED_BY);
    answer.patch.add(&pointer, &Value::from(author).to_string());
    answer
}

struct OwnWrite<'p, 'a> {
    policies: &'a [&'p Policy],
    review: &'a Review<'a>,
    context: &'a Context<'a>,
}

impl<'p> OwnWrite<'p, '_> {
    /// The policies that can match something in the write's namespace. An Unlock in Tenure's own is
    /// for cluster-scoped objects.
    fn concerned(&self) -> Vec<&'p Policy> {
        let namespace = &self.review.target.namespace;
        let mut policies = self.policies.to_vec();
        if namespace != self.context.own_namespace {
            policies.retain(|policy| self.context.may_match_namespace(policy, namespace));
        }
        policies
    }

    /// These refusals are no matter of any policy's mode.
    fn refuse(&self, reason: Reason, cause: &str) -> Answer<'p> {
        let policy = self.concerned().first().or(self.policies.first()).copied();
        let name = policy.map_or("none", |policy| &policy.name);
        let finding = match reason {
            Reason::UnlockRefused => Finding::UnlockRefused(cause.to_owned()),
            _ => Finding::ExceptionRefused(cause.to_owned()),
        };
        let decision = policy.and_then(|policy| Decision::new(policy, Mode::Enforce, finding));
        let message = format!("{}\n  policy: {name} [{reason}]", printable(cause));
        Answer {
            denial: Some(Denial::new(message, Cause::Verdict(reason))),
            decisions: Vec::from_iter(decision),
            ..Answer::default()
        }
    }

    fn change_an_exception(&self) -> Answer<'p> {
        let review = self.review;
        let is_deleted = review.verb == Verb::Delete;
        let exception = if is_deleted { &review.old } else { &review.new };
        let spec = exception.json.get("spec");
        let accepting = match self.policies_that_accept(spec.raw()) {
            Ok(accepting) => accepting,
            Err(_) if is_deleted => self.concerned().into_iter().take(1).collect(),
            Err(cause) => return self.refuse(Reason::ExceptionRefused, &cause),
        };
        let finding = Finding::ExceptionChanged(spec.get("reason").text().into());
        Answer {
            decisions: recorded_by(accepting, &finding),
            ..Answer::default()
        }
    }

    fn policies_that_accept(&self, spec: &str) -> Result<Vec<&'p Policy>, String> {
        let target = &self.review.target;
        let spec = serde_json::from_str(spec).unwrap_or_default();
        let exception = Exception::new(&target.namespace, &target.name, spec)
            .map_err(|problem| problem.to_string())?;
        let accepting = exception.accepted_by(&self.concerned())?;
        let exceptions = self.context.exceptions;
        exceptions.check_room(&target.namespace, &target.name)?;
        Ok(accepting)
    }

    fn open_an_unlock(&self) -> Answer<'p> {
        if let Err(cause) = self.check_the_author() {
            let mut answer = self.refuse(Reason::UnlockRefused, &cause);
            if let Some(denial) = &mut answer.denial {
                denial.causes.push(Cause::NotBreakGlass);
            }
            return answer;
        }
        let grant = match self.grant() {
            Ok(grant) => grant,
            Err(cause) => return self.refuse(Reason::UnlockRefused, &cause),
        };
        let mut answer = Answer::default();
        for policy in self.policies {
            if policy.mode == Mode::Enforce
                && self.context.may_match_namespace(policy, &grant.namespace)
                && !grant.is_honoured_by(policy)
            {
                answer.warnings.push(format!(
                    "policy {} does not honour this Unlock, since you are not among its \
                     breakGlass subjects",
                    policy.name
                ));
            }
        }
        answer.warnings.extend(self.if_only_for_others(&grant));
        let finding = if grant.is_open(self.context.now) {
            Finding::UnlockOpened(grant.unlock())
        } else {
            Finding::UnlockClosed(grant.unlock())
        };
        answer.decisions = recorded_by(self.honouring(&grant), &finding);
        if self.review.dry_run {
            return answer;
        }
        let Context { ledger, now, .. } = *self.context;
        if let Some(id) = &grant.spec.request
            && let Some(request) = ledger.requests.get(id)
        {
            let approved = Note::Request(request.approved_at(now));
            answer.amendments.push(Amendment::Add(approved));
        }
        answer.amendments.push(Amendment::Add(Note::Grant(grant)));
        answer
    }

    fn if_only_for_others(&self, Grant { spec, .. }: &Grant) -> Option<String> {
        if spec.request.is_some() || spec.subjects.is_some() {
            return None;
        }
        self.concerned().into_iter().find_map(|policy| {
            let writes = match policy.second_person {
                SecondPerson::Always => "writes",
                SecondPerson::ForDeletions if spec.deletions => "deletions",
                _ => return None,
            };
            let name = &policy.name;
            Some(format!("under the secondPerson of policy {name}, this Unlock does nothing for your own {writes}"))
        })
    }

    /// Anyone whom RBAC lets delete an Unlock may, since that only brings the guard back.
    fn close_an_unlock(&self) -> Answer<'p> {
        let unlock = &self.review.old;
        let uid = unlock.uid();
        let spec = serde_json::from_str::<UnlockSpec>(unlock.json.get("spec").raw()).ok();
        let mut answer = Answer::default();
        for grant in self.context.ledger.grants.all() {
            if grant.uid != uid {
                continue;
            }
            if Some(&grant.spec) == spec.as_ref() && grant.is_open(self.context.now) {
                let finding = Finding::UnlockClosed(grant.unlock());
                answer.decisions = recorded_by(self.honouring(grant), &finding);
            }
            if !self.review.dry_run {
                let note = Note::Grant(grant.clone());
                answer.amendments.push(Amendment::Remove(note));
            }
        }
        answer
    }

    /// The policies that honour the grant and can match its namespace, or else one that honours it.
    fn honouring(&self, grant: &Grant) -> Vec<&'p Policy> {
        let mut policies = self.concerned();
        policies.retain(|policy| grant.is_honoured_by(policy));
        if policies.is_empty() {
            let mut others = self.policies.iter();
            policies.extend(others.find(|policy| grant.is_honoured_by(policy)));
        }
        policies
    }

    fn grant(&self) -> Result<Grant, String> {
        let Review { user, target, .. } = self.review;
        let now = self.context.now;
        let spec = self.checked_spec()?;
        let uid = self.review.new.uid();
        let grants = self.context.ledger.grants.all();
        let earlier = grants.filter(|grant| grant.uid == uid && grant.is_open(now));
        let groups = user.groups.iter().filter(|group| {
            let mut policies = self.policies.iter();
            policies.any(|policy| Glob::any(&policy.break_glass.groups, group))
        });
        let writes = self.approved_writes(&spec)?;
        let objects = writes.iter().map(|write| write.object.clone());
        Ok(Grant {
            keys: writes.iter().flat_map(|write| write.keys.clone()).collect(),
            objects: objects.take(MAX_NAMED).collect(),
            namespace: target.namespace.to_string(),
            name: target.name.to_string(),
            user: user.name.to_string(),
            groups: groups.map(ToString::to_string).collect(),
            since: earlier.map(|grant| grant.since).min().unwrap_or(now),
            uid: uid.into(),
            spec,
        })
    }

    /// What an approval's request has by now. A later refusal with the same id is not approved.
    fn approved_writes(&self, spec: &UnlockSpec) -> Result<Vec<&RefusedWrite>, String> {
        let Some(id) = &spec.request else {
            return Ok(Vec::new());
        };
        let now = self.context.now;
        let request = self.context.ledger.requests.get(id);
        let Some(request) = request.filter(|request| !request.has_expired(now)) else {
            // The id of an edit says all by itself.
            if spec.is_for_deletions() && spec.until.0 > now {
                return Err(format!(
                    "spec.request: no deletion {id} is waiting; have it tried again"
                ));
            }
            return Ok(Vec::new());
        };
        let user = &self.review.user;
        let may_break_glass = self
            .policies
            .iter()
            .any(|policy| policy.break_glass.include(user));
        for write in request.to_approve() {
            if write.takes_a_second_person && write.user == user.name {
                return Err("this request is your own, and the policy's secondPerson wants someone else to approve it".to_owned());
            }
            if write.is_destructive && !may_break_glass {
                return Err(
                    "only a breakGlass subject may approve the end of a protection".to_owned(),
                );
            }
        }
        Ok(request.to_approve().collect())
    }

    fn check_the_author(&self) -> Result<(), String> {
        let user = &self.review.user;
        let mut policies = self.policies.iter();
        if policies.any(|policy| policy.break_glass.include(user)) {
            return Ok(());
        }
        let mut concerned = self.concerned().into_iter();
        let is_delegated = concerned.any(|policy| policy.honours_an_unlock_by(user, false));
        let spec = self.review.new.json.get("spec");
        let is_for_deletions = spec.get("deletions").is_true()
            || Wish::of(&spec.get("request").text()) == Some(Wish::Deletion);
        let what = match (is_delegated, is_for_deletions) {
            (true, false) => return Ok(()),
            (true, true) => "an Unlock for deletions",
            (false, _) => "an Unlock",
        };
        Err(format!(
            "{} is no policy's breakGlass subject, and only those may open or change {what}",
            quoted(&user.name)
        ))
    }

    fn checked_spec(&self) -> Result<UnlockSpec, String> {
        let text = self.review.new.json.get("spec").raw();
        if text.len() > MAX_SPEC_BYTES {
            return Err(format!("spec: is larger than {} KiB", MAX_SPEC_BYTES >> 10));
        }
        let spec: UnlockSpec =
            serde_json::from_str(text).map_err(|error| format!("spec: {error}"))?;
        spec.check().map_err(|problem| problem.to_string())?;
        if spec.until.0.duration_since(self.context.now) > MAX_UNLOCK {
            let cause =
                "spec.until: is more than 24 hours ahead; renew the Unlock if it takes longer";
            return Err(cause.to_owned());
        }
        if spec.reason.trim().is_empty() {
            return Err("spec.reason: is empty; say why, for the audit log".to_owned());
        }
        Ok(spec)
    }
}

fn recorded_by<'p>(policies: Vec<&'p Policy>, finding: &Finding<'p>) -> Vec<Decision<'p>> {
    policies
        .into_iter()
        .filter_map(|policy| Decision::new(policy, policy.mode, finding.clone()))
        .collect()
}
