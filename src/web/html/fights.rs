//! Fights, and how to end each.

use std::collections::BTreeMap;

use maud::{Markup, html};
use serde_json::Value;

use super::links::Links;
use super::parts::{MAX_ROWS, card, header, long_name, number, part_of, time};
use crate::commands::audit::remedies::{Refusals, additions};
use crate::fields::text::digest;
use crate::records::Fight;
use crate::records::report::summary::Summary;

/// The policies of each cluster whose policies are known, by its label.
pub(crate) type StoredPolicies<'a> = BTreeMap<&'a str, &'a [Value]>;

fn how_to_end(fight: &Fight, policies: &StoredPolicies<'_>) -> Markup {
    let Some(round) = fight.rounds.first() else {
        return html! {};
    };
    let mut refusals = Refusals::default();
    refusals.add_fight(fight);
    let stored = policies.get(round.cluster.as_deref().unwrap_or_default());
    let rule = additions(refusals, stored.copied().unwrap_or_default());
    let is_by_hand = fight.rounds.iter().all(|round| round.is_by_a_person());
    html! {
        @if fight.over == "claim" {
            p {
                "To end it, remove the object from one of the two sources, or give it to one with "
                code .word { "tenure hand-over" } "."
            }
        } @else if !rule.is_empty() {
            p { "To end it, add this to the spec of policy " (round.policy) ". It works under Enforce:" }
            pre { @for line in rule { span { (line) } } }
        } @else if is_by_hand {
            p { "To end it, make the change in the holder's source. Enforce refuses it here." }
        } @else {
            p {
                "To end it, take the field out of what one side writes. "
                "If the policy has a rule for it already, that works only under Enforce."
            }
        }
    }
}

fn rows(fight: &Fight, links: &Links<'_>, policies: &StoredPolicies<'_>) -> Markup {
    html! {
        tbody .entry id={ "fight-" (digest(&format!("{} {}", fight.object, fight.over))) } {
            tr {
                td { (links.object(&fight.object)) }
                td { (long_name(&fight.over)) }
                td { (long_name(&fight.between())) }
                td { (time(fight.last)) }
                td .number { (number(fight.reversals)) }
            }
            tr { td colspan="5" { (how_to_end(fight, policies)) } }
        }
    }
}

pub(crate) fn fights(
    summary: &Summary,
    links: &Links<'_>,
    policies: &StoredPolicies<'_>,
) -> Markup {
    let content = html! {
        @if summary.fights.is_empty() {
            p { "No fight is among these writes." }
        } @else {
            table {
                (header(&["Object", "Over", "Between", "Last", "#Reversals"]))
                @for fight in summary.fights.iter().take(MAX_ROWS) { (rows(fight, links, policies)) }
            }
        }
    };
    let title = part_of("Fights", "worst", MAX_ROWS, summary.fights.len());
    card("fights", "wide", title, &content)
}
