//! Unlocks and exceptions: what is open, until when, and what was changed under it.

use std::collections::HashMap;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use maud::{Markup, html};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::holders::namespace_title;
use crate::commands::audit::Filter;
use crate::commands::shared::wording::listed;
use crate::policy::{Glob, OPENED_BY, OwnershipExceptionSpec, UnlockSpec};
use crate::records::Record;
use crate::records::report::summary::Summary;
use crate::records::report::unlocks::{EditOutcome, UnlockState, UnlockStory};
use crate::verdict::Reason;
use crate::web::filters::{self, Control, form, paged};
use crate::web::frame::{WebPage, notice};
use crate::web::html::{Links, Query, acts, card, number, table, time, unlock, unlock_anchor};
use crate::web::site::{ClusterData, Latest};
use crate::web::state::Snapshot;

/// How many unlocks get a section of their own.
const MAX_STORIES: usize = 50;

pub(super) fn page(view: &Snapshot<'_>, query: &Query) -> WebPage {
    let controls = vec![
        Control::text("since", "Since", "7d or 2026-03-10"),
        Control::text("namespace", "Namespace", "shop*"),
    ];
    let content = match filters::parse(query) {
        Err(problem) => notice(format!("This filter cannot be used: {problem}")),
        Ok(filter) => content(view, query, &filter),
    };
    WebPage {
        title: "Unlocks and exceptions".to_owned(),
        form: form("unlocks", query, view.labels, controls),
        content,
    }
}

/// Whether the record is about an unlock, an exception or a hand-over.
fn belongs_on_the_page(record: &Record<'_>) -> bool {
    use Reason::{HandOverOffered, Released, UnlockClosed, UnlockOpened, Unlocked};
    record.unlock.is_some()
        || record.unlock_reason.is_some()
        || record.exception.is_some()
        || matches!(
            record.reason,
            UnlockOpened | UnlockClosed | Unlocked | HandOverOffered | Released
        )
}

fn content(view: &Snapshot<'_>, query: &Query, filter: &Filter) -> Markup {
    let records = view.records(|record| belongs_on_the_page(record) && filter.keeps(record));
    let summary = view.summary(&records, filter);
    let links = view.links(query.with(&[("page", "")]));
    let mut stories: Vec<_> = summary.unlocks.iter().rev().collect();
    stories.sort_by_key(|story| story.state != UnlockState::Open);
    stories.truncate(MAX_STORIES);
    html! {
        (open_unlocks(view, query, &summary, &stories))
        @if view.files.is_none() { (exceptions(view, query, &records, &links)) }
        @for story in &stories { (unlock(story, &links)) }
        @if summary.unlocks.len() > MAX_STORIES {
            p .wide {
                "These are " (MAX_STORIES) " of " (number(summary.unlocks.len())) " unlocks. "
                "Filter to see the others."
            }
        }
        (acts("exception-changes", "Changes to exceptions", &summary.exception_changes, &links))
        (acts("hand-overs", "Hand-overs", &summary.hand_overs, &links))
    }
}

/// An Unlock or an OwnershipException in a cluster.
struct ListedObject<'v, Spec> {
    /// The cluster's label.
    cluster: &'v str,
    object: &'v DynamicObject,
    spec: Spec,
}

/// The clusters' objects in the chosen namespaces, and what could not be listed.
fn stored<'v, Spec: DeserializeOwned>(
    view: &'v Snapshot<'_>,
    query: &Query,
    part: fn(&ClusterData) -> &Latest<Vec<DynamicObject>>,
) -> (Vec<ListedObject<'v, Spec>>, Markup) {
    let namespace = Glob::new(query.get("namespace").unwrap_or("*"));
    let mut found = Vec::new();
    for cluster in &view.clusters {
        let Some(objects) = part(&cluster.known).value.as_deref() else {
            continue;
        };
        for object in objects {
            if namespace.matches(&object.namespace().unwrap_or_default())
                && let Some(spec) = object.data.get("spec")
                && let Ok(spec) = Spec::deserialize(spec)
            {
                found.push(ListedObject {
                    cluster: cluster.label,
                    object,
                    spec,
                });
            }
        }
    }
    let problems = html! {
        @for cluster in &view.clusters {
            @let latest = part(&cluster.known);
            @if latest.is_awaited() { p { "Reading " (cluster.name) "…" } }
            @if let Some(problem) = &latest.problem {
                p .warn { "Those of " (cluster.name) " cannot be listed: " (problem) "." }
            }
        }
    };
    (found, problems)
}

/// By cluster, namespace and name.
type LatestStories<'v> = HashMap<(String, String, Option<String>), &'v UnlockStory>;

fn latest_stories(summary: &Summary) -> LatestStories<'_> {
    let mut latest = HashMap::new();
    for story in &summary.unlocks {
        let scope = &story.scope;
        let cluster = scope.cluster.clone().unwrap_or_default();
        latest.insert(
            (cluster, scope.namespace.clone(), scope.name.clone()),
            story,
        );
    }
    latest
}

struct OpenUnlock<'v> {
    name: String,
    place: String,
    by: &'v str,
    until: Timestamp,
    reason: String,
    terms: String,
    story: Option<&'v UnlockStory>,
}

impl<'v> OpenUnlock<'v> {
    fn of_object(unlock: ListedObject<'v, UnlockSpec>, stories: &LatestStories<'v>) -> Self {
        let ListedObject {
            cluster,
            object,
            spec,
        } = unlock;
        let name = object.name_any();
        let namespace = object.namespace().unwrap_or_default();
        let place = namespace_title(cluster, &namespace);
        let story = stories.get(&(cluster.to_owned(), namespace, Some(name.clone())));
        Self {
            name,
            place,
            by: object
                .annotations()
                .get(OPENED_BY)
                .map_or("", String::as_str),
            until: spec.until.0,
            terms: terms(&spec),
            reason: spec.reason,
            story: story.copied(),
        }
    }

    fn of_records(story: &'v UnlockStory) -> Self {
        let scope = &story.scope;
        let cluster = scope.cluster.as_deref().unwrap_or_default();
        Self {
            name: scope
                .name
                .clone()
                .or(scope.object.clone())
                .unwrap_or_default(),
            place: namespace_title(cluster, &scope.namespace),
            by: story.opened.as_ref().map_or("", |step| &step.user),
            until: story.until.unwrap_or_default(),
            reason: story.reason.clone(),
            terms: String::new(),
            story: Some(story),
        }
    }

    fn row(&self, query: &Query, shown_stories: &[&UnlockStory]) -> Markup {
        html! {
            td { (self.name) small { (self.terms) } }
            td { (self.place) }
            td { (self.by) }
            td .word { (time(self.until)) }
            td { (self.reason) }
            td .number { @match self.story {
                Some(story) => (link_to_story(story, query, shown_stories)),
                None => span .soft { "?" },
            } }
        }
    }
}

fn terms(spec: &UnlockSpec) -> String {
    let mut terms = Vec::new();
    if let Some(subjects) = &spec.subjects {
        let names = listed(subjects.iter().map(|subject| &subject.name));
        terms.push(format!("for {names}"));
    }
    if let Some(request) = &spec.request {
        terms.push(format!("approves request {request}"));
    }
    if spec.keeps_edits() {
        terms.push("keeps edits".to_owned());
    }
    if spec.is_for_deletions() {
        terms.push("allows deletions".to_owned());
    }
    terms.join("; ")
}

/// The number of changes under an unlock. It leads to a narrower page if this one has no room for
/// the story.
fn link_to_story(story: &UnlockStory, query: &Query, shown_stories: &[&UnlockStory]) -> Markup {
    let writes: u64 = story
        .changes
        .iter()
        .filter(|change| change.edit.outcome == EditOutcome::Changed)
        .map(|change| change.count)
        .sum();
    let is_shown = shown_stories
        .iter()
        .any(|other| std::ptr::eq(*other, story));
    let page = if is_shown {
        String::new()
    } else {
        query
            .with(&[("namespace", &story.scope.namespace), ("page", "")])
            .at("unlocks")
    };
    html! { a href={ (page) "#" (unlock_anchor(story)) } { (number(writes)) } }
}

/// Unlock objects say what is open. An unlock by annotations, and any in a log file, is known only
/// from its records.
fn open_unlocks(
    view: &Snapshot<'_>,
    query: &Query,
    summary: &Summary,
    shown_stories: &[&UnlockStory],
) -> Markup {
    let latest = latest_stories(summary);
    let (objects, problems) = stored::<UnlockSpec>(view, query, |known| &known.unlocks);
    let mut open: Vec<_> = objects
        .into_iter()
        .map(|object| OpenUnlock::of_object(object, &latest))
        .collect();
    for story in &summary.unlocks {
        let is_only_in_records = story.scope.name.is_none() || view.files.is_some();
        if story.state == UnlockState::Open && is_only_in_records {
            open.push(OpenUnlock::of_records(story));
        }
    }
    open.retain(|unlock| unlock.until > view.now);
    open.sort_by_key(|unlock| unlock.until);

    let (shown, paging) = paged(&open, "unlocks", query);
    let header = [
        "Unlock",
        "Namespace",
        "Opened by",
        "Until",
        "Why",
        "#Changes",
    ];
    let rows = shown.iter().map(|unlock| unlock.row(query, shown_stories));
    let if_empty = if problems.0.is_empty() {
        "None is open. In an incident, tenure approve lets a refused write through."
    } else {
        ""
    };
    let content = html! { (problems) (table(&header, rows, if_empty)) (paging) };
    card("open", "wide", "Open unlocks", &content)
}

fn exceptions(
    view: &Snapshot<'_>,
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
    let header = [
        "Exception",
        "Namespace",
        "Accepted by",
        "Until",
        "Why",
        "#Records",
    ];
    let rows = shown.iter().map(|exception| {
        let ListedObject {
            cluster,
            object,
            spec,
        } = exception;
        let name = object.name_any();
        let namespace = object.namespace().unwrap_or_default();
        let count = uses
            .get(&(*cluster, &*namespace, Some(&*name)))
            .copied()
            .unwrap_or_default();
        let filters = [
            ("cluster", *cluster),
            ("namespace", &namespace),
            ("exception", &name),
        ];
        html! {
            td { (name) (field_rules(spec)) }
            td { (namespace_title(cluster, &namespace)) }
            td { (accepted_by(object)) }
            td .word { @match &spec.until {
                Some(until) => (time(until.0)),
                None => span .soft { "no end" },
            } }
            td { (spec.reason) }
            td .number {
                @if view.has_records() {
                    (links.decisions(&filters, number(count)))
                } @else {
                    span .soft { "?" }
                }
            }
        }
    });
    let if_empty = if problems.0.is_empty() {
        "There are none. Teams can make them where a policy has a delegate section."
    } else {
        ""
    };
    let content = html! { (problems) (table(&header, rows, if_empty)) (paging) };
    card("exceptions", "wide", "Exceptions", &content)
}

fn field_rules(spec: &OwnershipExceptionSpec) -> Markup {
    html! {
        @for rule in &spec.fields {
            small {
                (rule.path)
                @if let Some(on_conflict) = rule.on_conflict { ": " (format!("{on_conflict:?}")) }
            }
        }
    }
}

/// The policies that accept an exception, or else why none does.
fn accepted_by(exception: &DynamicObject) -> Markup {
    let status = |key: &str| exception.data.get("status")?.get(key);
    let names = status("acceptedBy").and_then(Value::as_array);
    let policies = listed(names.into_iter().flatten().filter_map(Value::as_str));
    html! {
        @if policies.is_empty() {
            span .warn { "none" }
            small { (status("message").and_then(Value::as_str).unwrap_or_default()) }
        } @else {
            (policies)
        }
    }
}
