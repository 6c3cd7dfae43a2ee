//! What a write does to one manager's fields: which it changes, and which it takes out of that
//! manager's entries.

use std::collections::BTreeSet;

use super::effort::STEPS_FOR_AN_ITEM;
use super::write::Write;
use crate::fields::diff::How;
use crate::fields::owned::{FieldChange, changed_in, collapsed, dropped};
use crate::fields::{FieldPath, FieldSet, Locator, PathStep, Shape, inside};
use crate::json::{Json, Pair};
use crate::ownership::{Declared, Entry, Manager, Origin};

/// A field that a write changes or takes. It may be found more than once.
pub(crate) struct Touched {
    pub(crate) path: FieldPath,
    /// Whether it leaves its holder's entry.
    pub(crate) taken: bool,
}

impl Touched {
    pub(crate) fn changed(path: FieldPath) -> Self {
        Self { path, taken: false }
    }

    pub(crate) fn taken(path: FieldPath) -> Self {
        Self { path, taken: true }
    }
}

/// What a declared path whose value differs turns out to be.
enum Declaration {
    /// One field.
    Whole,
    /// A map or list that is owned key by key, such as the labels or the containers. Declaring
    /// `annotations: {}` does not close the annotations to everyone else.
    Carrier,
    /// A struct that was declared empty, such as `resources: {}`, or else an atomic map. The two
    /// look the same in FieldsV1.
    StructOrAtomicMap,
}

pub(crate) struct Comparison<'p, 'a> {
    write: &'a Write<'p, 'a>,
    pub(crate) values: Locator<'a>,
    shape: Shape<'a>,
}

impl<'p, 'a> Comparison<'p, 'a> {
    pub(crate) fn of(write: &'a Write<'p, 'a>) -> Self {
        Self {
            write,
            values: Locator::new(write.objects()),
            shape: write.changes.shape(),
        }
    }

    /// Every difference beneath a rule's path, of which a policy may have many.
    pub(crate) fn under_a_rule(&self, pattern: &FieldPath) -> Vec<(FieldPath, How)> {
        let write = self.write;
        let plain_start = pattern.until(|step| !matches!(step, PathStep::Field(_)));
        let around = self.values.at(&plain_start);
        if around.is_identical() {
            return Vec::new();
        }
        write.context.spend(write.new.json.raw().len() / 32);
        write.spend_on_a_walk(around, std::iter::once(pattern.steps()));
        if write.context.is_spent() {
            return Vec::new();
        }
        write.changes.under(pattern.steps(), &self.shape)
    }

    /// Whether `patterns` reach inside `field`, and all that differs there is theirs.
    pub(crate) fn differs_only_within(&self, field: &FieldPath, patterns: &[FieldPath]) -> bool {
        let write = self.write;
        let patterns: Vec<_> = patterns
            .iter()
            .filter_map(|pattern| Some((pattern.beneath(field)?, false)))
            .collect();
        if patterns.is_empty() {
            return false;
        }
        let values = self.values.at(field);
        write.spend_on_a_walk(values, patterns.iter().map(|(steps, _)| *steps));
        !write.context.is_spent()
            && inside::greatest(values, &patterns, true, write.old.strings()) == Some(false)
    }

    /// The changes to the fields that `manager` declared.
    pub(crate) fn to_declared(&self, manager: &Manager, declared: &Declared<'_>) -> Vec<Touched> {
        let new = self.write.new;
        let is_by_entries = declared.source == Origin::ManagedFields;
        let mut touched: Vec<_> = self
            .taken_from(manager)
            .into_iter()
            .filter(|path| is_by_entries || declared.contains(path))
            .map(Touched::taken)
            .collect();

        let others_entries = new
            .entries
            .iter()
            .filter(|entry| !manager.owns_entry(entry, new));
        let owned_by_others = Shape::new(others_entries.map(|entry| entry.fields));
        let mut carriers = BTreeSet::new();
        for FieldChange { path, values } in declared.sets().flat_map(|set| self.values_in(set)) {
            let is_changed = match self.declaration_of(&path, values) {
                Declaration::Whole => true,
                Declaration::Carrier => {
                    carriers.insert(path);
                    continue;
                }
                // A changed atomic map leaves the holder's entry, and is then among the taken.
                // Where an annotation lists it, it shows by going whole to the writer's entry.
                // And after a change that a rule allows, `/mutate` has given it back.
                Declaration::StructOrAtomicMap => {
                    self.write.has_a_rule_inside(&path)
                        || (!is_by_entries && owned_by_others.at(path.steps()).is_member)
                }
            };
            if is_changed {
                touched.push(Touched::changed(path));
            }
        }
        touched.retain(|field| !carriers.contains(&field.path));
        let in_lists = touched.iter().filter(|field| is_in_a_list(&field.path));
        self.write
            .context
            .spend(in_lists.count() * STEPS_FOR_AN_ITEM);
        touched
    }

    /// The members of `set` whose values differ.
    fn values_in(&self, set: Json<'_>) -> Vec<FieldChange<'a>> {
        let context = self.write.context;
        let objects = self.write.objects();
        context.spend((objects.old.raw().len() + objects.new.raw().len()) / 16);
        if context.is_spent() {
            return Vec::new();
        }
        let mut found = changed_in(set, objects);
        // What a Secret declares as `stringData` is stored in `data`.
        if self.write.old.is_secret() {
            for change in changed_in(set.get("f:stringData"), objects.get("data")) {
                let steps = [&[PathStep::field("data")], change.path.steps()].concat();
                found.push(FieldChange {
                    path: FieldPath::from_steps(steps),
                    ..change
                });
            }
        }
        found
    }

    fn declaration_of(&self, path: &FieldPath, Pair { old, new }: Pair<'_>) -> Declaration {
        let is_retyped = old.exists() && new.exists() && old.is_array() != new.is_array();
        let is_empty = !old.has_children() && !new.has_children();
        if is_scalar(old) || is_scalar(new) || is_retyped || is_empty || path.ends_in_item() {
            Declaration::Whole
        } else if self.only_carries(path) {
            Declaration::Carrier
        } else if old.is_object() && new.is_object() {
            Declaration::StructOrAtomicMap
        } else {
            Declaration::Whole
        }
    }

    pub(crate) fn only_carries(&self, path: &FieldPath) -> bool {
        !path.ends_in_item() && self.shape.is_granular(path.steps())
    }

    /// The fields that leave the manager's entries. The API server moves a field that really
    /// changed, by the real schema; a client can also edit the entries directly.
    pub(crate) fn taken_from(&self, manager: &Manager) -> Vec<FieldPath> {
        let old = self.write.old;
        let taken = manager.entries(old).flat_map(|entry| self.lost_by(entry));
        if !old.is_secret() {
            return taken.collect();
        }
        taken
            .map(|path| path.rerooted("stringData", "data").unwrap_or(path))
            .collect()
    }

    fn lost_by(&self, entry: &Entry<'_>) -> Vec<FieldPath> {
        let old = self.write.old;
        let new = self.write.new;
        let after = new
            .entry_like(entry)
            .or_else(|| new.merged_entry_for(entry));
        let sets = Pair::new(
            entry.fields,
            after.map_or(Json::ABSENT, |after| after.fields),
        );
        let lost = dropped(sets);
        if lost.is_empty() || !self.write.review.target.is_custom() {
            return lost;
        }
        // When a CRD changes, the API server drops the entries of a version that is gone, and folds
        // a struct that became atomic into one field. Changed values are still found.
        let version = new.json.get("apiVersion").text();
        let is_wipe =
            new.entries.is_empty() && old.entries.iter().any(|kept| kept.api_version() == version);
        if !sets.new.exists() && entry.api_version() != version && !is_wipe {
            return Vec::new();
        }
        let folded: FieldSet = collapsed(sets)
            .into_iter()
            .filter(|path| path.steps().len() > 1 && !path.starts_with(&["metadata"]))
            .collect();
        FieldSet::from_iter(lost).outside(&folded).paths()
    }
}

fn is_in_a_list(path: &FieldPath) -> bool {
    let mut steps = path.steps().iter();
    steps.any(|step| !matches!(step, PathStep::Field(_)))
}

fn is_scalar(value: Json<'_>) -> bool {
    value.exists() && !value.is_object() && !value.is_array()
}
