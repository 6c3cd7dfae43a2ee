//! Which field rule settles a conflict.

use super::write::Write;
use crate::fields::json::Pair;
use crate::fields::{FieldPath, inside};
use crate::ownership::{Author, Rule};
use crate::policy::ConflictPolicy;

impl<'a> Write<'_, 'a> {
    fn path_of<'r>(&self, rule: &'r Rule) -> &'r FieldPath {
        rule.path_on(self.old.is_secret())
    }

    /// The rules that cover the field, or a part of it. An owner reference can get an object deleted, so no
    /// exception reaches one.
    pub(super) fn rules_about(&self, field: &FieldPath) -> impl Iterator<Item = &'a Rule> {
        let is_open_to_teams = !field.starts_with(&["metadata", "ownerReferences"]);
        let rules = self.rules.iter().copied().filter(move |rule| self.path_of(rule).beneath(field).is_some());
        rules.filter(move |rule| is_open_to_teams || !matches!(rule.author, Author::Exception(_)))
    }

    pub(super) fn is_listed_by(&self, rule: &Rule) -> bool {
        rule.on_conflict.is_some() && rule.lists(self.actor.manager, &self.review.user)
    }

    /// The first rule that covers the field, has an `onConflict` and lists the writer.
    pub(super) fn rule_for(&self, field: &FieldPath) -> Option<&'a Rule> {
        self.rules_about(field).find(|rule| self.path_of(rule).covers(field) && self.is_listed_by(rule))
    }

    pub(super) fn resolution(&self, field: &FieldPath) -> Option<ConflictPolicy> {
        if self.actor.restores_backups() { Some(ConflictPolicy::Override) } else { self.rule_for(field)?.on_conflict }
    }

    pub(super) fn has_a_rule_inside(&self, field: &FieldPath) -> bool {
        self.rules_about(field).any(|rule| !self.path_of(rule).covers(field))
    }

    /// For a field with rules for its parts: the strictest resolution of anything that differs inside.
    pub(super) fn resolution_inside(&self, field: &FieldPath, values: Pair<'_>) -> ConflictPolicy {
        let patterns = self.rules_about(field).filter_map(|rule| {
            let rest = self.path_of(rule).beneath(field)?;
            let is_own_part = !rest.is_empty()
                && self.actor.manager.is_some_and(|writer| rule.owner.as_deref() == Some(&writer.name));
            let listed = rule.on_conflict.filter(|_| self.is_listed_by(rule));
            Some((rest, if is_own_part { ConflictPolicy::Override } else { listed? }.strictness()))
        });
        let patterns: Vec<_> = patterns.collect();
        match inside::greatest(values, &patterns, ConflictPolicy::Error.strictness(), self.old.strings()) {
            Some(strictness) if !self.actor.restores_backups() => {
                ConflictPolicy::MILDEST_FIRST.get(strictness).copied().unwrap_or(ConflictPolicy::Error)
            }
            // Only comments or spelling differ.
            _ => ConflictPolicy::Override,
        }
    }
}
