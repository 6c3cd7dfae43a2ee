//! Resyncs at random times, so that many objects do not all come due at once.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A label, with any value, that makes a pass due at once. The pass removes it.
pub const REFRESH_LABEL: &str = "tenure.dev/refresh-reconcile";

/// When an object is next due. Keep it in the status, usually with `#[serde(flatten)]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Schedule {
    /// The generation of the last complete pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When the next pass is due if nothing changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_reconcile_time: Option<Time>,
}

impl Schedule {
    /// The time until a pass is due, or nothing if one is.
    pub(super) fn time_left(&self, metadata: &ObjectMeta, now: Timestamp) -> Option<Duration> {
        let is_asked_for = metadata
            .labels
            .as_ref()
            .is_some_and(|labels| labels.contains_key(REFRESH_LABEL));
        let left = self.next_reconcile_time.as_ref()?.0.duration_since(now);
        let is_due =
            !left.is_positive() || is_asked_for || self.observed_generation != metadata.generation;
        if is_due {
            None
        } else {
            Some(left.unsigned_abs())
        }
    }

    pub(super) fn rest_for(&mut self, wait: Duration, generation: Option<i64>) {
        self.observed_generation = generation;
        self.next_reconcile_time = Timestamp::now().checked_add(wait).ok().map(Time);
    }
}

/// A resource with a [`Schedule`] in its status.
pub trait HasSchedule {
    /// The schedule, with the status created if there is none.
    fn schedule_mut(&mut self) -> &mut Schedule;
}

/// How long a ready object is left alone. The default is between 12 and 24 hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spread {
    least: Duration,
    jitter: Duration,
}

impl Default for Spread {
    fn default() -> Self {
        Self::new(Duration::from_hours(12), Duration::from_hours(12))
    }
}

impl Spread {
    /// For `least`, plus a random part of `jitter`.
    #[must_use]
    pub fn new(least: Duration, jitter: Duration) -> Self {
        Self { least, jitter }
    }

    pub(super) fn draw(self) -> Duration {
        const YEAR: Duration = Duration::from_hours(365 * 24);
        self.least.min(YEAR) + self.jitter.min(YEAR).mul_f64(fastrand::f64())
    }
}
