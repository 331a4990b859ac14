//! The engine's one error type.

use crate::{
    definition::signal::Rejected,
    machine::refusal::Refusal,
    model::{
        failure::Printable,
        ids::{InvalidSagaId, SagaId},
        json::JsonError,
    },
    store::{EncryptionError, StoreError},
};

/// Why a call to the engine failed. No variant shows a state, a payload or a token.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store is out of reach. Nothing was stored.
    #[error("the store is unavailable: {0}")]
    Unavailable(StoreError),
    /// The store did not confirm a write in time, or before a shutdown. It may yet take effect.
    #[error(
        "the store did not confirm the write in time, so it may yet take effect; the call is safe to repeat"
    )]
    Unconfirmed,
    /// The database will never take this write.
    #[error("the database rejected the write: {0}")]
    Rejected(String),
    /// Other writers kept getting to the saga first. Nothing was stored.
    #[error("the saga is changing too fast to take this input; try again")]
    Contended,
    /// Too many large inputs are on their way to the store. Nothing was stored.
    #[error("the engine is at its `memory_limit`, and has stored nothing; try again")]
    Overloaded,
    /// The engine has been shut down. Nothing was stored.
    #[error("the engine has been shut down")]
    ShutDown,
    /// The builder's settings contradict each other or are out of range.
    #[error("the engine is misconfigured: {0}")]
    Misconfigured(String),
    /// A graph changed under the same version while sagas depend on it.
    #[error(
        "the graph of `{saga}` version {version} has changed, and {unfinished} unfinished sagas use the stored one:\n\
         {difference}Keep version {version} registered as it was, and give the changed saga a new version."
    )]
    GraphChanged {
        /// The saga's stored name.
        saga: String,
        /// The version.
        version: u32,
        /// How many instances use the stored graph.
        unfinished: u64,
        /// What the code drops (`-`) and adds (`+`), a line each.
        difference: String,
    },
    /// The engine does not know this saga.
    #[error(
        "the saga `{saga}` version {version} is not registered: pass it to the builder's `saga` or `declare`"
    )]
    NotRegistered {
        /// The saga's stored name.
        saga: &'static str,
        /// The version.
        version: u32,
    },
    /// New sagas start on a version with another state type.
    #[error(
        "new `{saga}` sagas start on version {current}, which has another state type: start that one, or choose this one with `start_on`"
    )]
    NotCurrent {
        /// The saga's stored name.
        saga: &'static str,
        /// The version that new sagas start on.
        current: u32,
    },
    /// The business key was used before, with another input.
    #[error("the saga {existing} has this business key, and was started with another input")]
    KeyConflict {
        /// The saga that has the key.
        existing: SagaId,
    },
    /// The saga's own id format gave the id of a saga with another business key.
    #[error("the saga's id format gave {0}, which another saga has")]
    IdTaken(SagaId),
    /// The saga's own id format gave text that is no id.
    #[error("the saga's id format gave an invalid id: {0}")]
    InvalidId(InvalidSagaId),
    /// A required text is empty.
    #[error("the {0} is empty")]
    Empty(&'static str),
    /// Input is past one of the [`Limits`](crate::Limits).
    #[error("the {what} has {size} bytes, and the limit is {limit}")]
    TooLarge {
        /// Which input.
        what: &'static str,
        /// Its size.
        size: usize,
        /// The limit.
        limit: usize,
    },
    /// A state cannot be written as JSON, or does not load as its type.
    #[error("the state does not load as its type: {0}")]
    BadState(JsonError),
    /// A callback's payload does not have the step's `resume` type, or a signal cannot be stored. Nothing was stored.
    #[error("the callback's payload does not fit the step: {0}")]
    BadPayload(JsonError),
    /// A callback for one step came with another's token. Nothing was stored.
    #[error("the callback is for `{step}`, but its token is that of `{token_of}`")]
    WrongStep {
        /// The step that the callback names.
        step: String,
        /// The step that the token belongs to.
        token_of: String,
    },
    /// The saga, or the version that it runs, has no such step. Nothing was stored.
    #[error("the saga has no step `{}` that could take this callback", Printable(.0))]
    NoSuchStep(String),
    /// No stored graph has a step with this `service`.
    #[error("no step has the service `{}`; there are: [{}]", Printable(.name), .known.join(", "))]
    NoSuchService {
        /// The name that was given.
        name: String,
        /// The services that there are.
        known: Vec<String>,
    },
    /// A business key does not say which branch of a `fork_each` is meant. Nothing was stored.
    #[error(
        "several branches have the step `{0}`: use a correlation id, or pick one from `run.branches`"
    )]
    SeveralBranches(String),
    /// The callback's executor stands at each of these steps. Nothing was stored.
    #[error("the executor stands at several steps: say which with `.step(name)`, one of [{}]", .0.join(", "))]
    SeveralSteps(Vec<String>),
    /// As many callbacks for unknown correlation ids are kept as may be. Nothing was stored.
    #[error(
        "no saga has this correlation id, and no more callbacks can be kept for one; try again"
    )]
    TooManyUnclaimed,
    /// The signal's `apply` refused it, and the state is unchanged.
    #[error("the signal was rejected: {0}")]
    SignalRejected(Rejected),
    /// The saga has 64 signals queued, or has had 10,000. Nothing was stored.
    #[error("the saga holds too many signals to take another")]
    TooManySignals,
    /// An indexed field of the input is past its limit. Nothing was stored.
    #[error("{0}")]
    BadIndex(JsonError),
    /// The saga holds as many callbacks as it may: 64 queued, or 1,024 stale.
    #[error("the saga holds too many callbacks to take another")]
    TooManyCallbacks,
    /// There is no such saga, or it has been purged.
    #[error("there is no saga {0}")]
    NotFound(SagaId),
    /// A saga's journal cannot be read. It is left as it is.
    #[error("the journal of saga {id} is damaged: {reason}")]
    Corrupt {
        /// The saga.
        id: SagaId,
        /// What is wrong.
        reason: String,
    },
    /// A later release has written to the saga, under rules that this one does not know.
    #[error("the saga {0} was written by a later release: only that one can read or run it")]
    TooNew(SagaId),
    /// The store cannot decrypt the saga's data, or cannot encrypt more. Nothing was stored.
    #[error("{cause} (saga {id})")]
    Encryption {
        /// The saga.
        id: SagaId,
        /// Why.
        cause: EncryptionError,
    },
    /// The saga has ended, and its data has been [erased](crate::operate::Operator::erase).
    #[error("the saga {0} has ended, and its data has been erased")]
    Erased(SagaId),
    /// The erasure would not be safe, for this reason. Nothing was erased.
    #[error("nothing was erased: {0}")]
    UnsafeErasure(String),
    /// The saga's rules do not allow it now.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl Error {
    pub(crate) fn check_size(what: &'static str, size: usize, limit: usize) -> Result<(), Self> {
        if size > limit { Err(Self::TooLarge { what, size, limit }) } else { Ok(()) }
    }

    pub(crate) fn check_text(what: &'static str, text: &str, limit: usize) -> Result<(), Self> {
        if text.is_empty() {
            Err(Self::Empty(what))
        } else {
            Self::check_size(what, text.len(), limit)
        }
    }
}
