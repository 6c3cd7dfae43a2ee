//! What to do about a refusal, as far as its record tells. `docs/refused.md` has the long form.

use maud::{Markup, html};

use crate::fields::text::shell_word;
use crate::records::{Record, against};
use crate::verdict::Reason;

fn steps(reason: Reason) -> &'static str {
    match reason {
        Reason::Claimed => {
            "Only its holder may delete it. Remove it from Git or from the chart, and let the tool delete it."
        }
        Reason::Contains => {
            "Deleting it would destroy objects that others hold. Have each holder remove its own first."
        }
        Reason::Protected => {
            "The policy protects it from everyone. If it really is to go, give it the annotation \
             tenure.dev/deletable: \"true\" in Git first."
        }
        Reason::TooManyDeletions => {
            "Its holder is deleting more at once than the policy allows, which is often a bad commit. Revert that; \
             nothing else is needed."
        }
        Reason::MarkEdited => {
            "The write changes a label or annotation by which the tool knows its object. Make the change in Git."
        }
        Reason::ForgedClaim => {
            "The manifest has a tool's tracking labels or annotations. Take them out."
        }
        Reason::ReservedFieldManager => {
            "The writer used a tool's field manager name. Use that tool's pipeline, or add the account to the \
             manager's subjects."
        }
        Reason::Takeover => {
            "Two applications declare it. Rename or remove the second copy. To move it, remove it from the first \
             application, or use tenure hand-over."
        }
        Reason::MovePending => {
            "Another application has asked for it, so it is not pruned yet. Wait, or sync that one."
        }
        Reason::ForcedRecreate => {
            "The manifest does not fit a value that Tenure keeps. Make it fit, or remove that value under an unlock."
        }
        Reason::UnlockRefused => {
            "Only a policy's breakGlass subjects may unlock, with a reason, for at most 24 hours."
        }
        Reason::ExceptionRefused => {
            "An exception may only cover the paths that a policy delegates."
        }
        Reason::Undecided => {
            "Tenure could not read something that it needed. Try again, and run tenure doctor if it lasts."
        }
        _ => {
            "Change the field where its holder reads it from, such as Git. If the writer should be free to change it, \
             add a field rule to the policy or make an exception."
        }
    }
}

/// `change_it` is where a change to the object belongs, if the cluster could say.
pub(super) fn advice(record: &Record<'_>, change_it: Option<&str>) -> Markup {
    let (object, reason) = (&record.object, record.reason);
    let namespace = if object.namespace.is_empty() {
        String::new()
    } else {
        format!(" -n {}", shell_word(&object.namespace))
    };
    let target = shell_word(&format!("{}/{}", object.resource_name(), object.name)) + &namespace;
    let unlock = match reason {
        Reason::Protected | Reason::TooManyDeletions => Some(("If it is meant", " --deletions")),
        Reason::FieldConflict | Reason::MarkEdited => Some(("In an incident", " --keep")),
        Reason::Claimed => Some(("In an incident", "")),
        _ => None,
    };
    let is_about_the_claim = record.holder.as_deref() == Some(against(record));
    let change_it = change_it.filter(|_| {
        is_about_the_claim && matches!(reason, Reason::FieldConflict | Reason::MarkEdited)
    });
    html! {
        h3 #(reason) { (reason) }
        p { (steps(reason)) }
        @if let Some(change_it) = change_it { p { "For this object, " b { (change_it) } "." } }
        @if let Some((when, flag)) = unlock {
            p { (when) ", whoever is on call can run:" }
            pre { "tenure unlock " (target) " --for 1h --reason TEXT" (flag) }
        }
    }
}
