//! Stored errors, and printing stored text safely.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::Name;

/// The longest stored error message, detail or reason, in bytes. Longer ones are cut.
const MAX_TEXT: usize = 4096;

/// Text values by name: the details of an error, or a saga's hints.
pub(crate) type Details = BTreeMap<String, String>;

/// Why an attempt failed, or why a saga turned back or stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The step said that it did not happen and will not.
    Fatal,
    /// The step said that it did not happen, and may be tried again.
    Retryable,
    /// The step said that it may have happened.
    Unknown,
    /// The attempt ran past its time-out.
    TimedOut,
    /// The attempt panicked.
    Panicked,
    /// The step, or the engine, asked for a person.
    Manual,
    /// The step succeeded, but its state or event is too large or would not load back.
    Unstorable,
    /// The saga was cancelled.
    Cancelled,
    /// The saga's deadline passed.
    Deadline,
    /// A branch of the saga failed.
    Branch,
}

impl Cause {
    pub(crate) fn leaves_doubt(self) -> bool {
        matches!(self, Self::Unknown | Self::TimedOut | Self::Panicked)
    }

    pub(crate) fn is_retried(self) -> bool {
        matches!(self, Self::Retryable | Self::Unknown | Self::TimedOut)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A stored error: what went wrong, and at which step.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    step: Name,
    cause: Cause,
    pub(super) message: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) details: Details,
}

impl Failure {
    pub(crate) fn new(step: &Name, cause: Cause, message: impl Into<String>) -> Self {
        Self { step: step.clone(), cause, message: clip(message.into()), details: Details::new() }
    }

    /// The stored name of the step that the saga was at.
    pub fn step(&self) -> &str {
        &self.step
    }

    /// The kind of failure.
    pub fn cause(&self) -> Cause {
        self.cause
    }

    /// The error's text with that of its sources, cut to 4 KiB.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The key/value details that the step attached.
    pub fn details(&self) -> &BTreeMap<String, String> {
        &self.details
    }
}

/// One line, with control characters escaped.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.step, self.cause, Printable(&self.message))
    }
}

/// Cuts text to the stored limit, at a character boundary.
pub(crate) fn clip(mut text: String) -> String {
    if text.len() > MAX_TEXT {
        text.truncate(text.floor_char_boundary(MAX_TEXT - '…'.len_utf8()));
        text.push('…');
    }
    text
}

/// Displays stored text with its control characters escaped, so that it cannot drive a terminal
/// or forge a log line.
#[derive(Debug, Clone, Copy)]
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || reorders_text {
                write!(f, "{}", c.escape_default())
            } else {
                write!(f, "{c}")
            }
        })
    }
}
