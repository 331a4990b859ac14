//! The barrier's errors, and the class that each gets when a step returns it.

use saga_core::{BoxError, JsonError, NonFatalError, StepError};
use sea_orm::DbErr;

use crate::error::DatabaseError;

/// Why a [`Barrier`](super::Barrier) has no value to return.
///
/// In an executor, `?` gives each variant the class that its description ends with.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BarrierError {
    /// The work refused, now or the first time. Fatal.
    #[error("{0}")]
    Refused(String),
    /// The key was undone, or confirmed as not applied. Fatal.
    #[error("the call was cancelled, so its key no longer runs")]
    Cancelled,
    /// The key was used with another request. Manual.
    #[error("the key was used before, with another request")]
    Conflict,
    /// One call of a handler used its key twice, so the second work would never run. Manual.
    #[error(
        "this call has already used its key with the barrier `{operation}`: put both writes in one `run`, or give the second a barrier with another name"
    )]
    UsedTwice {
        /// The barrier's name.
        operation: String,
    },
    /// `undo` got the envelope of a forward call. Manual.
    #[error("the envelope is not a compensation's: it has no `saga-forward-key`")]
    NotACompensation,
    /// A name, key or result is empty or too long. Nothing was stored. Manual.
    #[error("the {what} has {size} bytes, and must have 1 to {limit}")]
    BadSize {
        /// Which one.
        what: &'static str,
        /// Its size.
        size: usize,
        /// The limit.
        limit: usize,
    },
    /// The request or the result is not JSON, or does not load as its type. Manual.
    #[error("the request or the result does not fit its type: {0}")]
    Json(#[from] JsonError),
    /// The work failed, and was rolled back. Retryable.
    #[error(transparent)]
    Failed(BoxError),
    /// The database failed, perhaps after committing. Unknown.
    #[error(transparent)]
    Database(#[from] DatabaseError),
}

impl BarrierError {
    /// Wraps the work's error. A `DbErr` can quote stored values, so it becomes a `DatabaseError`.
    pub(super) fn failed(error: BoxError) -> Self {
        Self::Failed(
            error
                .downcast::<DbErr>()
                .map_or_else(|other| other, |database| DatabaseError::from(*database).into()),
        )
    }

    pub(super) fn check_size(what: &'static str, text: &str, limit: usize) -> Result<(), Self> {
        let size = text.len();
        if size == 0 || size > limit {
            return Err(Self::BadSize { what, size, limit });
        }
        Ok(())
    }
}

/// Where a step cannot fail for good, a refusal asks for a person.
impl From<BarrierError> for NonFatalError {
    fn from(error: BarrierError) -> Self {
        match error {
            BarrierError::Failed(cause) => Self::retryable(cause),
            BarrierError::Database(cause) => Self::unknown(cause),
            other => Self::manual(other),
        }
    }
}

impl From<BarrierError> for StepError {
    fn from(error: BarrierError) -> Self {
        match error {
            BarrierError::Refused(_) | BarrierError::Cancelled => Self::fatal(error),
            other => NonFatalError::from(other).into(),
        }
    }
}
