//! A denial: its message for people, and its causes for programs.

use std::fmt;

use kube::core::Status;
use serde::{Deserialize, Serialize};

use super::reason::Reason;

/// Tells Tenure's causes from those of the API server and of other webhooks.
const PREFIX: &str = "tenure.dev/";

#[derive(Debug)]
pub(crate) struct Denial {
    pub(crate) message: String,
    /// The API server passes them on to the writer in `details.causes`.
    pub(crate) causes: Vec<Cause>,
}

/// Why Tenure denied a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Cause {
    /// The author of an Unlock is no `breakGlass` subject.
    NotBreakGlass,
    /// The ledger has no room for the write's note.
    LedgerFull,
    /// RBAC does not let Tenure write the ledger.
    LedgerForbidden,
    /// The ledger could not be written in time.
    LedgerUnavailable,
    /// A policy refuses the write.
    #[serde(untagged)]
    Verdict(Reason),
}

impl Denial {
    pub(crate) fn new(message: String, cause: Cause) -> Self {
        Self {
            message,
            causes: vec![cause],
        }
    }
}

impl Cause {
    /// Those in an API server's error. It has none unless Tenure denied the write.
    pub(crate) fn all_in(status: &Status) -> Vec<Self> {
        let causes = status.details.iter().flat_map(|details| &details.causes);
        causes
            .filter_map(|cause| cause.reason.strip_prefix(PREFIX))
            .filter_map(|name| serde_json::from_value(name.into()).ok())
            .collect()
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PREFIX)?;
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn causes_are_read_back_from_an_error_and_those_of_others_are_not() {
        let causes = [Cause::Verdict(Reason::Claimed), Cause::LedgerFull];
        let names = causes.map(|cause| cause.to_string());
        assert_eq!(names, ["tenure.dev/Claimed", "tenure.dev/LedgerFull"]);

        let sent = [&names[0], "Claimed", "tenure.dev/Later", &names[1]];
        let details = json!({"causes": sent.map(|reason| json!({"reason": reason}))});
        let status = serde_json::from_value(json!({"details": details})).unwrap();
        assert_eq!(Cause::all_in(&status), causes);
    }
}
