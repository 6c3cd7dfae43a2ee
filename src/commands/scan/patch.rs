//! Drift as a kustomize Component: one strategic merge patch for each object, with the live values.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::drift::{Drift, is_by_hand};
use crate::commands::shared::makers::is_custom_group;
use crate::commands::shared::proposal::{block, flow};
use crate::commands::shared::wording::listed;
use crate::fields::text::printable;
use crate::fields::{FieldPath, FieldSet, PathStep, Shape};
use crate::ownership::config_sync::{ObjectId, with_object};

/// The lists of built-in kinds whose items every kustomize merges by one key. A patch gives any
/// other list whole.
const MERGED_LISTS: [&str; 7] = [
    "containers",
    "initContainers",
    "env",
    "volumes",
    "volumeMounts",
    "imagePullSecrets",
    "webhooks",
];

const RESTARTED_AT: [&str; 5] = [
    "spec",
    "template",
    "metadata",
    "annotations",
    "kubectl.kubernetes.io/restartedAt",
];

/// Why a field belongs in no patch.
fn reason_to_leave_out(path: &FieldPath, is_secret: bool) -> Option<&'static str> {
    let is_metadata = |name| path.starts_with(&["metadata", name]);
    if is_secret && !is_metadata("labels") {
        // An annotation may hold a copy of the values.
        Some("it is a Secret's")
    } else if is_metadata("finalizers")
        || is_metadata("ownerReferences")
        || path.starts_with(&RESTARTED_AT)
    {
        Some("no manifest should have it")
    } else {
        None
    }
}

/// The patches, in the order in which they were added.
#[derive(Default)]
pub(crate) struct Patches {
    lines: Vec<String>,
    count: usize,
}

impl Patches {
    /// `rows` are about `live`. With `has_namesake`, its holder has an object of this name in
    /// another namespace.
    pub(crate) fn add(&mut self, rows: &[Drift], live: &Value, has_namesake: bool) {
        let Some(first) = rows.first() else { return };
        self.comment(&format!(
            "{}, held by {}: {}.",
            first.object, first.holder, first.change_it
        ));
        let writers = listed(rows.iter().map(|row| &row.field_manager));
        self.comment(&format!("Written by {writers}."));

        let mut wanted = FieldSet::default();
        let mut left_out = BTreeSet::new();
        for row in rows {
            match reason_to_leave_out(&row.field, first.is_on_a_secret()) {
                Some(reason) => {
                    left_out.insert(format!("Left out, since {reason}: {}", row.path));
                }
                // Only a kept edit lists a field that it removed. Any other is gone since the scan
                // saw it.
                None if row.is_kept || row.field.find(live).is_some() => wanted.insert(&row.field),
                None => {}
            }
        }
        for text in &left_out {
            self.comment(text);
        }
        if wanted.is_empty() {
            return;
        }
        let patch = block(&patch_of(live, &wanted, &first.id));
        self.lines.push(format!(
            "  - target: {}",
            flow(&target_of(&first.id, has_namesake))
        ));
        self.lines.push("    patch: |".to_owned());
        self.lines
            .extend(patch.into_iter().map(|line| format!("      {line}")));
        self.count += 1;
    }

    fn comment(&mut self, text: &str) {
        self.lines.push(format!("  # {}", printable(text)));
    }

    pub(crate) fn into_yaml(self) -> Vec<String> {
        let key = if self.count == 0 {
            "patches: []"
        } else {
            "patches:"
        };
        let head = [
            "apiVersion: kustomize.config.k8s.io/v1alpha1",
            "kind: Component",
            key,
        ];
        head.map(str::to_owned)
            .into_iter()
            .chain(self.lines)
            .collect()
    }
}

/// Kustomize reads each of these as a regular expression, and takes a manifest without a namespace
/// for one in `default`.
fn target_of(id: &ObjectId, has_namesake: bool) -> Value {
    let namespace = match id.namespace.as_str() {
        own if has_namesake || own.is_empty() || own == "default" => own.to_owned(),
        own => format!("{own}|default"),
    };
    let selectors = [
        ("group", regex_escaped(&id.group)),
        ("kind", id.kind.clone()),
        ("name", regex_escaped(&id.name)),
        ("namespace", namespace),
    ];
    selectors
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .collect()
}

fn regex_escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if r"\.+*?()|[]{}^$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

fn patch_of(live: &Value, wanted: &FieldSet, id: &ObjectId) -> Value {
    let (owned, applied) = with_object(live, |object| {
        let not_by_hand = object
            .entries
            .iter()
            .filter(|entry| !is_by_hand(&entry.manager));
        let owned = Shape::new(object.field_sets());
        let applied = Shape::new(not_by_hand.map(|entry| entry.fields));
        (owned.fields().clone(), applied.fields().clone())
    });
    let builder = PatchBuilder {
        is_custom: is_custom_group(&id.group),
    };
    let sets = FieldSets {
        wanted,
        owned: &owned,
        applied: &applied,
    };
    let mut patch = builder.map(live, sets);
    for key in ["apiVersion", "kind"] {
        patch.insert(key.to_owned(), json!(live.get(key)));
    }
    if let Value::Object(metadata) = patch.entry("metadata").or_insert(json!({})) {
        metadata.insert("name".to_owned(), json!(id.name));
    }
    patch.into()
}

/// What is known about one place in the object.
#[derive(Clone, Copy)]
struct FieldSets<'s> {
    /// The drift.
    wanted: &'s FieldSet,
    /// Everything that someone wrote, which leaves out most defaults.
    owned: &'s FieldSet,
    /// What the manifest probably has already.
    applied: &'s FieldSet,
}

impl FieldSets<'_> {
    fn child(self, step: &PathStep) -> Self {
        Self {
            wanted: self.wanted.child(step),
            owned: self.owned.child(step),
            applied: self.applied.child(step),
        }
    }
}

struct PatchBuilder {
    is_custom: bool,
}

impl PatchBuilder {
    fn map(&self, live: &Value, sets: FieldSets<'_>) -> Map<String, Value> {
        let mut patch = Map::new();
        for (step, _) in sets.wanted.children() {
            let PathStep::Field(name) = step else {
                continue;
            };
            let value = live.get(name.as_str()).unwrap_or(&Value::Null);
            patch.insert(name.to_string(), self.field(name, value, sets.child(step)));
        }
        patch
    }

    fn field(&self, name: &str, live: &Value, sets: FieldSets<'_>) -> Value {
        let is_merged = !self.is_custom && MERGED_LISTS.contains(&name);
        match live {
            Value::Object(_) if sets.wanted.has_children() => self.map(live, sets).into(),
            // A map that is owned whole, such as a selector, may also have lost a key.
            Value::Object(members) if !members.is_empty() && !sets.owned.has_children() => {
                let mut whole = members.clone();
                whole.insert("$patch".to_owned(), json!("replace"));
                whole.into()
            }
            Value::Array(items) if is_merged && sets.wanted.has_children() => {
                self.items(items, sets)
            }
            Value::Array(items) => {
                let mut whole = Vec::new();
                for (position, item) in items.iter().enumerate() {
                    whole.push(owned_part(item, item_of(sets.owned, position, item)));
                }
                // Kustomize takes a port with a protocol and the same port without one for two. It
                // carries the directive out only if the manifest has the list.
                if !self.is_custom && name == "ports" && sets.applied.has_children() {
                    whole.push(json!({"$patch": "replace"}));
                }
                whole.into()
            }
            // Null removes the field.
            _ => live.clone(),
        }
    }

    /// Kustomize puts a patch's items first, and the order of variables and containers matters. So
    /// the items before a changed one are named too.
    fn items(&self, live: &[Value], sets: FieldSets<'_>) -> Value {
        let mut items = Vec::new();
        let mut needed = 0;
        for (position, item) in live.iter().enumerate() {
            let known = item_of(sets.wanted, position, item)
                .or_else(|| item_of(sets.applied, position, item));
            let Some((step, _)) = known else {
                continue;
            };
            let inner = sets.child(step);
            if inner.wanted.is_member() {
                items.push(owned_part(item, Some((step, inner.owned))));
            } else {
                items.push(keys_of(step).chain(self.map(item, inner)).collect());
            }
            if !inner.wanted.is_empty() {
                needed = items.len();
            }
        }
        items.truncate(needed);
        for (step, _) in sets.wanted.children() {
            let mut live_items = live.iter().enumerate();
            if !live_items.any(|(position, item)| step.selects(position, item)) {
                let mut deletion: Map<_, _> = keys_of(step).collect();
                deletion.insert("$patch".to_owned(), json!("delete"));
                items.push(deletion.into());
            }
        }
        items.into()
    }
}

fn keys_of(step: &PathStep) -> impl Iterator<Item = (String, Value)> {
    let keys = if let PathStep::Key(keys) = step {
        &**keys
    } else {
        &[]
    };
    keys.iter()
        .map(|(name, value)| (name.clone(), value.value().clone()))
}

fn item_of<'s>(
    list: &'s FieldSet,
    position: usize,
    item: &Value,
) -> Option<(&'s PathStep, &'s FieldSet)> {
    list.children()
        .find(|(step, _)| step.selects(position, item))
}

/// A list item without the fields that nobody wrote, where managedFields tell.
fn owned_part(item: &Value, owned: Option<(&PathStep, &FieldSet)>) -> Value {
    match (item, owned) {
        (Value::Object(members), Some((step, owned))) if owned.has_children() => {
            let written = members
                .iter()
                .filter(|(name, _)| !owned.child(&PathStep::field(*name)).is_empty());
            keys_of(step)
                .chain(written.map(|(name, value)| (name.clone(), value.clone())))
                .collect()
        }
        _ => item.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_selects_one_object() {
        let target = |namespace: &str, name: &str, has_namesake| {
            let id = ObjectId {
                group: String::new(),
                kind: "Role".into(),
                namespace: namespace.into(),
                name: name.into(),
            };
            flow(&target_of(&id, has_namesake))
        };
        assert_eq!(
            target("shop", "web", false),
            r#"{kind: Role, namespace: "shop|default", name: web}"#
        );
        assert_eq!(
            target("shop", "web", true),
            "{kind: Role, namespace: shop, name: web}"
        );
        assert_eq!(
            target("", "a.*|b", false),
            r#"{kind: Role, name: "a\\.\\*\\|b"}"#
        );
    }
}
