//! The journal's entries. Their JSON is the stored format.
//!
//! An entry records a fact together with every choice that hung on settings or chance, such as the
//! time of a retry. Reading a journal back therefore needs only its graph.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Name, Seq,
    event::StoredEvent,
    failure::{Details, Failure},
    ids::{GraphId, NodeId, SagaId},
    json::Json,
    keys::Seed,
    rules::Rules,
    time::Timestamp,
};

/// Who the journal names for an action of the application, as opposed to a person's.
pub(crate) const APPLICATION: &str = "application";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub at: Timestamp,
    pub change: Change,
    /// Whether a state is stored beside this entry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: bool,
    /// Absent when the writer neither had the saga nor took it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub custody: Option<Custody>,
    /// The rules that this entry and the later ones are folded under, where they change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
}

/// Who has the saga after an entry, and what they do next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Custody {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<NodeId>,
    /// The owner starts an attempt once this entry is committed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub starts: bool,
    /// How many notices the listener has taken. Absent when the writer has no listener.
    #[serde(rename = "told", default, skip_serializing_if = "Option::is_none")]
    pub delivered: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Started(Box<Start>),
    /// Only the time and the custody change.
    Custody,
    /// Taken from a node whose lease ran out.
    Recovered {
        /// Stops the saga for a person, because its step seems to kill the nodes that run it.
        #[serde(default, skip_serializing_if = "is_default")]
        park: bool,
    },
    /// The announced attempt was not begun.
    Yielded {
        until: Option<Timestamp>,
    },
    Done {
        step: Name,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        event: Option<StoredEvent>,
        then: Then,
        #[serde(default, skip_serializing_if = "is_default")]
        hints: Details,
    },
    Failed {
        failure: Failure,
        retry_at: Option<Timestamp>,
        #[serde(default, skip_serializing_if = "is_default")]
        hints: Details,
    },
    /// The engine cannot run the saga. No attempt was begun.
    Stopped {
        reason: String,
    },
    /// A node could not fold the journal. Once the damage is repaired, this stops the saga.
    Unreadable {
        reason: String,
    },
    Callback {
        /// The secret part of the resume token.
        #[serde(rename = "key")]
        token: Uuid,
        delivery: String,
        payload: Json,
    },
    /// The first queued callback does not have the step's `resume` type.
    CallbackRejected {
        reason: String,
    },
    #[serde(rename = "signalled")]
    BranchMessages(Vec<BranchMessage>),
    /// The notice after `delivered` is tried again at `until`, or parked if there is none.
    ListenerDelayed {
        #[serde(rename = "told")]
        delivered: u32,
        error: Option<String>,
        until: Option<Timestamp>,
    },
    Operated {
        by: String,
        reason: String,
        /// The digest of the hold token that came with the action.
        token: Option<String>,
        action: Action,
    },
    /// The state beside this entry replaces that of entry `of`, ahead of a migration.
    Restated {
        of: Seq,
    },
    Migrated {
        graph: GraphId,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Start {
    pub graph: GraphId,
    pub business_key: Name,
    pub seed: Seed,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub id: SagaId,
    pub root: SagaId,
    /// Which of the parent's forks, from 0.
    pub fork: u32,
    pub index: u32,
}

/// The way out that an attempt took.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::enum_variant_names, reason = "they are the names of the handles' methods")]
pub(crate) enum Then {
    Next(Name),
    /// Ends the saga, a `revert` or a chain.
    Complete,
    Pause {
        until: Option<Timestamp>,
    },
    PauseThen {
        next: Name,
        until: Option<Timestamp>,
    },
    PauseThenComplete {
        until: Option<Timestamp>,
    },
    Sleep {
        next: Name,
        until: Timestamp,
    },
    Fork {
        branches: u32,
    },
    Applied,
    NotApplied,
}

/// What a person, or the application, asked for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Cancel,
    Retry,
    Hold {
        take_over: bool,
    },
    Release,
    MarkApplied {
        next: Option<Name>,
    },
    MarkNotApplied,
    MarkUndone {
        next: Option<Name>,
    },
    Resolve {
        abandoned: Vec<Name>,
    },
    /// The reason is a mismatch that a reconciliation found.
    Flag,
    Dismiss,
}

/// A message between a saga and its branches. Repeating or reordering them changes nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BranchMessage {
    /// To a parent.
    Branch {
        fork: u32,
        index: u32,
        progress: BranchProgress,
        /// Whether the branch must be told when the root ends.
        #[serde(default, skip_serializing_if = "is_default")]
        awaits_root: bool,
    },
    /// To a branch: stop, and undo what was done.
    Undo(Failure),
    /// To a branch: the root has ended, so the outcome is final.
    RootEnded,
}

/// How far a branch has come. It only moves down this list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BranchProgress {
    Running,
    Succeeded { state: Seq },
    Failing(Box<Failure>),
    Undone(Box<Failure>),
    Resolved,
}
