//! The answers that lookups share. A stream of refusals must not become a stream of API calls, so
//! answers are shared for a moment, and for longer while many sources are being asked about. A
//! caller can insist on a fresh one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::verdict::{Found, Lookup, Topic};

/// Past its budget, a server goes on with an answer that is up to this old.
pub(super) const KEPT_FOR: Duration = Duration::from_secs(30);
const MAX_KEPT: usize = 4096;
const MAX_KEPT_BYTES: usize = 32 << 20;
/// The budget for asking again: a burst of forty, and then twenty a second. A first question is
/// always asked.
const BURST: Duration = Duration::from_secs(2);
const COST: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(super) struct SharedAnswer {
    pub(super) asked: Instant,
    /// Empty until the API server has answered.
    pub(super) found: Arc<OnceCell<Found>>,
}

impl SharedAnswer {
    fn bytes(&self) -> usize {
        match self.found.get() {
            Some(Found::Json(document)) => document.root().raw().len(),
            _ => 0,
        }
    }
}

pub(super) struct RecentAnswers {
    answers: HashMap<Lookup, SharedAnswer>,
    fresh_for: Duration,
    /// When the budget will be whole again.
    rested_at: Option<Instant>,
}

impl RecentAnswers {
    pub(super) fn new(fresh_for: Duration) -> Self {
        Self {
            answers: HashMap::new(),
            fresh_for,
            rested_at: None,
        }
    }

    /// An answer that is good enough and was not asked for before `since`, or else an empty one to
    /// fill.
    pub(super) fn share(&mut self, lookup: &Lookup, since: Option<Instant>) -> SharedAnswer {
        let now = Instant::now();
        if let Some(answer) = self.answers.get(lookup).cloned()
            && since.is_none_or(|since| answer.asked >= since)
            && self.reuses(lookup.topic, &answer, now)
        {
            return answer;
        }
        self.make_room(now);
        let answer = SharedAnswer {
            asked: now,
            found: Arc::default(),
        };
        self.answers.insert(lookup.clone(), answer.clone());
        answer
    }

    fn reuses(&mut self, topic: Topic, answer: &SharedAnswer, now: Instant) -> bool {
        let age = now - answer.asked;
        let is_fresh = age < self.fresh_for;
        match (topic, answer.found.get()) {
            (Topic::Source, _) if is_fresh => true,
            // That a source is gone ends a hold, so that is never taken from an old answer.
            (Topic::Source, Some(Found::Json(list))) => {
                age < KEPT_FOR && list.root().get("items").has_children() && !self.spend(now)
            }
            // Without these a write cannot be judged at all, so a failure is tried again.
            (_, Some(Found::Unknown(_))) => false,
            _ => is_fresh,
        }
    }

    /// Whether there was budget left.
    fn spend(&mut self, now: Instant) -> bool {
        let rested_at = self.rested_at.map_or(now, |at| at.max(now));
        let has_budget = rested_at - now < BURST;
        if has_budget {
            self.rested_at = Some(rested_at + COST);
        }
        has_budget
    }

    fn make_room(&mut self, now: Instant) {
        self.answers.retain(|lookup, answer| {
            let kept_for = if lookup.topic == Topic::Source {
                KEPT_FOR
            } else {
                self.fresh_for
            };
            now - answer.asked < kept_for
        });
        let mut bytes: usize = self.answers.values().map(SharedAnswer::bytes).sum();
        while self.answers.len() >= MAX_KEPT || bytes > MAX_KEPT_BYTES {
            let Some(oldest) = self.remove_oldest() else {
                break;
            };
            bytes = bytes.saturating_sub(oldest.bytes());
        }
    }

    fn remove_oldest(&mut self) -> Option<SharedAnswer> {
        let (lookup, _) = self.answers.iter().min_by_key(|(_, answer)| answer.asked)?;
        let lookup = lookup.clone();
        self.answers.remove(&lookup)
    }
}
