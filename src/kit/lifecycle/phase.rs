//! Where an object is in its life, and what that asks of a step.

use serde_json::{Value, json};

use super::{Action, Step};

const INITIALIZERS: &str = "initializers";
const TERMINATORS: &str = "terminators";

/// Two phases last while a marker, the lifecycle's initializer or terminator, is in the status.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase<'a> {
    Initializing(&'a str),
    Processing,
    Terminating(&'a str),
    Finalizing,
}

impl<'a> Phase<'a> {
    pub(super) fn of(
        object: &Value,
        initializer: Option<&'a str>,
        terminator: Option<&'a str>,
    ) -> Self {
        if object.pointer("/metadata/deletionTimestamp").is_some() {
            match terminator {
                Some(marker) if markers(object, TERMINATORS).contains(&marker) => {
                    Self::Terminating(marker)
                }
                _ => Self::Finalizing,
            }
        } else {
            match initializer {
                Some(marker) if markers(object, INITIALIZERS).contains(&marker) => {
                    Self::Initializing(marker)
                }
                _ => Self::Processing,
            }
        }
    }

    pub(super) fn is_deleting(self) -> bool {
        matches!(self, Self::Terminating(_) | Self::Finalizing)
    }

    /// What `step` has to do, if anything, for an object with these finalizers.
    pub(super) fn action_of<K>(self, step: &dyn Step<K>, finalizers: &[String]) -> Option<Action> {
        let takes = |action| step.actions().contains(&action);
        let holds_object = finalizers
            .iter()
            .any(|present| step.finalizers().contains(&present.as_str()));
        match self {
            Self::Initializing(_) if takes(Action::Initialize) => Some(Action::Initialize),
            Self::Initializing(_) | Self::Processing => {
                takes(Action::Process).then_some(Action::Process)
            }
            Self::Terminating(_) if takes(Action::Terminate) => Some(Action::Terminate),
            Self::Terminating(_) | Self::Finalizing => holds_object.then_some(Action::Finalize),
        }
    }

    /// Other controllers' markers stay.
    pub(super) fn without_marker(self, mut object: Value) -> Value {
        let (field, marker) = match self {
            Self::Initializing(marker) => (INITIALIZERS, marker),
            Self::Terminating(marker) => (TERMINATORS, marker),
            Self::Processing | Self::Finalizing => return object,
        };
        let others: Vec<_> = markers(&object, field)
            .into_iter()
            .filter(|name| *name != marker)
            .collect();
        let patch = json!({"status": {field: (!others.is_empty()).then_some(others)}});
        json_patch::merge(&mut object, &patch);
        object
    }
}

/// A status field that holds a list of names, or one.
fn markers<'v>(object: &'v Value, field: &str) -> Vec<&'v str> {
    match object.get("status").and_then(|status| status.get(field)) {
        Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
        Some(Value::String(name)) => vec![name],
        _ => Vec::new(),
    }
}
