//! Rule 9: the fields held by someone else that a write changes, removes or takes.

use std::collections::BTreeMap;

use super::undeclared::Undeclared;
use crate::fields::diff::How;
use crate::fields::manifest::is_never_held;
use crate::fields::spelling::is_normalised;
use crate::fields::{FieldPath, FieldSet, PathStep, Shape};
use crate::ownership::{
    CorruptAnnotation, Holder, Holders, Manager, OWN_ANNOTATIONS, Origin, Place, Rule,
};
use crate::policy::ConflictPolicy;
use crate::verdict::facts::comparison::{Comparison, Touched};
use crate::verdict::facts::credit::{Credit, writers_entries};
use crate::verdict::facts::effort::STEPS_FOR_A_FIELD;
use crate::verdict::facts::write::Write;
use crate::verdict::facts::{control_plane, owner_references};
use crate::verdict::finding::{Conflict, Fields};

/// The kinds of holder are those of [`Holders::of`]. `known` are the conflicts that rule 8 has let
/// through.
pub(super) fn find<'p>(
    write: &Write<'p, '_>,
    known: Vec<Conflict<'p>>,
) -> Result<Fields<'p>, CorruptAnnotation> {
    let holders = Holders::new(write.policy, write.rules, write.old, &write.old_claims);
    let successor = write.successor();
    let mut finder = Finder {
        write,
        holders: &holders,
        comparison: Comparison::of(write),
        credit: Credit::of(write),
        found: Fields {
            conflicts: known,
            new_claim: successor.cloned(),
            ..Fields::default()
        },
        predecessor: successor.and(write.held()).map(|held| held.holder.manager),
        ignored_entries: ignored_entries(write),
        cleared_for_the_offer: write.cleared_for_the_offer(),
    };
    finder.with_owners_by_rule();
    finder.with_the_claims_holder()?;
    finder.with_managers_without_marks()?;
    finder.with_undeclared_fields()?;
    let mut found = finder.found;
    merge(&mut found.conflicts, write.old.is_secret());
    for paths in [&mut found.ignored, &mut found.free, &mut found.added] {
        paths.sort();
        paths.dedup();
    }
    Ok(found)
}

struct Finder<'p, 'a> {
    write: &'a Write<'p, 'a>,
    holders: &'a Holders<'p, 'a>,
    comparison: Comparison<'p, 'a>,
    credit: Credit<'p, 'a>,
    found: Fields<'p>,
    /// After a hand-over, the old holder's fields count as the writer's.
    predecessor: Option<&'p Manager>,
    ignored_entries: Shape<'a>,
    cleared_for_the_offer: Option<FieldPath>,
}

/// What the writer's entries own, if the source ignores all that is written under their names.
fn ignored_entries<'a>(write: &Write<'_, 'a>) -> Shape<'a> {
    let names = &write.ignored.field_managers;
    if names.is_empty() {
        return Shape::new([]);
    }
    let ignored = writers_entries(write).filter(|entry| {
        names.iter().any(|name| *name == entry.manager) && may_write_as(write, &entry.manager)
    });
    Shape::new(ignored.map(|entry| entry.fields))
}

/// The client picks its field manager name, so one frees a field only for a controller that it can
/// belong to.
fn may_write_as(Write { actor, policy, .. }: &Write<'_, '_>, name: &str) -> bool {
    let is_its_own = actor.manager.is_some_and(|own| own.writes_as(name));
    let is_taken = control_plane::FIELD_MANAGERS.contains(&name)
        || policy.managers.iter().any(|other| other.writes_as(name));
    actor.is_a_controller() && (is_its_own || !is_taken)
}

impl<'p> Finder<'p, '_> {
    fn with_owners_by_rule(&mut self) {
        let holders = self.holders;
        let context = self.write.context;
        let mut taken_by_owner = BTreeMap::new();
        for (pattern, owner) in &holders.owned {
            if !self.is_foreign(owner.manager) || context.is_spent() {
                continue;
            }
            let mut touched = Vec::new();
            for (path, how) in self.comparison.under_a_rule(pattern) {
                if how != How::Reordered {
                    touched.push(Touched::changed(path));
                }
            }
            let taken = taken_by_owner
                .entry(&owner.manager.name)
                .or_insert_with(|| self.comparison.taken_from(owner.manager));
            context.spend(taken.len());
            for path in taken.iter() {
                if pattern.covers(path) && !self.comparison.only_carries(path) {
                    touched.push(Touched::taken(path.clone()));
                }
            }
            for field in touched {
                if !self.has_time_for_a_field() {
                    return;
                }
                self.note(holders.by_rule(&field.path).unwrap_or(owner), field);
            }
        }
    }

    fn with_the_claims_holder(&mut self) -> Result<(), CorruptAnnotation> {
        let write = self.write;
        let holders = self.holders;
        if self.foreign_holder().is_none() {
            return Ok(());
        }
        let Some((claimant, declared)) = holders.claimed()? else {
            return Ok(());
        };
        for field in self.comparison.to_declared(claimant.manager, declared) {
            if !self.has_time_for_a_field() {
                return Ok(());
            }
            self.note(holders.by_rule(&field.path).unwrap_or(claimant), field);
        }
        // Whoever can add an owner can have the object collected, so the holder holds the whole
        // list. Controllers adopt objects all the time, though, so they may unless a rule says no.
        for path in owner_references::added(write) {
            if !self.has_time_for_a_field() {
                return Ok(());
            }
            let may_adopt = write.actor.is_a_controller() && write.resolution(&path).is_none();
            let holder = holders.by_rule(&path).unwrap_or(claimant);
            if let Some(adoption) = self.note(holder, Touched::changed(path))
                && may_adopt
            {
                adoption.resolution = ConflictPolicy::Override;
                self.found.adopts = true;
            }
        }
        Ok(())
    }

    fn with_managers_without_marks(&mut self) -> Result<(), CorruptAnnotation> {
        for (manager, declared) in &self.holders.unmarked {
            if !self.is_foreign(manager) {
                continue;
            }
            for field in self.comparison.to_declared(manager, declared) {
                if !self.has_time_for_a_field() {
                    return Ok(());
                }
                let Some((holder, origin)) = self.holders.of(&field.path)? else {
                    continue;
                };
                // A client-side holder declares replicas for good, so its Defer rule would never
                // apply.
                let gives_way = manager.is_an_autoscaler()
                    && origin != Origin::Rule
                    && self.write.actor.is(holder.manager)
                    && self.write.resolution(&field.path) == Some(ConflictPolicy::Defer);
                if holder.manager == *manager || gives_way {
                    self.note(&Holder::whole(manager), field);
                }
            }
        }
        Ok(())
    }

    /// All other changes to another's object are conflicts under `undeclaredFields`, or else free.
    fn with_undeclared_fields(&mut self) -> Result<(), CorruptAnnotation> {
        let write = self.write;
        let Some(holder) = self.foreign_holder() else {
            return Ok(());
        };
        let remaining = self.remaining_changes();
        if remaining.is_empty() {
            return Ok(());
        }
        let undeclared = Undeclared::of(write, self.holders);
        for (path, how) in remaining {
            if !self.has_time_for_a_field() {
                return Ok(());
            }
            self.note_an_undeclared_field(&holder, path, how, &undeclared)?;
        }
        Ok(())
    }

    fn note_an_undeclared_field(
        &mut self,
        claimant: &Holder<'p>,
        path: FieldPath,
        how: How,
        undeclared: &Undeclared<'_>,
    ) -> Result<(), CorruptAnnotation> {
        let actor = &self.write.actor;
        let is_reordered = how == How::Reordered;
        if !is_reordered && self.credit.is_a_mutators(&path) {
            return Ok(());
        }
        // Who declared what is read only if it can matter.
        let mut origin = None;
        if (undeclared.are_held || actor.manager.is_some())
            && let Some((holder, why)) = self.holders.of(&path)?
        {
            if !is_reordered && actor.is(holder.manager) {
                return Ok(());
            }
            origin = Some(why);
        }
        if actor.is_an_autoscaler() && path.starts_with(&["spec", "replicas"]) {
            return Ok(());
        }
        let top = match how {
            How::Added(depth) => self.name_of_an_addition(&path, depth),
            _ => path.clone(),
        };
        if matches!(how, How::Added(_)) {
            self.found.added.push(top.clone());
        }
        if !undeclared.is_a_conflict(&path, how, origin) {
            self.found.free.push(top);
        } else if let Some(conflict) = self.note(claimant, Touched::changed(path))
            && conflict.resolution == ConflictPolicy::Error
        {
            conflict.path = top;
        }
        Ok(())
    }

    /// A refusal or a record names an added sidecar, not each of its fields. But a first label or
    /// annotation is named by its key, as the next one would be, and so is what a rule names.
    fn name_of_an_addition(&self, path: &FieldPath, depth: usize) -> FieldPath {
        let top = path.first(depth);
        let is_a_key = matches!(
            path.steps(),
            [.., PathStep::Field(map), _] if map == "annotations" || map == "labels"
        );
        if is_a_key || (self.write.resolution(path).is_some() && self.write.has_a_rule_inside(&top))
        {
            return path.clone();
        }
        top
    }

    /// The changes outside metadata that lie in no field that has been dealt with.
    fn remaining_changes(&self) -> Vec<(FieldPath, How)> {
        let mut dealt_with: FieldSet = self.found.conflicting_paths();
        dealt_with.extend(self.found.ignored.iter().chain(&self.found.respelt));
        let changes = self.write.changes.content().iter();
        changes
            .filter(|(path, _)| !dealt_with.covers(path))
            .cloned()
            .collect()
    }

    /// The claim's holder, unless its fields count as the writer's or as nobody's.
    fn foreign_holder(&self) -> Option<Holder<'p>> {
        let holder = &self.write.held()?.holder;
        self.is_foreign(holder.manager).then(|| holder.clone())
    }

    fn is_foreign(&self, manager: &Manager) -> bool {
        !self.write.actor.is(manager)
            && self.predecessor != Some(manager)
            && !self.write.released.contains(&manager)
    }

    fn has_time_for_a_field(&self) -> bool {
        let candidates = self.holders.owned.len()
            + self.holders.unmarked.len() * 10
            + self.write.ignored.paths.len() * 2;
        self.write.context.spend(STEPS_FOR_A_FIELD + candidates);
        !self.write.context.is_spent()
    }

    /// Gives the conflict, if the change is one.
    fn note(&mut self, holder: &Holder<'p>, field: Touched) -> Option<&mut Conflict<'p>> {
        if !self.is_guarded(holder, &field.path) || self.is_a_mutators(&field) {
            return None;
        }
        let Touched { path, taken } = field;
        if self.is_ignored_by(holder, &path) {
            if !path.starts_with(&["metadata"]) {
                self.found.ignored.push(path);
            }
            return None;
        }
        let for_the_whole = self.write.resolution(&path);
        if self.write.is_the_holders_dry_run()
            && for_the_whole != Some(ConflictPolicy::Defer)
            && self.is_within(&path, &self.write.ignored.paths)
        {
            return None;
        }
        if for_the_whole != Some(ConflictPolicy::Override) && self.is_only_respelt(&path) {
            self.found.respelt.push(path);
            return None;
        }
        let (resolution, rule) = self.resolve(&path, for_the_whole);
        let taken = taken || self.is_taken_by_scaling(&path, holder.manager);
        // The API server gives the writer the whole field. The holder is to go on holding a shared
        // one, and the rest of one in which the writer may change a part.
        let is_partly_overridden =
            resolution == ConflictPolicy::Override && for_the_whole != Some(resolution);
        let conflict = Conflict {
            path,
            holder: holder.clone(),
            resolution,
            taken,
            stays_held: taken && (resolution == ConflictPolicy::Share || is_partly_overridden),
            exception: rule.and_then(Rule::exception),
        };
        Some(self.found.conflicts.push_mut(conflict))
    }

    /// What becomes of a change to `path`, and the rule that says so.
    fn resolve(
        &self,
        path: &FieldPath,
        for_the_whole: Option<ConflictPolicy>,
    ) -> (ConflictPolicy, Option<&Rule>) {
        let write = self.write;
        if write.has_a_rule_inside(path) {
            let values = self.comparison.values.at(path);
            if values.differs() {
                let resolution = write.resolution_inside(path, values);
                let mut rules = write.rules_about(path);
                return (resolution, rules.find(|rule| write.is_listed_by(rule)));
            }
        }
        let resolution = for_the_whole.unwrap_or(ConflictPolicy::Error);
        (resolution, write.rule_for(path))
    }

    /// No managedFields entry shows the order of a list's items, whoever changes it.
    fn is_a_mutators(&self, field: &Touched) -> bool {
        !field.taken
            && self.credit.is_a_mutators(&field.path)
            && !self.comparison.only_carries(&field.path)
    }

    /// A controller that reads a custom resource into its own types writes it back in their
    /// spelling.
    fn is_only_respelt(&self, path: &FieldPath) -> bool {
        self.write.actor.is_a_controller()
            && self.write.review.target.is_custom()
            && !path.starts_with(&["metadata"])
            && is_normalised(self.comparison.values.at(path))
    }

    fn is_guarded(&self, holder: &Holder<'p>, path: &FieldPath) -> bool {
        (self.write.review.carries_content() || path.starts_with(&["metadata"]))
            && self.is_foreign(holder.manager)
            && !is_never_held(path.steps())
            && !(self.write.actor.may_break_glass && is_tenures_annotation(path))
            && self.cleared_for_the_offer.as_ref() != Some(path)
    }

    /// A rule's owner holds its field whatever the claim's source ignores.
    fn is_ignored_by(&self, holder: &Holder<'p>, path: &FieldPath) -> bool {
        let write = self.write;
        if write.ignored.is_empty()
            || write.held().is_none_or(|held| held.holder != *holder)
            || self.holders.by_rule(path).is_some()
        {
            return false;
        }
        if !self.is_within(path, &write.ignored.paths) && !self.ignored_entries.touches(path) {
            return false;
        }
        // Teams write a source's ignore rules too.
        let delegated = write.policy.delegated.as_ref();
        delegated.is_none_or(|delegated| self.is_within(path, &delegated.paths))
    }

    fn is_within(&self, path: &FieldPath, patterns: &[FieldPath]) -> bool {
        patterns.iter().any(|pattern| pattern.covers(path))
            || self.comparison.differs_only_within(path, patterns)
    }

    /// The API server moves a parent's replicas to the writer only after admitting the `Scale`.
    fn is_taken_by_scaling(&self, path: &FieldPath, manager: &Manager) -> bool {
        if !self.write.review.is_scale() {
            return false;
        }
        let owned = Shape::new(manager.entries(self.write.old).map(|entry| entry.fields));
        owned.fields().contains(path)
    }
}

fn is_tenures_annotation(path: &FieldPath) -> bool {
    let Some(PathStep::Field(key)) = path.steps().get(2) else {
        return false;
    };
    path.starts_with(&["metadata", "annotations"])
        && OWN_ANNOTATIONS.covers(Place::Annotations, key)
}

/// A field that was found twice stays under the holder that was found first.
fn merge(conflicts: &mut Vec<Conflict<'_>>, is_secret: bool) {
    // They were found in a few sorted runs, which a stable sort merges in linear time.
    conflicts.sort_by(|a, b| a.path.cmp(&b.path));
    conflicts.dedup_by(|later, first| {
        if later.path != first.path {
            return false;
        }
        first.taken |= later.taken;
        first.stays_held |= later.stays_held;
        true
    });
    for conflict in conflicts.iter_mut() {
        if conflict.resolution == ConflictPolicy::Defer {
            conflict.path = conflict.path.restorable();
        } else if is_secret {
            // Even a key inside a Secret's value is part of that value.
            conflict.path = conflict.path.until(|step| *step == PathStep::Embedded);
        }
    }
    conflicts.dedup_by(|a, b| a.path == b.path && a.resolution == b.resolution);
}
