//! Whether an installation works: what was read from the cluster in, a line for each check out.

mod certificate;
mod checks;
pub(crate) mod command;
pub(crate) mod contents;
pub(crate) mod facts;
pub(crate) mod replicas;
pub(crate) mod rights;
pub(crate) mod rollout;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use serde::Serialize;
use serde_json::Value;

use self::rollout::Rollout;
use crate::verdict::AGGREGATE_TO_PARENTS;

/// What was read, or why it could not be.
pub(crate) type Read<T> = Result<T, String>;

/// `None` is an object that does not exist.
pub(crate) struct Facts {
    pub(crate) namespace: String,
    pub(crate) rollout: Read<Option<Rollout>>,
    pub(crate) lease: Read<Option<Lease>>,
    /// The validating webhook configuration, and the mutating one.
    pub(crate) registration: Read<[Option<Value>; 2]>,
    pub(crate) has_service: Read<bool>,
    /// The name of the Secret that the replicas serve from, and its `tls.crt`.
    pub(crate) certificate: Read<(String, Option<Vec<u8>>)>,
    pub(crate) missing_rights: Read<Vec<rights::Right>>,
    /// `None` without the CRD.
    pub(crate) policies: Read<Option<Vec<Value>>>,
    pub(crate) probe: Read<Probe>,
}

/// What became of a dry-run write of a policy.
pub(crate) enum Probe {
    Accepted { warnings: Vec<String> },
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Status {
    Ok,
    Warning,
    Failed,
    /// What the check needs could not be read.
    Unknown,
}

#[derive(Debug, Serialize)]
pub(crate) struct Check {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) result: Diagnosis,
}

#[derive(Debug, Serialize)]
pub(crate) struct Diagnosis {
    pub(crate) status: Status,
    pub(crate) message: String,
    pub(crate) help: Option<String>,
}

impl Check {
    /// `unlistable` are the kinds that are protected or have held objects, and that Tenure may not list.
    pub(crate) fn of_contents(unlistable: Read<Vec<String>>) -> Self {
        let result = match unlistable.map(|kinds| kinds.join(",")) {
            Ok(kinds) if kinds.is_empty() => {
                Status::Ok.because("Tenure can see the held objects in a Namespace or CRD")
            }
            Ok(kinds) => Status::Warning
                .because(format!(
                    "Tenure may not list {kinds}. It refuses to delete a Namespace or CRD that could hold a protected \
                     one, and sees a held one only in an inventory"
                ))
                .help(format!(
                    "kubectl create clusterrole tenure-contents --verb=list --resource={kinds} && \
                     kubectl label clusterrole tenure-contents {AGGREGATE_TO_PARENTS}=true"
                )),
            Err(cause) => {
                Status::Warning.because(format!("cannot tell whether Tenure may list every held kind: {cause}"))
            }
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
        let result = Status::Warning.because(format!(
            "{by} has suspended Tenure, so it refuses nothing{but} until {until}"
        ));
        Self {
            name: "suspension".to_owned(),
            result: result.help("tenure resume"),
        }
    }

    pub(crate) fn passes(&self) -> bool {
        matches!(self.result.status, Status::Ok | Status::Warning)
    }
}

impl Status {
    fn because(self, message: impl Into<String>) -> Diagnosis {
        Diagnosis {
            status: self,
            message: message.into(),
            help: None,
        }
    }
}

impl Diagnosis {
    fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }
}

impl Facts {
    /// In the order in which one thing depends on another, so the first failure is the one to fix.
    pub(crate) fn examine(&self, now: Timestamp) -> Vec<Check> {
        let check = |name: &str, result: Result<Diagnosis, &String>| Check {
            name: name.to_owned(),
            result: result.unwrap_or_else(|cause| Status::Unknown.because(cause)),
        };
        let mut all = vec![
            check("replicas", self.replicas(now)),
            check("rights", self.rights()),
            check("leader", self.leader(now)),
            check("certificate", self.serving_certificate(now)),
            check("registration", self.webhook_configurations()),
            check("policies", self.policy_count()),
        ];
        for policy in self.policies.iter().flatten().flatten() {
            let name = policy
                .pointer("/metadata/name")
                .and_then(Value::as_str)
                .unwrap_or_default();
            all.push(check(
                &format!("policy/{name}"),
                Ok(self.policy(policy, now)),
            ));
        }
        all.push(check("write", self.probe_write()));
        all
    }

    fn webhooks(&self) -> impl Iterator<Item = &Value> {
        self.registration
            .iter()
            .flatten()
            .flatten()
            .flat_map(webhooks_in)
    }

    fn logs(&self) -> String {
        format!(
            "kubectl logs -n {} -l app.kubernetes.io/name=tenure --tail 50",
            self.namespace
        )
    }
}

fn webhooks_in(configuration: &Value) -> &[Value] {
    configuration
        .get("webhooks")
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}
