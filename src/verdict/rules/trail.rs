//! What is recorded although nothing is contested: an offer of a hand-over, and under `record: AllByPeople` any
//! write by a person.

use super::marks;
use crate::ownership::HAND_OVER_TO;
use crate::verdict::facts::actor::Role;
use crate::verdict::facts::changes::Changes;
use crate::verdict::facts::review::Verb;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{Fields, Finding};

/// The object is offered to a new holder.
pub(crate) fn offer<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    if write.review.verb != Verb::Update || write.held().is_none() {
        return None;
    }
    let to = write.new.mark(&HAND_OVER_TO)?;
    (write.old.mark(&HAND_OVER_TO).as_ref() != Some(&to))
        .then(|| Finding::HandOverOffered(to.into()))
}

pub(crate) fn by_a_person<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Finding<'p> {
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
