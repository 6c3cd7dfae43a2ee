//! What a case came to, and how that differs from what it expects.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;

use super::format::Expectation;
use crate::fields::FieldPath;
use crate::ownership::config_sync::ObjectId;
use crate::policy::{ConflictPolicy, Mode, Target};
use crate::simulator::{Judgement, Played, StoredObject, as_stored};
use crate::verdict::message;
use crate::verdict::{Reason, Verdict};

#[derive(Debug, Serialize)]
pub(crate) struct CaseResult {
    pub(crate) name: String,
    pub(crate) passed: bool,
    /// The strictest of the policies' verdicts. The reasons and fields are of the policies that
    /// give it.
    verdict: Verdict,
    reasons: Vec<Reason>,
    fields: Vec<String>,
    refused: bool,
    /// Each way in which it is not as expected, and then what each policy says. Empty if it passed.
    pub(crate) differences: Vec<String>,
}

fn listed(items: &[impl ToString]) -> String {
    if items.is_empty() {
        return "none".to_owned();
    }
    let texts: Vec<_> = items.iter().map(ToString::to_string).collect();
    texts.join(", ")
}

fn fields_at_issue<'d>(finding: &'d Judgement<'_>) -> impl Iterator<Item = &'d FieldPath> {
    let resolution = match finding.verdict {
        Verdict::Deny => Some(ConflictPolicy::Error),
        Verdict::Defer => Some(ConflictPolicy::Defer),
        Verdict::Allow => None,
    };
    let conflicts = finding.conflicts.iter();
    conflicts
        .filter(move |conflict| resolution.is_none_or(|how| conflict.resolution == how))
        .map(|conflict| &conflict.path)
}

/// A path that is expected stands for all beneath it, as in a rule.
fn are_alike(expected: &[FieldPath], found: &[&FieldPath]) -> bool {
    let none_is_missing = expected
        .iter()
        .all(|wanted| found.iter().any(|path| wanted.covers(path)));
    none_is_missing
        && found
            .iter()
            .all(|path| expected.iter().any(|wanted| wanted.covers(path)))
}

fn explanation(finding: &Judgement<'_>) -> String {
    let Judgement {
        policy,
        verdict,
        reason,
        summary,
        ..
    } = finding;
    let separator = if summary.is_empty() { "" } else { ": " };
    format!(
        "policy {} says {verdict} [{reason}]{separator}{summary}",
        policy.name
    )
}

fn uncontested(id: &ObjectId, plural: &str) -> String {
    let object = message::object_arguments(&Target {
        group: id.group.as_str().into(),
        resource: plural.into(),
        namespace: id.namespace.as_str().into(),
        name: id.name.as_str().into(),
    });
    format!("no policy contests this write to {object}")
}

fn value_at(path: &FieldPath, object: &Value) -> String {
    path.find(object)
        .map_or("nothing".to_owned(), Value::to_string)
}

/// The object is as expected if laying `expected` over it changes nothing.
fn object_differences(stored: &StoredObject, expected: &Value) -> Result<Vec<String>> {
    if !stored.exists() {
        return Ok(vec!["object: there is none".to_owned()]);
    }
    ensure!(expected.is_object(), "it is a map");
    let wanted = as_stored(&stored.patched(stored.content.clone(), expected)?);
    let mut lines = Vec::new();
    for path in &stored.differs_from(&wanted) {
        lines.push(format!(
            "object: {path}: expected {}, got {}",
            value_at(path, &wanted),
            value_at(path, &stored.content)
        ));
    }
    if lines.is_empty() && wanted != stored.content {
        lines.push("object: its status or its identity differs".to_owned());
    }
    Ok(lines)
}

/// What the policies with the strictest verdict say together.
struct Strictest<'a> {
    verdict: Verdict,
    reasons: Vec<Reason>,
    fields: Vec<&'a FieldPath>,
    /// Nothing if no policy contests the write.
    mode: Option<Mode>,
}

impl<'a> Strictest<'a> {
    fn of(findings: &'a [Judgement<'_>]) -> Self {
        let verdicts = findings.iter().map(|finding| finding.verdict);
        let verdict = verdicts.max().unwrap_or(Verdict::Allow);
        let deciding: Vec<_> = findings
            .iter()
            .filter(|finding| finding.verdict == verdict)
            .collect();
        let mut fields: Vec<_> = deciding.iter().copied().flat_map(fields_at_issue).collect();
        fields.sort();
        fields.dedup();
        Self {
            verdict,
            reasons: deciding.iter().map(|finding| finding.reason).collect(),
            fields,
            mode: deciding.iter().map(|finding| finding.mode).max(),
        }
    }

    fn differences(&self, expect: &Expectation, played: &Played<'_>) -> Result<Vec<String>> {
        let mut differences = Vec::new();
        if expect.verdict != self.verdict {
            differences.push(format!(
                "verdict: expected {}, got {}",
                expect.verdict, self.verdict
            ));
        }
        if let Some(reason) = expect.reason
            && !self.reasons.contains(&reason)
        {
            differences.push(format!(
                "reason: expected {reason}, got {}",
                listed(&self.reasons)
            ));
        }
        if let Some(texts) = &expect.fields {
            let expected: Result<Vec<FieldPath>, _> =
                texts.iter().map(|text| text.parse()).collect();
            if !are_alike(&expected.context("expect.fields")?, &self.fields) {
                differences.push(format!(
                    "fields: expected {}, got {}",
                    listed(texts),
                    listed(&self.fields)
                ));
            }
        }
        if let Some(expected) = expect.refused
            && expected != played.is_refused
        {
            differences.push(format!(
                "refused: expected {expected}, got {}",
                played.is_refused
            ));
        }
        differences.extend(self.mode_difference(expect));
        if let Some(expected) = &expect.object {
            let of_object =
                object_differences(&played.object, expected).context("expect.object")?;
            differences.extend(of_object);
        }
        Ok(differences)
    }

    fn mode_difference(&self, expect: &Expectation) -> Option<String> {
        let mode = self.mode?;
        if expect.verdict != self.verdict {
            return None;
        }
        let is_meant_to_act = match self.verdict {
            Verdict::Allow => false,
            Verdict::Defer => true,
            Verdict::Deny => expect.refused.is_none(),
        };
        match expect.mode {
            Some(expected) if expected != mode => {
                Some(format!("mode: expected {expected}, got {mode}"))
            }
            None if is_meant_to_act && mode != Mode::Enforce => Some(format!(
                "mode: under {mode} the write goes through, and is only recorded; \
                 if that is meant, expect `mode: {mode}`"
            )),
            _ => None,
        }
    }
}

impl CaseResult {
    /// `id` is the written object's, and `plural` that of its kind.
    pub(super) fn new(
        name: &str,
        expect: &Expectation,
        played: &Played<'_>,
        id: &ObjectId,
        plural: &str,
    ) -> Result<Self> {
        let strictest = Strictest::of(&played.findings);
        let mut differences = strictest.differences(expect, played)?;
        let passed = differences.is_empty();
        if !passed {
            differences.extend(played.findings.iter().map(explanation));
            if played.findings.is_empty() {
                differences.push(uncontested(id, plural));
            }
        }
        Ok(Self {
            name: name.to_owned(),
            passed,
            verdict: strictest.verdict,
            reasons: strictest.reasons,
            fields: strictest.fields.iter().map(ToString::to_string).collect(),
            refused: played.is_refused,
            differences,
        })
    }
}
