//! The classes of error that a step returns.

use std::{error::Error, fmt, time::Duration};

use crate::model::{
    Name,
    failure::{Cause, Details, Failure, Printable, clip},
};

/// Any error, as listeners return it and as the classes take it.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// How many details an error keeps. Further ones are dropped.
const MAX_DETAILS: usize = 64;
/// How many of an error's sources are read, in case the chain has no end.
const MAX_SOURCES: usize = 16;

/// A classified error that does not name its step yet. [`at`](Self::at) makes it a [`Failure`].
#[derive(Debug)]
pub struct Fault {
    cause: Cause,
    message: String,
    details: Details,
    /// The shortest wait before the next attempt.
    pub(crate) wait: Duration,
}

impl Fault {
    pub(crate) fn new(cause: Cause, message: impl Into<String>) -> Box<Self> {
        let message = clip(message.into());
        Box::new(Self { cause, message, details: Details::new(), wait: Duration::ZERO })
    }

    pub(crate) fn at(self, step: &Name) -> Failure {
        let mut failure = Failure::new(step, self.cause, self.message);
        failure.details = self.details;
        failure
    }
}

/// An error's text, followed by what its sources add.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |&source| source.source()).take(MAX_SOURCES)
    {
        let source = source.to_string();
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    clip(text)
}

/// The classified error of a query, a command's `process`, a pivot or a best-effort step.
#[derive(Debug)]
pub struct StepError(Box<Fault>);

/// The classified error of a step that may not fail for good: a compensation, a `confirm` or a
/// retriable. It converts into a [`StepError`].
#[derive(Debug)]
pub struct NonFatalError(Box<Fault>);

macro_rules! non_fatal_classes {
    ($($error:ident),*) => {$(
        impl $error {
            fn new(cause: Cause, error: impl Into<BoxError>) -> Self {
                Self(Fault::new(cause, describe(&*error.into())))
            }

            /// It did not happen. Try again, with the same key.
            pub fn retryable(error: impl Into<BoxError>) -> Self {
                Self::new(Cause::Retryable, error)
            }

            /// It may have happened. Try again, with the same key; the step is now in doubt.
            pub fn unknown(error: impl Into<BoxError>) -> Self {
                Self::new(Cause::Unknown, error)
            }

            /// Stop the saga as `FAILED_MANUAL`, for a person to look at.
            pub fn manual(reason: impl Into<BoxError>) -> Self {
                Self::new(Cause::Manual, reason)
            }

            /// Makes the next attempt come no sooner than this, as a `Retry-After` header asks.
            ///
            /// It has the same key, and counts towards the retry policy like any other.
            #[must_use]
            pub fn after(mut self, wait: Duration) -> Self {
                self.0.wait = wait;
                self
            }

            /// Its class.
            pub fn cause(&self) -> Cause {
                self.0.cause
            }

            /// The wait that [`after`](Self::after) has set, or zero.
            pub fn wait(&self) -> Duration {
                self.0.wait
            }

            /// Its text, with that of its sources.
            pub fn message(&self) -> &str {
                &self.0.message
            }

            /// Attaches a detail, which becomes a hint if the saga turns back on this error.
            ///
            /// An error keeps 64 details, each cut to 4 KiB.
            #[must_use]
            pub fn with(mut self, key: impl Into<String>, value: impl fmt::Display) -> Self {
                if self.0.details.len() < MAX_DETAILS {
                    self.0.details.insert(clip(key.into()), clip(value.to_string()));
                }
                self
            }
        }

        impl fmt::Display for $error {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}: {}", self.0.cause, Printable(&self.0.message))
            }
        }

        impl Error for $error {}

        impl IntoFault for $error {
            fn into_fault(self) -> Box<Fault> {
                self.0
            }
        }
    )*};
}

non_fatal_classes!(StepError, NonFatalError);

impl StepError {
    /// It did not happen and will not. The saga turns back.
    pub fn fatal(error: impl Into<BoxError>) -> Self {
        Self::new(Cause::Fatal, error)
    }
}

pub trait IntoFault: Send + 'static {
    fn into_fault(self) -> Box<Fault>;
}

/// What [`Classify::classify`] decides about an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorClass {
    /// It did not happen and will not.
    Fatal,
    /// It did not happen; try again.
    Retryable,
    /// It may have happened.
    Unknown,
}

/// Says what an error means for the saga, so that `?` can return it from a step.
pub trait Classify<T, E>: Sized {
    /// It did not happen and will not. The saga turns back.
    fn fatal(self) -> Result<T, StepError>;
    /// It did not happen. Try again.
    fn retryable(self) -> Result<T, NonFatalError>;
    /// It may have happened. Try again; the step is now in doubt.
    fn unknown(self) -> Result<T, NonFatalError>;
    /// Stop the saga for a person.
    fn manual(self) -> Result<T, NonFatalError>;
    /// Picks the class by looking at the error.
    fn classify(self, class: impl FnOnce(&E) -> ErrorClass) -> Result<T, StepError>;
}

impl<T, E: Into<BoxError>> Classify<T, E> for Result<T, E> {
    fn fatal(self) -> Result<T, StepError> {
        self.map_err(StepError::fatal)
    }

    fn retryable(self) -> Result<T, NonFatalError> {
        self.map_err(NonFatalError::retryable)
    }

    fn unknown(self) -> Result<T, NonFatalError> {
        self.map_err(NonFatalError::unknown)
    }

    fn manual(self) -> Result<T, NonFatalError> {
        self.map_err(NonFatalError::manual)
    }

    fn classify(self, class: impl FnOnce(&E) -> ErrorClass) -> Result<T, StepError> {
        self.map_err(|error| match class(&error) {
            ErrorClass::Fatal => StepError::fatal(error),
            ErrorClass::Retryable => StepError::retryable(error),
            ErrorClass::Unknown => StepError::unknown(error),
        })
    }
}

// The two conversions below go through traits only for their `on_unimplemented` messages, which
// are what a user reads after writing `?` on an unclassified error.

/// An error that `?` may return from a step that can fail for good.
#[diagnostic::on_unimplemented(
    message = "this error is not classified, so the saga cannot tell whether the step happened",
    label = "write `.fatal()?` (it did not and will not), `.retryable()?` (it did not; try again) or `.unknown()?` (it may have)"
)]
pub trait Classified: IntoFault {}

#[diagnostic::do_not_recommend]
impl Classified for NonFatalError {}

impl<E: Classified> From<E> for StepError {
    fn from(error: E) -> Self {
        Self(error.into_fault())
    }
}

/// An error that `?` may return from a step that cannot fail for good.
#[diagnostic::on_unimplemented(
    message = "a compensation, a `confirm` or a retriable cannot fail for good, or with an unclassified error",
    label = "write `.retryable()?` (it did not happen; try again), `.unknown()?` (it may have) or `.manual()?` (ask a person). To make an error here, write `NonFatalError::retryable(...)`: a `StepError` could be fatal"
)]
pub trait NeverFatal: IntoFault {}

impl<E: NeverFatal> From<E> for NonFatalError {
    fn from(error: E) -> Self {
        Self(error.into_fault())
    }
}
