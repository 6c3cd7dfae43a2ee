//! What a webhook is for. Its name starts with that, since the name is all that the API server's
//! error says of it.

use super::paths::Call;
use crate::verdict::Suspended;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// It patches updates.
    Repairs,
    /// It judges and records writes, and fails open.
    Open,
    /// It holds edits back in an outage, under `failurePolicy: Fail`.
    Closed,
    /// It holds back what could destroy a protected object.
    Protects,
}

impl Purpose {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Repairs => "repairs",
            Self::Open => "open",
            Self::Closed => "closed",
            Self::Protects => "protects-from-deletion",
        }
    }

    /// The purpose of the webhook with this name, if it is one that can fail closed.
    pub(super) fn failing_closed(name: &str) -> Option<Self> {
        [Self::Closed, Self::Protects]
            .into_iter()
            .find(|purpose| name.starts_with(purpose.name()) && name.ends_with(".tenure.dev"))
    }

    pub(super) fn call(self) -> Call {
        match self {
            Self::Repairs => Call::Mutate,
            Self::Open => Call::Validate,
            Self::Closed | Self::Protects => Call::Check,
        }
    }

    pub(super) fn failure_policy(self, suspended: Suspended) -> &'static str {
        match (self, suspended) {
            (Self::Closed, Suspended::Nothing)
            | (Self::Protects, Suspended::Nothing | Suspended::AllButProtection) => "Fail",
            _ => "Ignore",
        }
    }
}
