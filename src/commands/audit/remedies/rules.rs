//! The field rules that one account lacks.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::paths;
use super::refusals::{Account, Refusal};
use crate::commands::shared::proposal::Item;
use crate::commands::shared::wording::listed;
use crate::fields::FieldPath;
use crate::ownership::{Policy, Rule, Tool};
use crate::policy::ConflictPolicy;

pub(super) struct RuleFinder<'a> {
    pub(super) policy: &'a Policy,
    /// The positions of the policy's rules that match by more than the resource.
    pub(super) narrowed: &'a BTreeSet<usize>,
    pub(super) account: &'a Account,
    /// The manager that it writes as, if any.
    pub(super) name: Option<&'a str>,
    pub(super) is_tool: bool,
}

/// In the order of the rules: a wide `Share` must not come before a `Defer`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cure {
    Defer,
    Share,
    Override,
}

/// What one rule is for.
#[derive(Default)]
struct Grounds<'a> {
    resources: Vec<&'a str>,
    holders: BTreeSet<&'a str>,
    is_widened: bool,
}

type HoldersByPath<'a> = BTreeMap<FieldPath, BTreeSet<&'a str>>;

impl RuleFinder<'_> {
    pub(super) fn rules(&self, conflicts: &[&Refusal]) -> Vec<(FieldPath, Item)> {
        let mut rules: BTreeMap<_, Grounds<'_>> = BTreeMap::new();
        for ((cure, resource), holders) in self.still_refused(conflicts) {
            for path in paths::covering(&holders.keys().cloned().collect()) {
                let grounds = rules.entry((cure, path.clone())).or_default();
                grounds.resources.push(resource);
                for (field, names) in &holders {
                    if path.covers(field) {
                        grounds.holders.extend(names);
                    }
                }
                grounds.is_widened |= !holders.contains_key(&path);
            }
        }
        rules
            .into_iter()
            .map(|((cure, path), grounds)| (path.clone(), self.rule(cure, &path, grounds)))
            .collect()
    }

    /// The conflicts that the policy does not allow yet, by their cure and their resource.
    fn still_refused<'r>(
        &self,
        conflicts: &[&'r Refusal],
    ) -> BTreeMap<(Cure, &'r str), HoldersByPath<'r>> {
        let mut refused: BTreeMap<_, HoldersByPath<'r>> = BTreeMap::new();
        for conflict in conflicts {
            let Some(path) = paths::recorded(&conflict.path) else {
                continue;
            };
            if self.is_allowed(&conflict.resource, &path) {
                continue;
            }
            let cure = self.cure(&path, &conflict.holder);
            let holders = refused.entry((cure, &*conflict.resource)).or_default();
            holders.entry(path).or_default().insert(&conflict.holder);
        }
        refused
    }

    fn cure(&self, path: &FieldPath, holder: &str) -> Cure {
        // A tool that applies a replica count does not mean to undo the autoscaler.
        if self.is_tool && self.scales(holder) {
            Cure::Defer
        } else if path.starts_with(&["metadata", "ownerReferences"]) {
            Cure::Override
        } else {
            Cure::Share
        }
    }

    fn rule(&self, cure: Cure, path: &FieldPath, grounds: Grounds<'_>) -> Item {
        let account = self.account;
        let holders = listed(grounds.holders);
        let (resolution, comment) = match cure {
            Cure::Defer => (
                "Defer",
                format!(
                    "{account} set this against the autoscaler {holders}, whose value is then kept."
                ),
            ),
            Cure::Share => (
                "Share",
                format!(
                    "{account} changed this. Its value then stays until {holders} sends a new one."
                ),
            ),
            Cure::Override => (
                "Override",
                format!("{account} adopted objects of {holders}."),
            ),
        };
        let mut comments = vec![comment];
        if grounds.is_widened {
            comments.push("The path is wider than those recorded.".to_owned());
        }
        let (key, who) = match self.name {
            Some(name) => ("writers", json!(name)),
            None => ("subjects", json!(account.subject())),
        };
        let value = json!({
            "path": path.to_string(),
            key: [who],
            "onConflict": resolution,
            "match": {"resources": grounds.resources},
        });
        Item { value, comments }
    }

    /// Whether the policy has gained a rule for this since it was recorded.
    fn is_allowed(&self, resource: &str, path: &FieldPath) -> bool {
        for (position, rule) in self.policy.rules.iter().enumerate() {
            if !self.applies(rule, resource, path) {
                continue;
            }
            if rule.on_conflict == Some(ConflictPolicy::Error) {
                return false;
            }
            // A narrowed rule may not match the objects that were refused.
            if !self.narrowed.contains(&position) {
                return true;
            }
        }
        false
    }

    fn applies(&self, rule: &Rule, resource: &str, path: &FieldPath) -> bool {
        if rule.on_conflict.is_none() || !rule.path.covers(path) {
            return false;
        }
        let manager = self.name.and_then(|name| self.policy.manager(name));
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        let patterns = &rule.scope.resources;
        rule.lists(manager, &self.account.user())
            && (patterns.is_empty()
                || patterns
                    .iter()
                    .any(|pattern| pattern.matches(group, plural)))
    }

    /// Without the policy, only a preset's usual name tells.
    fn scales(&self, manager: &str) -> bool {
        let tool = match self.policy.manager(manager) {
            Some(known) => Some(known.tool),
            None => Tool::all().iter().find(|tool| tool.name == manager),
        };
        tool.is_some_and(Tool::is_an_autoscaler)
    }
}
