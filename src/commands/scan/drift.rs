//! What users who are no managers changed or added on a claimed object, by its managedFields.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::commands::shared::{makers, marks};
use crate::fields::manifest::is_never_held;
use crate::fields::{FieldPath, FieldSet, PathStep, Shape};
use crate::k8s::FIELD_MANAGER;
use crate::ownership::config_sync::ObjectId;
use crate::ownership::{Claim, Declared, Entry, Ignored, LAST_APPLIED, Object, Policy};
use crate::policy::Mode;
use crate::verdict::{KEPT_EDITS, SHARED};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Drift {
    pub(crate) object: String,
    pub(crate) holder: String,
    pub(crate) path: String,
    pub(crate) field_manager: String,
    /// Of that field manager's latest write to the object.
    pub(crate) time: Option<String>,
    #[serde(skip)]
    pub(crate) id: ObjectId,
    #[serde(skip)]
    pub(crate) field: FieldPath,
    /// Whether an unlock with `keepEdits` lists it.
    #[serde(skip)]
    pub(crate) is_kept: bool,
    #[serde(skip)]
    pub(crate) fate: Fate,
    /// Where the change belongs.
    #[serde(skip)]
    pub(crate) change_it: String,
}

/// What the holder's next apply does to a field that was edited under an unlock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    Reverted,
    /// Only under `Enforce` does an edited field stay in its holder's entry.
    Unknown,
    Stays,
}

impl Drift {
    pub(crate) fn is_on_a_secret(&self) -> bool {
        self.id.group.is_empty() && self.id.kind == "Secret"
    }
}

pub(super) fn is_by_hand(field_manager: &str) -> bool {
    field_manager.starts_with(KEPT_EDITS) || makers::is_run_by_hand(field_manager)
}

/// The fields of `set`. A list item that it brought is one field.
fn topmost(set: &FieldSet, path: &mut Vec<PathStep>, found: &mut Vec<FieldPath>) {
    for (step, child) in set.children() {
        path.push(step.clone());
        if !is_never_held(path) {
            let is_one_field = !child.has_children() || (step.is_item() && child.is_member());
            if is_one_field {
                found.push(FieldPath::from_steps(path.as_slice()));
            } else {
                topmost(child, path, found);
            }
        }
        path.pop();
    }
}

fn is_a_managers(entry: &Entry<'_>, object: &Object<'_>, policy: &Policy) -> bool {
    policy.managers.iter().any(|manager| {
        let seen_as = &manager.tool.seen_as;
        manager.owns_entry(entry, object) || seen_as.iter().any(|name| *name == entry.manager)
    })
}

/// The entries of the policy's managers, and those of the users whose fields are drift.
fn entries<'o, 'a>(
    object: &'o Object<'a>,
    policy: &Policy,
) -> (Vec<&'o Entry<'a>>, Vec<&'o Entry<'a>>) {
    let (managers, mut others): (Vec<_>, Vec<_>) = object
        .entries
        .iter()
        .partition(|entry| is_a_managers(entry, object, policy));
    others.retain(|entry| {
        entry.manager != FIELD_MANAGER
            && !entry.manager.starts_with(SHARED)
            && !marks::is_of_kubernetes(&entry.manager)
    });
    (managers, others)
}

/// Whether it takes the object's values to tell its drift. A Secret's are never read.
pub(super) fn needs_values(object: &Object<'_>, policy: &Policy) -> bool {
    let (managers, others) = entries(object, policy);
    !object.is_secret()
        && managers.iter().any(|entry| entry.owns(&LAST_APPLIED))
        && others.iter().any(|entry| entry.subresource != "status")
}

/// Whether `live` has all that `declared` lists. It may have more, such as defaults.
pub(crate) fn includes(live: &Value, declared: &Value) -> bool {
    match (live, declared) {
        (Value::Object(live), Value::Object(declared)) => declared
            .iter()
            .all(|(name, value)| includes(live.get(name).unwrap_or(&Value::Null), value)),
        (Value::Array(live), Value::Array(declared)) => {
            live.len() == declared.len()
                && live
                    .iter()
                    .zip(declared)
                    .all(|(live, declared)| includes(live, declared))
        }
        _ => live == declared,
    }
}

/// What a holder that applies client-side last applied, and the live object. Such an apply takes no
/// field that already has its value, so managedFields alone would show a fix as drift after it has
/// reached Git.
struct LastApplied {
    manifest: Value,
    live: Value,
}

impl LastApplied {
    fn of(object: &Object<'_>, claim: &Claim<'_>) -> Option<Self> {
        let manifest = object.mark(&LAST_APPLIED)?;
        if !Declared::is_client_side(claim.holder.manager, object) {
            return None;
        }
        Some(Self {
            manifest: serde_json::from_str(&manifest).ok()?,
            live: serde_json::from_str(object.json.raw()).ok()?,
        })
    }

    fn has_the_live_value_of(&self, path: &FieldPath) -> bool {
        match (path.find(&self.live), path.find(&self.manifest)) {
            (Some(live), Some(declared)) => includes(live, declared),
            _ => false,
        }
    }
}

fn fate_of(
    path: &FieldPath,
    declared: Option<&Declared<'_>>,
    last_applied: Option<&LastApplied>,
    mode: Mode,
) -> Fate {
    if last_applied.is_some_and(|last| path.find(&last.manifest).is_some()) {
        return Fate::Reverted;
    }
    let Some(declared) = declared else {
        return Fate::Unknown;
    };
    if declared.contains(path) || declared.fields().at(path.steps()).has_children() {
        Fate::Reverted
    } else if mode == Mode::Enforce || last_applied.is_some() {
        Fate::Stays
    } else {
        Fate::Unknown
    }
}

/// The fields of `entry`, without those that are `unchanged` and those that only lead to such
/// fields.
fn changed_paths(entry: &Entry<'_>, unchanged: &FieldSet) -> Vec<FieldPath> {
    let own = Shape::new([entry.kept_fields()]);
    let mut owned = Vec::new();
    topmost(own.fields(), &mut Vec::new(), &mut owned);
    let mut changed = Vec::new();
    for path in owned {
        if unchanged.contains(&path) {
            let mut steps = path.steps().to_vec();
            let inside = own.fields().at(&steps).difference(unchanged.at(&steps));
            topmost(&inside, &mut steps, &mut changed);
        } else {
            changed.push(path);
        }
    }
    changed.retain(|path| path.ends_in_item() || !unchanged.at(path.steps()).has_children());
    changed
}

pub(super) fn on(
    object: &Object<'_>,
    name: &str,
    claim: &Claim<'_>,
    policy: &Policy,
    ignored: &Ignored,
) -> Vec<Drift> {
    let (managers, mut others) = entries(object, policy);
    others.retain(|entry| {
        !ignored
            .field_managers
            .iter()
            .any(|name| *name == entry.manager)
    });
    if others.is_empty() {
        return Vec::new();
    }
    let declared = Declared::by(claim.holder.manager, object).ok();
    let last_applied = LastApplied::of(object, claim);
    let last_applied = last_applied.as_ref();
    let agreed = Shape::new(managers.iter().map(|entry| entry.fields));
    let mut drift = Vec::new();
    for entry in others {
        // Two entries own a field only while they agree on it, but an edit that is kept stays the
        // holder's too.
        let is_kept = entry.manager.starts_with(KEPT_EDITS);
        let unchanged = if is_kept {
            FieldSet::EMPTY
        } else {
            agreed.fields()
        };
        for path in changed_paths(entry, unchanged) {
            let is_no_drift = path == LAST_APPLIED.place.path(&LAST_APPLIED.key)
                || ignored.paths.iter().any(|pattern| pattern.covers(&path))
                || last_applied.is_some_and(|last| last.has_the_live_value_of(&path));
            if is_no_drift {
                continue;
            }
            drift.push(Drift {
                object: name.to_owned(),
                holder: claim.holder.to_string(),
                path: path.to_string(),
                field_manager: entry.manager.to_string(),
                time: Some(entry.time().into_owned()).filter(|time| !time.is_empty()),
                id: ObjectId::of(object),
                is_kept,
                fate: if claim.holder.manager.tool.replaces_objects {
                    Fate::Reverted
                } else {
                    fate_of(&path, declared.as_ref(), last_applied, policy.mode)
                },
                change_it: claim.change_it(&object.namespace),
                field: path,
            });
        }
    }
    once_each(drift)
}

/// A field that was added under an unlock is in the editor's entry, and in the one that keeps it.
fn once_each(drift: Vec<Drift>) -> Vec<Drift> {
    let (kept, mut rows): (Vec<_>, Vec<_>) = drift.into_iter().partition(|row| row.is_kept);
    let mut only_kept: BTreeMap<_, _> = kept
        .into_iter()
        .map(|row| (row.path.clone(), row))
        .collect();
    for row in &mut rows {
        row.is_kept = only_kept.remove(&row.path).is_some();
    }
    rows.extend(only_kept.into_values());
    rows
}
