//! The result of a check.

use jiff::Timestamp;
use serde::Serialize;

use crate::verdict::AGGREGATE_TO_PARENTS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Health {
    Ok,
    Warning,
    Failed,
    /// What the check needs could not be read.
    Unknown,
}

#[derive(Debug, Serialize)]
pub(crate) struct HealthCheck {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) result: Diagnosis,
}

#[derive(Debug, Serialize)]
pub(crate) struct Diagnosis {
    pub(crate) status: Health,
    pub(crate) message: String,
    pub(crate) help: Option<String>,
}

impl HealthCheck {
    /// An error is the reason why the check's facts could not be read.
    pub(super) fn new(name: &str, result: Result<Diagnosis, &String>) -> Self {
        Self {
            name: name.to_owned(),
            result: result.unwrap_or_else(|cause| Health::Unknown.because(cause)),
        }
    }

    /// `unlistable` are the kinds that are protected or have held objects, and that Tenure may not
    /// list.
    pub(crate) fn of_contents(unlistable: Result<Vec<String>, String>) -> Self {
        let result = match unlistable.map(|kinds| kinds.join(",")) {
            Ok(kinds) if kinds.is_empty() => {
                Health::Ok.because("Tenure can see the held objects in a Namespace or CRD")
            }
            Ok(kinds) => Health::Warning
                .because(format!(
                    "Tenure may not list {kinds}. It refuses to delete a Namespace or CRD that \
                     could hold a protected one, and sees a held one only in an inventory"
                ))
                .help(format!(
                    "kubectl create clusterrole tenure-contents --verb=list --resource={kinds} && \
                     kubectl label clusterrole tenure-contents {AGGREGATE_TO_PARENTS}=true"
                )),
            Err(cause) => Health::Warning.because(format!(
                "cannot tell whether Tenure may list every held kind: {cause}"
            )),
        };
        Self {
            name: "contents".to_owned(),
            result,
        }
    }

    /// It is shown only while Tenure is suspended, which no other check would notice.
    pub(crate) fn of_suspension(by: &str, until: Timestamp, lifts_protection: bool) -> Self {
        let but = if lifts_protection {
            ""
        } else {
            " but the deletion of what is protected"
        };
        let result = Health::Warning.because(format!(
            "{by} has suspended Tenure, so it refuses nothing{but} until {until}"
        ));
        Self {
            name: "suspension".to_owned(),
            result: result.help("tenure resume"),
        }
    }

    /// It is shown only while there are some.
    pub(crate) fn of_waiting_deletions(deletions: &[String]) -> Self {
        let result = Health::Warning.because(format!(
            "these refused deletions are still being tried: {}",
            deletions.join("; ")
        ));
        Self {
            name: "deletions".to_owned(),
            result: result.help(
                "`tenure approve` lists them, each with the commands that allow and cancel it",
            ),
        }
    }

    pub(crate) fn passes(&self) -> bool {
        matches!(self.result.status, Health::Ok | Health::Warning)
    }
}

impl Health {
    pub(super) fn because(self, message: impl Into<String>) -> Diagnosis {
        Diagnosis {
            status: self,
            message: message.into(),
            help: None,
        }
    }
}

impl Diagnosis {
    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }
}
