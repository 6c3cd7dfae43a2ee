//! The lookups of one verdict.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::lookups::{Answered, Lookups};
use crate::k8s::memory::MemoryShare;
use crate::verdict::{Found, LookedUp, Lookup, Needs, Topic};

/// For all answers but a search's, which has its share of the replica's budget.
const MAX_BYTES: usize = 32 << 20;
const LOOKUPS_AT_ONCE: usize = 16;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);

impl Lookups {
    /// Runs `ask` until it needs no further lookup, for work that no API server is waiting for.
    pub(crate) async fn settle<T>(&self, ask: impl FnMut(&LookedUp) -> Needs<T>) -> T {
        let now = Instant::now();
        let inquiry = Inquiry::new(Some(self), now, now + COMMAND_TIMEOUT);
        inquiry.settle(ask).await
    }
}

pub(crate) struct Inquiry<'l> {
    lookups: Option<&'l Lookups>,
    pub(crate) looked_up: LookedUp,
    began: Instant,
    deadline: Instant,
    /// The lookups whose answers are from before it began.
    outdated: Vec<Lookup>,
    takes_only_fresh_answers: bool,
    bytes: usize,
    /// Held so that the searches' answers count against the budget while they are kept here.
    searches: Vec<Arc<MemoryShare>>,
}

impl<'l> Inquiry<'l> {
    /// Without `lookups`, or past the deadline, each lookup goes unanswered.
    pub(crate) fn new(lookups: Option<&'l Lookups>, began: Instant, deadline: Instant) -> Self {
        Self {
            lookups,
            looked_up: if lookups.is_some() {
                LookedUp::default()
            } else {
                LookedUp::without_a_cluster()
            },
            began,
            deadline,
            outdated: Vec::new(),
            takes_only_fresh_answers: false,
            bytes: 0,
            searches: Vec::new(),
        }
    }

    /// Runs `ask` until it needs no further lookup.
    pub(crate) async fn settle<T>(mut self, mut ask: impl FnMut(&LookedUp) -> Needs<T>) -> T {
        loop {
            match ask(&self.looked_up) {
                Ok(result) => return result,
                Err(wanted) => self.fetch(wanted).await,
            }
        }
    }

    pub(crate) async fn fetch(&mut self, wanted: Vec<Lookup>) {
        for batch in wanted.chunks(LOOKUPS_AT_ONCE) {
            let answers = join_all(batch.iter().map(|lookup| self.find(lookup))).await;
            for (lookup, answered) in batch.iter().zip(answers) {
                self.keep(lookup, answered);
            }
        }
    }

    fn keep(&mut self, lookup: &Lookup, answered: Answered) {
        if answered.asked.is_none_or(|asked| asked < self.began) {
            self.outdated.push(lookup.clone());
        }
        if let Some(memory) = answered.memory {
            self.searches.push(memory);
        } else if let Found::Json(document) = &answered.found {
            self.bytes += document.root().raw().len();
        }
        self.looked_up.add(lookup.clone(), answered.found);
    }

    /// One answer, which the verdict does not ask for itself.
    pub(crate) async fn find_fresh(&self, lookup: &Lookup) -> Found {
        let Some(lookups) = self.lookups else {
            return Found::Missing;
        };
        let answered = lookups.find(lookup, Some(self.began), self.deadline).await;
        answered.found
    }

    async fn find(&self, lookup: &Lookup) -> Answered {
        let Some(lookups) = self.lookups else {
            return Answered::now(Found::Missing);
        };
        if self.bytes > MAX_BYTES && !matches!(lookup.topic, Topic::Ledger | Topic::Notes) {
            return Answered::now(Found::Unknown("there is too much to read".to_owned()));
        }
        let since = self.takes_only_fresh_answers.then_some(self.began);
        lookups.find(lookup, since, self.deadline).await
    }

    /// Forgets each answer that is from before the review, and takes no more of those. Says whether
    /// there was any.
    pub(crate) fn insist_on_fresh_answers(&mut self) -> bool {
        if self.takes_only_fresh_answers {
            return false;
        }
        self.takes_only_fresh_answers = true;
        for lookup in &self.outdated {
            self.looked_up.forget(lookup);
        }
        !self.outdated.is_empty()
    }
}
