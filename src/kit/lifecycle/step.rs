//! What a step is, and what it can answer.

use std::error::Error;
use std::time::Duration;

use futures::future::BoxFuture;
use http::Extensions;
use kube::Client;

use crate::k8s::BoxError;

/// What a step is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Bring the world in line with the object.
    Process,
    /// Do first-time work, in place of `Process`, while the lifecycle's initializer is on the
    /// object.
    Initialize,
    /// Clean up after a deleted object, while one of the step's finalizers is on it.
    Finalize,
    /// Do last work, in place of `Finalize`, while the lifecycle's terminator is on a deleted
    /// object.
    Terminate,
}

impl Action {
    /// Whether the object is being deleted.
    #[must_use]
    pub fn is_finalize(self) -> bool {
        matches!(self, Self::Finalize | Self::Terminate)
    }

    /// The action's name in lower case, as metrics label it.
    #[must_use]
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Process => "process",
            Self::Initialize => "initialize",
            Self::Finalize => "finalize",
            Self::Terminate => "terminate",
        }
    }
}

/// How a step ended. Each message goes into the step's condition.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The work is done.
    #[default]
    Done,
    /// It is done for now; come back after this long. A finalizer stays.
    DoneUntil(Duration),
    /// It is under way; come back after this long. Later steps run, unless the object is being
    /// deleted.
    Pending(Duration, String),
    /// There was nothing to do.
    Skip(String),
    /// It cannot go on until the object changes. Later steps do not run.
    Stop(String),
    /// It cannot go on; come back after this long. Later steps do not run.
    StopFor(Duration, String),
    /// Later steps have nothing to do, and the object is ready.
    SkipRestReady(String),
    /// Later steps have nothing to do, and the object is not ready.
    SkipRestNotReady(String),
}

impl Outcome {
    /// [`Outcome::Pending`], from any text.
    pub fn pending(wait: Duration, message: impl Into<String>) -> Self {
        Self::Pending(wait, message.into())
    }

    /// [`Outcome::Skip`], from any text.
    pub fn skip(message: impl Into<String>) -> Self {
        Self::Skip(message.into())
    }

    /// [`Outcome::Stop`], from any text.
    pub fn stop(message: impl Into<String>) -> Self {
        Self::Stop(message.into())
    }

    /// [`Outcome::StopFor`], from any text.
    pub fn stop_for(wait: Duration, message: impl Into<String>) -> Self {
        Self::StopFor(wait, message.into())
    }

    /// A zero wait would spin, so it is the shortest sensible one.
    pub(super) fn requeue(&self) -> Option<Duration> {
        match self {
            Self::DoneUntil(wait) | Self::Pending(wait, _) | Self::StopFor(wait, _) => {
                Some((*wait).max(Duration::from_millis(10)))
            }
            _ => None,
        }
    }
}

/// The future of [`Step::run`].
pub type StepResult<'a> = BoxFuture<'a, Result<Outcome, BoxError>>;

/// One piece of a controller's work. Implement it to initialize or terminate, or to keep state;
/// otherwise a [function](super::Lifecycle::step_fn) will do.
pub trait Step<K>: Send + Sync {
    /// The type of its condition, such as `Workload`.
    fn name(&self) -> &'static str;

    /// The actions that it takes part in. A step with finalizers takes part in `Finalize` anyway.
    fn actions(&self) -> &'static [Action] {
        &[Action::Process]
    }

    /// Added to the object before the first pass, and removed once `Finalize` is done or skipped.
    fn finalizers(&self) -> &'static [&'static str] {
        &[]
    }

    /// Does the work. Changes to `object`'s metadata and status are saved after the last step.
    fn run<'a>(&'a self, action: Action, object: &'a mut K, context: &'a Context)
    -> StepResult<'a>;
}

/// What the steps of one pass share.
pub struct Context {
    client: Client,
    values: Extensions,
}

impl Context {
    pub(super) fn new(client: Client, values: Extensions) -> Self {
        Self { client, values }
    }

    /// The client of the object's cluster.
    #[must_use]
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Stores a value for the steps, one for each type.
    pub fn insert<T: Clone + Send + Sync + 'static>(&mut self, value: T) {
        self.values.insert(value);
    }

    /// The value of this type that the lifecycle was given, or that its prepare hook stored.
    #[must_use]
    pub fn get<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.values.get()
    }
}

/// A step's error, as error reporters see it.
#[non_exhaustive]
pub struct Failure<'a, K> {
    /// The step's name.
    pub step: &'a str,
    /// What it was asked to do.
    pub action: Action,
    /// The object, as the steps have left it.
    pub object: &'a K,
    /// What went wrong.
    pub error: &'a (dyn Error + Send + Sync + 'static),
}
