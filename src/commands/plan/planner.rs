//! What applying a set of manifests would do, object by object.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Applier, Live, PlannedAction, Row};
use crate::commands::shared::Coverage;
use crate::json::Document;
use crate::k8s::catalog::{Catalog, Served};
use crate::kit::desired::immutable_changes;
use crate::ownership::config_sync::{MODE, ObjectId};
use crate::ownership::{Declared, Holder, LAST_APPLIED, Object};
use crate::simulator::{Admission, Change, Played, Policies, Simulated, Stored, as_stored, id_of};
use crate::verdict::{Amendment, Context, LookedUp, Note, Reason, Verdict, inventory_of};

/// What the manifests say about one object.
#[derive(Default)]
struct Manifests {
    declared: Option<Value>,
    previous: Option<Value>,
    /// Those that declare it.
    files: Vec<String>,
}

pub(crate) struct Planner<'a> {
    catalog: &'a Catalog,
    policies: &'a Policies,
    /// `NAME[:INSTANCE]`
    manager: &'a str,
    /// The CRDs among the manifests, whose kinds the cluster need not know yet.
    definitions: Vec<Value>,
    objects: BTreeMap<ObjectId, Manifests>,
}

impl<'a> Planner<'a> {
    /// Each manifest comes with its file's name. One that names no namespace goes to the one asked for,
    /// else to the instance's, else to the usual one.
    pub(crate) fn new(
        catalog: &'a Catalog,
        policies: &'a Policies,
        manager: &'a str,
        (asked_for, usual): (Option<&str>, &str),
        declared: Vec<(String, Value)>,
        previous: Vec<(String, Value)>,
    ) -> Result<Self> {
        let definitions = declared.iter().map(|(_, object)| object);
        let definitions = definitions
            .filter(|object| id_of(object).kind == "CustomResourceDefinition")
            .cloned()
            .collect();
        let mut planner = Self {
            catalog,
            policies,
            manager,
            definitions,
            objects: BTreeMap::new(),
        };
        let of_instance = planner
            .applier(None)?
            .tool()
            .applies_in(Holder::split(manager).1.unwrap_or_default());
        let namespace = asked_for.or(of_instance.as_deref()).unwrap_or(usual);
        for (_, manifest) in previous {
            let manifest = planner.placed(manifest, namespace);
            let known = planner.objects.entry(id_of(&manifest)).or_default();
            known.previous = Some(manifest);
        }
        for (file, manifest) in declared {
            let manifest = planner.placed(manifest, namespace);
            let known = planner.objects.entry(id_of(&manifest)).or_default();
            known.declared = Some(manifest);
            known.files.push(file);
        }
        Ok(planner)
    }

    /// Adds what the manager's source lists as declared before. The error says why that could not be read.
    pub(crate) fn add_inventory(&mut self, looked_up: &LookedUp) -> Simulated<Result<(), String>> {
        let (applier, instance) = (
            self.applier(None)?,
            Holder::split(self.manager).1.unwrap_or_default(),
        );
        let listed = match inventory_of(applier.tool(), instance, looked_up)? {
            Ok(listed) => listed,
            Err(cause) => return Ok(Err(cause)),
        };
        for [group, kind, namespace, name] in listed {
            let Some(served) = self.catalog.in_any_version(&group, &kind) else {
                continue;
            };
            let metadata =
                json!({"name": name, "namespace": served.is_namespaced.then_some(namespace)});
            let manifest = json!({"apiVersion": served.resource.api_version, "kind": kind, "metadata": metadata});
            self.objects.entry(id_of(&manifest)).or_insert(Manifests {
                previous: Some(manifest),
                ..Manifests::default()
            });
        }
        Ok(Ok(()))
    }

    /// Everything that is or was declared.
    pub(crate) fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.objects.keys()
    }

    /// Under the first policy that knows the manager, preferring those that match the object.
    fn applier(&self, coverage: Option<&Coverage<'_, '_>>) -> Result<Applier> {
        let matching = coverage.map(Coverage::policy_names).unwrap_or_default();
        let mut policies: Vec<_> = self.policies.or_presets().shared().iter().collect();
        policies.sort_by_key(|policy| !matching.contains(&policy.name.as_str()));
        let (name, instance) = Holder::split(self.manager);
        let Some((policy, manager)) = policies
            .iter()
            .find_map(|policy| Some((policy, policy.manager_called(name)?)))
        else {
            return Err(self.policies.no_manager(name));
        };
        Ok(Applier::under(policy, manager, instance)?)
    }

    /// An earlier manifest may be in a version that the cluster has since dropped.
    fn served(&self, manifest: &Value) -> Option<&Served> {
        let id = id_of(manifest);
        self.served_as_written(manifest)
            .or_else(|| self.catalog.in_any_version(&id.group, &id.kind))
    }

    fn served_as_written(&self, manifest: &Value) -> Option<&Served> {
        self.catalog.of_kind(
            manifest.get("apiVersion")?.as_str()?,
            manifest.get("kind")?.as_str()?,
        )
    }

    fn definition(&self, id: &ObjectId) -> Option<&Value> {
        self.definitions.iter().find(|crd| {
            crd.pointer("/spec/group") == Some(&json!(id.group))
                && crd.pointer("/spec/names/kind") == Some(&json!(id.kind))
        })
    }

    /// The manifest in the namespace that it would be applied to.
    fn placed(&self, mut manifest: Value, usual: &str) -> Value {
        let id = id_of(&manifest);
        let by_definition = || {
            self.definition(&id)
                .is_none_or(|crd| crd.pointer("/spec/scope") != Some(&json!("Cluster")))
        };
        let is_namespaced = self
            .served(&manifest)
            .map_or_else(by_definition, |served| served.is_namespaced);
        let namespace = if id.namespace.is_empty() {
            usual
        } else {
            &id.namespace
        };
        json_patch::merge(
            &mut manifest,
            &json!({"metadata": {"namespace": is_namespaced.then_some(namespace)}}),
        );
        manifest
    }

    /// Where to read the live object. The error says why that cannot be known.
    pub(crate) fn served_for(&self, id: &ObjectId) -> Result<Option<&Served>, String> {
        let manifest = self
            .objects
            .get(id)
            .and_then(|known| known.declared.as_ref().or(known.previous.as_ref()));
        let is_down = |version: &String| {
            manifest.is_some_and(|one| one.get("apiVersion") == Some(&json!(version)))
        };
        match manifest.and_then(|manifest| self.served(manifest)) {
            None if self.catalog.unavailable.iter().any(is_down) => {
                Err("its API does not answer".to_owned())
            }
            served => Ok(served),
        }
    }

    /// `read` is the live object, or why it could not be read. `deleted_along` more of its holder's go in this plan.
    pub(crate) fn row(
        &self,
        id: &ObjectId,
        read: &Result<Live, String>,
        (now, deleted_along): (Timestamp, usize),
        looked_up: &LookedUp,
    ) -> Simulated<Row> {
        let mut row = Row::new(id.clone(), PlannedAction::NoOp);
        match (self.objects.get(id), read) {
            (Some(Manifests { files, .. }), _) if files.len() > 1 => {
                row.ends_as(
                    PlannedAction::Error,
                    format!("declared more than once: {}", files.join(", ")),
                );
            }
            (_, Err(cause)) => row.ends_as(Row::UNKNOWN, cause),
            (Some(manifests), Ok(live)) => {
                return self.foresee(id, manifests, live, (now, deleted_along), looked_up);
            }
            (None, _) => {}
        }
        Ok(row)
    }

    fn foresee(
        &self,
        id: &ObjectId,
        Manifests {
            declared, previous, ..
        }: &Manifests,
        live: &Live,
        (now, deleted_along): (Timestamp, usize),
        looked_up: &LookedUp,
    ) -> Simulated<Row> {
        use PlannedAction::{Create, Delete, Error, ManagementConflict, NoOp, Update, UpdateMarks};

        let resource = self
            .served_for(id)
            .ok()
            .flatten()
            .map_or("", |served| &served.resource.plural);
        let found = if let Live::Found(object) = live {
            Some(object)
        } else {
            None
        };
        let document = Document::of(found.or(declared.as_ref()).unwrap_or(&Value::Null))
            .context("cannot read it")?;
        let object = Object::new(document.root());
        let coverage = Coverage::of(&object, resource, self.policies);
        let applier = self.applier(Some(&coverage))?;
        let marked = declared
            .as_ref()
            .map(|manifest| applier.marked(manifest, found));
        let operation = applier.operation(marked.as_ref(), live);
        let holder = coverage
            .holding()
            .filter(|_| found.is_some())
            .map(|claim| claim.holder.to_string());
        let mut row = Row {
            holder: holder.clone(),
            ..Row::new(id.clone(), operation)
        };

        let lacks_its_kind = declared
            .as_ref()
            .is_some_and(|manifest| self.served_as_written(manifest).is_none());
        match operation {
            Create | Update if lacks_its_kind && self.definition(id).is_none() => {
                row.ends_as(
                    Error,
                    "the cluster does not serve this kind in this apiVersion",
                );
                return Ok(row);
            }
            Error => row
                .notes
                .push(format!("{} must be `disabled` or left out", MODE.key)),
            UpdateMarks => row
                .notes
                .push("only its own metadata, since the live object ignores mutation".to_owned()),
            Update if applier.operation(None, live) == NoOp => {
                row.notes.extend(
                    applier
                        .tool()
                        .to_adopt
                        .iter()
                        .map(|needs| format!("not its own yet, so {needs}")),
                );
            }
            _ => {}
        }
        if ![Create, Update, Delete, ManagementConflict].contains(&operation) {
            return Ok(row);
        }

        let last = last_applied(&applier, &object, previous.as_ref());
        let change = marked
            .as_ref()
            .map_or(Change::Delete, |manifest| Change::Apply {
                manifest,
                last: last.as_ref(),
            });
        let covering: Vec<_> = coverage.views.iter().map(|(policy, _)| *policy).collect();
        let policies: Vec<_> = self.policies.or_presets().iter().collect();
        let context = Context {
            deleted_along,
            ..coverage.context(now, looked_up)
        };
        let admission = Admission {
            policies: &policies,
            context,
            resource,
        };
        let stored = Stored::of(found.unwrap_or(&Value::Null))?;
        let Played {
            findings,
            amendments,
            ..
        } = admission.play(&stored, change, &applier.writer(&object, &covering))?;
        row.is_counted = amendments
            .iter()
            .any(|one| matches!(one, Amendment::Add(Note::Tally(_))));

        if operation == ManagementConflict {
            // Its labels and annotations do not show that the holder's source is gone, has let go, or shares it.
            let holder = holder.as_deref().unwrap_or("another manager");
            match findings
                .iter()
                .find(|finding| finding.policy.name == applier.policy.name)
                .map(|own| own.reason)
            {
                None | Some(Reason::Takeover) => row
                    .notes
                    .push(format!("held by {holder}; see `tenure hand-over`")),
                Some(reason) => row.ends_as(Update, format!("takes it from {holder} [{reason}]")),
            }
        }
        if row.operation != ManagementConflict.to_string() {
            for finding in &findings {
                row.add(finding);
            }
            let immutable = found
                .zip(marked)
                .map(|(live, marked)| immutable_changes(live, &as_stored(&marked)));
            row.immutable = immutable
                .iter()
                .flatten()
                .map(ToString::to_string)
                .collect();
        }
        // What shows that a source is gone, or why it could not be asked.
        let contesting = findings.iter().filter(|one| {
            one.verdict != Verdict::Allow && !one.is_undecided && one.reason != Reason::Contains
        });
        row.notes
            .extend(contesting.filter_map(|finding| finding.cause.clone()));
        Ok(row)
    }
}

/// The manifest by which a manager that does not apply server-side knows what to remove.
fn last_applied(applier: &Applier, live: &Object<'_>, previous: Option<&Value>) -> Option<Value> {
    let manager = applier
        .manager()
        .filter(|manager| !manager.entries(live).any(|entry| entry.is_apply))?;
    let annotation = live
        .mark(&LAST_APPLIED)
        .filter(|_| Declared::is_client_side(manager, live));
    annotation
        .and_then(|text| serde_json::from_str(&text).ok())
        .or_else(|| previous.cloned())
}
