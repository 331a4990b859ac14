//! Turns the NATS client's errors into a [`TransportError`].

use std::fmt;

use saga_core::transport::TransportError;

pub(crate) fn unavailable(error: impl fmt::Display) -> TransportError {
    TransportError::Unavailable(error.to_string())
}

pub(crate) fn rejected(error: impl fmt::Display) -> TransportError {
    TransportError::Rejected(error.to_string())
}
