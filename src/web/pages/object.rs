//! One object: who holds each field, and what happened to it. It shows paths, and never a value.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use maud::{Markup, html};

use super::listing::{is_a_loss, listing};
use crate::commands::audit::Filter;
use crate::commands::scan::{Drift, Survey, survey};
use crate::commands::shared::kube::{Cluster, PolicyFlag};
use crate::commands::shared::output::explain;
use crate::commands::shared::wording::listed;
use crate::commands::who::{Held, ObjectReport, report};
use crate::policy::Mode;
use crate::records::RecordedWrite;
use crate::simulator::settled;
use crate::verdict::{KEPT_EDITS, Verdict};
use crate::web::advice::advice;
use crate::web::frame::{WebPage, notice};
use crate::web::html::{ObjectRef, Query, card, long_name, number, table, time};
use crate::web::state::{ClusterSnapshot, Snapshot};

const MAX_FIELDS: usize = 500;

/// What `tenure who` and `scan --drift` say now.
struct Live {
    report: ObjectReport,
    /// By policy.
    modes: BTreeMap<String, Mode>,
    drift: Vec<Drift>,
}

/// Nothing if the object does not exist.
async fn who(cluster: &ClusterSnapshot<'_>, place: ObjectRef<'_>) -> Result<Option<Live>> {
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
    let mut scan = Survey::new(&policies, true);
    survey::add(&cluster, served, &object, &mut scan).await?;
    let modes = policies.own.iter().map(|one| (one.name.clone(), one.mode));
    Ok(Some(Live {
        report,
        modes: modes.collect(),
        drift: scan.finish().drift.unwrap_or_default(),
    }))
}

/// The error tells the reader why there is no report.
async fn live_report(view: &Snapshot<'_>, place: ObjectRef<'_>) -> Result<Live, String> {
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
    let everything = Filter::default();
    let mut writes = view.writes(&everything);
    writes.retain(|write| place.is_of(write.gravest()));
    let links = view.links(place.filter(&Query::default()), &everything);
    // Advice is for the object that is there now.
    let since_its_loss = writes.rsplit(|write| is_a_loss(write)).next();
    let latest_refusals: BTreeMap<_, _> = since_its_loss
        .into_iter()
        .flatten()
        .map(|write| write.gravest())
        .filter(|record| record.verdict == Verdict::Deny)
        .map(|record| (record.reason, record))
        .collect();
    let change_it = live
        .as_ref()
        .ok()
        .and_then(|live| live.report.change_it.as_deref());
    let content = html! {
        @match &live {
            Ok(live) => (card("claim", "wide", "Who holds it", &claim(live))),
            Err(why) => (notice(why)),
        }
        (last_deletion(&writes))
        @if !latest_refusals.is_empty() {
            @let steps = html! {
                @for record in latest_refusals.values() { (advice(record, change_it)) }
            };
            (card("advice", "wide", "What to do about a refusal", &steps))
        }
        @if let Ok(live) = &live {
            @if !live.drift.is_empty() { (card("drift", "wide", "Drifted fields", &drift(&live.drift))) }
            (card("fields", "wide", "Fields", &fields(&live.report.fields)))
        }
        @if view.has_records() {
            @let if_empty = "Nothing is recorded about it.";
            @let history = listing(&writes, "object", query, &links, if_empty);
            (card("history", "wide", "History", &history))
        }
    };
    WebPage::without_form(title(place), content)
}

fn last_deletion(writes: &[Cow<'_, RecordedWrite>]) -> Markup {
    let Some(write) = writes.iter().rfind(|write| is_a_loss(write)) else {
        return html! {};
    };
    html! {
        p .notice #deleted {
            "Deleted by " (write.gravest().user) " at " (time(write.time)) "."
            @if write.would_be_refused() { " Enforce would have refused that." }
        }
    }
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

fn claim(Live { report, modes, .. }: &Live) -> Markup {
    let policies = report.policies.iter().flatten();
    let guards =
        listed(policies.filter_map(|name| Some(format!("{name}, in {}", modes.get(name)?))));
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
            dd { @if guards.is_empty() { (report.guards()) } @else { (guards) } }
            @if let Some(change_it) = &report.change_it { dt { "Help" } dd { (change_it) } }
            @for note in &report.notes { dt { "Note" } dd { (note) } }
        }
    }
}

fn drift(drift: &[Drift]) -> Markup {
    let rows = drift.iter().take(MAX_FIELDS).map(|field| {
        html! {
            td { code { (long_name(&field.path)) } }
            @if field.field_manager.starts_with(KEPT_EDITS) {
                td { "An edit that an unlock keeps. " a href="#history" { "History" } " says whose." }
            } @else {
                td { (field.field_manager) }
            }
            td .word.soft { (field.time.as_deref().unwrap_or_default()) }
        }
    });
    html! {
        p { "Someone other than the holder changed or added these." }
        (table(&["Field", "Written as", "Its last write"], rows, ""))
    }
}

/// What the words in the column "Why" mean, where they do not say so themselves.
fn legend(fields: &[Held]) -> Markup {
    const MEANINGS: [(&str, &str); 4] = [
        ("declared", "The holder set this field."),
        (
            "undeclared",
            "The holder did not set it, and holds it all the same, by the policy's undeclaredFields.",
        ),
        (
            "not declared",
            "The holder did not set it, and anyone may change it.",
        ),
        ("never held", "Nobody can hold it."),
    ];
    let used: BTreeSet<_> = fields.iter().map(Held::grounds).collect();
    html! {
        dl .legend {
            @for (word, meaning) in MEANINGS {
                @if used.contains(word) { dt { (word) } dd { (meaning) } }
            }
        }
    }
}

fn fields(fields: &[Held]) -> Markup {
    let rows = fields.iter().take(MAX_FIELDS).map(|field| {
        html! {
            td { code { (long_name(&field.path)) } }
            @if let Some(holder) = &field.holder {
                td { (long_name(holder)) }
            } @else {
                td .soft { "free" }
            }
            td { (field.grounds()) (field.rules()) }
            td .soft { (listed(&field.field_managers)) }
        }
    });
    html! {
        (table(&["Field", "Holder", "Why", "Written as"], rows, "Nobody wrote a field of it."))
        (legend(fields))
        @if fields.len() > MAX_FIELDS {
            p {
                "There are " (number(fields.len() - MAX_FIELDS)) " more. "
                code { "tenure who" } " lists them all."
            }
        }
    }
}
