//! Typed sagas: the compiler checks the step graph, and an embedded tokio engine runs it durably,
//! undoing finished steps when a later one fails.
//!
//! ```
//! use saga_core::prelude::*;
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize, SagaState)]
//! struct Order { cents: u64 }
//!
//! #[saga(name = "place-order", version = 1)]
//! struct PlaceOrder { #[start] reserve: Reserve, check: CheckLimit }
//!
//! #[saga_executor(command, state = Order, next(CheckLimit), in_doubt = revert)]
//! struct Reserve;
//!
//! impl Command for Reserve {
//!     async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
//!         Ok(step.next::<CheckLimit>("RESERVED"))
//!     }
//!     async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
//!         Ok(step.done("RELEASED"))
//!     }
//! }
//!
//! #[saga_executor(query, state = Order)]
//! struct CheckLimit;
//!
//! impl Query for CheckLimit {
//!     async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
//!         if order.cents > 10_000 {
//!             return Err(StepError::fatal("OVER_LIMIT"));
//!         }
//!         Ok(step.complete("APPROVED"))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), saga_core::Error> {
//! let saga = PlaceOrder { reserve: Reserve, check: CheckLimit };
//! let engine = Engine::builder(saga_core::MemoryStore::new()).saga(saga).build().await?;
//! let run = engine.start::<PlaceOrder>("order-1042", Order { cents: 25_000 }).await?;
//! let done = run.wait().await?;
//! assert_eq!(done.status(), Status::Compensated);
//! assert_eq!(done.events(), ["RESERVED", "RELEASED"]);
//! # Ok(())
//! # }
//! ```
//!
//! The store for SQLite, PostgreSQL and MySQL is in the `saga-store-seaorm` crate.

// The engine has a saga of its own, and the macros name this crate.
extern crate self as saga_core;

mod definition;
mod engine;
mod machine;
mod model;
pub mod operate;
pub mod store;
#[cfg(feature = "testing")]
pub mod testing;
pub mod transport;

pub use saga_macros::{SagaEvent, SagaState, revert_after, revert_before, saga, saga_executor};

pub use crate::{
    definition::{
        check::Check,
        context::{Hints, StepContext, Wake},
        error::{BoxError, Classify, ErrorClass, NonFatalError, StepError},
        event::{IntoEvent, SagaEvent},
        executor::{Executor, NoResume},
        index::Indexable,
        kinds::*,
        listener::{Listener, ListenerResult, Notice, NoticeKind},
        revert::{Revert, SubStep},
        saga::{HasStep, Saga},
        signal::{Accepts, Progress, Rejected, Signal},
        state::SagaState,
        step::Step,
        transition::{ConfirmResult, RevertResult, StepResult, Transition},
    },
    engine::{
        api::{
            Engine, address::Address, builder::EngineBuilder, health::Health, outcome::Outcome,
            reach::Reach, resume::Resume, run::Run, signal::SendSignal, start::PreparedStart,
        },
        error::Error,
        settings::Limits,
    },
    machine::{
        happening::Happening,
        history::{History, HistoryEntry, StepView},
        mailbox::Delivery,
        refusal::Refusal,
        schedule::Waiting,
    },
    model::{
        envelope::{Envelope, EnvelopeError},
        event::StoredEvent,
        failure::{Cause, Failure, Printable},
        graph::{Graph, GraphFork, GraphLock, GraphStep, InDoubt, StepKind, Wait},
        ids::{GraphId, InvalidSagaId, NodeId, SagaId},
        json::{Json, JsonError},
        keys::{Direction, InvalidResumeToken, KeyParts, ResumeToken, StepKey},
        message::{Headers, Message},
        notice::Attention,
        retry::RetryPolicy,
        status::{InvalidStatus, Status, StepStatus},
        subject::{InvalidSubject, Subject},
        time::Timestamp,
    },
    store::{EncryptionError, memory::MemoryStore},
};

/// What a file that defines or runs sagas needs.
pub mod prelude {
    pub use crate::{
        BestEffort, BlockingBestEffort, BlockingCommand, BlockingConfirm, BlockingPivot,
        BlockingQuery, BlockingRetriable, BlockingRevertAfter, BlockingRevertBefore, Check,
        Classify, Command, Confirm, ConfirmResult, Delivery, Engine, ErrorClass, Listener,
        ListenerResult, NonFatalError, Notice, Pivot, Progress, Query, Reach, Rejected, Retriable,
        RetryPolicy, Revert, RevertAfter, RevertBefore, RevertResult, Saga, SagaEvent, SagaState,
        Signal, Status, Step, StepError, StepResult, SubStep, Wake, revert_after, revert_before,
        saga, saga_executor,
    };
}

/// The bounds behind the compiler's messages. The macros implement them from what you declare.
///
/// You may name them in generic code, such as `E: Proceeds`. Do not implement them yourself.
pub mod bounds {
    pub use saga_macros::{DeferredExecutor, DeferredSaga};

    pub use crate::definition::{
        binding::Binding,
        branch_states::{BranchState, BranchStates},
        codec::Storable,
        error::{Classified, NeverFatal},
        executor::{HasState, Named},
        markers::{
            Ends, Forks, ForksEach, HasBranches, IntoLockNames, IsCommand, IsPivot, JoinsAt,
            LeadsTo, NotBestEffort, Proceeds, Resumes, RevertResumes,
        },
        saga::{Field, Part},
    };
}

/// What the macros' output calls. It may change in any release, so `saga-macros` is pinned exactly.
#[doc(hidden)]
pub mod __private {
    pub use inventory::submit;

    pub use crate::{
        definition::{
            binding::Policy,
            codec::Codec,
            event::EventFields,
            markers::Checked,
            saga::{Blueprint, SagaOptions},
            signal::SignalType,
            state::Earlier,
        },
        model::{
            check::check,
            field_spec::{ExecutorId, FieldSpec, Join, Link, Role, Successor},
            secrets::MarkedFields,
        },
    };
}
