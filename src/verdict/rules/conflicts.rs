//! Rule 9: the fields held by someone else that a write changes, removes or takes.

use std::collections::{BTreeMap, BTreeSet};

use super::owner_references;
use crate::fields::diff::How;
use crate::fields::manifest::is_never_held;
use crate::fields::spelling::is_normalised;
use crate::fields::{FieldPath, FieldSet, Shape, Step};
use crate::json::Json;
use crate::ownership::{
    Entry, Holder, Holders, Manager, OWN_ANNOTATIONS, Origin, Place, Rule, Unreadable,
};
use crate::policy::{ConflictPolicy, UndeclaredFields};
use crate::verdict::facts::changes::{Change, Changes};
use crate::verdict::facts::control_plane;
use crate::verdict::facts::credit::{Credit, writers_entries};
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{Conflict, Fields};

/// What one changed field takes, apart from the rules that are tried on it.
const STEPS_FOR_A_FIELD: usize = 150;

/// The kinds of holder are those of [`Holders::of`]. `known` are the conflicts that rule 8 has let through.
pub(crate) fn find<'p>(
    write: &Write<'p, '_>,
    known: Vec<Conflict<'p>>,
) -> Result<Fields<'p>, Unreadable> {
    let holders = Holders::new(write.policy, write.rules, write.old, &write.old_claims);
    let mut finder = Finder {
        write,
        holders: &holders,
        changes: Changes::of(write),
        credit: Credit::of(write),
        found: Fields {
            conflicts: known,
            new_claim: write.successor().cloned(),
            ..Fields::default()
        },
        normalised: FieldSet::default(),
        predecessor: write
            .successor()
            .and(write.held())
            .map(|held| held.holder.manager),
        ignored_entries: ignored_entries(write),
    };
    finder.with_owners_by_rule();
    finder.with_the_claims_holder()?;
    finder.with_managers_without_marks()?;
    finder.with_undeclared_fields()?;
    let mut found = finder.found;
    merge(&mut found.conflicts, write.old.is_secret());
    for paths in [&mut found.ignored, &mut found.free] {
        paths.sort();
        paths.dedup();
    }
    Ok(found)
}

struct Finder<'p, 'a> {
    write: &'a Write<'p, 'a>,
    holders: &'a Holders<'p, 'a>,
    changes: Changes<'p, 'a>,
    credit: Credit<'p, 'a>,
    found: Fields<'p>,
    normalised: FieldSet,
    /// After a hand-over, the old holder's fields count as the writer's.
    predecessor: Option<&'p Manager>,
    ignored_entries: Shape<'a>,
}

/// What the writer's entries own, if the source ignores all that is written under their names.
fn ignored_entries<'a>(write: &Write<'_, 'a>) -> Shape<'a> {
    let names = &write.ignored.field_managers;
    if names.is_empty() {
        return Shape::new([]);
    }
    let is_ignored = |entry: &&Entry<'_>| {
        names.iter().any(|name| *name == entry.manager) && may_write_as(write, &entry.manager)
    };
    Shape::new(
        writers_entries(write)
            .filter(is_ignored)
            .map(|entry| entry.fields),
    )
}

/// The client picks its field manager name, so one frees a field only for a controller that it can belong to.
fn may_write_as(Write { actor, policy, .. }: &Write<'_, '_>, name: &str) -> bool {
    let is_anothers = control_plane::FIELD_MANAGERS.contains(&name)
        || policy.managers.iter().any(|one| one.writes_as(name));
    actor.is_a_controller()
        && (!is_anothers || actor.manager.is_some_and(|own| own.writes_as(name)))
}

impl<'p, 'a> Finder<'p, 'a> {
    fn with_owners_by_rule(&mut self) {
        let holders = self.holders;
        let mut taken_by_owner = BTreeMap::new();
        for (pattern, owner) in &holders.owned {
            if !self.is_foreign(owner.manager) || self.write.context.is_spent() {
                continue;
            }
            let touched = self
                .changes
                .under_a_rule(pattern)
                .into_iter()
                .filter(|(_, how)| *how != How::Reordered);
            let mut changes: Vec<_> = touched.map(|(path, _)| Change::of_value(path)).collect();
            let taken = taken_by_owner
                .entry(&owner.manager.name)
                .or_insert_with(|| self.changes.taken_from(owner.manager));
            self.write.context.spend(taken.len());
            let taken = taken
                .iter()
                .filter(|path| pattern.covers(path) && !self.changes.only_carries(path));
            changes.extend(taken.cloned().map(Change::of_owner));
            for change in changes {
                if !self.has_time_for_a_field() {
                    return;
                }
                self.note(holders.by_rule(&change.path).unwrap_or(owner), change);
            }
        }
    }

    fn with_the_claims_holder(&mut self) -> Result<(), Unreadable> {
        let holders = self.holders;
        if self
            .write
            .held()
            .is_some_and(|held| self.is_foreign(held.holder.manager))
            && let Some((claimant, declared)) = holders.claimed()?
        {
            for change in self.changes.to_declared(claimant.manager, declared) {
                if !self.has_time_for_a_field() {
                    return Ok(());
                }
                self.note(holders.by_rule(&change.path).unwrap_or(claimant), change);
            }
            for path in self.added_owners() {
                if !self.has_time_for_a_field() {
                    return Ok(());
                }
                let by_default =
                    self.write.actor.is_a_controller() && self.write.resolution(&path).is_none();
                let conflict = self.note(
                    holders.by_rule(&path).unwrap_or(claimant),
                    Change::of_value(path),
                );
                if let Some(adoption) = conflict.filter(|_| by_default) {
                    adoption.resolution = ConflictPolicy::Override;
                    self.found.adopts = true;
                }
            }
        }
        Ok(())
    }

    fn with_managers_without_marks(&mut self) -> Result<(), Unreadable> {
        for (manager, declared) in &self.holders.unmarked {
            if !self.is_foreign(manager) {
                continue;
            }
            for change in self.changes.to_declared(manager, declared) {
                if !self.has_time_for_a_field() {
                    return Ok(());
                }
                let Some((holder, origin)) = self.holders.of(&change.path)? else {
                    continue;
                };
                // A client-side holder declares replicas for good, so its Defer rule would never apply.
                let gives_way = manager.is_an_autoscaler()
                    && origin != Origin::Rule
                    && self.write.actor.is(holder.manager)
                    && self.write.resolution(&change.path) == Some(ConflictPolicy::Defer);
                if holder.manager == *manager || gives_way {
                    self.note(&Holder::whole(manager), change);
                }
            }
        }
        Ok(())
    }

    /// All other changes to another's object are conflicts under `undeclaredFields`, or else are listed as free.
    fn with_undeclared_fields(&mut self) -> Result<(), Unreadable> {
        let (write, holders) = (self.write, self.holders);
        let Write {
            policy,
            old,
            new,
            actor,
            ..
        } = write;
        let Some(held) = write
            .held()
            .filter(|held| self.is_foreign(held.holder.manager))
        else {
            return Ok(());
        };
        let changes = self.remaining_changes();
        if changes.is_empty() {
            return Ok(());
        }
        // A pipeline may log in as a user. Its tool's field manager name tells it from a person with the same login.
        let runs_its_tool = || {
            actor.manager.is_some_and(|own| {
                writers_entries(write).any(|entry| own.writes_as(&entry.manager))
            })
        };
        let are_held = holders.of_undeclared_fields().is_some()
            && (policy.undeclared_fields == UndeclaredFields::Held
                || !(actor.is_a_controller() || runs_its_tool()));

        let is_no_managers = |entry: &&Entry<'_>| {
            !policy
                .managers
                .iter()
                .any(|manager| manager.owns_entry(entry, old))
        };
        let added_earlier = Shape::new(
            old.entries
                .iter()
                .filter(is_no_managers)
                .map(|entry| entry.fields),
        );
        let after = Shape::new(new.field_sets());
        let own = Shape::new(
            actor
                .manager
                .iter()
                .flat_map(|manager| manager.entries(old))
                .map(|entry| entry.fields),
        );
        for (path, how) in changes {
            if !self.has_time_for_a_field() {
                return Ok(());
            }
            if how != How::Reordered && self.credit.is_a_mutators(&path) {
                continue;
            }
            // Who declared what is read only if it can matter.
            let holder = if are_held || actor.manager.is_some() {
                holders.of(&path)?
            } else {
                None
            };
            let origin = holder.as_ref().map(|(_, origin)| *origin);
            // A field that is removed and has a default comes back as that, with no owner.
            let undoes_an_addition = || {
                added_earlier.has_whole(&path)
                    && (how == How::Removed
                        || (how == How::Changed
                            && !write.review.is_scale()
                            && !after.has_whole(&path)))
            };
            let is_scaling = actor.is_an_autoscaler() && path.starts_with(&["spec", "replicas"]);
            // A manifest declares a list, and managedFields only its items.
            let is_conflict = are_held
                && if how == How::Reordered {
                    origin != Some(Origin::Rule)
                } else {
                    origin == Some(Origin::Undeclared) && !own.has_whole(&path)
                }
                && !undoes_an_addition();
            // A refusal or a record names an added sidecar, not each of its fields.
            let top = if let How::Added(depth) = how {
                path.first(depth)
            } else {
                path.clone()
            };
            if is_scaling
                || (how != How::Reordered
                    && holder.is_some_and(|(holder, _)| actor.is(holder.manager)))
            {
                continue;
            }
            if !is_conflict {
                self.found.free.push(top);
            } else if let Some(Conflict {
                path,
                resolution: ConflictPolicy::Error,
                ..
            }) = self.note(&held.holder, Change::of_value(path))
            {
                *path = top;
            }
        }
        Ok(())
    }

    /// The changes outside metadata that lie in no field that has been dealt with.
    fn remaining_changes(&self) -> Vec<(FieldPath, How)> {
        let Fields {
            conflicts, ignored, ..
        } = &self.found;
        let seen = FieldSet::of(
            conflicts
                .iter()
                .map(|conflict| &conflict.path)
                .chain(ignored),
        );
        let mut changes = self.changes.outside_metadata();
        changes.retain(|(path, _)| !seen.covers(path) && !self.normalised.covers(path));
        changes
    }

    fn is_foreign(&self, manager: &Manager) -> bool {
        !self.write.actor.is(manager)
            && self.predecessor != Some(manager)
            && !self.write.released.contains(&manager)
    }

    fn has_time_for_a_field(&self) -> bool {
        let Write {
            context, ignored, ..
        } = self.write;
        let candidates =
            self.holders.owned.len() + self.holders.unmarked.len() * 10 + ignored.paths.len() * 2;
        context.spend(STEPS_FOR_A_FIELD + candidates);
        !context.is_spent()
    }

    /// Gives the conflict, if the change is one.
    fn note(
        &mut self,
        holder: &Holder<'p>,
        Change { path, taken }: Change,
    ) -> Option<&mut Conflict<'p>> {
        let write = self.write;
        // No managedFields entry shows the order of a list's items, whoever changes it.
        let is_a_mutators =
            || !taken && self.credit.is_a_mutators(&path) && !self.changes.only_carries(&path);
        if !self.is_guarded(holder, &path) || is_a_mutators() {
            return None;
        }
        let is_metadata = path.starts_with(&["metadata"]);
        if self.is_ignored_by(holder, &path) {
            self.found.ignored.extend((!is_metadata).then_some(path));
            return None;
        }
        let by_rule = write.resolution(&path);
        let may_normalise =
            write.actor.is_a_controller() && write.review.target.is_custom() && !is_metadata;
        if may_normalise
            && by_rule != Some(ConflictPolicy::Override)
            && is_normalised(self.changes.values.at(&path))
        {
            self.normalised.insert(&path);
            if path.steps().iter().all(Step::is_stable) {
                self.found.fixups.values.insert(&path);
            }
            return None;
        }
        let inside = write
            .has_a_rule_inside(&path)
            .then(|| self.changes.values.at(&path))
            .filter(|values| values.differs());
        let (resolution, rule) = match inside {
            Some(values) => (
                write.resolution_inside(&path, values),
                write
                    .rules_about(&path)
                    .find(|rule| write.is_listed_by(rule)),
            ),
            None => (
                by_rule.unwrap_or(ConflictPolicy::Error),
                write.rule_for(&path),
            ),
        };
        let taken = taken || self.is_taken_by_scaling(&path, holder.manager);
        // The API server gives the writer the whole field. The holder is to go on holding a shared one, and the rest
        // of one in which the writer may change a part.
        let is_partly_overridden =
            resolution == ConflictPolicy::Override && by_rule != Some(resolution);
        if taken && (resolution == ConflictPolicy::Share || is_partly_overridden) {
            self.found.fixups.owners.insert(&path);
        }
        let (holder, exception) = (holder.clone(), rule.and_then(Rule::exception));
        Some(self.found.conflicts.push_mut(Conflict {
            path,
            holder,
            resolution,
            taken,
            exception,
        }))
    }

    fn is_guarded(&self, holder: &Holder<'p>, path: &FieldPath) -> bool {
        let is_own_annotation = path.starts_with(&["metadata", "annotations"])
            && matches!(path.steps().get(2), Some(Step::Field(key)) if OWN_ANNOTATIONS.covers(Place::Annotations, key));
        (self.write.review.carries_content() || path.starts_with(&["metadata"]))
            && self.is_foreign(holder.manager)
            && !is_never_held(path.steps())
            && !(is_own_annotation && self.write.actor.may_break_glass)
    }

    /// A rule's owner holds its field whatever the claim's source ignores.
    fn is_ignored_by(&self, holder: &Holder<'p>, path: &FieldPath) -> bool {
        let Write {
            ignored, policy, ..
        } = self.write;
        let is_within = |patterns: &[FieldPath]| {
            patterns.iter().any(|pattern| pattern.covers(path))
                || self.changes.differs_only_within(path, patterns)
        };
        !ignored.is_empty()
            && self.write.held().is_some_and(|held| held.holder == *holder)
            && self.holders.by_rule(path).is_none()
            && (is_within(&ignored.paths) || self.ignored_entries.touches(path))
            // Teams write a source's ignore rules too.
            && policy.delegated.as_ref().is_none_or(|delegated| is_within(&delegated.paths))
    }

    /// The API server moves a parent's replicas to the writer only after it has admitted the `Scale`.
    fn is_taken_by_scaling(&self, path: &FieldPath, manager: &Manager) -> bool {
        self.write.review.is_scale()
            && Shape::new(manager.entries(self.write.old).map(|entry| entry.fields))
                .fields()
                .contains(path)
    }

    /// Whoever can add an owner can have the object collected, so the holder holds the whole list.
    /// Pointing a reference at another name does the same.
    fn added_owners(&self) -> Vec<FieldPath> {
        let owners = self.changes.objects.get("metadata").get("ownerReferences");
        let identity =
            |owner: Json<'a>| ["uid", "kind", "name"].map(|field| owner.get(field).text());
        let known: BTreeSet<_> = owners.old.items().map(identity).collect();
        let added = owners
            .new
            .items()
            .enumerate()
            .filter(|(_, owner)| !known.contains(&identity(*owner)));
        added
            .map(|(position, owner)| owner_references::path_of(position, owner))
            .collect()
    }
}

/// A field that was found twice stays under the holder that was found first.
fn merge(conflicts: &mut Vec<Conflict<'_>>, is_secret: bool) {
    // They were found in a few sorted runs, which a stable sort merges in linear time.
    conflicts.sort_by(|a, b| a.path.cmp(&b.path));
    conflicts.dedup_by(|later, first| {
        let is_repeat = later.path == first.path;
        first.taken |= is_repeat && later.taken;
        is_repeat
    });
    for Conflict {
        path, resolution, ..
    } in conflicts.iter_mut()
    {
        if *resolution == ConflictPolicy::Defer {
            *path = path.restorable();
        } else if is_secret {
            // Even a key inside a Secret's value is part of that value.
            *path = path.until(|step| *step == Step::Embedded);
        }
    }
    conflicts.dedup_by(|a, b| a.path == b.path && a.resolution == b.resolution);
}
