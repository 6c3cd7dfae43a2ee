//! A field rule that has been checked.

use super::Manager;
use crate::fields::{FieldPath, PathStep};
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
        let only_names_an_owner =
            spec.owner.is_some() && spec.writers.is_none() && spec.subjects.is_none();
        if spec.on_conflict.is_none() && !only_names_an_owner {
            return Err(Problem::at(
                "onConflict",
                "is missing; only a rule with an owner and no writers can do without",
            ));
        }
        if spec.on_conflict == Some(ConflictPolicy::Defer)
            && path.steps().contains(&PathStep::Embedded)
        {
            return Err(Problem::at(
                "onConflict",
                "Defer cannot reach inside a string, since it would rewrite the comments there",
            ));
        }
        let subjects = match &spec.subjects {
            Some(subjects) => Some(Subjects::new("subjects", subjects)?),
            None => None,
        };
        let scope = Scope::new(spec.matches.as_ref()).map_err(|problem| problem.within("match"))?;
        Ok(Self {
            author,
            secret_path: path.rerooted("stringData", "data"),
            path,
            owner: spec.owner.clone(),
            writers: spec.writers.clone(),
            subjects,
            on_conflict: spec.on_conflict,
            scope,
        })
    }

    /// A policy's rule, which may name only that policy's `managers`.
    pub(super) fn of_policy(spec: &FieldRule, managers: &[Manager]) -> Result<Self, Problem> {
        if let Some(owner) = &spec.owner {
            check_is_a_manager("owner", owner, managers)?;
        }
        for writer in spec.writers.iter().flatten() {
            check_is_a_manager("writers", writer, managers)?;
        }
        Self::new(spec, Author::Policy)
    }

    pub(crate) fn path_on(&self, is_secret: bool) -> &FieldPath {
        match &self.secret_path {
            Some(secret_path) if is_secret => secret_path,
            _ => &self.path,
        }
    }

    /// Whether its `onConflict` is for `user`, who writes as `manager`.
    pub(crate) fn lists(&self, manager: Option<&Manager>, user: &User<'_>) -> bool {
        if self.writers.is_none() && self.subjects.is_none() {
            return true;
        }
        if let Some(manager) = manager
            && let Some(writers) = &self.writers
            && writers.iter().any(|name| *name == *manager.name)
        {
            return true;
        }
        self.subjects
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

fn check_is_a_manager(field: &str, name: &str, managers: &[Manager]) -> Result<(), Problem> {
    if managers.iter().any(|manager| *manager.name == *name) {
        return Ok(());
    }
    let names: Vec<_> = managers.iter().map(|manager| &*manager.name).collect();
    let names = names.join(", ");
    Err(Problem::at(
        field,
        format!("unknown manager {name:?}; this policy has [{names}]"),
    ))
}
