//! What a cluster's pages say together: the time that they cover, and its gaps.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::page::{self, KEPT_FOR, Loss, Page, Serving};
use crate::records::report::coverage::{Coverage, Gap, GapKind};

/// A replica that has not written for this long is taken to be gone. It is three of its heartbeats.
const SILENT_FOR: SignedDuration = SignedDuration::from_mins(1);
/// One user's losses that are closer than this are one gap.
const SAME_LOSS: SignedDuration = SignedDuration::from_hours(1);

/// A ConfigMap with the history's label that is no page to this release.
#[derive(Clone, Debug)]
pub(crate) struct Unreadable {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) weight: usize,
    pub(super) created: Option<Timestamp>,
    pub(super) problem: &'static str,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the ConfigMap {} {}", self.name, self.problem)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    /// The oldest first.
    pub(crate) pages: Vec<Arc<Page>>,
    pub(crate) unreadable: Vec<Unreadable>,
    /// Pages whose records have moved, and which the leader has yet to delete.
    pub(super) replaced: Vec<Arc<Page>>,
}

impl History {
    pub(super) fn of(stored: Vec<Result<Arc<Page>, Unreadable>>) -> Self {
        let replaced_ids: HashSet<_> = stored
            .iter()
            .flatten()
            .flat_map(|page| page.header.replaces.clone())
            .collect();
        let mut history = Self::default();
        for page in stored {
            match page {
                Ok(page) if replaced_ids.contains(&page.id()) => history.replaced.push(page),
                Ok(page) => history.pages.push(page),
                Err(unreadable) => history.unreadable.push(unreadable),
            }
        }
        history
            .pages
            .sort_by(|a, b| (a.header.from, &a.name).cmp(&(b.header.from, &b.name)));
        history
    }

    /// What it counts against the budget, in bytes.
    pub(crate) fn weight(&self) -> usize {
        let readable: usize = self.pages.iter().map(|page| page.weight()).sum();
        let unreadable: usize = self.unreadable.iter().map(|page| page.weight).sum();
        readable + unreadable
    }

    /// Pages have random names, so two clusters have none in common.
    pub(crate) fn is_of_the_same_cluster_as(&self, other: &Self) -> bool {
        self.pages
            .iter()
            .take(8)
            .any(|page| other.pages.iter().any(|theirs| theirs.name == page.name))
    }

    /// The pages that may have a record from `time` on.
    pub(crate) fn since(&self, time: Timestamp) -> impl Iterator<Item = &Page> {
        self.pages
            .iter()
            .map(Arc::as_ref)
            .filter(move |page| page.header.until >= time)
    }

    pub(super) fn replicas(&self) -> BTreeMap<&str, &Serving> {
        page::latest(self.pages.iter().flat_map(|page| &page.header.serving))
    }

    /// How many replicas are serving now.
    pub(crate) fn serving(&self, now: Timestamp) -> usize {
        self.replicas()
            .values()
            .filter(|replica| !replica.stopped && now.duration_since(replica.until) < SILENT_FOR)
            .count()
    }

    /// Adds the time that it covers, when no replica was serving, and what was dropped.
    pub(crate) fn cover(&self, coverage: &mut Coverage, cluster: Option<&str>, now: Timestamp) {
        let mut spans: Vec<_> = self.replicas().into_values().collect();
        spans.sort_by_key(|span| span.from);
        let Some(first) = spans.first() else {
            return;
        };
        let last = spans
            .iter()
            .map(|span| span.until)
            .fold(first.until, Timestamp::max);
        // A replica can be older than the pages that are left.
        let start = first
            .from
            .max(last.saturating_sub(KEPT_FOR).unwrap_or(last));
        coverage.include(cluster, start, now.max(last));
        let mut served_until = start;
        for span in &spans {
            if span.from > served_until {
                coverage.add(Gap::new(
                    GapKind::NotServing,
                    cluster,
                    served_until,
                    Some(span.from),
                ));
            }
            served_until = served_until.max(span.until);
        }
        if self.serving(now) == 0 {
            coverage.add(Gap::new(GapKind::NotServing, cluster, last, None));
        }
        for (user, Loss { from, until, count }) in self.losses() {
            coverage.add(Gap {
                user: Some(user.clone()).filter(|user| !user.is_empty()),
                count: Some(count),
                ..Gap::new(GapKind::Dropped, cluster, from, Some(until))
            });
        }
    }

    fn losses(&self) -> Vec<(&String, Loss)> {
        let mut losses: Vec<_> = self
            .pages
            .iter()
            .flat_map(|page| &page.header.dropped.0)
            .map(|(user, loss)| (user, *loss))
            .collect();
        losses.sort_by_key(|(user, loss)| (*user, loss.from));
        losses.dedup_by(|(user, later), (earlier_user, earlier)| {
            let goes_on =
                user == earlier_user && later.from.duration_since(earlier.until) < SAME_LOSS;
            if goes_on {
                earlier.include(*later);
            }
            goes_on
        });
        losses
    }
}
