//! What users who are no managers changed or added on a claimed object, by its managedFields.

use serde::Serialize;
use serde_json::Value;

use crate::commands::shared::{makers, marks};
use crate::fields::manifest::is_never_held;
use crate::fields::{FieldPath, FieldSet, Shape, Step};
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
fn topmost(set: &FieldSet, path: &mut Vec<Step>, found: &mut Vec<FieldPath>) {
    for (step, child) in set.children() {
        path.push(step.clone());
        if is_never_held(path) {
        } else if !child.has_children() || (step.is_item() && child.is_member()) {
            found.push(FieldPath::from_steps(path.as_slice()));
        } else {
            topmost(child, path, found);
        }
        path.pop();
    }
}

/// The entries of the policy's managers, and those of the users whose fields are drift.
fn entries<'o, 'a>(
    object: &'o Object<'a>,
    policy: &Policy,
) -> (Vec<&'o Entry<'a>>, Vec<&'o Entry<'a>>) {
    let is_a_managers = |entry: &&Entry<'_>| {
        policy.managers.iter().any(|manager| {
            manager.owns_entry(entry, object)
                || manager
                    .tool
                    .seen_as
                    .iter()
                    .any(|name| *name == entry.manager)
        })
    };
    let (managers, mut others): (Vec<_>, Vec<_>) = object.entries.iter().partition(is_a_managers);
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
fn includes(live: &Value, declared: &Value) -> bool {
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

/// What a holder that applies client-side last applied, and the live object. Such an apply takes no field that
/// already has its value, so managedFields alone would show a fix as drift after it has reached Git.
fn last_applied(object: &Object<'_>, claim: &Claim<'_>) -> Option<(Value, Value)> {
    let manifest = object
        .mark(&LAST_APPLIED)
        .filter(|_| Declared::is_client_side(claim.holder.manager, object))?;
    serde_json::from_str(&manifest)
        .ok()
        .zip(serde_json::from_str(object.json.raw()).ok())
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
    let (declared, last_applied) = (
        Declared::by(claim.holder.manager, object).ok(),
        last_applied(object, claim),
    );
    let is_in_git = |path: &FieldPath| {
        let values = last_applied
            .as_ref()
            .and_then(|(manifest, live)| path.find(live).zip(path.find(manifest)));
        values.is_some_and(|(live, declared)| includes(live, declared))
    };
    let fate = |path: &FieldPath| match (&declared, &last_applied) {
        (_, Some((manifest, _))) if path.find(manifest).is_some() => Fate::Reverted,
        (Some(declared), _)
            if declared.contains(path) || declared.fields().at(path.steps()).has_children() =>
        {
            Fate::Reverted
        }
        (Some(_), last_applied) if policy.mode == Mode::Enforce || last_applied.is_some() => {
            Fate::Stays
        }
        _ => Fate::Unknown,
    };
    let agreed = Shape::new(managers.iter().map(|entry| entry.fields));
    let mut drift = Vec::new();
    for entry in others {
        // Two entries own a field only while they agree on it, but an edit that is kept stays the holder's too.
        let is_kept = entry.manager.starts_with(KEPT_EDITS);
        let unchanged = if is_kept {
            FieldSet::EMPTY
        } else {
            agreed.fields()
        };
        let (own, mut paths) = (Shape::new([entry.fields]), Vec::new());
        topmost(own.fields(), &mut Vec::new(), &mut paths);
        let paths = paths.into_iter().flat_map(|path| {
            let (mut steps, mut inside) = (path.steps().to_vec(), Vec::new());
            if !unchanged.contains(&path) {
                return vec![path];
            }
            topmost(
                &own.fields().at(&steps).difference(unchanged.at(&steps)),
                &mut steps,
                &mut inside,
            );
            inside
        });
        let is_news = |path: &FieldPath| {
            let only_carries = !path.ends_in_item() && unchanged.at(path.steps()).has_children();
            !only_carries
                && *path != LAST_APPLIED.place.path(&LAST_APPLIED.key)
                && !ignored.paths.iter().any(|pattern| pattern.covers(path))
                && !is_in_git(path)
        };
        drift.extend(paths.filter(is_news).map(|path| Drift {
            object: name.to_owned(),
            holder: claim.holder.to_string(),
            path: path.to_string(),
            field_manager: entry.manager.to_string(),
            time: Some(entry.time().into_owned()).filter(|time| !time.is_empty()),
            id: ObjectId::of(object),
            is_kept,
            fate: fate(&path),
            change_it: claim.change_it(&object.namespace),
            field: path,
        }));
    }
    drift
}
