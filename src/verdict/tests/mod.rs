//! The rules as tables. What depends on the API server's behaviour is tested against a real one.

mod approvals;
mod cascades;
mod deletions;
mod holds;
mod moves;
mod neighbours;
mod platforms;
mod presets;
mod protection;
mod rules;
mod sharing;
mod tools;
mod unlocks;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::judge::judge;
use super::{
    Amendment, Answer, Context, Decision, Found, Ledger, LookedUp, Lookup, Needs, Note, Review,
    Route, Suspended, Topic,
};
use crate::fields::manifest::listed_fields;
use crate::fields::{FieldSet, Shape};
use crate::json::Document;
use crate::ownership::PolicySet;

const NOW: &str = "2026-01-05T10:00:00Z";
const FLUX: &str = "system:serviceaccount:flux-system:kustomize-controller";
const ARGO: &str = "system:serviceaccount:argocd:argocd-application-controller";
const OPERATOR: &str = "system:serviceaccount:tools:operator";
const SYNC: &str = "system:serviceaccount:config-management-system:root-reconciler";

pub(crate) fn with(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

pub(crate) fn annotations(annotations: &Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

pub(crate) fn marks(kustomization: &str) -> Value {
    json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": kustomization, "kustomize.toolkit.fluxcd.io/namespace": "f"}}})
}

pub(crate) fn tracked() -> Value {
    annotations(&json!({"argocd.argoproj.io/tracking-id": "app:/ConfigMap:shop/cfg"}))
}

pub(crate) fn bare() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cfg", "namespace": "shop"}})
}

/// `object` with `manifest` merged in, and an entry of `manager` that owns it.
pub(crate) fn applied(object: Value, manager: &str, manifest: &Value) -> Value {
    let listed = Document::of(manifest).unwrap();
    let fields: Value = serde_json::from_str(
        &listed_fields(listed.root(), listed.root(), &Shape::new([])).to_string(),
    )
    .unwrap();
    let mut entries = object["metadata"]["managedFields"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    entries.push(json!({"manager": manager, "operation": "Apply", "fieldsV1": fields}));
    with(
        with(object, manifest),
        &json!({"metadata": {"managedFields": entries}}),
    )
}

/// What the Kustomization `apps` holds.
pub(crate) fn held(more: &Value) -> Value {
    let data = json!({"data": {"a": "1", "kept": "1", "open": "1"}});
    applied(
        bare(),
        "kustomize-controller",
        &with(with(marks("apps"), &data), more),
    )
}

fn policies(patches: &[Value]) -> PolicySet {
    let user = |name| json!([{"kind": "User", "name": name}]);
    let spec = json!({"mode": "Enforce", "exempt": user("backup"), "breakGlass": [{"kind": "Group", "name": "sre"}],
        "managers": [{"name": "flux", "preset": "Flux"}, {"name": "argocd", "preset": "ArgoCD"},
            {"name": "sync", "preset": "ConfigSync"}, {"name": "ops", "subjects": user("ops"), "fieldManagers": ["ops"]},
            {"name": "shadowed", "subjects": user("op*")}],
        "fields": [{"path": "data.kept", "onConflict": "Defer"}, {"path": "data.open", "writers": ["ops"], "onConflict": "Error"},
            {"path": "data.open", "onConflict": "Override"}, {"path": "data.argos", "owner": "argocd"},
            {"path": "data.argos", "owner": "ops"}]});
    let mut set = PolicySet::default();
    for (number, patch) in patches.iter().enumerate() {
        let policy = json!({"apiVersion": "tenure.dev/v1alpha1", "kind": "OwnershipPolicy",
            "metadata": {"name": format!("p{number}")}, "spec": with(spec.clone(), patch)});
        set.read("test", &policy.to_string()).unwrap();
    }
    set
}

#[derive(Clone, Debug)]
struct TestWrite(Value);

impl TestWrite {
    /// `user` is a name, and then any groups.
    fn new(user: &str, old: &Value, new: &Value) -> Self {
        let operation = if old.is_null() {
            "CREATE"
        } else if new.is_null() {
            "DELETE"
        } else {
            "UPDATE"
        };
        let names: Vec<_> = user.split(' ').collect();
        Self(
            json!({"uid": "1", "operation": operation, "resource": {"resource": "configmaps"}, "oldObject": old, "object": new,
            "userInfo": {"username": names[0], "groups": names[1..]}}),
        )
    }

    fn edit(user: &str, old: &Value, patch: &Value) -> Self {
        Self::new(user, old, &with(old.clone(), patch))
    }

    fn and(self, patch: &Value) -> Self {
        Self(with(self.0, patch))
    }

    fn reviewed<T>(&self, read: impl Fn(&Review<'_>, &Context<'_>) -> Needs<T>) -> T {
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": self.0});
        let (document, labels) = (
            Document::of(&review).unwrap(),
            BTreeMap::from([("env".into(), "prod".into())]),
        );
        LookedUp::offline(|looked_up| {
            let context = Context::new(
                NOW.parse::<Timestamp>().unwrap(),
                "tenure-system",
                looked_up,
            );
            read(
                &Review::new(document.root()).unwrap(),
                &Context {
                    namespace_labels: Some(&labels),
                    ..context
                },
            )
        })
    }

    /// The verdict, the reason and the fields, or nothing for an uncontested write.
    fn under(&self, patch: &Value) -> String {
        let policies = policies(std::slice::from_ref(patch));
        let Some(decision) = self
            .reviewed(|review, context| {
                judge(
                    Route::Validate,
                    policies.iter().next().unwrap(),
                    review,
                    context,
                )
            })
            .and_then(|ruling| ruling.decision)
        else {
            return String::new();
        };
        spelled(&decision)
    }

    fn answer<'p>(&self, route: Route, policies: &'p PolicySet) -> Answer<'p> {
        self.reviewed(|review, context| {
            Answer::new(route, &policies.iter().collect::<Vec<_>>(), review, context)
        })
    }

    /// The write as `/validate` then sees it.
    fn mutated(&self, policies: &PolicySet) -> Self {
        let patch: json_patch::Patch =
            serde_json::from_str(&self.answer(Route::Mutate, policies).patch.to_json()).unwrap();
        let mut request = self.0.clone();
        json_patch::patch(&mut request["object"], &patch).unwrap();
        Self(request)
    }
}

fn spelled(decision: &Decision<'_>) -> String {
    let unheld = decision
        .finding
        .fields()
        .filter(|_| decision.verdict == super::Verdict::Allow)
        .into_iter();
    let unheld = unheld.flat_map(|fields| fields.ignored.iter().chain(&fields.free));
    let fields = decision
        .finding
        .conflicts()
        .iter()
        .map(|conflict| &conflict.path)
        .chain(unheld)
        .map(ToString::to_string);
    [decision.verdict.to_string(), decision.reason.to_string()]
        .into_iter()
        .chain(fields)
        .collect::<Vec<_>>()
        .join(" ")
}

/// A cluster as far as verdicts can tell: a clock, a ledger, and the answers to lookups.
struct World {
    policies: PolicySet,
    now: Timestamp,
    notes: Vec<Note>,
    /// By resource, and under `contents` what a Namespace holds. `null` is a 404, and for a
    /// resource that is left out there is no answer.
    stored: Value,
    /// If there are some, they answer every lookup but that of an Unlock.
    objects: Option<Vec<Value>>,
    lookups: Vec<Lookup>,
    is_a_replica: bool,
    suspended: Suspended,
    /// How often a verdict was started.
    rounds: usize,
}

fn resource_of(object: &Value) -> Value {
    let (group, _) = object["apiVersion"]
        .as_str()
        .unwrap()
        .split_once('/')
        .unwrap_or_default();
    let plural = object["kind"].as_str().unwrap().to_lowercase() + "s";
    json!({"group": group, "resource": plural})
}

fn answer_from(objects: &[Value], lookup: &Lookup) -> Option<Value> {
    let mut found = Vec::new();
    for object in objects {
        let resource = resource_of(object);
        let metadata = &object["metadata"];
        let list = json!({"apiVersion": object["apiVersion"], "kind": object["kind"],
            "resource": resource["resource"], "list": {"items": [object]}});
        match lookup.topic {
            Topic::Contents { .. } => found.push(list),
            Topic::Listed { .. } if object["kind"] == lookup.resource => found.push(list),
            Topic::Dependents => {
                for owner in metadata["ownerReferences"].as_array().into_iter().flatten() {
                    found.push(json!({"group": resource["group"], "kind": object["kind"],
                        "namespace": metadata["namespace"], "name": metadata["name"], "owner": owner["uid"]}));
                }
            }
            _ if resource["resource"] == lookup.resource => found.push(object.clone()),
            _ => {}
        }
    }
    Some(match lookup.topic {
        Topic::Unlock => return None,
        Topic::Contents { .. } | Topic::Listed { .. } => json!({"lists": found}),
        _ => found.into(),
    })
}

/// What became of a write that passed both routes.
struct Observed {
    /// Of each record, with `; ` between them.
    verdicts: String,
    /// The refusal and the warnings.
    said: String,
    object: Value,
}

impl World {
    fn notes_besides_requests(&self) -> usize {
        let is_a_request = |note: &&Note| matches!(note, Note::Request(_));
        self.notes.iter().filter(|note| !is_a_request(note)).count()
    }

    fn new(patch: &Value) -> Self {
        let policies = policies(std::slice::from_ref(patch));
        Self {
            policies,
            now: NOW.parse().unwrap(),
            notes: Vec::new(),
            stored: json!({}),
            objects: None,
            lookups: Vec::new(),
            is_a_replica: false,
            suspended: Suspended::Nothing,
            rounds: 0,
        }
    }

    fn having(self, stored: Value) -> Self {
        Self { stored, ..self }
    }

    fn wait(&mut self, minutes: i64) {
        self.now += jiff::SignedDuration::from_mins(minutes);
    }

    fn settle<T>(&mut self, ask: impl Fn(&Context<'_>) -> Needs<T>) -> T {
        let (mut ledger, mut looked_up) = (Ledger::of(self.notes.clone()), LookedUp::default());
        ledger.is_a_replicas = self.is_a_replica;
        loop {
            self.rounds += 1;
            let wanted = match ask(&Context {
                ledger: &ledger,
                exceptions: &self.policies.exceptions,
                suspended: self.suspended,
                ..Context::new(self.now, "tenure-system", &looked_up)
            }) {
                Ok(answer) => break answer,
                Err(wanted) => wanted,
            };
            for lookup in wanted {
                let resource = if matches!(lookup.topic, Topic::Contents { .. }) {
                    "contents"
                } else {
                    &lookup.resource
                };
                let from_objects = self
                    .objects
                    .as_ref()
                    .and_then(|objects| answer_from(objects, &lookup));
                let found = match from_objects.as_ref().or(self.stored.get(resource)) {
                    Some(dependents) if lookup.topic == Topic::Dependents => {
                        Document::of(dependents).unwrap().into()
                    }
                    None => Found::Unknown("it is forbidden".to_owned()),
                    Some(Value::Null) => Found::Missing,
                    Some(Value::Array(items)) => {
                        Document::of(&json!({"items": items})).unwrap().into()
                    }
                    Some(object) => Document::of(object).unwrap().into(),
                };
                self.lookups.push(lookup.clone());
                looked_up.add(lookup, found);
            }
        }
    }

    fn ended_disputes(&mut self) -> usize {
        let policies = self.policies.clone();
        self.settle(|context| super::ended_disputes(&policies.iter().collect::<Vec<_>>(), context))
            .len()
    }

    fn send(&mut self, write: &TestWrite) -> Observed {
        let (mut request, mut verdicts, mut said) = (write.0.clone(), Vec::new(), Vec::new());
        let policies = self.policies.clone();
        let policies: Vec<_> = policies.iter().collect();
        for route in [Route::Mutate, Route::Validate] {
            let document = Document::of(
                &json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}),
            )
            .unwrap();
            let review = Review::new(document.root()).unwrap();
            let answer = self.settle(|context| Answer::new(route, &policies, &review, context));
            let patch: json_patch::Patch = serde_json::from_str(&answer.patch.to_json()).unwrap();
            json_patch::patch(&mut request["object"], &patch).unwrap();
            verdicts.extend(answer.decisions.iter().map(spelled));
            said.extend(answer.denial.map(|denial| denial.message));
            said.extend(answer.warnings);
            for amendment in answer.amendments {
                let (Amendment::Add(note) | Amendment::Remove(note)) = &amendment;
                let earlier = self
                    .notes
                    .extract_if(.., |known| known.key() == note.key())
                    .last();
                self.notes.extend(
                    matches!(amendment, Amendment::Add(_)).then(|| note.after(earlier.as_ref())),
                );
            }
        }
        Observed {
            verdicts: verdicts.join("; "),
            said: said.join("\n"),
            object: request["object"].take(),
        }
    }

    #[track_caller]
    fn expect(&mut self, write: &TestWrite, verdicts: &str) -> Observed {
        let outcome = self.send(write);
        assert_eq!(outcome.verdicts, verdicts, "{}\n{}", write.0, outcome.said);
        outcome
    }
}

#[track_caller]
fn assert_verdicts(table: impl IntoIterator<Item = (TestWrite, &'static str)>) {
    for (row, (write, expected)) in table.into_iter().enumerate() {
        assert_eq!(write.under(&json!({})), expected, "row {row}: {}", write.0);
    }
}

fn hand_edit(user: &str) -> TestWrite {
    TestWrite::edit(user, &held(&json!({})), &json!({"data": {"a": "2"}}))
}

const DELETED: &str = "Allow Deleted";
const REFUSED: &str = "Deny FieldConflict data.a";
