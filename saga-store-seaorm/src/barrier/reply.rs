//! What a participant answers to a request and to an undo. Their JSON is stored and sent.

use saga_core::StepError;
use serde::{Deserialize, Serialize};

/// A participant's answer to a request, and the `resume` type of a remote step.
///
/// Its JSON is `{"done": value}` or `{"refused": "reason"}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[must_use]
pub enum Reply<T> {
    /// It took effect.
    Done(T),
    /// It did not and will not, for a business reason such as `OUT_OF_STOCK`.
    Refused(String),
}

impl<T> Reply<T> {
    /// A refusal for this reason.
    pub fn refused(reason: impl Into<String>) -> Self {
        Self::Refused(reason.into())
    }

    /// The value, or the refusal as the fatal error that turns the saga back.
    pub fn done(&self) -> Result<&T, StepError> {
        match self {
            Self::Done(value) => Ok(value),
            Self::Refused(reason) => Err(StepError::fatal(reason.as_str())),
        }
    }
}

/// A participant's answer to an undo, and the `revert_resume` type of a remote step.
///
/// Its JSON is `null`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Undone;
