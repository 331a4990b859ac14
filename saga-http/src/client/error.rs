//! What each way in which a request can fail means for its saga.

use std::{error::Error, iter::successors, time::Duration};

use reqwest::StatusCode;
use saga_core::{Cause, ErrorClass, NonFatalError, Printable, StepError};

use super::response::Response;
use crate::ERROR_CLASS;

/// A request that did not succeed. In an executor, `?` gives it its class.
///
/// Its text has no address and no part of a third party's answer, as those may hold secrets.
#[derive(Debug, thiserror::Error)]
#[error("{}", Printable(.message))]
pub struct HttpError {
    cause: Cause,
    message: String,
    response: Option<Box<Response>>,
}

impl HttpError {
    pub(crate) fn new(cause: Cause, message: String) -> Self {
        Self { cause, message, response: None }
    }

    pub(super) fn of_transport(error: reqwest::Error) -> Self {
        let (cause, what) = match error {
            _ if error.is_builder() => (Cause::Manual, "the request cannot be sent"),
            _ if error.is_connect() => (Cause::Retryable, "no connection"),
            _ if error.is_timeout() => (Cause::Unknown, "no answer in time"),
            _ => (Cause::Unknown, "the answer broke off"),
        };
        let error = error.without_url();
        let root = successors(Some(&error as &dyn Error), |&error| error.source()).last();
        Self::new(cause, format!("{what}: {}", root.unwrap_or(&error)))
    }

    pub(super) fn of_answer(response: Response, chosen: Option<ErrorClass>) -> Self {
        let stated = match response.header(ERROR_CLASS) {
            Some("fatal") => Some(Cause::Fatal),
            Some("retryable") => Some(Cause::Retryable),
            Some("manual") => Some(Cause::Manual),
            Some(_) => Some(Cause::Unknown),
            None => None,
        };
        let cause = match chosen {
            Some(ErrorClass::Fatal) => Cause::Fatal,
            Some(ErrorClass::Retryable) => Cause::Retryable,
            Some(_) => Cause::Unknown,
            None => stated.unwrap_or_else(|| cause_of(response.status())),
        };
        let message = match stated {
            Some(_) => String::from_utf8_lossy(response.bytes()).into_owned(),
            None => format!("the participant answered {}", response.status()),
        };
        Self { cause, message, response: Some(Box::new(response)) }
    }

    /// Its class: fatal, retryable, unknown or manual.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// The answer, if it was the status that made this an error.
    pub fn response(&self) -> Option<&Response> {
        self.response.as_deref()
    }

    /// The wait that the answer's `Retry-After` asks for.
    pub fn retry_after(&self) -> Option<Duration> {
        self.response()?.retry_after()
    }
}

fn cause_of(status: StatusCode) -> Cause {
    match status.as_u16() {
        401 | 403 | 407 | 421 | 423 | 425 | 429 => Cause::Retryable,
        // Gateways send 408 and 499 for requests that they have passed on.
        408 | 409 | 499 => Cause::Unknown,
        400..500 => Cause::Fatal,
        _ => Cause::Unknown,
    }
}

/// Where a step cannot fail for good, a refusal asks for a person.
impl From<HttpError> for NonFatalError {
    fn from(error: HttpError) -> Self {
        let wait = error.retry_after().unwrap_or_default();
        match error.cause {
            Cause::Retryable => Self::retryable(error.message).after(wait),
            Cause::Unknown => Self::unknown(error.message).after(wait),
            _ => Self::manual(error.message),
        }
    }
}

impl From<HttpError> for StepError {
    fn from(error: HttpError) -> Self {
        match error.cause {
            Cause::Fatal => Self::fatal(error.message),
            _ => NonFatalError::from(error).into(),
        }
    }
}
