//! How long steps take, and how they end.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::{Action, Outcome};

type Labels = Vec<(&'static str, String)>;

/// Step metrics. Clones count together, so several lifecycles can share one registration.
#[derive(Clone, Debug)]
pub struct StepMetrics {
    durations: Family<Labels, Histogram>,
    errors: Family<Labels, Counter>,
    requeues: Family<Labels, Histogram>,
}

impl StepMetrics {
    /// Adds `lifecycle_subroutine_duration_seconds`, `lifecycle_subroutine_errors_total` and
    /// `lifecycle_subroutine_requeue_seconds` to `registry`.
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 4.0, 9))
            }),
            errors: Family::default(),
            requeues: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(1.0, 4.0, 8))
            }),
        };
        registry.register(
            "lifecycle_subroutine_duration_seconds",
            "Time spent in a step",
            metrics.durations.clone(),
        );
        registry.register(
            "lifecycle_subroutine_errors",
            "Steps that failed",
            metrics.errors.clone(),
        );
        registry.register(
            "lifecycle_subroutine_requeue_seconds",
            "Waits that steps asked for",
            metrics.requeues.clone(),
        );
        metrics
    }

    /// `outcome` is nothing for an error.
    pub(super) fn observe(
        &self,
        controller: &str,
        step: &str,
        action: Action,
        outcome: Option<&Outcome>,
        took: Duration,
    ) {
        let ending = match outcome {
            None => "error",
            Some(Outcome::Pending(..)) => "pending",
            Some(Outcome::Stop(_) | Outcome::StopFor(..)) => "stop",
            Some(_) => "ok",
        };
        let action = ("action", action.as_str());
        let ending = ("outcome", ending);
        self.durations
            .get_or_create(&labels(controller, step, &[action, ending]))
            .observe(took.as_secs_f64());
        if outcome.is_none() {
            self.errors
                .get_or_create(&labels(controller, step, &[action]))
                .inc();
        }
        if let Some(wait) = outcome.and_then(Outcome::requeue) {
            self.requeues
                .get_or_create(&labels(controller, step, &[ending]))
                .observe(wait.as_secs_f64());
        }
    }
}

fn labels(controller: &str, step: &str, more: &[(&'static str, &str)]) -> Labels {
    [("controller", controller), ("subroutine", step)]
        .iter()
        .chain(more)
        .map(|(key, value)| (*key, (*value).to_owned()))
        .collect()
}
