//! Turning a case into writes for the simulator.

use anyhow::{Context as _, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

use super::CaseResult;
use super::format::{Case, CaseWrite, Expectation, WriteAction};
use crate::commands::plan::{ANY, Applier};
use crate::commands::shared::authenticated;
use crate::fields::documents::drop_nulls;
use crate::ownership::config_sync::{ObjectId, with_object};
use crate::ownership::{Holder, Manager};
use crate::policy::API_VERSION;
use crate::simulator::{
    FakeCluster, Policies, Requester, SimulatedWrite, StoredObject, as_stored, id_of,
};

/// How long before the first judged write the object's history lies.
const EARLIER: SignedDuration = SignedDuration::from_hours(1);
/// How long an Unlock lasts that names no end.
const USUAL_UNLOCK: SignedDuration = SignedDuration::from_hours(1);
const UNLOCK_KEYS: [&str; 7] = [
    "until",
    "reason",
    "request",
    "subjects",
    "match",
    "keepEdits",
    "deletions",
];

/// An error means that the case makes no sense, not that it fails.
pub(crate) fn play(case: &Case, policies: &Policies, now: Timestamp) -> Result<CaseResult> {
    let mut scenario = Scenario::new(case, policies, case.time.unwrap_or(now))?;
    for (position, step) in case.steps.iter().flatten().enumerate() {
        let place = format!("steps[{position}]");
        let mut outcome = scenario
            .judge(&step.write, &step.expect)
            .context(place.clone())?;
        if !outcome.passed {
            for line in &mut outcome.differences {
                *line = format!("{place}: {line}");
            }
            return Ok(outcome);
        }
    }
    scenario.judge(&case.write, &case.expect)
}

struct Scenario<'a> {
    case: &'a Case,
    policies: &'a Policies,
    cluster: FakeCluster,
    now: Timestamp,
    /// The id of the last refusal, and its object.
    last_request: Option<(String, ObjectId)>,
}

/// A write, with all that a case may leave out filled in.
struct PreparedWrite {
    id: ObjectId,
    writer: Requester,
    /// The manifest, or the patched object.
    body: Value,
    replicas_field: String,
}

impl PreparedWrite {
    fn change(&self, action: WriteAction<'_>) -> SimulatedWrite<'_> {
        match action {
            WriteAction::Apply(_) | WriteAction::Create(_) => SimulatedWrite::Apply {
                manifest: &self.body,
                last: None,
            },
            WriteAction::Patch(_)
            | WriteAction::Replace(_)
            | WriteAction::Unlock(_)
            | WriteAction::Approve => SimulatedWrite::Update(&self.body),
            WriteAction::Scale(replicas) => SimulatedWrite::Scale {
                replicas,
                field: &self.replicas_field,
            },
            WriteAction::Delete => SimulatedWrite::Delete,
        }
    }
}

impl<'a> Scenario<'a> {
    /// The cluster as it is after `heldBy` and `before`.
    fn new(case: &'a Case, policies: &'a Policies, now: Timestamp) -> Result<Self> {
        let mut scenario = Self {
            case,
            policies,
            cluster: surroundings_of(case)?,
            now,
            last_request: None,
        };
        let earlier = now.checked_sub(EARLIER)?;
        if !starts_by_creating_its_object(case) {
            scenario.store_object(earlier)?;
            scenario.store_writes_before(earlier)?;
        }
        Ok(scenario)
    }

    fn store_object(&mut self, time: Timestamp) -> Result<()> {
        let case = self.case;
        if StoredObject::of(&case.object)?.has_entries() {
            ensure!(
                case.held_by.is_none(),
                "the object's managedFields already say who holds it; \
                 leave heldBy out, or set it to null"
            );
            self.cluster.add(&case.object)?;
        } else if let Some(holder) = &case.held_by {
            self.store(&CaseWrite::first_by(holder), time)
                .context("heldBy")?;
            let ObjectId { kind, name, .. } = id_of(&case.object);
            let instance = Holder::split(holder).1.unwrap_or(ANY).to_owned();
            self.cluster
                .listers
                .insert(format!("{kind}/{name}"), instance);
        } else {
            let person = Requester {
                field_manager: "kubectl-create".to_owned(),
                ..Requester::default()
            };
            let stored = StoredObject::default().after(
                SimulatedWrite::Update(&case.object),
                &person,
                time,
            )?;
            self.cluster.objects.insert(id_of(&case.object), stored);
        }
        Ok(())
    }

    fn store_writes_before(&mut self, time: Timestamp) -> Result<()> {
        for (position, write) in self.case.before.iter().flatten().enumerate() {
            let place = format!("before[{position}]");
            let must_be_a_step = matches!(
                write.action(),
                Ok(WriteAction::Create(_)
                    | WriteAction::Delete
                    | WriteAction::Unlock(_)
                    | WriteAction::Approve)
            );
            if must_be_a_step || write.after.is_some() {
                bail!("{place} cannot create or delete, unlock or wait; move it to steps");
            }
            self.store(write, time).context(place)?;
        }
        Ok(())
    }

    fn store(&mut self, write: &CaseWrite, time: Timestamp) -> Result<()> {
        let request = self.request(write)?;
        let stored = self.cluster.get(&request.id).after(
            request.change(write.action()?),
            &request.writer,
            time,
        )?;
        self.cluster.objects.insert(request.id, stored);
        Ok(())
    }

    fn judge(&mut self, write: &CaseWrite, expect: &Expectation) -> Result<CaseResult> {
        ensure!(
            !write.after.is_some_and(|after| after.is_negative()),
            "write: after is negative"
        );
        self.now = self.now.checked_add(write.after.unwrap_or_default())?;
        let request = self.request(write).context("write")?;
        let id = &request.id;
        let change = request.change(write.action()?);
        let played = self
            .cluster
            .submit(self.policies, id, change, &request.writer, self.now)?;
        if let Some(request) = &played.request {
            self.last_request = Some((request.clone(), id.clone()));
        }
        CaseResult::new(
            &self.case.name,
            expect,
            &played,
            id,
            &self.cluster.plural(id),
        )
    }

    fn request(&self, write: &CaseWrite) -> Result<PreparedWrite> {
        let action = write.action()?;
        let mut id = match &write.to {
            Some(name) => self.find(name)?,
            None => id_of(&self.case.object),
        };
        let mut body = self.body(action, &id)?;
        drop_nulls(&mut body);
        if matches!(
            action,
            WriteAction::Create(_) | WriteAction::Unlock(_) | WriteAction::Approve
        ) {
            id = id_of(&body);
            ensure!(!id.name.is_empty(), "the manifest has no metadata.name");
            ensure!(
                !self.cluster.get(&id).exists(),
                "{} {} exists already",
                id.kind,
                id.name
            );
        }
        ensure!(
            id_of(&body) == id,
            "is to another object; name that one with `to`"
        );

        let (mut writer, applier) = self.writer(write, &self.cluster.get(&id).to_json())?;
        let sends_a_manifest = matches!(
            action,
            WriteAction::Apply(_) | WriteAction::Create(_) | WriteAction::Replace(_)
        );
        if sends_a_manifest && let Some(applier) = applier {
            body = applier.marked(&body, None);
        }
        if let Some(field_manager) = &write.field_manager {
            writer.field_manager.clone_from(field_manager);
        }
        Ok(PreparedWrite {
            replicas_field: self.cluster.replicas_field(&id),
            id,
            writer,
            body,
        })
    }

    fn body(&self, action: WriteAction<'_>, id: &ObjectId) -> Result<Value> {
        let stored = self.cluster.get(id);
        Ok(match action {
            WriteAction::Unlock(spec) => self.unlock(spec, id)?,
            WriteAction::Approve => {
                let last = self.last_request.as_ref();
                let (request, refused) = last.context("approve: no earlier step was refused")?;
                let spec = Map::from_iter([("request".to_owned(), json!(request))]);
                self.unlock(&spec, refused)?
            }
            WriteAction::Patch(_) | WriteAction::Scale(_) | WriteAction::Delete
                if !stored.exists() =>
            {
                bail!("the object does not exist")
            }
            WriteAction::Patch(patch) => stored.patched(stored.content.clone(), patch)?,
            WriteAction::Scale(_) | WriteAction::Delete => stored.content.clone(),
            WriteAction::Apply(manifest)
            | WriteAction::Create(manifest)
            | WriteAction::Replace(manifest) => {
                // A manifest with a `kind` is whole. Any other is a change to the object as the
                // case gives it.
                if manifest.get("kind").is_some() {
                    manifest.clone()
                } else {
                    let base = self.as_given(id).unwrap_or(&stored.content);
                    stored.patched(as_stored(base), manifest)?
                }
            }
        })
    }

    fn as_given(&self, id: &ObjectId) -> Option<&Value> {
        let others = self.case.cluster.iter().flatten();
        others
            .chain([&self.case.object])
            .find(|object| id_of(object) == *id)
    }

    /// The object that `KIND/NAME` means.
    fn find(&self, text: &str) -> Result<ObjectId> {
        let ids = self.cluster.objects.keys();
        let matching: Vec<_> = ids
            .filter(|id| format!("{}/{}", id.kind, id.name).eq_ignore_ascii_case(text))
            .collect();
        match *matching {
            [only] => Ok(only.clone()),
            [] => bail!("to: there is no {text:?}; name an object of the case as KIND/NAME"),
            _ => bail!("to: {text:?} is in more than one namespace or group"),
        }
    }

    /// An Unlock in the namespace of `id`, or else in Tenure's. They are named `unlock-1`,
    /// `unlock-2` and so on.
    fn unlock(&self, given: &Map<String, Value>, id: &ObjectId) -> Result<Value> {
        // An API server's client would be told of a misspelt key, and the webhook never sees one.
        if let Some(key) = given
            .keys()
            .find(|key| !UNLOCK_KEYS.contains(&key.as_str()))
        {
            bail!(
                "unlock: unknown key {key:?}; expected one of {}",
                UNLOCK_KEYS.join(", ")
            );
        }
        let until = self.now.checked_add(USUAL_UNLOCK)?;
        let mut spec = json!({"reason": "a test", "until": format!("{until:.0}")});
        json_patch::merge(&mut spec, &json!(given));
        let namespace = match (&*id.kind, &*id.namespace) {
            ("Namespace", _) => &id.name,
            (_, "") => &self.policies.own_namespace,
            _ => &id.namespace,
        };
        let says_what = given.contains_key("match") || given.contains_key("request");
        if id.kind != "Namespace" && id.namespace.is_empty() && !says_what {
            let resource = [self.cluster.plural(id), id.group.clone()].join(".");
            json_patch::merge(
                &mut spec,
                &json!({"match": {"resources": [resource.trim_end_matches('.')]}}),
            );
        }
        let is_free = |name: &String| self.cluster.objects.keys().all(|id| id.name != *name);
        let name = (1..=usize::MAX)
            .map(|number| format!("unlock-{number}"))
            .find(is_free);
        Ok(json!({
            "apiVersion": API_VERSION,
            "kind": "Unlock",
            "metadata": {"namespace": namespace, "name": name},
            "spec": spec,
        }))
    }

    /// A user, or a manager with its usual account and field manager name.
    fn writer(&self, write: &CaseWrite, stored: &Value) -> Result<(Requester, Option<Applier>)> {
        let named_user = write
            .user
            .as_ref()
            .map(|name| authenticated(name, &write.groups));
        let Some((name, instance)) = write.manager.as_deref().map(Holder::split) else {
            let field_manager = match write.action()? {
                WriteAction::Patch(_) => "kubectl-patch",
                WriteAction::Replace(_) => "kubectl-replace",
                _ => "kubectl",
            };
            let writer = Requester {
                user: named_user.context("takes a user or a manager")?,
                field_manager: field_manager.to_owned(),
            };
            return Ok((writer, None));
        };
        // A preset that no policy names can write too, and is then no manager.
        let (policy, manager) = self.policies.manager_called(name)?;
        let instance = match instance {
            Some(instance) => Some(instance.to_owned()),
            None => usual_instance(manager, stored, &self.case.object),
        };
        let applier = Applier::under(policy, manager, instance.as_deref())?;
        let mut writer = with_object(stored, |stored| applier.writer(stored, &[]));
        if let Some(user) = named_user {
            writer.user = user;
        } else {
            let groups = write.groups.iter().cloned().map(Into::into);
            writer.user.groups.extend(groups);
        }
        Ok((writer, Some(applier)))
    }
}

/// A cluster with everything that the case gives but its own object.
fn surroundings_of(case: &Case) -> Result<FakeCluster> {
    let kind = id_of(&case.object).kind;
    let mut cluster = FakeCluster::default();
    cluster.is_complete = case.cluster.is_some();
    cluster.namespace_labels = case.namespace_labels.clone().unwrap_or_default();
    if let Some(plural) = &case.resource {
        cluster.plurals.insert(kind, plural.clone());
    }
    for object in case.cluster.iter().flatten() {
        cluster.add(object).context("cluster")?;
    }
    Ok(cluster)
}

fn starts_by_creating_its_object(case: &Case) -> bool {
    let first_step = case.steps.iter().flatten().next();
    let write = first_step.map_or(&case.write, |step| &step.write);
    let Ok(WriteAction::Create(manifest)) = write.action() else {
        return false;
    };
    write.to.is_none() && (manifest.get("kind").is_none() || id_of(manifest) == id_of(&case.object))
}

/// The instance whose labels or annotations are on the stored or the given object, or else any.
fn usual_instance(manager: &Manager, stored: &Value, given: &Value) -> Option<String> {
    if !manager.has_marks() {
        return None;
    }
    let example = manager.tool.examples.first().map_or(ANY, String::as_str);
    let marked = instance_on(stored, manager).or_else(|| instance_on(given, manager));
    Some(marked.unwrap_or_else(|| example.to_owned()))
}

fn instance_on(object: &Value, manager: &Manager) -> Option<String> {
    with_object(object, |object| {
        manager
            .schemes
            .iter()
            .find_map(|scheme| scheme.instance_on(object))
    })
}
