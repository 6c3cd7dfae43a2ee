//! A `PolicyTest` as users write it.

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::fields::documents::drop_nulls;
use crate::policy::{API_VERSION, Mode};
use crate::simulator::Labels;
use crate::verdict::{Reason, Verdict};

const KIND: &str = "PolicyTest";

pub(crate) struct Suite {
    /// Files or folders, relative to the suite's own file.
    pub(crate) policies: Vec<String>,
    pub(crate) cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    api_version: String,
    kind: String,
    #[serde(default)]
    policies: Vec<String>,
    /// Keys for each case that does not give its own.
    #[serde(default)]
    defaults: Map<String, Value>,
    cases: Vec<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Case {
    pub(crate) name: String,
    pub(super) object: Value,
    /// The plural, where the kind does not give it away.
    pub(super) resource: Option<String>,
    /// `NAME[:INSTANCE]`
    pub(super) held_by: Option<String>,
    /// Writes that are stored first, without being judged.
    pub(super) before: Option<Vec<Write>>,
    /// All the other objects that there are, such as sources. Without it, nothing is known about any.
    pub(super) cluster: Option<Vec<Value>>,
    /// Writes that are judged, in order, before `write`.
    pub(super) steps: Option<Vec<Step>>,
    pub(super) namespace_labels: Option<Labels>,
    pub(super) time: Option<Timestamp>,
    pub(super) write: Write,
    pub(super) expect: Expectation,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    pub(super) write: Write,
    pub(super) expect: Expectation,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Write {
    /// `KIND/NAME`, for a write to another object than the case's.
    pub(super) to: Option<String>,
    /// How long after the write before it.
    pub(super) after: Option<SignedDuration>,
    pub(super) user: Option<String>,
    #[serde(default)]
    pub(super) groups: Vec<String>,
    /// `NAME[:INSTANCE]`
    pub(super) manager: Option<String>,
    pub(super) field_manager: Option<String>,
    patch: Option<Value>,
    apply: Option<Value>,
    create: Option<Value>,
    replace: Option<Value>,
    scale: Option<u32>,
    /// The spec of an Unlock to make.
    unlock: Option<Map<String, Value>>,
    #[serde(default)]
    delete: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Action<'a> {
    Patch(&'a Value),
    Apply(&'a Value),
    Create(&'a Value),
    Replace(&'a Value),
    Scale(u32),
    Unlock(&'a Map<String, Value>),
    Delete,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Expectation {
    pub(super) verdict: Verdict,
    pub(super) reason: Option<Reason>,
    pub(super) fields: Option<Vec<String>>,
    /// Whether the writer gets an error, which takes `Enforce`.
    pub(super) refused: Option<bool>,
    /// The mode that the writer is under. `Deny` and `Defer` expect `Enforce`, unless this or `refused` says otherwise.
    pub(super) mode: Option<Mode>,
    /// Part of the object as it is stored afterwards. A null stands for a field that is absent.
    pub(super) object: Option<Value>,
}

fn strictly<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| anyhow!("{error}"))
}

impl Suite {
    /// Whether `document` is meant as a suite. One with a misspelt kind must not be passed over.
    pub(crate) fn is_in(document: &Value) -> bool {
        document.get("kind").is_some_and(|kind| kind == KIND) || document.get("cases").is_some()
    }

    /// `read` gives the object in a file that a case names in place of a manifest.
    pub(crate) fn new(document: Value, read: impl Fn(&str) -> Result<Value>) -> Result<Self> {
        let Written {
            api_version,
            kind,
            policies,
            defaults,
            cases,
        } = strictly(document)?;
        ensure!(
            api_version == API_VERSION && kind == KIND,
            "expected apiVersion {API_VERSION} and kind {KIND}"
        );
        ensure!(!cases.is_empty(), "cases is empty");
        let case = |(position, own): (usize, Map<String, Value>)| {
            let name = own
                .get("name")
                .map_or_else(|| (position + 1).to_string(), Value::to_string);
            Case::new(defaults.clone().into_iter().chain(own).collect(), &read)
                .with_context(|| format!("case {name}"))
        };
        Ok(Self {
            policies,
            cases: cases
                .into_iter()
                .enumerate()
                .map(case)
                .collect::<Result<_>>()?,
        })
    }
}

impl Case {
    fn new(mut keys: Map<String, Value>, read: impl Fn(&str) -> Result<Value>) -> Result<Self> {
        let in_full = |keys: &mut Map<String, Value>| {
            if let Some(verdict) = keys.get_mut("expect").filter(|expect| expect.is_string()) {
                *verdict = json!({"verdict": verdict});
            }
        };
        in_full(&mut keys);
        let steps = keys
            .get_mut("steps")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        steps.filter_map(Value::as_object_mut).for_each(in_full);
        let mut case: Self = strictly(keys.into())?;
        let steps = case.steps.iter_mut().flatten().map(|step| &mut step.write);
        let writes = case
            .before
            .iter_mut()
            .flatten()
            .chain(steps)
            .chain([&mut case.write]);
        let manifests = writes
            .flat_map(|write| [&mut write.apply, &mut write.create, &mut write.replace])
            .flatten();
        for manifest in manifests
            .chain([&mut case.object])
            .chain(case.cluster.iter_mut().flatten())
        {
            if let Value::String(path) = manifest {
                *manifest = read(path)?;
            }
            ensure!(
                manifest.is_object(),
                "a manifest is a map, or the name of a file"
            );
        }
        let others = case
            .cluster
            .iter_mut()
            .flatten()
            .map(|object| ("an object in cluster", object));
        for (what, object) in others.chain([("object", &mut case.object)]) {
            drop_nulls(object);
            for key in ["apiVersion", "kind", "metadata.name"] {
                let value = key
                    .split('.')
                    .try_fold(&*object, |value, name| value.get(name));
                ensure!(value.is_some_and(Value::is_string), "{what} has no {key}");
            }
        }
        Ok(case)
    }
}

impl Write {
    pub(super) fn action(&self) -> Result<Action<'_>> {
        let given = [
            self.patch.as_ref().map(Action::Patch),
            self.apply.as_ref().map(Action::Apply),
            self.create.as_ref().map(Action::Create),
            self.replace.as_ref().map(Action::Replace),
            self.scale.map(Action::Scale),
            self.unlock.as_ref().map(Action::Unlock),
            self.delete.then_some(Action::Delete),
        ];
        match *given.into_iter().flatten().collect::<Vec<_>>() {
            [only] => Ok(only),
            _ => bail!("takes one of patch, apply, create, replace, scale, unlock and delete"),
        }
    }

    /// An apply of the case's object as it stands.
    pub(super) fn first_by(manager: &str) -> Self {
        Self {
            manager: Some(manager.to_owned()),
            apply: Some(json!({})),
            ..Self::default()
        }
    }
}
