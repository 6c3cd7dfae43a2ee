//! One pass over one object: read it, run the steps, and save what they changed.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;

use super::phase::Phase;
use super::progress::{PassProgress, SOON};
use super::save::LiveObject;
use super::{Context, Lifecycle, LifecycleError, REFRESH_LABEL, Reconciled};
use crate::k8s::has_code;

impl<K: Reconciled> Lifecycle<K> {
    /// Runs one pass over the named object, and gives the time until the next one is wanted.
    ///
    /// # Errors
    ///
    /// The prepare hook or a step failed, or the object could not be read or saved.
    pub async fn reconcile(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Duration>, LifecycleError> {
        let Some(mut live) = self.fetch_with_finalizers(namespace, name).await? else {
            return Ok(None);
        };
        let mut object = live.object()?;
        let phase = Phase::of(
            &json_of(&object)?,
            self.initializer.as_deref(),
            self.terminator.as_deref(),
        );
        if let Some(rest) = self.rest_left(&object, phase) {
            return Ok(Some(rest));
        }

        let context = self.prepared_context(&object).await?;
        let mut progress = self.run_steps(&mut object, &context, phase).await;
        let changed = self.conclude(object, phase, &mut progress)?;
        let saved = if self.is_read_only {
            Ok(())
        } else {
            live.save(&changed, self.patches_spec).await
        };
        match (progress.error, saved) {
            (None, Ok(())) => Ok(progress.requeue),
            (None, Err(error)) if has_code(&error, 409) => Ok(Some(SOON)),
            (None, Err(error)) => Err(error.into()),
            (Some(failed), Ok(())) => Err(failed),
            (Some(failed), Err(error)) => Err(LifecycleError::StepAndSave(failed.into(), error)),
        }
    }

    /// Finalizers are saved before any step runs, so that no work is left without its cleanup.
    async fn fetch_with_finalizers(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<LiveObject<K>>, kube::Error> {
        let Some(mut live) =
            LiveObject::<K>::fetch(&self.client, &self.name, namespace, name).await?
        else {
            return Ok(None);
        };
        let mut object = live.object()?;
        if object.meta().deletion_timestamp.is_none()
            && !self.is_read_only
            && self.add_finalizers(&mut object)
        {
            live.save(&json_of(&object)?, false).await?;
        }
        Ok((!live.is_gone()).then_some(live))
    }

    fn add_finalizers(&self, object: &mut K) -> bool {
        let before = object.finalizers().len();
        for finalizer in self.steps.iter().flat_map(|step| step.finalizers()) {
            if !object
                .finalizers()
                .iter()
                .any(|present| present == finalizer)
            {
                object.finalizers_mut().push((*finalizer).to_owned());
            }
        }
        object.finalizers().len() > before
    }

    /// How much longer the spread leaves the object alone.
    fn rest_left(&self, object: &K, phase: Phase<'_>) -> Option<Duration> {
        if phase != Phase::Processing {
            return None;
        }
        let (_, schedule) = self.spread?;
        schedule(&mut object.clone()).time_left(object.meta(), Timestamp::now())
    }

    async fn prepared_context(&self, object: &K) -> Result<Context, LifecycleError> {
        let mut context = Context::new(self.client.clone(), self.values.clone());
        if let Some(prepare) = &self.prepare {
            prepare(object, &mut context)
                .await
                .map_err(LifecycleError::Prepare)?;
        }
        Ok(context)
    }

    /// The object to save. Once the steps have settled, it leaves its marker behind or begins to
    /// rest.
    fn conclude(
        &self,
        mut object: K,
        phase: Phase<'_>,
        progress: &mut PassProgress,
    ) -> Result<Value, kube::Error> {
        let is_marker_done = match phase {
            Phase::Initializing(_) => progress.is_settled() && !progress.skipped_rest,
            Phase::Terminating(_) => progress.is_settled(),
            Phase::Processing | Phase::Finalizing => false,
        };
        if is_marker_done {
            // The steps have still to process, or to finalize.
            progress.come_back_within(SOON);
            return Ok(phase.without_marker(json_of(&object)?));
        }
        if progress.is_settled() && !phase.is_deleting() {
            self.begin_rest(&mut object, progress);
        }
        json_of(&object)
    }

    fn begin_rest(&self, object: &mut K, progress: &mut PassProgress) {
        let Some((spread, schedule)) = self.spread else {
            return;
        };
        if let Some(labels) = &mut object.meta_mut().labels {
            labels.remove(REFRESH_LABEL);
        }
        let wait = spread.draw();
        let generation = object.meta().generation;
        schedule(object).rest_for(wait, generation);
        progress.come_back_within(wait);
    }
}

fn json_of<K: Reconciled>(object: &K) -> Result<Value, kube::Error> {
    serde_json::to_value(object).map_err(kube::Error::SerdeError)
}
