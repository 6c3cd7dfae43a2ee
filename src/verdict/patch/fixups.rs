//! What `/mutate` puts right without a word, in a write that it lets through.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::fields::{FieldPath, FieldSet};
use crate::ownership::Place;

#[derive(Clone, Debug, Default)]
pub(crate) struct Fixups {
    /// Fields that get their old values and owners back.
    pub(crate) values: FieldSet,
    /// Fields that keep their new values and get their old owners back.
    pub(crate) owners: FieldSet,
    /// Of the fields that get their old values back, those that nobody is to own.
    pub(crate) disowned: FieldSet,
    pub(crate) removed_marks: BTreeSet<(Place, String)>,
    /// The positions of the items that an inventory loses.
    pub(crate) removed_items: BTreeSet<usize>,
    /// What to add to Tenure's own managedFields entries, by their names.
    pub(crate) noted: BTreeMap<String, FieldSet>,
    /// What to take out of them.
    pub(crate) forgotten: FieldSet,
    /// Entries that get this time.
    pub(crate) touched: BTreeMap<String, Timestamp>,
    pub(crate) removed_entries: Vec<String>,
    /// The positions of the owner references that lose their `blockOwnerDeletion`.
    pub(crate) unblocked: Vec<usize>,
}

impl Fixups {
    pub(crate) fn is_empty(&self) -> bool {
        self.values.is_empty()
            && self.owners.is_empty()
            && self.removed_marks.is_empty()
            && self.removed_items.is_empty()
            && self.disowned.is_empty()
            && self.noted.is_empty()
            && self.forgotten.is_empty()
            && self.touched.is_empty()
            && self.removed_entries.is_empty()
            && self.unblocked.is_empty()
    }

    pub(crate) fn note(&mut self, entry: String, path: &FieldPath) {
        self.noted.entry(entry).or_default().insert(path);
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.values.absorb(other.values);
        self.owners.absorb(other.owners);
        self.disowned.absorb(other.disowned);
        self.removed_marks.extend(other.removed_marks);
        self.removed_items.extend(other.removed_items);
        for (name, fields) in other.noted {
            self.noted.entry(name).or_default().absorb(fields);
        }
        self.forgotten.absorb(other.forgotten);
        self.touched.extend(other.touched);
        self.removed_entries.extend(other.removed_entries);
        self.unblocked.extend(other.unblocked);
    }
}
