//! Filters in an address. Those for decisions are the flags of `tenure audit`, and are parsed as those.

use clap::Parser;
use maud::{Markup, html};

use super::html::{Query, number};
use crate::commands::audit::Filter;

pub(super) const ROWS_PER_PAGE: usize = 100;
const SWITCHES: [&str; 2] = ["refused", "would-refuse"];

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Flags {
    #[command(flatten)]
    filter: Filter,
}

pub(super) fn parse(query: &Query) -> Result<Filter, String> {
    let flags = query
        .pairs()
        .filter(|(key, _)| *key != "page")
        .map(|pair| match pair {
            ("namespace", Query::CLUSTER_SCOPED) => "--namespace=".to_owned(),
            (key, _) if SWITCHES.contains(&key) => format!("--{key}"),
            (key, value) => format!("--{key}={value}"),
        });
    let first_line = |error: clap::Error| {
        error
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .replace("'--", "'")
    };
    Flags::try_parse_from(flags)
        .map(|flags| flags.filter)
        .map_err(first_line)
}

/// One control of a form: its key, its label, and its choices or else an example.
pub(super) enum Control<'a> {
    Text(&'a str, &'a str, &'a str),
    Choice(&'a str, &'a str, Vec<&'a str>),
}

impl Control<'_> {
    fn key(&self) -> &str {
        let (Self::Text(key, ..) | Self::Choice(key, ..)) = self;
        key
    }
}

/// A filter that a link has set gets a control too, so that it can be seen and removed.
pub(super) fn form<'a>(
    page: &str,
    query: &Query,
    clusters: &'a [String],
    mut controls: Vec<Control<'a>>,
) -> Markup {
    if !clusters.is_empty() {
        controls.insert(
            0,
            Control::Choice(
                "cluster",
                "Cluster",
                clusters.iter().map(String::as_str).collect(),
            ),
        );
    }
    let others = query
        .pairs()
        .filter(|(key, _)| *key != "page" && controls.iter().all(|one| one.key() != *key));
    html! {
        form action={ "./" (page) } role="search" {
            @for control in &controls {
                @let value = query.get(control.key());
                @match control {
                    Control::Text(key, label, example) => {
                        label { (label) input name=(key) value=[value] placeholder=(example) spellcheck="false"; }
                    }
                    Control::Choice(key, label, choices) => label {
                        (label)
                        select name=(key) {
                            option value="" { "Any" }
                            @for choice in choices.iter().copied().chain(value.filter(|value| !choices.contains(value))) {
                                option selected[value == Some(choice)] { (choice) }
                            }
                        }
                    },
                }
            }
            @for (key, value) in others {
                label {
                    (key)
                    @if SWITCHES.contains(&key) {
                        select name=(key) { option value="" { "off" } option selected { "on" } }
                    } @else {
                        input name=(key) value=(value);
                    }
                }
            }
            button { "Filter" }
            @if query.pairs().next().is_some() { a href={ "./" (page) } { "Clear" } }
        }
    }
}

/// The part of `all` that the address asks for, and links to the parts beside it.
pub(super) fn paged<'a, T>(all: &'a [T], page: &str, query: &Query) -> (&'a [T], Markup) {
    let last = all.len().div_ceil(ROWS_PER_PAGE).max(1);
    let current = query
        .get("page")
        .and_then(|text| text.parse().ok())
        .unwrap_or(1_usize)
        .clamp(1, last);
    let to = |other: usize| query.with(&[("page", &other.to_string())]).at(page);
    let links = html! {
        @if last > 1 {
            p .axis {
                span { @if current > 1 { a href=(to(current - 1)) rel="prev" { "Previous" } } }
                span { "Page " (number(current)) " of " (number(last)) }
                span { @if current < last { a href=(to(current + 1)) rel="next" { "Next" } } }
            }
        }
    };
    (
        all.chunks(ROWS_PER_PAGE)
            .nth(current - 1)
            .unwrap_or_default(),
        links,
    )
}
