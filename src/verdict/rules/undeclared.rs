//! `undeclaredFields`: which changes to fields that the holder did not declare are conflicts.

use crate::fields::diff::How;
use crate::fields::{FieldPath, Shape};
use crate::ownership::{Holders, Origin};
use crate::policy::UndeclaredFields;
use crate::verdict::facts::credit::writers_entries;
use crate::verdict::facts::write::Write;

pub(super) struct Undeclared<'a> {
    /// Whether the holder holds such fields from this writer.
    pub(super) are_held: bool,
    is_a_scale: bool,
    /// What users who are no managers owned before.
    added_earlier: Shape<'a>,
    /// What the writer's own manager owned before.
    the_writers: Shape<'a>,
    owned_afterwards: Shape<'a>,
}

impl<'a> Undeclared<'a> {
    pub(super) fn of(write: &Write<'_, 'a>, holders: &Holders<'_, '_>) -> Self {
        let Write { policy, old, .. } = *write;
        let held_from_this_writer =
            policy.undeclared_fields == UndeclaredFields::Held || is_by_hand(write);
        let no_managers = old.entries.iter().filter(|entry| {
            let mut managers = policy.managers.iter();
            !managers.any(|manager| manager.owns_entry(entry, old))
        });
        let writer = write.actor.manager.into_iter();
        let the_writers = writer.flat_map(|manager| manager.entries(old));
        Self {
            are_held: holders.of_undeclared_fields().is_some() && held_from_this_writer,
            is_a_scale: write.review.is_scale(),
            added_earlier: Shape::new(no_managers.map(|entry| entry.fields)),
            the_writers: Shape::new(the_writers.map(|entry| entry.fields)),
            owned_afterwards: Shape::new(write.new.field_sets()),
        }
    }

    /// `origin` is why the field has the holder that it has.
    pub(super) fn is_a_conflict(&self, path: &FieldPath, how: How, origin: Option<Origin>) -> bool {
        if !self.are_held {
            return false;
        }
        // A manifest declares a list, and managedFields only its items.
        if how == How::Reordered {
            return origin != Some(Origin::Rule);
        }
        origin == Some(Origin::Undeclared)
            && !self.the_writers.has_whole(path)
            && !self.undoes_an_addition(path, how)
    }

    fn undoes_an_addition(&self, path: &FieldPath, how: How) -> bool {
        let is_removed = match how {
            How::Removed => true,
            // A field that is removed and has a default comes back as that, with no owner.
            How::Changed => !self.is_a_scale && !self.owned_afterwards.has_whole(path),
            _ => false,
        };
        is_removed && self.added_earlier.has_whole(path)
    }
}

/// A pipeline may log in as a user. Its tool's field manager name tells it from a person with the
/// same login.
fn is_by_hand(write: &Write<'_, '_>) -> bool {
    if write.actor.is_a_controller() {
        return false;
    }
    let Some(manager) = write.actor.manager else {
        return true;
    };
    !writers_entries(write).any(|entry| manager.writes_as(&entry.manager))
}
