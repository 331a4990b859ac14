//! What a saga tells its listener.

use serde::{Deserialize, Serialize};

use super::{
    Name, Seq, event::StoredEvent, failure::Failure, json::Json, status::Status, time::Timestamp,
};

/// Why a person should look at a saga.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attention {
    /// The saga stopped as `FAILED_MANUAL`.
    Stopped(Failure),
    /// The deadline passed when the saga could no longer go back. It goes on.
    Overdue,
    /// A reconciliation found that the business facts do not match the saga's outcome.
    Mismatch(String),
    /// A callback came after its step was over. Money may have moved.
    StaleCallback {
        /// Its delivery id.
        delivery: String,
        /// Its payload.
        payload: Json,
    },
    /// A callback was accepted or kept, but its step ended without answering it, or never came.
    UnconsumedCallback {
        /// Its delivery id.
        delivery: String,
        /// Its payload.
        payload: Json,
    },
    /// A stored callback turned out not to have the step's `resume` type. The step waits on.
    BadCallback {
        /// Its delivery id.
        delivery: String,
        /// Its payload.
        payload: Json,
        /// What is wrong with it.
        reason: String,
    },
}

/// How a checkpoint holds an [`Attention`], whose own JSON would become public API.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Attention")]
enum StoredAttention {
    Stopped(Failure),
    Overdue,
    Mismatch(String),
    StaleCallback { delivery: String, payload: Json },
    UnconsumedCallback { delivery: String, payload: Json },
    BadCallback { delivery: String, payload: Json, reason: String },
}

/// A notice as the machine issues it. `state` is the entry that holds the state to go with it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct IssuedNotice {
    pub sequence: u32,
    pub entry: Seq,
    pub at: Timestamp,
    pub state: Seq,
    pub status: Status,
    pub body: NoticeBody,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum NoticeBody {
    StepProcessed(StepNotice),
    ProcessFailed(Failure),
    StepReverted(StepNotice),
    Finished(Option<Failure>),
    NeedsAttention(#[serde(with = "StoredAttention")] Attention),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StepNotice {
    pub step: Name,
    pub visit: u32,
    pub event: Option<StoredEvent>,
    pub paused: bool,
}
