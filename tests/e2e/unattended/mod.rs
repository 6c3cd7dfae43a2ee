//! Tenure in a cluster: installed, registered and running under the shipped ServiceAccount.

mod callers;
pub mod certificates;
mod deploy;
mod doctor;
mod install;
mod policies;
mod protection;
mod registration;
mod resilience;
mod schema;
mod sharing;
mod suspension;

use serde_json::json;

use crate::lab::objects::{flux_policy, with};

const VALIDATING: &str = "validatingwebhookconfigurations/tenure";
const MUTATING: &str = "mutatingwebhookconfigurations/tenure";

fn failing_closed() -> serde_json::Value {
    with(&flux_policy(), &json!({"spec": {"failurePolicy": "Fail"}}))
}
