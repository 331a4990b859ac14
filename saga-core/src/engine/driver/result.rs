//! Turns an attempt's outcome into an entry: checks it against the limits, and picks a retry's time.

use std::time::Duration;

use bytes::Bytes;

use super::{
    commit::Attachments,
    state::{Driver, Lost},
};
use crate::{
    definition::{
        attempt::{Outcome, Snapshot, Uncalled},
        context::StepContext,
        error::Fault,
        transition::{Exit, RawTransition},
    },
    engine::{catalog::ReadyStep, error::Error, journal::Draft},
    machine::instance::Task,
    model::{
        Name,
        entry::{Change, Then},
        failure::{Cause, Details},
        time::Timestamp,
    },
};

impl Driver<'_> {
    pub(super) async fn commit_outcome(
        &mut self,
        outcome: Outcome,
        step: &ReadyStep,
        context: &StepContext,
    ) -> Result<(), Lost> {
        let mut hints = context.hints.take_written();
        let hints_fit = self.check_hints(&hints).inspect_err(|_| hints.clear());
        let fault = match outcome {
            Outcome::Done(transition, state) => {
                let messages = std::mem::take(&mut *context.outbox.lock());
                let attachments = Attachments { messages, branches: Vec::new() };
                match hints_fit
                    .and_then(|()| self.check_result(&transition, &state.bytes, &attachments))
                {
                    Ok(()) => {
                        return self.commit_success(transition, state, hints, attachments).await;
                    }
                    Err(why) => {
                        Fault::new(Cause::Unstorable, format!("the step succeeded, but {why}"))
                    }
                }
            }
            Outcome::Failed(fault) => {
                hints_fit.map_or_else(|why| Fault::new(Cause::Manual, why), |()| fault)
            }
            Outcome::Uncalled(Uncalled::Unloadable(error)) => {
                return self.stop_for_person(format!("the state does not load: {error}")).await;
            }
            Outcome::Uncalled(Uncalled::Completed) => {
                let step = context.step.clone();
                let then = Then::Complete;
                return self.commit(Change::Done { step, event: None, then, hints }).await;
            }
            Outcome::Uncalled(Uncalled::BadCallback(error)) => {
                return self.commit(Change::CallbackRejected { reason: error.to_string() }).await;
            }
        };
        let failure = fault.at(&context.step);
        let failures = self.journal.instance.visit().map_or(0, |visit| visit.failures) + 1;
        let delay =
            if failure.cause().is_retried() { step.retry.delay_after(failures) } else { None };
        step.meters.count_failure(failure.cause(), context.direction, delay.is_some());
        tracing::info!(step = %context.step, attempt = context.attempt, cause = %failure.cause(), "an attempt failed");
        let retry_at = delay.map(|delay| self.node.clock.now() + delay);
        self.commit(Change::Failed { failure, retry_at, hints }).await
    }

    async fn commit_success(
        &mut self,
        transition: RawTransition,
        state: Snapshot,
        hints: Details,
        mut attachments: Attachments,
    ) -> Result<(), Lost> {
        let saga = &self.journal.instance;
        let visit = saga.visit().ok_or(Lost)?;
        let keeps_state = visit.task == Task::Revert
            || matches!(transition.exit, Exit::NotApplied)
            || self.journal.states.get(saga.state).as_ref() == Some(&state.bytes);
        let reusable = !matches!(transition.exit, Exit::NotApplied);
        let then = stored_exit(transition.exit, self.node.clock.now(), &mut attachments.branches);
        let change =
            Change::Done { step: visit.step.clone(), event: transition.event, then, hints };
        let draft = Draft { change, state: (!keeps_state).then_some(state.bytes) };
        self.commit_with(draft, attachments).await?;
        // If the store rejected the result, the saga has stopped and this state was not stored.
        let saga = &self.journal.instance;
        if reusable && saga.running {
            self.typed_state = state.loaded.map(|typed| (saga.state, typed));
        }
        Ok(())
    }

    pub(super) async fn stop_for_person(&mut self, reason: String) -> Result<(), Lost> {
        self.commit(Change::Stopped { reason }).await
    }

    fn check_hints(&self, written: &Details) -> Result<(), String> {
        let stored =
            self.journal.instance.hints.iter().filter(|(key, _)| !written.contains_key(*key));
        let size = stored.chain(written).map(|(key, value)| key.len() + value.len()).sum();
        let limit =
            if written.is_empty() { usize::MAX } else { self.node.settings.limits.state_bytes };
        Error::check_size("map of hints", size, limit).map_err(|error| error.to_string())
    }

    fn check_result(
        &self,
        transition: &RawTransition,
        state: &Bytes,
        attachments: &Attachments,
    ) -> Result<(), String> {
        let limits = self.node.settings.limits;
        let branches: &[Bytes] =
            if let Exit::Fork(states) = &transition.exit { states } else { &[] };
        if branches.len() > limits.branches as usize {
            return Err(format!(
                "it forks {} branches, and the limit is {}",
                branches.len(),
                limits.branches
            ));
        }
        let writes = self.journal.instance.visit().is_some_and(|visit| visit.task != Task::Revert);
        let state = writes.then_some(("state", state.len()));
        let event = transition.event.iter().map(|event| ("event", event.size()));
        let branches = branches.iter().map(|state| ("state of a branch", state.len()));
        let messages =
            attachments.messages.iter().map(|message| ("message", message.payload.len()));
        let mut sizes = event.chain(state).chain(branches).chain(messages);
        let fits =
            sizes.try_for_each(|(what, size)| Error::check_size(what, size, limits.state_bytes));
        fits.map_err(|error| error.to_string())
    }
}

/// Turns a way out's durations into times, and moves its branches' states to `branches`.
fn stored_exit(exit: Exit, now: Timestamp, branches: &mut Vec<Bytes>) -> Then {
    let until = |timeout: Option<Duration>| timeout.map(|timeout| now + timeout);
    let name = Name::new_static;
    match exit {
        Exit::Next(next) => Then::Next(name(next)),
        Exit::Complete => Then::Complete,
        Exit::Pause(timeout) => Then::Pause { until: until(timeout) },
        Exit::PauseThen(next, timeout) => {
            Then::PauseThen { next: name(next), until: until(timeout) }
        }
        Exit::PauseThenComplete(timeout) => Then::PauseThenComplete { until: until(timeout) },
        Exit::Sleep(next, duration) => Then::Sleep { next: name(next), until: now + duration },
        Exit::Fork(states) => {
            *branches = states;
            Then::Fork { branches: branches.len() as u32 }
        }
        Exit::Applied => Then::Applied,
        Exit::NotApplied => Then::NotApplied,
    }
}
