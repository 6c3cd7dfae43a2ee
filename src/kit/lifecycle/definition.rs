//! What a lifecycle consists of, and how one is put together.

use std::fmt::Debug;

use futures::future::BoxFuture;
use http::Extensions;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::function::FunctionStep;
use super::{
    Context, Failure, HasConditions, HasSchedule, Schedule, Spread, Step, StepFn, StepMetrics,
};
use crate::k8s::BoxError;

/// A typed Kubernetes resource that a [`Lifecycle`] can look after.
pub trait Reconciled:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<
    K: Resource<DynamicType = ()>
        + Clone
        + Debug
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static,
> Reconciled for K
{
}

/// Why a pass failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LifecycleError {
    /// The prepare hook failed.
    #[error("cannot prepare the pass")]
    Prepare(#[source] BoxError),
    /// The named step failed.
    #[error("step {0} failed")]
    Step(String, #[source] BoxError),
    /// The object could not be read or saved.
    #[error("cannot read or save the object")]
    Api(#[from] kube::Error),
    /// A step failed, and then the object could not be saved either.
    #[error("cannot save the object ({1}) after a failure")]
    StepAndSave(#[source] Box<LifecycleError>, kube::Error),
}

type Prepare<K> = Box<
    dyn for<'a> Fn(&'a K, &'a mut Context) -> BoxFuture<'a, Result<(), BoxError>> + Send + Sync,
>;
type Reporter<K> = Box<dyn Fn(&Failure<'_, K>) + Send + Sync>;
type Accessor<K, T> = fn(&mut K) -> &mut T;

/// The steps of one controller, and how their results are kept.
#[must_use]
pub struct Lifecycle<K> {
    pub(super) name: String,
    pub(super) client: Client,
    pub(super) steps: Vec<Box<dyn Step<K>>>,
    pub(super) conditions: Option<Accessor<K, Vec<Condition>>>,
    pub(super) spread: Option<(Spread, Accessor<K, Schedule>)>,
    pub(super) initializer: Option<String>,
    pub(super) terminator: Option<String>,
    pub(super) values: Extensions,
    pub(super) prepare: Option<Prepare<K>>,
    pub(super) reporters: Vec<Reporter<K>>,
    pub(super) metrics: Option<StepMetrics>,
    pub(super) is_read_only: bool,
    pub(super) patches_spec: bool,
}

impl<K: Reconciled> Lifecycle<K> {
    /// `name` labels the metrics, and is the field manager of the lifecycle's own writes.
    pub fn new(name: impl Into<String>, client: Client) -> Self {
        Self {
            name: name.into(),
            client,
            steps: Vec::new(),
            conditions: None,
            spread: None,
            initializer: None,
            terminator: None,
            values: Extensions::new(),
            prepare: None,
            reporters: Vec::new(),
            metrics: None,
            is_read_only: false,
            patches_spec: false,
        }
    }

    /// Adds a step. Steps run in order, and in reverse while the object is being deleted.
    pub fn step(mut self, step: impl Step<K> + 'static) -> Self {
        self.steps.push(Box::new(step));
        self
    }

    /// Adds a step that is an `async fn(&mut K, &Context) -> Result<Outcome, E>`. `name` is the
    /// type of its condition.
    pub fn step_fn(self, name: &'static str, process: impl for<'a> StepFn<'a, K>) -> Self {
        self.step(FunctionStep {
            name,
            process: Box::new(process),
            finalizers: &[],
            cleanup: None,
        })
    }

    /// Like [`step_fn`](Self::step_fn), and `finalizers` hold a deleted object until `cleanup` is
    /// done.
    pub fn step_fn_with_cleanup(
        self,
        name: &'static str,
        process: impl for<'a> StepFn<'a, K>,
        finalizers: &'static [&'static str],
        cleanup: impl for<'a> StepFn<'a, K>,
    ) -> Self {
        self.step(FunctionStep {
            name,
            process: Box::new(process),
            finalizers,
            cleanup: Some(Box::new(cleanup)),
        })
    }

    /// Puts a clone of `value` into the [`Context`] of every pass. There is one value for each
    /// type.
    pub fn with_value<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        self.values.insert(value);
        self
    }

    /// Keeps a condition for each step, and `Ready`.
    pub fn with_conditions(self) -> Self
    where
        K: HasConditions,
    {
        Self {
            conditions: Some(K::conditions_mut),
            ..self
        }
    }

    /// Leaves a ready object alone until it changes, its time comes, or it gets
    /// [`REFRESH_LABEL`](super::REFRESH_LABEL).
    pub fn with_spread(self, spread: Spread) -> Self
    where
        K: HasSchedule,
    {
        Self {
            spread: Some((spread, K::schedule_mut)),
            ..self
        }
    }

    /// While `name` is in `status.initializers`, steps initialize. It is removed once all are done.
    pub fn with_initializer(self, name: impl Into<String>) -> Self {
        Self {
            initializer: Some(name.into()),
            ..self
        }
    }

    /// While `name` is in `status.terminators` of a deleted object, steps terminate. It is removed
    /// once all are done.
    pub fn with_terminator(self, name: impl Into<String>) -> Self {
        Self {
            terminator: Some(name.into()),
            ..self
        }
    }

    /// Runs before the steps, to put what they share into the [`Context`].
    pub fn with_prepare(
        self,
        prepare: impl for<'a> Fn(&'a K, &'a mut Context) -> BoxFuture<'a, Result<(), BoxError>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self {
            prepare: Some(Box::new(prepare)),
            ..self
        }
    }

    /// Adds a function that is told of every step's error.
    pub fn with_error_reporter(
        mut self,
        report: impl Fn(&Failure<'_, K>) + Send + Sync + 'static,
    ) -> Self {
        self.reporters.push(Box::new(report));
        self
    }

    /// Measures each step.
    pub fn with_metrics(self, metrics: StepMetrics) -> Self {
        Self {
            metrics: Some(metrics),
            ..self
        }
    }

    /// Runs the steps, but saves nothing and adds no finalizer.
    pub fn read_only(self) -> Self {
        Self {
            is_read_only: true,
            ..self
        }
    }

    /// Also saves what steps change outside `metadata` and `status`.
    pub fn with_spec_patch(self) -> Self {
        Self {
            patches_spec: true,
            ..self
        }
    }
}
