//! How each namespace has fared in the last week, by the scan and the history.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use super::holders::{ClusterObject, NamespaceObjects, count, namespace_key, namespaces};
use super::week::Week;
use crate::commands::audit::remedies::Refusals;
use crate::policy::Mode;
use crate::records::RecordedWrite;
use crate::web::filters;
use crate::web::html::Query;
use crate::web::inventory::{Category, ScanResult, ScannedPolicy};
use crate::web::readiness::{Readiness, Trial};
use crate::web::state::ClusterSnapshot;

/// What else a policy guards, for which it is too soon to enforce it.
#[derive(Clone, Copy)]
pub(super) enum Obstacle<'v> {
    NotReady(&'v str),
    /// A namespace with no row, in which a controller would have been refused.
    Refusal(&'v str),
    NotScanned,
}

/// When a namespace's week began anew, and the words for why.
type Restart = (Timestamp, &'static str);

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
    /// Why it has not been watched for longer.
    pub(super) watched_since: &'static str,
    pub(super) trial: Trial,
    pub(super) readiness: Readiness,
    /// For `SplitFirst`: the policy, and what holds it up.
    pub(super) held_up_by: Option<(&'v str, Obstacle<'v>)>,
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

/// The last change to the rules in `namespace`. What was refused before it may now pass.
fn last_change_of_rules(
    namespace: &str,
    policies: &BTreeSet<&str>,
    scan: &ScanResult,
    week: &Week<'_>,
) -> Option<Restart> {
    let changes = policies.iter().filter_map(|name| week.last_change_of(name));
    let exception = week.exception_changes.get(namespace).copied();
    let created = scan.namespaces.get(namespace).map(|one| one.created);
    latest([
        (changes.max(), "its policy changed"),
        (exception, "an exception changed or ended"),
        (created, "it was made"),
    ])
}

/// Until when a refusal in `namespace` may have left no record.
fn last_doubt(
    namespace: &str,
    policies: &[&ScannedPolicy],
    scan: &ScanResult,
    week: &Week<'_>,
) -> Option<Restart> {
    let is_selected = policies.iter().any(|policy| policy.selects_namespaces);
    let labelled = scan.namespaces.get(namespace).and_then(|one| one.labelled);
    let unlocked = week.unlocked_writes.get(namespace).copied();
    latest([
        (Some(week.complete_from()?), "the records are complete"),
        (labelled.filter(|_| is_selected), "it was labelled"),
        (unlocked, "a controller wrote under an unlock"),
    ])
}

fn latest(events: [(Option<Timestamp>, &'static str); 3]) -> Option<Restart> {
    let known = events.map(|(time, why)| Some((time?, why)));
    known.into_iter().flatten().max()
}

fn trial_of<'v>(
    group: &NamespaceObjects<'_, 'v>,
    scan: &ScanResult,
    week: &Week<'v>,
) -> NamespaceTrial<'v> {
    let NamespaceObjects {
        cluster,
        namespace,
        items,
    } = *group;
    let names: BTreeSet<_> = guards(items).flatten().map(String::as_str).collect();
    let policies: Vec<_> = names
        .iter()
        .filter_map(|name| scan.policies.get(*name))
        .collect();
    let change = last_change_of_rules(namespace, &names, scan, week);
    let since = change.map_or(week.start, |(time, _)| time.max(week.start));
    let restart = last_doubt(namespace, &policies, scan, week).and_then(|it| change.max(Some(it)));
    let guarded = count(items, Category::Guarded);
    let mut on_trial: Vec<_> = names.iter().copied().collect();
    on_trial.retain(|name| scan.policies.get(*name).map(|one| one.mode) != Some(Mode::Enforce));
    let mut row = NamespaceTrial {
        cluster,
        namespace,
        held: items.len(),
        guarded: scan.knows_policies.then_some(guarded),
        policies: names,
        on_trial,
        since,
        watched_since: restart.map_or("", |(_, why)| why),
        trial: Trial {
            mode: mildest_mode(items, scan, |policy| policy.mode),
            spares_unknown_controllers: mildest_mode(items, scan, |one| one.unknown_controllers)
                != Some(Mode::Enforce),
            is_suspended: week.is_suspended,
            unguarded_objects: items.len() - guarded,
            contested_objects: count(items, Category::Contested),
            watched: restart.map(|(from, _)| week.now.duration_since(from)),
            blind: week.blind_since(since),
            controller_refusals: 0,
        },
        readiness: Readiness::Unknown,
        held_up_by: None,
        refusals: week.refusals.get(namespace).cloned().unwrap_or_default(),
    };
    row.trial.controller_refusals = row.count_refusals("controllers");
    if scan.knows_policies {
        row.readiness = row.trial.readiness();
    }
    row
}

/// By policy.
fn obstacles<'v>(trials: &[NamespaceTrial<'v>], week: &Week<'v>) -> HashMap<&'v str, Obstacle<'v>> {
    let mut obstacles = HashMap::new();
    for row in trials {
        let is_ready = row.readiness == Readiness::Ready || row.trial.mode == Some(Mode::Enforce);
        for policy in row.on_trial.iter().filter(|_| !is_ready) {
            let obstacle = Obstacle::NotReady(row.namespace);
            obstacles.entry(*policy).or_insert(obstacle);
        }
    }
    // A controller can also be refused where nothing is held now.
    let mut writes: Vec<_> = week.refusals.values().flatten().collect();
    writes.sort_by_key(|write| write.time);
    for write in writes {
        for record in write.answers() {
            if record.would_be_refused()
                && !record.is_by_a_person()
                && Some(write.time) >= week.last_change_of(&record.policy)
            {
                let obstacle = Obstacle::Refusal(record.object.home());
                obstacles.entry(&*record.policy).or_insert(obstacle);
            }
        }
    }
    obstacles
}

/// The policies that guard each object, where they are known.
fn guards<'v>(items: &[ClusterObject<'v>]) -> impl Iterator<Item = &'v BTreeSet<String>> {
    items.iter().filter_map(|(_, item)| item.policies.as_ref())
}

/// An object is as well guarded as its strictest policy makes it.
fn mildest_mode(
    items: &[ClusterObject<'_>],
    scan: &ScanResult,
    mode: fn(&ScannedPolicy) -> Mode,
) -> Option<Mode> {
    let strictest = |names: &BTreeSet<String>| {
        let policies = names.iter().filter_map(|name| scan.policies.get(name));
        policies.map(mode).max()
    };
    guards(items).filter_map(strictest).min()
}

/// One for each namespace with held objects.
pub(super) fn trials<'v>(
    cluster: &'v ClusterSnapshot<'_>,
    now: Timestamp,
) -> Vec<NamespaceTrial<'v>> {
    let Some(scan) = &cluster.known.inventory.value else {
        return Vec::new();
    };
    let week = Week::of(&cluster.known, now);
    let held: Vec<_> = scan
        .items
        .iter()
        .filter(|item| Category::Held.includes(item))
        .map(|item| (cluster.label, item))
        .collect();
    let mut trials: Vec<_> = namespaces(&held)
        .map(|group| trial_of(&group, scan, &week))
        .collect();
    let obstacles = obstacles(&trials, &week);
    let not_scanned = cluster
        .site
        .namespace
        .as_ref()
        .map(|_| Obstacle::NotScanned);
    for row in trials
        .iter_mut()
        .filter(|row| row.readiness == Readiness::Ready)
    {
        row.held_up_by = row.on_trial.iter().find_map(|policy| {
            let obstacle = obstacles.get(policy).copied().or(not_scanned)?;
            Some((*policy, obstacle))
        });
        if row.held_up_by.is_some() {
            row.readiness = Readiness::SplitFirst;
        }
    }
    trials
}
