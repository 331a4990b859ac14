//! The public errors of messaging.

use saga_core::{BoxError, InvalidSubject, JsonError, Subject, transport::TransportError};

use crate::error::DatabaseError;

/// Why messaging could not start, or a message could not be queued.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MessagingError {
    /// A name or a setting is out of range, or two handlers take the same messages.
    #[error("messaging is misconfigured: {0}")]
    Misconfigured(String),
    /// A subject is not one.
    #[error(transparent)]
    Subject(#[from] InvalidSubject),
    /// A flow's business key is empty or too long.
    #[error("a flow's business key has 1 to 255 bytes")]
    BusinessKey,
    /// An event cannot be written as JSON.
    #[error("the event cannot be stored: {0}")]
    Event(#[from] JsonError),
    /// The database failed, or could not be reached.
    #[error(transparent)]
    Database(#[from] DatabaseError),
    /// The broker failed, or could not be reached.
    #[error(transparent)]
    Transport(#[from] TransportError),
}

/// The error of a handler that no retry can help. Its message becomes a dead letter at once.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SetAside(String);

impl SetAside {
    /// With this cause, ready to return.
    pub fn because(cause: impl Into<String>) -> BoxError {
        Box::new(Self(cause.into()))
    }
}

/// Fails unless `name` can be a word of a subject. `what` is the thing named, such as `service`.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), MessagingError> {
    if !Subject::is_name(name) {
        let rule = format!("the name of a {what} has 1 to 64 ASCII letters, digits, `-` or `_`");
        return Err(MessagingError::Misconfigured(rule));
    }
    Ok(())
}
