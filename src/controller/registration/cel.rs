//! Building CEL that a person can read. Users' text enters an expression only through `quoted`.
//!
//! The API server skips a fail-open webhook whose condition fails or runs out of budget, and CEL
//! cannot catch either. So every expression is total, and one whose cost depends on the write says
//! what to assume past a limit.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::policy::Glob;

pub(super) const TRUE: &str = "true";
pub(super) const FALSE: &str = "false";

const LINE_WIDTH: usize = 100;
/// Names that take more room than this are not listed, so that no condition reaches the API
/// server's limit of 100,000 characters.
pub(super) const MAX_LISTED: usize = 20_000;

fn indented(text: &str) -> String {
    text.replace('\n', "\n  ")
}

fn joined(
    parts: impl IntoIterator<Item = impl Into<String>>,
    operator: &str,
    neutral: &str,
    absorbing: &str,
) -> String {
    let mut parts: Vec<_> = parts
        .into_iter()
        .map(Into::into)
        .filter(|part: &String| part != neutral)
        .collect();
    if parts.iter().any(|part| part == absorbing) {
        return absorbing.to_owned();
    }
    if parts.len() < 2 {
        return parts.pop().unwrap_or_else(|| neutral.to_owned());
    }
    let line = parts.join(&format!(" {operator} "));
    if line.len() <= LINE_WIDTH && !line.contains('\n') {
        return format!("({line})");
    }
    format!("( {} )", indented(&parts.join(&format!(" {operator}\n"))))
}

pub(super) fn any(parts: impl IntoIterator<Item = impl Into<String>>) -> String {
    joined(parts, "||", FALSE, TRUE)
}

pub(super) fn all(parts: impl IntoIterator<Item = impl Into<String>>) -> String {
    joined(parts, "&&", TRUE, FALSE)
}

pub(super) fn not(expression: &str) -> String {
    match expression {
        TRUE => FALSE.to_owned(),
        FALSE => TRUE.to_owned(),
        // Only this file starts an expression with a bracket, and that one closes at its end.
        _ if expression.starts_with('(') => format!("!{expression}"),
        _ => format!("!({expression})"),
    }
}

/// `expression` if it applies, and otherwise false.
pub(super) fn only_if(applies: bool, expression: impl Into<String>) -> String {
    if applies {
        expression.into()
    } else {
        FALSE.to_owned()
    }
}

/// `expression` with a comment above it, for whoever reads the registration.
pub(super) fn explained(comment: &str, expression: String) -> String {
    if expression == TRUE || expression == FALSE {
        expression
    } else {
        format!("// {comment}\n{expression}")
    }
}

/// Whether some `item` of the list `items` meets `condition`.
pub(super) fn exists(items: &str, item: &str, condition: &str) -> String {
    let gap = if condition.contains('\n') || items.len() + condition.len() > LINE_WIDTH {
        "\n  "
    } else {
        " "
    };
    only_if(
        condition != FALSE,
        format!("{items}.exists({item},{gap}{})", indented(condition)),
    )
}

/// A string literal, all in ASCII. The API server reads an apply as YAML, which refuses some
/// characters.
pub(super) fn quoted(text: &str) -> String {
    let mut literal = String::from("'");
    for c in text.chars() {
        match c {
            '\'' | '\\' => literal.extend(['\\', c]),
            ' '..='~' => literal.push(c),
            _ => _ = write!(literal, "\\U{:08x}", u32::from(c)),
        }
    }
    literal + "'"
}

pub(super) fn list(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let literals: Vec<_> = texts
        .into_iter()
        .map(|text| quoted(text.as_ref()))
        .collect();
    format!("[{}]", literals.join(", "))
}

/// A regular expression for any of `globs`, without anchors.
pub(super) fn pattern<'g>(globs: impl IntoIterator<Item = &'g Glob>) -> String {
    let alternatives: BTreeSet<_> = globs.into_iter().map(glob_pattern).collect();
    format!("(?:{})", Vec::from_iter(alternatives).join("|"))
}

fn glob_pattern(glob: &Glob) -> String {
    let literal_parts: Vec<_> = glob.as_str().split('*').map(regex::escape).collect();
    literal_parts.join(".*")
}

/// How much of a condition's budget of a million one match may take, and the answer if it would
/// take more.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub(super) cost: usize,
    pub(super) otherwise: bool,
}

impl Limit {
    /// For a match that runs once for a write. Past it the write is sent.
    pub(super) const ONCE: Self = Self {
        cost: 50_000,
        otherwise: true,
    };
    /// For a match that runs for each item of a short list.
    pub(super) const EACH: Self = Self {
        cost: 2_000,
        otherwise: true,
    };
}

/// Whether the string `value` matches `regex`.
pub(super) fn matches_regex(value: &str, regex: &str, limit: Limit) -> String {
    if limit.otherwise && regex.len() > MAX_LISTED {
        return TRUE.to_owned();
    }
    // CEL charges a tenth of the text's length times a quarter of the expression's.
    let longest = limit.cost * 40 / regex.len().max(1);
    let test = format!("{value}.matches({})", quoted(regex));
    if limit.otherwise {
        format!("(size({value}) > {longest} || {test})")
    } else {
        format!("(size({value}) <= {longest} && {test})")
    }
}

/// Whether the string `value` matches one of `globs`. The API server makes a set of a constant
/// list, so plain names cost the same however many there are.
pub(super) fn matches<'g>(
    value: &str,
    globs: impl IntoIterator<Item = &'g Glob>,
    limit: Limit,
) -> String {
    let (names, patterns): (Vec<_>, Vec<_>) = globs.into_iter().partition(|glob| glob.is_literal());
    let names: BTreeSet<_> = names.into_iter().map(Glob::as_str).collect();
    let listed = list(&names);
    let is_too_long = limit.otherwise && listed.len() > MAX_LISTED;
    let matches_anything = patterns.iter().any(|glob| glob.as_str() == "*");
    if is_too_long || matches_anything {
        return TRUE.to_owned();
    }
    any([
        only_if(!names.is_empty(), format!("{value} in {listed}")),
        only_if(
            !patterns.is_empty(),
            matches_regex(value, &format!("(?s)^{}$", pattern(patterns)), limit),
        ),
    ])
}
