//! One attempt of one step: its input, its time-out, and the entry that records its result.

use std::{
    any::Any,
    panic::AssertUnwindSafe,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::{BoxFuture, poll_immediate, try_join_all},
};
use tokio::{
    sync::OwnedSemaphorePermit,
    task::{JoinHandle, spawn_blocking},
    time::{Instant, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span};

use super::{
    catalog::ReadyStep,
    driver::{Attachments, Driver, LATER, Lost},
    error::Error,
    journal::{Draft, Journal},
    node::Node,
    service::Service,
    trace,
};
use crate::{
    definition::{
        attempt::{Attempt, Outcome, Runner, Snapshot, Uncalled, Undo},
        context::{Hints, KeySource, StepContext, Wake},
        error::Fault,
        transition::{Exit, Way},
    },
    machine::instance::{PauseKind, Task, Visit, Woke},
    model::{
        entry::{Change, Then},
        failure::{Cause, Details},
        ids::NodeId,
        time::Timestamp,
    },
};

/// An attempt's outcome and, if it is a blocking one that timed out, its thread.
type Ended = (Outcome, Option<JoinHandle<Outcome>>);

impl Driver<'_> {
    /// Runs the attempt that the last entry announced, or gives it back.
    pub async fn attempt(&mut self, owner: NodeId) -> Result<(), Lost> {
        let (node, definition) = (self.node, self.definition);
        let saga = &self.journal.instance;
        let visit = saga.visit().ok_or(Lost)?;
        let ready = definition.step(&visit.step).and_then(|step| {
            let runner = match visit.task {
                Task::Process => &step.bound.process,
                Task::Confirm => &step.bound.confirm,
                Task::Revert => &step.bound.revert,
            };
            Some((step, runner.as_ref()?))
        });
        let Some((step, runner)) = ready else {
            return self.stop("the step has no executor for this".to_owned()).await;
        };
        let most_steps = node.settings.limits.steps;
        if saga.steps_taken > most_steps {
            return self.stop(format!("the saga has taken its limit of {most_steps} steps")).await;
        }
        if let Some(straggler) = self.straggler.take() {
            drop(straggler.await);
        }
        let turn = match &step.service {
            Some(service) => match self.await_turn(service).await {
                None if !node.draining.is_thrown() => {
                    let until = Some(node.clock.now() + LATER + LATER.mul_f64(rand::random()));
                    return self.commit(Change::Yielded { until }).await;
                }
                turn => turn,
            },
            None => None,
        };
        let inputs = Inputs::read(node, &self.journal).await?;
        if node.draining.is_thrown() {
            return self.commit(Change::Yielded { until: None }).await;
        } else if node.lease.current() != Some(owner) {
            return self.commit(Change::Custody).await;
        }

        let began = Instant::now();
        let (attempt, span) = self.prepare(inputs, began + step.timeout).ok_or(Lost)?;
        let context = attempt.context.clone();
        let (outcome, straggler) = self.supervise(call(runner, attempt, span, turn), owner).await?;
        (self.straggler, self.quarantine) = (straggler, None);
        step.meters.duration.record(began.elapsed());
        self.record(outcome, step, &context).await
    }

    async fn stop(&mut self, reason: String) -> Result<(), Lost> {
        self.commit(Change::Stopped { reason }).await
    }

    /// Waits for the service without holding a slot. `None` if its queue is full, or at shutdown.
    async fn await_turn(&mut self, service: &Service) -> Option<OwnedSemaphorePermit> {
        if let Ok(turn) = service.attempts.clone().try_acquire_owned() {
            return Some(turn);
        }
        let _queued = service.join_queue()?;
        // Holding every slot, it would wait for sagas that wait for a slot.
        (self.seat.slot, self.quarantine) =
            (None, self.quarantine.take().map(|(lock, _)| (lock, None)));
        let both = async {
            let turn = service.attempts.clone().acquire_owned().await.ok()?;
            Some((turn, self.node.slots.clone().acquire_owned().await.ok()?))
        };
        let (turn, slot) = self.node.draining.unless_thrown(both).await??;
        self.seat.slot = Some(slot);
        Some(turn)
    }

    fn prepare(&mut self, inputs: Inputs, times_out_at: Instant) -> Option<(Attempt, Span)> {
        let saga = &self.journal.instance;
        let visit = saga.visit()?;
        let span = trace::attempt_span(visit);
        let undoing = saga.undoing().filter(|_| visit.task == Task::Revert);
        let context = StepContext {
            keys: KeySource {
                saga_id: saga.id.clone(),
                business_key: saga.start.business_key.clone(),
                seed: saga.start.seed,
                format: self.definition.options.key,
            },
            key: OnceLock::new(),
            undoes: undoing.map(|applied| (applied.step.clone(), applied.visit)),
            forward_key: OnceLock::new(),
            version: saga.graph.version,
            step: visit.step.clone(),
            visit: visit.number,
            direction: visit.direction(),
            attempt: visit.attempts,
            last_unknown: visit.last_unknown,
            times_out_at,
            traceparent: trace::traceparent(&span).or_else(|| saga.start.traceparent.clone()),
            hints: Hints::new(saga.hints.clone()),
            outbox: Default::default(),
        };
        let seq = if rewinds(visit) { visit.before } else { saga.state };
        let loaded = self.loaded.take().filter(|(of, _)| *of == seq).map(|(_, state)| state);
        let attempt = Attempt {
            context: Arc::new(context),
            state: Snapshot { bytes: inputs.state, loaded },
            wake: match visit.woke {
                Woke::First => Wake::First,
                Woke::Resumed => Wake::Resumed(saga.mailbox.first()?.payload.clone()),
                Woke::TimedOut => Wake::TimedOut,
            },
            callback_completes: visit
                .pause
                .is_some_and(|pause| pause.kind == PauseKind::Completing),
            paused_state: inputs.paused_state,
            joined: visit.joins.map(|fork| (saga.forks[fork].step.clone(), inputs.branches)),
            undo: undoing.zip(saga.failure.clone()).map(|(applied, failure)| Undo {
                failure,
                in_doubt: applied.in_doubt,
                committed_state: inputs.committed_state,
            }),
        };
        Some((attempt, span))
    }

    /// Awaits the attempt. If the node's id changes meanwhile, it wins the saga back or drops the attempt.
    async fn supervise(
        &mut self,
        mut work: BoxFuture<'static, Ended>,
        mut owner: NodeId,
    ) -> Result<Ended, Lost> {
        loop {
            tokio::select! {
                biased;
                ended = &mut work => return Ok(ended),
                _ = self.node.lease.acquire(Some(owner)) => {}
            }
            // It must go on running during the commit, which may need a connection that it holds.
            let task = AbortOnDropHandle::new(tokio::spawn(work));
            work = Box::pin(task.map(|joined| joined.unwrap_or_else(|_| (panicked(&()), None))));
            self.commit(Change::Custody).await?;
            owner = self.journal.instance.owner.ok_or(Lost)?;
        }
    }

    async fn record(
        &mut self,
        outcome: Outcome,
        step: &ReadyStep,
        context: &StepContext,
    ) -> Result<(), Lost> {
        let mut hints = context.hints.take_written();
        let hints_fit = self.check_hints(&hints).inspect_err(|_| hints.clear());
        let fault = match outcome {
            Outcome::Done(way, state) => {
                let messages = std::mem::take(&mut *context.outbox.lock());
                let with = Attachments { messages, branches: Vec::new() };
                match hints_fit.and_then(|()| self.check_result(&way, &state.bytes, &with)) {
                    Ok(()) => return self.record_success(way, state, hints, with).await,
                    Err(why) => {
                        Fault::new(Cause::Unstorable, format!("the step succeeded, but {why}"))
                    }
                }
            }
            Outcome::Failed(fault) => {
                hints_fit.map_or_else(|why| Fault::new(Cause::Manual, why), |()| fault)
            }
            Outcome::Uncalled(Uncalled::Unloadable(error)) => {
                return self.stop(format!("the state does not load: {error}")).await;
            }
            Outcome::Uncalled(Uncalled::Completed) => {
                let (step, then) = (context.step.clone(), Then::Complete);
                return self.commit(Change::Done { step, event: None, then, hints }).await;
            }
            Outcome::Uncalled(Uncalled::BadCallback(error)) => {
                return self.commit(Change::CallbackRejected { reason: error.to_string() }).await;
            }
        };
        let failure = fault.at(&context.step);
        let failures = self.journal.instance.visit().map_or(0, |visit| visit.failures) + 1;
        let delay = step.retry.delay_after(failures).filter(|_| failure.cause().is_retried());
        step.meters.count_failure(failure.cause(), context.direction, delay.is_some());
        tracing::info!(step = %context.step, attempt = context.attempt, cause = %failure.cause(), "an attempt failed");
        let retry_at = delay.map(|delay| self.node.clock.now() + delay);
        self.commit(Change::Failed { failure, retry_at, hints }).await
    }

    async fn record_success(
        &mut self,
        way: Way,
        state: Snapshot,
        hints: Details,
        mut with: Attachments,
    ) -> Result<(), Lost> {
        let saga = &self.journal.instance;
        let visit = saga.visit().ok_or(Lost)?;
        let keeps_state = visit.task == Task::Revert
            || matches!(way.exit, Exit::NotApplied)
            || self.journal.states.get(saga.state).as_ref() == Some(&state.bytes);
        let reusable = !matches!(way.exit, Exit::NotApplied);
        let then = settle_exit(way.exit, self.node.clock.now(), &mut with.branches);
        let change = Change::Done { step: visit.step.clone(), event: way.event, then, hints };
        let draft = Draft { change, state: (!keeps_state).then_some(state.bytes) };
        self.commit_with(draft, with).await?;
        // An entry that stood in for this one has stopped the saga, so no attempt follows.
        let loaded = state.loaded.filter(|_| reusable && self.journal.instance.running);
        self.loaded = loaded.map(|loaded| (self.journal.instance.state, loaded));
        Ok(())
    }

    fn check_hints(&self, written: &Details) -> Result<(), String> {
        let stored =
            self.journal.instance.hints.iter().filter(|(key, _)| !written.contains_key(*key));
        let size = stored.chain(written).map(|(key, value)| key.len() + value.len()).sum();
        let limit =
            if written.is_empty() { usize::MAX } else { self.node.settings.limits.state_bytes };
        Error::check_size("map of hints", size, limit).map_err(|error| error.to_string())
    }

    fn check_result(&self, way: &Way, state: &Bytes, with: &Attachments) -> Result<(), String> {
        let limits = self.node.settings.limits;
        let branches: &[Bytes] = if let Exit::Fork(states) = &way.exit { states } else { &[] };
        if branches.len() > limits.branches as usize {
            return Err(format!(
                "it forks {} branches, and the limit is {}",
                branches.len(),
                limits.branches
            ));
        }
        let writes = self.journal.instance.visit().is_some_and(|visit| visit.task != Task::Revert);
        let state = writes.then_some(("state", state.len()));
        let event = way.event.iter().map(|event| ("event", event.size()));
        let branches = branches.iter().map(|state| ("state of a branch", state.len()));
        let messages = with.messages.iter().map(|message| ("message", message.payload.len()));
        let mut sizes = event.chain(state).chain(branches).chain(messages);
        let fits =
            sizes.try_for_each(|(what, size)| Error::check_size(what, size, limits.state_bytes));
        fits.map_err(|error| error.to_string())
    }
}

/// The stored states that an attempt reads.
#[derive(Default)]
struct Inputs {
    state: Bytes,
    paused_state: Option<Bytes>,
    committed_state: Bytes,
    branches: Vec<Bytes>,
}

/// After its own pause has timed out, a forward step starts again from the state before it.
fn rewinds(visit: &Visit) -> bool {
    visit.woke == Woke::TimedOut && visit.task == Task::Process && visit.paused_itself()
}

impl Inputs {
    async fn read(node: &Node, journal: &Journal) -> Result<Self, Error> {
        let saga = &journal.instance;
        let mut inputs = Self { state: node.state(journal, saga.state).await?, ..Self::default() };
        if let Some(visit) = saga.visit().filter(|visit| rewinds(visit)) {
            let before = node.state(journal, visit.before).await?;
            inputs.paused_state = Some(std::mem::replace(&mut inputs.state, before));
        }
        if let Some(applied) = saga.undoing() {
            inputs.committed_state = node.state(journal, applied.state).await?;
        }
        if let Some(fork) = saga.visit().and_then(|visit| saga.forks.get(visit.joins?)) {
            let states = saga.branch_ids(fork).zip(fork.final_states());
            let reads: Vec<_> = states.map(|(id, seq)| node.stored_state(id, seq)).collect();
            inputs.branches = try_join_all(reads).await?;
        }
        Ok(inputs)
    }
}

/// Calls the executor. `turn` is the service's permit, held for as long as the call really runs.
fn call(
    runner: &Runner,
    attempt: Attempt,
    span: Span,
    turn: Option<OwnedSemaphorePermit>,
) -> BoxFuture<'static, Ended> {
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
                // A step that is cut short runs its destructors here.
                let dropped = std::panic::catch_unwind(AssertUnwindSafe(|| drop(work)));
                let ended = dropped.map_or_else(|panic| Ok(Err(panic)), |()| ended);
                drop(turn);
                let outcome = ended.map(|caught| caught.unwrap_or_else(|panic| panicked(&*panic)));
                (outcome.unwrap_or_else(|_| timed_out()), None)
            })
        }
        Runner::Blocking(run) => {
            let run = run.clone();
            let mut thread = spawn_blocking(move || {
                let _held = (span.entered(), turn);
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

fn panicked(panic: &(dyn Any + Send)) -> Outcome {
    Outcome::Failed(Fault::new(Cause::Panicked, panic_message(panic)))
}

/// Turns a way out's durations into times, and moves its branches' states to `branches`.
fn settle_exit(exit: Exit, now: Timestamp, branches: &mut Vec<Bytes>) -> Then {
    let until = |timeout: Option<Duration>| timeout.map(|timeout| now + timeout);
    let name = crate::model::Name::new_static;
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
