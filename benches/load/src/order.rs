//! The order workload: five steps with no I/O, each changing one field of a 500-byte state.

use std::fmt;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// Brings the state's JSON to about 500 bytes.
const NOTES_LENGTH: usize = 440;
// A step appends its capital letter to the trail, and its compensation the small one.
const COMPLETED_TRAIL: &str = "VRCPS";
const COMPENSATED_TRAIL: &str = "VRCPpcr";

/// A step of the workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The first step, which has nothing to undo.
    Validate,
    /// The second step, compensated last.
    Reserve,
    /// The third step.
    Charge,
    /// The fourth step, compensated first.
    Pack,
    /// The last step, which fails in a compensating run.
    Ship,
}

impl Step {
    /// Every step, in running order.
    pub const ALL: [Self; 5] =
        [Self::Validate, Self::Reserve, Self::Charge, Self::Pack, Self::Ship];

    /// The name to register the step under.
    #[must_use]
    pub const fn name(self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::Reserve => "reserve",
            Self::Charge => "charge",
            Self::Pack => "pack",
            Self::Ship => "ship",
        }
    }

    /// The name of the step's compensation, if it has one.
    #[must_use]
    pub const fn compensation(self) -> Option<&'static str> {
        match self {
            Self::Validate | Self::Ship => None,
            Self::Reserve => Some("release"),
            Self::Charge => Some("refund"),
            Self::Pack => Some("unpack"),
        }
    }

    fn letter(self) -> char {
        char::from(self.name().as_bytes()[0])
    }
}

/// How the engine says that a saga ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// Every step ran.
    Completed,
    /// A step failed, and the earlier ones were undone.
    Compensated,
}

/// The failure of [`Step::Ship`] in a compensating run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declined;

impl fmt::Display for Declined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the carrier declined the parcel")
    }
}

impl std::error::Error for Declined {}

/// A saga's state, which records the steps and compensations that ran on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    number: u64,
    compensating: bool,
    trail: String,
    notes: String,
}

impl Order {
    /// The state that saga `number` starts with.
    #[must_use]
    pub fn new(number: u64, compensating: bool) -> Self {
        Self { number, compensating, trail: String::new(), notes: "n".repeat(NOTES_LENGTH) }
    }

    /// The saga's unique business key.
    #[must_use]
    pub fn key(&self) -> String {
        format!("order-{}", self.number)
    }

    /// The body of a step.
    ///
    /// # Errors
    ///
    /// [`Step::Ship`] fails on a compensating order, and leaves it unchanged.
    pub fn apply(&mut self, step: Step) -> Result<(), Declined> {
        if self.compensating && step == Step::Ship {
            return Err(Declined);
        }
        self.trail.push(step.letter().to_ascii_uppercase());
        Ok(())
    }

    /// The body of a step's compensation.
    pub fn undo(&mut self, step: Step) {
        self.trail.push(step.letter());
    }

    /// Checks the final state of saga `number`, and the outcome that the engine reported.
    ///
    /// # Errors
    ///
    /// If the state is another saga's, the outcome is wrong, or anything ran other than once and
    /// in order.
    pub fn check(&self, number: u64, outcome: Outcome) -> Result<()> {
        let (expected, trail) = if self.compensating {
            (Outcome::Compensated, COMPENSATED_TRAIL)
        } else {
            (Outcome::Completed, COMPLETED_TRAIL)
        };
        ensure!(self.number == number, "got the state of saga {}", self.number);
        ensure!(outcome == expected, "ended {outcome:?}, not {expected:?}");
        ensure!(self.trail == trail, "ran {}, not {trail}", self.trail);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compensated_by(undone: &[Step]) -> Order {
        let mut order = Order::new(1, true);
        assert_eq!(Step::ALL.into_iter().try_for_each(|step| order.apply(step)), Err(Declined));
        for &step in undone {
            order.undo(step);
        }
        order
    }

    #[test]
    fn state_is_about_500_bytes() -> Result<()> {
        let bytes = serde_json::to_vec(&Order::new(10_000, false))?.len();
        assert!((495..=505).contains(&bytes), "{bytes} bytes");
        Ok(())
    }

    #[test]
    fn check_accepts_only_the_right_saga_outcome_and_order() {
        let right = compensated_by(&[Step::Pack, Step::Charge, Step::Reserve]);
        assert!(right.check(1, Outcome::Compensated).is_ok());
        assert!(right.check(2, Outcome::Compensated).is_err());
        assert!(right.check(1, Outcome::Completed).is_err());
        let swapped = compensated_by(&[Step::Charge, Step::Pack, Step::Reserve]);
        assert!(swapped.check(1, Outcome::Compensated).is_err());
    }
}
