//! Filters in an address. Those for decisions are the flags of `tenure audit`, and are parsed as
//! those.

use clap::Parser;
use jiff::Timestamp;
use maud::{Markup, html};

use super::html::{Query, number};
use crate::commands::audit::Filter;
use crate::commands::audit::patterns::moment;

pub(super) const ROWS_PER_PAGE: usize = 100;
const SWITCHES: [&str; 2] = ["refused", "would-refuse"];

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct FilterFlags {
    #[command(flatten)]
    filter: Filter,
}

pub(super) fn parse(query: &Query, now: Timestamp) -> Result<Filter, String> {
    let flags = query
        .pairs()
        .filter(|(key, _)| *key != "page")
        .map(|pair| match pair {
            ("namespace", Query::CLUSTER_SCOPED) => "--namespace=".to_owned(),
            (key @ ("since" | "until"), text) if let Ok(time) = moment(text, now) => {
                format!("--{key}={time}")
            }
            (key, _) if SWITCHES.contains(&key) => format!("--{key}"),
            (key, value) => format!("--{key}={}", value.trim()),
        });
    match FilterFlags::try_parse_from(flags) {
        Ok(FilterFlags { mut filter }) => {
            filter.facets = query.facets().map(str::to_owned).collect();
            Ok(filter)
        }
        Err(error) => Err(reworded(&error)),
    }
}

/// The first line of clap's message, with the flags spelt as they are in an address.
fn reworded(error: &clap::Error) -> String {
    let message = error.to_string();
    let first_line = message.lines().next().unwrap_or_default();
    first_line.trim_start_matches("error: ").replace("'--", "'")
}

/// One control of a form.
pub(super) struct Control<'a> {
    key: &'a str,
    label: &'a str,
    widget: Widget<'a>,
}

enum Widget<'a> {
    Text { example: &'a str },
    Select { choices: Vec<&'a str> },
}

impl<'a> Control<'a> {
    pub(super) fn text(key: &'a str, label: &'a str, example: &'a str) -> Self {
        let widget = Widget::Text { example };
        Self { key, label, widget }
    }

    pub(super) fn choice(key: &'a str, label: &'a str, choices: Vec<&'a str>) -> Self {
        let widget = Widget::Select { choices };
        Self { key, label, widget }
    }

    fn render(&self, value: Option<&str>) -> Markup {
        html! {
            label {
                (self.label)
                @match &self.widget {
                    Widget::Text { example } => {
                        input name=(self.key) value=[value]
                            placeholder=(example) spellcheck="false";
                    }
                    Widget::Select { choices } => {
                        select name=(self.key) { (options(choices, value)) }
                    }
                }
            }
        }
    }
}

/// A value that is not among the choices is added to them.
fn options(choices: &[&str], value: Option<&str>) -> Markup {
    let unlisted = value.filter(|value| !choices.contains(value));
    html! {
        option value="" { "Any" }
        @for choice in choices.iter().copied().chain(unlisted) {
            option selected[value == Some(choice)] { (choice) }
        }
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
        let names = clusters.iter().map(String::as_str).collect();
        controls.insert(0, Control::choice("cluster", "Cluster", names));
    }
    let set_by_links = query
        .pairs()
        .filter(|(key, _)| *key != "page" && controls.iter().all(|control| control.key != *key));
    html! {
        form action={ "./" (page) } role="search" autocomplete="off" {
            @for control in &controls { (control.render(query.get(control.key))) }
            @for (key, value) in set_by_links {
                label {
                    (key)
                    @if SWITCHES.contains(&key) {
                        select name=(key) { option value="" { "off" } option selected { "on" } }
                    } @else {
                        input name=(key) value=(value);
                    }
                }
            }
            @for facet in query.facets() {
                label .chosen {
                    input type="checkbox" name=(Query::FACET) value=(facet) checked;
                    "Only " (facet)
                }
            }
            button { "Filter" }
            @if !query.is_empty() { a href={ "./" (page) } { "Clear" } }
        }
    }
}

/// The part of `rows` that the address asks for, and links to the parts beside it.
pub(super) fn paged<'a, T>(rows: &'a [T], page: &str, query: &Query) -> (&'a [T], Markup) {
    let last = rows.len().div_ceil(ROWS_PER_PAGE).max(1);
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
    let shown = rows.chunks(ROWS_PER_PAGE).nth(current - 1);
    (shown.unwrap_or_default(), links)
}
