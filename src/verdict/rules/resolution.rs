//! Which field rule settles a conflict.

use crate::fields::{FieldPath, Step, inside};
use crate::json::Pair;
use crate::ownership::{Author, Rule};
use crate::policy::ConflictPolicy;
use crate::verdict::facts::write::Write;

impl<'a> Write<'_, 'a> {
    fn path_of<'r>(&self, rule: &'r Rule) -> &'r FieldPath {
        rule.path_on(self.old.is_secret())
    }

    /// The rules that cover the field, or a part of it. An owner reference can get an object deleted, so no
    /// exception reaches one.
    pub(crate) fn rules_about(&self, field: &FieldPath) -> impl Iterator<Item = &'a Rule> {
        let is_open_to_teams = !field.starts_with(&["metadata", "ownerReferences"]);
        self.context.spend(self.rules.len() * 2);
        let rules = if self.context.is_spent() {
            &[]
        } else {
            self.rules
        };
        let rules = rules
            .iter()
            .copied()
            .filter(move |rule| self.path_of(rule).beneath(field).is_some());
        rules.filter(move |rule| is_open_to_teams || !matches!(rule.author, Author::Exception(_)))
    }

    pub(crate) fn is_listed_by(&self, rule: &Rule) -> bool {
        let comparisons = rule
            .subjects
            .as_ref()
            .map_or(0, |subjects| subjects.comparisons_for(&self.review.user));
        self.context
            .spend(comparisons + rule.writers.as_ref().map_or(0, Vec::len));
        rule.on_conflict.is_some()
            && !self.context.is_spent()
            && rule.lists(self.actor.manager, &self.review.user)
    }

    /// The first rule that covers the field, has an `onConflict` and lists the writer.
    pub(crate) fn rule_for(&self, field: &FieldPath) -> Option<&'a Rule> {
        self.rules_about(field)
            .find(|rule| self.path_of(rule).covers(field) && self.is_listed_by(rule))
    }

    pub(crate) fn resolution(&self, field: &FieldPath) -> Option<ConflictPolicy> {
        if self.actor.restores_backups() {
            Some(ConflictPolicy::Override)
        } else {
            self.rule_for(field)?.on_conflict
        }
    }

    pub(crate) fn has_a_rule_inside(&self, field: &FieldPath) -> bool {
        self.rules_about(field)
            .any(|rule| !self.path_of(rule).covers(field))
    }

    /// Counts the work of following each of `patterns` through `values`.
    pub(crate) fn spend_on_a_walk<'s>(
        &self,
        values: Pair<'_>,
        patterns: impl Iterator<Item = &'s [Step]>,
    ) {
        let bytes = values.old.raw().len() + values.new.raw().len();
        let mut parses_a_document = false;
        for pattern in patterns {
            self.context.spend(bytes / 2);
            parses_a_document |= pattern.contains(&Step::Embedded);
        }
        if parses_a_document {
            self.context.spend(bytes * 12);
        }
    }

    /// For a field with rules for its parts: the strictest resolution of anything that differs inside.
    pub(crate) fn resolution_inside(&self, field: &FieldPath, values: Pair<'_>) -> ConflictPolicy {
        let patterns = self.rules_about(field).filter_map(|rule| {
            let rest = self.path_of(rule).beneath(field)?;
            let is_own_part = !rest.is_empty()
                && self
                    .actor
                    .manager
                    .is_some_and(|writer| rule.owner.as_deref() == Some(&writer.name));
            let listed = rule.on_conflict.filter(|_| self.is_listed_by(rule));
            Some((
                rest,
                if is_own_part {
                    ConflictPolicy::Override
                } else {
                    listed?
                }
                .strictness(),
            ))
        });
        let patterns: Vec<_> = patterns.collect();
        self.spend_on_a_walk(values, patterns.iter().map(|(steps, _)| *steps));
        if self.context.is_spent() {
            return ConflictPolicy::Error;
        }
        match inside::greatest(
            values,
            &patterns,
            ConflictPolicy::Error.strictness(),
            self.old.strings(),
        ) {
            Some(strictness) if !self.actor.restores_backups() => ConflictPolicy::MILDEST_FIRST
                .get(strictness)
                .copied()
                .unwrap_or(ConflictPolicy::Error),
            // Only comments or spelling differ.
            _ => ConflictPolicy::Override,
        }
    }
}
