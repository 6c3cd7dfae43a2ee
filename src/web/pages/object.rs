//! One object: who holds each field, and what happened to it. It shows paths, and never a value.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use maud::{Markup, html};

use super::decisions::listing;
use crate::commands::shared::kube::{Cluster, PolicyFlag};
use crate::commands::shared::output::explain;
use crate::commands::shared::wording::listed;
use crate::commands::who::{Held, Report, report};
use crate::simulator::settled;
use crate::verdict::{LookedUp, Verdict};
use crate::web::advice::advice;
use crate::web::frame::{Page, notice};
use crate::web::html::{Place, Query, card, number, table};
use crate::web::state::{ClusterView, View};

const MAX_FIELDS: usize = 500;

/// What `tenure who` says now. Nothing if the object does not exist.
async fn who(
    ClusterView { site, known, .. }: &ClusterView<'_>,
    place: Place<'_>,
) -> Result<Option<Report>> {
    let client = match &known.client {
        Some(client) => client.clone(),
        None => site.member.kube.client().await?,
    };
    let cluster = Cluster::discover(client).await?;
    let served = cluster.resolve(place.resource)?;
    let Some(object) = cluster.get(served, place.namespace, place.name).await? else {
        return Ok(None);
    };
    let (policies, now) = (
        PolicyFlag::default().load(Some(&cluster)).await?,
        Timestamp::now(),
    );
    let ask = |looked_up: &LookedUp| {
        settled(report(
            &object,
            &served.resource.plural,
            &policies,
            None,
            now,
            looked_up,
        ))
    };
    cluster.settle(ask).await.map(Some)
}

pub(super) async fn page(view: &View<'_>, query: &Query) -> Page {
    let place = Place::of(query);
    if place.name.is_empty() {
        let content = notice(
            "This address names no object. A write that asks for a generated name has none yet.",
        );
        return Page {
            title: "An object".to_owned(),
            form: html! {},
            content,
        };
    }
    let live = match view
        .clusters
        .iter()
        .find(|cluster| cluster.label == place.cluster)
    {
        Some(cluster) => match who(cluster, place).await {
            Ok(report) => report.ok_or_else(|| "It does not exist now.".to_owned()),
            Err(error) => Err(format!("It cannot be read: {}.", explain(&error))),
        },
        None => Err("No cluster was asked, so who holds its fields now is not known.".to_owned()),
    };
    let (records, links) = (
        view.records(|record| place.is_of(record)),
        view.links(place.filter(&Query::default())),
    );
    let refusals = records
        .iter()
        .filter(|record| record.verdict == Verdict::Deny);
    let latest_refusals: BTreeMap<_, _> = refusals.map(|record| (record.reason, *record)).collect();
    let change_it = live
        .as_ref()
        .ok()
        .and_then(|report| report.change_it.as_deref());
    let content = html! {
        @match &live {
            Ok(report) => (card("claim", if latest_refusals.is_empty() { "wide" } else { "half" }, "Who holds it", &claim(report))),
            Err(why) => (notice(why)),
        }
        @if !latest_refusals.is_empty() {
            @let steps = html! { @for record in latest_refusals.values() { (advice(record, change_it)) } };
            (card("advice", if live.is_ok() { "half" } else { "wide" }, "What to do about a refusal", &steps))
        }
        @if let Ok(report) = &live { (card("fields", "wide", "Fields", &fields(&report.fields))) }
        @if view.has_records() {
            (card("history", "wide", "History", &listing(records, "object", query, &links, "Nothing is recorded about it.")))
        }
    };
    let within = [(" in namespace ", place.namespace), (" in ", place.cluster)];
    let within = within
        .iter()
        .filter(|(_, name)| !name.is_empty())
        .flat_map(|(words, name)| [*words, name]);
    Page {
        title: [place.resource, "/", place.name]
            .into_iter()
            .chain(within)
            .collect(),
        form: html! {},
        content,
    }
}

fn claim(report: &Report) -> Markup {
    let holdings = |holder: &str| {
        Query::default()
            .with(&[("holder", holder), ("show", "held")])
            .at("holders")
    };
    html! {
        dl {
            dt { "Claim" }
            dd { @match &report.claim { Some(claim) => a href=(holdings(claim)) { (claim) }, None => "None" } }
            @if let Some(claim) = &report.unguarded_claim { dt { "Marked by" } dd { (claim) ", which no policy names" } }
            @if !report.other_claims.is_empty() { dt { "Also claimed by" } dd .bad { (report.other_claims.join(", ")) } }
            dt { "Policy" }
            dd { (report.guards()) }
            @if let Some(change_it) = &report.change_it { dt { "Help" } dd { (change_it) } }
            @for note in &report.notes { dt { "Note" } dd { (note) } }
        }
    }
}

fn fields(all: &[Held]) -> Markup {
    let rows = all.iter().take(MAX_FIELDS).map(|field| {
        html! {
            td { code { (field.path) } }
            @if let Some(holder) = &field.holder { td { (holder) } } @else { td .soft { "free" } }
            td { (field.grounds()) (field.rules()) }
            td .soft { (listed(&field.field_managers)) }
        }
    });
    html! {
        (table(&["Field", "Holder", "Why", "Written as"], rows, "Nobody wrote a field of it."))
        @if all.len() > MAX_FIELDS {
            p { "There are " (number(all.len() - MAX_FIELDS)) " more. " code { "tenure who" } " lists them all." }
        }
    }
}
