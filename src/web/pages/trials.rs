//! How each namespace has fared in the last week, by the scan and the history.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp, Unit};

use super::holders::{ClusterObject, NamespaceObjects, count, namespace_key, namespaces};
use crate::commands::audit::remedies::Refusals;
use crate::commands::doctor::Health;
use crate::policy::Mode;
use crate::records::RecordedWrite;
use crate::records::report::coverage::{Covered, GapKind};
use crate::web::filters;
use crate::web::html::Query;
use crate::web::inventory::{Category, ScanResult};
use crate::web::readiness::{Readiness, TRIAL, Trial};
use crate::web::state::ClusterSnapshot;

pub(super) struct NamespaceTrial<'v> {
    pub(super) cluster: &'v str,
    pub(super) namespace: &'v str,
    pub(super) held: usize,
    /// Nothing if the policies are not known.
    pub(super) guarded: Option<usize>,
    pub(super) policies: BTreeSet<&'v str>,
    /// Those of them that are not enforced.
    pub(super) on_trial: Vec<&'v str>,
    /// From when on the writes are counted.
    pub(super) since: Timestamp,
    pub(super) trial: Trial,
    pub(super) readiness: Readiness,
    /// For `SplitFirst`: the policy, and its namespace that is not ready, if that is known.
    pub(super) held_up_by: Option<(&'v str, Option<&'v str>)>,
    /// What `Enforce` would have refused there in the week.
    refusals: Vec<&'v RecordedWrite>,
}

impl<'v> NamespaceTrial<'v> {
    pub(super) fn filters(&self) -> Query {
        Query::default().with(&[
            ("cluster", self.cluster),
            ("namespace", namespace_key(self.namespace)),
        ])
    }

    /// `by` is `people` or `controllers`.
    pub(super) fn refusals_query(&self, by: &str) -> Query {
        let since = self.since.to_string();
        self.filters()
            .with(&[("would-refuse", "on"), ("by", by), ("since", &since)])
    }

    /// By the filter that the count links to.
    fn refusals_by(&self, by: &str) -> Vec<&'v RecordedWrite> {
        let mut writes = self.refusals.clone();
        if !writes.is_empty()
            && let Ok(filter) = filters::parse(&self.refusals_query(by), self.since)
        {
            writes.retain(|write| filter.write(write).is_some());
        }
        writes
    }

    pub(super) fn count_refusals(&self, by: &str) -> u64 {
        self.refusals_by(by).iter().map(|write| write.count).sum()
    }

    /// What `audit --suggest` would start from.
    pub(super) fn to_let_through(&self) -> Refusals {
        let mut refusals = Refusals::default();
        for write in self.refusals_by("controllers") {
            write.answers().for_each(|record| refusals.add(record));
        }
        refusals
    }
}

/// What one cluster's history says about the last week.
#[derive(Default)]
struct Week<'v> {
    start: Timestamp,
    now: Timestamp,
    /// Nothing if there is no history to go by.
    covered: Option<Covered>,
    policy_changes: HashMap<&'v str, Timestamp>,
    /// By namespace. A Namespace's own count there, and as cluster-scoped.
    refusals: HashMap<&'v str, Vec<&'v RecordedWrite>>,
}

impl<'v> Week<'v> {
    fn of(cluster: &'v ClusterSnapshot<'_>, now: Timestamp) -> Self {
        // On the hour, so that the links stay as they are.
        let start = now.checked_sub(TRIAL + SignedDuration::from_mins(30));
        let start = start
            .and_then(|start| start.round(Unit::Hour))
            .unwrap_or(now);
        let mut week = Self {
            start,
            now,
            ..Self::default()
        };
        let history = &cluster.known.records;
        let Some(records) = &history.value else {
            return week;
        };
        // A Tenure that the API server cannot call records nothing, and leaves no gap.
        let is_failing = cluster.known.checks_with(Health::Failed).next().is_some();
        if history.problem.is_none() && !is_failing && !records.is_damaged {
            week.covered = Some(records.covered(Some(start), None));
        }
        for change in records.policy_changes(start) {
            let name = &change.gravest().object.name;
            week.policy_changes.insert(name, change.time);
        }
        let writes = records.writes_since(Some(start)).iter();
        for write in writes.filter(|write| write.would_be_refused()) {
            let object = &write.gravest().object;
            for namespace in BTreeSet::from([&object.namespace, object.home()]) {
                week.refusals.entry(namespace).or_default().push(write);
            }
        }
        week
    }

    /// Since when no record is missing. Those that were dropped might have been refusals.
    fn complete_from(&self) -> Option<Timestamp> {
        let covered = self.covered.as_ref()?;
        let start = covered.covers.first()?.from;
        let dropped = covered
            .gaps
            .iter()
            .filter(|gap| gap.kind == GapKind::Dropped);
        Some(dropped.filter_map(|gap| gap.until).fold(start, Ord::max))
    }

    fn blind_since(&self, since: Timestamp) -> SignedDuration {
        let gaps = self.covered.iter().flat_map(|covered| &covered.gaps);
        let blind = gaps.filter(|gap| matches!(gap.kind, GapKind::NotServing | GapKind::Suspended));
        let lengths = blind.map(|gap| {
            let end = gap.until.unwrap_or(self.now).min(self.now);
            end.duration_since(gap.from.max(since))
        });
        lengths.filter(SignedDuration::is_positive).sum()
    }

    fn last_change_of(&self, policy: &str) -> Timestamp {
        let change = self.policy_changes.get(policy);
        change.copied().unwrap_or(self.start)
    }

    fn trial_of(&self, group: &NamespaceObjects<'_, 'v>, scan: &ScanResult) -> NamespaceTrial<'v> {
        let NamespaceObjects {
            cluster,
            namespace,
            items,
        } = *group;
        let policies: BTreeSet<_> = guards(items).flatten().map(String::as_str).collect();
        let changes = policies.iter().map(|name| self.last_change_of(name));
        let created = scan.created.get(namespace).copied();
        let since = changes.chain(created).fold(self.start, Ord::max);
        let guarded = count(items, Category::Guarded);
        let mut on_trial: Vec<_> = policies.iter().copied().collect();
        on_trial.retain(|name| scan.modes.get(*name) != Some(&Mode::Enforce));
        let complete_from = self.complete_from().map(|from| from.max(since));
        let mut row = NamespaceTrial {
            cluster,
            namespace,
            held: items.len(),
            guarded: scan.knows_policies.then_some(guarded),
            policies,
            on_trial,
            since,
            trial: Trial {
                mode: mildest_mode(items, scan),
                unguarded_objects: items.len() - guarded,
                contested_objects: count(items, Category::Contested),
                watched: complete_from.map(|from| self.now.duration_since(from)),
                blind: self.blind_since(since),
                controller_refusals: 0,
            },
            readiness: Readiness::Unknown,
            held_up_by: None,
            refusals: self.refusals.get(namespace).cloned().unwrap_or_default(),
        };
        row.trial.controller_refusals = row.count_refusals("controllers");
        if scan.knows_policies {
            row.readiness = row.trial.readiness();
        }
        row
    }

    /// For each policy, a namespace in which enforcing it would be too soon.
    fn obstacles(&self, trials: &[NamespaceTrial<'v>]) -> HashMap<&'v str, &'v str> {
        let mut obstacles = HashMap::new();
        for row in trials {
            let is_ready = matches!(
                row.readiness,
                Readiness::Ready | Readiness::PartlyEnforced | Readiness::Enforced
            );
            for policy in row.on_trial.iter().filter(|_| !is_ready) {
                obstacles.entry(*policy).or_insert(row.namespace);
            }
        }
        // A controller can also be refused where nothing is held now.
        let mut writes: Vec<_> = self.refusals.values().flatten().collect();
        writes.sort_by_key(|write| write.time);
        for write in writes {
            for record in write.answers() {
                if record.would_be_refused()
                    && !record.is_by_a_person()
                    && write.time >= self.last_change_of(&record.policy)
                {
                    obstacles.insert(&record.policy, record.object.home());
                }
            }
        }
        obstacles
    }
}

/// The policies that guard each object, where they are known.
fn guards<'v>(items: &[ClusterObject<'v>]) -> impl Iterator<Item = &'v BTreeSet<String>> {
    items.iter().filter_map(|(_, item)| item.policies.as_ref())
}

/// An object is as well guarded as its strictest policy makes it.
fn mildest_mode(items: &[ClusterObject<'_>], scan: &ScanResult) -> Option<Mode> {
    guards(items)
        .filter_map(|names| names.iter().filter_map(|name| scan.modes.get(name)).max())
        .min()
        .copied()
}

/// One for each namespace with held objects.
pub(super) fn trials<'v>(
    cluster: &'v ClusterSnapshot<'_>,
    now: Timestamp,
) -> Vec<NamespaceTrial<'v>> {
    let Some(scan) = &cluster.known.inventory.value else {
        return Vec::new();
    };
    let week = Week::of(cluster, now);
    let held: Vec<_> = scan
        .items
        .iter()
        .filter(|item| Category::Held.includes(item))
        .map(|item| (cluster.label, item))
        .collect();
    let mut trials: Vec<_> = namespaces(&held)
        .map(|group| week.trial_of(&group, scan))
        .collect();
    let obstacles = week.obstacles(&trials);
    let has_seen_the_others = cluster.site.namespace.is_none();
    for row in trials
        .iter_mut()
        .filter(|row| row.readiness == Readiness::Ready)
    {
        row.held_up_by = row.on_trial.iter().find_map(|policy| {
            let other = obstacles.get(policy).copied();
            (other.is_some() || !has_seen_the_others).then_some((*policy, other))
        });
        if row.held_up_by.is_some() {
            row.readiness = Readiness::SplitFirst;
        }
    }
    trials
}
