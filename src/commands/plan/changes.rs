//! Which fields of a live object an update changes. A plan shows no value.

use serde::Serialize;
use serde_json::Value;

use crate::commands::scan::includes;
use crate::fields::manifest::is_never_held;
use crate::fields::{FieldPath, PathStep};
use crate::kit::desired::is_stored_field;
use crate::ownership::{LAST_APPLIED, Manager, Place};
use crate::simulator::StoredObject;

/// What the API server fills in inside the lists and maps that an apply replaces whole.
const DEFAULTS: [&str; 10] = [
    "apiGroup",
    "apiVersion",
    "creationTimestamp",
    "defaultMode",
    "divisor",
    "expirationSeconds",
    "kind",
    "protocol",
    "status",
    "volumeMode",
];

#[derive(Default, Serialize)]
pub(crate) struct FieldChanges {
    pub(crate) changed: Vec<String>,
    /// Those that have a value, and get an empty one. That is how a missing variable looks.
    pub(crate) emptied: Vec<String>,
    pub(crate) removed: Vec<String>,
}

/// An object before and after an update.
pub(super) struct Update<'a> {
    pub(super) before: &'a StoredObject,
    pub(super) after: &'a Value,
    /// The manifest that was applied before, if it is known.
    pub(super) last: Option<&'a Value>,
    pub(super) manager: Option<&'a Manager>,
    pub(super) is_custom: bool,
}

impl FieldChanges {
    pub(super) fn of(update: &Update<'_>) -> Self {
        let mut changes = Self::default();
        for path in update.before.differs_from(update.after) {
            if is_never_held(path.steps()) || update.is_bookkeeping(&path) {
                continue;
            }
            let live = path.find(&update.before.content);
            let list = match path.find(update.after) {
                Some(new) if update.is_stored_as(&path, live, new) => continue,
                Some(new) if is_empty(new) && live.is_some_and(|old| !is_empty(old)) => {
                    &mut changes.emptied
                }
                Some(_) => &mut changes.changed,
                None => &mut changes.removed,
            };
            list.push(path.to_string());
        }
        changes
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changed.is_empty() && self.emptied.is_empty() && self.removed.is_empty()
    }
}

impl Update<'_> {
    /// The labels and annotations that the tool adds by itself.
    fn is_bookkeeping(&self, path: &FieldPath) -> bool {
        if let [_, PathStep::Field(map)] = path.steps()
            && let Some(place) = Place::BOTH.into_iter().find(|place| map == place.field())
            && path.starts_with(&["metadata"])
        {
            let sides = [&self.before.content, self.after].into_iter();
            let maps = sides.filter_map(|side| path.find(side)?.as_object());
            return maps
                .flatten()
                .all(|(key, _)| self.is_bookkeeping(&place.path(key)));
        }
        let [_, _, PathStep::Field(key)] = path.steps() else {
            return false;
        };
        Place::BOTH.into_iter().any(|place| {
            let is_the_tools = LAST_APPLIED.covers(place, key)
                || self
                    .manager
                    .is_some_and(|manager| manager.has_mark(place, key));
            is_the_tools && place.path(key) == *path
        })
    }

    /// Whether `live` is only what the API server has made of `new`.
    fn is_stored_as(&self, path: &FieldPath, live: Option<&Value>, new: &Value) -> bool {
        let was_sent_before = self.last.and_then(|last| path.find(last)) == Some(new);
        if self.is_custom {
            return was_sent_before && live.is_some_and(|live| includes(live, new));
        }
        let mut names = path.steps().iter().rev().filter_map(|step| match step {
            PathStep::Field(name) => Some(name.as_str()),
            _ => None,
        });
        let name = names.next().unwrap_or_default();
        let parent = names.next().unwrap_or_default();
        is_stored_field(parent, name, live, new)
            && (was_sent_before || live.is_none_or(|live| adds_only_defaults(live, new)))
    }
}

fn adds_only_defaults(live: &Value, new: &Value) -> bool {
    match (live, new) {
        (Value::Object(live), Value::Object(new)) => {
            live.iter().all(|(name, value)| match new.get(name) {
                Some(sent) => adds_only_defaults(value, sent),
                None => DEFAULTS.contains(&name.as_str()),
            })
        }
        (Value::Array(live), Value::Array(new)) => {
            let mut items = live.iter().zip(new);
            items.all(|(value, sent)| adds_only_defaults(value, sent))
        }
        _ => true,
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
