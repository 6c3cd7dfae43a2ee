//! Whether a namespace can move to `Enforce` without stopping a controller.

use jiff::SignedDuration;

use crate::policy::Mode;

/// A week has every daily and weekly job in it.
pub(crate) const TRIAL: SignedDuration = SignedDuration::from_hours(7 * 24);

/// What is known of one namespace.
#[derive(Clone, Copy)]
pub(crate) struct Trial {
    /// The mildest of the modes under which its objects are guarded. Nothing if none is.
    pub(crate) mode: Option<Mode>,
    pub(crate) contested_objects: usize,
    /// How long the records go back with the policies as they are now. Nothing if there are none to
    /// go by.
    pub(crate) watched: Option<SignedDuration>,
    /// Controllers' writes in that time that `Enforce` would have refused. People's are what it is
    /// for.
    pub(crate) controller_refusals: u64,
}

/// What needs attention comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readiness {
    WouldStopAController,
    Contested,
    Ready,
    TooEarly,
    Unknown,
    Unguarded,
    Enforced,
}

impl Trial {
    pub(crate) fn readiness(self) -> Readiness {
        match (self.mode, self.watched) {
            (None, _) => Readiness::Unguarded,
            (Some(Mode::Enforce), _) => Readiness::Enforced,
            _ if self.controller_refusals > 0 => Readiness::WouldStopAController,
            _ if self.contested_objects > 0 => Readiness::Contested,
            (_, None) => Readiness::Unknown,
            (_, Some(watched)) if watched < TRIAL => Readiness::TooEarly,
            _ => Readiness::Ready,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_quiet_week_makes_a_namespace_ready() {
        let quiet = Trial {
            mode: Some(Mode::Warn),
            contested_objects: 0,
            watched: Some(TRIAL),
            controller_refusals: 0,
        };
        for (trial, expected) in [
            (quiet, Readiness::Ready),
            (
                Trial {
                    watched: Some(TRIAL / 2),
                    ..quiet
                },
                Readiness::TooEarly,
            ),
            (
                Trial {
                    watched: None,
                    ..quiet
                },
                Readiness::Unknown,
            ),
            (
                Trial {
                    controller_refusals: 1,
                    watched: Some(TRIAL / 2),
                    ..quiet
                },
                Readiness::WouldStopAController,
            ),
            (
                Trial {
                    contested_objects: 1,
                    ..quiet
                },
                Readiness::Contested,
            ),
            (
                Trial {
                    mode: None,
                    ..quiet
                },
                Readiness::Unguarded,
            ),
            (
                Trial {
                    mode: Some(Mode::Enforce),
                    contested_objects: 1,
                    ..quiet
                },
                Readiness::Enforced,
            ),
        ] {
            assert_eq!(trial.readiness(), expected);
        }
    }
}
