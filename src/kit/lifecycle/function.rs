//! Steps written as functions.

use super::{Action, Context, Outcome, Step, StepResult};
use crate::k8s::BoxError;

/// Any `async fn(&mut K, &Context) -> Result<Outcome, E>` whose error converts to a [`BoxError`].
///
/// An async closure is one too, if it names its types and captures nothing. Hand steps what they
/// need through [`Lifecycle::with_value`](super::Lifecycle::with_value).
pub trait StepFn<'a, K>: Send + Sync + 'static {
    /// Calls the function.
    fn start(&self, object: &'a mut K, context: &'a Context) -> StepResult<'a>;
}

// `AsyncFn` would be shorter, but cannot ask for a future that is `Send`.
impl<'a, K: 'a, F, Work, E> StepFn<'a, K> for F
where
    F: Fn(&'a mut K, &'a Context) -> Work + Send + Sync + 'static,
    Work: Future<Output = Result<Outcome, E>> + Send + 'a,
    E: Into<BoxError>,
{
    fn start(&self, object: &'a mut K, context: &'a Context) -> StepResult<'a> {
        let work = self(object, context);
        Box::pin(async move { work.await.map_err(Into::into) })
    }
}

type Function<K> = Box<dyn for<'a> StepFn<'a, K>>;

pub(super) struct FunctionStep<K> {
    pub(super) name: &'static str,
    pub(super) process: Function<K>,
    pub(super) finalizers: &'static [&'static str],
    pub(super) cleanup: Option<Function<K>>,
}

impl<K: 'static> Step<K> for FunctionStep<K> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn finalizers(&self) -> &'static [&'static str] {
        self.finalizers
    }

    fn run<'a>(
        &'a self,
        action: Action,
        object: &'a mut K,
        context: &'a Context,
    ) -> StepResult<'a> {
        match &self.cleanup {
            Some(cleanup) if action.is_finalize() => cleanup.start(object, context),
            _ => self.process.start(object, context),
        }
    }
}
