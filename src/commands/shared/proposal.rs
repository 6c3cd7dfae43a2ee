//! A suggested policy, with comments. No serialiser writes those, so the YAML is made here: one
//! line for each entry.

use std::collections::{BTreeMap, BTreeSet};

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
    /// What the policy's author wrote about it.
    pub(crate) kept: Vec<String>,
}

impl Item {
    pub(crate) fn new(value: Value, comments: Vec<String>) -> Self {
        Self {
            value,
            comments,
            kept: Vec::new(),
        }
    }
}

/// One policy with its additions.
#[derive(Default)]
pub(crate) struct Proposal {
    /// Without the lists.
    pub(crate) document: Value,
    pub(crate) managers: Vec<Item>,
    pub(crate) fields: Vec<Item>,
    pub(crate) exempt: Vec<Item>,
    /// The comments at the top.
    pub(crate) notes: Vec<String>,
    /// The comments above each key of `spec`, or where that key would be.
    pub(crate) about_keys: BTreeMap<String, Vec<String>>,
    /// The comments at the end.
    pub(crate) closing: Vec<String>,
    /// The ClusterRole that Tenure needs for this policy.
    pub(crate) role: Option<Item>,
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

    /// The policy, and then its role.
    pub(crate) fn objects(&self) -> Vec<Value> {
        let mut objects = vec![self.policy()];
        objects.extend(self.role.iter().map(|role| role.value.clone()));
        objects
    }

    /// All that the YAML says in comments.
    pub(crate) fn comments(&self) -> impl Iterator<Item = &String> {
        let items = self.lists().flat_map(|(_, items)| items);
        self.notes
            .iter()
            .chain(self.about_keys.values().flatten())
            .chain(items.chain(&self.role).flat_map(|item| &item.comments))
    }

    pub(crate) fn to_yaml(&self) -> Vec<String> {
        let mut lines = commented("", &self.notes);
        for (key, value) in members_in_order(&self.document) {
            if key != "spec" {
                lines.push(member(key, value));
            }
        }
        let settings = self.document.get("spec").and_then(Value::as_object);
        if settings.is_none_or(Map::is_empty) && self.lists().next().is_none() {
            lines.push("spec: {}".to_owned());
        } else {
            lines.push("spec:".to_owned());
        }
        for key in self.keys_of_settings() {
            lines.extend(self.comments_above(key));
            if let Some(value) = settings.and_then(|settings| settings.get(key)) {
                lines.extend(fitted("  ", key, value));
            }
        }
        for (key, items) in self.lists() {
            lines.extend(self.comments_above(key));
            lines.push(format!("  {key}:"));
            for item in items {
                lines.extend(commented("    ", &item.kept));
                lines.extend(commented("    ", &item.comments));
                lines.extend(entry(&item.value));
            }
        }
        lines.extend(commented("  ", &self.closing));
        if let Some(role) = &self.role {
            lines.push("---".to_owned());
            lines.extend(commented("", &role.comments));
            for (key, value) in members_in_order(&role.value) {
                lines.extend(fitted("", key, value));
            }
        }
        lines
    }

    /// The part of the YAML that is new.
    pub(crate) fn new_entries(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (key, items) in self.lists() {
            let new = items.iter().filter(|item| !item.comments.is_empty());
            for (position, item) in new.enumerate() {
                if position == 0 {
                    lines.push(format!("  {key}:"));
                }
                lines.extend(commented("    ", &item.comments));
                lines.extend(entry(&item.value));
            }
        }
        lines
    }

    /// The keys of `spec` that have a value or a comment, apart from the lists.
    fn keys_of_settings(&self) -> Vec<&String> {
        let mut keys: BTreeSet<_> = self.about_keys.keys().collect();
        if let Some(Value::Object(settings)) = self.document.get("spec") {
            keys.extend(settings.keys());
        }
        keys.retain(|key| self.lists().all(|(list, _)| list != *key));
        let mut keys = Vec::from_iter(keys);
        keys.sort_by_key(|key| rank(key));
        keys
    }

    fn comments_above(&self, key: &str) -> Vec<String> {
        commented("  ", self.about_keys.get(key).map_or(&[], Vec::as_slice))
    }
}

fn commented(indent: &str, comments: &[String]) -> Vec<String> {
    comments
        .iter()
        .map(|comment| {
            format!("{indent}# {}", printable(comment))
                .trim_end()
                .to_owned()
        })
        .collect()
}

/// On one line if it fits, and else with a line for each member or item.
fn fitted(indent: &str, key: &str, value: &Value) -> Vec<String> {
    let line = format!("{indent}{}", member(key, value));
    if line.len() <= WIDTH {
        return vec![line];
    }
    let deeper = format!("{indent}  ");
    let mut lines = vec![format!("{indent}{}:", scalar(key))];
    match value {
        Value::Object(members) if !members.is_empty() => {
            for (key, value) in members_in_order(value) {
                lines.extend(fitted(&deeper, key, value));
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for item in items {
                lines.extend(fitted_item(&deeper, item));
            }
        }
        _ => return vec![line],
    }
    lines
}

fn fitted_item(indent: &str, item: &Value) -> Vec<String> {
    let line = format!("{indent}- {}", flow(item));
    let members = members_in_order(item);
    if line.len() <= WIDTH || members.is_empty() {
        return vec![line];
    }
    let deeper = format!("{indent}  ");
    let mut lines = Vec::new();
    for (key, value) in members {
        lines.extend(fitted(&deeper, key, value));
    }
    if let Some(first) = lines.first_mut() {
        *first = format!("{indent}- {}", first.trim_start());
    }
    lines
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
    members.sort_by_key(|(key, _)| (rank(key), *key));
    members
}

fn rank(key: &str) -> usize {
    let position = LEADING_KEYS.iter().position(|leading| *leading == key);
    position.unwrap_or(usize::MAX)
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
