//! What is recorded although nothing is contested: an offer of a hand-over, and under `record: AllByPeople` any
//! write by a person.

use super::actor::Role;
use super::changes::Changes;
use super::finding::{Fields, Finding};
use super::marks;
use super::review::Verb;
use super::write::Write;
use crate::ownership::HAND_OVER_TO;

/// The object is offered to a new holder.
pub(super) fn offer<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    if write.review.verb != Verb::Update || write.held().is_none() {
        return None;
    }
    let to = write.new.mark(&HAND_OVER_TO)?;
    (write.old.mark(&HAND_OVER_TO).as_ref() != Some(&to))
        .then(|| Finding::HandOverOffered(to.into()))
}

pub(super) fn by_a_person<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Finding<'p> {
    if !write.policy.records_all_by_people
        || write.actor.role != Role::Person
        || finding.outcome().is_some()
    {
        return finding;
    }
    let mut fields = finding.fields().cloned().unwrap_or_default();
    if write.review.verb == Verb::Update {
        let changes = Changes::of(write);
        let in_metadata = marks::changed(write)
            .map(|(place, key)| place.path(&key))
            .chain(changes.in_metadata_lists());
        let free = in_metadata
            .chain(changes.outside_metadata().into_iter().map(|(path, _)| path))
            .collect();
        fields = Fields { free, ..fields };
    }
    Finding::ByAPerson(fields)
}
