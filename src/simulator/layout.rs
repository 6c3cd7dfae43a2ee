//! How an object divides into fields. The API server has a schema for that. Here it comes from the
//! object's managedFields, and from what the built-in kinds have in common.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::id_of;
use crate::fields::documents::drop_nulls;
use crate::fields::manifest::is_never_held;
use crate::fields::{FieldPath, FieldSet, ListKind, Literal, MAX_PATH_DEPTH, PathStep};
use crate::policy::Target;

/// The built-in kinds' lists that are keyed, by their field's name. All others are atomic.
const KEYED_LISTS: [(&str, &[&str]); 14] = [
    ("containers", &["name"]),
    ("env", &["name"]),
    ("ephemeralContainers", &["name"]),
    ("hostAliases", &["ip"]),
    ("imagePullSecrets", &["name"]),
    ("initContainers", &["name"]),
    ("matchConditions", &["name"]),
    ("schedulingGates", &["name"]),
    ("secrets", &["name"]),
    (
        "topologySpreadConstraints",
        &["topologyKey", "whenUnsatisfiable"],
    ),
    ("volumeDevices", &["devicePath"]),
    ("volumeMounts", &["mountPath"]),
    ("volumes", &["name"]),
    ("webhooks", &["name"]),
];

pub(crate) const ATOMIC_MAPS: [&str; 10] = [
    "configMapKeyRef",
    "fieldRef",
    "labelSelector",
    "namespaceSelector",
    "nodeSelector",
    "objectSelector",
    "podSelector",
    "roleRef",
    "secretKeyRef",
    "selector",
];

/// Built-in structs that the API server fills with defaults. Declared as `{}`, they look like
/// atomic maps.
pub(crate) const DEFAULTED_STRUCTS: [&str; 2] = ["strategy", "updateStrategy"];

pub(super) struct Layout<'o> {
    /// The stored object, and what anyone owns of it.
    object: &'o Value,
    owned: FieldSet,
    is_built_in: bool,
    is_service: bool,
}

/// The parts of a map or list. List items that share a key are one part.
type Parts<'v> = BTreeMap<PathStep, Vec<&'v Value>>;

/// What a write does to an object's fields.
#[derive(Default)]
pub(super) struct Difference {
    /// Changed or removed, each with all beneath it.
    pub(super) lost: FieldSet,
    /// Changed or added.
    pub(super) written: FieldSet,
}

fn keyed(names: &[&str]) -> ListKind {
    ListKind::Keyed(names.iter().map(ToString::to_string).collect())
}

fn step_to(kind: &ListKind, item: &Value) -> Option<PathStep> {
    let ListKind::Keyed(names) = kind else {
        return Some(PathStep::Value(Literal::new(item.clone())));
    };
    let mut key = Vec::new();
    for name in names {
        let value = match item.get(name) {
            Some(value) => value.clone(),
            None if name == "protocol" => "TCP".into(),
            None => return None,
        };
        key.push((name.clone(), Literal::new(value)));
    }
    Some(PathStep::key(key))
}

fn ends_in_one_of(path: &[PathStep], names: &[&str]) -> bool {
    matches!(path.last(), Some(PathStep::Field(name)) if names.contains(&name.as_str()))
}

fn is_filled_map(value: &Value) -> bool {
    value.as_object().is_some_and(|members| !members.is_empty())
}

impl<'o> Layout<'o> {
    /// `typed` has the kind, which an object that does not exist yet lacks.
    pub(super) fn new(object: &'o Value, owned: FieldSet, typed: &Value) -> Self {
        let id = id_of(typed);
        let target = Target {
            group: id.group.into(),
            ..Target::default()
        };
        Self {
            object,
            owned,
            is_built_in: !target.is_custom(),
            is_service: id.kind == "Service",
        }
    }

    /// Nothing for a list that is one field.
    fn list_kind(&self, path: &[PathStep]) -> Option<ListKind> {
        let owned = self.owned.at(path);
        if let Some(seen) = owned.children().find_map(|(step, _)| ListKind::of(step)) {
            return Some(seen);
        }
        let [parents @ .., PathStep::Field(name)] = path else {
            return None;
        };
        match name.as_str() {
            "finalizers" if parents == [PathStep::field("metadata")] => Some(ListKind::Set),
            "ownerReferences" if parents == [PathStep::field("metadata")] => Some(keyed(&["uid"])),
            _ if !self.is_built_in => None,
            "ports" if self.is_service => Some(keyed(&["port", "protocol"])),
            "ports" if parents.last().is_some_and(PathStep::is_item) => {
                Some(keyed(&["containerPort", "protocol"]))
            }
            name => KEYED_LISTS
                .iter()
                .find(|(list, _)| *list == name)
                .map(|(_, keys)| keyed(keys)),
        }
    }

    /// The step to each item, if the list has keys and every item has them.
    fn steps(&self, path: &[PathStep], items: &[Value]) -> Option<Vec<PathStep>> {
        let kind = self.list_kind(path)?;
        items.iter().map(|item| step_to(&kind, item)).collect()
    }

    fn is_atomic_map(&self, path: &[PathStep]) -> bool {
        let owned = self.owned.at(path);
        if owned.has_children() || ends_in_one_of(path, &["metadata", "labels", "annotations"]) {
            return false;
        }
        if ends_in_one_of(path, &ATOMIC_MAPS) {
            return self.is_built_in || owned.is_member();
        }
        // Someone who owns an empty struct whole has only declared it empty.
        owned.is_member()
            && !(self.is_built_in && ends_in_one_of(path, &DEFAULTED_STRUCTS))
            && FieldPath::from_steps(path)
                .find(self.object)
                .is_some_and(is_filled_map)
    }

    /// An empty struct that the API server has filled only looks atomic.
    fn is_replaced_by(&self, path: &[PathStep], applied: &Map<String, Value>) -> bool {
        self.is_atomic_map(path) && (!applied.is_empty() || ends_in_one_of(path, &ATOMIC_MAPS))
    }

    /// Nothing for what is one field, or absent.
    fn parts<'v>(&self, path: &[PathStep], values: &[&'v Value]) -> Option<Parts<'v>> {
        let mut parts = Parts::new();
        match values {
            _ if path.len() >= MAX_PATH_DEPTH - 1 => return None,
            [Value::Object(members)] if !self.is_atomic_map(path) => {
                for (name, value) in members {
                    let step = PathStep::field(name);
                    // Only the top two levels have fields that are never held.
                    let is_left_out = path.len() <= 1
                        && is_never_held(&[path, std::slice::from_ref(&step)].concat());
                    if !is_left_out {
                        parts.insert(step, vec![value]);
                    }
                }
            }
            [Value::Array(items)] => {
                for (step, item) in self.steps(path, items)?.into_iter().zip(items) {
                    parts.entry(step).or_default().push(item);
                }
            }
            _ => return None,
        }
        Some(parts)
    }

    pub(super) fn difference(&self, old: &Value, new: &Value) -> Difference {
        let empty = json!({"metadata": {}});
        let old = if old.is_null() { &empty } else { old };
        let mut difference = Difference::default();
        self.compare(&[old], &[new], &mut Vec::new(), &mut difference);
        difference
    }

    fn compare(
        &self,
        old: &[&Value],
        new: &[&Value],
        path: &mut Vec<PathStep>,
        found: &mut Difference,
    ) {
        if old == new {
            return;
        }
        let before = self.parts(path, old);
        let after = self.parts(path, new);
        if before.is_none() || after.is_none() {
            if !old.is_empty() {
                found.lost.insert_steps(path);
            }
            if !new.is_empty() {
                found.written.insert_steps(path);
            }
        }
        let before = before.unwrap_or_default();
        let after = after.unwrap_or_default();
        let added = after.keys().filter(|step| !before.contains_key(step));
        for step in before.keys().chain(added) {
            let old = before.get(step).map(Vec::as_slice).unwrap_or_default();
            let new = after.get(step).map(Vec::as_slice).unwrap_or_default();
            path.push(step.clone());
            self.compare(old, new, path, found);
            path.pop();
        }
    }

    /// What an applier of `manifest` owns: a map or list only by its parts, unless it has none.
    pub(super) fn listed(&self, manifest: &Value) -> FieldSet {
        let written = self.difference(&Value::Null, manifest).written;
        written
            .paths()
            .into_iter()
            .filter(|path| path.ends_in_item() || !written.at(path.steps()).has_children())
            .collect()
    }

    /// Lays `changes` over `object` as `kubectl patch` does: maps merge, keyed lists merge by key,
    /// and a null or an item with `$patch: delete` is removed.
    pub(super) fn patch(&self, object: &mut Value, changes: &Value) {
        self.merge(object, changes, &mut Vec::new(), false);
    }

    /// Like a patch, but an atomic map is replaced.
    pub(super) fn apply(&self, object: &mut Value, manifest: &Value) {
        self.merge(object, manifest, &mut Vec::new(), true);
    }

    fn merge(&self, value: &mut Value, overlay: &Value, path: &mut Vec<PathStep>, is_apply: bool) {
        match (value, overlay) {
            (Value::Object(members), Value::Object(changes))
                if !is_apply || !self.is_replaced_by(path, changes) =>
            {
                for (name, change) in changes {
                    path.push(PathStep::field(name));
                    if change.is_null() {
                        members.remove(name);
                    } else {
                        let member = members.entry(name).or_insert(Value::Null);
                        self.merge(member, change, path, is_apply);
                    }
                    path.pop();
                }
            }
            (Value::Array(items), Value::Array(changes))
                if let Some(mut item_steps) = self.steps(path, items)
                    && let Some(change_steps) = self.steps(path, changes) =>
            {
                for (step, change) in change_steps.into_iter().zip(changes) {
                    let existing = item_steps.iter().position(|known| *known == step);
                    let position = existing.unwrap_or(items.len());
                    if existing.is_none() {
                        item_steps.push(step.clone());
                        items.push(Value::Null);
                    }
                    let is_deleted = change.get("$patch").and_then(Value::as_str) == Some("delete");
                    let change = if is_deleted { &Value::Null } else { change };
                    path.push(step);
                    if let Some(item) = items.get_mut(position) {
                        self.merge(item, change, path, is_apply);
                    }
                    path.pop();
                }
                items.retain(|item| !item.is_null());
            }
            (value, overlay) => {
                value.clone_from(overlay);
                drop_nulls(value);
            }
        }
    }
}
