//! Whose room a record takes up, so that a flood costs only its own account.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::page::Loss;

const TRAIL_REASONS: [&str; 9] = [
    "UnlockOpened",
    "UnlockClosed",
    "Unlocked",
    "PolicyChanged",
    "ExceptionChanged",
    "Suspended",
    "Resumed",
    "HandOverOffered",
    "Released",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Class {
    #[default]
    Ordinary,
    Deletion,
    /// Apart from those that happened, which a tool that keeps trying would otherwise push out.
    RefusedDeletion,
    /// Unlocks and the writes under them, hand-overs, suspensions, and changes to Tenure's own
    /// resources.
    Trail,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Share {
    pub(super) user: String,
    pub(super) class: Class,
}

impl Share {
    /// Whoever may make one ServiceAccount in a namespace can make many, so those count as one
    /// tenant.
    pub(super) fn tenant(&self) -> &str {
        if self.user.starts_with("system:serviceaccount:")
            && let Some((namespace, _)) = self.user.rsplit_once(':')
        {
            return namespace;
        }
        &self.user
    }
}

/// The little of a record that matters here. The leader also meets records of a later release, with
/// new reasons.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Outline<'a> {
    time: Timestamp,
    last_time: Option<Timestamp>,
    count: Option<u64>,
    #[serde(borrow)]
    user: Cow<'a, str>,
    #[serde(borrow)]
    operation: Cow<'a, str>,
    #[serde(borrow)]
    reason: Cow<'a, str>,
    #[serde(borrow)]
    mode: Cow<'a, str>,
    #[serde(borrow)]
    verdict: Cow<'a, str>,
    dry_run: bool,
    unlock_reason: Option<IgnoredAny>,
}

impl<'a> Outline<'a> {
    pub(super) fn of(line: &'a [u8]) -> Self {
        serde_json::from_slice(line).unwrap_or_default()
    }

    pub(super) fn share(&self) -> Share {
        Share {
            user: self.user.to_string(),
            class: self.class(),
        }
    }

    fn class(&self) -> Class {
        if self.dry_run {
            Class::Ordinary
        } else if TRAIL_REASONS.contains(&&*self.reason) {
            Class::Trail
        } else if self.operation == "DELETE" {
            let is_refused = self.mode == "Enforce" && self.verdict == "Deny";
            if is_refused {
                Class::RefusedDeletion
            } else {
                Class::Deletion
            }
        } else if self.unlock_reason.is_some() {
            Class::Trail
        } else {
            Class::Ordinary
        }
    }

    /// What is lost if the record is dropped.
    pub(super) fn loss(&self) -> Loss {
        Loss {
            from: self.time,
            until: self.last_time.unwrap_or(self.time),
            count: self.count.unwrap_or(1),
        }
    }
}
