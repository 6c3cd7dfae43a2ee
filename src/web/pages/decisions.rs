//! The records, the newest first.

use std::cmp::Reverse;

use maud::{Markup, html};

use crate::commands::audit::Filter;
use crate::policy::Mode;
use crate::records::{Record, against, detail};
use crate::verdict::Verdict;
use crate::web::filters::{self, Control, form, paged};
use crate::web::frame::{WebPage, notice};
use crate::web::html::{
    Links, ObjectRef, Query, acts, card, contested, fights, gaps, number, table, time, timeline,
    totals,
};
use crate::web::state::Snapshot;

pub(super) const HEADER: [&str; 6] = ["Time", "Outcome", "Reason", "Writer", "Object", "Holder"];
const FIELDS_SHOWN: usize = 3;

pub(super) fn page(view: &Snapshot<'_>, query: &Query) -> WebPage {
    let controls = vec![
        Control::text("since", "Since", "7d or 2026-03-10"),
        Control::text("namespace", "Namespace", "shop*"),
        Control::text("object", "Object", "deploy/web"),
        Control::text("user", "User", "alice"),
        Control::text("holder", "Holder", "flux"),
        Control::choice("verdict", "Verdict", vec!["Deny", "Defer", "Allow"]),
        Control::text("reason", "Reason", "Takeover"),
    ];
    let content = match filters::parse(query) {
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
    let records = view.records(|record| filter.keeps(record));
    let summary = view.summary(&records, filter);
    let links = view.links(query.with(&[("page", "")]));
    let if_empty = if query.pairs().next().is_some() {
        "No record matches. Widen the filters, or clear them."
    } else {
        "Nothing is recorded yet. A record appears here within seconds when someone changes or \
         deletes what another holds. If there is no policy, start with: tenure scan --suggest"
    };
    let listing = listing(records, "decisions", query, &links, if_empty);
    // Fights and gaps go above the records if there are any, and else to the end.
    html! {
        section .wide { (totals(&summary, &links)) }
        (timeline(&summary, &links))
        @if !summary.fights.is_empty() { (fights(&summary, &links)) }
        @if !summary.covered.gaps.is_empty() { (gaps(&summary.covered)) }
        (card("records", "wide", "Records", &listing))
        (contested(&summary, &links))
        (acts("policy-changes", "Changes to policies", &summary.policy_changes, &links))
        @if summary.fights.is_empty() { (fights(&summary, &links)) }
        @if summary.covered.gaps.is_empty() { (gaps(&summary.covered)) }
    }
}

/// What became of the write, and how alarming that is.
fn outcome(record: &Record<'_>) -> (&'static str, &'static str) {
    match (record.verdict, record.mode == Mode::Enforce) {
        _ if record.dry_run => ("Dry run", ""),
        (Verdict::Deny, true) => ("Refused", "bad"),
        (Verdict::Deny, false) => ("Would refuse", "warn"),
        (Verdict::Defer, true) => ("Deferred", "warn"),
        (Verdict::Defer, false) => ("Would defer", ""),
        (Verdict::Allow, _) => ("Allowed", ""),
    }
}

/// `page` is the page that the table is on.
pub(super) fn listing(
    mut records: Vec<&Record<'_>>,
    page: &str,
    query: &Query,
    links: &Links<'_>,
    if_empty: &str,
) -> Markup {
    records.reverse();
    records.sort_by_cached_key(|record| Reverse(record.last_time()));
    let (shown, paging) = paged(&records, page, query);
    let rows = shown.iter().map(|record| row(record, links));
    html! { (table(&HEADER, rows, if_empty)) (paging) }
}

pub(super) fn row(record: &Record<'_>, links: &Links<'_>) -> Markup {
    let (outcome, tone) = outcome(record);
    let place = record.place();
    let holder = against(record);
    let detail = detail(record);
    let reason = record.reason.to_string();
    let more = record
        .fields
        .len()
        .saturating_sub(FIELDS_SHOWN)
        .saturating_add(record.more_fields);
    html! {
        td .word {
            (time(record.last_time()))
            @if record.writes() > 1 {
                small { (number(record.writes())) " writes since " (record.time.strftime("%H:%M")) }
            }
        }
        td .word {
            span .badge.(tone) { (outcome) }
            @if record.verdict == Verdict::Deny {
                @let address = ObjectRef::parse(&place, links.clusters).address();
                small { a href={ (address) "#" (reason) } { "What to do" } }
            }
        }
        td .word {
            (links.decisions(&[("reason", &reason)], &reason))
            small { (record.operation.to_lowercase()) }
        }
        td .name {
            @match record.party().strip_prefix("system:serviceaccount:") {
                Some(account) => {
                    (links.decisions(&[("user", record.party())], account.replacen(':', "/", 1)))
                    small { "ServiceAccount" }
                }
                None => (links.decisions(&[("user", record.party())], record.party())),
            }
        }
        td {
            (links.object(&place))
            @for field in record.fields.iter().take(FIELDS_SHOWN) { small { (field.path) } }
            @if more > 0 { small { "and " (number(more)) " more" } }
            @if !detail.is_empty() { small { (detail) } }
            @if let Some(command) = record.command() { small { code { (command) } } }
        }
        td .name {
            @if !holder.is_empty() { (links.decisions(&[("holder", holder)], holder)) }
            small { "policy " (record.policy) }
        }
    }
}
