//! Which namespaces are ready for `Enforce`.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use maud::{Markup, html};

use super::holders::{Found, namespace_key, namespace_title, namespaces};
use crate::commands::shared::wording::listed;
use crate::records::Record;
use crate::records::report::coverage::{Covered, GapKind};
use crate::records::report::summary::Summariser;
use crate::verdict::Reason;
use crate::web::filters::paged;
use crate::web::html::{Query, card, number, table};
use crate::web::inventory::{Inventory, Kind};
use crate::web::readiness::{Readiness, TRIAL, Trial};
use crate::web::state::View;

struct Row<'v> {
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
    fn of(view: &'v View<'_>, label: &str, start: Timestamp) -> Self {
        let records = view
            .clusters
            .iter()
            .find(|cluster| cluster.label == label)
            .map(|cluster| &cluster.known.records);
        let complete = records
            .filter(|records| records.problem.is_none())
            .and_then(|records| records.value.as_ref());
        let covered = complete.map(|records| records.covered(Some(start), None));
        let mut week = Self {
            covered,
            policy_changes: HashMap::new(),
            refusals: HashMap::new(),
        };
        let matters = |record: &Record<'_>| {
            (record.would_be_refused() || record.reason == Reason::PolicyChanged)
                && record.last_time() >= start
                && record.cluster.as_deref().unwrap_or_default() == label
        };
        for record in view.records(matters) {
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

    fn row(
        &self,
        (cluster, namespace, items): (&'v str, &'v str, &[Found<'v>]),
        scan: &Inventory,
        now: Timestamp,
    ) -> Row<'v> {
        let count = |kind: Kind| items.iter().filter(|(_, item)| kind.includes(item)).count();
        let guards = || items.iter().filter_map(|(_, item)| item.policies.as_ref());
        let policies: BTreeSet<_> = guards().flatten().map(String::as_str).collect();
        // An object is as well guarded as its strictest policy makes it.
        let mode = guards()
            .filter_map(|names| names.iter().filter_map(|name| scan.modes.get(name)).max())
            .min();
        // Records that were dropped might have been refusals.
        let complete_from = self.covered.as_ref().and_then(|Covered { covers, gaps }| {
            let dropped = gaps
                .iter()
                .filter(|gap| gap.kind == GapKind::Dropped)
                .filter_map(|gap| gap.until);
            dropped.chain([covers.first()?.from]).max()
        });
        let changed = policies
            .iter()
            .filter_map(|name| self.policy_changes.get(name))
            .max()
            .copied();
        let since = changed.unwrap_or(now.saturating_sub(TRIAL).unwrap_or(now));
        let refusals = |by_people| {
            let records = self
                .refusals
                .get(&(namespace, by_people))
                .into_iter()
                .flatten()
                .copied();
            Summariser::would_refuse(records.filter(|record| record.last_time() >= since))
        };
        let trial = Trial {
            mode: mode.copied(),
            contested_objects: count(Kind::Contested),
            watched: complete_from.map(|from| now.duration_since(from.max(since))),
            controller_refusals: refusals(false),
        };
        let readiness = if guards().next().is_none() {
            Readiness::Unknown
        } else {
            trial.readiness()
        };
        Row {
            cluster,
            namespace,
            held: count(Kind::Held),
            policies,
            since,
            trial,
            readiness,
            people_refusals: refusals(true),
        }
    }
}

impl Row<'_> {
    fn render(&self) -> Markup {
        let here = Query::default().with(&[
            ("cluster", self.cluster),
            ("namespace", namespace_key(self.namespace)),
        ]);
        let objects = |show| here.with(&[("show", show)]).at("holders");
        let refusals = |by, count: u64| {
            let address = here.with(&[
                ("would-refuse", "on"),
                ("by", by),
                ("since", &format!("{:.3}", self.since)),
            ]);
            html! { @match count {
                _ if self.trial.watched.is_none() => td .number.soft { "?" },
                0 => td .number.soft { "0" },
                _ => td .number { a href=(address.at("decisions")) { (number(count)) } },
            } }
        };
        let days = self.trial.watched.unwrap_or_default().as_hours() / 24;
        let (word, tone, next) = match self.readiness {
            Readiness::WouldStopAController => (
                "Not ready",
                "bad",
                html! { "Run " code { "tenure audit --suggest" } },
            ),
            Readiness::Contested => (
                "Not ready",
                "bad",
                html! { "Settle the " a href=(objects("contested")) { "contested objects" } },
            ),
            Readiness::Ready => ("Ready", "good", html! { "Set " code { "mode: Enforce" } }),
            Readiness::TooEarly => (
                "Too early",
                "warn",
                html! { "Watched for " (days) " of 7 days" },
            ),
            Readiness::Unknown => (
                "Not known",
                "",
                html! { "The history or the policies cannot be read" },
            ),
            Readiness::Unguarded => (
                "No policy",
                "warn",
                html! { "Run " code { "tenure scan --suggest" } },
            ),
            Readiness::Enforced => ("Enforced", "good", html! {}),
        };
        html! {
            td { (namespace_title(self.cluster, self.namespace)) }
            td .word { span .badge.(tone) { (word) } }
            td { (listed(&self.policies)) @if let Some(mode) = self.trial.mode { span .soft { " · " (mode) } } }
            td .number { a href=(objects("held")) { (number(self.held)) } }
            (refusals("controllers", self.trial.controller_refusals))
            (refusals("people", self.people_refusals))
            td .soft { (next) }
        }
    }
}

pub(super) fn readiness(view: &View<'_>, query: &Query) -> Markup {
    let mut rows = Vec::new();
    for (label, scan) in view.inventories() {
        let week = Week::of(
            view,
            label,
            view.now.saturating_sub(TRIAL).unwrap_or(view.now),
        );
        let held: Vec<_> = scan
            .items
            .iter()
            .filter(|item| Kind::Held.includes(item))
            .map(|item| (label, item))
            .collect();
        rows.extend(namespaces(&held).map(|group| week.row(group, scan, view.now)));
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
    let content = html! {
        p { "A namespace is ready when Enforce would have stopped no controller for a week, with its policies as they are now." }
        (table(&header, shown.iter().map(Row::render), "Nothing is held in any namespace, so there is nothing to enforce."))
        (paging)
    };
    card("readiness", "wide", "Ready for Enforce?", &content)
}
