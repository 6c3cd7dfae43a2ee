//! Is it working, how much is held, and what happened today?

use maud::{Markup, html};

use super::{holders, listing, namespaces};
use crate::commands::audit::{Filter, headline};
use crate::commands::doctor::Health;
use crate::commands::shared::wording::{counted, listed};
use crate::web::filters;
use crate::web::frame::{WebPage, with_code};
use crate::web::html::{Query, card, fights, gaps, report, table, timeline, totals};
use crate::web::site::ClusterData;
use crate::web::state::{ClusterSnapshot, Snapshot};

const LATEST_REFUSALS: usize = 5;

pub(super) fn page(view: &Snapshot<'_>, query: &Query) -> WebPage {
    let content = if view.files.is_some() {
        of_files(view)
    } else {
        of_clusters(view, query)
    };
    WebPage::without_form("Overview", content)
}

fn of_files(view: &Snapshot<'_>) -> Markup {
    let everything = Filter::default();
    let summary = view.summary(&view.writes(&everything), &everything);
    let links = view.links(Query::default(), &everything);
    html! { p .wide { (headline(&summary)) } (report(&summary, &links)) }
}

fn of_clusters(view: &Snapshot<'_>, query: &Query) -> Markup {
    let cluster = Query::default().with(&[("cluster", query.get("cluster").unwrap_or_default())]);
    let today = cluster.with(&[("since", "24h")]);
    let filter = filters::parse(&today, view.now).unwrap_or_default();
    let links = view.links(today, &filter);
    let mut writes = view.writes(&filter);
    let summary = view.summary(&writes, &filter);
    let is_scanned = view.inventories().next().is_some();
    writes.retain(|write| write.was_refused() || write.would_be_refused());
    let mut refusals = listing::rows(&writes);
    refusals.truncate(LATEST_REFUSALS);
    let states = view.clusters.iter().map(|cluster| health(cluster, view));
    html! {
        @let states = table(&["Cluster", "State", "Details"], states, "");
        (card("health", "half", "Is it working?", &states))
        @if is_scanned {
            @let items = view.items().collect::<Vec<_>>();
            (card("held", "half", "Objects", &holders::tiles(view, &items, &cluster, "")))
        }
        @if view.has_records() {
            (card("today", "wide", "The last 24 hours", &totals(&summary, &links)))
            (timeline(&summary, &links))
            @if !summary.fights.is_empty() { (fights(&summary, &links, &view.policies())) }
            @if !summary.covered.gaps.is_empty() { (gaps(&summary.covered)) }
        }
        @if is_scanned { (namespaces::readiness(view, query)) }
        @if !refusals.is_empty() {
            (card("latest", "wide", "The latest refusals", &listing::table(&refusals, &links)))
        }
    }
}

/// What `tenure doctor` finds. Few users may make all of its checks, and the history then still
/// says who serves.
fn health(cluster: &ClusterSnapshot<'_>, view: &Snapshot<'_>) -> Markup {
    let ClusterSnapshot {
        name, label, known, ..
    } = cluster;
    let has_history = known.records.value.is_some() && known.records.problem.is_none();
    let serving = has_history.then(|| known.history.serving(view.now));
    let is_certain = known.checks_with(Health::Unknown).next().is_none();
    let (word, tone) = match serving {
        _ if known.checks.problem.is_some() => ("Cannot be read", "bad"),
        _ if known.checks.is_awaited() => ("Checking…", ""),
        _ if known.suspension.is_some() => ("Suspended", "warn"),
        _ if known.checks_with(Health::Failed).next().is_some() => ("Not working", "bad"),
        _ if is_certain => ("Working", "good"),
        Some(0) => ("Not serving", "bad"),
        Some(_) => ("Serving", "good"),
        None => ("Not known", ""),
    };
    html! {
        td {
            @if label.is_empty() {
                (name)
            } @else {
                a href=(Query::default().with(&[("cluster", label)]).at("")) { (name) }
            }
        }
        td .word { span .badge.(tone) { (word) } }
        td { @if known.checks.problem.is_none() { (health_details(known, serving)) } }
    }
}

fn health_details(known: &ClusterData, serving: Option<usize>) -> Markup {
    let first_failure = known.checks_with(Health::Failed).take(1);
    let warnings = known.checks_with(Health::Warning);
    let unchecked: Vec<_> = known
        .checks_with(Health::Unknown)
        .map(|check| &check.name)
        .collect();
    html! {
        @if let Some(serving) = serving { (counted(serving, "replica")) " serving" }
        @for check in first_failure.chain(warnings) {
            small { (check.name) ": " (check.result.message) }
            @if let Some(help) = &check.result.help { small { "Help: " (with_code(help)) } }
        }
        @if !unchecked.is_empty() { small { "Not checked: " (listed(unchecked)) } }
    }
}
