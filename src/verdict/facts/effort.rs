//! A bound on the work that one answer may take.
//!
//! The API server stops waiting for a slow verdict, which makes one a way past Tenure. So every
//! loop that runs once for each pair of two things, such as fields and rules, counts its steps
//! here, and stops once they are spent.

use std::cell::Cell;

/// A step is about ten nanoseconds of work.
pub(crate) const MAX_STEPS: usize = 40_000_000;
/// What one changed field takes, apart from the rules that are tried on it.
pub(crate) const STEPS_FOR_A_FIELD: usize = 150;
/// What it takes on top of that in a list, where an item is found by parsing and comparing keys.
pub(crate) const STEPS_FOR_AN_ITEM: usize = 500;
const STEPS_BETWEEN_LOOKS_AT_THE_TIME: usize = 100_000;

pub(crate) struct Effort {
    left: Cell<usize>,
    /// The verdict reads no clock, so whoever has a deadline says when it has passed.
    is_late: Box<dyn Fn() -> bool>,
    until_next_look: Cell<usize>,
}

impl Default for Effort {
    fn default() -> Self {
        Self::new(MAX_STEPS, || false)
    }
}

impl Effort {
    pub(crate) fn new(steps: usize, is_late: impl Fn() -> bool + 'static) -> Self {
        Self {
            left: steps.into(),
            is_late: Box::new(is_late),
            until_next_look: STEPS_BETWEEN_LOOKS_AT_THE_TIME.into(),
        }
    }

    pub(crate) fn spend(&self, steps: usize) {
        self.left.set(self.left.get().saturating_sub(steps));
        self.until_next_look
            .set(self.until_next_look.get().saturating_sub(steps));
        if self.until_next_look.get() == 0 {
            self.until_next_look.set(STEPS_BETWEEN_LOOKS_AT_THE_TIME);
            if (self.is_late)() {
                self.left.set(0);
            }
        }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.left.get() == 0
    }
}
