//! A suggested policy, with comments. No serialiser writes those, so the YAML is made here: one line for each entry.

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
        let lists = self.lists().map(|(key, items)| {
            (
                key,
                items
                    .iter()
                    .map(|item| item.value.clone())
                    .collect::<Value>(),
            )
        });
        json_patch::merge(&mut policy, &json!({"spec": lists.collect::<Value>()}));
        policy
    }

    /// All that the YAML says in comments.
    pub(crate) fn comments(&self) -> impl Iterator<Item = &String> {
        self.notes.iter().chain(
            self.lists()
                .flat_map(|(_, items)| items)
                .flat_map(|item| &item.comments),
        )
    }

    pub(crate) fn to_yaml(&self) -> Vec<String> {
        let mut lines: Vec<_> = self
            .notes
            .iter()
            .map(|note| format!("# {}", printable(note)))
            .collect();
        let top = self
            .document
            .as_object()
            .into_iter()
            .flat_map(in_order)
            .filter(|(key, _)| *key != "spec");
        lines.extend(top.map(member));
        let settings: Vec<_> = self
            .document
            .get("spec")
            .and_then(Value::as_object)
            .into_iter()
            .flat_map(in_order)
            .collect();
        lines.push(
            if settings.is_empty() && self.lists().next().is_none() {
                "spec: {}"
            } else {
                "spec:"
            }
            .to_owned(),
        );
        lines.extend(
            settings
                .into_iter()
                .map(|setting| format!("  {}", member(setting))),
        );
        for (key, items) in self.lists() {
            lines.push(format!("  {key}:"));
            for item in items {
                lines.extend(
                    item.comments
                        .iter()
                        .map(|comment| format!("    # {}", printable(comment))),
                );
                lines.extend(entry(&item.value));
            }
        }
        lines
    }
}

fn entry(value: &Value) -> Vec<String> {
    let line = format!("    - {}", flow(value));
    let Some(members) = value.as_object().filter(|_| line.len() > WIDTH) else {
        return vec![line];
    };
    let mut lines = Vec::new();
    for (key, value) in in_order(members) {
        let start = if lines.is_empty() { "    - " } else { "      " };
        match value
            .as_array()
            .filter(|items| items.iter().any(Value::is_object))
        {
            Some(items) => {
                lines.push(format!("{start}{}:", scalar(key)));
                lines.extend(items.iter().map(|item| format!("        - {}", flow(item))));
            }
            None => lines.push(format!("{start}{}", member((key, value)))),
        }
    }
    lines
}

fn in_order(members: &Map<String, Value>) -> Vec<(&String, &Value)> {
    let mut members: Vec<_> = members.iter().collect();
    members.sort_by_key(|(key, _)| {
        (
            LEADING_KEYS
                .iter()
                .position(|leading| leading == key)
                .unwrap_or(usize::MAX),
            *key,
        )
    });
    members
}

fn member((key, value): (&String, &Value)) -> String {
    format!("{}: {}", scalar(key), flow(value))
}

/// A map in block style, one line for each scalar, so that no text can reach beyond its line.
pub(crate) fn block(value: &Value) -> Vec<String> {
    let is_nested = |value: &Value| match value {
        Value::Object(members) => !members.is_empty(),
        Value::Array(items) => items.iter().any(Value::is_object),
        _ => false,
    };
    let indented = |first: &str, lines: Vec<String>| -> Vec<String> {
        let starts = std::iter::once(first).chain(std::iter::repeat("  "));
        starts
            .zip(lines)
            .map(|(start, line)| format!("{start}{line}"))
            .collect()
    };
    let lines_of = |(key, value): (&String, &Value)| {
        if !is_nested(value) {
            return vec![member((key, value))];
        }
        [
            vec![format!("{}:", scalar(key))],
            indented("  ", block(value)),
        ]
        .concat()
    };
    match value {
        Value::Object(members) if is_nested(value) => {
            in_order(members).into_iter().flat_map(lines_of).collect()
        }
        Value::Array(items) if is_nested(value) => items
            .iter()
            .flat_map(|item| indented("- ", block(item)))
            .collect(),
        _ => vec![flow(value)],
    }
}

pub(crate) fn flow(value: &Value) -> String {
    match value {
        Value::Object(members) => {
            format!(
                "{{{}}}",
                in_order(members)
                    .into_iter()
                    .map(member)
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(flow).collect::<Vec<_>>().join(", ")
        ),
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
