//! The most frequent of any number of names.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;

const MAX_KEYS: usize = 20_000;
/// How long a list may be on a terminal.
pub(crate) const TOP: usize = 15;

/// Counts of the most frequent keys. When it is full, the rarer half is forgotten.
pub(super) struct RunningSummary<K> {
    counts: HashMap<K, u64>,
    pub(super) has_forgotten: bool,
}

impl<K> Default for RunningSummary<K> {
    fn default() -> Self {
        Self {
            counts: HashMap::default(),
            has_forgotten: false,
        }
    }
}

impl<K: Clone + Hash + Ord> RunningSummary<K> {
    pub(super) fn add(&mut self, key: K, count: u64) {
        if self.counts.len() >= MAX_KEYS {
            self.forget_the_rarer_half();
        }
        *self.counts.entry(key).or_default() += count;
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.has_forgotten |= other.has_forgotten;
        for (key, count) in other.counts {
            self.add(key, count);
        }
    }

    fn forget_the_rarer_half(&mut self) {
        let mut counts: Vec<_> = self.counts.values().copied().collect();
        let (_, median, _) = counts.select_nth_unstable(MAX_KEYS / 2);
        self.counts.retain(|_, count| *count > *median);
        self.has_forgotten = true;
    }

    pub(super) fn top(&self) -> impl Iterator<Item = (K, u64)> {
        let mut ranked: Vec<_> = self.counts.iter().collect();
        ranked.sort_unstable_by_key(|&(key, count)| (Reverse(count), key));
        ranked
            .into_iter()
            .take(TOP)
            .map(|(key, count)| (key.clone(), *count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_tally_keeps_what_is_frequent() {
        let mut tally = RunningSummary::default();
        for key in 1..=3 * MAX_KEYS {
            tally.add(key, 1);
            tally.add(0, 1);
        }
        assert!(tally.counts.len() <= MAX_KEYS && tally.has_forgotten);
        assert_eq!(tally.top().next(), Some((0, 3 * MAX_KEYS as u64)));
    }
}
