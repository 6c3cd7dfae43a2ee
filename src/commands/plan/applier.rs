//! The manager that a plan is made for.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::commands::shared::authenticated;
use crate::json::Json;
use crate::ownership::config_sync::{MODE, SyncId, with_object};
use crate::ownership::{Claims, Manager, Mark, Object, Policy, PolicySet, Tool};
use crate::policy::{Glob, Preset, User};
use crate::simulator::Writer;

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
        let found = presets.shared().iter().find_map(|policy| {
            Some((
                policy,
                policy
                    .managers
                    .iter()
                    .find(|manager| manager.tool.preset == Some(preset))?,
            ))
        });
        let (policy, manager) =
            found.ok_or_else(|| InstanceError(format!("{preset} is no preset")))?;
        Self::under(policy, manager, Some(instance))
    }

    pub(crate) fn under(
        policy: &Arc<Policy>,
        manager: &Manager,
        instance: Option<&str>,
    ) -> Result<Self, InstanceError> {
        let applier = Self {
            policy: Arc::clone(policy),
            manager: Arc::clone(&manager.name),
            instance: instance.map(str::to_owned),
        };
        let is_valid = |instance: &str| {
            marks_of(manager, instance, &Object::new(Json::ABSENT)).is_some()
                && (!manager.tool.reconciler_rules || SyncId::from_manager(instance).is_some())
        };
        match instance.filter(|instance| instance.is_empty() || !is_valid(instance)) {
            None => Ok(applier),
            Some(_) if !manager.has_marks() => Err(InstanceError(format!(
                "{} has no tracking labels or annotations, and so no instances",
                manager.name
            ))),
            Some(instance) => Err(InstanceError(format!(
                "{instance:?} is no instance of {}; expected {}",
                manager.name,
                manager.tool.instance_form()
            ))),
        }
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
        let held = || {
            Some(
                Claims::on(live, &self.policy)
                    .of(manager)?
                    .holder
                    .instance
                    .to_string(),
            )
        };
        self.instance
            .clone()
            .or_else(held)
            .or_else(|| manager.tool.default_instance.clone())
    }

    /// The manager as the API server sees it. Its user is the first of its subjects that each of `policies` takes
    /// for this tool, and a service account if there is one.
    pub(crate) fn writer(&self, live: &Object<'_>, policies: &[&Policy]) -> Writer {
        let Some(manager) = self.manager() else {
            return Writer::default();
        };
        // Config Sync tells its reconcilers apart by their accounts' names.
        let sync = self
            .instance_on(live)
            .filter(|_| manager.tool.reconciler_rules);
        let any = sync
            .and_then(|sync| SyncId::from_manager(&sync))
            .map_or(ANY.to_owned(), |sync| sync.reconciler());
        let filled = |subject: &Glob| subject.as_str().replace('*', &any);
        let users = manager
            .subjects
            .users
            .iter()
            .map(|name| authenticated(&filled(name), &[]));
        let members = manager
            .subjects
            .groups
            .iter()
            .map(|group| authenticated(ANY, &[filled(group)]));
        let is_refused = |user: &User<'_>| {
            let mut alike = policies
                .iter()
                .flat_map(|policy| &policy.managers)
                .filter(|other| manager.shared_name(other).is_some());
            alike.any(|other| !other.subjects.include(user))
        };
        let user = users
            .chain(members)
            .min_by_key(|user| (is_refused(user), user.service_account().is_none()));

        let entries = manager
            .entries(live)
            .filter(|entry| entry.subresource.is_empty());
        let in_use = entries
            .min_by_key(|entry| !entry.is_apply)
            .map(|entry| entry.manager.to_string());
        let usual = || {
            manager
                .field_managers
                .first()
                .map_or(&*manager.name, Glob::as_str)
                .replace('*', ANY)
        };
        Writer {
            user: user.unwrap_or_default(),
            field_manager: in_use.unwrap_or_else(usual),
        }
    }

    /// `manifest` with the tracking labels and annotations that the tool adds when it applies it to `live`.
    #[must_use]
    pub fn marked(&self, manifest: &Value, live: Option<&Value>) -> Value {
        let mut marked = manifest.clone();
        let instance = with_object(live.unwrap_or(&Value::Null), |live| self.instance_on(live));
        with_object(manifest, |object| {
            let Some(marks) = self
                .manager()
                .zip(instance)
                .and_then(|(manager, instance)| marks_of(manager, &instance, object))
            else {
                return;
            };
            // A mode in the source stands: it is how Config Sync is told to let go.
            if self.tool().reconciler_rules
                && object.mark(&MODE).is_some_and(|mode| mode != "enabled")
            {
                return;
            }
            for (mark, value) in marks {
                json_patch::merge(
                    &mut marked,
                    &json!({"metadata": {mark.place.field(): {&*mark.key: value}}}),
                );
            }
        });
        marked
    }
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
