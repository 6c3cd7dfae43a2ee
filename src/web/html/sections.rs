//! The parts of a summary.

use maud::{Markup, html};

use super::chart::timeline;
use super::links::Links;
use super::parts::{card, number, table, tile, time};
use crate::commands::audit::gaps::covers;
use crate::commands::audit::text::{APPROXIMATE, what_was_done};
use crate::commands::audit::unlocks;
use crate::fields::text::digest;
use crate::records::report::coverage::{Covered, Gap};
use crate::records::report::summary::{Act, Acts, Counted, Pairing, Summary, Uncontested};
use crate::records::report::unlocks::{Change, Unlock};
use crate::verdict::Verdict;

/// How long a list may be.
const MAX_ROWS: usize = 50;

fn part_of(title: &str, which: &str, shown: usize, all: usize) -> String {
    if all > shown {
        format!("{title}: the {which} {shown} of {}", number(all))
    } else {
        title.to_owned()
    }
}

pub(crate) fn totals(summary: &Summary, links: &Links<'_>) -> Markup {
    let to = |filter: &[(&str, &str)]| links.address("decisions", filter);
    let deferred = summary
        .verdicts
        .get(&Verdict::Defer)
        .copied()
        .unwrap_or_default();
    let (fights, unlocks) = (summary.fights.len(), summary.unlocks.len());
    html! {
        .tiles {
            (tile(to(&[]), summary.records, if summary.records == 1 { "write recorded" } else { "writes recorded" }))
            (tile(to(&[("refused", "on")]), summary.refused, "refused"))
            (tile(to(&[("would-refuse", "on")]), summary.would_refuse, "more that Enforce would refuse"))
            (tile(to(&[("verdict", "Defer")]), deferred, "with a Defer verdict"))
            (tile(to(&[]).map(|page| page + "#fights"), fights, if fights == 1 { "fight" } else { "fights" }))
            (tile(links.address("unlocks", &[]), unlocks, if unlocks == 1 { "unlock" } else { "unlocks" }))
            @if summary.damaged_lines > 0 { (tile(None, summary.damaged_lines, "of the lines were damaged")) }
        }
    }
}

pub(crate) fn fights(summary: &Summary, links: &Links<'_>) -> Markup {
    let rows = summary.fights.iter().take(MAX_ROWS).map(|fight| {
        html! {
            td { (links.object(&fight.object)) }
            td { (fight.over) }
            td { (fight.between()) }
            td { (time(fight.last)) }
            td .number { (links.decisions_about(&fight.object, number(fight.reversals))) }
        }
    });
    let table = table(
        &["Object", "Over", "Between", "Last", "#Reversals"],
        rows,
        "Nobody keeps undoing anybody.",
    );
    card(
        "fights",
        "wide",
        part_of("Fights", "worst", MAX_ROWS, summary.fights.len()),
        &table,
    )
}

pub(crate) fn gaps(covered: &Covered) -> Markup {
    let row = |gap: &Gap| {
        html! {
            td { (time(gap.from)) }
            td { @if let Some(until) = gap.until { (time(until)) } @else { "now" } }
            td { (gap.what()) }
        }
    };
    let content = html! {
        @if let Some(covers) = covers(covered) { p { (covers) } }
        (table(&["From", "To", "What is missing"], covered.gaps.iter().rev().take(MAX_ROWS).map(row), "No gap is known."))
    };
    card(
        "gaps",
        "wide",
        part_of("Gaps", "latest", MAX_ROWS, covered.gaps.len()),
        &content,
    )
}

pub(crate) fn unlock_anchor(unlock: &Unlock) -> String {
    format!(
        "unlock-{}",
        digest(&format!("{} {}", unlocks::title(unlock), unlock.first))
    )
}

pub(crate) fn unlock(unlock: &Unlock, links: &Links<'_>) -> Markup {
    let row = |change @ Change { edit, .. }: &Change| {
        html! {
            td { (time(change.first)) }
            td { (edit.user) }
            td .word { (unlocks::did(edit)) }
            td { (links.object(&edit.object)) }
            td { (unlocks::fields(edit)) }
            td .number { (links.decisions_about(&edit.object, number(change.count))) }
        }
    };
    let more = unlock.changes.len().saturating_sub(4 * MAX_ROWS);
    let content = html! {
        dl { @for (label, text) in unlocks::facts(unlock) { dt { (label) } dd { (text) } } }
        (table(
            &["Time", "User", "Did", "Object", "Fields", "#Writes"],
            unlock.changes.iter().take(4 * MAX_ROWS).map(row),
            unlocks::NO_CHANGES,
        ))
        @if more > 0 { p { "There are " (number(more)) " more. " code { "tenure audit --unlocks" } " lists them all." } }
    };
    card(
        &unlock_anchor(unlock),
        "wide unlock",
        format!("Unlock {}", unlocks::title(unlock)),
        &content,
    )
}

/// Hand-overs, or changes to policies or to exceptions. Nothing if there were none.
pub(crate) fn acts(
    id: &str,
    title: &str,
    Acts { count, latest }: &Acts,
    links: &Links<'_>,
) -> Markup {
    let row = |act: &Act| {
        html! {
            td { (time(act.time)) }
            td { (act.user) }
            td { (links.decisions_about(&act.object, &act.object)) }
            td { (what_was_done(act)) @if !act.holder.is_empty() { ", from " (act.holder) } }
        }
    };
    let table = table(
        &["Time", "User", "Object", "What"],
        latest.iter().rev().map(row),
        "",
    );
    html! { @if *count > 0 { (card(id, "wide", part_of(title, "latest", latest.len(), *count), &table)) } }
}

/// The most frequent writers, objects and fields.
pub(crate) fn contested(summary: &Summary, links: &Links<'_>) -> Markup {
    let pairing = |Pairing {
                       writer,
                       holder,
                       count,
                   }: &Pairing| {
        let count = links.decisions(&[("user", writer), ("holder", holder)], number(*count));
        html! { td { (writer) } td { (holder) } td .number { (count) } }
    };
    let object = |Counted { name, count }: &Counted| {
        html! { td { (links.object(name)) } td .number { (links.decisions_about(name, number(*count))) } }
    };
    let field = |Counted { name, count }: &Counted| {
        html! { td { (name) } td .number { (links.decisions(&[("field", name)], number(*count))) } }
    };
    let (pairings, objects, fields) = (
        summary.pairings.iter().map(pairing),
        summary.objects.iter().map(object),
        summary.fields.iter().map(field),
    );
    html! {
        @if !summary.pairings.is_empty() {
            (card("pairings", "wide", "Who against whom", &table(&["Writer", "Holder", "#Writes"], pairings, "")))
            (card("objects", "half", "Most contested objects", &table(&["Object", "#Writes"], objects, "None.")))
            (card("fields", "half", "Most contested fields", &table(&["Field", "#Writes"], fields, "None.")))
        }
        @if summary.approximate { p .wide { (APPROXIMATE) } }
    }
}

/// All of a summary.
pub(crate) fn report(summary: &Summary, links: &Links<'_>) -> Markup {
    let reasons = summary.reasons.iter().map(|(reason, count)| {
        html! { td { (reason) } td .number { (links.decisions(&[("reason", &reason.to_string())], number(*count))) } }
    });
    let uncontested = summary.uncontested.iter().map(|Uncontested { user, reason, object, count }| {
        let count = links.decisions_about(object, number(*count));
        html! { td { (user) } td .word { (reason) } td { (links.object(object)) } td .number { (count) } }
    });
    html! {
        section .wide { (totals(summary, links)) }
        (timeline(summary, links))
        (fights(summary, links))
        @for one in &summary.unlocks { (unlock(one, links)) }
        @if let Some(note) = unlocks::left_out(summary) { p .wide { (note) } }
        (acts("hand-overs", "Hand-overs", &summary.hand_overs, links))
        (acts("policy-changes", "Changes to policies", &summary.policy_changes, links))
        (acts("exception-changes", "Changes to exceptions", &summary.exception_changes, links))
        (contested(summary, links))
        @if !summary.uncontested.is_empty() {
            @let table = table(&["User", "Reason", "Object", "#Writes"], uncontested, "");
            (card("uncontested", "wide", "Changed or deleted with no conflict", &table))
        }
        (card("reasons", "wide", "Reasons", &table(&["Reason", "#Writes"], reasons, "None.")))
        (gaps(&summary.covered))
    }
}
