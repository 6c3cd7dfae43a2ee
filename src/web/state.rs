//! All that the pages show.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use jiff::Timestamp;

use super::html::{Links, Query};
use super::inventory::{ScanResult, ScannedObject};
use super::records::Records;
use super::site::{ClusterData, Site};
use crate::commands::audit::Filter;
use crate::records::Record;
use crate::records::report::summary::{Summariser, Summary};

/// An open page asks for news every two seconds.
const LEFT_AFTER_SECONDS: i64 = 20;

#[derive(Default)]
pub(super) struct UiState {
    pub(super) sites: Vec<Site>,
    files: Option<Arc<Records>>,
    /// The clusters that records name.
    clusters: Vec<String>,
    version: AtomicU64,
    last_visit: AtomicI64,
}

impl UiState {
    pub(super) fn of_clusters(sites: impl Iterator<Item = Site>) -> Self {
        let sites = sites.collect::<Vec<_>>();
        let clusters = if sites.len() > 1 {
            sites.iter().map(|site| site.member.name.clone()).collect()
        } else {
            Vec::new()
        };
        Self {
            sites,
            clusters,
            ..Self::default()
        }
    }

    pub(super) fn of_files(records: Records) -> Self {
        let clusters: BTreeSet<_> = records
            .iter()
            .filter_map(|record| record.cluster.as_deref())
            .collect();
        let clusters = clusters.into_iter().map(str::to_owned).collect();
        Self {
            files: Some(Arc::new(records)),
            clusters,
            ..Self::default()
        }
    }

    /// What tells a cluster from the others. It is empty if there is only one.
    pub(super) fn label<'s>(&self, site: &'s Site) -> &'s str {
        if self.sites.len() > 1 {
            &site.member.name
        } else {
            ""
        }
    }

    pub(super) fn change(&self, site: &Site, change: impl FnOnce(&mut ClusterData)) {
        site.with(change);
        self.version.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) fn version(&self) -> u64 {
        self.version.load(Ordering::SeqCst)
    }

    pub(super) fn note_a_visit(&self) {
        self.last_visit
            .store(Timestamp::now().as_second(), Ordering::Relaxed);
    }

    pub(super) fn is_looked_at(&self) -> bool {
        Timestamp::now().as_second() - self.last_visit.load(Ordering::Relaxed) < LEFT_AFTER_SECONDS
    }

    /// All clusters, or only the one that the page is filtered by.
    pub(super) fn view(&self, only: Option<&str>) -> Snapshot<'_> {
        let version = self.version();
        let mut clusters: Vec<ClusterSnapshot<'_>> = Vec::new();
        let mut twins = Vec::new();
        for site in &self.sites {
            let label = self.label(site);
            if only.is_some_and(|wanted| wanted != label) {
                continue;
            }
            let name = site.member.name.as_str();
            let known = site.with(|known| known.clone());
            let twin = clusters.iter().find(|other| {
                known
                    .history
                    .is_of_the_same_cluster_as(&other.known.history)
            });
            match twin {
                Some(twin) => twins.push((name, twin.name)),
                None => clusters.push(ClusterSnapshot {
                    name,
                    label,
                    site,
                    known,
                }),
            }
        }
        Snapshot {
            version,
            now: Timestamp::now(),
            clusters,
            twins,
            files: self.files.as_deref(),
            labels: &self.clusters,
        }
    }
}

pub(super) struct ClusterSnapshot<'s> {
    pub(super) name: &'s str,
    pub(super) label: &'s str,
    pub(super) site: &'s Site,
    pub(super) known: ClusterData,
}

/// The state at one moment, for one page.
pub(super) struct Snapshot<'s> {
    pub(super) version: u64,
    pub(super) now: Timestamp,
    pub(super) clusters: Vec<ClusterSnapshot<'s>>,
    /// Each context that leads to the same cluster as an earlier one, with that one. It would be
    /// counted twice.
    pub(super) twins: Vec<(&'s str, &'s str)>,
    pub(super) files: Option<&'s Records>,
    pub(super) labels: &'s [String],
}

impl Snapshot<'_> {
    pub(super) fn links(&self, filters: Query) -> Links<'_> {
        Links {
            filters: Some(filters),
            clusters: self.labels,
        }
    }

    fn sources(&self) -> impl Iterator<Item = &Records> {
        self.clusters
            .iter()
            .filter_map(|cluster| cluster.known.records.value.as_deref())
            .chain(self.files)
    }

    /// Whether there is anything to count. If not, a zero would be a false answer.
    pub(super) fn has_records(&self) -> bool {
        self.sources().next().is_some()
    }

    pub(super) fn cluster(&self, label: &str) -> Option<&ClusterSnapshot<'_>> {
        self.clusters.iter().find(|cluster| cluster.label == label)
    }

    /// The oldest first.
    pub(super) fn records(&self, keeps: impl Fn(&Record<'_>) -> bool) -> Vec<&Record<'static>> {
        let mut records: Vec<_> = self
            .sources()
            .flat_map(Records::iter)
            .filter(|record| keeps(record))
            .collect();
        records.sort_by_cached_key(|record| record.time);
        records
    }

    pub(super) fn summary(&self, records: &[&Record<'_>], filter: &Filter) -> Summary {
        let mut summary = Summariser::of(records.iter().copied());
        for source in self.sources() {
            let covered = source.covered(filter.since, filter.until);
            summary.covered.covers.extend(covered.covers);
            summary.covered.gaps.extend(covered.gaps);
        }
        summary.covered.gaps.sort_by_key(|gap| gap.from);
        summary
    }

    /// Each with its cluster's label.
    pub(super) fn inventories(&self) -> impl Iterator<Item = (&str, &ScanResult)> {
        self.clusters
            .iter()
            .filter_map(|cluster| Some((cluster.label, cluster.known.inventory.value.as_deref()?)))
    }

    pub(super) fn items(&self) -> impl Iterator<Item = (&str, &ScannedObject)> {
        self.inventories()
            .flat_map(|(label, inventory)| inventory.items.iter().map(move |item| (label, item)))
    }
}
