//! The lookups of one verdict.

use std::sync::Arc;

use futures::future::join_all;
use tokio::time::Instant;

use super::lookups::{Answered, Lookups};
use crate::k8s::memory::Share;
use crate::verdict::{Found, LookedUp, Lookup, Needs, Topic};

/// For all answers but a search's, which has its share of the replica's budget.
const MAX_BYTES: usize = 32 << 20;
const LOOKUPS_AT_ONCE: usize = 16;

pub(crate) struct Inquiry<'l> {
    lookups: Option<&'l Lookups>,
    pub(crate) looked_up: LookedUp,
    began: Instant,
    deadline: Instant,
    /// The lookups whose answers are from before it began.
    outdated: Vec<Lookup>,
    takes_only_fresh_answers: bool,
    bytes: usize,
    searches: Vec<Arc<Share>>,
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
            for (
                lookup,
                Answered {
                    found,
                    asked,
                    memory,
                },
            ) in batch.iter().zip(answers)
            {
                if asked.is_none_or(|asked| asked < self.began) {
                    self.outdated.push(lookup.clone());
                }
                if let (Found::Json(document), None) = (&found, &memory) {
                    self.bytes += document.root().raw().len();
                }
                self.searches.extend(memory);
                self.looked_up.add(lookup.clone(), found);
            }
        }
    }

    /// One answer, which the verdict does not ask for itself.
    pub(crate) async fn find_fresh(&self, lookup: &Lookup) -> Found {
        match self.lookups {
            Some(lookups) => {
                lookups
                    .find(lookup, Some(self.began), self.deadline)
                    .await
                    .found
            }
            None => Found::Missing,
        }
    }

    async fn find(&self, lookup: &Lookup) -> Answered {
        let since = self.takes_only_fresh_answers.then_some(self.began);
        match self.lookups {
            Some(_) if self.bytes > MAX_BYTES && lookup.topic != Topic::Ledger => {
                Answered::now(Found::Unknown("there is too much to read".to_owned()))
            }
            Some(lookups) => lookups.find(lookup, since, self.deadline).await,
            None => Answered::now(Found::Missing),
        }
    }

    /// Forgets each answer that is from before the review, and takes no more of those. Says whether there was any.
    pub(crate) fn insist_on_fresh_answers(&mut self) -> bool {
        if std::mem::replace(&mut self.takes_only_fresh_answers, true) {
            return false;
        }
        self.outdated
            .iter()
            .for_each(|lookup| self.looked_up.forget(lookup));
        !self.outdated.is_empty()
    }
}
