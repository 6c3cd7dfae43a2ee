//! Which field rule covers a field.

use super::write::Write;
use crate::fields::{FieldPath, PathStep, inside};
use crate::json::Pair;
use crate::ownership::{Author, Rule};
use crate::policy::ConflictPolicy;

impl<'a> Write<'_, 'a> {
    fn path_of<'r>(&self, rule: &'r Rule) -> &'r FieldPath {
        rule.path_on(self.old.is_secret())
    }

    /// The rules that cover the field, or a part of it.
    pub(crate) fn rules_about(&self, field: &FieldPath) -> impl Iterator<Item = &'a Rule> {
        // An owner reference can get an object deleted, so no exception reaches one.
        let is_open_to_teams = !field.starts_with(&["metadata", "ownerReferences"]);
        self.context.spend(self.rules.len() * 2);
        let rules = if self.context.is_spent() {
            &[]
        } else {
            self.rules
        };
        rules.iter().copied().filter(move |rule| {
            self.path_of(rule).beneath(field).is_some()
                && (is_open_to_teams || !matches!(rule.author, Author::Exception(_)))
        })
    }

    pub(crate) fn is_listed_by(&self, rule: &Rule) -> bool {
        let user = &self.review.user;
        if let Some(subjects) = &rule.subjects {
            self.context.spend(subjects.comparisons_for(user));
        }
        if let Some(writers) = &rule.writers {
            self.context.spend(writers.len());
        }
        rule.on_conflict.is_some()
            && !self.context.is_spent()
            && rule.lists(self.actor.manager, user)
    }

    /// The first rule that covers the field, has an `onConflict` and lists the writer.
    pub(crate) fn rule_for(&self, field: &FieldPath) -> Option<&'a Rule> {
        self.rules_about(field)
            .find(|rule| self.path_of(rule).covers(field) && self.is_listed_by(rule))
    }

    /// The first rule that shares the field or a part of it, with whomever.
    pub(crate) fn rule_that_shares(&self, field: &FieldPath) -> Option<&'a Rule> {
        self.rules_about(field)
            .find(|rule| rule.on_conflict == Some(ConflictPolicy::Share))
    }

    pub(crate) fn resolution(&self, field: &FieldPath) -> Option<ConflictPolicy> {
        if self.actor.restores_backups() {
            return Some(ConflictPolicy::Override);
        }
        self.rule_for(field)?.on_conflict
    }

    pub(crate) fn has_a_rule_inside(&self, field: &FieldPath) -> bool {
        self.rules_about(field)
            .any(|rule| !self.path_of(rule).covers(field))
    }

    /// Counts the work of following each of `patterns` through `values`.
    pub(crate) fn spend_on_a_walk<'s>(
        &self,
        values: Pair<'_>,
        patterns: impl Iterator<Item = &'s [PathStep]>,
    ) {
        let bytes = values.old.raw().len() + values.new.raw().len();
        let mut parses_a_document = false;
        for pattern in patterns {
            self.context.spend(bytes / 2);
            parses_a_document |= pattern.contains(&PathStep::Embedded);
        }
        if parses_a_document {
            self.context.spend(bytes * 12);
        }
    }

    /// For a field with rules for its parts: the strictest resolution of all that differs inside.
    pub(crate) fn resolution_inside(&self, field: &FieldPath, values: Pair<'_>) -> ConflictPolicy {
        let mut patterns = Vec::new();
        for rule in self.rules_about(field) {
            if let Some(rest) = self.path_of(rule).beneath(field)
                && let Some(resolution) = self.resolution_of_a_part(rule, rest)
            {
                patterns.push((rest, resolution.strictness()));
            }
        }
        self.spend_on_a_walk(values, patterns.iter().map(|(steps, _)| *steps));
        if self.context.is_spent() {
            return ConflictPolicy::Error;
        }
        if self.actor.restores_backups() {
            return ConflictPolicy::Override;
        }
        let without_a_rule = ConflictPolicy::Error.strictness();
        let Some(strictness) =
            inside::greatest(values, &patterns, without_a_rule, self.old.strings())
        else {
            // Only comments or spelling differ.
            return ConflictPolicy::Override;
        };
        let resolution = ConflictPolicy::MILDEST_FIRST.get(strictness);
        resolution.copied().unwrap_or(ConflictPolicy::Error)
    }

    /// What `rule` lets the writer do to the part of a field at `rest`.
    fn resolution_of_a_part(&self, rule: &Rule, rest: &[PathStep]) -> Option<ConflictPolicy> {
        let is_the_owner = self
            .actor
            .manager
            .is_some_and(|writer| rule.owner.as_deref() == Some(&writer.name));
        if is_the_owner && !rest.is_empty() {
            Some(ConflictPolicy::Override)
        } else if self.is_listed_by(rule) {
            rule.on_conflict
        } else {
            None
        }
    }
}
