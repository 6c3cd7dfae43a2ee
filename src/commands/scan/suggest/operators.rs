//! One manager for each operator.

use super::Evidence;
use super::accounts::{Guess, is_among};
use crate::commands::shared::wording::listed;
use crate::policy::{Glob, Subject};

pub(super) struct Operator<'t> {
    /// Each group and kind, the one with the most children first.
    kinds: Vec<&'t (String, String)>,
    pub(super) children: usize,
    pub(super) guess: Guess,
}

fn spelled((group, kind): &(String, String)) -> String {
    format!("{kind}.{group}")
}

impl Operator<'_> {
    pub(super) fn kinds(&self) -> String {
        listed(self.kinds.iter().map(|kind| spelled(kind)))
    }

    /// What it could be called, the best first.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        let accounts = self
            .guess
            .accounts
            .iter()
            .take(1)
            .map(|account| account.name.clone());
        let kinds = self
            .kinds
            .iter()
            .take(1)
            .map(|(_, kind)| format!("{}-operator", kind.to_lowercase()));
        accounts
            .filter(|name| !["default", "manager", "controller-manager"].contains(&name.as_str()))
            .chain(kinds)
    }

    /// A claim takes one pattern. It covers all of the kinds, unless it would then cover one of `others` too.
    pub(super) fn pattern(&self, others: &[Self]) -> Result<String, String> {
        let first = self
            .kinds
            .first()
            .map(|kind| spelled(kind))
            .unwrap_or_default();
        let covers =
            |pattern: &str, kind: &&(String, String)| Glob::new(pattern).matches(&spelled(kind));
        let suffixes = first
            .match_indices('.')
            .filter_map(|(at, _)| first.get(at..));
        let wider = suffixes
            .filter(|suffix| suffix.matches('.').count() > 1)
            .map(|suffix| format!("*{suffix}"));
        let theirs = || {
            others
                .iter()
                .flat_map(|other| &other.kinds)
                .filter(|kind| !self.kinds.contains(kind))
        };
        let mut patterns = std::iter::once(first.clone()).chain(wider);
        let found = patterns.find(|pattern| self.kinds.iter().all(|kind| covers(pattern, kind)));
        found
            .filter(|pattern| !theirs().any(|kind| covers(pattern, kind)))
            .ok_or(first.clone())
    }

    pub(super) fn is_one_of(&self, subjects: &[Subject]) -> bool {
        self.guess
            .accounts
            .iter()
            .any(|account| is_among(account, subjects))
    }
}

/// An account counts as the first manager that lists it, so kinds that share one are one operator.
pub(super) fn find<'t>(evidence: &Evidence<'t>, taken: &[Subject]) -> Vec<Operator<'t>> {
    let mut by_size = Vec::from_iter(&evidence.traces.children);
    by_size.sort_by_key(|(_, trace)| std::cmp::Reverse(trace.objects));
    let mut operators: Vec<Operator<'_>> = Vec::new();
    for (key @ (group, kind), trace) in by_size {
        let guess = evidence.operator(group, kind, trace, taken);
        let mut merged = Operator {
            kinds: vec![key],
            children: trace.objects,
            guess,
        };
        while let Some(at) = operators
            .iter()
            .rposition(|one| !one.guess.accounts.is_disjoint(&merged.guess.accounts))
        {
            let mut earlier = operators.remove(at);
            earlier.kinds.extend(merged.kinds);
            earlier.children += merged.children;
            earlier.guess.accounts.extend(merged.guess.accounts);
            merged = earlier;
        }
        operators.push(merged);
    }
    operators.sort_by_key(|operator| std::cmp::Reverse(operator.children));
    operators
}
