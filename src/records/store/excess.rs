//! Whose records go when the history is over its budget.

use std::collections::HashMap;

use super::page::Page;
use super::share::{Class, Outline, Share};

/// Divides a page's weight among its lines.
pub(super) struct LineScale {
    page_weight: usize,
    text_bytes: usize,
}

impl LineScale {
    pub(super) fn of(page: &Page) -> Self {
        Self {
            page_weight: page.weight(),
            text_bytes: page.header.text_bytes.max(1),
        }
    }

    /// What `line` counts against the budget, rounded up.
    pub(super) fn weigh(&self, line: &[u8]) -> usize {
        ((line.len() + 1) * self.page_weight).div_ceil(self.text_bytes)
    }
}

/// How much each share must lose for `needed` bytes to be freed.
///
/// Deletions and the trail give way only where they take more than half of what is kept.
pub(super) fn excess_by_share(pages: &[&Page], needed: usize) -> HashMap<Share, usize> {
    let weights = weights_by_share(pages);
    let room = weights.values().sum::<usize>().saturating_sub(needed);
    let (ordinary, guarded): (Vec<_>, Vec<_>) = weights
        .into_iter()
        .partition(|(share, _)| share.class == Class::Ordinary);
    let left_by_ordinary = room.saturating_sub(total(&ordinary));
    let room_for_guarded = total(&guarded).min(left_by_ordinary.max(room / 2));
    let mut excess = excess_over(guarded, room_for_guarded);
    excess.extend(excess_over(ordinary, room - room_for_guarded));
    excess
}

fn weights_by_share(pages: &[&Page]) -> HashMap<Share, usize> {
    let mut weights = HashMap::new();
    for page in pages {
        let scale = LineScale::of(page);
        for line in page.lines().unwrap_or_default() {
            *weights.entry(Outline::of(&line).share()).or_default() += scale.weigh(&line);
        }
    }
    weights
}

fn total(shares: &[(Share, usize)]) -> usize {
    shares.iter().map(|(_, weight)| weight).sum()
}

/// `room` is divided among the tenants, and each one's part among its accounts.
fn excess_over(shares: Vec<(Share, usize)>, room: usize) -> HashMap<Share, usize> {
    let mut tenants: HashMap<_, (Vec<_>, usize)> = HashMap::new();
    for (share, weight) in shares {
        let key = (share.tenant().to_owned(), share.class);
        let (accounts, tenant_weight) = tenants.entry(key).or_default();
        accounts.push((share, weight));
        *tenant_weight += weight;
    }
    let mut excess = HashMap::new();
    for tenant in levelled(tenants.into_values().collect(), room) {
        for account in levelled(tenant.owner, tenant.kept) {
            if account.kept < account.weight {
                excess.insert(account.owner, account.weight - account.kept);
            }
        }
    }
    excess
}

struct Allotment<T> {
    owner: T,
    weight: usize,
    kept: usize,
}

/// The heaviest are cut down to one level, at which all fit in `room`.
fn levelled<T>(mut weights: Vec<(T, usize)>, mut room: usize) -> Vec<Allotment<T>> {
    weights.sort_by_key(|(_, weight)| *weight);
    let count = weights.len();
    let mut allotments = Vec::with_capacity(count);
    for (served, (owner, weight)) in weights.into_iter().enumerate() {
        let kept = weight.min(room / (count - served));
        room -= kept;
        allotments.push(Allotment {
            owner,
            weight,
            kept,
        });
    }
    allotments
}
