//! Calls an executor, and turns its time-out or panic into an outcome.

use std::{any::Any, panic::AssertUnwindSafe};

use futures_util::{
    FutureExt,
    future::{BoxFuture, poll_immediate},
};
use tokio::{
    task::{JoinHandle, spawn_blocking},
    time::timeout_at,
};
use tracing::{Instrument, Span};

use crate::{
    definition::{
        attempt::{Attempt, Outcome, Runner},
        error::Fault,
    },
    engine::admission::ServicePermit,
    model::failure::Cause,
};

/// An attempt's outcome and, if it is a blocking one that timed out, its thread.
pub(super) type CallResult = (Outcome, Option<JoinHandle<Outcome>>);

/// Calls the executor. It holds `service_permit` for as long as the call really runs.
pub(super) fn call(
    runner: &Runner,
    attempt: Attempt,
    span: Span,
    service_permit: Option<ServicePermit>,
) -> BoxFuture<'static, CallResult> {
    let deadline = attempt.context.times_out_at;
    let timed_out =
        || Outcome::Failed(Fault::new(Cause::TimedOut, "the attempt ran past its time-out"));
    match runner {
        Runner::Async(run) => {
            let mut work = AssertUnwindSafe(run(attempt)).catch_unwind().instrument(span);
            Box::pin(async move {
                // A step that does not wait needs no timer.
                let ended = match poll_immediate(&mut work).await {
                    Some(ended) => Ok(ended),
                    None => timeout_at(deadline, &mut work).await,
                };
                // A step that is cut short runs its destructors here, and they may panic.
                let dropped = std::panic::catch_unwind(AssertUnwindSafe(|| drop(work)));
                let ended = dropped.map_or_else(|panic| Ok(Err(panic)), |()| ended);
                drop(service_permit);
                let outcome = ended.map(|caught| caught.unwrap_or_else(|panic| panicked(&*panic)));
                (outcome.unwrap_or_else(|_| timed_out()), None)
            })
        }
        Runner::Blocking(run) => {
            let run = run.clone();
            let mut thread = spawn_blocking(move || {
                let _held = (span.entered(), service_permit);
                let caught = std::panic::catch_unwind(AssertUnwindSafe(|| run(attempt)));
                caught.unwrap_or_else(|panic| panicked(&*panic))
            });
            Box::pin(async move {
                match timeout_at(deadline, &mut thread).await {
                    Ok(Ok(outcome)) => (outcome, None),
                    // The runtime is shutting down, which is a crash and not a result.
                    Ok(Err(_)) => std::future::pending().await,
                    Err(_) => (timed_out(), Some(thread)),
                }
            })
        }
    }
}

pub(super) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked")
}

pub(super) fn panicked(panic: &(dyn Any + Send)) -> Outcome {
    Outcome::Failed(Fault::new(Cause::Panicked, panic_message(panic)))
}
