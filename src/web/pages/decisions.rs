//! The recorded writes, with their totals.

use maud::{Markup, html};

use super::listing::listing;
use crate::commands::audit::Filter;
use crate::web::filters::{self, Control, form};
use crate::web::frame::{WebPage, notice};
use crate::web::html::{Query, acts, card, contested, fights, gaps, number, timeline, totals};
use crate::web::state::Snapshot;

pub(super) fn page(view: &Snapshot<'_>, query: &Query) -> WebPage {
    let controls = vec![
        Control::text("since", "Since", "7d or 2026-03-10"),
        Control::text("until", "Until", "2026-03-10 09:00"),
        Control::text("namespace", "Namespace", "shop*"),
        Control::text("name", "Name", "web or deploy/web"),
        Control::text("user", "Writer", "alice"),
        Control::text("holder", "Holder", "flux"),
        Control::choice("operation", "Operation", vec!["create", "update", "delete"]),
        Control::choice("verdict", "Verdict", vec!["Deny", "Defer", "Allow"]),
        Control::text("reason", "Reason", "Takeover"),
    ];
    let content = match filters::parse(query, view.now) {
        Err(problem) => notice(format!("This filter cannot be used: {problem}")),
        Ok(_) if !view.has_records() => html! {},
        Ok(filter) => content(view, query, &filter),
    };
    WebPage {
        title: "Decisions".to_owned(),
        form: form("decisions", query, view.labels, controls),
        content,
    }
}

fn content(view: &Snapshot<'_>, query: &Query, filter: &Filter) -> Markup {
    let writes = view.writes(filter);
    let summary = view.summary(&writes, filter);
    let links = view.links(query.with(&[("page", "")]), filter);
    let if_empty = if query.is_empty() {
        "Nothing is recorded yet. A write appears here within seconds when someone changes or \
         deletes what another holds. If there is no policy, start with: tenure scan --suggest"
    } else {
        "No record matches. Widen the filters, or clear them."
    };
    let listing = listing(&writes, "decisions", query, &links, if_empty);
    let fights = fights(&summary, &links, &view.policies());
    let title = format!("Writes: {}", number(summary.records));
    // Fights and gaps go above the writes if there are any, and else to the end.
    html! {
        section .wide #totals { (totals(&summary, &links)) }
        (timeline(&summary, &links))
        @if !summary.fights.is_empty() { (fights) }
        @if !summary.covered.gaps.is_empty() { (gaps(&summary.covered)) }
        (card("records", "wide", title, &listing))
        (contested(&summary, &links))
        (acts("policy-changes", "Changes to policies", &summary.policy_changes, &links))
        @if summary.fights.is_empty() { (fights) }
        @if summary.covered.gaps.is_empty() { (gaps(&summary.covered)) }
    }
}
