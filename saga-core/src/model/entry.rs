//! The journal's entries. Their JSON is the stored format.
//!
//! An entry records a fact together with every choice that hung on settings or chance, such as the
//! time of a retry. Reading a journal back therefore needs only its graph.

use serde::{Deserialize, Serialize};

use super::{
    Name, Seq,
    callback::Callback,
    event::StoredEvent,
    failure::{Details, Failure},
    ids::{GraphId, NodeId, SagaId},
    json::Json,
    keys::Seed,
    label::Labels,
    queue::Lack,
    rules::Rules,
    time::Timestamp,
};

/// Who the journal names for an action of the application, as opposed to a person's.
pub(crate) const APPLICATION: &str = "application";

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<Box<Labels>>,
}

/// Who has the saga after an entry, and what they do next.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Custody {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<NodeId>,
    /// The owner starts an attempt once this entry is committed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub starts: bool,
    /// How many notices the listener has taken. Absent when the writer knows of no listener.
    #[serde(rename = "told", default, skip_serializing_if = "Option::is_none")]
    pub delivered: Option<u32>,
    /// The attempt that is due waits in the queue for this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lacks: Option<Lack>,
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
        /// The service's breaker was open, so the attempt takes nothing from the retry budget.
        #[serde(default, skip_serializing_if = "is_default")]
        excused: bool,
    },
    /// The announced attempt was not begun, because the participant may have forgotten its key.
    KeyExpired,
    /// The current step needs these locks. It waits for them, unless they are `granted` at once.
    LockRequested {
        names: Vec<Name>,
        #[serde(default, skip_serializing_if = "is_default")]
        granted: bool,
    },
    LockGranted,
    /// The engine cannot run the saga. No attempt was begun.
    Stopped {
        reason: String,
    },
    /// The writer lacks what the saga needs now, and leaves it to another node. Any announced
    /// attempt was not begun.
    Declined(Declined),
    /// A node lacks the key of the journal, and leaves the saga to another. It could not read where
    /// the saga stands, so this fits anywhere. An announced attempt may have been begun.
    KeyMissing {
        /// The place that the node took the saga from, by the entry that gave it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        leaves: Option<Left>,
    },
    /// A node could not fold the journal. Once the damage is repaired, this stops the saga.
    Unreadable {
        reason: String,
    },
    Callback(Box<Callback>),
    /// The first queued callback does not have the step's `resume` type.
    CallbackRejected {
        reason: String,
    },
    SignalSent(Box<SentSignal>),
    /// The first queued signal has been applied, giving the state beside this entry, or rejected.
    SignalAnswered {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rejected: Option<String>,
        /// The entry with the state that a time-out now rewinds to, if that is not this one's.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rewinds_to: Option<Seq>,
    },
    /// Stores a state for a later entry to name, and changes nothing.
    SpareState,
    #[serde(rename = "signalled")]
    BranchMessages(Vec<BranchMessage>),
    /// The notice after `delivered` is tried again at `until`, or parked if there is none.
    ListenerDelayed {
        #[serde(rename = "told")]
        delivered: u32,
        error: Option<String>,
        until: Option<Timestamp>,
    },
    /// The notice after `delivered` waits in the queue for room to call the listener.
    ListenerQueued {
        delivered: u32,
    },
    Operated {
        by: String,
        reason: String,
        /// The digest of the hold token that came with the action.
        token: Option<String>,
        action: Action,
        /// The digest of the id by which a repeat of the request is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        request: Option<String>,
    },
    /// The state beside this entry replaces that of entry `of`, ahead of a migration.
    Restated {
        of: Seq,
    },
    Migrated {
        graph: GraphId,
    },
}

impl Change {
    /// An action that needs no hold, and has no request id.
    pub fn operated(by: &str, reason: &str, action: Action) -> Self {
        let (by, reason) = (by.to_owned(), reason.to_owned());
        Self::Operated { by, reason, token: None, action, request: None }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Declined {
    /// Its code would misread or drop stored data, for this reason.
    Unreadable(String),
    /// There are notices for a listener that other nodes have.
    NoListener,
    /// It lacks the key that the saga is encrypted with.
    NoKey,
}

/// A place in a queue that a saga has been taken out of.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Left {
    Attempt(Seq),
    Listener(Seq),
}

/// A change to the state that the application has asked for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SentSignal {
    pub name: Name,
    pub delivery: String,
    pub payload: Json,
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
    /// The parent cannot go back, and needs this branch to succeed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub past_pivot: bool,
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
    /// To a branch: a callback that came before the fork.
    Callback(Box<Callback>),
}

/// How far a branch has come. It only moves down this list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BranchProgress {
    Running,
    Succeeded {
        state: Seq,
    },
    Failing(Box<Failure>),
    /// It waits only for branches that it has dropped.
    OwnStepsUndone(Box<Failure>),
    Undone(Box<Failure>),
    Resolved,
}
