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
    engine::{
        catalog::ReadyStep,
        error::Error,
        journal::{Draft, FirstState},
    },
    machine::instance::Task,
    model::{
        Name,
        entry::{Change, Then},
        failure::{Cause, Details},
        graph::END,
        label::Labels,
        message::Message,
        retry::no_sooner_than,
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
                step.service.as_ref().inspect(|service| service.record_answer());
                let messages = std::mem::take(&mut *context.outbox.lock());
                let ids = std::mem::take(&mut *context.correlation_ids.lock());
                let checked = hints_fit
                    .and_then(|()| self.check_result(&transition, &state.bytes, &messages))
                    .and_then(|()| self.labels_and_branches(&transition.exit, &state, &ids));
                match checked {
                    Ok((labels, branches)) => {
                        let attachments = Attachments { messages, branches };
                        self.commit_success(transition, state, hints, labels, attachments).await?;
                        self.node.wakeups.correlated(ids);
                        return Ok(());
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
        let wait = fault.wait;
        let failure = fault.at(&context.step);
        let (delay, excused) = self.delay_after(failure.cause(), wait, step, context);
        step.meters.count_failure(failure.cause(), context.direction, delay.is_some());
        tracing::info!(step = %context.step, attempt = context.attempt, cause = %failure.cause(), "an attempt failed");
        let retry_at = delay.map(|delay| self.node.clock.now() + delay);
        self.commit(Change::Failed { failure, retry_at, hints, excused }).await
    }

    /// The wait before the next attempt if there is one, and whether the failure is excused.
    fn delay_after(
        &self,
        cause: Cause,
        wait: Duration,
        step: &ReadyStep,
        context: &StepContext,
    ) -> (Option<Duration>, bool) {
        // A step that stops for a cancel says nothing about its service.
        let was_cancelled = context.cancellation.happened.initialized();
        let service = step.service.as_ref().filter(|_| !was_cancelled);
        if cause == Cause::Fatal {
            service.inspect(|service| service.record_answer());
        }
        let Some(visit) = self.journal.instance.visit().filter(|_| cause.is_retried()) else {
            return (None, false);
        };
        if service.is_some_and(|service| service.record_failure(visit.failures == 0)) {
            return (Some(no_sooner_than(wait)), true);
        }
        let failing_for =
            self.node.clock.now().since(visit.failing_since.unwrap_or(visit.attempted_at));
        (step.retry.next_delay(visit.failures + 1, failing_for, wait), false)
    }

    async fn commit_success(
        &mut self,
        transition: RawTransition,
        state: Snapshot,
        hints: Details,
        labels: Labels,
        attachments: Attachments,
    ) -> Result<(), Lost> {
        let saga = &self.journal.instance;
        let visit = saga.visit().ok_or(Lost)?;
        let keeps_state = visit.task == Task::Revert
            || matches!(transition.exit, Exit::NotApplied)
            || self.journal.states.get(saga.state).as_ref() == Some(&state.bytes);
        let reusable = !matches!(transition.exit, Exit::NotApplied);
        let then = stored_exit(transition.exit, self.node.clock.now());
        let change =
            Change::Done { step: visit.step.clone(), event: transition.event, then, hints };
        let draft = Draft { change, state: (!keeps_state).then_some(state.bytes), labels };
        self.commit_with(draft, attachments).await?;
        // If the store rejected the result, the saga has stopped and this state was not stored.
        let saga = &self.journal.instance;
        if reusable && saga.running {
            self.typed_state = state.loaded.map(|typed| (saga.state, typed));
        }
        Ok(())
    }

    fn labels_and_branches(
        &self,
        exit: &Exit,
        state: &Snapshot,
        correlation_ids: &[String],
    ) -> Result<(Labels, Vec<FirstState>), String> {
        let mut labels =
            Labels { correlated: self.correlation_terms(correlation_ids, exit)?, indexed: None };
        let reverts = self.journal.instance.visit().is_some_and(|visit| visit.task == Task::Revert);
        if !reverts && !matches!(exit, Exit::NotApplied) {
            let indexed = self.definition.state.index(&state.bytes, state.as_any());
            labels.indexed = indexed.map_err(|why| why.to_string())?;
        }
        let Exit::Fork(states) = exit else { return Ok((labels, Vec::new())) };
        Ok((labels, self.first_states(states).map_err(|why| why.to_string())?))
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
        messages: &[Message],
    ) -> Result<(), String> {
        if matches!(transition.exit, Exit::Sleep(END, _)) {
            return Err("`proceed_after` has no later step to wait for in this saga".to_owned());
        }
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
        let messages = messages.iter().map(|message| ("message", message.payload.len()));
        let mut sizes = event.chain(state).chain(branches).chain(messages);
        let fits =
            sizes.try_for_each(|(what, size)| Error::check_size(what, size, limits.state_bytes));
        fits.map_err(|error| error.to_string())
    }
}

/// Turns a way out's durations into times.
fn stored_exit(exit: Exit, now: Timestamp) -> Then {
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
        Exit::Fork(states) => Then::Fork { branches: states.len() as u32 },
        Exit::Applied => Then::Applied,
        Exit::NotApplied => Then::NotApplied,
    }
}
