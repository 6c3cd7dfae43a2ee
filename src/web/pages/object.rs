//! One object: who holds each field, and what happened to it. It shows paths, and never a value.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use maud::{Markup, html};

use super::decisions::listing;
use crate::commands::shared::kube::{Cluster, PolicyFlag};
use crate::commands::shared::output::explain;
use crate::commands::shared::wording::listed;
use crate::commands::who::{Held, ObjectReport, report};
use crate::simulator::settled;
use crate::verdict::Verdict;
use crate::web::advice::advice;
use crate::web::frame::{WebPage, notice};
use crate::web::html::{ObjectRef, Query, card, number, table};
use crate::web::state::{ClusterSnapshot, Snapshot};

const MAX_FIELDS: usize = 500;

/// What `tenure who` says now. Nothing if the object does not exist.
async fn who(cluster: &ClusterSnapshot<'_>, place: ObjectRef<'_>) -> Result<Option<ObjectReport>> {
    let ClusterSnapshot { site, known, .. } = cluster;
    let client = match &known.client {
        Some(client) => client.clone(),
        None => site.member.kube.client().await?,
    };
    let cluster = Cluster::discover(client).await?;
    let served = cluster.resolve(place.resource)?;
    let Some(object) = cluster.get(served, place.namespace, place.name).await? else {
        return Ok(None);
    };
    let policies = PolicyFlag::default().load(Some(&cluster)).await?;
    let now = Timestamp::now();
    let resource = &served.resource.plural;
    let report = cluster
        .settle(|looked_up| settled(report(&object, resource, &policies, None, now, looked_up)))
        .await?;
    Ok(Some(report))
}

/// The error tells the reader why there is no report.
async fn live_report(view: &Snapshot<'_>, place: ObjectRef<'_>) -> Result<ObjectReport, String> {
    let Some(cluster) = view.cluster(place.cluster) else {
        return Err("No cluster was asked, so who holds its fields now is not known.".to_owned());
    };
    match who(cluster, place).await {
        Ok(Some(report)) => Ok(report),
        Ok(None) => Err("It does not exist now.".to_owned()),
        Err(error) => Err(format!("It cannot be read: {}.", explain(&error))),
    }
}

pub(super) async fn page(view: &Snapshot<'_>, query: &Query) -> WebPage {
    let place = ObjectRef::of(query);
    if place.name.is_empty() {
        let content = notice(
            "This address names no object. A write that asks for a generated name has none yet.",
        );
        return WebPage::without_form("An object", content);
    }
    let live = live_report(view, place).await;
    let records = view.records(|record| place.is_of(record));
    let links = view.links(place.filter(&Query::default()));
    let latest_refusals: BTreeMap<_, _> = records
        .iter()
        .filter(|record| record.verdict == Verdict::Deny)
        .map(|record| (record.reason, *record))
        .collect();
    let change_it = live
        .as_ref()
        .ok()
        .and_then(|report| report.change_it.as_deref());
    // The claim and the advice share a row if there are both.
    let width = if live.is_ok() && !latest_refusals.is_empty() {
        "half"
    } else {
        "wide"
    };
    let content = html! {
        @match &live {
            Ok(report) => (card("claim", width, "Who holds it", &claim(report))),
            Err(why) => (notice(why)),
        }
        @if !latest_refusals.is_empty() {
            @let steps = html! {
                @for record in latest_refusals.values() { (advice(record, change_it)) }
            };
            (card("advice", width, "What to do about a refusal", &steps))
        }
        @if let Ok(report) = &live { (card("fields", "wide", "Fields", &fields(&report.fields))) }
        @if view.has_records() {
            @let if_empty = "Nothing is recorded about it.";
            @let history = listing(records, "object", query, &links, if_empty);
            (card("history", "wide", "History", &history))
        }
    };
    WebPage::without_form(title(place), content)
}

fn title(place: ObjectRef<'_>) -> String {
    let mut parts = vec![place.resource, "/", place.name];
    if !place.namespace.is_empty() {
        parts.extend([" in namespace ", place.namespace]);
    }
    if !place.cluster.is_empty() {
        parts.extend([" in ", place.cluster]);
    }
    parts.concat()
}

fn holdings_address(holder: &str) -> String {
    Query::default()
        .with(&[("holder", holder), ("show", "held")])
        .at("holders")
}

fn claim(report: &ObjectReport) -> Markup {
    html! {
        dl {
            dt { "Claim" }
            dd {
                @match &report.claim {
                    Some(claim) => a href=(holdings_address(claim)) { (claim) },
                    None => "None",
                }
            }
            @if let Some(claim) = &report.unguarded_claim {
                dt { "Marked by" }
                dd { (claim) ", which no policy names" }
            }
            @if !report.other_claims.is_empty() {
                dt { "Also claimed by" }
                dd .bad { (report.other_claims.join(", ")) }
            }
            dt { "Policy" }
            dd { (report.guards()) }
            @if let Some(change_it) = &report.change_it { dt { "Help" } dd { (change_it) } }
            @for note in &report.notes { dt { "Note" } dd { (note) } }
        }
    }
}

fn fields(fields: &[Held]) -> Markup {
    let rows = fields.iter().take(MAX_FIELDS).map(|field| {
        html! {
            td { code { (field.path) } }
            @if let Some(holder) = &field.holder {
                td { (holder) }
            } @else {
                td .soft { "free" }
            }
            td { (field.grounds()) (field.rules()) }
            td .soft { (listed(&field.field_managers)) }
        }
    });
    html! {
        (table(&["Field", "Holder", "Why", "Written as"], rows, "Nobody wrote a field of it."))
        @if fields.len() > MAX_FIELDS {
            p {
                "There are " (number(fields.len() - MAX_FIELDS)) " more. "
                code { "tenure who" } " lists them all."
            }
        }
    }
}
