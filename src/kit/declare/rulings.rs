//! Settling the conflicts that the API server reports, each by its field's policy.

use std::collections::BTreeSet;

use serde_json::Value;

use super::owners::Owners;
use super::{ApplyError, Declaration};
use crate::fields::{ConflictPolicy, FieldPath, PathStep};

/// What becomes of each field that another manager holds.
#[derive(Default)]
pub(super) struct Rulings {
    pub(super) forced: Vec<FieldPath>,
    pub(super) deferred: Vec<FieldPath>,
    pub(super) refused: BTreeSet<FieldPath>,
    /// The declared fields, without those that are deferred or refused.
    pub(super) fields_to_send: Value,
}

impl Rulings {
    pub(super) fn on(
        rivals: Owners,
        declaration: &Declaration,
        declared: &Value,
        live: &Value,
    ) -> Result<Self, ApplyError> {
        let mut rulings = Self {
            fields_to_send: declared.clone(),
            ..Self::default()
        };
        for (path, managers) in rivals {
            let Some(policy) = declaration.governing(&path) else {
                return Err(ApplyError::NoPolicy(path));
            };
            let is_ours = managers.iter().all(|manager| declaration.is_ours(manager));
            if is_ours
                || policy == ConflictPolicy::Override
                || (policy == ConflictPolicy::Error && path.find(live) == path.find(declared))
            {
                rulings.forced.push(path);
                continue;
            }
            path.remove_from(&mut rulings.fields_to_send);
            if policy == ConflictPolicy::Error {
                rulings.refused.insert(path);
            } else {
                rulings.deferred.push(path);
            }
        }
        Ok(rulings)
    }

    /// Whether each of the `contested` fields has a ruling.
    pub(super) fn settle(&self, contested: &BTreeSet<&str>) -> bool {
        let paths = self
            .forced
            .iter()
            .chain(&self.deferred)
            .chain(&self.refused);
        let ruled_on: BTreeSet<_> = paths.map(as_the_server_prints).collect();
        contested.iter().all(|field| ruled_on.contains(*field))
    }
}

pub(super) fn contested_fields(error: &kube::Error) -> BTreeSet<&str> {
    let kube::Error::Api(status) = error else {
        return BTreeSet::new();
    };
    let causes = status.details.iter().flat_map(|details| &details.causes);
    causes
        .filter(|cause| cause.reason == "FieldManagerConflict")
        .map(|cause| cause.field.as_str())
        .collect()
}

/// A path as the API server prints it, where a key's dots look like any others.
pub(super) fn as_the_server_prints(path: &FieldPath) -> String {
    path.steps()
        .iter()
        .map(|step| match step {
            PathStep::Field(name) => format!(".{name}"),
            _ => step.to_string(),
        })
        .collect()
}
