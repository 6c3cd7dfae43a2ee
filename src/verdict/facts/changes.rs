//! What a write does to one manager's fields: which it changes, and which it takes out of its entries.

use std::collections::BTreeSet;

use super::write::Write;
use crate::fields::diff::{How, changes_under};
use crate::fields::manifest::is_never_held;
use crate::fields::owned::{FieldChange, changed_in, collapsed, dropped};
use crate::fields::{FieldPath, FieldSet, Locator, Shape, Step, inside};
use crate::json::{Json, Pair, changed_members};
use crate::ownership::{Declared, Entry, Manager, Origin};

/// A field that a write changes or takes. It may be found more than once.
pub(crate) struct Change {
    pub(crate) path: FieldPath,
    /// Whether it leaves its holder's entry.
    pub(crate) taken: bool,
}

impl Change {
    pub(crate) fn of_value(path: FieldPath) -> Self {
        Self { path, taken: false }
    }

    pub(crate) fn of_owner(path: FieldPath) -> Self {
        Self { path, taken: true }
    }
}

/// What a declared path whose value differs turns out to be.
enum Extent {
    /// One field.
    Whole,
    /// A map or list that is owned key by key, such as the labels or the containers. Declaring `annotations: {}` does not close
    /// the annotations to everyone else.
    Carrier,
    /// A struct that was declared empty, such as `resources: {}`, or else an atomic map. The two look
    /// the same in FieldsV1.
    StructOrAtomicMap,
}

pub(crate) struct Changes<'p, 'a> {
    write: &'a Write<'p, 'a>,
    pub(crate) objects: Pair<'a>,
    pub(crate) values: Locator<'a>,
    pub(crate) shape: Shape<'a>,
}

impl<'p, 'a> Changes<'p, 'a> {
    pub(crate) fn of(write: &'a Write<'p, 'a>) -> Self {
        let Write { old, new, .. } = write;
        let shape = Shape::new(old.field_sets().chain(new.field_sets()));
        Self {
            write,
            objects: write.objects(),
            values: Locator::new(write.objects()),
            shape,
        }
    }

    /// Every difference beneath `pattern`, whoever owns the fields.
    pub(crate) fn under(&self, pattern: &[Step]) -> Vec<(FieldPath, How)> {
        changes_under(pattern, self.objects, &self.shape, self.write.old.strings())
    }

    /// The same for a rule's path, of which a policy may have many.
    pub(crate) fn under_a_rule(&self, pattern: &FieldPath) -> Vec<(FieldPath, How)> {
        let around = self
            .values
            .at(&pattern.until(|step| !matches!(step, Step::Field(_))));
        if around.is_identical() {
            return Vec::new();
        }
        self.write.context.spend(self.objects.new.raw().len() / 32);
        self.write
            .spend_on_a_walk(around, std::iter::once(pattern.steps()));
        if self.write.context.is_spent() {
            return Vec::new();
        }
        self.under(pattern.steps())
    }

    /// Every difference in what the object is for: its `spec`, its `data` and the like.
    pub(crate) fn outside_metadata(&self) -> Vec<(FieldPath, How)> {
        let review = self.write.review;
        let tops = changed_members(self.objects)
            .into_iter()
            .filter(|_| review.carries_content());
        let tops = tops
            .filter(|(name, _)| name != "metadata")
            .map(|(name, _)| [Step::field(name)]);
        tops.filter(|top| !is_never_held(top))
            .flat_map(|top| self.under(&top))
            .collect()
    }

    /// Every difference in the lists that metadata has.
    pub(crate) fn in_metadata_lists(&self) -> impl Iterator<Item = FieldPath> {
        let lists = ["finalizers", "ownerReferences"].into_iter();
        lists
            .flat_map(|list| self.under(&[Step::field("metadata"), Step::field(list)]))
            .map(|(path, _)| path)
    }

    /// Whether `field` is one of those that `patterns` reach inside, and all that differs there is theirs.
    pub(crate) fn differs_only_within(&self, field: &FieldPath, patterns: &[FieldPath]) -> bool {
        let patterns: Vec<_> = patterns
            .iter()
            .filter_map(|pattern| Some((pattern.beneath(field)?, false)))
            .collect();
        if patterns.is_empty() {
            return false;
        }
        let values = self.values.at(field);
        self.write
            .spend_on_a_walk(values, patterns.iter().map(|(steps, _)| *steps));
        !self.write.context.is_spent()
            && inside::greatest(values, &patterns, true, self.write.old.strings()) == Some(false)
    }

    /// The changes to the fields that `manager` declared.
    pub(crate) fn to_declared(&self, manager: &Manager, declared: &Declared<'_>) -> Vec<Change> {
        let is_by_entries = declared.source == Origin::ManagedFields;
        let taken = self
            .taken_from(manager)
            .into_iter()
            .filter(|path| is_by_entries || declared.contains(path));
        let mut changes: Vec<_> = taken.map(Change::of_owner).collect();

        let others = self
            .write
            .new
            .entries
            .iter()
            .filter(|entry| !manager.owns_entry(entry, self.write.new));
        let others = Shape::new(others.map(|entry| entry.fields));
        let mut carriers = BTreeSet::new();
        for FieldChange { path, values } in declared.sets().flat_map(|set| self.values_in(set)) {
            match self.extent(&path, values) {
                Extent::Carrier => _ = carriers.insert(path),
                // After a change that a rule allows, `/mutate` has given the map back.
                Extent::StructOrAtomicMap if self.write.has_a_rule_inside(&path) => {
                    changes.push(Change::of_value(path));
                }
                // A changed atomic map leaves the holder's entry, and is then among the taken. Where an
                // annotation lists it, it shows by going whole to the writer's entry.
                Extent::StructOrAtomicMap
                    if is_by_entries || !others.at(path.steps()).is_member => {}
                _ => changes.push(Change::of_value(path)),
            }
        }
        changes.retain(|change| !carriers.contains(&change.path));
        changes
    }

    /// The members of `set` whose values differ. What a Secret declares as `stringData` is in `data`.
    fn values_in(&self, set: Json<'_>) -> Vec<FieldChange<'a>> {
        self.write
            .context
            .spend((self.objects.old.raw().len() + self.objects.new.raw().len()) / 16);
        if self.write.context.is_spent() {
            return Vec::new();
        }
        let mut found = changed_in(set, self.objects);
        if self.write.old.is_secret() {
            let as_data = |change: FieldChange<'a>| FieldChange {
                path: FieldPath::from_steps([&[Step::field("data")], change.path.steps()].concat()),
                ..change
            };
            found.extend(
                changed_in(set.get("f:stringData"), self.objects.get("data"))
                    .into_iter()
                    .map(as_data),
            );
        }
        found
    }

    fn extent(&self, path: &FieldPath, Pair { old, new }: Pair<'_>) -> Extent {
        let is_scalar = |value: Json<'_>| value.exists() && !value.is_object() && !value.is_array();
        let is_retyped = old.exists() && new.exists() && old.is_array() != new.is_array();
        let is_empty = !old.has_children() && !new.has_children();
        if is_scalar(old) || is_scalar(new) || is_retyped || is_empty || path.ends_in_item() {
            Extent::Whole
        } else if self.only_carries(path) {
            Extent::Carrier
        } else if old.is_object() && new.is_object() {
            Extent::StructOrAtomicMap
        } else {
            Extent::Whole
        }
    }

    pub(crate) fn only_carries(&self, path: &FieldPath) -> bool {
        !path.ends_in_item() && self.shape.is_granular(path.steps())
    }

    /// The fields that leave the manager's entries. The API server moves a field that really
    /// changed, by the real schema; a client can also edit the entries directly.
    pub(crate) fn taken_from(&self, manager: &Manager) -> Vec<FieldPath> {
        let taken = manager
            .entries(self.write.old)
            .flat_map(|entry| self.lost_by(entry));
        let is_secret = self.write.old.is_secret();
        taken
            .map(|path| {
                path.rerooted("stringData", "data")
                    .filter(|_| is_secret)
                    .unwrap_or(path)
            })
            .collect()
    }

    fn lost_by(&self, entry: &Entry<'_>) -> Vec<FieldPath> {
        let Write {
            old, new, review, ..
        } = self.write;
        let after = new
            .entry_like(entry)
            .or_else(|| new.merged_entry_for(entry));
        let sets = Pair::new(
            entry.fields,
            after.map_or(Json::ABSENT, |entry| entry.fields),
        );
        let lost = dropped(sets);
        if lost.is_empty() || !review.target.is_custom() {
            return lost;
        }
        // When a CRD changes, the API server drops the entries of a version that is gone, and folds a
        // struct that became atomic into one field. Changed values are still found.
        let is_other_version =
            |entry: &Entry<'_>| entry.api_version() != new.json.get("apiVersion").text();
        let is_wipe = new.entries.is_empty() && !old.entries.iter().all(is_other_version);
        if !sets.new.exists() && is_other_version(entry) && !is_wipe {
            return Vec::new();
        }
        let is_struct =
            |path: &FieldPath| path.steps().len() > 1 && !path.starts_with(&["metadata"]);
        let folded: FieldSet = collapsed(sets).into_iter().filter(is_struct).collect();
        FieldSet::from_iter(lost).outside(&folded).paths()
    }
}
