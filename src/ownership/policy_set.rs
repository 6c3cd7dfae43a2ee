//! The policies in force, with the exceptions that stood in the same files.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Exception, Exceptions, Policy, Tool};
use crate::fields::documents;
use crate::policy::PolicyError;

fn usual_manager(tool: &Tool) -> Value {
    json!({"name": tool.name, "preset": tool.preset, "subjects": tool.placeholder().map(|subject| [subject])})
}

/// Valid policies with distinct names.
#[derive(Clone, Debug, Default)]
pub(crate) struct PolicySet {
    policies: Vec<Arc<Policy>>,
    /// Those that stood in the same files.
    pub(crate) exceptions: Exceptions,
}

impl PolicySet {
    /// Adds the policies in `text`: YAML or JSON, with any number of documents or a `List`.
    /// `source` names the text in errors, after which the set is unchanged.
    pub(crate) fn read(&mut self, source: &str, text: &str) -> Result<(), PolicyError> {
        let objects = documents::objects(text).map_err(|cause| PolicyError::new(source, cause))?;
        if objects.is_empty() {
            return Err(PolicyError::new(source, "holds no OwnershipPolicy"));
        }
        let Self {
            policies: mut all,
            mut exceptions,
        } = self.clone();
        for (index, object) in objects.into_iter().enumerate() {
            let is_an_exception = object
                .get("kind")
                .is_some_and(|kind| kind == "OwnershipException");
            let place = match object.pointer("/metadata/name") {
                Some(name) if is_an_exception => format!("{source}: exception {name}"),
                Some(name) => format!("{source}: policy {name}"),
                None => format!("{source}: document {}", index + 1),
            };
            if is_an_exception {
                exceptions.add(
                    Exception::from_document(&object)
                        .map_err(|problem| PolicyError::new(&place, problem))?
                        .into(),
                );
                continue;
            }
            let checked = Policy::from_document(object);
            let checked = checked.map_err(|problem| PolicyError::new(&place, problem))?;
            if all.iter().any(|known| known.name == checked.name) {
                return Err(PolicyError::new(
                    place,
                    "metadata.name: another policy has this name",
                ));
            }
            all.push(Arc::new(checked));
        }
        *self = Self {
            policies: all,
            exceptions,
        };
        Ok(())
    }

    /// What `tenure serve` enforces when it is given nothing else.
    pub(crate) fn built_in() -> Result<Self, PolicyError> {
        let managers = Tool::all()
            .iter()
            .filter(|tool| tool.built_in)
            .map(usual_manager);
        Self::of_presets(
            "built-in",
            &json!({"mode": "Enforce", "managers": managers.collect::<Value>()}),
        )
    }

    /// Every preset, for reading a cluster that has no policy yet.
    pub(crate) fn every_preset() -> Result<Self, PolicyError> {
        let managers: Value = Tool::all().iter().map(usual_manager).collect();
        Self::of_presets(
            "presets",
            &json!({"match": {"resources": ["*", "secrets"]}, "managers": managers}),
        )
    }

    fn of_presets(name: &str, spec: &Value) -> Result<Self, PolicyError> {
        let policy = json!({"apiVersion": crate::policy::API_VERSION, "kind": "OwnershipPolicy", "metadata": {"name": name}, "spec": spec});
        let mut set = Self::default();
        set.read(name, &policy.to_string())?;
        Ok(set)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Policy> + Clone {
        self.policies.iter().map(Arc::as_ref)
    }

    pub(crate) fn shared(&self) -> &[Arc<Policy>] {
        &self.policies
    }

    /// Equal for two sets that are both alive only if they hold the very same policies.
    pub(crate) fn versions(&self) -> Vec<usize> {
        self.policies
            .iter()
            .map(|checked| Arc::as_ptr(checked).addr())
            .collect()
    }

    pub(crate) fn len(&self) -> usize {
        self.policies.len()
    }

    pub(crate) fn of(policies: impl IntoIterator<Item = Arc<Policy>>) -> Self {
        Self {
            policies: policies.into_iter().collect(),
            exceptions: Exceptions::default(),
        }
    }
}
