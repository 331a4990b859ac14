//! One line of a saga's history.

use std::fmt;

use serde::Serialize;

use super::operator::ActionKind;
use crate::model::{
    event::StoredEvent,
    failure::{Failure, Printable},
    json::Json,
    time::Timestamp,
};

/// What one entry of a saga's history records.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Happening {
    /// The saga was stored.
    Started,
    /// A step finished going forward.
    Processed {
        /// Its event.
        event: Option<StoredEvent>,
    },
    /// A `revert`, or a step of a chain, finished.
    Reverted {
        /// Its event.
        event: Option<StoredEvent>,
    },
    /// A step paused, and is not finished.
    Paused {
        /// Its event.
        event: Option<StoredEvent>,
        /// When the pause times out.
        until: Option<Timestamp>,
    },
    /// `confirm` settled a doubt.
    Confirmed {
        /// Its event.
        event: Option<StoredEvent>,
        /// Whether the step had happened.
        applied: bool,
    },
    /// An attempt failed.
    Failed {
        /// How.
        failure: Failure,
        /// When the next attempt is due, if there is one.
        retry_at: Option<Timestamp>,
    },
    /// An attempt with an unknown result was not repeated, as its `key_lifetime` had passed.
    KeyExpired,
    /// The step began to wait for its locks.
    LockAwaited,
    /// The step got its locks.
    LockTaken,
    /// A node took the saga over from one whose lease had run out.
    Recovered,
    /// The saga's deadline took effect.
    DeadlinePassed,
    /// The engine could not run the saga.
    Stopped {
        /// Why.
        reason: String,
    },
    /// A node could not read all of the saga's data, and left it to one that can.
    Declined {
        /// What it could not read.
        reason: String,
    },
    /// A callback was stored.
    Callback {
        /// Its delivery id.
        delivery: String,
        /// Its payload.
        payload: Json,
        /// Whether its step was over.
        stale: bool,
    },
    /// A stored callback did not have the step's `resume` type.
    CallbackRejected {
        /// What was wrong with it.
        reason: String,
    },
    /// A signal was stored.
    SignalSent {
        /// Its stored name.
        signal: String,
        /// Its delivery id.
        delivery: String,
        /// Its JSON.
        payload: Json,
    },
    /// The oldest signal that had no answer was applied or rejected.
    SignalAnswered {
        /// Its stored name.
        signal: String,
        /// Why it was rejected, if it was.
        rejected: Option<String>,
    },
    /// Branches reported back.
    Branches {
        /// How many succeeded.
        succeeded: usize,
        /// How many were undone or resolved.
        closed: usize,
        /// Why those that turned back did.
        failures: Vec<Failure>,
    },
    /// The parent told this branch to go back.
    UndoRequested,
    /// The listener failed.
    ListenerFailed {
        /// Its error.
        error: String,
        /// When it is tried again. Without one it is parked.
        retry_at: Option<Timestamp>,
    },
    /// A person, or the application, acted.
    Operated {
        /// What they did.
        action: ActionKind,
        /// Who.
        by: String,
        /// Why.
        reason: String,
        /// The steps whose effects a resolve left in place.
        abandoned: Vec<String>,
    },
    /// The saga moved to another version.
    Migrated {
        /// That version.
        version: u32,
    },
}

impl Happening {
    /// The event that a step returned here.
    pub fn event(&self) -> Option<&StoredEvent> {
        match self {
            Self::Processed { event }
            | Self::Reverted { event }
            | Self::Paused { event, .. }
            | Self::Confirmed { event, .. } => event.as_ref(),
            _ => None,
        }
    }
}

/// One line, with control characters escaped and no payloads.
impl fmt::Display for Happening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = match self {
            Self::Started => "started".to_owned(),
            Self::Processed { .. } => "done".to_owned(),
            Self::Reverted { .. } => "undone".to_owned(),
            Self::Paused { .. } => "paused".to_owned(),
            Self::Confirmed { applied: true, .. } => "confirmed as applied".to_owned(),
            Self::Confirmed { applied: false, .. } => "confirmed as not applied".to_owned(),
            Self::Failed { failure, retry_at } => {
                let next = if retry_at.is_some() { ", will retry" } else { "" };
                format!("failed ({}{next}): {}", failure.cause(), failure.message())
            }
            Self::KeyExpired => {
                "not repeated: the participant may have forgotten its key".to_owned()
            }
            Self::LockAwaited => "waits for its lock".to_owned(),
            Self::LockTaken => "took its lock".to_owned(),
            Self::Recovered => "recovered after a crash".to_owned(),
            Self::DeadlinePassed => "the deadline passed".to_owned(),
            Self::Stopped { reason } => format!("stopped: {reason}"),
            Self::Declined { reason } => format!("left to another node: {reason}"),
            Self::Callback { stale: false, .. } => "callback accepted".to_owned(),
            Self::Callback { stale: true, .. } => "stale callback kept".to_owned(),
            Self::CallbackRejected { reason } => format!("callback rejected: {reason}"),
            Self::SignalSent { signal, .. } => format!("signal {signal} stored"),
            Self::SignalAnswered { signal, rejected: None } => format!("signal {signal} applied"),
            Self::SignalAnswered { signal, rejected: Some(why) } => {
                format!("signal {signal} rejected: {why}")
            }
            Self::Branches { succeeded, closed, failures } => match failures.first() {
                None => format!("branches: {succeeded} succeeded, {closed} closed"),
                Some(why) => format!("branches: {succeeded} succeeded, {closed} closed; {why}"),
            },
            Self::UndoRequested => "told by its parent to go back".to_owned(),
            Self::ListenerFailed { error, retry_at: Some(_) } => {
                format!("listener failed: {error}")
            }
            Self::ListenerFailed { error, retry_at: None } => format!("listener parked: {error}"),
            Self::Operated { action, by, reason, abandoned } if abandoned.is_empty() => {
                format!("{action} by {by}: {reason}")
            }
            Self::Operated { action, by, reason, abandoned } => {
                format!("{action} by {by}: {reason} (left in place: {})", abandoned.join(", "))
            }
            Self::Migrated { version } => format!("moved to version {version}"),
        };
        Printable(&words).fmt(f)?;
        self.event().map_or(Ok(()), |event| write!(f, ": {}", Printable(event.name())))
    }
}

impl fmt::Display for ActionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
