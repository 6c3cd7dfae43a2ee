//! A condition for each step, and `Ready`.

use std::error::Error;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{Action, Outcome};
use crate::fields::text::clipped;

pub(super) const READY: &str = "Ready";

/// A resource with conditions in its status.
pub trait HasConditions {
    /// The conditions, with the status created if there is none.
    fn conditions_mut(&mut self) -> &mut Vec<Condition>;
}

/// A condition's status, reason and message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ConditionState {
    pub(super) holds: Option<bool>,
    pub(super) reason: &'static str,
    pub(super) message: String,
}

impl ConditionState {
    pub(super) fn new(holds: Option<bool>, reason: &'static str, message: &str) -> Self {
        Self {
            holds,
            reason,
            message: clipped(message, 4096).into_owned(),
        }
    }

    pub(super) fn of(result: Result<&Outcome, &(dyn Error + 'static)>) -> Self {
        match result {
            Ok(Outcome::Done | Outcome::DoneUntil(_)) => Self::new(Some(true), "Complete", ""),
            Ok(Outcome::SkipRestReady(message) | Outcome::SkipRestNotReady(message)) => {
                Self::new(Some(true), "Complete", message)
            }
            Ok(Outcome::Pending(_, message)) => Self::new(None, "Pending", message),
            Ok(Outcome::Skip(message)) => Self::new(Some(true), "Skipped", message),
            Ok(Outcome::Stop(message) | Outcome::StopFor(_, message)) => {
                Self::new(Some(false), "Stopped", message)
            }
            Err(error) => Self::new(Some(false), "Error", &with_causes(error)),
        }
    }
}

pub(super) fn with_causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

pub(super) fn condition_type(step: &str, action: Action) -> String {
    if action.is_finalize() {
        format!("{step}Finalize")
    } else {
        step.to_owned()
    }
}

/// The transition time moves only when the status does.
pub(super) fn set(
    conditions: &mut Vec<Condition>,
    type_: &str,
    state: ConditionState,
    generation: Option<i64>,
) {
    let status = match state.holds {
        Some(true) => "True",
        Some(false) => "False",
        None => "Unknown",
    };
    let known = conditions
        .iter_mut()
        .find(|condition| condition.type_ == type_);
    let last_transition_time = match &known {
        Some(known) if known.status == status => known.last_transition_time.clone(),
        _ => Time(Timestamp::now()),
    };
    let condition = Condition {
        type_: type_.to_owned(),
        status: status.to_owned(),
        reason: state.reason.to_owned(),
        message: state.message,
        observed_generation: generation,
        last_transition_time,
    };
    match known {
        Some(known) => *known = condition,
        None => conditions.push(condition),
    }
}
