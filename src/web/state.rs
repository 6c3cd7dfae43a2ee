//! All that the pages show.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use jiff::{SignedDuration, Timestamp};

use super::html::{Links, Query, StoredPolicies};
use super::inventory::{ScanResult, ScannedObject};
use super::records::Records;
use super::site::{ClusterData, Site};
use crate::commands::audit::Filter;
use crate::records::report::stories::Stories;
use crate::records::report::summary::{Summariser, Summary};
use crate::records::{RecordedWrite, SharedRecord};

/// An open page asks for news every two seconds.
const LEFT_AFTER_SECONDS: i64 = 20;

#[derive(Default)]
pub(super) struct UiState {
    pub(super) sites: Vec<Site>,
    files: Option<Arc<Records>>,
    /// The clusters that records name.
    clusters: Vec<String>,
    /// How far its clock is set ahead.
    pub(super) ahead: SignedDuration,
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
            .writes_since(None)
            .iter()
            .filter_map(|write| write.gravest().cluster.as_deref())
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

    pub(super) fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(self.ahead).unwrap_or(now)
    }

    pub(super) fn ask_for_a_scan(&self) {
        for site in &self.sites {
            self.change(site, |known| known.scan_asked = Some(Timestamp::now()));
        }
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
            now: self.now(),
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
    /// `filter` is what `filters` say.
    pub(super) fn links(&self, filters: Query, filter: &Filter) -> Links<'_> {
        Links {
            filters: Some(filters),
            since: filter.since,
            until: filter.until,
            clusters: self.labels,
        }
    }

    pub(super) fn policies(&self) -> StoredPolicies<'_> {
        let clusters = self.clusters.iter();
        clusters
            .map(|cluster| (cluster.label, cluster.known.policies.as_slice()))
            .collect()
    }

    /// Whether it can tell what is guarded.
    pub(super) fn knows_policies(&self) -> bool {
        self.inventories().all(|(_, scan)| scan.knows_policies)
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
    pub(super) fn writes(&self, filter: &Filter) -> Vec<Cow<'_, RecordedWrite>> {
        let mut writes: Vec<_> = self
            .sources()
            .flat_map(|source| source.writes_since(filter.since))
            .filter_map(|write| filter.write(write))
            .collect();
        writes.sort_by_key(|write| write.time);
        writes
    }

    /// A request lasts six hours, and its approval a day.
    pub(super) fn refusals_that_may_be_approved(&self) -> impl Iterator<Item = &SharedRecord> {
        let since = self.now.checked_sub(SignedDuration::from_hours(30)).ok();
        let writes = self
            .sources()
            .flat_map(move |source| source.writes_since(since));
        writes
            .filter(|write| !write.was_stored())
            .map(RecordedWrite::gravest)
    }

    /// Of `writes`, and of the stories that `filter` chooses.
    pub(super) fn summary(&self, writes: &[Cow<'_, RecordedWrite>], filter: &Filter) -> Summary {
        let mut summariser = Summariser::default();
        for write in writes {
            summariser.add(write);
        }
        let mut stories = Stories::default();
        for source in self.sources() {
            stories.absorb(filter.stories(source.stories(), self.now));
        }
        let mut summary = summariser.finish(stories);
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
