//! Decides whether one run of a sweep passed: first by checks that hold for every saga, then by the
//! user's invariant.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    panic::{self, AssertUnwindSafe},
    pin::pin,
    sync::Once,
};

use futures_util::FutureExt;

use super::harness::{Harness, MAX_WAITS};
use crate::{
    machine::{happening::Happening, operator::ActionKind, schedule::Waiting},
    model::{
        failure::Cause,
        graph::{InDoubt, StepKind},
    },
    operate::Report,
};

pub(super) enum CaseResult {
    Passed,
    Failed(String),
    /// The saga did not end, for a reason that its author chose.
    Unfinished(String),
}

/// The result, if it is known without running the invariant.
pub(super) fn before_invariant(harness: &Harness, reports: &[Report]) -> Option<CaseResult> {
    if let Some(defect) = reports.iter().find_map(defect) {
        return Some(CaseResult::Failed(defect));
    }
    if harness.waits >= MAX_WAITS {
        return Some(CaseResult::Failed(format!("the saga has not ended after {MAX_WAITS} waits")));
    }
    if let Some(step) = reports.iter().find_map(declared_doubt) {
        return Some(CaseResult::Unfinished(format!(
            "`{step}` asks a person, as its `in_doubt` says"
        )));
    }
    let waits = |report: &&Report| matches!(report.waiting, Some(Waiting::Callback { .. }));
    let step = reports.iter().find(waits)?.summary.step.as_ref()?;
    let forever = format!("`{step}` waits forever for a callback");
    Some(if harness.injector.log.lock().injected.iter().any(|one| one.fault.withholds_callback()) {
        CaseResult::Unfinished(format!("{forever}, as its pause has no time-out"))
    } else {
        CaseResult::Failed(format!("{forever}: give the sweep an `answer` or an `answer_revert`"))
    })
}

/// The first entry of the history that fails the run by itself, such as a panic in a step.
fn defect(report: &Report) -> Option<String> {
    report.history.entries.iter().find_map(|entry| {
        let is_defect = match &entry.what {
            Happening::Failed { failure, .. } => {
                matches!(failure.cause(), Cause::Panicked | Cause::Unstorable)
            }
            Happening::Stopped { .. }
            | Happening::Declined { .. }
            | Happening::CallbackRejected { .. } => true,
            Happening::ListenerFailed { retry_at, .. } => retry_at.is_none(),
            _ => false,
        };
        let step = entry.step.as_ref().unwrap_or(&report.summary.saga);
        is_defect.then(|| format!("`{step}` {}", entry.what))
    })
}

/// The step at which the saga stopped because of `in_doubt = manual`.
fn declared_doubt(report: &Report) -> Option<&str> {
    let step = report.graph.step(report.stopped.as_ref()?.step())?;
    // A command that stopped for any other reason can be retried.
    let in_doubt = step.kind == StepKind::Pivot || !report.actions.contains(&ActionKind::Retry);
    (in_doubt && step.in_doubt == Some(InDoubt::Manual)).then_some(&step.name)
}

thread_local! {
    static IN_INVARIANT: Cell<bool> = const { Cell::new(false) };
    static PANIC_MESSAGE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs the invariant. Its panic goes into the report, and is not printed once for each run.
pub(super) async fn by_invariant(invariant: impl Future<Output = ()>) -> CaseResult {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| match (IN_INVARIANT.get(), panic.location()) {
            (true, Some(at)) => {
                let message = panic.payload_as_str().unwrap_or("it panicked");
                PANIC_MESSAGE.set(Some(format!("{message}\nat {at}")));
            }
            _ => previous_hook(panic),
        }));
    });
    let mut invariant = pin!(AssertUnwindSafe(invariant).catch_unwind());
    let checked = poll_fn(|context| {
        IN_INVARIANT.set(true);
        let polled = invariant.as_mut().poll(context);
        IN_INVARIANT.set(false);
        polled
    });
    match checked.await {
        Ok(()) => CaseResult::Passed,
        Err(_) => {
            CaseResult::Failed(PANIC_MESSAGE.take().unwrap_or("the invariant panicked".to_owned()))
        }
    }
}
