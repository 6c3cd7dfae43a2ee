//! What is said about one field.

use std::collections::BTreeSet;

use serde::Serialize;

use super::answers::WriteOutcome;
use super::why::Why;
use crate::ownership::Origin;
use crate::policy::ConflictPolicy;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Held {
    pub(crate) path: String,
    pub(crate) holder: Option<String>,
    pub(crate) source: Option<Origin>,
    pub(crate) why: Why,
    /// For a person who is no manager.
    pub(crate) on_conflict: Option<ConflictPolicy>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) rules_inside: Vec<String>,
    /// For the user who was asked about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) change: Option<WriteOutcome>,
    pub(crate) field_managers: BTreeSet<String>,
}

impl Held {
    /// Why it is held, or why it is free.
    pub(crate) fn grounds(&self) -> &'static str {
        match (self.why, self.source) {
            (Why::Declared, Some(Origin::DeclaredFields)) => "declared-fields",
            (Why::Declared, Some(Origin::LastApplied)) => "last-applied",
            (Why::Declared, _) => "declared",
            (Why::Undeclared, _) => "undeclared",
            (Why::Rule, _) => "policy rule",
            (Why::Autoscaler, _) => "autoscaler",
            (Why::Mark, _) if self.path.starts_with("metadata.labels") => "tracking label",
            (Why::Mark, _) => "tracking annotation",
            (Why::ToolState, _) => "the tool's own state",
            (Why::NotDeclared, _) => "not declared",
            (Why::IgnoredBySource, _) => "its source ignores it",
            (Why::LetGo, _) => "its holder let go",
            (Why::SourceGone, _) => "its source is gone",
            (Why::EmptyMap, _) => "declared empty",
            (Why::Untracked, _) => "untracked",
            (Why::NeverHeld, _) => "never held",
        }
    }

    /// What the policy's rules add to that. Each part starts with a semicolon.
    pub(crate) fn rules(&self) -> String {
        let by_rule = match self.on_conflict {
            Some(ConflictPolicy::Override) => "; a rule lets anyone change it",
            Some(ConflictPolicy::Share) => "; a rule shares it with anyone",
            Some(ConflictPolicy::Defer) => "; a rule defers changes",
            _ => "",
        };
        let mut text = by_rule.to_owned();
        for path in &self.rules_inside {
            text.push_str("; see the rule for ");
            text.push_str(path);
        }
        text
    }

    pub(crate) fn comment(&self) -> String {
        let why = self.grounds();
        let writers: Vec<_> = self.field_managers.iter().map(String::as_str).collect();
        let comment = match &self.holder {
            Some(holder) => format!("held by {holder} ({why})"),
            None if !writers.is_empty()
                && matches!(self.why, Why::NotDeclared | Why::NeverHeld) =>
            {
                format!("{} (not binding)", writers.join(", "))
            }
            None => format!("free ({why})"),
        };
        comment + &self.rules()
    }
}
