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

pub(super) struct Wanted<'a> {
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

impl Wanted<'_> {
    pub(super) fn rules(&self, conflicts: &[&Refusal]) -> Vec<(FieldPath, Item)> {
        let mut recorded: BTreeMap<_, BTreeMap<FieldPath, BTreeSet<&str>>> = BTreeMap::new();
        for Refusal {
            resource,
            path,
            holder,
            ..
        } in conflicts
        {
            if let Some(path) =
                paths::recorded(path).filter(|path| !self.is_allowed(resource, path))
            {
                // A tool that applies a replica count does not mean to undo the autoscaler.
                let cure = if self.is_tool && self.scales(holder) {
                    Cure::Defer
                } else if path.starts_with(&["metadata", "ownerReferences"]) {
                    Cure::Override
                } else {
                    Cure::Share
                };
                recorded
                    .entry((cure, resource))
                    .or_default()
                    .entry(path)
                    .or_default()
                    .insert(holder);
            }
        }
        let mut rules: BTreeMap<_, Grounds<'_>> = BTreeMap::new();
        for ((cure, resource), holders) in recorded {
            for path in paths::covering(&holders.keys().cloned().collect()) {
                let grounds = rules.entry((cure, path.clone())).or_default();
                grounds.resources.push(resource);
                grounds.holders.extend(
                    holders
                        .iter()
                        .filter(|(field, _)| path.covers(field))
                        .flat_map(|(_, names)| names),
                );
                grounds.is_widened |= !holders.contains_key(&path);
            }
        }
        rules
            .into_iter()
            .map(|((cure, path), grounds)| (path.clone(), self.rule(cure, &path, grounds)))
            .collect()
    }

    fn rule(
        &self,
        cure: Cure,
        path: &FieldPath,
        Grounds {
            resources,
            holders,
            is_widened,
        }: Grounds<'_>,
    ) -> Item {
        let (account, holders) = (self.account, listed(holders));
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
        let widened = is_widened.then(|| "The path is wider than those recorded.".to_owned());
        let (key, who) = self.name.map_or_else(
            || ("subjects", json!(account.subject())),
            |name| ("writers", json!(name)),
        );
        Item {
            value: json!({"path": path.to_string(), key: [who], "onConflict": resolution, "match": {"resources": resources}}),
            comments: [comment].into_iter().chain(widened).collect(),
        }
    }

    /// Whether the policy has gained a rule for this since it was recorded.
    fn is_allowed(&self, resource: &str, path: &FieldPath) -> bool {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        let applies = |(_, rule): &(usize, &Rule)| {
            let resources = &rule.scope.resources;
            rule.on_conflict.is_some()
                && rule.path.covers(path)
                && rule.lists(
                    self.name.and_then(|name| self.policy.manager(name)),
                    &self.account.user(),
                )
                && (resources.is_empty()
                    || resources
                        .iter()
                        .any(|pattern| pattern.matches(group, plural)))
        };
        let refuses = |rule: &Rule| rule.on_conflict == Some(ConflictPolicy::Error);
        let mut rules = self.policy.rules.iter().enumerate().filter(applies);
        rules
            .find(|(at, rule)| refuses(rule) || !self.narrowed.contains(at))
            .is_some_and(|(_, rule)| !refuses(rule))
    }

    /// Without the policy, only a preset's usual name tells.
    fn scales(&self, manager: &str) -> bool {
        let usual = || Tool::all().iter().find(|tool| tool.name == manager);
        self.policy
            .manager(manager)
            .map(|manager| manager.tool)
            .or_else(usual)
            .is_some_and(Tool::is_an_autoscaler)
    }
}
