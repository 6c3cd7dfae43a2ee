//! What is around every page: the navigation, and what could not be read.

use maud::{Markup, html};

use super::html::document;
use super::state::{ClusterView, View};
use crate::commands::shared::wording::listed;

const TABS: [(&str, &str); 4] = [
    ("", "Overview"),
    ("holders", "Holders"),
    ("decisions", "Decisions"),
    ("unlocks", "Unlocks and exceptions"),
];

pub(super) struct Page {
    pub(super) title: String,
    /// It stays as it is when there is news, so that nobody loses what they are typing.
    pub(super) form: Markup,
    pub(super) content: Markup,
}

/// Which answers a page is made of. It mentions the problems of only those.
#[derive(Clone, Copy)]
pub(super) struct Uses {
    pub(super) records: bool,
    pub(super) scan: bool,
}

/// The commands' messages put a command between backticks.
pub(super) fn with_code(text: &str) -> Markup {
    html! { @for (position, part) in text.split('`').enumerate() { @if position % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub(super) fn notice(text: impl AsRef<str>) -> Markup {
    html! { p .notice { (with_code(text.as_ref())) } }
}

fn notices(
    ClusterView {
        name, known, site, ..
    }: &ClusterView<'_>,
    uses: Uses,
) -> Vec<String> {
    let old = |has_value: bool| {
        if has_value {
            " What is shown of it is out of date."
        } else {
            ""
        }
    };
    if let Some(problem) = &known.checks.problem {
        return vec![format!(
            "Cannot read {name}: {problem}.{}",
            old(known.checks.value.is_some())
        )];
    }
    let (records, inventory, mut all) = (&known.records, &known.inventory, Vec::new());
    all.extend(
        known
            .suspension
            .iter()
            .map(|check| format!("In {name}, {}.", check.result.message)),
    );
    if uses.records {
        all.extend(
            records
                .is_awaited()
                .then(|| format!("Reading the history of {name}…")),
        );
        let stale = old(records.value.is_some());
        all.extend(
            records
                .problem
                .iter()
                .map(|problem| format!("Cannot read the history of {name}: {problem}.{stale}")),
        );
        let missing = records
            .value
            .iter()
            .map(|records| listed(&records.problems))
            .filter(|text| !text.is_empty());
        all.extend(
            missing.map(|problems| format!("The history of {name} is incomplete: {problems}.")),
        );
    }
    if uses.scan {
        all.extend(
            inventory
                .is_awaited()
                .then(|| format!("Scanning {name}… {}", known.progress)),
        );
        let stale = old(inventory.value.is_some());
        all.extend(
            inventory
                .problem
                .iter()
                .map(|problem| format!("Cannot scan {name}: {problem}.{stale}")),
        );
        let skipped = inventory
            .value
            .iter()
            .map(|scan| listed(&scan.skipped))
            .filter(|text| !text.is_empty());
        all.extend(skipped.map(|skipped| {
            format!("The scan of {name} is incomplete: {skipped} could not be read.")
        }));
        all.extend(
            site.namespace
                .iter()
                .map(|only| format!("Of {name}, only the namespace {only} is scanned.")),
        );
    }
    all
}

pub(super) fn framed(
    view: &View<'_>,
    tab: &str,
    uses: Uses,
    Page {
        title,
        form,
        content,
    }: &Page,
) -> String {
    let head = html! {
        link rel="stylesheet" href="./page.css";
        link rel="icon" href="./icon.svg";
        script src="./live.js" defer {}
    };
    let source = match view.clusters.as_slice() {
        _ if view.files.is_some() => "Log files".to_owned(),
        [only] => only.name.to_owned(),
        all => format!("{} clusters", all.len()),
    };
    let body = html! {
        a .skip href="#main" { "Skip to the content" }
        header { nav {
            b { "Tenure" }
            @for (page, label) in TABS { a href={ "./" (page) } aria-current=[(page == tab).then_some("page")] { (label) } }
            span { (source) }
        } }
        main #main {
            p .notice #offline role="alert" hidden { "tenure ui has stopped, so this page is out of date." }
            h1 { (title) }
            (form)
            .grid #live data-version=(view.version) {
                @for text in view.clusters.iter().flat_map(|cluster| notices(cluster, uses)) { (notice(text)) }
                @for (twin, first) in &view.twins { (notice(format!("{twin} is the same cluster as {first}."))) }
                @for problem in view.files.iter().flat_map(|files| &files.problems) { (notice(format!("{problem}."))) }
                (content)
            }
        }
        footer { "Times are in UTC. This page changes nothing, and shows only what your own rights can read." }
    };
    document(&format!("{title} · Tenure"), &head, &body)
}
