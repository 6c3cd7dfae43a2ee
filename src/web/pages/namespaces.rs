//! Which namespaces are ready for `Enforce`.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use maud::{Markup, html};

use super::holders::{
    ClusterObject, NamespaceObjects, count, namespace_key, namespace_title, namespaces,
};
use crate::commands::shared::wording::listed;
use crate::policy::Mode;
use crate::records::Record;
use crate::records::report::coverage::{Covered, GapKind};
use crate::records::report::summary::Summariser;
use crate::verdict::Reason;
use crate::web::filters::paged;
use crate::web::html::{Query, card, number, table};
use crate::web::inventory::{Category, ScanResult};
use crate::web::readiness::{Readiness, TRIAL, Trial};
use crate::web::state::Snapshot;

struct NamespaceRow<'v> {
    cluster: &'v str,
    namespace: &'v str,
    held: usize,
    policies: BTreeSet<&'v str>,
    /// From when on the writes are counted.
    since: Timestamp,
    trial: Trial,
    readiness: Readiness,
    people_refusals: u64,
}

/// What one cluster's history says about the last week.
struct Week<'v> {
    covered: Option<Covered>,
    policy_changes: HashMap<&'v str, Timestamp>,
    /// By namespace, and by whether the writer is a person.
    refusals: HashMap<(&'v str, bool), Vec<&'v Record<'static>>>,
}

impl<'v> Week<'v> {
    fn of(view: &'v Snapshot<'_>, label: &str, start: Timestamp) -> Self {
        let covered = view
            .cluster(label)
            .map(|cluster| &cluster.known.records)
            .filter(|records| records.problem.is_none())
            .and_then(|records| records.value.as_ref())
            .map(|records| records.covered(Some(start), None));
        let mut week = Self {
            covered,
            policy_changes: HashMap::new(),
            refusals: HashMap::new(),
        };
        let records = view.records(|record| {
            (record.would_be_refused() || record.reason == Reason::PolicyChanged)
                && record.last_time() >= start
                && record.cluster.as_deref().unwrap_or_default() == label
        });
        for record in records {
            if record.reason == Reason::PolicyChanged {
                week.policy_changes.insert(&record.object.name, record.time);
            } else {
                week.refusals
                    .entry((&record.object.namespace, record.is_by_a_person()))
                    .or_default()
                    .push(record);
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

    fn count_refusals(&self, namespace: &str, by_people: bool, since: Timestamp) -> u64 {
        let Some(records) = self.refusals.get(&(namespace, by_people)) else {
            return 0;
        };
        let records = records.iter().copied();
        Summariser::would_refuse(records.filter(|record| record.last_time() >= since))
    }

    fn row(
        &self,
        group: &NamespaceObjects<'_, 'v>,
        scan: &ScanResult,
        now: Timestamp,
    ) -> NamespaceRow<'v> {
        let NamespaceObjects {
            cluster,
            namespace,
            items,
        } = *group;
        let policies: BTreeSet<_> = known_guards(items).flatten().map(String::as_str).collect();
        let last_change = policies
            .iter()
            .filter_map(|name| self.policy_changes.get(name))
            .max();
        let since = last_change.copied().unwrap_or(trial_start(now));
        let trial = Trial {
            mode: mildest_mode(items, scan),
            contested_objects: count(items, Category::Contested),
            watched: self
                .complete_from()
                .map(|from| now.duration_since(from.max(since))),
            controller_refusals: self.count_refusals(namespace, false, since),
        };
        let readiness = if known_guards(items).next().is_none() {
            Readiness::Unknown
        } else {
            trial.readiness()
        };
        NamespaceRow {
            cluster,
            namespace,
            held: count(items, Category::Held),
            policies,
            since,
            trial,
            readiness,
            people_refusals: self.count_refusals(namespace, true, since),
        }
    }
}

fn trial_start(now: Timestamp) -> Timestamp {
    now.saturating_sub(TRIAL).unwrap_or(now)
}

/// The policies that guard each object, where they are known.
fn known_guards<'v>(items: &[ClusterObject<'v>]) -> impl Iterator<Item = &'v BTreeSet<String>> {
    items.iter().filter_map(|(_, item)| item.policies.as_ref())
}

/// An object is as well guarded as its strictest policy makes it.
fn mildest_mode(items: &[ClusterObject<'_>], scan: &ScanResult) -> Option<Mode> {
    known_guards(items)
        .filter_map(|names| names.iter().filter_map(|name| scan.modes.get(name)).max())
        .min()
        .copied()
}

impl NamespaceRow<'_> {
    fn filters(&self) -> Query {
        Query::default().with(&[
            ("cluster", self.cluster),
            ("namespace", namespace_key(self.namespace)),
        ])
    }

    fn objects_address(&self, category: Category) -> String {
        self.filters()
            .with(&[("show", category.key())])
            .at("holders")
    }

    fn refusals_cell(&self, by: &str, count: u64) -> Markup {
        if self.trial.watched.is_none() {
            return html! { td .number.soft { "?" } };
        }
        if count == 0 {
            return html! { td .number.soft { "0" } };
        }
        let filters = self.filters().with(&[
            ("would-refuse", "on"),
            ("by", by),
            ("since", &format!("{:.3}", self.since)),
        ]);
        html! { td .number { a href=(filters.at("decisions")) { (number(count)) } } }
    }

    fn next_step(&self) -> Markup {
        let days = self.trial.watched.unwrap_or_default().as_hours() / 24;
        html! {
            @match self.readiness {
                Readiness::WouldStopAController => { "Run " code { "tenure audit --suggest" } }
                Readiness::Contested => {
                    "Settle the "
                    a href=(self.objects_address(Category::Contested)) { "contested objects" }
                }
                Readiness::Ready => { "Set " code { "mode: Enforce" } }
                Readiness::TooEarly => { "Watched for " (days) " of 7 days" }
                Readiness::Unknown => { "The history or the policies cannot be read" }
                Readiness::Unguarded => { "Run " code { "tenure scan --suggest" } }
                Readiness::Enforced => {}
            }
        }
    }

    fn render(&self) -> Markup {
        let (word, tone) = match self.readiness {
            Readiness::WouldStopAController | Readiness::Contested => ("Not ready", "bad"),
            Readiness::Ready => ("Ready", "good"),
            Readiness::TooEarly => ("Too early", "warn"),
            Readiness::Unknown => ("Not known", ""),
            Readiness::Unguarded => ("No policy", "warn"),
            Readiness::Enforced => ("Enforced", "good"),
        };
        html! {
            td { (namespace_title(self.cluster, self.namespace)) }
            td .word { span .badge.(tone) { (word) } }
            td {
                (listed(&self.policies))
                @if let Some(mode) = self.trial.mode { span .soft { " · " (mode) } }
            }
            td .number { a href=(self.objects_address(Category::Held)) { (number(self.held)) } }
            (self.refusals_cell("controllers", self.trial.controller_refusals))
            (self.refusals_cell("people", self.people_refusals))
            td .soft { (self.next_step()) }
        }
    }
}

pub(super) fn readiness(view: &Snapshot<'_>, query: &Query) -> Markup {
    let mut rows = Vec::new();
    for (label, scan) in view.inventories() {
        let week = Week::of(view, label, trial_start(view.now));
        let held: Vec<_> = scan
            .items
            .iter()
            .filter(|item| Category::Held.includes(item))
            .map(|item| (label, item))
            .collect();
        rows.extend(namespaces(&held).map(|group| week.row(&group, scan, view.now)));
    }
    rows.sort_by_key(|row| row.readiness);
    let (shown, paging) = paged(&rows, "", query);
    let header = [
        "Namespace",
        "State",
        "Policy",
        "#Held",
        "#Would refuse controllers",
        "#Would refuse people",
        "Next",
    ];
    let if_empty = "Nothing is held in any namespace, so there is nothing to enforce.";
    let content = html! {
        p {
            "A namespace is ready when Enforce would have stopped no controller for a week, "
            "with its policies as they are now."
        }
        (table(&header, shown.iter().map(NamespaceRow::render), if_empty))
        (paging)
    };
    card("readiness", "wide", "Ready for Enforce?", &content)
}
