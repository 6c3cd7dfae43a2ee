//! The advice that depends only on a refusal's reason. The webhook adds to it what it knows of the
//! write, and the web page shows it for a record.

use crate::fields::text::shell_word;
use crate::verdict::reason::Reason;

/// The first thing to do, as a `help` line has it.
pub(crate) fn first_step(reason: Reason) -> &'static str {
    match reason {
        Reason::Claimed => "remove it from Git or from the chart, and let its holder delete it",
        Reason::Contains | Reason::Protected | Reason::TooManyDeletions => {
            "if it comes from a bad commit, revert that; nothing else is needed"
        }
        Reason::ForgedClaim => "leave that tool's labels and annotations out",
        Reason::ReservedFieldManager => "use a field manager name of your own",
        Reason::Takeover => {
            "remove the object from one of the two sources; until then the rest of this sync may \
             stall"
        }
        Reason::MovePending => {
            "nothing is needed: its next sync takes it over; an hour after it has stopped asking, \
             the deletion is allowed"
        }
        Reason::ForcedRecreate => {
            "make the manifest fit the value that Tenure keeps, or have that value removed first"
        }
        Reason::UnlockRefused => {
            "have a breakGlass subject unlock it, with a reason and for at most 24 hours"
        }
        Reason::ExceptionRefused => "keep the exception to the paths that a policy delegates",
        Reason::Undecided => "try again; if this lasts, see `tenure doctor`",
        _ => "change it where its holder reads it from, such as Git",
    }
}

/// The command that approves a request. `namespace` is nothing for a cluster-scoped object.
pub(crate) fn approve(id: &str, namespace: Option<&str>) -> String {
    let id = shell_word(id);
    match namespace {
        Some(namespace) => format!("tenure approve {id} -n {}", shell_word(namespace)),
        None => format!("tenure approve {id}"),
    }
}
