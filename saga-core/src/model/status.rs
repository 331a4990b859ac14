//! The statuses of a saga and of its steps.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// Where a saga stands. Waiting is a flag beside it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum Status {
    /// Going forward.
    Running,
    /// Undoing its finished commands.
    Compensating,
    /// Ended with every step done.
    Succeeded,
    /// Ended with every command undone.
    Compensated,
    /// Stopped until a person acts.
    FailedManual,
    /// Held by a person.
    ManualProcessing,
    /// Closed by a person, with effects possibly left in place.
    Resolved,
}

/// The text names no [`Status`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("not a status: use one of {}", Status::ALL.iter().map(|s| s.as_str()).collect::<Vec<_>>().join(", "))]
#[non_exhaustive]
pub struct InvalidStatus;

impl Status {
    /// Every status.
    pub const ALL: &[Self] = &[
        Self::Running,
        Self::Compensating,
        Self::Succeeded,
        Self::Compensated,
        Self::FailedManual,
        Self::ManualProcessing,
        Self::Resolved,
    ];

    /// The stored spelling, such as `FAILED_MANUAL`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "RUNNING",
            Self::Compensating => "COMPENSATING",
            Self::Succeeded => "SUCCEEDED",
            Self::Compensated => "COMPENSATED",
            Self::FailedManual => "FAILED_MANUAL",
            Self::ManualProcessing => "MANUAL_PROCESSING",
            Self::Resolved => "RESOLVED",
        }
    }

    /// Whether the saga has ended.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Compensated | Self::Resolved)
    }

    /// Whether the saga goes on without a person.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Compensating)
    }
}

impl FromStr for Status {
    type Err = InvalidStatus;

    /// Takes any letter case, and `-` or a space for `_`.
    fn from_str(text: &str) -> Result<Self, InvalidStatus> {
        let text = text.trim().replace(['-', ' '], "_");
        let named = |status: &Self| status.as_str().eq_ignore_ascii_case(&text);
        Self::ALL.iter().copied().find(named).ok_or(InvalidStatus)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Where one visit of one step stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum StepStatus {
    /// Not started.
    Pending,
    /// Running, or paused for a callback.
    Executing,
    /// Done.
    Succeeded,
    /// Failed, and will be tried again.
    FailedRetryable,
    /// Failed or was interrupted, and will not be tried again.
    FailedFinal,
    /// Being undone.
    Compensating,
    /// Undone.
    Compensated,
    /// Its compensation needs a person.
    CompensationFailed,
}

impl fmt::Display for StepStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
