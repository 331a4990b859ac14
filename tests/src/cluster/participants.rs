//! What the sagas ask their participants, and the answers.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use saga_core::{ResumeToken, SagaId, Status, StepKey};
use serde::{Deserialize, Serialize};

/// Answers every step and hears every notice.
pub type Participants = Arc<dyn Fn(Request) -> BoxFuture<'static, Answer> + Send + Sync>;

/// From a node to the participants.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Request {
    /// An attempt.
    Call(Call),
    /// A listener's notice.
    Notice(Heard),
}

/// A step of an order, in forward order. Parcels are numbered from 0, and run side by side.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Stage {
    /// A command on the service `stock`, reverted when in doubt.
    Reserve,
    /// A command that may pause, confirmed when in doubt.
    Charge,
    /// A query that may sleep, or fork parcels.
    Pack,
    /// A parcel's first command.
    Label(u8),
    /// A parcel's second command.
    Load(u8),
    /// The pivot, confirmed when in doubt.
    Ship,
    /// A retriable.
    Notify,
}

/// What an attempt is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Action {
    /// The step itself.
    Process,
    /// The step again, with this callback.
    Resume(u64),
    /// The step again, after its pause timed out.
    TimeOut,
    /// To learn whether the step happened.
    Confirm,
    /// To undo it.
    Revert,
}

/// One attempt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Call {
    /// The order's number.
    pub order: u64,
    /// The step.
    pub stage: Stage,
    /// What it is for.
    pub action: Action,
    /// Its number, from 1.
    pub attempt: u32,
    /// Whether the attempt before it may have happened.
    pub after_unknown: bool,
    /// The key of the forward step, in a revert too.
    pub key: StepKey,
    /// For a `Charge`, where its callback goes.
    pub token: Option<ResumeToken>,
}

/// One notice.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Heard {
    /// The order's number.
    pub order: u64,
    /// The parcel, if the saga is a branch.
    pub parcel: Option<u8>,
    /// The saga.
    pub saga_id: SagaId,
    /// Its number among the saga's notices.
    pub sequence: u32,
    /// In `on_finished`, how the saga ended.
    pub ended: Option<Status>,
    /// Whether it reports a callback that no step took.
    pub spare_callback: bool,
    /// Any other reason why a person is needed.
    pub alarm: Option<String>,
}

/// What the step is to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    /// Succeed. To a confirm: it was applied.
    Done,
    /// To a confirm: it was not applied.
    NotApplied,
    /// To a `Charge`: wait for a callback.
    Pause(Option<Duration>),
    /// To a `Pack`: sleep before shipping.
    Sleep(Duration),
    /// To a `Pack`: fork this many parcels.
    Fork(u8),
    /// Fail, having done nothing. A listener fails too.
    Retry,
    /// Fail, having perhaps done it.
    Unknown,
    /// Fail for good.
    Fatal,
    /// End the process on the spot.
    Crash,
}
