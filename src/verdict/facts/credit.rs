//! Whose a change is. The API server credits the writer in managedFields before any mutating
//! webhook runs, so a change that it has credited to nobody is another webhook's.

use std::cell::OnceCell;

use super::write::Write;
use crate::fields::owned::dropped;
use crate::fields::{FieldPath, FieldSet, Locator, Shape};
use crate::json::{Json, Pair};
use crate::ownership::Entry;
use crate::policy::ConflictPolicy;

/// The entries of the new object that may be the writer's. A name from the User-Agent is not in the
/// review, but an update that changes anything has the latest time.
pub(crate) fn writers_entries<'a>(write: &Write<'_, 'a>) -> impl Iterator<Item = &'a Entry<'a>> {
    let name = &write.review.field_manager;
    let entries = &write.new.entries;
    let updates = entries.iter().filter(|entry| !entry.is_apply);
    let latest = updates.map(Entry::time).max();
    entries.iter().filter(move |entry| {
        if name.is_empty() {
            !entry.is_apply && Some(entry.time()) == latest
        } else {
            entry.manager == *name
        }
    })
}

pub(crate) struct Credit<'p, 'a> {
    write: &'a Write<'p, 'a>,
    can_tell: bool,
    written: Shape<'a>,
    owned_before: Shape<'a>,
    values: Locator<'a>,
    /// The fields that have left any entry.
    lost: OnceCell<FieldSet>,
}

impl<'p, 'a> Credit<'p, 'a> {
    pub(crate) fn of(write: &'a Write<'p, 'a>) -> Self {
        // Under an unlock, `/mutate` itself gives the edited fields back to their holder.
        let can_tell = write.review.subresource.is_empty()
            && write.old.metadata.get("resourceVersion").exists()
            && !write.old.entries.is_empty()
            && !write.new.entries.is_empty()
            && !write.permit.may_let_the_writer_in();
        Self {
            write,
            can_tell,
            written: Shape::new(writers_entries(write).map(|entry| entry.fields)),
            owned_before: Shape::new(write.old.field_sets()),
            values: Locator::new(write.objects()),
            lost: OnceCell::new(),
        }
    }

    /// Whether another mutating webhook, and not the writer, changed `field`.
    pub(crate) fn is_a_mutators(&self, field: &FieldPath) -> bool {
        if !self.can_tell {
            return false;
        }
        let field = field.restorable();
        if self.is_credited(&field) {
            return false;
        }
        if self.write.old.is_secret()
            && let Some(as_applied) = field.rerooted("data", "stringData")
            && self.is_credited(&as_applied)
        {
            return false;
        }
        !self.may_be_given_back(&field) && self.would_show(&field)
    }

    /// Whether the writer's entry has it, or it has left another.
    fn is_credited(&self, field: &FieldPath) -> bool {
        if self.written.touches(field) {
            return true;
        }
        let lost = self.lost.get_or_init(|| self.lost_fields());
        lost.covers(field) || !lost.at(field.steps()).is_empty()
    }

    fn lost_fields(&self) -> FieldSet {
        let mut lost = FieldSet::default();
        for entry in &self.write.old.entries {
            let after = self.write.new.entry_like(entry);
            let after = after.map_or(Json::ABSENT, |after| after.fields);
            lost.extend(&dropped(Pair::new(entry.fields, after)));
        }
        lost
    }

    /// `/mutate` gives these back to their holder, which hides who changed them.
    fn may_be_given_back(&self, field: &FieldPath) -> bool {
        self.write.has_a_rule_inside(field)
            || self.write.resolution(field) == Some(ConflictPolicy::Share)
    }

    /// The removal of a field that nobody owned shows in no entry, whoever makes it. That includes
    /// a Secret's key that is owned as `stringData`.
    fn would_show(&self, field: &FieldPath) -> bool {
        self.owned_before.touches(field) || self.values.at(field).new.exists()
    }
}
