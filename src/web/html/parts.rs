//! What every page is built from.

use jiff::Timestamp;
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use crate::fields::text::printable;

pub(crate) const STYLE: &str = include_str!("page.css");

/// How long a list may be.
pub(super) const MAX_ROWS: usize = 50;

/// The templates escape markup. This also spells out characters that would disguise what a text
/// says.
pub(crate) fn document(title: &str, head: &Markup, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (printable(title)) }
                (head)
            }
            body { (PreEscaped(printable(&body.0))) }
        }
    };
    page.into_string() + "\n"
}

/// A titled part of a page. `width` is `wide` or `half`.
pub(crate) fn card(id: &str, width: &str, title: impl Render, content: &Markup) -> Markup {
    html! { section .(width) #(id) { h2 { (title) } (content) } }
}

/// The title of a list that may be cut short.
pub(super) fn part_of(title: &str, which: &str, shown: usize, total: usize) -> String {
    if total > shown {
        format!("{title}: the {which} {shown} of {}", number(total))
    } else {
        title.to_owned()
    }
}

pub(super) fn link(address: Option<String>, text: impl Render) -> Markup {
    html! { @if let Some(address) = address { a href=(address) { (text) } } @else { (text) } }
}

/// A title that starts with `#` heads a column of numbers.
pub(crate) fn header(titles: &[&str]) -> Markup {
    html! {
        thead { tr { @for title in titles {
            th .number[title.starts_with('#')] scope="col" { (title.trim_start_matches('#')) }
        } } }
    }
}

/// A long path or name, which may be broken between its parts.
pub(crate) fn long_name(text: &str) -> Markup {
    const FITS: usize = 30;
    if text.len() <= FITS {
        return text.render();
    }
    html! { @for part in text.split_inclusive(['/', '.', ':']) { (part) wbr; } }
}

/// A command, with a button that copies it.
pub(crate) fn copyable(command: &str) -> Markup {
    html! { span .command { code { (command) } button .copy type="button" { "Copy" } } }
}

/// Each of `rows` is the cells of one row.
pub(crate) fn table(
    header: &[&str],
    rows: impl IntoIterator<Item = Markup>,
    if_empty: &str,
) -> Markup {
    let mut rows = rows.into_iter().peekable();
    html! {
        @if rows.peek().is_none() {
            p { (if_empty) }
        } @else {
            table {
                (self::header(header))
                tbody { @for row in rows { tr { (row) } } }
            }
        }
    }
}

/// `12,345`
pub(crate) fn number(count: impl TryInto<u64>) -> String {
    match count.try_into().unwrap_or_default() {
        count @ 0..1000 => count.to_string(),
        count => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

/// A large number, and what it counts.
pub(crate) fn tile(address: Option<String>, count: impl TryInto<u64>, what: &str) -> Markup {
    html! { .tile { (link(address, html! { b { (number(count)) } " " (what) })) } }
}

pub(crate) fn time(at: Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.0}")) { (at.strftime("%Y-%m-%d %H:%M:%S")) } }
}
