//! The path of one review: gathering what its verdict needs, reaching that in time, and storing
//! what it leaves.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::block_in_place;
use tokio::time::{Instant, timeout_at};

use super::connection::Connection;
use super::shortlist::Shortlists;
use super::{Engine, response};
use crate::controller::Call;
use crate::ownership::{Exceptions, Object, Policy};
use crate::records::Record;
use crate::state::inquiry::Inquiry;
use crate::state::namespaces::Namespace;
use crate::verdict::{
    Answer, Cause, Context, Effort, Fetched, Ledger, MAX_STEPS, Needs, Review, ReviewError, Route,
    Suspended, Verb, Verdict, cannot_be_undone, look_up_parent,
};

/// The end of a review's time, which lookups leave for the verdict and for writing to the ledger.
const AFTER_THE_LOOKUPS: Duration = Duration::from_millis(500);
/// What a verdict may take on a thread that other reviews are waiting for: about two milliseconds.
const QUICK_STEPS: usize = 200_000;
/// In bytes. Merely reading a larger review takes that long. A smaller limit would cost memory,
/// since each further thread has a heap of its own.
const QUICK_SIZE: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum JudgingError {
    #[error(transparent)]
    NotAReview(#[from] ReviewError),
    #[error("the policies are not loaded yet")]
    NotReady,
}

#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub(super) arrived: Instant,
    /// Whatever is known by then is sent, since the API server is about to stop waiting.
    pub(super) deadline: Instant,
}

/// Unless `work` is quick, the thread's other tasks first move to another thread.
fn beside_the_others<T>(is_quick: bool, work: impl FnOnce() -> T) -> T {
    if is_quick {
        work()
    } else {
        block_in_place(work)
    }
}

impl Engine {
    /// The JSON answer to the review in `body`.
    pub(super) async fn review(
        &self,
        call: Call,
        body: &[u8],
        timing: Timing,
    ) -> Result<Vec<u8>, JudgingError> {
        let started = Instant::now();
        let is_small = body.len() <= QUICK_SIZE;
        let document = beside_the_others(is_small, || Review::scan(body))?;
        let review = Review::new(document.root())?;
        let shortlists = self.policies.load_full().ok_or(JudgingError::NotReady)?;
        let judging = Judging::new(self, call, &review, &shortlists, timing, is_small);
        let now = judging.now;
        let answer = judging.answer().await;

        let records = self.keep_records(&answer, &review, now);
        let reply = response::encode(&review, &answer, &records);
        self.metrics.count_review(call, &answer, started.elapsed());
        if (review.verb == Verb::Delete || review.begins_an_uninstall()) && !review.dry_run {
            self.metrics.count_held_back(&answer);
        }
        Ok(reply)
    }

    /// Gives each record's line.
    fn keep_records(
        &self,
        answer: &Answer<'_>,
        review: &Review<'_>,
        now: Timestamp,
    ) -> Vec<String> {
        let mut lines = Vec::new();
        for decision in &answer.decisions {
            lines.push(self.audit.keep(Record::new(decision, review, now)));
        }
        if let Some(change) = &answer.policy_change {
            lines.push(
                self.audit
                    .keep(Record::of_policy_change(change, review, now)),
            );
        }
        lines
    }
}

struct Judging<'a, 'p> {
    engine: &'a Engine,
    call: Call,
    review: &'a Review<'a>,
    shortlists: &'p Shortlists,
    now: Timestamp,
    deadline: Instant,
    /// Whether its verdict may still turn out to take next to no time.
    is_quick: bool,
    inquiry: Inquiry<'a>,
    /// The object's, if it is known.
    namespace: Option<Arc<Namespace>>,
    suspended: Suspended,
    /// The cluster's. Exceptions in the policy files stand in for them.
    exceptions: Option<Arc<Exceptions>>,
}

impl<'a, 'p> Judging<'a, 'p> {
    fn new(
        engine: &'a Engine,
        call: Call,
        review: &'a Review<'a>,
        shortlists: &'p Shortlists,
        timing: Timing,
        is_quick: bool,
    ) -> Self {
        let now = Timestamp::now();
        let connection = engine.connection.as_ref();
        let lookups = connection.map(|connection| &connection.lookups);
        let namespace =
            connection.and_then(|connection| connection.namespaces.get(&review.target.namespace));
        let suspended = engine.suspended(now);
        let files_have_exceptions = shortlists.policies.exceptions.all().next().is_some();
        let exceptions = match connection {
            Some(connection) if !files_have_exceptions => connection.exceptions.current(),
            _ => None,
        };
        Self {
            engine,
            call,
            review,
            shortlists,
            now,
            deadline: timing.deadline,
            is_quick,
            inquiry: Inquiry::new(lookups, timing.arrived, timing.deadline - AFTER_THE_LOOKUPS),
            namespace,
            suspended,
            exceptions,
        }
    }

    async fn answer(mut self) -> Answer<'p> {
        let mut policies = self.policies();
        // A namespace can be too new for the watch to have shown it.
        if self.namespace.is_none() && policies.iter().copied().any(Policy::selects_namespaces) {
            Box::pin(self.look_up_the_namespace()).await;
        }
        let mut has_confirmed = false;
        loop {
            // A lookup may have brought the ledger up to date.
            let ledger = self.engine.ledger();
            let ledger = ledger.as_deref().unwrap_or(Ledger::unknown());
            let answer = match self.verdict(&policies, ledger).await {
                Ok(answer) => answer,
                Err(wanted) => {
                    Box::pin(self.inquiry.fetch(wanted)).await;
                    continue;
                }
            };
            let lets_it_through = self.call != Call::Mutate && answer.denial.is_none();
            if lets_it_through
                && !has_confirmed
                && cannot_be_undone(self.shortlists.policies.iter(), self.review)
            {
                has_confirmed = true;
                if Box::pin(self.replace_old_answers()).await {
                    policies = self.policies();
                    continue;
                }
            }
            if self.call == Call::Check {
                // The same write also comes to `/validate`, which does all else.
                return Answer {
                    denial: answer.denial,
                    ..Answer::default()
                };
            }
            if let Some(answer) = self.with_its_notes_stored(answer, ledger).await {
                self.report_events(&answer);
                return answer;
            }
        }
    }

    fn policies(&self) -> Vec<&'p Policy> {
        self.shortlists
            .for_review(self.review, self.namespace.as_deref())
    }

    /// Nearly every verdict is quick. One that is not starts again on a thread of its own, when its
    /// turn has come.
    async fn verdict(&mut self, policies: &[&'p Policy], ledger: &Ledger) -> Needs<Answer<'p>> {
        let (answer, is_spent) =
            beside_the_others(self.is_quick, || self.judge(policies, ledger, QUICK_STEPS));
        if !is_spent {
            return answer;
        }
        self.is_quick = false;
        match timeout_at(self.deadline, self.engine.long_verdicts.acquire()).await {
            Ok(_turn) => {
                let (answer, _) = block_in_place(|| self.judge(policies, ledger, MAX_STEPS));
                answer
            }
            // The attempt that ran out of steps gave the answer for a write that is too large to
            // judge.
            Err(_) => answer,
        }
    }

    /// Also says whether it ran out of steps.
    fn judge(
        &self,
        policies: &[&'p Policy],
        ledger: &Ledger,
        steps: usize,
    ) -> (Needs<Answer<'p>>, bool) {
        let deadline = self.deadline;
        let effort = Effort::new(steps, move || Instant::now() > deadline);
        let digest_key = self.engine.digest_key.load();
        let namespace = self.namespace.as_deref();
        let context = Context {
            namespace_labels: namespace.map(|namespace| &namespace.labels),
            is_namespace_terminating: namespace.is_some_and(|namespace| namespace.is_terminating),
            is_namespace_deletable: namespace.is_some_and(|namespace| namespace.is_deletable),
            suspended: self.suspended,
            ledger,
            exceptions: self
                .exceptions
                .as_deref()
                .unwrap_or(&self.shortlists.policies.exceptions),
            effort: Some(&effort),
            digest_key: &digest_key,
            ..Context::new(
                self.now,
                &self.engine.own_namespace,
                &self.inquiry.looked_up,
            )
        };
        let route = if self.call == Call::Mutate {
            Route::Mutate
        } else {
            Route::Validate
        };
        let answer = Answer::new(route, policies, self.review, &context);
        (answer, effort.is_spent())
    }

    /// What a watch or an earlier review has seen may refuse a deletion, and never allow one. Says
    /// whether the verdict has to be reached again.
    async fn replace_old_answers(&mut self) -> bool {
        let mut has_changed = self.inquiry.insist_on_fresh_answers();
        let policies = self.shortlists.policies.iter();
        let mut protections = policies
            .flat_map(Policy::protections)
            .filter(|protection| protection.may_cover(&self.review.target, None));
        if let Some(seen) = self.namespace.clone()
            && (seen.is_terminating
                || protections
                    .any(|protection| seen.is_deletable || protection.selects_namespaces()))
        {
            self.look_up_the_namespace().await;
            has_changed |= self.namespace != Some(seen);
        }
        if self.suspended == Suspended::Everything {
            let fresh =
                Connection::suspension(&self.inquiry, &self.engine.own_namespace, self.now).await;
            self.suspended = fresh.unwrap_or(Suspended::AllButProtection);
            has_changed |= self.suspended != Suspended::Everything;
        }
        has_changed
    }

    async fn look_up_the_namespace(&mut self) {
        let name = &self.review.target.namespace;
        if !name.is_empty() {
            let namespace = Connection::namespace(&self.inquiry, name).await;
            self.namespace = namespace.map(Arc::new);
        }
    }

    /// Nothing if another deletion has been counted since `basis`, so that this one has to be
    /// judged again.
    async fn with_its_notes_stored(
        &self,
        mut answer: Answer<'p>,
        basis: &Ledger,
    ) -> Option<Answer<'p>> {
        if answer.amendments.is_empty() {
            return Some(answer);
        }
        let Some(Connection { ledger, .. }) = &self.engine.connection else {
            answer.without_the_ledger(Cause::LedgerUnavailable, "no cluster is connected");
            return Some(answer);
        };
        let queued = ledger.queue(&answer.amendments, basis)?;
        if let Some(why) = &queued.lost {
            answer.without_the_ledger(Cause::LedgerFull, why);
            answer.without_the_count(why);
        } else if let Err(error) =
            Box::pin(ledger.until_stored(&answer.amendments, &queued, self.deadline)).await
        {
            let cause = if ledger.is_forbidden() {
                Cause::LedgerForbidden
            } else {
                Cause::LedgerUnavailable
            };
            answer.without_the_ledger(cause, &format!("{error:#}"));
        }
        Some(answer)
    }

    fn report_events(&self, answer: &Answer<'_>) {
        let review = self.review;
        if review.dry_run {
            return;
        }
        let Some(connection) = &self.engine.connection else {
            return;
        };
        let acted_on = if answer.denial.is_some() {
            Verdict::Deny
        } else {
            Verdict::Defer
        };
        for decision in &answer.decisions {
            if !decision.enforces(acted_on) {
                continue;
            }
            let parent = match look_up_parent(review, &self.inquiry.looked_up) {
                Ok(Fetched::Found(parent)) => Some(Object::new(parent)),
                _ => None,
            };
            let object = match &parent {
                Some(parent) => parent,
                None if review.old.exists() => &review.old,
                None => &review.new,
            };
            if !connection.events.report(decision, review, object, self.now) {
                self.engine.metrics.events_suppressed.inc();
            }
        }
    }
}
