//! A reconcile loop made of ordered steps, with conditions, finalizers and spread resyncs.
//!
//! Write an `async fn` for each piece of work, list them in a [`Lifecycle`], and hand that a kube
//! `Controller`. `examples/operator` is a whole operator built this way.

mod conditions;
mod definition;
mod function;
mod metrics;
mod pass;
mod phase;
mod progress;
mod rebase;
mod run;
mod save;
mod spread;
mod step;

pub use conditions::HasConditions;
pub use definition::{Lifecycle, LifecycleError, Reconciled};
pub use function::StepFn;
pub use metrics::StepMetrics;
pub use spread::{HasSchedule, REFRESH_LABEL, Schedule, Spread};
pub use step::{Action, Context, Failure, Outcome, Step, StepResult};
