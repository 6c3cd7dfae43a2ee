//! A field rule that has been checked.

use super::Manager;
use crate::fields::{FieldPath, Step};
use crate::policy::{ConflictPolicy, FieldRule, Problem, Scope, Subjects, User};

/// Where a rule comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Author {
    Policy,
    Preset,
    /// With the OwnershipException's name.
    Exception(String),
}

#[derive(Debug)]
pub(crate) struct Rule {
    pub(crate) path: FieldPath,
    /// What a path under `stringData` means on a Secret.
    pub(crate) secret_path: Option<FieldPath>,
    pub(crate) owner: Option<String>,
    pub(crate) writers: Option<Vec<String>>,
    pub(crate) subjects: Option<Subjects>,
    pub(crate) on_conflict: Option<ConflictPolicy>,
    pub(crate) scope: Scope,
    pub(crate) author: Author,
}

impl Rule {
    pub(super) fn new(spec: &FieldRule, author: Author) -> Result<Self, Problem> {
        let path: FieldPath = spec
            .path
            .parse()
            .map_err(|error| Problem::at("path", error))?;
        Problem::unless_filled("writers", spec.writers.as_ref())?;
        Problem::unless_filled("subjects", spec.subjects.as_ref())?;
        if spec.on_conflict.is_none()
            && (spec.owner.is_none() || spec.writers.is_some() || spec.subjects.is_some())
        {
            return Err(Problem::at(
                "onConflict",
                "is missing; only a rule with an owner and no writers can do without",
            ));
        }
        if spec.on_conflict == Some(ConflictPolicy::Defer) && path.steps().contains(&Step::Embedded)
        {
            return Err(Problem::at(
                "onConflict",
                "Defer cannot reach inside a string, since it would rewrite the comments there",
            ));
        }
        Ok(Self {
            author,
            secret_path: path.rerooted("stringData", "data"),
            path,
            owner: spec.owner.clone(),
            writers: spec.writers.clone(),
            subjects: spec
                .subjects
                .as_ref()
                .map(|subjects| Subjects::new("subjects", subjects))
                .transpose()?,
            on_conflict: spec.on_conflict,
            scope: Scope::new(spec.matches.as_ref()).map_err(|problem| problem.within("match"))?,
        })
    }

    /// A policy's rule, which may name only that policy's `managers`.
    pub(super) fn of_policy(spec: &FieldRule, managers: &[Manager]) -> Result<Self, Problem> {
        let known = |field: &str, name: &String| {
            if managers.iter().any(|manager| *manager.name == *name) {
                return Ok(());
            }
            let names: Vec<_> = managers.iter().map(|manager| &*manager.name).collect();
            Err(Problem::at(
                field,
                format!(
                    "unknown manager {name:?}; this policy has [{}]",
                    names.join(", ")
                ),
            ))
        };
        spec.owner
            .iter()
            .try_for_each(|name| known("owner", name))?;
        spec.writers
            .iter()
            .flatten()
            .try_for_each(|name| known("writers", name))?;
        Self::new(spec, Author::Policy)
    }

    pub(crate) fn path_on(&self, is_secret: bool) -> &FieldPath {
        self.secret_path
            .as_ref()
            .filter(|_| is_secret)
            .unwrap_or(&self.path)
    }

    /// Whether its `onConflict` is for `user`, who writes as `manager`.
    pub(crate) fn lists(&self, manager: Option<&Manager>, user: &User<'_>) -> bool {
        (self.writers.is_none() && self.subjects.is_none())
            || manager.is_some_and(|manager| {
                self.writers
                    .iter()
                    .flatten()
                    .any(|name| *name == *manager.name)
            })
            || self
                .subjects
                .as_ref()
                .is_some_and(|subjects| subjects.include(user))
    }

    /// The name of the OwnershipException that it is from.
    pub(crate) fn exception(&self) -> Option<String> {
        if let Author::Exception(name) = &self.author {
            Some(name.clone())
        } else {
            None
        }
    }

    /// Whether `/mutate` may have to act on it.
    pub(crate) fn patches(&self) -> bool {
        matches!(
            self.on_conflict,
            Some(ConflictPolicy::Defer | ConflictPolicy::Share)
        )
    }
}
