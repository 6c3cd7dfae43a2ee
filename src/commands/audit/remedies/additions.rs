//! Only the new entries of a suggestion, for the page.

use std::collections::BTreeMap;

use serde_json::Value;

use super::refusals::Refusals;
use super::suggestion::suggest;
use crate::commands::shared::proposal::Proposal;

/// The lines of YAML that `--suggest` would add to `policies`. There are none if it has nothing to add.
pub(crate) fn additions(refusals: Refusals, policies: &[Value]) -> Vec<String> {
    let is_concerned = |policy: &&Value| {
        let name = policy.pointer("/metadata/name").and_then(Value::as_str);
        name.is_some_and(|name| refusals.by_policy.contains_key(name))
    };
    let policies = policies.iter().filter(is_concerned).cloned().collect();
    let Ok(suggestion) = suggest(refusals, policies, BTreeMap::new()) else {
        return Vec::new();
    };
    let proposals = suggestion.proposals.iter();
    proposals.flat_map(Proposal::new_entries).collect()
}
