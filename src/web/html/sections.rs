//! The parts of a summary.

use maud::{Markup, html};

use super::chart::timeline;
use super::fights::{StoredPolicies, fights};
use super::links::{Links, Query};
use super::parts::{MAX_ROWS, card, long_name, number, part_of, table, tile, time};
use crate::commands::audit::gaps::covers;
use crate::commands::audit::text::{APPROXIMATE, what_was_done};
use crate::commands::audit::unlocks;
use crate::fields::text::digest;
use crate::records::report::coverage::{Covered, Gap};
use crate::records::report::facet::Facet;
use crate::records::report::summary::{Act, Acts, Counted, Pairing, Summary, Uncontested};
use crate::records::report::unlocks::{RepeatedEdit, UnlockStory};
use crate::verdict::Verdict;

/// How long the list may be, of the changes under one unlock.
const MAX_CHANGES: usize = 4 * MAX_ROWS;

pub(crate) fn totals(summary: &Summary, links: &Links<'_>) -> Markup {
    let to = |filter: &[(&str, &str)]| links.address("decisions", filter);
    let deferred = summary
        .verdicts
        .get(&Verdict::Defer)
        .copied()
        .unwrap_or_default();
    let fights = summary.fights.len();
    let unlocks = summary.unlocks.len();
    let writes_label = if summary.records == 1 {
        "write recorded"
    } else {
        "writes recorded"
    };
    let fights_label = if fights == 1 { "fight" } else { "fights" };
    let unlocks_label = if unlocks == 1 { "unlock" } else { "unlocks" };
    html! {
        .tiles {
            (tile(to(&[]), summary.records, writes_label))
            (tile(to(&[("refused", "on")]), summary.refused, "refused"))
            (tile(
                to(&[("would-refuse", "on")]),
                summary.would_refuse,
                "more that Enforce would refuse",
            ))
            @let defer = Facet::Verdict(Verdict::Defer).to_string();
            (tile(to(&[(Query::FACET, &defer)]), deferred, "with a Defer verdict"))
            (tile(to(&[]).map(|page| page + "#fights"), fights, fights_label))
            (tile(links.address("unlocks", &[]), unlocks, unlocks_label))
            @if summary.damaged_lines > 0 {
                (tile(None, summary.damaged_lines, "of the lines were damaged"))
            }
        }
    }
}

fn gap_row(gap: &Gap) -> Markup {
    html! {
        td { (time(gap.from)) }
        td { @if let Some(until) = gap.until { (time(until)) } @else { "now" } }
        td { (gap.what()) }
    }
}

pub(crate) fn gaps(covered: &Covered) -> Markup {
    let rows = covered.gaps.iter().rev().take(MAX_ROWS).map(gap_row);
    let content = html! {
        @if let Some(covers) = covers(covered) { p { (covers) } }
        (table(&["From", "To", "What is missing"], rows, "No gap is known."))
    };
    card(
        "gaps",
        "wide",
        part_of("Gaps", "latest", MAX_ROWS, covered.gaps.len()),
        &content,
    )
}

pub(crate) fn unlock_anchor(unlock: &UnlockStory) -> String {
    format!(
        "unlock-{}",
        digest(&format!("{} {}", unlocks::title(unlock), unlock.first))
    )
}

fn change_row(change: &RepeatedEdit, links: &Links<'_>) -> Markup {
    let edit = &change.edit;
    html! {
        td { (time(change.first)) }
        td { (long_name(&edit.user)) }
        td .word { (unlocks::did(edit)) }
        td { (links.object(&edit.object)) }
        td { (long_name(&unlocks::fields(edit))) }
        td .number { (number(change.count)) }
    }
}

pub(crate) fn unlock(unlock: &UnlockStory, links: &Links<'_>) -> Markup {
    let header = ["Time", "User", "Did", "Object", "Fields", "#Writes"];
    let rows = unlock
        .changes
        .iter()
        .take(MAX_CHANGES)
        .map(|change| change_row(change, links));
    let more = unlock.changes.len().saturating_sub(MAX_CHANGES);
    let content = html! {
        dl { @for (label, text) in unlocks::facts(unlock) { dt { (label) } dd { (text) } } }
        (table(&header, rows, unlocks::NO_CHANGES))
        @if more > 0 {
            p {
                "There are " (number(more)) " more. "
                code { "tenure audit --unlocks" } " lists them all."
            }
        }
    };
    card(
        &unlock_anchor(unlock),
        "wide unlock",
        format!("Unlock {}", unlocks::title(unlock)),
        &content,
    )
}

fn act_row(act: &Act, links: &Links<'_>) -> Markup {
    html! {
        td { (time(act.time)) }
        td { (long_name(&act.user)) }
        td { (links.decisions_about(&act.object, long_name(&act.object))) }
        td .prose { (what_was_done(act)) @if !act.holder.is_empty() { ", from " (act.holder) } }
    }
}

/// Hand-overs, or changes to policies or to exceptions. Nothing if there were none.
pub(crate) fn acts(id: &str, title: &str, acts: &Acts, links: &Links<'_>) -> Markup {
    if acts.count == 0 {
        return html! {};
    }
    let rows = acts.latest.iter().rev().map(|act| act_row(act, links));
    let table = table(&["Time", "User", "Object", "What"], rows, "");
    let title = part_of(title, "latest", acts.latest.len(), acts.count);
    card(id, "wide", title, &table)
}

/// The most frequent writers, objects and fields.
pub(crate) fn contested(summary: &Summary, links: &Links<'_>) -> Markup {
    html! {
        @if !summary.pairings.is_empty() {
            (pairings(&summary.pairings, links))
            (contested_objects(&summary.objects, links))
            (contested_fields(&summary.fields, links))
        }
        @if summary.approximate { p .wide { (APPROXIMATE) } }
    }
}

fn pairings(pairings: &[Pairing], links: &Links<'_>) -> Markup {
    let rows = pairings.iter().map(|pairing| {
        let Pairing {
            writer,
            holder,
            count,
        } = pairing;
        let count = links.count(&Facet::Pairing { writer, holder }, *count);
        html! { td { (long_name(writer)) } td { (long_name(holder)) } td .number { (count) } }
    });
    let table = table(&["Writer", "Holder", "#Writes"], rows, "");
    card("pairings", "wide", "Who against whom", &table)
}

fn contested_objects(objects: &[Counted], links: &Links<'_>) -> Markup {
    let rows = objects.iter().map(|object| {
        let count = links.count(&Facet::ContestedObject(object.name.clone()), object.count);
        html! { td { (links.object(&object.name)) } td .number { (count) } }
    });
    let table = table(&["Object", "#Writes"], rows, "None.");
    card("objects", "half", "Most contested objects", &table)
}

fn contested_fields(fields: &[Counted], links: &Links<'_>) -> Markup {
    let rows = fields.iter().map(|field| {
        let count = links.count(&Facet::ContestedField(&field.name), field.count);
        html! { td { (long_name(&field.name)) } td .number { (count) } }
    });
    let table = table(&["Field", "#Writes"], rows, "None.");
    card("fields", "half", "Most contested fields", &table)
}

fn uncontested(writes: &[Uncontested], links: &Links<'_>) -> Markup {
    let rows = writes.iter().map(|write| {
        let facet = Facet::Uncontested {
            user: &write.user,
            reason: write.reason,
            object: write.object.clone(),
        };
        html! {
            td { (long_name(&write.user)) }
            td .word { (write.reason) }
            td { (links.object(&write.object)) }
            td .number { (links.count(&facet, write.count)) }
        }
    });
    let table = table(&["User", "Reason", "Object", "#Writes"], rows, "");
    card(
        "uncontested",
        "wide",
        "Changed or deleted with no conflict",
        &table,
    )
}

fn reasons(summary: &Summary, links: &Links<'_>) -> Markup {
    let rows = summary.reasons.iter().map(|(reason, count)| {
        let count = links.count(&Facet::Reason(*reason), *count);
        html! { td { (reason) } td .number { (count) } }
    });
    let table = table(&["Reason", "#Writes"], rows, "None.");
    card("reasons", "wide", "Reasons", &table)
}

/// All of a summary.
pub(crate) fn report(summary: &Summary, links: &Links<'_>) -> Markup {
    html! {
        section .wide #totals { (totals(summary, links)) }
        (timeline(summary, links))
        (fights(summary, links, &StoredPolicies::new()))
        @for story in &summary.unlocks { (unlock(story, links)) }
        @if let Some(note) = unlocks::left_out(summary) { p .wide { (note) } }
        (acts("hand-overs", "Hand-overs", &summary.hand_overs, links))
        (acts("policy-changes", "Changes to policies", &summary.policy_changes, links))
        (acts("exception-changes", "Changes to exceptions", &summary.exception_changes, links))
        (contested(summary, links))
        @if !summary.uncontested.is_empty() { (uncontested(&summary.uncontested, links)) }
        (reasons(summary, links))
        (gaps(&summary.covered))
    }
}
