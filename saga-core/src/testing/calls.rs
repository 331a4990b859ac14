//! The ways in which the kit calls an executor.

use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::clock::{in_virtual_time, working};
use crate::{
    definition::{
        attempt::{Attempt, Outcome, Runner, Snapshot, Undo},
        context::{Hints, StepContext},
        error::Fault,
    },
    model::failure::Cause,
};

pub(super) async fn run(runner: Runner, attempt: Attempt) -> Outcome {
    match runner {
        Runner::Async(run) => working(run(attempt)).await,
        Runner::Blocking(run) => match working(spawn_blocking(move || run(attempt))).await {
            Ok(outcome) => outcome,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(_) => std::future::pending().await,
        },
    }
}

/// A thread's waits cannot be skipped.
pub(super) fn with_waits_skipped(runner: Runner) -> Runner {
    let Runner::Async(run) = runner else { return runner };
    Runner::Async(Arc::new(move |attempt| Box::pin(in_virtual_time(run(attempt)))))
}

pub(super) fn failed(cause: Cause, message: &str) -> Outcome {
    Outcome::Failed(Fault::new(cause, message))
}

/// The same attempt as another call, which shares nothing with the first.
pub(super) fn copy(attempt: &Attempt) -> Attempt {
    let first = &*attempt.context;
    let context = StepContext {
        keys: first.keys.clone(),
        key: Default::default(),
        undoes: first.undoes.clone(),
        forward_key: Default::default(),
        step: first.step.clone(),
        traceparent: first.traceparent.clone(),
        hints: Hints::new(first.hints.all()),
        outbox: Default::default(),
        correlation_ids: Default::default(),
        cancellation: Default::default(),
        key_uses: Default::default(),
        ..*first
    };
    Attempt {
        context: Arc::new(context),
        state: Snapshot { bytes: attempt.state.bytes.clone(), loaded: None },
        wake: attempt.wake.clone(),
        callback_completes: attempt.callback_completes,
        paused_state: attempt.paused_state.clone(),
        joined: attempt.joined.clone(),
        undo: attempt.undo.as_ref().map(|undo| Undo {
            failure: undo.failure.clone(),
            in_doubt: undo.in_doubt,
            committed_state: undo.committed_state.clone(),
        }),
    }
}
