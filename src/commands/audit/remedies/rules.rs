//! The field rules that one account lacks.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::paths;
use super::refusals::{Account, Refusal, Sightings, seen_in};
use crate::commands::shared::proposal::Item;
use crate::commands::shared::wording::listed;
use crate::fields::FieldPath;
use crate::ownership::{Policy, Rule, Tool};
use crate::policy::ConflictPolicy;

pub(super) struct RuleFinder<'a> {
    pub(super) policy: &'a Policy,
    pub(super) sightings: &'a Sightings,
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
    /// The other keys of its `match`.
    limits: Map<String, Value>,
    is_widened: bool,
}

type ConflictsByPath<'a> = BTreeMap<FieldPath, Vec<&'a Refusal>>;

impl RuleFinder<'_> {
    pub(super) fn rules(&self, conflicts: &[&Refusal]) -> Vec<(FieldPath, Item)> {
        let mut rules: BTreeMap<_, Grounds<'_>> = BTreeMap::new();
        for ((cure, resource), by_path) in self.still_refused(conflicts) {
            for path in paths::covering(&by_path.keys().cloned().collect()) {
                let covered: Vec<_> = by_path
                    .iter()
                    .filter(|(field, _)| path.covers(field))
                    .flat_map(|(_, conflicts)| conflicts.iter().copied())
                    .collect();
                let limits = seen_in(self.sightings, &covered).limits();
                // Resources share a rule only if that widens it for none of them.
                let key = (cure, path.clone(), json!(limits).to_string());
                let grounds = rules.entry(key).or_default();
                grounds.resources.push(resource);
                grounds
                    .holders
                    .extend(covered.iter().map(|conflict| conflict.holder.as_str()));
                grounds.limits = limits;
                grounds.is_widened |= !by_path.contains_key(&path);
            }
        }
        rules
            .into_iter()
            .map(|((cure, path, _), grounds)| (path.clone(), self.rule(cure, &path, grounds)))
            .collect()
    }

    /// The conflicts that the policy does not allow yet, by their cure and their resource.
    fn still_refused<'r>(
        &self,
        conflicts: &[&'r Refusal],
    ) -> BTreeMap<(Cure, &'r str), ConflictsByPath<'r>> {
        let mut refused: BTreeMap<_, ConflictsByPath<'r>> = BTreeMap::new();
        for &conflict in conflicts {
            let Some(path) = paths::recorded(&conflict.path) else {
                continue;
            };
            if self.is_allowed(conflict, &path) {
                continue;
            }
            let cure = self.cure(&path, &conflict.holder);
            let by_path = refused.entry((cure, &*conflict.resource)).or_default();
            by_path.entry(path).or_default().push(conflict);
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
        let mut scope = grounds.limits;
        scope.insert("resources".to_owned(), json!(grounds.resources));
        let value = json!({
            "path": path.to_string(),
            key: [who],
            "onConflict": resolution,
            "match": scope,
        });
        Item::new(value, comments)
    }

    /// Whether the policy has gained a rule for this since it was recorded.
    fn is_allowed(&self, conflict: &Refusal, path: &FieldPath) -> bool {
        let seen = seen_in(self.sightings, &[conflict]);
        for rule in &self.policy.rules {
            if !self.applies(rule, &conflict.resource, path) {
                continue;
            }
            if rule.on_conflict == Some(ConflictPolicy::Error) {
                return false;
            }
            if seen.is_within(&rule.scope) {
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
