//! The policies in force, with the exceptions that stood in the same files.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Exception, Exceptions, Policy, Tool};
use crate::fields::documents;
use crate::policy::{API_VERSION, PolicyError, Problem};

fn usual_manager(tool: &Tool) -> Value {
    json!({
        "name": tool.name,
        "preset": tool.preset,
        "subjects": tool.placeholder().map(|subject| [subject]),
    })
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
        let mut objects =
            documents::objects(text).map_err(|cause| PolicyError::new(source, cause))?;
        // The role that lets Tenure see a policy's kinds is kept beside that policy.
        objects.retain(|object| object["kind"] != "ClusterRole");
        if objects.is_empty() {
            return Err(PolicyError::new(source, "holds no OwnershipPolicy"));
        }
        let mut extended = self.clone();
        for (index, object) in objects.into_iter().enumerate() {
            let is_an_exception = object
                .get("kind")
                .is_some_and(|kind| kind == "OwnershipException");
            let place = match object.pointer("/metadata/name") {
                Some(name) if is_an_exception => format!("{source}: exception {name}"),
                Some(name) => format!("{source}: policy {name}"),
                None => format!("{source}: document {}", index + 1),
            };
            let added = if is_an_exception {
                extended.add_exception(&object)
            } else {
                extended.add_policy(object)
            };
            added.map_err(|problem| PolicyError::new(place, problem))?;
        }
        *self = extended;
        Ok(())
    }

    fn add_exception(&mut self, document: &Value) -> Result<(), Problem> {
        let exception = Exception::from_document(document)?;
        self.exceptions.add(Arc::new(exception));
        Ok(())
    }

    fn add_policy(&mut self, document: Value) -> Result<(), Problem> {
        let policy = Policy::from_document(document)?;
        if self.iter().any(|known| known.name == policy.name) {
            return Err(Problem::at("metadata.name", "another policy has this name"));
        }
        self.policies.push(Arc::new(policy));
        Ok(())
    }

    /// What `tenure serve` enforces when it is given nothing else.
    pub(crate) fn built_in() -> Result<Self, PolicyError> {
        let managers: Value = Tool::all()
            .iter()
            .filter(|tool| tool.built_in)
            .map(usual_manager)
            .collect();
        let spec = json!({"mode": "Enforce", "managers": managers});
        Self::of_presets("built-in", &spec)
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
        let policy = json!({
            "apiVersion": API_VERSION,
            "kind": "OwnershipPolicy",
            "metadata": {"name": name},
            "spec": spec,
        });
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
            .map(|policy| Arc::as_ptr(policy).addr())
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
