//! Whose a change is. The API server credits the writer in managedFields before any mutating webhook runs, so a
//! change that it has credited to nobody is another webhook's.

use std::cell::OnceCell;

use super::write::Write;
use crate::fields::owned::dropped;
use crate::fields::{FieldPath, FieldSet, Locator, Shape};
use crate::json::{Json, Pair};
use crate::ownership::Entry;
use crate::policy::ConflictPolicy;

/// The entries of the new object that may be the writer's. A name from the User-Agent is not in the review, but an
/// update that changes anything has the latest time.
pub(crate) fn writers_entries<'a>(write: &Write<'_, 'a>) -> impl Iterator<Item = &'a Entry<'a>> {
    let (name, entries) = (&write.review.field_manager, &write.new.entries);
    let latest = entries
        .iter()
        .filter(|entry| !entry.is_apply)
        .map(Entry::time)
        .max();
    let is_named = !name.is_empty();
    entries.iter().filter(move |entry| {
        if is_named {
            entry.manager == *name
        } else {
            !entry.is_apply && Some(entry.time()) == latest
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
        let Write {
            old, new, review, ..
        } = write;
        // Under an unlock, `/mutate` itself gives the edited fields back to their holder.
        let can_tell = review.subresource.is_empty()
            && old.metadata.get("resourceVersion").exists()
            && !old.entries.is_empty()
            && !new.entries.is_empty()
            && !write.grants.name_the_user();
        let written = Shape::new(writers_entries(write).map(|entry| entry.fields));
        let owned_before = Shape::new(old.field_sets());
        Self {
            write,
            can_tell,
            written,
            owned_before,
            values: Locator::new(write.objects()),
            lost: OnceCell::new(),
        }
    }

    pub(crate) fn is_a_mutators(&self, field: &FieldPath) -> bool {
        let Write { old, new, .. } = self.write;
        let field = field.restorable();
        let as_applied = field
            .rerooted("data", "stringData")
            .filter(|_| old.is_secret());
        let touches = |set: &FieldSet, path: &FieldPath| !set.at(path.steps()).is_empty();
        let has = |shape: &Shape<'_>| {
            as_applied
                .iter()
                .chain([&field])
                .any(|path| shape.touches(path))
        };
        let lost = || {
            let after = |entry| {
                new.entry_like(entry)
                    .map_or(Json::ABSENT, |after| after.fields)
            };
            old.entries
                .iter()
                .flat_map(|entry| dropped(Pair::new(entry.fields, after(entry))))
                .collect()
        };
        let is_lost = |lost: &FieldSet| {
            as_applied
                .iter()
                .chain([&field])
                .any(|path| lost.covers(path) || touches(lost, path))
        };
        // It does that after these too.
        let is_given_back = || {
            self.write.has_a_rule_inside(&field)
                || self.write.resolution(&field) == Some(ConflictPolicy::Share)
        };
        // The removal of a field that nobody owned shows in no entry, whoever makes it. That includes a Secret's key
        // that is owned as `stringData`.
        let would_show =
            || self.owned_before.touches(&field) || self.values.at(&field).new.exists();
        self.can_tell
            && !has(&self.written)
            && !is_lost(self.lost.get_or_init(lost))
            && !is_given_back()
            && would_show()
    }
}
