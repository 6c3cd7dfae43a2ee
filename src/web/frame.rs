//! What is around every page: the navigation, and what could not be read.

use maud::{Markup, html};

use super::html::document;
use super::site::Latest;
use super::state::{ClusterSnapshot, Snapshot};
use crate::commands::shared::wording::listed;

const TABS: [(&str, &str); 4] = [
    ("", "Overview"),
    ("holders", "Holders"),
    ("decisions", "Decisions"),
    ("unlocks", "Unlocks and exceptions"),
];

pub(super) struct WebPage {
    pub(super) title: String,
    /// It stays as it is when there is news, so that nobody loses what they are typing.
    pub(super) form: Markup,
    pub(super) content: Markup,
}

impl WebPage {
    pub(super) fn without_form(title: impl Into<String>, content: Markup) -> Self {
        Self {
            title: title.into(),
            form: html! {},
            content,
        }
    }
}

/// Which answers a page is made of. It mentions the problems of only those.
#[derive(Clone, Copy)]
pub(super) struct Uses {
    pub(super) records: bool,
    pub(super) scan: bool,
}

/// The commands' messages put a command between backticks.
pub(super) fn with_code(text: &str) -> Markup {
    html! {
        @for (position, part) in text.split('`').enumerate() {
            @if position % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub(super) fn notice(text: impl AsRef<str>) -> Markup {
    html! { p .notice { (with_code(text.as_ref())) } }
}

/// Nothing if the latest try succeeded.
fn failure<T>(action: &str, name: &str, latest: &Latest<T>) -> Option<String> {
    let problem = latest.problem.as_ref()?;
    let stale = if latest.value.is_some() {
        " What is shown of it is out of date."
    } else {
        ""
    };
    Some(format!("Cannot {action} {name}: {problem}.{stale}"))
}

fn notices(cluster: &ClusterSnapshot<'_>, uses: Uses) -> Vec<String> {
    let ClusterSnapshot { name, known, .. } = cluster;
    if let Some(failure) = failure("read", name, &known.checks) {
        return vec![failure];
    }
    let mut notices = Vec::new();
    if let Some(check) = &known.suspension {
        notices.push(format!("In {name}, {}.", check.result.message));
    }
    if uses.records {
        notices.extend(history_notices(cluster));
    }
    if uses.scan {
        notices.extend(scan_notices(cluster));
    }
    notices
}

fn history_notices(cluster: &ClusterSnapshot<'_>) -> Vec<String> {
    let ClusterSnapshot { name, known, .. } = cluster;
    let mut notices = Vec::new();
    if known.records.is_awaited() {
        notices.push(format!("Reading the history of {name}…"));
    }
    notices.extend(failure("read the history of", name, &known.records));
    if let Some(records) = &known.records.value {
        let problems = listed(&records.problems);
        if !problems.is_empty() {
            notices.push(format!("The history of {name} is incomplete: {problems}."));
        }
    }
    notices
}

fn scan_notices(cluster: &ClusterSnapshot<'_>) -> Vec<String> {
    let ClusterSnapshot { name, known, .. } = cluster;
    let mut notices = Vec::new();
    if known.inventory.is_awaited() {
        notices.push(format!("Scanning {name}… {}", known.progress));
    }
    notices.extend(failure("scan", name, &known.inventory));
    if let Some(scan) = &known.inventory.value {
        let skipped = listed(&scan.skipped);
        if !skipped.is_empty() {
            notices.push(format!(
                "The scan of {name} is incomplete: {skipped} could not be read."
            ));
        }
    }
    if let Some(only) = &cluster.site.namespace {
        notices.push(format!("Of {name}, only the namespace {only} is scanned."));
    }
    notices
}

pub(super) fn framed(view: &Snapshot<'_>, tab: &str, uses: Uses, page: &WebPage) -> String {
    let WebPage {
        title,
        form,
        content,
    } = page;
    let head = html! {
        link rel="stylesheet" href="./page.css";
        link rel="icon" href="./icon.svg";
        script src="./live.js" defer {}
    };
    let source = match view.clusters.as_slice() {
        _ if view.files.is_some() => "Log files".to_owned(),
        [only] => only.name.to_owned(),
        clusters => format!("{} clusters", clusters.len()),
    };
    let body = html! {
        a .skip href="#main" { "Skip to the content" }
        header { nav {
            b { "Tenure" }
            @for (name, label) in TABS {
                a href={ "./" (name) } aria-current=[(name == tab).then_some("page")] { (label) }
            }
            span { (source) }
        } }
        main #main {
            p .notice #offline role="alert" hidden {
                "tenure ui has stopped, so this page is out of date."
            }
            p .notice #paused role="status" hidden {
                "There is news, which waits so that you keep your place. "
                button type="button" { "Show it" }
            }
            h1 { (title) }
            (form)
            .grid #live data-version=(view.version) {
                @for cluster in &view.clusters {
                    @for text in notices(cluster, uses) { (notice(text)) }
                }
                @for (twin, first) in &view.twins {
                    (notice(format!("{twin} is the same cluster as {first}.")))
                }
                @if let Some(files) = view.files {
                    @for problem in &files.problems { (notice(format!("{problem}."))) }
                }
                (content)
            }
        }
        footer {
            "Times are in UTC. "
            "This page changes nothing, and shows only what your own rights can read."
        }
    };
    document(&format!("{title} · Tenure"), &head, &body)
}
