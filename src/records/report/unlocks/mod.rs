//! Each unlock's story: who opened it, why, for how long, and what was written under it.
//!
//! Replicas' logs are read one after the other, so the pieces are kept and put in order at the end.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use super::writes::{Answer, Grant, Write};
use crate::verdict::{Reason, Verdict};

/// Steps and changes each have this much, so that a busy unlock cannot hide another's opening.
const MAX_BYTES: usize = 16 << 20;
/// Roughly what an entry takes beside its texts.
const ENTRY_BYTES: usize = 512;

/// An Unlock's namespace and name, or the object that has the annotations.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Scope {
    pub(crate) namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) object: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cluster: Option<String>,
}

/// An opening, a renewal or a closing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Step {
    pub(crate) time: Timestamp,
    pub(crate) user: String,
    pub(crate) reason: String,
    pub(crate) until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Outcome {
    Changed,
    /// A kept fix stayed in place.
    HeldOff,
    /// By a policy that does not honour the unlock.
    Refused,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Edit {
    pub(crate) user: String,
    pub(crate) operation: String,
    pub(crate) object: String,
    pub(crate) outcome: Outcome,
    pub(crate) fields: BTreeSet<String>,
    pub(crate) more_fields: usize,
}

/// The same edit, made once or more.
#[derive(Debug, Serialize)]
pub(crate) struct Change {
    #[serde(flatten)]
    pub(crate) edit: Edit,
    pub(crate) first: Timestamp,
    pub(crate) last: Timestamp,
    pub(crate) count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum State {
    Open,
    Closed,
    Expired,
    /// The records give no end.
    Unknown,
}

#[derive(Debug, Serialize)]
pub(crate) struct Unlock {
    #[serde(flatten)]
    pub(crate) scope: Scope,
    pub(crate) reason: String,
    pub(crate) state: State,
    /// The time of its first record, which is the opening unless that was not read.
    pub(crate) first: Timestamp,
    pub(crate) opened: Option<Step>,
    pub(crate) renewals: Vec<Step>,
    pub(crate) closed: Option<Step>,
    pub(crate) until: Option<Timestamp>,
    /// From the opening to the closing, or else to `until`.
    pub(crate) seconds: Option<i64>,
    pub(crate) changes: Vec<Change>,
}

impl Unlock {
    fn new(scope: Scope, first: Timestamp, reason: &str, until: Option<Timestamp>) -> Self {
        Self {
            scope,
            reason: reason.to_owned(),
            state: State::Unknown,
            first,
            opened: None,
            renewals: Vec::new(),
            closed: None,
            until,
            seconds: None,
            changes: Vec::new(),
        }
    }

    /// Whether a record at `time` is about this unlock, and not about a later one of the same name.
    fn takes(&self, time: Timestamp, event: &Event) -> bool {
        let (reason, until) = event.terms();
        let is_open = self.closed.is_none()
            && self
                .until
                .map_or(reason == self.reason, |until| time <= until);
        match event {
            Event::Opened(_) => is_open,
            // A replica may learn late of the closing, and an expired Unlock is deleted some day.
            _ => is_open || until.map_or(reason == self.reason, |until| Some(until) == self.until),
        }
    }

    fn add(&mut self, event: Event) {
        match event {
            Event::Opened(step) => {
                // Replicas' clocks differ, so a write can seem to come just before its opening.
                let is_first =
                    self.opened.is_none() && self.renewals.is_empty() && self.until == step.until;
                self.until = step.until;
                if is_first {
                    self.opened = Some(step);
                } else {
                    self.renewals.push(step);
                }
            }
            Event::Changed(change, _, until) => {
                let mut steps = self.opened.iter().chain(&self.renewals);
                // An end that no step gave shows a renewal that was not read.
                if !steps.any(|step| step.until == until) {
                    self.until = self.until.max(until);
                }
                self.changes.push(change);
            }
            Event::Closed(step)
                if self.closed.is_none() && self.until.is_none_or(|until| step.time <= until) =>
            {
                self.closed = Some(step);
            }
            Event::Closed(_) => {}
        }
    }

    fn settle(&mut self, now: Timestamp) {
        self.state = match (&self.closed, self.until) {
            (Some(_), _) => State::Closed,
            (None, Some(until)) if until > now => State::Open,
            (None, Some(_)) => State::Expired,
            (None, None) => State::Unknown,
        };
        let end = self.closed.as_ref().map(|step| step.time).or(self.until);
        self.seconds = self
            .opened
            .as_ref()
            .zip(end)
            .map(|(step, end)| (end.as_second() - step.time.as_second()).max(0));
    }
}

enum Event {
    Opened(Step),
    Changed(Change, String, Option<Timestamp>),
    Closed(Step),
}

impl Event {
    /// The unlock's reason and end, as the record gave them.
    fn terms(&self) -> (&str, Option<Timestamp>) {
        match self {
            Self::Opened(step) | Self::Closed(step) => (&step.reason, step.until),
            Self::Changed(_, reason, until) => (reason, *until),
        }
    }

    /// One write can open an unlock and use it, or use it and close it.
    fn order(&self) -> (Timestamp, u8) {
        match self {
            Self::Opened(step) => (step.time, 0),
            Self::Changed(change, ..) => (change.first, 1),
            Self::Closed(step) => (step.time, 2),
        }
    }
}

/// An edit, the unlock's reason and end, and the opening before it: a name can be used again.
type Repeated = (Edit, String, Option<Timestamp>, Option<Timestamp>);

#[derive(Default)]
struct Pieces {
    openings: BTreeMap<Timestamp, Step>,
    closings: BTreeMap<Timestamp, Step>,
    /// The first time, the last, and the count.
    changes: BTreeMap<Repeated, (Timestamp, Timestamp, u64)>,
}

#[derive(Default)]
pub(crate) struct Unlocks {
    pieces: BTreeMap<Scope, Pieces>,
    step_bytes: usize,
    change_bytes: usize,
    /// Writes for which there was no room.
    pub(crate) left_out: u64,
}

impl Unlocks {
    pub(crate) fn add(&mut self, write: &Write) {
        if write.dry_run {
            return;
        }
        // Each policy that honours an unlock says so, and two policies may honour different ones.
        let mut by_unlock: BTreeMap<_, (&Grant, Vec<&Answer>)> = BTreeMap::new();
        for answer in &write.answers {
            if let Some(grant) = &answer.grant {
                by_unlock
                    .entry((&grant.name, answer.reason))
                    .or_insert((grant, Vec::new()))
                    .1
                    .push(answer);
            }
        }
        for ((name, reason), (grant, answers)) in by_unlock {
            let object = name.is_none().then(|| write.object.clone());
            let scope = Scope {
                namespace: write.namespace.clone(),
                name: name.clone(),
                object,
                cluster: write.cluster.clone(),
            };
            let names =
                name.as_ref().map_or(0, String::len) + write.user.len() + 3 * write.object.len();
            let bytes = ENTRY_BYTES
                + names
                + grant.reason.len()
                + if self.pieces.contains_key(&scope) {
                    0
                } else {
                    4096
                };
            match reason {
                Reason::UnlockOpened | Reason::UnlockClosed if write.is_refused() => {}
                Reason::UnlockOpened | Reason::UnlockClosed => {
                    self.add_step(scope, write, grant, reason, bytes);
                }
                _ => self.add_change(scope, write, grant, edit(write, &answers), bytes),
            }
        }
    }

    fn add_step(
        &mut self,
        scope: Scope,
        write: &Write,
        grant: &Grant,
        reason: Reason,
        bytes: usize,
    ) {
        if self.step_bytes >= MAX_BYTES {
            self.left_out += 1;
            return;
        }
        self.step_bytes += bytes;
        let pieces = self.pieces.entry(scope).or_default();
        let steps = if reason == Reason::UnlockOpened {
            &mut pieces.openings
        } else {
            &mut pieces.closings
        };
        let time = write.time;
        steps.insert(
            time,
            Step {
                time,
                user: write.user.clone(),
                reason: grant.reason.clone(),
                until: grant.until,
            },
        );
    }

    fn add_change(&mut self, scope: Scope, write: &Write, grant: &Grant, edit: Edit, bytes: usize) {
        let time = write.time;
        let texts = edit.operation.len()
            + edit
                .fields
                .iter()
                .map(|path| path.len() + 64)
                .sum::<usize>();
        let known = self.pieces.get_mut(&scope);
        let opening = known
            .as_ref()
            .and_then(|pieces| pieces.openings.range(..=time).next_back())
            .map(|(at, _)| *at);
        let key = (edit, grant.reason.clone(), grant.until, opening);
        if let Some((first, last, count)) = known.and_then(|pieces| pieces.changes.get_mut(&key)) {
            (*first, *last, *count) = (
                time.min(*first),
                write.last.max(*last),
                *count + write.count,
            );
        } else if self.change_bytes < MAX_BYTES {
            self.change_bytes += bytes + texts;
            self.pieces
                .entry(scope)
                .or_default()
                .changes
                .insert(key, (time, write.last, write.count));
        } else {
            self.left_out += 1;
        }
    }

    /// The oldest first.
    pub(crate) fn found(self, now: Timestamp) -> Vec<Unlock> {
        let mut unlocks: Vec<Unlock> = Vec::new();
        for (
            scope,
            Pieces {
                openings,
                closings,
                changes,
            },
        ) in self.pieces
        {
            let changes =
                changes
                    .into_iter()
                    .map(|((edit, reason, until, _), (first, last, count))| {
                        Event::Changed(
                            Change {
                                edit,
                                first,
                                last,
                                count,
                            },
                            reason,
                            until,
                        )
                    });
            let steps = openings
                .into_values()
                .map(Event::Opened)
                .chain(closings.into_values().map(Event::Closed));
            let mut events: Vec<_> = steps.chain(changes).collect();
            events.sort_by_key(Event::order);
            for event in events {
                let ((time, _), (reason, until)) = (event.order(), event.terms());
                if !unlocks
                    .last()
                    .is_some_and(|last| last.scope == scope && last.takes(time, &event))
                {
                    unlocks.push(Unlock::new(scope.clone(), time, reason, until));
                }
                if let Some(unlock) = unlocks.last_mut() {
                    unlock.add(event);
                }
            }
        }
        for unlock in &mut unlocks {
            unlock.settle(now);
        }
        unlocks.sort_by_key(|unlock| unlock.first);
        unlocks
    }
}

fn edit(write: &Write, answers: &[&Answer]) -> Edit {
    let outcome = match answers.iter().any(|answer| answer.enforces(Verdict::Defer)) {
        _ if write.is_refused() => Outcome::Refused,
        true => Outcome::HeldOff,
        false => Outcome::Changed,
    };
    Edit {
        user: write.user.clone(),
        operation: write.operation.clone(),
        object: write.object.clone(),
        outcome,
        fields: answers
            .iter()
            .flat_map(|answer| &answer.fields)
            .map(|(path, _)| path.clone())
            .collect(),
        more_fields: answers
            .iter()
            .map(|answer| answer.more_fields)
            .max()
            .unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests;
