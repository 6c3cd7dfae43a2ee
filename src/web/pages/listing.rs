//! A list of writes, the newest first.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use maud::{Markup, html};

use crate::commands::audit::patterns::shown_account;
use crate::commands::shared::wording::listed;
use crate::fields::text::digest;
use crate::policy::Mode;
use crate::records::{Record, RecordedWrite, against, detail};
use crate::verdict::{Reason, Verdict};
use crate::web::filters::paged;
use crate::web::html::{Links, ObjectRef, Query, copyable, header, long_name, number, time};

const FIELDS_SHOWN: usize = 3;
/// A write that is only repeated gets one row for each period of this length.
const FOLDED_SECONDS: i64 = 600;

/// A write and its repeats. It keeps its place in the list as they arrive.
pub(super) struct Row<'w> {
    first: &'w RecordedWrite,
    count: u64,
    last: Timestamp,
}

fn period_of(write: &RecordedWrite) -> i64 {
    write.time.as_second().div_euclid(FOLDED_SECONDS)
}

fn may_fold(write: &RecordedWrite) -> bool {
    write.gravest().may_fold()
}

/// `writes` are the oldest first.
pub(super) fn rows<'w>(writes: &'w [Cow<'_, RecordedWrite>]) -> Vec<Row<'w>> {
    let mut rows: Vec<Row<'_>> = Vec::new();
    let mut positions = HashMap::default();
    for period in writes.chunk_by(|one, next| period_of(one) == period_of(next)) {
        positions.clear();
        for write in period {
            let mut position = rows.len();
            if may_fold(write) {
                let answers: Vec<_> = write.answers().map(Arc::as_ptr).collect();
                position = *positions.entry(answers).or_insert(position);
            }
            match rows.get_mut(position) {
                Some(row) => {
                    row.count += write.count;
                    row.last = write.time;
                }
                None => rows.push(Row {
                    first: write,
                    count: write.count,
                    last: write.time,
                }),
            }
        }
    }
    rows.reverse();
    rows
}

/// `page` is the page that the list is on.
pub(super) fn listing(
    writes: &[Cow<'_, RecordedWrite>],
    page: &str,
    query: &Query,
    links: &Links<'_>,
    if_empty: &str,
) -> Markup {
    let rows = rows(writes);
    let (shown, paging) = paged(&rows, page, query);
    html! { @if rows.is_empty() { p { (if_empty) } } @else { (table(shown, links)) (paging) } }
}

pub(super) fn table(rows: &[Row<'_>], links: &Links<'_>) -> Markup {
    html! {
        table {
            (header(&["Time", "Outcome", "Writer", "Object", "Holder"]))
            @for row in rows { (row.render(links)) }
        }
    }
}

/// Whether the object went, so that there is nothing left to do about the refusal.
pub(super) fn is_a_loss(write: &RecordedWrite) -> bool {
    let record = write.gravest();
    write.was_stored() && record.is_a_deletion() && record.reason != Reason::UnlockClosed
}

/// What became of the write, and how alarming that is.
fn outcome(write: &RecordedWrite) -> (&'static str, &'static str) {
    let record = write.gravest();
    match (record.verdict, record.mode == Mode::Enforce) {
        _ if record.dry_run => ("Dry run", ""),
        (Verdict::Deny, true) => ("Refused", "bad"),
        (Verdict::Deny, false) if is_a_loss(write) => ("Deleted", "bad"),
        (Verdict::Deny, false) => ("Would refuse", "warn"),
        (Verdict::Defer, true) => ("Deferred", "warn"),
        (Verdict::Defer, false) => ("Would defer", ""),
        (Verdict::Allow, _) if is_a_loss(write) => ("Deleted", ""),
        (Verdict::Allow, _) => ("Allowed", ""),
    }
}

fn writer(record: &Record<'_>, links: &Links<'_>) -> Markup {
    let party = record.party();
    let account = shown_account(party);
    html! {
        (links.decisions(&[("user", party)], long_name(account.as_deref().unwrap_or(party))))
        @if account.is_some() { small { "ServiceAccount" } }
    }
}

fn what_it_changed(record: &Record<'_>) -> Markup {
    let detail = detail(record);
    let unshown = record.fields.len().saturating_sub(FIELDS_SHOWN);
    let more = unshown.saturating_add(record.more_fields);
    html! {
        @for field in record.fields.iter().take(FIELDS_SHOWN) { small { (long_name(&field.path)) } }
        @if more > 0 { small { "and " (number(more)) " more" } }
        @if !detail.is_empty() { small { (detail) } }
    }
}

impl Row<'_> {
    /// The same in each version of the page, so that the script can find the row again.
    fn id(&self) -> String {
        let write = self.first;
        let when = if may_fold(write) {
            period_of(write)
        } else {
            write.time.as_millisecond()
        };
        let answers: String = write.answers().map(|record| record.to_line()).collect();
        format!("write-{}", digest(&format!("{when} {answers}")))
    }

    fn render(&self, links: &Links<'_>) -> Markup {
        let write = self.first;
        let record = write.gravest();
        let (outcome, tone) = outcome(write);
        let (place, holder, reason) = (record.place(), against(record), record.reason.to_string());
        html! {
            tbody .entry #(self.id()) data-writes=(self.count) {
                tr {
                    td .word {
                        (time(write.time))
                        @if self.count > 1 {
                            small { (number(self.count)) " writes, to " (self.last.strftime("%H:%M:%S")) }
                        }
                    }
                    td .word {
                        span .badge.(tone) { (outcome) }
                        small { (record.operation.to_lowercase()) ", " (links.decisions(&[("reason", &reason)], &reason)) }
                        @if write.would_be_refused() && is_a_loss(write) {
                            small { "Enforce would have refused" }
                        } @else if record.verdict == Verdict::Deny {
                            @let address = ObjectRef::parse(&place, links.clusters).address();
                            small { a href={ (address) "#" (reason) } { "What to do" } }
                        }
                    }
                    td .name { (writer(record, links)) }
                    td { (links.object(&place)) (what_it_changed(record)) }
                    td .name {
                        @if !holder.is_empty() {
                            (links.decisions(&[("holder", holder)], long_name(holder)))
                        }
                        small { "policy " (listed(write.answers().map(|record| &record.policy))) }
                    }
                }
                @if let Some(command) = record.command() {
                    tr { td {} td colspan="4" { (copyable(&command)) } }
                }
            }
        }
    }
}
