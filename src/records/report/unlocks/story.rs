//! One unlock's story, put together from its events.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use crate::records::RecordedWrite;

/// An Unlock's namespace and name, or the object that has the annotations.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct UnlockScope {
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
pub(crate) struct UnlockStep {
    pub(crate) time: Timestamp,
    pub(crate) user: String,
    pub(crate) reason: String,
    pub(crate) until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum EditOutcome {
    Changed,
    /// A kept fix stayed in place.
    HeldOff,
    /// By a policy that does not honour the unlock.
    Refused,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RecordedEdit {
    pub(crate) user: String,
    pub(crate) operation: String,
    pub(crate) object: String,
    pub(crate) outcome: EditOutcome,
    pub(crate) fields: BTreeSet<String>,
    pub(crate) more_fields: usize,
}

/// The same edit, made once or more.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct RepeatedEdit {
    #[serde(flatten)]
    pub(crate) edit: RecordedEdit,
    pub(crate) first: Timestamp,
    pub(crate) last: Timestamp,
    pub(crate) count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum UnlockState {
    Open,
    Closed,
    Expired,
    /// The records give no end.
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct UnlockStory {
    #[serde(flatten)]
    pub(crate) scope: UnlockScope,
    pub(crate) reason: String,
    pub(crate) state: UnlockState,
    /// The time of its first record, which is the opening unless that was not read.
    pub(crate) first: Timestamp,
    pub(crate) opened: Option<UnlockStep>,
    pub(crate) renewals: Vec<UnlockStep>,
    pub(crate) closed: Option<UnlockStep>,
    pub(crate) until: Option<Timestamp>,
    /// From the opening to the closing, or else to `until`.
    pub(crate) seconds: Option<i64>,
    pub(crate) changes: Vec<RepeatedEdit>,
    /// One for each step and change, for a filter to choose the story by.
    #[serde(skip)]
    pub(crate) writes: Vec<RecordedWrite>,
}

impl UnlockStory {
    fn starting_with(scope: UnlockScope, event: &Event) -> Self {
        let (reason, until) = event.terms();
        Self {
            scope,
            reason: reason.to_owned(),
            state: UnlockState::Unknown,
            first: event.time(),
            opened: None,
            renewals: Vec::new(),
            closed: None,
            until,
            seconds: None,
            changes: Vec::new(),
            writes: Vec::new(),
        }
    }

    /// Whether `event` is about this unlock, and not about a later one of the same name.
    fn takes(&self, event: &Event) -> bool {
        let (reason, until) = event.terms();
        let is_open = self.closed.is_none()
            && match self.until {
                Some(end) => event.time() <= end,
                None => reason == self.reason,
            };
        if is_open || matches!(event, Event::Opened(_)) {
            return is_open;
        }
        // A replica may learn late of the closing, and an expired Unlock is deleted some day.
        match until {
            Some(_) => until == self.until,
            None => reason == self.reason,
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
            Event::Changed { change, until, .. } => {
                let mut steps = self.opened.iter().chain(&self.renewals);
                // An end that no step gave shows a renewal that was not read.
                if !steps.any(|step| step.until == until) {
                    self.until = self.until.max(until);
                }
                self.changes.push(change);
            }
            Event::Closed(step) => {
                if self.closed.is_none() && self.until.is_none_or(|until| step.time <= until) {
                    self.closed = Some(step);
                }
            }
        }
    }

    /// When it ended, or `now` if it has not, or else the time of its last record.
    pub(crate) fn last(&self, now: Timestamp) -> Timestamp {
        let end = self.closed.as_ref().map(|step| step.time).or(self.until);
        let changes = self.changes.iter().map(|change| change.last);
        changes
            .chain(end.map(|end| end.min(now)))
            .fold(self.first, Timestamp::max)
    }

    pub(crate) fn settle(&mut self, now: Timestamp) {
        self.state = match (&self.closed, self.until) {
            (Some(_), _) => UnlockState::Closed,
            (None, Some(until)) if until > now => UnlockState::Open,
            (None, Some(_)) => UnlockState::Expired,
            (None, None) => UnlockState::Unknown,
        };
        let end = self.closed.as_ref().map(|step| step.time).or(self.until);
        if let Some(opening) = &self.opened
            && let Some(end) = end
        {
            self.seconds = Some((end.as_second() - opening.time.as_second()).max(0));
        }
    }
}

/// One story for each time that the name was used.
pub(super) fn stories(
    scope: &UnlockScope,
    mut events: Vec<Event>,
    writes: Vec<RecordedWrite>,
    now: Timestamp,
) -> Vec<UnlockStory> {
    events.sort_by_key(Event::order);
    let mut stories: Vec<UnlockStory> = Vec::new();
    for event in events {
        match stories.last_mut() {
            Some(story) if story.takes(&event) => story.add(event),
            _ => {
                let mut story = UnlockStory::starting_with(scope.clone(), &event);
                story.add(event);
                stories.push(story);
            }
        }
    }
    for write in writes {
        let begun = stories.partition_point(|story| story.first <= write.time);
        if let Some(story) = stories.get_mut(begun.saturating_sub(1)) {
            story.writes.push(write);
        }
    }
    for story in &mut stories {
        story.settle(now);
    }
    stories
}

pub(super) enum Event {
    Opened(UnlockStep),
    Changed {
        change: RepeatedEdit,
        reason: String,
        until: Option<Timestamp>,
    },
    Closed(UnlockStep),
}

impl Event {
    /// The unlock's reason and end, as the record gave them.
    fn terms(&self) -> (&str, Option<Timestamp>) {
        match self {
            Self::Opened(step) | Self::Closed(step) => (&step.reason, step.until),
            Self::Changed { reason, until, .. } => (reason, *until),
        }
    }

    fn time(&self) -> Timestamp {
        match self {
            Self::Opened(step) | Self::Closed(step) => step.time,
            Self::Changed { change, .. } => change.first,
        }
    }

    /// One write can open an unlock and use it, or use it and close it.
    fn order(&self) -> (Timestamp, u8) {
        let within_a_write = match self {
            Self::Opened(_) => 0,
            Self::Changed { .. } => 1,
            Self::Closed(_) => 2,
        };
        (self.time(), within_a_write)
    }
}
