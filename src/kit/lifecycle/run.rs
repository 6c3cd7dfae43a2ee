//! Running a lifecycle under a kube `Controller`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::controller::{Action as Next, Controller};

use super::conditions::with_causes;
use super::{Lifecycle, LifecycleError, Reconciled};

const MAX_RETRY_DELAY: Duration = Duration::from_mins(5);
/// Enough to take one second past [`MAX_RETRY_DELAY`].
const MAX_DOUBLINGS: u32 = 9;
/// Objects that were deleted while failing would otherwise be remembered for ever.
const MAX_FAILING_OBJECTS: usize = 10_000;

impl<K: Reconciled> Lifecycle<K> {
    /// Reconciles what `controller` watches until it stops. A failing object is tried again after a
    /// second, and then ever more slowly, up to five minutes. Each pass reads its object afresh, so
    /// the controller may watch `PartialObjectMeta<K>`, where one undecodable object stops no
    /// other.
    pub async fn run<W: Reconciled>(self, controller: Controller<W>) {
        let reconciler = Arc::new(Reconciler {
            lifecycle: self,
            retries: RetryDelays::default(),
        });
        controller
            .run(
                reconcile,
                |object, error, reconciler| reconciler.retry(&*object, error),
                reconciler,
            )
            .for_each(|_| async {})
            .await;
    }
}

struct Reconciler<K> {
    lifecycle: Lifecycle<K>,
    retries: RetryDelays,
}

impl<K> Reconciler<K> {
    fn retry(&self, object: &impl ResourceExt, error: &LifecycleError) -> Next {
        // The target is the public module, which is what log filters name.
        tracing::warn!(
            target: "tenure::kit::lifecycle",
            controller = self.lifecycle.name,
            object = object.name_any(),
            error = with_causes(error),
            "a pass failed"
        );
        Next::requeue(self.retries.next(object.uid()))
    }
}

async fn reconcile<K: Reconciled, W: Reconciled>(
    object: Arc<W>,
    reconciler: Arc<Reconciler<K>>,
) -> Result<Next, LifecycleError> {
    let namespace = object.namespace();
    let name = object.name_any();
    let requeue = reconciler
        .lifecycle
        .reconcile(namespace.as_deref(), &name)
        .await?;
    reconciler.retries.reset(object.uid());
    Ok(requeue.map_or_else(Next::await_change, Next::requeue))
}

/// How often each failing object's delay has doubled, by UID.
#[derive(Default)]
struct RetryDelays(Mutex<HashMap<String, u32>>);

impl RetryDelays {
    fn next(&self, uid: Option<String>) -> Duration {
        let mut failing = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if failing.len() > MAX_FAILING_OBJECTS {
            failing.clear();
        }
        let doublings = failing
            .entry(uid.unwrap_or_default())
            .and_modify(|doublings| *doublings = (*doublings + 1).min(MAX_DOUBLINGS))
            .or_default();
        Duration::from_secs(1 << *doublings).min(MAX_RETRY_DELAY)
    }

    fn reset(&self, uid: Option<String>) {
        let mut failing = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        failing.remove(&uid.unwrap_or_default());
    }
}
