//! Unlocks and exceptions: what is open, until when, and what was changed under it.

use std::collections::HashMap;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use maud::{Markup, html};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::holders::namespace_title;
use crate::commands::shared::wording::listed;
use crate::policy::{Glob, OPENED_BY, OwnershipExceptionSpec, UnlockSpec};
use crate::records::Record;
use crate::records::report::summary::Summary;
use crate::records::report::unlocks::{Outcome, State, Unlock};
use crate::verdict::Reason;
use crate::web::filters::{self, Control, form, paged};
use crate::web::frame::{Page, notice};
use crate::web::html::{Links, Query, acts, card, number, table, time, unlock, unlock_anchor};
use crate::web::site::{Known, Latest};
use crate::web::state::View;

/// How many unlocks get a section of their own.
const MAX_STORIES: usize = 50;

pub(super) fn page(view: &View<'_>, query: &Query) -> Page {
    let controls = vec![
        Control::Text("since", "Since", "7d or 2026-03-10"),
        Control::Text("namespace", "Namespace", "shop*"),
    ];
    let content = match filters::parse(query) {
        Err(problem) => notice(format!("This filter cannot be used: {problem}")),
        Ok(filter) => {
            let is_of_the_trail = |record: &Record<'_>| {
                use Reason::{HandOverOffered, Released, UnlockClosed, UnlockOpened, Unlocked};
                (record.unlock.is_some()
                    || record.unlock_reason.is_some()
                    || record.exception.is_some())
                    || [
                        UnlockOpened,
                        UnlockClosed,
                        Unlocked,
                        HandOverOffered,
                        Released,
                    ]
                    .contains(&record.reason)
            };
            let records = view.records(|record| is_of_the_trail(record) && filter.keeps(record));
            let (summary, links) = (
                view.summary(&records, &filter),
                view.links(query.with(&[("page", "")])),
            );
            let mut stories = summary.unlocks.iter().rev().collect::<Vec<_>>();
            stories.sort_by_key(|story| story.state != State::Open);
            html! {
                (open_unlocks(view, query, &summary, &stories))
                @if view.files.is_none() { (exceptions(view, query, &records, &links)) }
                @for story in stories.iter().take(MAX_STORIES) { (unlock(story, &links)) }
                @if stories.len() > MAX_STORIES {
                    p .wide { "These are " (MAX_STORIES) " of " (number(stories.len())) " unlocks. Filter to see the others." }
                }
                (acts("exception-changes", "Changes to exceptions", &summary.exception_changes, &links))
                (acts("hand-overs", "Hand-overs", &summary.hand_overs, &links))
            }
        }
    };
    Page {
        title: "Unlocks and exceptions".to_owned(),
        form: form("unlocks", query, view.labels, controls),
        content,
    }
}

/// The clusters' objects in the chosen namespaces, each with its cluster's label, and what could not be listed.
fn stored<'v, Spec: DeserializeOwned>(
    view: &'v View<'_>,
    query: &Query,
    part: fn(&Known) -> &Latest<Vec<DynamicObject>>,
) -> (Vec<(&'v str, &'v DynamicObject, Spec)>, Markup) {
    let (namespace, mut found) = (Glob::new(query.get("namespace").unwrap_or("*")), Vec::new());
    for cluster in &view.clusters {
        let objects = part(&cluster.known)
            .value
            .iter()
            .flat_map(|objects| objects.iter());
        let chosen =
            objects.filter(|object| namespace.matches(&object.namespace().unwrap_or_default()));
        found.extend(chosen.filter_map(|object| {
            Some((
                cluster.label,
                object,
                Spec::deserialize(object.data.get("spec")?).ok()?,
            ))
        }));
    }
    let problems = html! {
        @for cluster in &view.clusters {
            @let latest = part(&cluster.known);
            @if latest.is_awaited() { p { "Reading " (cluster.name) "…" } }
            @if let Some(problem) = &latest.problem { p .warn { "Those of " (cluster.name) " cannot be listed: " (problem) "." } }
        }
    };
    (found, problems)
}

struct Open<'v> {
    name: String,
    place: String,
    by: &'v str,
    until: Timestamp,
    reason: String,
    terms: String,
    story: Option<&'v Unlock>,
}

/// Unlock objects say what is open. An unlock by annotations, and any in a log file, is known only from its records.
fn open_unlocks(view: &View<'_>, query: &Query, summary: &Summary, stories: &[&Unlock]) -> Markup {
    let key = |story: &Unlock| {
        (
            story.scope.cluster.clone().unwrap_or_default(),
            story.scope.namespace.clone(),
            story.scope.name.clone(),
        )
    };
    let latest: HashMap<_, _> = summary
        .unlocks
        .iter()
        .map(|story| (key(story), story))
        .collect();
    let (objects, problems) = stored::<UnlockSpec>(view, query, |known| &known.unlocks);
    let of_objects = objects.into_iter().map(|(cluster, object, spec)| {
        let (name, namespace) = (object.name_any(), object.namespace().unwrap_or_default());
        let subjects = spec
            .subjects
            .as_ref()
            .map(|all| format!("for {}", listed(all.iter().map(|one| &one.name))));
        let flags = [
            (spec.keep_edits, "keeps edits"),
            (spec.deletions, "allows deletions"),
        ];
        let flags = flags
            .into_iter()
            .filter(|(is_set, _)| *is_set)
            .map(|(_, words)| words.to_owned());
        Open {
            place: namespace_title(cluster, &namespace),
            by: object
                .annotations()
                .get(OPENED_BY)
                .map_or("", String::as_str),
            until: spec.until.0,
            reason: spec.reason,
            terms: subjects
                .into_iter()
                .chain(flags)
                .collect::<Vec<_>>()
                .join("; "),
            story: latest
                .get(&(cluster.to_owned(), namespace, Some(name.clone())))
                .copied(),
            name,
        }
    });
    let is_only_in_records = |story: &&Unlock| {
        story.state == State::Open && (story.scope.name.is_none() || view.files.is_some())
    };
    let of_records = summary
        .unlocks
        .iter()
        .filter(is_only_in_records)
        .map(|story| Open {
            name: story
                .scope
                .name
                .clone()
                .or(story.scope.object.clone())
                .unwrap_or_default(),
            place: namespace_title(
                story.scope.cluster.as_deref().unwrap_or_default(),
                &story.scope.namespace,
            ),
            by: story.opened.as_ref().map_or("", |step| &step.user),
            until: story.until.unwrap_or_default(),
            reason: story.reason.clone(),
            terms: String::new(),
            story: Some(story),
        });
    let mut open: Vec<_> = of_objects
        .chain(of_records)
        .filter(|one| one.until > view.now)
        .collect();
    open.sort_by_key(|one| one.until);
    let (shown, paging) = paged(&open, "unlocks", query);
    let rows = shown.iter().map(|one| {
        let changes = one.story.iter().flat_map(|story| &story.changes);
        let writes: u64 = changes.filter(|change| change.edit.outcome == Outcome::Changed).map(|change| change.count).sum();
        let is_below = |story: &&Unlock| stories.iter().take(MAX_STORIES).any(|other| std::ptr::eq(*other, *story));
        let narrowed = |story: &Unlock| query.with(&[("namespace", &story.scope.namespace), ("page", "")]).at("unlocks");
        html! {
            td { (one.name) small { (one.terms) } }
            td { (one.place) }
            td { (one.by) }
            td .word { (time(one.until)) }
            td { (one.reason) }
            td .number { @match one.story {
                Some(story) => a href={ @if !is_below(&story) { (narrowed(story)) } "#" (unlock_anchor(story)) } { (number(writes)) },
                None => span .soft { "?" },
            } }
        }
    });
    let if_empty = if problems.0.is_empty() {
        "None is open. In an incident, tenure unlock lets people past refusals for a while."
    } else {
        ""
    };
    let table = table(
        &[
            "Unlock",
            "Namespace",
            "Opened by",
            "Until",
            "Why",
            "#Changes",
        ],
        rows,
        if_empty,
    );
    card(
        "open",
        "wide",
        "Open unlocks",
        &html! { (problems) (table) (paging) },
    )
}

fn exceptions(
    view: &View<'_>,
    query: &Query,
    records: &[&Record<'_>],
    links: &Links<'_>,
) -> Markup {
    let mut uses = HashMap::<_, u64>::new();
    for record in records {
        let key = (
            record.cluster.as_deref().unwrap_or_default(),
            &*record.object.namespace,
            record.exception.as_deref(),
        );
        *uses.entry(key).or_default() += record.count();
    }
    let (objects, problems) =
        stored::<OwnershipExceptionSpec>(view, query, |known| &known.exceptions);
    let (shown, paging) = paged(&objects, "unlocks", query);
    let rows = shown.iter().map(|(cluster, object, spec)| {
        let (name, namespace) = (object.name_any(), object.namespace().unwrap_or_default());
        let status = |key: &str| object.data.get("status")?.get(key);
        let policies = listed(status("acceptedBy").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str));
        let count = uses.get(&(*cluster, &*namespace, Some(&*name))).copied().unwrap_or_default();
        html! {
            td { (name) @for rule in &spec.fields { small { (rule.path) @if let Some(how) = rule.on_conflict { ": " (format!("{how:?}")) } } } }
            td { (namespace_title(cluster, &namespace)) }
            td {
                @if policies.is_empty() {
                    span .warn { "none" }
                    small { (status("message").and_then(Value::as_str).unwrap_or_default()) }
                } @else { (policies) }
            }
            td .word { @match &spec.until { Some(until) => (time(until.0)), None => span .soft { "no end" } } }
            td { (spec.reason) }
            td .number {
                @if view.has_records() {
                    (links.decisions(&[("cluster", cluster), ("namespace", &namespace), ("exception", &name)], number(count)))
                } @else { span .soft { "?" } }
            }
        }
    });
    let if_empty = if problems.0.is_empty() {
        "There are none. Teams can make them where a policy has a delegate section."
    } else {
        ""
    };
    let table = table(
        &[
            "Exception",
            "Namespace",
            "Accepted by",
            "Until",
            "Why",
            "#Records",
        ],
        rows,
        if_empty,
    );
    card(
        "exceptions",
        "wide",
        "Exceptions",
        &html! { (problems) (table) (paging) },
    )
}
