//! One function for each check. An error is the reason why its facts could not be read.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::diagnosis::{Diagnosis, Health, HealthCheck};
use super::facts::{Facts, Probe, webhooks_in};
use crate::verdict::SEEN;

/// Three terms of the Lease, which leaves room for this machine's clock to be off.
const STALE_LEASE: SignedDuration = SignedDuration::from_secs(30);
const REINSTALL: &str = "install again, the way Tenure was installed; that restores what it ships";
const MAX_RIGHTS_SHOWN: usize = 5;

impl Facts {
    /// In the order in which one thing depends on another, so the first failure is the one to fix.
    pub(crate) fn examine(&self, now: Timestamp) -> Vec<HealthCheck> {
        let mut checks = vec![
            HealthCheck::new("replicas", self.replicas(now)),
            HealthCheck::new("rights", self.rights()),
            HealthCheck::new("leader", self.leader(now)),
            HealthCheck::new("certificate", self.serving_certificate(now)),
            HealthCheck::new("registration", self.webhook_configurations()),
            HealthCheck::new("policies", self.policy_count()),
        ];
        if let Ok(Some(policies)) = &self.policies {
            for policy in policies {
                let name = format!("policy/{}", text_at(policy, "/metadata/name"));
                checks.push(HealthCheck::new(&name, Ok(self.policy(policy, now))));
            }
        }
        checks.push(HealthCheck::new("write", self.probe_write()));
        checks
    }

    fn live_leader(&self, now: Timestamp) -> Option<&str> {
        let lease = self.lease.as_ref().ok()?.as_ref()?.spec.as_ref()?;
        let is_fresh = now.duration_since(lease.renew_time.as_ref()?.0) < STALE_LEASE;
        let holder = lease.holder_identity.as_deref()?;
        (is_fresh && !holder.is_empty()).then_some(holder)
    }

    fn replicas(&self, now: Timestamp) -> Result<Diagnosis, &String> {
        let namespace = &self.namespace;
        let describe =
            format!("kubectl describe pods -n {namespace} -l app.kubernetes.io/name=tenure");
        Ok(match self.rollout.as_ref()? {
            None if self.live_leader(now).is_some() => Health::Warning.because(format!(
                "namespace {namespace} has no Deployment tenure, but a server runs elsewhere"
            )),
            None => Health::Failed
                .because(format!("namespace {namespace} has no Deployment tenure"))
                .help("install Tenure with `tenure install --wait`, or name its namespace with -n"),
            Some(rollout) if rollout.wanted == 0 => Health::Failed
                .because("the Deployment is scaled to zero")
                .help(format!(
                    "kubectl scale deploy/tenure -n {namespace} --replicas 2"
                )),
            Some(rollout) if rollout.is_complete => Health::Ok.because(rollout.to_string()),
            Some(rollout) if rollout.ready == 0 => {
                Health::Failed.because(rollout.to_string()).help(describe)
            }
            Some(rollout) => Health::Warning.because(rollout.to_string()).help(describe),
        })
    }

    fn rights(&self) -> Result<Diagnosis, &String> {
        let missing = self.missing_rights.as_ref()?;
        if missing.is_empty() {
            return Ok(Health::Ok.because("the ServiceAccount may do all that it needs to"));
        }
        let mut shown: Vec<_> = missing
            .iter()
            .take(MAX_RIGHTS_SHOWN)
            .map(ToString::to_string)
            .collect();
        if missing.len() > MAX_RIGHTS_SHOWN {
            shown.push(format!("and {} more", missing.len() - MAX_RIGHTS_SHOWN));
        }
        Ok(Health::Failed
            .because(format!("the ServiceAccount may not: {}", shown.join(", ")))
            .help(REINSTALL))
    }

    fn leader(&self, now: Timestamp) -> Result<Diagnosis, &String> {
        self.lease.as_ref()?;
        Ok(match self.live_leader(now) {
            Some(holder) => Health::Ok.because(format!("{holder} holds the Lease")),
            None => Health::Failed
                .because(
                    "no replica holds the Lease, so nothing keeps the registration, \
                     certificate and status current",
                )
                .help(self.logs_command()),
        })
    }

    fn webhook_configurations(&self) -> Result<Diagnosis, &String> {
        let [Some(validating), Some(mutating)] = self.registration.as_ref()? else {
            let help = "a running replica puts it back within seconds; see the checks above";
            return Ok(Health::Failed
                .because("a webhook configuration named tenure is missing")
                .help(help));
        };
        let uses_the_service = self
            .webhooks()
            .any(|webhook| webhook.pointer("/clientConfig/service").is_some());
        let validating = webhooks_in(validating).len();
        let mutating = webhooks_in(mutating).len();
        Ok(if validating == 0 {
            Health::Failed
                .because("no webhook is registered, so no write is judged")
                .help(self.logs_command())
        } else if uses_the_service && !*self.has_service.as_ref()? {
            Health::Failed
                .because("the webhooks call the Service tenure, which is missing")
                .help(REINSTALL)
        } else {
            Health::Ok.because(format!(
                "webhooks: {validating} validating, {mutating} mutating"
            ))
        })
    }

    fn policy_count(&self) -> Result<Diagnosis, &String> {
        Ok(match self.policies.as_ref()?.as_ref().map(Vec::len) {
            None => Health::Failed
                .because("the OwnershipPolicy CRD is missing")
                .help(REINSTALL),
            Some(0) => Health::Warning
                .because("there is no policy, so nothing is guarded")
                .help("tenure scan --suggest | kubectl apply -f -"),
            Some(count) => Health::Ok.because(format!("{count} in the cluster")),
        })
    }

    /// A status outlives the server that wrote it, so `Ready` counts only while one leads.
    fn policy(&self, policy: &Value, now: Timestamp) -> Diagnosis {
        let Some(ready) = current_ready_condition(policy) else {
            return Health::Failed
                .because("Tenure has not taken up this version of it")
                .help(self.logs_command());
        };
        if text_at(ready, "/status") != "True" {
            Health::Failed.because(format!("not Ready: {}", text_at(ready, "/message")))
        } else if self.lease.is_ok() && self.live_leader(now).is_none() {
            Health::Failed.because("its status says Ready, but no replica keeps that current")
        } else {
            Health::Ok.because(format!("Ready, in mode {}", text_at(policy, "/spec/mode")))
        }
    }

    fn probe_write(&self) -> Result<Diagnosis, &String> {
        Ok(match self.probe.as_ref()? {
            Probe::Accepted { warnings }
                if warnings.iter().any(|warning| warning.starts_with(SEEN)) =>
            {
                Health::Ok.because("a dry-run write reached Tenure")
            }
            Probe::Accepted { .. } => Health::Failed
                .because("a dry-run write did not reach Tenure")
                .help(
                    "if all above is ok, let the API server reach the pods on port 8443: \
                     look at firewalls and NetworkPolicies",
                ),
            Probe::Failed(cause) => {
                Health::Failed.because(format!("a dry-run write of a policy failed: {cause}"))
            }
        })
    }
}

/// The `Ready` condition, if it is about this generation of the policy.
fn current_ready_condition(policy: &Value) -> Option<&Value> {
    let generation = policy.pointer("/metadata/generation");
    let conditions = policy.pointer("/status/conditions")?.as_array()?;
    conditions.iter().find(|condition| {
        condition.get("observedGeneration") == generation && text_at(condition, "/type") == "Ready"
    })
}

fn text_at<'v>(value: &'v Value, pointer: &str) -> &'v str {
    value
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}
