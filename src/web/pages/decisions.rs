//! The records, the newest first.

use std::cmp::Reverse;

use maud::{Markup, html};

use crate::policy::Mode;
use crate::records::{Record, against, detail};
use crate::verdict::Verdict;
use crate::web::filters::{self, Control, form, paged};
use crate::web::frame::{Page, notice};
use crate::web::html::{
    Links, Place, Query, acts, card, contested, fights, gaps, number, table, time, timeline, totals,
};
use crate::web::state::View;

pub(super) const HEADER: [&str; 6] = ["Time", "Outcome", "Reason", "Writer", "Object", "Holder"];
const FIELDS_SHOWN: usize = 3;

pub(super) fn page(view: &View<'_>, query: &Query) -> Page {
    let controls = vec![
        Control::Text("since", "Since", "7d or 2026-03-10"),
        Control::Text("namespace", "Namespace", "shop*"),
        Control::Text("object", "Object", "deploy/web"),
        Control::Text("user", "User", "alice"),
        Control::Text("holder", "Holder", "flux"),
        Control::Choice("verdict", "Verdict", vec!["Deny", "Defer", "Allow"]),
        Control::Text("reason", "Reason", "Takeover"),
    ];
    let content = match filters::parse(query) {
        Err(problem) => notice(format!("This filter cannot be used: {problem}")),
        Ok(_) if !view.has_records() => html! {},
        Ok(filter) => {
            let records = view.records(|record| filter.keeps(record));
            let (summary, links) = (
                view.summary(&records, &filter),
                view.links(query.with(&[("page", "")])),
            );
            let if_empty = if query.pairs().next().is_some() {
                "No record matches. Widen the filters, or clear them."
            } else {
                "Nothing is recorded yet. A record appears here within seconds when someone changes or deletes what \
                 another holds. If there is no policy, start with: tenure scan --suggest"
            };
            html! {
                section .wide { (totals(&summary, &links)) }
                (timeline(&summary, &links))
                @if !summary.fights.is_empty() { (fights(&summary, &links)) }
                @if !summary.covered.gaps.is_empty() { (gaps(&summary.covered)) }
                (card("records", "wide", "Records", &listing(records, "decisions", query, &links, if_empty)))
                (contested(&summary, &links))
                (acts("policy-changes", "Changes to policies", &summary.policy_changes, &links))
                @if summary.fights.is_empty() { (fights(&summary, &links)) }
                @if summary.covered.gaps.is_empty() { (gaps(&summary.covered)) }
            }
        }
    };
    Page {
        title: "Decisions".to_owned(),
        form: form("decisions", query, view.labels, controls),
        content,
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
    let ((outcome, tone), place, holder, detail) = (
        outcome(record),
        record.place(),
        against(record),
        detail(record),
    );
    let more = record
        .fields
        .len()
        .saturating_sub(FIELDS_SHOWN)
        .saturating_add(record.more_fields);
    html! {
        td .word {
            (time(record.last_time()))
            @if record.writes() > 1 { small { (number(record.writes())) " writes since " (record.time.strftime("%H:%M")) } }
        }
        td .word {
            span .badge.(tone) { (outcome) }
            @if record.verdict == Verdict::Deny {
                small { a href={ (Place::parse(&place, links.clusters).address()) "#" (record.reason) } { "What to do" } }
            }
        }
        td .word {
            (links.decisions(&[("reason", &record.reason.to_string())], record.reason.to_string()))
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
        }
        td .name {
            @if !holder.is_empty() { (links.decisions(&[("holder", holder)], holder)) }
            small { "policy " (record.policy) }
        }
    }
}
