//! One manager for each operator.

use std::collections::BTreeSet;

use super::Evidence;
use super::accounts::{Guess, is_among};
use super::traces::Location;
use crate::commands::shared::wording::listed;
use crate::policy::{Glob, Subject};

/// Account names that do not say whose they are.
const GENERIC_NAMES: [&str; 3] = ["default", "manager", "controller-manager"];

pub(super) struct Operator<'t> {
    /// Each group and kind, the one with the most children first.
    kinds: Vec<&'t (String, String)>,
    pub(super) children: usize,
    pub(super) locations: BTreeSet<Location>,
    pub(super) guess: Guess,
}

fn spelled((group, kind): &(String, String)) -> String {
    format!("{kind}.{group}")
}

fn covers(pattern: &str, kind: &(String, String)) -> bool {
    Glob::new(pattern).matches(&spelled(kind))
}

impl Operator<'_> {
    pub(super) fn kinds(&self) -> String {
        listed(self.kinds.iter().map(|kind| spelled(kind)))
    }

    /// What it could be called, the best first.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        let mut names = Vec::new();
        if let Some(account) = self.guess.accounts.first()
            && !GENERIC_NAMES.contains(&account.name.as_str())
        {
            names.push(account.name.clone());
        }
        if let Some((_, kind)) = self.kinds.first() {
            names.push(format!("{}-operator", kind.to_lowercase()));
        }
        names.into_iter()
    }

    /// The one with the most children, as `KIND.GROUP`.
    pub(super) fn main_kind(&self) -> String {
        self.kinds
            .first()
            .map(|kind| spelled(kind))
            .unwrap_or_default()
    }

    /// A claim takes one pattern: the narrowest that covers all of the kinds. There is none if that
    /// would cover a kind of `others` too.
    pub(super) fn pattern(&self, others: &[Self]) -> Option<String> {
        let main_kind = self.main_kind();
        let wider = main_kind
            .match_indices('.')
            .filter_map(|(at, _)| main_kind.get(at..))
            .filter(|suffix| suffix.matches('.').count() > 1)
            .map(|suffix| format!("*{suffix}"));
        let pattern = std::iter::once(main_kind.clone())
            .chain(wider)
            .find(|pattern| self.kinds.iter().all(|kind| covers(pattern, kind)))?;
        let covers_anothers = others
            .iter()
            .flat_map(|other| &other.kinds)
            .any(|kind| !self.kinds.contains(kind) && covers(&pattern, kind));
        (!covers_anothers).then_some(pattern)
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
            locations: trace.locations.clone(),
            guess,
        };
        while let Some(at) = operators
            .iter()
            .rposition(|other| !other.guess.accounts.is_disjoint(&merged.guess.accounts))
        {
            let mut earlier = operators.remove(at);
            earlier.kinds.extend(merged.kinds);
            earlier.children += merged.children;
            earlier.locations.extend(merged.locations);
            earlier.guess.accounts.extend(merged.guess.accounts);
            merged = earlier;
        }
        operators.push(merged);
    }
    operators.sort_by_key(|operator| std::cmp::Reverse(operator.children));
    operators
}
