//! Unlocks and exceptions: what is open, until when, and what was changed under it.

use std::collections::HashMap;

use jiff::Timestamp;
use kube::ResourceExt;
use maud::{Markup, html};

use super::exceptions::exceptions;
use super::holders::namespace_title;
use super::stored::{ListedObject, stored};
use crate::commands::audit::Filter;
use crate::commands::shared::wording::{let_in_by, listed};
use crate::policy::{OPENED_BY, UnlockSpec};
use crate::records::report::summary::Summary;
use crate::records::report::unlocks::{EditOutcome, UnlockState, UnlockStory};
use crate::records::{Record, SharedRecord};
use crate::verdict::Reason;
use crate::web::filters::{self, Control, form, paged};
use crate::web::frame::{WebPage, notice};
use crate::web::html::{Query, acts, card, long_name, number, table, time, unlock, unlock_anchor};
use crate::web::state::Snapshot;

/// How many unlocks get a section of their own.
const MAX_STORIES: usize = 50;

pub(super) fn page(view: &Snapshot<'_>, query: &Query) -> WebPage {
    let controls = vec![
        Control::text("since", "Since", "7d or 2026-03-10"),
        Control::text("namespace", "Namespace", "shop*"),
        Control::text("user", "Writer", "alice"),
    ];
    let content = match filters::parse(query, view.now) {
        Err(problem) => notice(format!("This filter cannot be used: {problem}")),
        Ok(filter) => content(view, query, &filter),
    };
    WebPage {
        title: "Unlocks and exceptions".to_owned(),
        form: form("unlocks", query, view.labels, controls),
        content,
    }
}

/// Whether the record is about an exception or a hand-over.
fn is_counted_here(record: &Record<'_>) -> bool {
    record.exception.is_some()
        || matches!(record.reason, Reason::HandOverOffered | Reason::Released)
}

fn content(view: &Snapshot<'_>, query: &Query, filter: &Filter) -> Markup {
    let mut writes = view.writes(filter);
    writes.retain(|write| write.answers().any(|record| is_counted_here(record)));
    let summary = view.summary(&writes, filter);
    let links = view.links(query.with(&[("page", "")]), filter);
    let mut stories: Vec<_> = summary.unlocks.iter().rev().collect();
    stories.sort_by_key(|story| story.state != UnlockState::Open);
    stories.truncate(MAX_STORIES);
    html! {
        (open_unlocks(view, query, &summary, &stories))
        @if view.files.is_none() { (exceptions(view, query, &writes, &links)) }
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
    /// Which objects, for whom, and what it allows.
    terms: Vec<String>,
    story: Option<&'v UnlockStory>,
}

impl<'v> OpenUnlock<'v> {
    fn of_object(
        unlock: ListedObject<'v, UnlockSpec>,
        stories: &LatestStories<'v>,
        refusals: &Refusals<'_>,
    ) -> Self {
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
            terms: terms(&spec, refusals),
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
            terms: Vec::new(),
            story: Some(story),
        }
    }

    fn row(&self, query: &Query, shown_stories: &[&UnlockStory]) -> Markup {
        html! {
            td { (self.name) small { "in " (self.place) } }
            td { @for term in &self.terms { div { (long_name(term)) } } }
            td { (long_name(self.by)) }
            td .word { (time(self.until)) }
            td .prose { (self.reason) }
            td .number { @match self.story {
                Some(story) => (link_to_story(story, query, shown_stories)),
                None => span .soft { "?" },
            } }
        }
    }
}

/// The refused writes of each request.
type Refusals<'v> = HashMap<&'v str, Vec<&'v SharedRecord>>;

fn terms(spec: &UnlockSpec, refusals: &Refusals<'_>) -> Vec<String> {
    let mut terms = Vec::new();
    if let Some(request) = &spec.request {
        if let Some(refused) = refusals.get(request.as_str()) {
            terms.push(listed(refused.iter().map(|record| &record.object)));
            terms.push(format!(
                "for {}",
                listed(refused.iter().map(|record| &record.user))
            ));
        }
        terms.push("approves only what was refused".to_owned());
    } else {
        let matches = spec.matches.clone().unwrap_or_default();
        terms.push(match (matches.resources, matches.names) {
            (None, None) => "everything in the namespace".to_owned(),
            (Some(resources), None) => format!("all {}", listed(resources)),
            (None, Some(names)) => format!("anything named {}", listed(names)),
            (Some(resources), Some(names)) => {
                format!("{} named {}", listed(resources), listed(names))
            }
        });
        terms.push(format!("for {}", let_in_by(spec)));
    }
    if spec.keeps_edits() {
        terms.push("keeps edits".to_owned());
    }
    if spec.is_for_deletions() {
        terms.push("allows deletions".to_owned());
    }
    terms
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
    let mut refusals = Refusals::new();
    for record in view.refusals_that_may_be_approved() {
        if let Some(request) = &record.request {
            refusals.entry(request).or_default().push(record);
        }
    }
    let mut open: Vec<_> = objects
        .into_iter()
        .map(|object| OpenUnlock::of_object(object, &latest, &refusals))
        .collect();
    for story in &summary.unlocks {
        let is_only_in_records = story.scope.name.is_none() || view.files.is_some();
        if story.state == UnlockState::Open && is_only_in_records {
            open.push(OpenUnlock::of_records(story));
        }
    }
    // Only its records can tell whether a filter on writes chooses an unlock.
    let mut keys = query.pairs().map(|(key, _)| key);
    let needs_a_story = keys.any(|key| !matches!(key, "cluster" | "namespace" | "since" | "page"));
    open.retain(|unlock| unlock.until > view.now && (unlock.story.is_some() || !needs_a_story));
    open.sort_by_key(|unlock| unlock.until);

    let (shown, paging) = paged(&open, "unlocks", query);
    let header = ["Unlock", "Covers", "Opened by", "Until", "Why", "#Changes"];
    let rows = shown.iter().map(|unlock| unlock.row(query, shown_stories));
    let if_empty = if !problems.0.is_empty() {
        ""
    } else if needs_a_story {
        "None that this filter chooses is open."
    } else {
        "None is open. In an incident, tenure approve lets a refused write through."
    };
    let content = html! { (problems) (table(&header, rows, if_empty)) (paging) };
    card("open", "wide", "Open unlocks", &content)
}
