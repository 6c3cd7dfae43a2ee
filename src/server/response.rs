//! The answer on the wire. kube's own type sends denials as 400 and patches as arrays of numbers.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

use crate::verdict::{Answer, Denial, Review};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionReview<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: AdmissionResponse<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionResponse<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<DenialStatus<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<AuditAnnotations>,
}

#[derive(Serialize)]
struct DenialStatus<'a> {
    code: u16,
    reason: &'a str,
    message: &'a str,
    details: StatusDetails,
}

#[derive(Serialize)]
struct StatusDetails {
    causes: Vec<StatusCause>,
}

#[derive(Serialize)]
struct StatusCause {
    reason: String,
}

impl<'a> DenialStatus<'a> {
    fn of(denial: &'a Denial) -> Self {
        let causes = denial.causes.iter().map(|cause| StatusCause {
            reason: cause.to_string(),
        });
        Self {
            // kubectl shows 401 as "You must be logged in" and hides the message under 422.
            code: 403,
            reason: "Forbidden",
            message: &denial.message,
            details: StatusDetails {
                causes: causes.collect(),
            },
        }
    }
}

#[derive(Serialize)]
struct AuditAnnotations {
    decisions: String,
}

/// `records` are the answer's audit records, each as JSON.
pub(super) fn encode(review: &Review<'_>, answer: &Answer<'_>, records: &[String]) -> Vec<u8> {
    let patch = (!answer.patch.is_empty()).then(|| BASE64_STANDARD.encode(answer.patch.to_json()));
    let response = AdmissionResponse {
        uid: &review.uid,
        allowed: answer.denial.is_none(),
        status: answer.denial.as_ref().map(DenialStatus::of),
        patch_type: patch.is_some().then_some("JSONPatch"),
        patch,
        warnings: &answer.warnings,
        audit_annotations: (!records.is_empty()).then(|| AuditAnnotations {
            decisions: ["[", &records.join(","), "]"].concat(),
        }),
    };
    let envelope = AdmissionReview {
        api_version: review.api_version,
        kind: "AdmissionReview",
        response,
    };
    let mut body = Vec::with_capacity(if records.is_empty() { 192 } else { 2048 });
    // Plain data with string keys always serialises.
    let _ = serde_json::to_writer(&mut body, &envelope);
    body
}
