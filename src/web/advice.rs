//! What to do about a refusal, as far as its record tells.

use maud::{Markup, html};

use crate::fields::text::shell_word;
use crate::records::{Record, against};
use crate::verdict::{Reason, advice};

/// `change_it` is where a change to the object belongs, if the cluster could say.
pub(super) fn advice(record: &Record<'_>, change_it: Option<&str>) -> Markup {
    let reason = record.reason;
    let is_an_edit = matches!(reason, Reason::FieldConflict | Reason::MarkEdited);
    let is_about_the_claim = record.holder.as_deref() == Some(against(record));
    html! {
        h3 #(reason) { (reason) }
        p { "First, " (advice::first_step(reason)) "." }
        @if is_an_edit && is_about_the_claim {
            @if let Some(change_it) = change_it { p { "For this object, " b { (change_it) } "." } }
        }
        @if let Some((when, command)) = unlock(record, is_an_edit) {
            p { (when) ", whoever is on call can run:" }
            pre { (command) }
        }
    }
}

/// When an unlock is the way, and its command.
fn unlock(record: &Record<'_>, is_an_edit: bool) -> Option<(&'static str, String)> {
    let object = &record.object;
    let mut arguments = shell_word(&format!("{}/{}", object.resource_name(), object.name));
    if !object.namespace.is_empty() {
        arguments.extend([" -n ", &shell_word(&object.namespace)]);
    }
    match record.reason {
        Reason::Protected | Reason::TooManyDeletions => Some((
            "If it is meant",
            advice::if_the_deletion_is_meant(&arguments),
        )),
        Reason::FieldConflict | Reason::MarkEdited | Reason::Claimed => Some((
            "In an incident",
            advice::in_an_incident(&arguments, is_an_edit),
        )),
        _ => None,
    }
}
