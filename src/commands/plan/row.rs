//! What a plan says about one object.

use std::fmt::Display;

use serde::Serialize;

use super::PlannedAction;
use super::changes::FieldChanges;
use crate::ownership::config_sync::ObjectId;
use crate::policy::{ConflictPolicy, Mode};
use crate::simulator::Judgement;
use crate::verdict::{Reason, Verdict};

#[derive(Serialize)]
pub(crate) struct ContestedField {
    pub(crate) path: String,
    pub(crate) holder: String,
    pub(crate) policy: String,
    /// Only under `Enforce` is it acted on.
    pub(crate) mode: Mode,
}

#[derive(Default, Serialize)]
pub(crate) struct Row {
    pub(crate) group: String,
    pub(crate) kind: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) operation: String,
    pub(crate) holder: Option<String>,
    pub(crate) notes: Vec<String>,
    pub(crate) refused: Vec<ContestedField>,
    pub(crate) deferred: Vec<ContestedField>,
    pub(crate) immutable: Vec<String>,
    /// For an update.
    pub(crate) fields: Option<FieldChanges>,
    /// For a deletion that counts against a policy's limit, as how many objects.
    #[serde(skip)]
    pub(crate) counted: Option<usize>,
}

impl Row {
    /// The operation where the live object could not be read, or a policy could not decide.
    pub(crate) const UNKNOWN: &str = "unknown";

    pub(super) fn new(id: ObjectId, operation: impl Display) -> Self {
        Self {
            group: id.group,
            kind: id.kind,
            namespace: id.namespace,
            name: id.name,
            operation: operation.to_string(),
            ..Self::default()
        }
    }

    pub(super) fn ends_as(&mut self, operation: impl Display, note: impl Into<String>) {
        self.operation = operation.to_string();
        self.notes.push(note.into());
    }

    /// The operation, in which an update that changes nothing has a word of its own.
    pub(super) fn outcome(&self) -> &str {
        let is_unchanged = self.operation == PlannedAction::Update.to_string()
            && self.fields.as_ref().is_some_and(FieldChanges::is_empty)
            && self.notes.is_empty()
            && self.deferred.is_empty()
            && !self.is_refused();
        if is_unchanged {
            "unchanged"
        } else {
            &self.operation
        }
    }

    pub(crate) fn is_refused(&self) -> bool {
        matches!(&*self.operation, "management-conflict" | "error")
            || !self.refused.is_empty()
            || !self.immutable.is_empty()
    }

    pub(super) fn add(&mut self, finding: &Judgement<'_>) {
        let Judgement {
            policy,
            mode,
            verdict,
            reason,
            ..
        } = *finding;
        let summary = format!("policy {}: {}", policy.name, finding.summary);
        if finding.is_undecided {
            self.ends_as(Self::UNKNOWN, summary);
            return;
        }
        if reason == Reason::Unlocked {
            self.notes.push(format!(
                "passes policy {} only while it is unlocked",
                policy.name
            ));
            return;
        }
        if verdict == Verdict::Allow {
            return;
        }
        if mode < policy.mode {
            self.notes.push(format!(
                "passes as an unknown controller, under {mode}; {summary}"
            ));
            return;
        }
        if finding.conflicts.is_empty() {
            self.ends_as(
                PlannedAction::ManagementConflict,
                format!("{summary} [{reason}]"),
            );
        }
        for conflict in &finding.conflicts {
            let field = ContestedField {
                path: conflict.path.to_string(),
                holder: conflict.holder.to_string(),
                policy: policy.name.clone(),
                mode,
            };
            match conflict.resolution {
                ConflictPolicy::Error => self.refused.push(field),
                ConflictPolicy::Defer => self.deferred.push(field),
                ConflictPolicy::Override | ConflictPolicy::Share => {}
            }
        }
    }
}
