//! Tenure's part in a write: `/mutate`, its patch, and then `/validate`.

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::id_of;
use super::stored::{Requester, SimulatedWrite, StoredObject};
use crate::fields::patch::Patch;
use crate::json::Document;
use crate::ownership::{Holder, Policy};
use crate::policy::Mode;
use crate::records::Record;
use crate::verdict::message;
use crate::verdict::{
    Amendment, Answer, Conflict, Context, Decision, Finding, Lookup, Needs, Reason, Review, Route,
    Verdict,
};

/// Why there is no result yet.
pub(crate) enum Stop {
    Needs(Vec<Lookup>),
    Failed(anyhow::Error),
}

impl From<Vec<Lookup>> for Stop {
    fn from(lookups: Vec<Lookup>) -> Self {
        Self::Needs(lookups)
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) type Simulated<T> = Result<T, Stop>;

/// Converts a result for a loop that answers lookups. A failure counts as an answer, so that it
/// ends the loop.
pub(crate) fn settled<T>(result: Simulated<T>) -> Needs<Result<T>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Stop::Failed(error)) => Ok(Err(error)),
        Err(Stop::Needs(lookups)) => Err(lookups),
    }
}

/// What the commands need of one policy's decision.
pub(crate) struct Judgement<'p> {
    pub(crate) policy: &'p Policy,
    /// The policy's mode for this writer.
    pub(crate) mode: Mode,
    pub(crate) verdict: Verdict,
    pub(crate) reason: Reason,
    /// Whether what it depends on could not be read.
    pub(crate) is_undecided: bool,
    pub(crate) conflicts: Vec<Conflict<'p>>,
    /// Whom a write that is refused as a whole runs into.
    pub(crate) holder: Option<Holder<'p>>,
    /// As in the audit record: why it is undecided, or what is known of a source.
    pub(crate) cause: Option<String>,
    /// The refusal in one line. Empty for a write that is plainly allowed.
    pub(crate) summary: String,
}

impl<'p> Judgement<'p> {
    fn new(decision: Decision<'p>, review: &Review<'_>, now: Timestamp) -> Self {
        let Record {
            mode,
            verdict,
            reason,
            cause,
            ..
        } = Record::new(&decision, review, now);
        let is_plain = verdict == Verdict::Allow && reason != Reason::Undecided;
        let summary = if is_plain {
            String::new()
        } else {
            message::summary(&decision, review)
        };
        let Decision {
            policy,
            finding,
            held,
            ..
        } = decision;
        let claim = held
            .as_ref()
            .or(finding.new_claim())
            .map(|claim| claim.holder.clone());
        let holder = finding.impersonated().map(Holder::whole).or(claim);
        let is_undecided = matches!(
            finding,
            Finding::Undecided { .. } | Finding::ContentsUnknown(_) | Finding::TooLarge { .. }
        );
        Self {
            policy,
            mode,
            verdict,
            reason,
            is_undecided,
            conflicts: finding.conflicts().to_vec(),
            holder,
            cause,
            summary,
        }
    }
}

/// What became of a write.
#[derive(Default)]
pub(crate) struct Played<'p> {
    pub(crate) is_refused: bool,
    /// The id by which it can be approved.
    pub(crate) request: Option<String>,
    /// One for each audit record that the server would write.
    pub(crate) findings: Vec<Judgement<'p>>,
    pub(crate) amendments: Vec<Amendment>,
    /// What is stored afterwards.
    pub(crate) object: StoredObject,
}

/// What the server would judge writes to one object with.
#[derive(Clone, Copy)]
pub(crate) struct Admission<'p, 'a> {
    pub(crate) policies: &'a [&'p Policy],
    pub(crate) context: Context<'a>,
    /// The plural of the object's kind.
    pub(crate) resource: &'a str,
}

impl<'p> Admission<'p, '_> {
    pub(crate) fn play(
        &self,
        old: &StoredObject,
        change: SimulatedWrite<'_>,
        writer: &Requester,
    ) -> Simulated<Played<'p>> {
        let new = old.after(change, writer, self.context.now)?;
        let review = Document::of(&self.review(old, &new, change, writer)?)
            .context("the object cannot be sent")?;
        let mut played = Played::default();
        let patched = admit(&review, self.policies, &self.context, |review, answer| {
            played.is_refused |= answer.denial.is_some();
            played.amendments.extend(answer.amendments);
            for decision in answer.decisions {
                played.request = played.request.take().or(decision.request.clone());
                let judgement = Judgement::new(decision, review, self.context.now);
                played.findings.push(judgement);
            }
        })?;
        played.object = match (patched, change) {
            _ if played.is_refused => old.clone(),
            (None, _) => new,
            (Some(scale), SimulatedWrite::Scale { field, .. }) => {
                old.with_scale(field, &StoredObject::of(&scale)?)?
            }
            (Some(object), _) => StoredObject::of(&object)?,
        };
        Ok(played)
    }

    fn review(
        &self,
        old: &StoredObject,
        new: &StoredObject,
        change: SimulatedWrite<'_>,
        writer: &Requester,
    ) -> Result<Value> {
        let operation = match change {
            SimulatedWrite::Delete => "DELETE",
            SimulatedWrite::Apply { .. } | SimulatedWrite::Update(_) if !old.exists() => "CREATE",
            _ => "UPDATE",
        };
        let (subresource, before, after) = match change {
            SimulatedWrite::Delete => ("", old.to_json(), Value::Null),
            SimulatedWrite::Scale { field, .. } => {
                ("scale", old.to_scale(field)?, new.to_scale(field)?)
            }
            SimulatedWrite::Apply { .. } | SimulatedWrite::Update(_) => {
                ("", old.to_json(), new.to_json())
            }
        };
        let typed = if old.exists() {
            &old.content
        } else {
            &new.content
        };
        let version = typed
            .get("apiVersion")
            .and_then(Value::as_str)
            .and_then(|text| text.rsplit('/').next());
        let id = id_of(typed);
        Ok(json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "request": {
                "uid": "",
                "operation": operation,
                "subResource": subresource,
                "oldObject": before,
                "object": after,
                "resource": {"group": id.group, "version": version, "resource": self.resource},
                "namespace": id.namespace,
                "name": id.name,
                "userInfo": {"username": writer.user.name, "groups": writer.user.groups},
                "options": {"fieldManager": new.exists().then_some(&writer.field_manager)},
            },
        }))
    }
}

/// Calls `/mutate` and then `/validate`, as the API server would, and hands each answer to `take`.
/// Gives the object if it was patched.
pub(crate) fn admit<'p>(
    sent: &Document<'_>,
    policies: &[&'p Policy],
    context: &Context<'_>,
    mut take: impl FnMut(&Review<'_>, Answer<'p>),
) -> Simulated<Option<Value>> {
    let review = Review::new(sent.root()).map_err(anyhow::Error::from)?;
    let answer = Answer::new(Route::Mutate, policies, &review, context)?;
    let patched = if answer.patch.is_empty() {
        None
    } else {
        Some(with_patch(sent, &answer.patch).context("Tenure's patch")?)
    };
    take(&review, answer);

    let review = match &patched {
        Some((resent, _)) => Review::new(resent.root()).map_err(anyhow::Error::from)?,
        None => review,
    };
    let answer = Answer::new(Route::Validate, policies, &review, context)?;
    take(&review, answer);
    Ok(patched.map(|(_, object)| object))
}

/// The review that `/validate` is sent, and the object in it.
fn with_patch(sent: &Document<'_>, patch: &Patch) -> Result<(Document<'static>, Value)> {
    let mut review: Value = serde_json::from_str(sent.root().raw())?;
    let object = review
        .pointer_mut("/request/object")
        .context("there is no object")?;
    let operations: json_patch::Patch = serde_json::from_str(&patch.to_json())?;
    json_patch::patch(object, &operations)?;
    let object = object.clone();
    Ok((Document::of(&review)?, object))
}
