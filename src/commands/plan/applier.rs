//! The manager that a plan is made for.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::commands::shared::authenticated;
use crate::fields::patch::member_pointer;
use crate::json::Json;
use crate::ownership::config_sync::{MODE, SyncId, with_object};
use crate::ownership::{Claims, Manager, Mark, Object, Place, Policy, PolicySet, Tool};
use crate::policy::{Glob, Preset, User};
use crate::simulator::Requester;

/// Stands in for a wildcard, and for an instance that is left out.
pub(crate) const ANY: &str = "example";

/// A text that names no instance of the tool.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InstanceError(String);

/// One instance of a manager, such as a Kustomization or a Helm release.
#[derive(Clone, Debug)]
pub struct Applier {
    pub(super) policy: Arc<Policy>,
    pub(super) manager: Arc<str>,
    /// Without one, it is whichever instance of the manager has each object.
    pub(super) instance: Option<String>,
}

impl Applier {
    /// `instance` is written as in a claim, such as `kustomization/NS/NAME` or `:root`. The other
    /// presets' claims are recognised as rivals.
    ///
    /// # Errors
    ///
    /// `instance` does not have the preset's form.
    pub fn new(preset: Preset, instance: &str) -> Result<Self, InstanceError> {
        let presets =
            PolicySet::every_preset().map_err(|error| InstanceError(error.to_string()))?;
        for policy in presets.shared() {
            for manager in &policy.managers {
                if manager.tool.preset == Some(preset) {
                    return Self::under(policy, manager, Some(instance));
                }
            }
        }
        Err(InstanceError(format!("{preset} is no preset")))
    }

    pub(crate) fn under(
        policy: &Arc<Policy>,
        manager: &Manager,
        instance: Option<&str>,
    ) -> Result<Self, InstanceError> {
        if let Some(instance) = instance {
            check_instance(manager, instance)?;
        }
        Ok(Self {
            policy: Arc::clone(policy),
            manager: Arc::clone(&manager.name),
            instance: instance.map(str::to_owned),
        })
    }

    pub(super) fn manager(&self) -> Option<&Manager> {
        self.policy.manager(&self.manager)
    }

    pub(crate) fn tool(&self) -> &'static Tool {
        self.manager()
            .map_or(Tool::of(None), |manager| manager.tool)
    }

    pub(super) fn instance_on(&self, live: &Object<'_>) -> Option<String> {
        let manager = self.manager()?;
        if let Some(instance) = &self.instance {
            return Some(instance.clone());
        }
        match Claims::on(live, &self.policy).of(manager) {
            Some(claim) => Some(claim.holder.instance.to_string()),
            None => manager.tool.default_instance.clone(),
        }
    }

    /// The manager as the API server sees it.
    pub(crate) fn writer(&self, live: &Object<'_>, policies: &[&Policy]) -> Requester {
        let Some(manager) = self.manager() else {
            return Requester::default();
        };
        // Config Sync tells its reconcilers apart by their accounts' names.
        let wildcard = if manager.tool.reconciler_rules
            && let Some(instance) = self.instance_on(live)
            && let Some(sync) = SyncId::from_manager(&instance)
        {
            sync.reconciler()
        } else {
            ANY.to_owned()
        };
        Requester {
            user: user_of(manager, &wildcard, policies),
            field_manager: field_manager_of(manager, live),
        }
    }

    /// `manifest` with the tracking labels and annotations that the tool adds when it applies it to
    /// `live`.
    #[must_use]
    pub fn marked(&self, manifest: &Value, live: Option<&Value>) -> Value {
        let mut marked = manifest.clone();
        let instance = with_object(live.unwrap_or(&Value::Null), |live| self.instance_on(live));
        if let Some(manager) = self.manager()
            && let Some(instance) = instance
        {
            let marks = with_object(manifest, |object| marks_to_add(manager, &instance, object));
            for (mark, value) in marks {
                let patch = json!({"metadata": {mark.place.field(): {&*mark.key: value}}});
                json_patch::merge(&mut marked, &patch);
            }
            if let Some(live) = live {
                label_its_parts(&mut marked, live, manager);
            }
        }
        marked
    }
}

/// kapp also puts its labels on selectors and templates, unless it is told not to. The live object
/// shows where.
fn label_its_parts(manifest: &mut Value, live: &Value, manager: &Manager) {
    for path in &manager.tool.also_labels {
        let Some(labels) = live.pointer(path).and_then(Value::as_object) else {
            continue;
        };
        let own = labels
            .iter()
            .filter(|(key, _)| manager.has_mark(Place::Labels, key));
        for (key, value) in own {
            add_at(manifest, &member_pointer(path, key), value.clone());
        }
    }
}

/// Makes the maps that lead there too, but no lists.
fn add_at(object: &mut Value, pointer: &str, value: Value) {
    let Some((parent, key)) = pointer.rsplit_once('/') else {
        return;
    };
    if object.pointer(parent).is_none() {
        add_at(object, parent, json!({}));
    }
    if let Some(Value::Object(map)) = object.pointer_mut(parent) {
        map.insert(key.replace("~1", "/"), value);
    }
}

fn check_instance(manager: &Manager, instance: &str) -> Result<(), InstanceError> {
    let is_valid = !instance.is_empty()
        && marks_of(manager, instance, &Object::new(Json::ABSENT)).is_some()
        && (!manager.tool.reconciler_rules || SyncId::from_manager(instance).is_some());
    if is_valid {
        return Ok(());
    }
    let name = &manager.name;
    let message = if manager.has_marks() {
        let form = manager.tool.instance_form();
        format!("{instance:?} is no instance of {name}; expected {form}")
    } else {
        format!("{name} has no tracking labels or annotations, and so no instances")
    };
    Err(InstanceError(message))
}

/// The first of the manager's subjects that each of `policies` takes for this tool, and a service
/// account if there is one. `wildcard` replaces each `*` in a subject.
fn user_of(manager: &Manager, wildcard: &str, policies: &[&Policy]) -> User<'static> {
    let filled = |subject: &Glob| subject.as_str().replace('*', wildcard);
    let subjects = &manager.subjects;
    let users = subjects
        .users
        .iter()
        .map(|name| authenticated(&filled(name), &[]));
    let members = subjects
        .groups
        .iter()
        .map(|group| authenticated(ANY, &[filled(group)]));
    users
        .chain(members)
        .min_by_key(|user| {
            let is_refused = is_refused_as(manager, user, policies);
            (is_refused, user.service_account().is_none())
        })
        .unwrap_or_default()
}

/// Whether one of `policies` has this manager too, but without `user` among its subjects.
fn is_refused_as(manager: &Manager, user: &User<'_>, policies: &[&Policy]) -> bool {
    policies
        .iter()
        .flat_map(|policy| &policy.managers)
        .any(|other| manager.shared_name(other).is_some() && !other.subjects.include(user))
}

/// The name that it already uses on `live`, preferably to apply, or else its usual one.
fn field_manager_of(manager: &Manager, live: &Object<'_>) -> String {
    let in_use = manager
        .entries(live)
        .filter(|entry| entry.subresource.is_empty())
        .min_by_key(|entry| !entry.is_apply);
    if let Some(entry) = in_use {
        return entry.manager.to_string();
    }
    let usual = manager
        .field_managers
        .first()
        .map_or(&*manager.name, Glob::as_str);
    usual.replace('*', ANY)
}

fn marks_to_add<'m>(
    manager: &'m Manager,
    instance: &str,
    manifest: &Object<'_>,
) -> Vec<(&'m Mark, String)> {
    // A mode in the source stands: it is how Config Sync is told to let go.
    if manager.tool.reconciler_rules && manifest.mark(&MODE).is_some_and(|mode| mode != "enabled") {
        return Vec::new();
    }
    if manager.tool.never_marks(&manifest.kind) {
        return Vec::new();
    }
    marks_of(manager, instance, manifest).unwrap_or_default()
}

fn marks_of<'m>(
    manager: &'m Manager,
    instance: &str,
    object: &Object<'_>,
) -> Option<Vec<(&'m Mark, String)>> {
    manager
        .schemes
        .iter()
        .find_map(|scheme| scheme.marks_of(instance, object))
}
