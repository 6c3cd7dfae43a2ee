//! All that is said about one object.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::answers::{FieldAnswer, Questions, WriteOutcome};
use super::held::Held;
use super::notes;
use super::why::{self, Explained, Reasons, Why};
use super::yaml::{self, Field, YamlLine};
use crate::commands::shared::PolicyCoverage;
use crate::fields::{FieldSet, Shape};
use crate::json::Document;
use crate::ownership::{ClaimScheme, OWN_ANNOTATIONS, Object, Place};
use crate::policy::User;
use crate::simulator::{Admission, Policies, Simulated, StoredObject};
use crate::verdict::message;
use crate::verdict::{Context, LookedUp, with_its_lister};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ObjectReport {
    pub(crate) object: String,
    /// Empty if no policy matches, and nothing if they are not known. The presets then stand in.
    pub(crate) policies: Option<Vec<String>>,
    pub(crate) claim: Option<String>,
    pub(crate) other_claims: Vec<String>,
    /// Of a tool that no matching policy names.
    pub(crate) unguarded_claim: Option<String>,
    pub(crate) copied_marks: Vec<String>,
    /// What holds for the whole object, such as that its source is gone.
    pub(crate) notes: Vec<String>,
    #[serde(rename = "as", skip_serializing_if = "Option::is_none")]
    pub(crate) asked_for: Option<AskedFor>,
    pub(crate) fields: Vec<Held>,
    #[serde(skip)]
    pub(super) lines: Vec<YamlLine>,
    /// Where a change to the claimed object belongs.
    #[serde(skip)]
    pub(crate) change_it: Option<String>,
}

impl ObjectReport {
    /// The policies that guard the object, in words.
    pub(crate) fn guards(&self) -> String {
        match self.policies.as_deref() {
            None => "not known; this is what the presets would hold".to_owned(),
            Some([]) => "none guards it; this is what the presets would hold".to_owned(),
            Some(names) => names.join(", "),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct AskedFor {
    pub(crate) user: String,
    pub(crate) groups: Vec<String>,
    pub(crate) deletion: WriteOutcome,
}

/// `resource` is the plural of the object's kind. With a `user`, it also says what they could
/// change.
pub(crate) fn report(
    stored: &Value,
    resource: &str,
    policies: &Policies,
    user: Option<&User<'static>>,
    now: Timestamp,
    looked_up: &LookedUp,
) -> Simulated<ObjectReport> {
    let document = Document::of(stored).context("cannot read the object")?;
    let object = Object::new(document.root());
    let object = with_its_lister(&object, looked_up)?.unwrap_or(object);
    let coverage = PolicyCoverage::of(&object, resource, policies);
    let shape = Shape::new(object.field_sets());
    let name = message::object_arguments(&coverage.target);
    let context = coverage.context(now, looked_up);
    let reasons = Reasons::new(&object, &coverage, &context)?;
    let (mut lines, fields) =
        yaml::lines(&object, &shape, &|key| is_public_annotation(&coverage, key));

    let covering: Vec<_> = coverage.views.iter().map(|(policy, _)| *policy).collect();
    let own: Vec<_> = policies.own.iter().collect();
    let are_policies_known = policies.unknown.is_none();
    let questions = Questions {
        object: stored,
        stored: StoredObject::of(stored).with_context(|| name.clone())?,
        for_anyone: Admission {
            policies: &covering,
            context: Context {
                acting_as: Some(""),
                ..context
            },
            resource,
        },
        for_the_user: are_policies_known.then_some(Admission {
            policies: &own,
            context,
            resource,
        }),
        user,
    };
    let answers = questions.ask(&fields)?;
    let (deletion, obstacles) = questions.ask_about_deletion()?;
    let described =
        describe(&object, &shape, &reasons, &fields, &answers).with_context(|| name.clone())?;
    let fields = keep_described(described, &mut lines);

    let mut notes = notes::about(&object, &coverage, &reasons, &answers);
    notes.extend(obstacles);
    notes.extend(notes::unlocks(&coverage.target, &context));
    notes.extend(notes::unread(policies, looked_up, user.is_some()));

    let policy_names = coverage.policy_names().into_iter().map(str::to_owned);
    let mut claims = coverage
        .claims()
        .into_iter()
        .flat_map(|claims| &claims.all)
        .map(|claim| claim.holder.to_string());
    Ok(ObjectReport {
        policies: are_policies_known.then(|| policy_names.collect()),
        claim: claims.next(),
        other_claims: claims.collect(),
        unguarded_claim: coverage.unguarded_claim.clone(),
        copied_marks: coverage
            .copied_marks()
            .map(|manager| manager.name.to_string())
            .collect(),
        notes,
        asked_for: user.map(|user| AskedFor {
            user: user.name.to_string(),
            groups: user.groups.iter().map(ToString::to_string).collect(),
            deletion,
        }),
        change_it: coverage
            .holding()
            .map(|claim| claim.change_it(&object.namespace)),
        object: name,
        fields,
        lines,
    })
}

/// Tenure's own annotations and the tools' tracking annotations may be shown even on a Secret.
fn is_public_annotation(coverage: &PolicyCoverage<'_, '_>, key: &str) -> bool {
    let mut marks = coverage
        .views
        .iter()
        .flat_map(|(policy, _)| &policy.managers)
        .flat_map(|manager| &manager.schemes)
        .flat_map(ClaimScheme::keys);
    OWN_ANNOTATIONS.covers(Place::Annotations, key)
        || marks.any(|mark| mark.covers(Place::Annotations, key))
}

/// Nothing for a field that nobody can hold and nobody wrote.
fn describe<'p>(
    object: &Object<'_>,
    shape: &Shape<'_>,
    reasons: &Reasons<'p, '_>,
    fields: &[Field],
    answers: &[FieldAnswer<'p>],
) -> Result<Vec<Option<Held>>> {
    let mut entries = Vec::new();
    for entry in &object.entries {
        let owned = FieldSet::from_json(entry.fields).unwrap_or_default();
        entries.push((&entry.manager, owned));
    }
    let mut described = Vec::new();
    for (field, answer) in fields.iter().zip(answers) {
        let owned_as = why::owned_as(&field.path, shape);
        let Explained {
            holder,
            source,
            why,
        } = reasons.explain(field, &owned_as, answer)?;
        let as_applied = if object.is_secret() {
            owned_as.rerooted("data", "stringData")
        } else {
            None
        };
        let mut field_managers = BTreeSet::new();
        for (manager, owned) in &entries {
            if as_applied.as_ref().is_some_and(|path| owned.contains(path))
                || owned.contains(&owned_as)
            {
                field_managers.insert(manager.to_string());
            }
        }
        let can_be_held = why != Why::NeverHeld;
        if !can_be_held && field_managers.is_empty() {
            described.push(None);
            continue;
        }
        described.push(Some(Held {
            path: field.path.to_string(),
            rules_inside: reasons.rules_inside(&field.path),
            holder: holder.map(|holder| holder.to_string()),
            source,
            why,
            on_conflict: answer.hold.as_ref().map(|hold| hold.resolution),
            change: if can_be_held { answer.outcome } else { None },
            field_managers,
        }));
    }
    Ok(described)
}

/// Leaves out the fields that have no description, and points each line at its field's new
/// position.
fn keep_described(mut described: Vec<Option<Held>>, lines: &mut [YamlLine]) -> Vec<Held> {
    let mut fields = Vec::new();
    for line in lines {
        if let Some(position) = line.field.take()
            && let Some(field) = described.get_mut(position).and_then(Option::take)
        {
            line.field = Some(fields.len());
            fields.push(field);
        }
    }
    fields
}
