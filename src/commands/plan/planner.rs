//! What applying a set of manifests would do, object by object.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::changes::{self, FieldChanges};
use super::{Applier, Live, PlannedAction, Row};
use crate::commands::shared::PolicyCoverage;
use crate::json::Document;
use crate::k8s::catalog::{Catalog, Served};
use crate::kit::desired::immutable_changes;
use crate::ownership::config_sync::{MODE, ObjectId};
use crate::ownership::{Declared, Holder, Identity, LAST_APPLIED, Object};
use crate::simulator::{
    Admission, Judgement, Policies, Simulated, SimulatedWrite, StoredObject, as_stored, id_of,
};
use crate::verdict::{
    Amendment, Context, LookedUp, Note, Reason, Verdict, inventory_of, with_its_lister,
};

/// What the manifests say about one object.
#[derive(Default)]
struct Declarations {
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
    objects: BTreeMap<ObjectId, Declarations>,
}

impl<'a> Planner<'a> {
    /// Each manifest comes with its file's name. One that names no namespace goes to the one asked
    /// for, else to the instance's, else to the usual one.
    pub(crate) fn new(
        catalog: &'a Catalog,
        policies: &'a Policies,
        manager: &'a str,
        (asked_for, usual): (Option<&str>, &str),
        declared: Vec<(String, Value)>,
        previous: Vec<(String, Value)>,
    ) -> Result<Self> {
        let definitions = declared
            .iter()
            .map(|(_, object)| object)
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
        let of_instance = planner.applier(None)?.tool().applies_in(planner.instance());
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

    /// Adds what the manager's source lists as declared before. The error says why that could not
    /// be read.
    pub(crate) fn add_inventory(&mut self, looked_up: &LookedUp) -> Simulated<Result<(), String>> {
        let applier = self.applier(None)?;
        let listed = match inventory_of(applier.tool(), self.instance(), looked_up)? {
            Ok(listed) => listed,
            Err(cause) => return Ok(Err(cause)),
        };
        for Identity {
            group,
            kind,
            namespace,
            name,
        } in listed
        {
            let Some(served) = self.catalog.in_any_version(&group, &kind) else {
                continue;
            };
            let manifest = json!({
                "apiVersion": served.resource.api_version,
                "kind": kind,
                "metadata": {"name": name, "namespace": served.is_namespaced.then_some(namespace)},
            });
            self.objects
                .entry(id_of(&manifest))
                .or_insert(Declarations {
                    previous: Some(manifest),
                    ..Declarations::default()
                });
        }
        Ok(Ok(()))
    }

    /// Everything that is or was declared.
    pub(crate) fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.objects.keys()
    }

    /// Empty if none was given.
    fn instance(&self) -> &'a str {
        let (_, instance) = Holder::split(self.manager);
        instance.unwrap_or_default()
    }

    /// Under the first policy that knows the manager, preferring those that match the object.
    fn applier(&self, coverage: Option<&PolicyCoverage<'_, '_>>) -> Result<Applier> {
        let matching = coverage
            .map(PolicyCoverage::policy_names)
            .unwrap_or_default();
        let mut policies: Vec<_> = self.policies.or_presets().shared().iter().collect();
        policies.sort_by_key(|policy| !matching.contains(&policy.name.as_str()));
        let (name, instance) = Holder::split(self.manager);
        for policy in policies {
            if let Some(manager) = policy.manager_called(name) {
                return Ok(Applier::under(policy, manager, instance)?);
            }
        }
        Err(self.policies.no_manager(name))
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
        let is_namespaced = match self.served(&manifest) {
            Some(served) => served.is_namespaced,
            None => self
                .definition(&id)
                .is_none_or(|crd| crd.pointer("/spec/scope") != Some(&json!("Cluster"))),
        };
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
        let Some(manifest) = manifest else {
            return Ok(None);
        };
        let served = self.served(manifest);
        let is_its_api = |version: &String| manifest.get("apiVersion") == Some(&json!(version));
        if served.is_none() && self.catalog.unavailable.iter().any(is_its_api) {
            return Err("its API does not answer".to_owned());
        }
        Ok(served)
    }

    /// `read` is the live object, or why it could not be read. The plan deletes `deleted_along`
    /// other objects of the same holder.
    pub(crate) fn row(
        &self,
        id: &ObjectId,
        read: &Result<Live, String>,
        (now, deleted_along): (Timestamp, usize),
        looked_up: &LookedUp,
    ) -> Simulated<Row> {
        let mut row = Row::new(id.clone(), PlannedAction::NoOp);
        match (self.objects.get(id), read) {
            (Some(Declarations { files, .. }), _) if files.len() > 1 => {
                row.ends_as(
                    PlannedAction::Error,
                    format!("declared more than once: {}", files.join(", ")),
                );
            }
            (_, Err(cause)) => row.ends_as(Row::UNKNOWN, cause),
            (Some(manifests), Ok(live)) => {
                return self.foresee(id, manifests, live, now, deleted_along, looked_up);
            }
            (None, _) => {}
        }
        Ok(row)
    }

    fn foresee(
        &self,
        id: &ObjectId,
        manifests: &Declarations,
        live: &Live,
        now: Timestamp,
        deleted_along: usize,
        looked_up: &LookedUp,
    ) -> Simulated<Row> {
        use PlannedAction::{Create, Delete, Error, ManagementConflict, Update};

        let declared = manifests.declared.as_ref();
        let found = match live {
            Live::Found(object) => Some(object),
            Live::Absent | Live::Unknown => None,
        };
        let resource = match self.served_for(id) {
            Ok(Some(served)) => served.resource.plural.as_str(),
            Ok(None) | Err(_) => "",
        };
        let document =
            Document::of(found.or(declared).unwrap_or(&Value::Null)).context("cannot read it")?;
        let object = Object::new(document.root());
        let object = with_its_lister(&object, looked_up)?.unwrap_or(object);
        let coverage = PolicyCoverage::of(&object, resource, self.policies);
        let applier = self.applier(Some(&coverage))?;
        let marked = declared.map(|manifest| applier.marked(manifest, found));
        let operation = applier.operation(marked.as_ref(), live);

        let mut row = Row::new(id.clone(), operation);
        if found.is_some() {
            row.holder = coverage.holding().map(|claim| claim.holder.to_string());
        }
        if matches!(operation, Create | Update)
            && declared.is_some_and(|manifest| self.served_as_written(manifest).is_none())
            && self.definition(id).is_none()
        {
            row.ends_as(
                Error,
                "the cluster does not serve this kind in this apiVersion",
            );
            return Ok(row);
        }
        row.notes.extend(note_on(operation, &applier, live));
        if !matches!(operation, Create | Update | Delete | ManagementConflict) {
            return Ok(row);
        }

        let last = last_applied(&applier, &object, manifests.previous.as_ref());
        let change = match &marked {
            Some(manifest) => SimulatedWrite::Apply {
                manifest,
                last: last.as_ref(),
            },
            None => SimulatedWrite::Delete,
        };
        let covering: Vec<_> = coverage.views.iter().map(|(policy, _)| *policy).collect();
        let policies: Vec<_> = self.policies.or_presets().iter().collect();
        let admission = Admission {
            policies: &policies,
            context: Context {
                deleted_along,
                ..coverage.context(now, looked_up)
            },
            resource,
        };
        let stored = StoredObject::of(found.unwrap_or(&Value::Null))?;
        let writer = applier.writer(&object, &covering);
        let played = admission.play(&stored, change, &writer)?;
        row.counted = played
            .amendments
            .iter()
            .filter_map(objects_counted_by)
            .max();

        if operation == ManagementConflict {
            reconsider_conflict(&mut row, &applier, &played.findings);
        }
        if row.operation != ManagementConflict.to_string() {
            for finding in &played.findings {
                row.add(finding);
            }
            if let Some(live) = found
                && let Some(marked) = &marked
            {
                let changes = immutable_changes(live, &as_stored(marked));
                row.immutable = changes.iter().map(ToString::to_string).collect();
            }
        }
        if row.operation == Update.to_string() {
            // What is deferred does not change, but what is refused is still worth showing.
            let after = if played.is_refused {
                stored.after(change, &writer, now)?
            } else {
                played.object
            };
            row.fields = Some(FieldChanges::of(&changes::Update {
                before: &stored,
                after: &after.content,
                last: last.as_ref().or(manifests.previous.as_ref()),
                manager: applier.manager(),
                is_custom: coverage.target.is_custom(),
            }));
        }
        row.notes
            .extend(played.findings.iter().filter_map(note_on_source));
        Ok(row)
    }
}

/// A deletion that the limit holds back counts as one.
fn objects_counted_by(amendment: &Amendment) -> Option<usize> {
    let Amendment::Add(Note::Tally(tally)) = amendment else {
        return None;
    };
    let deleted = tally.deleted.values().map(|(_, objects)| *objects);
    Some(deleted.max().unwrap_or(1))
}

fn note_on(operation: PlannedAction, applier: &Applier, live: &Live) -> Option<String> {
    match operation {
        PlannedAction::Error => Some(format!("{} must be `disabled` or left out", MODE.key)),
        PlannedAction::UpdateMarks => {
            Some("only its own metadata, since the live object ignores mutation".to_owned())
        }
        PlannedAction::Update if applier.operation(None, live) == PlannedAction::NoOp => {
            let needs = applier.tool().to_adopt.as_ref()?;
            Some(format!("not its own yet, so {needs}"))
        }
        _ => None,
    }
}

/// An object's labels and annotations do not show that its holder's source is gone, has let go, or
/// shares it. The verdict knows, and may turn a management conflict into an update.
fn reconsider_conflict(row: &mut Row, applier: &Applier, findings: &[Judgement<'_>]) {
    let holder = row.holder.as_deref().unwrap_or("another manager");
    let own = findings
        .iter()
        .find(|finding| finding.policy.name == applier.policy.name);
    match own.map(|finding| finding.reason) {
        None | Some(Reason::Takeover) => {
            let note = format!("held by {holder}; see `tenure hand-over`");
            row.notes.push(note);
        }
        Some(reason) => {
            let note = format!("takes it from {holder} [{reason}]");
            row.ends_as(PlannedAction::Update, note);
        }
    }
}

/// What shows that a source is gone, or why it could not be asked.
fn note_on_source(finding: &Judgement<'_>) -> Option<String> {
    if finding.verdict == Verdict::Allow
        || finding.is_undecided
        || finding.reason == Reason::Contains
    {
        return None;
    }
    finding.cause.clone()
}

/// The manifest by which a manager that does not apply server-side knows what to remove.
fn last_applied(applier: &Applier, live: &Object<'_>, previous: Option<&Value>) -> Option<Value> {
    let manager = applier.manager()?;
    if manager.entries(live).any(|entry| entry.is_apply) {
        return None;
    }
    if let Some(annotation) = live.mark(&LAST_APPLIED)
        && Declared::is_client_side(manager, live)
        && let Ok(manifest) = serde_json::from_str(&annotation)
    {
        return Some(manifest);
    }
    previous.cloned()
}
