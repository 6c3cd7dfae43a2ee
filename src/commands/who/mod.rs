//! Who holds an object and each of its fields. A field is held if the verdict contests a change to it by a
//! person who is no manager.

mod answers;
pub(crate) mod command;
mod held;
#[cfg(test)]
mod tests;
mod why;
mod yaml;

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

pub(crate) use answers::Outcome;
pub(crate) use held::Held;
pub(crate) use why::Why;

use self::answers::{Answer, Questions};
use self::why::Reasons;
use self::yaml::Field;
use super::shared::{Coverage, marks};
use crate::fields::{FieldSet, Shape};
use crate::json::Document;
use crate::ownership::{ClaimScheme, OWN_ANNOTATIONS, Object, Place};
use crate::policy::User;
use crate::simulator::{Admission, Policies, Simulated, Stored};
use crate::verdict::message;
use crate::verdict::{Context, LookedUp};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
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
    pub(crate) lines: Vec<(String, Option<usize>)>,
    /// Where a change to the claimed object belongs.
    #[serde(skip)]
    pub(crate) change_it: Option<String>,
}

impl Report {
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
    pub(crate) deletion: Outcome,
}

/// `resource` is the plural of the object's kind. With a `user`, it also says what they could change.
pub(crate) fn report(
    stored: &Value,
    resource: &str,
    policies: &Policies,
    user: Option<&User<'static>>,
    now: Timestamp,
    looked_up: &LookedUp,
) -> Simulated<Report> {
    let document = Document::of(stored).context("cannot read the object")?;
    let object = Object::new(document.root());
    let (coverage, shape) = (
        Coverage::of(&object, resource, policies),
        Shape::new(object.field_sets()),
    );
    let (name, context) = (
        message::object_arguments(&coverage.target),
        coverage.context(now, looked_up),
    );
    let reasons = Reasons::new(&object, &coverage, &context)?;
    let is_public = |key: &str| {
        let managers = coverage
            .views
            .iter()
            .flat_map(|(policy, _)| &policy.managers);
        let mut marks = managers
            .flat_map(|manager| &manager.schemes)
            .flat_map(ClaimScheme::keys);
        OWN_ANNOTATIONS.covers(Place::Annotations, key)
            || marks.any(|mark| mark.covers(Place::Annotations, key))
    };
    let (mut lines, fields) = yaml::lines(&object, &shape, &is_public);
    let (covering, own): (Vec<_>, Vec<_>) = (
        coverage.views.iter().map(|view| view.0).collect(),
        policies.own.iter().collect(),
    );
    let questions = Questions {
        object: stored,
        stored: Stored::of(stored).with_context(|| name.clone())?,
        for_anyone: Admission {
            policies: &covering,
            context: Context {
                acting_as: Some(""),
                ..context
            },
            resource,
        },
        for_the_user: policies.unknown.is_none().then_some(Admission {
            policies: &own,
            context,
            resource,
        }),
        user,
    };
    let (answers, (deletion, obstacles)) =
        (questions.ask(&fields)?, questions.ask_about_deletion()?);
    let mut described =
        describe(&object, &shape, &reasons, &fields, &answers).with_context(|| name.clone())?;
    let mut fields = Vec::new();
    for (_, position) in &mut lines {
        let field = position.and_then(|position| described.get_mut(position)?.take());
        *position = field.as_ref().map(|_| fields.len());
        fields.extend(field);
    }
    let mut notes = notes(&object, &coverage, &reasons, &answers);
    notes.extend(obstacles);
    notes.extend(policies.unknown.map(str::to_owned));
    notes.extend(
        policies
            .ledger_warning()
            .filter(|_| user.is_some())
            .map(str::to_owned),
    );
    notes.extend(
        looked_up
            .unanswered()
            .map(|name| format!("{name} could not be read, and may free some of this")),
    );
    let mut claims = coverage
        .claims()
        .into_iter()
        .flat_map(|claims| &claims.all)
        .map(|claim| claim.holder.to_string());
    Ok(Report {
        policies: policies.unknown.is_none().then(|| {
            coverage
                .policy_names()
                .into_iter()
                .map(str::to_owned)
                .collect()
        }),
        claim: claims.next(),
        other_claims: claims.collect(),
        unguarded_claim: coverage.unguarded_claim.clone(),
        copied_marks: coverage
            .copied_marks()
            .map(|manager| manager.name.to_string())
            .collect(),
        notes,
        asked_for: user.map(|User { name, groups }| AskedFor {
            user: name.to_string(),
            groups: groups.iter().map(ToString::to_string).collect(),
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

/// Nothing for a field that nobody can hold and nobody wrote.
fn describe<'p>(
    object: &Object<'_>,
    shape: &Shape<'_>,
    reasons: &Reasons<'p, '_>,
    fields: &[Field],
    answers: &[Answer<'p>],
) -> Result<Vec<Option<Held>>> {
    let entries = object.entries.iter().map(|entry| {
        (
            &entry.manager,
            FieldSet::from_json(entry.fields).unwrap_or_default(),
        )
    });
    let entries: Vec<_> = entries.collect();
    let describe = |(field, answer): (&Field, &Answer<'p>)| {
        let owned_as = why::owned_as(&field.path, shape);
        let (holder, source, why) = reasons.explain(field, &owned_as, answer)?;
        let as_applied = owned_as
            .rerooted("data", "stringData")
            .filter(|_| object.is_secret());
        let owners = entries.iter().filter(|(_, all)| {
            as_applied
                .iter()
                .chain([&owned_as])
                .any(|path| all.contains(path))
        });
        let field_managers: BTreeSet<_> = owners.map(|(manager, _)| manager.to_string()).collect();
        Ok(
            (why != Why::NeverHeld || !field_managers.is_empty()).then(|| Held {
                path: field.path.to_string(),
                rules_inside: reasons.rules_inside(&field.path),
                holder: holder.map(|holder| holder.to_string()),
                source,
                why,
                on_conflict: answer.hold.as_ref().map(|hold| hold.resolution),
                change: answer.outcome.filter(|_| why != Why::NeverHeld),
                field_managers,
            }),
        )
    };
    fields.iter().zip(answers).map(describe).collect()
}

fn notes(
    object: &Object<'_>,
    coverage: &Coverage<'_, '_>,
    reasons: &Reasons<'_, '_>,
    answers: &[Answer<'_>],
) -> Vec<String> {
    let mut notes = Vec::new();
    if object.is_too_large_to_track() && coverage.holding().is_some() {
        notes.push("it is so large that the API server stores it without managedFields".to_owned());
        notes.push(
            "its tracking labels and annotations are still held, and it is guarded against deletion and takeover"
                .to_owned(),
        );
        if !coverage
            .views
            .iter()
            .any(|(policy, _)| policy.holds_undeclared_fields())
        {
            notes.push(
                "fields that are shown as untracked take a rule with an owner, or undeclaredFields: Held".to_owned(),
            );
        }
    }
    let unknown = coverage.marks_under_unknown_names(object);
    for (manager, name) in &unknown {
        let (names, tool) = (
            Value::from(marks::field_managers_with(manager, name)),
            &manager.name,
        );
        notes.push(format!("the tracking labels and annotations of {tool} count for nothing, since {name} wrote them; if that is {tool}, set fieldManagers: {names}"));
    }
    for manager in coverage
        .copied_marks()
        .filter(|manager| unknown.iter().all(|(other, _)| other != manager))
    {
        notes.push(if object.entries.is_empty() {
            format!("the tracking labels and annotations of {} count for nothing, since no managedFields say who wrote them", manager.name)
        } else {
            format!("copied tracking labels and annotations of {} are ignored", manager.name)
        });
    }
    for gone in reasons.views.iter().flat_map(|view| &view.sources.gone) {
        let so = if gone.manager.is_released_with_its_source {
            "holds nothing"
        } else {
            "holds on until `tenure release`"
        };
        notes.push(format!("{}, so {} {so}", gone.evidence, gone.manager.name));
    }
    if answers.iter().any(|answer| answer.is_unlocked) {
        notes.push("it is unlocked for this user, whose changes are recorded".to_owned());
    }
    let undecided: BTreeSet<_> = answers
        .iter()
        .filter_map(|answer| answer.undecided.as_ref())
        .collect();
    notes.extend(
        undecided
            .into_iter()
            .map(|cause| format!("the answers are not certain: {cause}")),
    );
    notes.dedup();
    notes
}
