//! The proposals for all the recorded policies.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::comments::Comments;
use super::draft::Draft;
use super::refusals::{Refusals, Refused};
use crate::commands::shared::proposal::Proposal;
use crate::fields::text::quoted;
use crate::policy::{API_VERSION, Problem, is_dns_subdomain};

pub(crate) struct Suggestion {
    pub(crate) proposals: Vec<Proposal>,
    /// About records that had no part in it.
    pub(crate) warnings: Vec<String>,
}

/// Each of `policies` with its additions, or if there are none, the additions alone for each
/// recorded policy.
pub(crate) fn suggest(
    refusals: Refusals,
    policies: Vec<Value>,
    mut comments: BTreeMap<String, Comments>,
) -> Result<Suggestion, Problem> {
    let mut by_policy = refusals.by_policy;
    let mut proposals = Vec::new();
    let mut warnings = Vec::new();
    if policies.is_empty() {
        proposals = additions_alone(by_policy)?;
    } else {
        for policy in policies {
            let name = policy.pointer("/metadata/name").and_then(Value::as_str);
            let refused = by_policy
                .remove(name.unwrap_or_default())
                .unwrap_or_default();
            let comments = comments
                .remove(name.unwrap_or_default())
                .unwrap_or_default();
            proposals.push(Draft::new(as_written(policy), comments, true)?.completed(&refused));
        }
        for name in by_policy.keys() {
            warnings.push(format!(
                "the refusals by policy {} are left out: --policy has none of that name",
                quoted(name)
            ));
        }
    }
    if refusals.is_incomplete {
        warnings.push("some refusals did not fit; narrow them with -n or --user".to_owned());
    }
    Ok(Suggestion {
        proposals,
        warnings,
    })
}

fn additions_alone(mut by_policy: BTreeMap<String, Refused>) -> Result<Vec<Proposal>, Problem> {
    if by_policy.is_empty() {
        let draft = Draft::new(additions_to(""), Comments::default(), false)?;
        return Ok(vec![draft.completed(&Refused::default())]);
    }
    if by_policy.values().any(Refused::has_accounts) {
        by_policy.retain(|_, refused| refused.has_accounts());
    }
    let mut proposals = Vec::new();
    for (name, refused) in by_policy {
        let mut proposal =
            Draft::new(additions_to(&name), Comments::default(), false)?.completed(&refused);
        let header = [
            format!(
                "Additions to policy {}. Policies are judged independently, so applying",
                quoted(&name)
            ),
            "this one lets nobody through: copy its entries, or give --policy FILE to merge them."
                .to_owned(),
        ];
        proposal.notes.splice(..0, header);
        proposals.push(proposal);
    }
    Ok(proposals)
}

/// Under the recorded policy's own name, applying this would replace that one.
fn additions_to(policy: &str) -> Value {
    let mut name = format!("{policy}-additions");
    if !is_dns_subdomain(&name) || name.len() > 200 {
        "additions".clone_into(&mut name);
    }
    json!({
        "apiVersion": API_VERSION,
        "kind": "OwnershipPolicy",
        "metadata": {"name": name},
        "spec": {"mode": "Audit"},
    })
}

/// Without what the API server added, so that the output of `kubectl get` can be applied again.
fn as_written(mut policy: Value) -> Value {
    crate::fields::documents::drop_nulls(&mut policy);
    let added = json!({
        "status": null,
        "metadata": {
            "uid": null,
            "resourceVersion": null,
            "generation": null,
            "creationTimestamp": null,
            "managedFields": null,
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": null},
        },
    });
    json_patch::merge(&mut policy, &added);
    if policy.pointer("/metadata/annotations") == Some(&json!({})) {
        json_patch::merge(&mut policy, &json!({"metadata": {"annotations": null}}));
    }
    policy
}
