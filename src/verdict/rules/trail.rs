//! What is recorded although nothing is contested: an offer of a hand-over, and under
//! `record: AllByPeople` any write by a person.

use crate::ownership::HAND_OVER_TO;
use crate::verdict::facts::actor::Role;
use crate::verdict::facts::write::Write;
use crate::verdict::finding::{Fields, Finding};

/// The object is offered to a new holder.
pub(crate) fn offer<'p>(write: &Write<'p, '_>) -> Option<Finding<'p>> {
    if !write.is_an_update() || write.held().is_none() {
        return None;
    }
    let to = write.new.mark(&HAND_OVER_TO)?;
    if write.old.mark(&HAND_OVER_TO).as_ref() == Some(&to) {
        return None;
    }
    Some(Finding::HandOverOffered(to.into()))
}

pub(crate) fn by_a_person<'p>(write: &Write<'p, '_>, finding: Finding<'p>) -> Finding<'p> {
    let is_recorded = write.policy.records_all_by_people && write.actor.role == Role::Person;
    if !is_recorded || finding.outcome().is_some() {
        return finding;
    }
    let mut fields = Fields::default();
    if write.is_an_update() {
        for (place, key) in write.changes.keys() {
            fields.free.push(place.path(key));
        }
        fields.free.extend(write.changes.metadata_lists());
        fields.free.extend(write.changes.content_paths());
    }
    Finding::ByAPerson(fields)
}
