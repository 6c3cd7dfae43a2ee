//! What to do about a refusal, as far as its record tells.

use maud::{Markup, html};

use super::html::copyable;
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
        @if let Some(command) = record.command() {
            p { "To let it through, whoever is on call can run:" }
            p { (copyable(&command)) }
        }
    }
}
