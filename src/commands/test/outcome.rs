//! What a case came to, and how that differs from what it expects.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;

use super::format::Expectation;
use crate::fields::FieldPath;
use crate::ownership::config_sync::ObjectId;
use crate::policy::{ConflictPolicy, Mode, Target};
use crate::simulator::{Judgement, Played, Stored, as_stored};
use crate::verdict::message;
use crate::verdict::{Reason, Verdict};

#[derive(Debug, Serialize)]
pub(crate) struct Outcome {
    pub(crate) name: String,
    pub(crate) passed: bool,
    /// The strictest of the policies' verdicts. The reasons and fields are of the policies that give it.
    verdict: Verdict,
    reasons: Vec<Reason>,
    fields: Vec<String>,
    refused: bool,
    /// Each way in which it is not as expected, and then what each policy says. Empty if it passed.
    pub(crate) differences: Vec<String>,
}

fn listed(items: &[impl ToString]) -> String {
    if items.is_empty() {
        "none".to_owned()
    } else {
        items
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    }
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
    expected
        .iter()
        .all(|wanted| found.iter().any(|path| wanted.covers(path)))
        && found
            .iter()
            .all(|path| expected.iter().any(|wanted| wanted.covers(path)))
}

fn explanation(
    Judgement {
        policy,
        verdict,
        reason,
        summary,
        ..
    }: &Judgement<'_>,
) -> String {
    format!(
        "policy {} says {verdict} [{reason}]{}{summary}",
        policy.name,
        if summary.is_empty() { "" } else { ": " }
    )
}

/// The object is as expected if laying `expected` over it changes nothing.
fn object_differences(stored: &Stored, expected: &Value) -> Result<Vec<String>> {
    if !stored.exists() {
        return Ok(vec!["object: there is none".to_owned()]);
    }
    ensure!(expected.is_object(), "it is a map");
    let wanted = as_stored(&stored.patched(stored.content.clone(), expected)?);
    let shown = |path: &FieldPath, object| {
        path.find(object)
            .map_or("nothing".to_owned(), Value::to_string)
    };
    let line = |path| {
        format!(
            "object: {path}: expected {}, got {}",
            shown(path, &wanted),
            shown(path, &stored.content)
        )
    };
    let mut lines: Vec<_> = stored.differs_from(&wanted).iter().map(line).collect();
    if lines.is_empty() && wanted != stored.content {
        lines.push("object: its status or its identity differs".to_owned());
    }
    Ok(lines)
}

impl Outcome {
    /// `written` is the object's id, and the plural of its kind.
    pub(super) fn new(
        name: &str,
        expect: &Expectation,
        played: &Played<'_>,
        written: (&ObjectId, &str),
    ) -> Result<Self> {
        let (findings, refused) = (&played.findings, played.is_refused);
        let verdict = findings
            .iter()
            .map(|finding| finding.verdict)
            .max()
            .unwrap_or(Verdict::Allow);
        let deciding = || findings.iter().filter(|finding| finding.verdict == verdict);
        let reasons: Vec<_> = deciding().map(|finding| finding.reason).collect();
        let mut fields: Vec<_> = deciding().flat_map(fields_at_issue).collect();
        fields.sort();
        fields.dedup();

        let mut differences = Vec::new();
        if expect.verdict != verdict {
            differences.push(format!(
                "verdict: expected {}, got {verdict}",
                expect.verdict
            ));
        }
        if let Some(reason) = expect.reason.filter(|reason| !reasons.contains(reason)) {
            differences.push(format!(
                "reason: expected {reason}, got {}",
                listed(&reasons)
            ));
        }
        if let Some(texts) = &expect.fields {
            let expected: Result<Vec<FieldPath>, _> =
                texts.iter().map(|text| text.parse()).collect();
            if !are_alike(&expected.context("expect.fields")?, &fields) {
                differences.push(format!(
                    "fields: expected {}, got {}",
                    listed(texts),
                    listed(&fields)
                ));
            }
        }
        if expect.refused == Some(!refused) {
            differences.push(format!("refused: expected {}, got {refused}", !refused));
        }
        let is_meant_to_act =
            verdict != Verdict::Allow && (verdict == Verdict::Defer || expect.refused.is_none());
        let mode = deciding()
            .map(|finding| finding.mode)
            .max()
            .filter(|_| expect.verdict == verdict);
        match (expect.mode, mode) {
            (Some(expected), Some(mode)) if expected != mode => {
                differences.push(format!("mode: expected {expected}, got {mode}"));
            }
            (None, Some(mode)) if is_meant_to_act && mode != Mode::Enforce => differences.push(format!(
                "mode: under {mode} the write goes through, and is only recorded; if that is meant, expect `mode: {mode}`"
            )),
            _ => {}
        }
        if let Some(expected) = &expect.object {
            differences
                .extend(object_differences(&played.object, expected).context("expect.object")?);
        }
        let passed = differences.is_empty();
        if !passed {
            differences.extend(findings.iter().map(explanation));
            let (
                ObjectId {
                    group,
                    namespace,
                    name,
                    ..
                },
                resource,
            ) = written;
            let object = message::object_arguments(&Target {
                group: group.into(),
                resource: resource.into(),
                namespace: namespace.into(),
                name: name.into(),
            });
            differences.extend(
                findings
                    .is_empty()
                    .then(|| format!("no policy contests this write to {object}")),
            );
        }
        let fields = fields.iter().map(ToString::to_string).collect();
        Ok(Self {
            name: name.to_owned(),
            passed,
            verdict,
            reasons,
            fields,
            refused,
            differences,
        })
    }
}
