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
struct SuiteDocument {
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
    pub(super) before: Option<Vec<CaseWrite>>,
    /// All the other objects that there are, such as sources. Without it, nothing is known about
    /// any.
    pub(super) cluster: Option<Vec<Value>>,
    /// Writes that are judged, in order, before `write`.
    pub(super) steps: Option<Vec<CaseStep>>,
    pub(super) namespace_labels: Option<Labels>,
    pub(super) time: Option<Timestamp>,
    pub(super) write: CaseWrite,
    pub(super) expect: Expectation,
}

// Here and below, `expecting` has errors use the word that stands in the user's file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct Step")]
pub(super) struct CaseStep {
    pub(super) write: CaseWrite,
    pub(super) expect: Expectation,
}

#[derive(Default, Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "struct Write"
)]
pub(super) struct CaseWrite {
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
    /// Approves the case's last refusal.
    #[serde(default)]
    approve: bool,
    #[serde(default)]
    delete: bool,
}

#[derive(Clone, Copy)]
pub(super) enum WriteAction<'a> {
    Patch(&'a Value),
    Apply(&'a Value),
    Create(&'a Value),
    Replace(&'a Value),
    Scale(u32),
    Unlock(&'a Map<String, Value>),
    Approve,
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
    /// The mode that the writer is under. `Deny` and `Defer` expect `Enforce`, unless this or
    /// `refused` says otherwise.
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
        let SuiteDocument {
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
        let mut parsed = Vec::new();
        for (position, own_keys) in cases.into_iter().enumerate() {
            let name = match own_keys.get("name") {
                Some(name) => name.to_string(),
                None => (position + 1).to_string(),
            };
            let mut keys = defaults.clone();
            keys.extend(own_keys);
            parsed.push(Case::new(keys, &read).with_context(|| format!("case {name}"))?);
        }
        Ok(Self {
            policies,
            cases: parsed,
        })
    }
}

impl Case {
    fn new(mut keys: Map<String, Value>, read: impl Fn(&str) -> Result<Value>) -> Result<Self> {
        expand_expectation(&mut keys);
        if let Some(Value::Array(steps)) = keys.get_mut("steps") {
            for step in steps.iter_mut().filter_map(Value::as_object_mut) {
                expand_expectation(step);
            }
        }
        let mut case: Self = strictly(keys.into())?;
        for manifest in case.manifests_mut() {
            if let Value::String(path) = manifest {
                *manifest = read(path)?;
            }
            ensure!(
                manifest.is_object(),
                "a manifest is a map, or the name of a file"
            );
        }
        for object in case.cluster.iter_mut().flatten() {
            drop_nulls(object);
            ensure_identity(object, "an object in cluster")?;
        }
        drop_nulls(&mut case.object);
        ensure_identity(&case.object, "object")?;
        Ok(case)
    }

    /// Every place where the name of a file may stand for a manifest.
    fn manifests_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let before = self.before.iter_mut().flatten();
        let steps = self.steps.iter_mut().flatten().map(|step| &mut step.write);
        let writes = before.chain(steps).chain([&mut self.write]);
        let written = writes
            .flat_map(|write| [&mut write.apply, &mut write.create, &mut write.replace])
            .flatten();
        written
            .chain([&mut self.object])
            .chain(self.cluster.iter_mut().flatten())
    }
}

/// `expect: Deny` is short for `expect: {verdict: Deny}`.
fn expand_expectation(keys: &mut Map<String, Value>) {
    if let Some(expect) = keys.get_mut("expect")
        && expect.is_string()
    {
        *expect = json!({"verdict": expect});
    }
}

fn ensure_identity(object: &Value, what: &str) -> Result<()> {
    for key in ["apiVersion", "kind", "metadata.name"] {
        let value = key
            .split('.')
            .try_fold(object, |value, name| value.get(name));
        ensure!(value.is_some_and(Value::is_string), "{what} has no {key}");
    }
    Ok(())
}

impl CaseWrite {
    pub(super) fn action(&self) -> Result<WriteAction<'_>> {
        let given = [
            self.patch.as_ref().map(WriteAction::Patch),
            self.apply.as_ref().map(WriteAction::Apply),
            self.create.as_ref().map(WriteAction::Create),
            self.replace.as_ref().map(WriteAction::Replace),
            self.scale.map(WriteAction::Scale),
            self.unlock.as_ref().map(WriteAction::Unlock),
            self.approve.then_some(WriteAction::Approve),
            self.delete.then_some(WriteAction::Delete),
        ];
        let actions: Vec<_> = given.into_iter().flatten().collect();
        match actions.as_slice() {
            [only] => Ok(*only),
            _ => bail!(
                "takes one of patch, apply, create, replace, scale, unlock, approve and delete"
            ),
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
