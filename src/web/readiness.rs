//! Whether a namespace can move to `Enforce` without stopping a controller.

use jiff::SignedDuration;

use crate::policy::Mode;

/// A week has every daily and weekly job in it.
pub(crate) const TRIAL: SignedDuration = SignedDuration::from_hours(7 * 24);

/// A restart or an upgrade does not spoil a trial.
const MAX_BLIND: SignedDuration = SignedDuration::from_mins(10);

/// What is known of one namespace.
#[derive(Clone, Copy)]
pub(crate) struct Trial {
    /// The mildest of the modes under which its objects are guarded. Nothing if none is.
    pub(crate) mode: Option<Mode>,
    /// Whether an enforced policy is milder to controllers that are no managers.
    pub(crate) spares_unknown_controllers: bool,
    pub(crate) is_suspended: bool,
    /// Held objects that no policy guards.
    pub(crate) unguarded_objects: usize,
    pub(crate) contested_objects: usize,
    /// How long the records go back with the namespace and its rules as they are now.
    /// Nothing if there are none to go by.
    pub(crate) watched: Option<SignedDuration>,
    /// For how much of that time no replica served, or Tenure was suspended.
    pub(crate) blind: SignedDuration,
    /// Controllers' writes in that time that `Enforce` would have refused. People's are what it is
    /// for.
    pub(crate) controller_refusals: u64,
}

/// What needs attention comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readiness {
    WouldStopAController,
    Contested,
    /// It is ready, and its policy also guards a namespace that is not.
    SplitFirst,
    Ready,
    TooEarly,
    Blind,
    Unknown,
    Unguarded,
    Suspended,
    SparesControllers,
    PartlyEnforced,
    Enforced,
}

impl Trial {
    /// For the namespace by itself.
    pub(crate) fn readiness(self) -> Readiness {
        match (self.mode, self.watched) {
            (None, _) => Readiness::Unguarded,
            (Some(Mode::Enforce), _) if self.is_suspended => Readiness::Suspended,
            (Some(Mode::Enforce), _) if self.spares_unknown_controllers => {
                Readiness::SparesControllers
            }
            (Some(Mode::Enforce), _) if self.unguarded_objects > 0 => Readiness::PartlyEnforced,
            (Some(Mode::Enforce), _) => Readiness::Enforced,
            _ if self.controller_refusals > 0 => Readiness::WouldStopAController,
            _ if self.contested_objects > 0 => Readiness::Contested,
            (_, None) => Readiness::Unknown,
            _ if self.blind > MAX_BLIND => Readiness::Blind,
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
        let after = |change: fn(&mut Trial)| {
            let mut trial = Trial {
                mode: Some(Mode::Warn),
                spares_unknown_controllers: false,
                is_suspended: false,
                unguarded_objects: 1,
                contested_objects: 0,
                watched: Some(TRIAL),
                blind: MAX_BLIND,
                controller_refusals: 0,
            };
            change(&mut trial);
            trial.readiness()
        };
        assert_eq!(after(|_| ()), Readiness::Ready);
        assert_eq!(
            after(|it| it.watched = Some(TRIAL / 2)),
            Readiness::TooEarly
        );
        assert_eq!(after(|it| it.watched = None), Readiness::Unknown);
        assert_eq!(after(|it| it.blind = TRIAL), Readiness::Blind);
        assert_eq!(after(|it| it.contested_objects = 1), Readiness::Contested);
        assert_eq!(after(|it| it.mode = None), Readiness::Unguarded);
        assert_eq!(
            after(|it| (it.controller_refusals, it.blind) = (1, TRIAL)),
            Readiness::WouldStopAController
        );
        assert_eq!(
            after(|it| it.mode = Some(Mode::Enforce)),
            Readiness::PartlyEnforced
        );
        assert_eq!(
            after(|it| (it.mode, it.unguarded_objects) = (Some(Mode::Enforce), 0)),
            Readiness::Enforced
        );
        assert_eq!(
            after(|it| (it.mode, it.is_suspended) = (Some(Mode::Enforce), true)),
            Readiness::Suspended
        );
        assert_eq!(
            after(|it| (it.mode, it.spares_unknown_controllers) = (Some(Mode::Enforce), true)),
            Readiness::SparesControllers
        );
    }
}
