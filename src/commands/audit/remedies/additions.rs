//! Only the new entries of a suggestion, for the page.

use std::collections::BTreeMap;

use serde_json::Value;

use super::refusals::Refusals;
use super::suggestion::suggest;
use crate::commands::shared::proposal::Proposal;

/// The lines of YAML that `--suggest` would add to `policies`. There are none if it has nothing to add.
pub(crate) fn additions(refusals: Refusals, policies: &[Value]) -> Vec<String> {
    let concerned = policies.iter().filter(|policy| refusals.concern(policy));
    let policies = concerned.cloned().collect();
    let Ok(suggestion) = suggest(refusals, policies, BTreeMap::new()) else {
        return Vec::new();
    };
    let proposals = suggestion.proposals.iter();
    proposals.flat_map(Proposal::new_entries).collect()
}
