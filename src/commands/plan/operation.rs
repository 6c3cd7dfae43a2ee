//! What a manager does with one object.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::{Applier, Live};
use crate::json::Json;
use crate::ownership::config_sync::{
    self, MANAGER, MODE, MUTATION, SyncId, ignores_mutation, with_object,
};
use crate::ownership::{Basis, Claims, Holder, Manager, Object, Place};

/// What a manager would do. It prints as `create`, `update`, `delete`, `abandon`, `no-op`,
/// `management-conflict` or `error`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PlannedAction {
    /// Create the object.
    Create,
    /// Apply the declaration, whether or not it differs.
    Update,
    /// Update only its own labels and annotations, because the live object opts out of drift
    /// correction. It prints as `update`.
    UpdateMarks,
    /// Delete the object.
    Delete,
    /// Leave the object in place, and stop managing it.
    Abandon,
    /// Nothing.
    NoOp,
    /// Someone else holds the object.
    ManagementConflict,
    /// The declaration cannot be applied.
    Error,
}

impl fmt::Display for PlannedAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "create",
            Self::Update | Self::UpdateMarks => "update",
            Self::Delete => "delete",
            Self::Abandon => "abandon",
            Self::NoOp => "no-op",
            Self::ManagementConflict => "management-conflict",
            Self::Error => "error",
        })
    }
}

impl Applier {
    /// What becomes of an object with this declaration, or with none any more. Config Sync reads
    /// its mode from the declaration, so pass one that is [`marked`](Self::marked).
    #[must_use]
    pub fn operation(&self, declared: Option<&Value>, live: &Live) -> PlannedAction {
        let live = match live {
            Live::Unknown => return PlannedAction::NoOp,
            Live::Absent => &Value::Null,
            Live::Found(live) => live,
        };
        let Some(manager) = self.manager() else {
            return PlannedAction::Error;
        };
        with_object(declared.unwrap_or(&Value::Null), |declared| {
            with_object(live, |live| {
                let instance = self.instance_on(live).unwrap_or_default();
                let sync = if manager.tool.reconciler_rules {
                    SyncId::from_manager(&instance)
                } else {
                    None
                };
                let own = Holder {
                    manager,
                    instance: instance.into(),
                };
                let sides = Sides {
                    manager,
                    own,
                    sync,
                    claims: Claims::on(live, &self.policy),
                    declared,
                    live,
                };
                sides.operation()
            })
        })
    }
}

struct Sides<'a> {
    manager: &'a Manager,
    own: Holder<'a>,
    /// Config Sync has rules of its own between its reconcilers.
    sync: Option<SyncId>,
    claims: Claims<'a>,
    declared: &'a Object<'a>,
    live: &'a Object<'a>,
}

impl Sides<'_> {
    fn operation(&self) -> PlannedAction {
        let Self {
            manager,
            declared,
            live,
            ..
        } = self;
        if !declared.exists() {
            return self.prune();
        }
        if manager.tool.skips(declared) {
            return if self.has_something_to_abandon() {
                PlannedAction::Abandon
            } else {
                PlannedAction::NoOp
            };
        }
        if self.sync.is_some() && declared.mark(&MODE).is_none_or(|mode| mode != "enabled") {
            PlannedAction::Error
        } else if !live.exists() {
            PlannedAction::Create
        } else if !self.may_update() {
            PlannedAction::ManagementConflict
        } else if self.sync.is_some() && ignores_mutation(live) {
            if own_metadata(declared) == own_metadata(live) {
                PlannedAction::NoOp
            } else {
                PlannedAction::UpdateMarks
            }
        } else if self.sync.is_none() && manager.tool.skips(live) {
            PlannedAction::NoOp
        } else {
            PlannedAction::Update
        }
    }

    fn may_update(&self) -> bool {
        let is_open = self.claims.holding().is_none_or(|held| {
            let is_sibling = self.sync.is_some() && held.holder.manager == self.manager;
            !self.manager.has_marks()
                || matches!(held.basis, Basis::Entry)
                || is_sibling
                || self.claims.include(&self.own)
                || self.own.may_take_over(&held.holder, self.live)
        });
        is_open
            && self.sync.as_ref().is_none_or(|sync| {
                config_sync::may(sync, self.live, config_sync::ReconcilerAction::Update)
            })
    }

    fn has_something_to_abandon(&self) -> bool {
        let Some(sync) = &self.sync else { return false };
        let is_unowned_or_ours = self.live.mark(&MANAGER).is_none_or(|manager| {
            manager.is_empty() || SyncId::from_manager(&manager).as_ref() == Some(sync)
        });
        is_unowned_or_ours && !own_metadata(self.live).is_empty()
    }

    fn prune(&self) -> PlannedAction {
        let Self { manager, live, .. } = self;
        let holder = self.claims.holding().map(|held| &held.holder);
        let is_ours = match &self.sync {
            Some(sync) => {
                let is_free = config_sync::manages(sync, live)
                    || config_sync::may(sync, live, config_sync::ReconcilerAction::Delete);
                is_free
                    && holder.is_some_and(|holder| holder.manager == *manager)
                    && !live.metadata.get("ownerReferences").has_children()
            }
            None if manager.has_marks() => holder == Some(&self.own),
            None if manager.claims_by_entries || manager.controller.is_some() => {
                self.claims.of(manager).is_some()
            }
            None => live.exists() && holder.is_none(),
        };
        if !is_ours {
            PlannedAction::NoOp
        } else if manager.tool.keeps(live, Json::ABSENT) {
            PlannedAction::Abandon
        } else {
            PlannedAction::Delete
        }
    }
}

/// Config Sync's own labels and annotations, with their values.
fn own_metadata(object: &Object<'_>) -> BTreeMap<(Place, String), String> {
    let mut metadata = BTreeMap::new();
    for (place, key, value) in object.marks() {
        let value = value.text();
        if is_own_metadata(place, &key, &value) {
            metadata.insert((place, key.into_owned()), value.into_owned());
        }
    }
    metadata
}

fn is_own_metadata(place: Place, key: &str, value: &str) -> bool {
    match (place, key) {
        (Place::Labels, "app.kubernetes.io/managed-by")
        | (Place::Annotations, "hnc.x-k8s.io/managed-by") => value == "configmanagement.gke.io",
        (Place::Annotations, "config.k8s.io/owning-inventory") => true,
        _ => {
            MUTATION.covers(place, key)
                || key.starts_with("configmanagement.gke.io/")
                || key.starts_with("configsync.gke.io/")
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::PlannedAction::{
        Abandon, Create, Delete, Error, ManagementConflict, NoOp, Update, UpdateMarks,
    };
    use super::*;
    use crate::fields::FieldSet;
    use crate::policy::Preset;

    fn manifest(annotations: &Value) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "cfg", "namespace": "shop", "annotations": annotations},
        })
    }

    /// The object as `applier` leaves it.
    fn applied(applier: &Applier, annotations: &Value) -> Live {
        let mut object = applier.marked(&manifest(annotations), None);
        let marks: FieldSet = with_object(&object, |object| {
            object
                .marks()
                .map(|(place, key, _)| place.path(&key))
                .collect()
        });
        let fields: Value = serde_json::from_str(&marks.to_string()).unwrap();
        let manager = applier.manager().unwrap().field_managers[0].as_str();
        object["metadata"]["managedFields"] = json!([{"manager": manager, "fieldsV1": fields}]);
        Live::Found(object)
    }

    #[test]
    fn every_preset_follows_one_table() {
        let none = json!({});
        let other_tool = Applier::new(Preset::Helm, "else/where").unwrap();
        for (preset, own, other, keep) in [
            (
                Preset::ConfigSync,
                "shop",
                ":root",
                json!({"client.lifecycle.config.k8s.io/deletion": "detach"}),
            ),
            (
                Preset::Flux,
                "kustomization/a/b",
                "helmrelease/a/b",
                json!({"kustomize.toolkit.fluxcd.io/prune": "disabled"}),
            ),
            (
                Preset::ArgoCD,
                "shop",
                "blog",
                json!({"argocd.argoproj.io/sync-options": "Replace=true, Prune=false"}),
            ),
            (
                Preset::Helm,
                "shop/one",
                "shop/two",
                json!({"helm.sh/resource-policy": "keep"}),
            ),
        ] {
            let applier = Applier::new(preset, own).unwrap();
            let rival = Applier::new(preset, other).unwrap();
            let declared = applier.marked(&manifest(&none), None);
            let handed = json!({"tenure.dev/hand-over-to": format!("{}:{own}", applier.manager)});
            for (live, if_declared, if_dropped) in [
                (Live::Absent, Create, NoOp),
                (Live::Unknown, NoOp, NoOp),
                (Live::Found(manifest(&none)), Update, NoOp),
                (applied(&applier, &none), Update, Delete),
                (applied(&applier, &keep), Update, Abandon),
                (applied(&rival, &none), ManagementConflict, NoOp),
                (applied(&other_tool, &none), ManagementConflict, NoOp),
                (applied(&other_tool, &handed), Update, NoOp),
            ] {
                let operations = (
                    applier.operation(Some(&declared), &live),
                    applier.operation(None, &live),
                );
                assert_eq!(
                    operations,
                    (if_declared, if_dropped),
                    "{preset} on {live:?}"
                );
            }
        }
    }

    #[test]
    fn config_sync_reads_its_mode_and_its_opt_out() {
        let root = Applier::new(Preset::ConfigSync, ":root").unwrap();
        let none = json!({});
        let ignore = json!({MUTATION.key: "ignore"});
        for (declared, live, expected) in [
            (
                json!({MODE.key: "disabled"}),
                applied(&root, &none),
                Abandon,
            ),
            (
                json!({MODE.key: "disabled"}),
                Live::Found(manifest(&none)),
                NoOp,
            ),
            (json!({MODE.key: "Enabled"}), Live::Absent, Error),
            (ignore.clone(), applied(&root, &ignore), NoOp),
            (none.clone(), applied(&root, &ignore), UpdateMarks),
            (
                none.clone(),
                applied(&Applier::new(Preset::ConfigSync, "shop").unwrap(), &none),
                Update,
            ),
        ] {
            assert_eq!(
                root.operation(Some(&root.marked(&manifest(&declared), None)), &live),
                expected,
                "{declared} on {live:?}"
            );
        }
    }
}
