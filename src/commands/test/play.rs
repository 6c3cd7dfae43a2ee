//! Turning a case into writes for the simulator.

use anyhow::{Context as _, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

use super::Outcome;
use super::format::{Action, Case, Expectation, Write};
use crate::commands::plan::{ANY, Applier};
use crate::commands::shared::authenticated;
use crate::fields::documents::drop_nulls;
use crate::ownership::config_sync::{ObjectId, with_object};
use crate::ownership::{Holder, Manager};
use crate::policy::API_VERSION;
use crate::simulator::{Change, FakeCluster, Policies, Stored, Writer, as_stored, id_of};

/// How long before the first judged write the object's history lies.
const EARLIER: SignedDuration = SignedDuration::from_hours(1);
/// How long an Unlock lasts that names no end.
const USUAL_UNLOCK: SignedDuration = SignedDuration::from_hours(1);

/// An error means that the case makes no sense, not that it fails.
pub(crate) fn play(case: &Case, policies: &Policies, now: Timestamp) -> Result<Outcome> {
    let mut stage = Stage::new(case, policies, case.time.unwrap_or(now))?;
    for (position, step) in case.steps.iter().flatten().enumerate() {
        let place = format!("steps[{position}]");
        let mut outcome = stage
            .judge(&step.write, &step.expect)
            .context(place.clone())?;
        if !outcome.passed {
            outcome
                .differences
                .iter_mut()
                .for_each(|line| *line = format!("{place}: {line}"));
            return Ok(outcome);
        }
    }
    stage.judge(&case.write, &case.expect)
}

struct Stage<'a> {
    case: &'a Case,
    policies: &'a Policies,
    cluster: FakeCluster,
    now: Timestamp,
}

/// A write, with all that a case may leave out filled in.
struct Request {
    id: ObjectId,
    writer: Writer,
    /// The manifest, or the patched object.
    body: Value,
    replicas_field: String,
}

impl Request {
    fn change(&self, action: Action<'_>) -> Change<'_> {
        match action {
            Action::Apply(_) | Action::Create(_) => Change::Apply {
                manifest: &self.body,
                last: None,
            },
            Action::Patch(_) | Action::Replace(_) | Action::Unlock(_) => Change::Update(&self.body),
            Action::Scale(replicas) => Change::Scale {
                replicas,
                field: &self.replicas_field,
            },
            Action::Delete => Change::Delete,
        }
    }
}

impl<'a> Stage<'a> {
    /// The cluster as it is after `heldBy` and `before`.
    fn new(case: &'a Case, policies: &'a Policies, now: Timestamp) -> Result<Self> {
        let (id, mut cluster) = (id_of(&case.object), FakeCluster::default());
        cluster.is_complete = case.cluster.is_some();
        cluster.namespace_labels = case.namespace_labels.clone().unwrap_or_default();
        cluster.plurals.extend(
            case.resource
                .clone()
                .map(|plural| (id.kind.clone(), plural)),
        );
        case.cluster
            .iter()
            .flatten()
            .try_for_each(|object| cluster.add(object))
            .context("cluster")?;
        let mut stage = Self {
            case,
            policies,
            cluster,
            now,
        };

        let (earlier, mut writes) = (
            now.checked_sub(EARLIER)?,
            case.steps.iter().flatten().map(|step| &step.write),
        );
        let is_created = |write: &Write| match write.action() {
            Ok(Action::Create(manifest)) => {
                write.to.is_none() && (manifest.get("kind").is_none() || id_of(manifest) == id)
            }
            _ => false,
        };
        if is_created(writes.next().unwrap_or(&case.write)) {
            return Ok(stage);
        }
        if Stored::of(&case.object)?.has_entries() {
            ensure!(
                case.held_by.is_none(),
                "the object's managedFields already say who holds it; leave heldBy out, or set it to null"
            );
            stage.cluster.add(&case.object)?;
        } else if let Some(holder) = &case.held_by {
            stage
                .store(&Write::first_by(holder), earlier)
                .context("heldBy")?;
        } else {
            let person = Writer {
                field_manager: "kubectl-create".to_owned(),
                ..Writer::default()
            };
            stage.cluster.objects.insert(
                id,
                Stored::default().after(Change::Update(&case.object), &person, earlier)?,
            );
        }
        for (position, write) in case.before.iter().flatten().enumerate() {
            let place = format!("before[{position}]");
            if matches!(
                write.action(),
                Ok(Action::Create(_) | Action::Delete | Action::Unlock(_))
            ) || write.after.is_some()
            {
                bail!("{place} cannot create or delete, unlock or wait; move it to steps");
            }
            stage.store(write, earlier).context(place)?;
        }
        Ok(stage)
    }

    fn store(&mut self, write: &Write, time: Timestamp) -> Result<()> {
        let request = self.request(write)?;
        let stored = self.cluster.get(&request.id).after(
            request.change(write.action()?),
            &request.writer,
            time,
        )?;
        self.cluster.objects.insert(request.id, stored);
        Ok(())
    }

    fn judge(&mut self, write: &Write, expect: &Expectation) -> Result<Outcome> {
        ensure!(
            !write.after.is_some_and(|after| after.is_negative()),
            "write: after is negative"
        );
        self.now = self.now.checked_add(write.after.unwrap_or_default())?;
        let request = self.request(write).context("write")?;
        let (id, change) = (&request.id, request.change(write.action()?));
        let played = self
            .cluster
            .submit(self.policies, id, change, &request.writer, self.now)?;
        Outcome::new(
            &self.case.name,
            expect,
            &played,
            (id, &self.cluster.plural(id)),
        )
    }

    fn request(&self, write: &Write) -> Result<Request> {
        let action = write.action()?;
        let mut id = write
            .to
            .as_deref()
            .map_or_else(|| Ok(id_of(&self.case.object)), |name| self.find(name))?;
        let stored = self.cluster.get(&id);
        let mut body = match action {
            Action::Unlock(spec) => self.unlock(spec, &id)?,
            Action::Patch(patch) if stored.exists() => {
                stored.patched(stored.content.clone(), patch)?
            }
            Action::Scale(_) | Action::Delete if stored.exists() => stored.content.clone(),
            Action::Patch(_) | Action::Scale(_) | Action::Delete => {
                bail!("the object does not exist")
            }
            // A manifest with a `kind` is whole. Any other is a change to the object as the case gives it.
            Action::Apply(manifest) | Action::Create(manifest) | Action::Replace(manifest) => {
                let mut given = self
                    .case
                    .cluster
                    .iter()
                    .flatten()
                    .chain([&self.case.object]);
                match given
                    .find(|object| id_of(object) == id)
                    .unwrap_or(&stored.content)
                {
                    base if manifest.get("kind").is_none() => {
                        stored.patched(as_stored(base), manifest)?
                    }
                    _ => manifest.clone(),
                }
            }
        };
        drop_nulls(&mut body);
        if matches!(action, Action::Create(_) | Action::Unlock(_)) {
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

        let (mut writer, applier) =
            self.writer(write, [&self.cluster.get(&id).to_json(), &self.case.object])?;
        if let Some(applier) = applier.filter(|_| {
            matches!(
                action,
                Action::Apply(_) | Action::Create(_) | Action::Replace(_)
            )
        }) {
            body = applier.marked(&body, None);
        }
        writer.field_manager = write.field_manager.clone().unwrap_or(writer.field_manager);
        Ok(Request {
            replicas_field: self.cluster.replicas_field(&id),
            id,
            writer,
            body,
        })
    }

    /// The object that `KIND/NAME` means.
    fn find(&self, text: &str) -> Result<ObjectId> {
        let is_meant =
            |id: &&ObjectId| format!("{}/{}", id.kind, id.name).eq_ignore_ascii_case(text);
        match *self
            .cluster
            .objects
            .keys()
            .filter(is_meant)
            .collect::<Vec<_>>()
        {
            [only] => Ok(only.clone()),
            [] => bail!("to: there is no {text:?}; name an object of the case as KIND/NAME"),
            _ => bail!("to: {text:?} is in more than one namespace or group"),
        }
    }

    /// An Unlock in the namespace of `id`, or else in Tenure's. They are named `unlock-1`, `unlock-2` and so on.
    fn unlock(&self, given: &Map<String, Value>, id: &ObjectId) -> Result<Value> {
        let mut spec = json!({"reason": "a test", "until": format!("{:.0}", self.now.checked_add(USUAL_UNLOCK)?)});
        json_patch::merge(&mut spec, &json!(given));
        let namespace = match (&*id.kind, &*id.namespace) {
            ("Namespace", _) => &id.name,
            (_, "") => &self.policies.own_namespace,
            _ => &id.namespace,
        };
        if id.kind != "Namespace" && id.namespace.is_empty() && !given.contains_key("match") {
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
        Ok(
            json!({"apiVersion": API_VERSION, "kind": "Unlock", "metadata": {"namespace": namespace, "name": name}, "spec": spec}),
        )
    }

    /// A user, or a manager with its usual account and field manager name. `objects` are the stored and the given one.
    fn writer(
        &self,
        write: &Write,
        objects @ [stored, _]: [&Value; 2],
    ) -> Result<(Writer, Option<Applier>)> {
        let named = write
            .user
            .as_ref()
            .map(|name| authenticated(name, &write.groups));
        let Some((name, instance)) = write.manager.as_deref().map(Holder::split) else {
            let field_manager = match write.action()? {
                Action::Patch(_) => "kubectl-patch",
                Action::Replace(_) => "kubectl-replace",
                _ => "kubectl",
            };
            let user = named.context("takes a user or a manager")?;
            return Ok((
                Writer {
                    user,
                    field_manager: field_manager.to_owned(),
                },
                None,
            ));
        };
        // A preset that no policy names can write too, and is then no manager.
        let (policy, manager) = self.policies.manager_called(name)?;
        let instance = instance
            .map(str::to_owned)
            .or_else(|| usual_instance(manager, objects));
        let applier = Applier::under(policy, manager, instance.as_deref())?;
        let mut writer = with_object(stored, |stored| applier.writer(stored, &[]));
        writer
            .user
            .groups
            .extend(write.groups.iter().cloned().map(Into::into));
        Ok((
            Writer {
                user: named.unwrap_or(writer.user),
                ..writer
            },
            Some(applier),
        ))
    }
}

/// The instance whose labels or annotations are on one of `objects`, or else any.
fn usual_instance(manager: &Manager, objects: [&Value; 2]) -> Option<String> {
    let marked = |object| {
        with_object(object, |object| {
            manager
                .schemes
                .iter()
                .find_map(|scheme| scheme.instance_on(object))
        })
    };
    let any = || {
        manager
            .tool
            .examples
            .first()
            .map_or(ANY, String::as_str)
            .to_owned()
    };
    manager
        .has_marks()
        .then(|| objects.into_iter().find_map(marked).unwrap_or_else(any))
}
