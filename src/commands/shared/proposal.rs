//! A suggested policy, with comments. No serialiser writes those, so the YAML is made here: one
//! line for each entry.

use serde_json::{Map, Value, json};

use super::wording::is_yaml_word;
use crate::fields::text::{printable, quoted};

/// These come first, in this order. The others follow by name.
const LEADING_KEYS: [&str; 11] = [
    "apiVersion",
    "kind",
    "namespace",
    "name",
    "preset",
    "mode",
    "path",
    "owner",
    "writers",
    "subjects",
    "onConflict",
];
/// A manager with more subjects than fit is spread over several lines.
const WIDTH: usize = 120;

/// An entry of one of a policy's lists, and why it is there if it is new.
#[derive(Clone)]
pub(crate) struct Item {
    pub(crate) value: Value,
    pub(crate) comments: Vec<String>,
}

/// One policy with its additions.
pub(crate) struct Proposal {
    /// Without the lists.
    pub(crate) document: Value,
    pub(crate) managers: Vec<Item>,
    pub(crate) fields: Vec<Item>,
    pub(crate) exempt: Vec<Item>,
    /// The comments at the top.
    pub(crate) notes: Vec<String>,
}

impl Proposal {
    pub(crate) fn lists(&self) -> impl Iterator<Item = (&'static str, &Vec<Item>)> {
        let lists = [
            ("managers", &self.managers),
            ("fields", &self.fields),
            ("exempt", &self.exempt),
        ];
        lists.into_iter().filter(|(_, items)| !items.is_empty())
    }

    pub(crate) fn policy(&self) -> Value {
        let mut policy = self.document.clone();
        let mut lists = Map::new();
        for (key, items) in self.lists() {
            let values = items.iter().map(|item| item.value.clone()).collect();
            lists.insert(key.to_owned(), values);
        }
        json_patch::merge(&mut policy, &json!({"spec": lists}));
        policy
    }

    /// All that the YAML says in comments.
    pub(crate) fn comments(&self) -> impl Iterator<Item = &String> {
        let items = self.lists().flat_map(|(_, items)| items);
        self.notes
            .iter()
            .chain(items.flat_map(|item| &item.comments))
    }

    pub(crate) fn to_yaml(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for note in &self.notes {
            lines.push(format!("# {}", printable(note)));
        }
        for (key, value) in members_in_order(&self.document) {
            if key != "spec" {
                lines.push(member(key, value));
            }
        }
        let settings = self
            .document
            .get("spec")
            .map(members_in_order)
            .unwrap_or_default();
        if settings.is_empty() && self.lists().next().is_none() {
            lines.push("spec: {}".to_owned());
        } else {
            lines.push("spec:".to_owned());
        }
        for (key, value) in settings {
            lines.push(format!("  {}", member(key, value)));
        }
        for (key, items) in self.lists() {
            lines.push(format!("  {key}:"));
            for item in items {
                for comment in &item.comments {
                    lines.push(format!("    # {}", printable(comment)));
                }
                lines.extend(entry(&item.value));
            }
        }
        lines
    }
}

fn entry(value: &Value) -> Vec<String> {
    let line = format!("    - {}", flow(value));
    if line.len() <= WIDTH || !value.is_object() {
        return vec![line];
    }
    let mut lines = Vec::new();
    for (key, value) in members_in_order(value) {
        let start = if lines.is_empty() { "    - " } else { "      " };
        match value {
            Value::Array(items) if is_nested(value) => {
                lines.push(format!("{start}{}:", scalar(key)));
                lines.extend(items.iter().map(|item| format!("        - {}", flow(item))));
            }
            _ => lines.push(format!("{start}{}", member(key, value))),
        }
    }
    lines
}

/// Nothing unless `value` is a map.
fn members_in_order(value: &Value) -> Vec<(&String, &Value)> {
    let mut members: Vec<_> = value.as_object().into_iter().flatten().collect();
    members.sort_by_key(|(key, _)| {
        let rank = LEADING_KEYS.iter().position(|leading| leading == key);
        (rank.unwrap_or(usize::MAX), *key)
    });
    members
}

fn member(key: &str, value: &Value) -> String {
    format!("{}: {}", scalar(key), flow(value))
}

/// A map in block style, one line for each scalar, so that no text can reach beyond its line.
pub(crate) fn block(value: &Value) -> Vec<String> {
    if !is_nested(value) {
        return vec![flow(value)];
    }
    if let Value::Array(items) = value {
        return items
            .iter()
            .flat_map(|item| indented("- ", block(item)))
            .collect();
    }
    let mut lines = Vec::new();
    for (key, value) in members_in_order(value) {
        if is_nested(value) {
            lines.push(format!("{}:", scalar(key)));
            lines.extend(indented("  ", block(value)));
        } else {
            lines.push(member(key, value));
        }
    }
    lines
}

fn is_nested(value: &Value) -> bool {
    match value {
        Value::Object(members) => !members.is_empty(),
        Value::Array(items) => items.iter().any(Value::is_object),
        _ => false,
    }
}

/// `first` goes before the first line, and two spaces before the others.
fn indented(first: &str, lines: Vec<String>) -> impl Iterator<Item = String> {
    let starts = std::iter::once(first).chain(std::iter::repeat("  "));
    starts
        .zip(lines)
        .map(|(start, line)| format!("{start}{line}"))
}

pub(crate) fn flow(value: &Value) -> String {
    match value {
        Value::Object(_) => {
            let members: Vec<_> = members_in_order(value)
                .into_iter()
                .map(|(key, value)| member(key, value))
                .collect();
            format!("{{{}}}", members.join(", "))
        }
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(flow).collect();
            format!("[{}]", items.join(", "))
        }
        Value::String(text) => scalar(text),
        other => other.to_string(),
    }
}

fn scalar(text: &str) -> String {
    if is_yaml_word(text, "-_./") {
        text.to_owned()
    } else if text.contains('"') && text.chars().all(|c| c.is_ascii_graphic() && c != '\'') {
        format!("'{text}'")
    } else {
        quoted(text)
    }
}
