//! What a policy lacks to let the recorded controllers through: `tenure audit --suggest`.

mod draft;
mod paths;
mod refusals;
mod rules;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

pub(crate) use refusals::Refusals;

use self::draft::Draft;
use self::refusals::Refused;
use crate::commands::shared::proposal::Proposal;
use crate::fields::text::quoted;
use crate::policy::{API_VERSION, Problem, is_dns_subdomain};

pub(crate) struct Suggestion {
    pub(crate) proposals: Vec<Proposal>,
    /// About records that had no part in it.
    pub(crate) warnings: Vec<String>,
}

/// Each of `policies` with its additions, or if there are none, the additions alone for each recorded policy.
pub(crate) fn suggest(mut refusals: Refusals, policies: Vec<Value>) -> Result<Suggestion, Problem> {
    let mut proposals = Vec::new();
    if policies.is_empty() {
        if refusals
            .by_policy
            .values()
            .any(|refused| !refused.accounts.is_empty())
        {
            refusals
                .by_policy
                .retain(|_, refused| !refused.accounts.is_empty());
        } else if refusals.by_policy.is_empty() {
            proposals.push(Draft::new(additions_to(""), false)?.completed(&Refused::default()));
        }
        for (name, refused) in std::mem::take(&mut refusals.by_policy) {
            let mut proposal = Draft::new(additions_to(&name), false)?.completed(&refused);
            let header = [
                format!("Additions to policy {}. Policies are judged independently, so applying", quoted(&name)),
                "this one lets nobody through: copy its entries, or give --policy FILE to merge them.".to_owned(),
            ];
            proposal.notes.splice(..0, header);
            proposals.push(proposal);
        }
    }
    for policy in policies {
        let name = policy
            .pointer("/metadata/name")
            .and_then(Value::as_str)
            .unwrap_or_default();
        let refused = refusals.by_policy.remove(name).unwrap_or_default();
        proposals.push(Draft::new(as_written(policy), true)?.completed(&refused));
    }
    let unknown = refusals.by_policy.keys();
    let unknown = unknown.map(|name| {
        format!(
            "the refusals by policy {} are left out: --policy has none of that name",
            quoted(name)
        )
    });
    let overflow = refusals
        .is_incomplete
        .then(|| "some refusals did not fit; narrow them with -n or --user".to_owned());
    Ok(Suggestion {
        proposals,
        warnings: unknown.chain(overflow).collect(),
    })
}

/// Under the recorded policy's own name, applying this would replace that one.
fn additions_to(policy: &str) -> Value {
    let name = Some(format!("{policy}-additions"))
        .filter(|name| is_dns_subdomain(name) && name.len() <= 200);
    let name = name.as_deref().unwrap_or("additions");
    json!({"apiVersion": API_VERSION, "kind": "OwnershipPolicy", "metadata": {"name": name}, "spec": {"mode": "Audit"}})
}

/// Without what the API server added, so that the output of `kubectl get` can be applied again.
fn as_written(mut policy: Value) -> Value {
    crate::fields::documents::drop_nulls(&mut policy);
    let added = json!({"status": null, "metadata": {"uid": null, "resourceVersion": null, "generation": null,
        "creationTimestamp": null, "managedFields": null,
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": null}}});
    json_patch::merge(&mut policy, &added);
    if policy.pointer("/metadata/annotations") == Some(&json!({})) {
        json_patch::merge(&mut policy, &json!({"metadata": {"annotations": null}}));
    }
    policy
}
