//! Running the steps in turn, and keeping track of how far they got.

use std::time::{Duration, Instant};

use kube::ResourceExt;

use super::conditions::{self, ConditionState, READY, condition_type};
use super::phase::Phase;
use super::{Action, Context, Failure, Lifecycle, LifecycleError, Outcome, Reconciled, Step};
use crate::k8s::BoxError;

/// For what would otherwise wait on a watch event that may never come.
pub(super) const SOON: Duration = Duration::from_secs(1);
const BLOCKED_DELETION_RETRY: Duration = Duration::from_secs(10);

/// How far the steps got.
#[derive(Default)]
pub(super) struct PassProgress {
    pub(super) requeue: Option<Duration>,
    pub(super) error: Option<LifecycleError>,
    pub(super) skipped_rest: bool,
    /// What keeps the object from being ready.
    obstacle: Option<ConditionState>,
}

impl PassProgress {
    pub(super) fn come_back_within(&mut self, wait: Duration) {
        self.requeue = Some(self.requeue.map_or(wait, |known| known.min(wait)));
    }

    pub(super) fn is_settled(&self) -> bool {
        self.obstacle.is_none() && self.requeue.is_none()
    }

    /// `Ready` tells of the step that ended the pass, or else of the first that is pending.
    fn record(&mut self, step: &str, result: Result<Outcome, BoxError>) {
        let state = state_of(&result);
        if let Some(wait) = result.as_ref().ok().and_then(Outcome::requeue) {
            self.come_back_within(wait);
        }
        match result {
            Ok(Outcome::Done | Outcome::DoneUntil(_) | Outcome::Skip(_)) => {}
            Ok(Outcome::Pending(..)) => {
                self.obstacle.get_or_insert(state);
            }
            Ok(Outcome::Stop(_) | Outcome::StopFor(..)) => self.obstacle = Some(state),
            Ok(Outcome::SkipRestReady(_)) => self.skipped_rest = true,
            Ok(Outcome::SkipRestNotReady(message)) => {
                self.skipped_rest = true;
                self.obstacle = Some(ConditionState::new(Some(false), "Stopped", &message));
            }
            Err(error) => {
                self.obstacle = Some(state);
                self.error = Some(LifecycleError::Step(step.to_owned(), error));
            }
        }
    }

    fn ends_here(&self, phase: Phase<'_>) -> bool {
        let has_failed = self
            .obstacle
            .as_ref()
            .is_some_and(|obstacle| obstacle.holds == Some(false));
        // Cleaning up out of order could remove what an unfinished step still needs.
        has_failed || self.skipped_rest || (phase.is_deleting() && !self.is_settled())
    }

    /// A deletion that ended early must be taken up again, even if no step asked for that.
    fn resume_deletion(&mut self) {
        let wait = if self.skipped_rest {
            SOON
        } else {
            BLOCKED_DELETION_RETRY
        };
        self.requeue.get_or_insert(wait);
    }
}

/// A step, and what it is asked to do.
struct StepTask<'a, K> {
    step: &'a dyn Step<K>,
    action: Action,
}

impl<K: Reconciled> StepTask<'_, K> {
    fn condition_type(&self) -> String {
        condition_type(self.step.name(), self.action)
    }

    /// A finalizer that a later step shares stays for that step, unless that is skipped.
    fn release_finalizers(&self, object: &mut K, outcome: &Outcome, later: &[Self]) {
        let still_to_run = match outcome {
            Outcome::Done | Outcome::Skip(_) | Outcome::SkipRestNotReady(_) => later,
            Outcome::SkipRestReady(_) => &[],
            Outcome::DoneUntil(_)
            | Outcome::Pending(..)
            | Outcome::Stop(_)
            | Outcome::StopFor(..) => return,
        };
        object
            .finalizers_mut()
            .retain(|name| !self.uses(name) || still_to_run.iter().any(|task| task.uses(name)));
    }

    fn uses(&self, finalizer: &str) -> bool {
        self.step.finalizers().contains(&finalizer)
    }
}

impl<K: Reconciled> Lifecycle<K> {
    pub(super) async fn run_steps(
        &self,
        object: &mut K,
        context: &Context,
        phase: Phase<'_>,
    ) -> PassProgress {
        let agenda = self.agenda(object, phase);
        self.add_missing_conditions(object, &agenda);
        let mut progress = PassProgress::default();
        let mut remaining = agenda.iter();
        while let Some(task) = remaining.next() {
            let result = self.run_task(task, object, context).await;
            if let Ok(outcome) = &result {
                if task.action == Action::Finalize {
                    task.release_finalizers(object, outcome, remaining.as_slice());
                }
                self.mark_skipped(object, outcome, remaining.as_slice());
            }
            progress.record(task.step.name(), result);
            if progress.ends_here(phase) {
                if phase.is_deleting() {
                    progress.resume_deletion();
                }
                break;
            }
        }
        let ready = match &progress.obstacle {
            Some(obstacle) => obstacle.clone(),
            None => ConditionState::of(Ok(&Outcome::Done)),
        };
        self.set_condition(object, READY, ready);
        progress
    }

    /// The steps that have something to do, in the order in which they run.
    fn agenda(&self, object: &K, phase: Phase<'_>) -> Vec<StepTask<'_, K>> {
        let mut agenda = Vec::new();
        for step in self.steps.iter().map(Box::as_ref) {
            if let Some(action) = phase.action_of(step, object.finalizers()) {
                agenda.push(StepTask { step, action });
            }
        }
        if phase.is_deleting() {
            agenda.reverse();
        }
        agenda
    }

    /// Runs one step, and tells the metrics, its condition and the error reporters how it ended.
    async fn run_task(
        &self,
        task: &StepTask<'_, K>,
        object: &mut K,
        context: &Context,
    ) -> Result<Outcome, BoxError> {
        let StepTask { step, action } = *task;
        let started = Instant::now();
        let result = step.run(action, object, context).await;
        if let Some(metrics) = &self.metrics {
            metrics.observe(
                &self.name,
                step.name(),
                action,
                result.as_ref().ok(),
                started.elapsed(),
            );
        }
        self.set_condition(object, &task.condition_type(), state_of(&result));
        if let Err(error) = &result {
            let failure = Failure {
                step: step.name(),
                action,
                object: &*object,
                error: &**error,
            };
            for report in &self.reporters {
                report(&failure);
            }
        }
        result
    }

    fn add_missing_conditions(&self, object: &mut K, agenda: &[StepTask<'_, K>]) {
        let Some(conditions) = self.conditions else {
            return;
        };
        for type_ in agenda.iter().map(StepTask::condition_type) {
            if !conditions(object).iter().any(|known| known.type_ == type_) {
                self.set_condition(object, &type_, ConditionState::new(None, "Unknown", ""));
            }
        }
    }

    fn mark_skipped(&self, object: &mut K, outcome: &Outcome, later: &[StepTask<'_, K>]) {
        let (is_ready, message) = match outcome {
            Outcome::SkipRestReady(message) => (true, message),
            Outcome::SkipRestNotReady(message) => (false, message),
            _ => return,
        };
        for task in later {
            self.set_condition(
                object,
                &task.condition_type(),
                ConditionState::new(Some(is_ready), "Skipped", message),
            );
        }
    }

    fn set_condition(&self, object: &mut K, type_: &str, state: ConditionState) {
        let generation = object.meta().generation;
        if let Some(conditions) = self.conditions {
            conditions::set(conditions(object), type_, state, generation);
        }
    }
}

fn state_of(result: &Result<Outcome, BoxError>) -> ConditionState {
    ConditionState::of(result.as_ref().map_err(|error| &**error as _))
}
