//! Wraps every executor of a test, to inject the planned faults and to record each call.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    task::spawn_blocking,
};

use super::{
    clock::working,
    coverage::StepMethod,
    fault::Fault,
    pause::{Method, RawPause},
};
use crate::{
    EngineBuilder,
    definition::{
        attempt::{Attempt, Outcome, Runner, Snapshot, Undo},
        context::{StepContext, Wake},
        error,
        listener::{AnyListener, ListenerResult, RawNotice},
        saga::Blueprint,
        transition::Exit,
    },
    machine::instance::Task,
    model::{failure::Cause, ids::SagaId, keys::ResumeToken},
    store::{ReadFrom, Store, memory::MemoryStore},
};

/// Which call a fault waits for.
#[derive(Clone, PartialEq)]
pub(super) enum Target {
    Next(Method),
    /// The call whose [`Call::site`] this is.
    Site(String),
}

/// The first attempt of a method, on a visit or after a pause.
#[derive(Clone)]
pub(super) struct Call {
    pub step_method: StepMethod,
    /// Counts the calls of this method, from 1.
    pub round: u32,
    /// Whether it follows the time-out of a pause.
    pub timed_out: bool,
    /// Whether it undoes a command that is in doubt.
    pub in_doubt: bool,
    /// Whether the step has paused on this visit, so that its request has been sent.
    pub woken: bool,
    /// If it paused, the method that gets the callback.
    pub receiver: Option<Method>,
}

impl Call {
    pub fn site(&self) -> String {
        match self.round {
            1 => self.step_method.to_string(),
            round => format!("{}#{round}", self.step_method),
        }
    }
}

/// A fault that was injected, and the journal position that the saga had reached.
pub(super) struct Injected {
    pub fault: Fault,
    pub saga: SagaId,
    pub seq: u32,
}

/// What an attempt asks of the test's own task, and waits for.
pub(super) enum Request {
    Restart,
    Cancel,
    Answer(RawPause),
}

pub(super) type Requests = mpsc::UnboundedReceiver<(Request, oneshot::Sender<()>)>;

#[derive(Default)]
pub(super) struct Log {
    pub planned: Vec<(Target, Fault)>,
    pub forced: Vec<(Method, Runner)>,
    pub injected: Vec<Injected>,
    pub calls: Vec<Call>,
    /// The edges and compensations that ran, as [`StepMethod`] names them.
    pub reached: HashSet<String>,
    /// The pauses that nobody has answered, each with the fault of its callback.
    pub pauses: Vec<(RawPause, Option<Fault>)>,
    /// The token of every pause, oldest first, with the method that gets its callback.
    pub tokens: Vec<(Method, ResumeToken)>,
    pub late_calls: Vec<(Runner, Attempt)>,
    rounds: HashMap<String, u32>,
    paused: HashSet<ResumeToken>,
    /// The visits whose further attempts are refused.
    refused: HashSet<ResumeToken>,
}

pub(super) struct Injector {
    pub store: MemoryStore,
    pub log: Mutex<Log>,
    requests: mpsc::UnboundedSender<(Request, oneshot::Sender<()>)>,
}

impl Injector {
    pub fn new() -> (Arc<Self>, Requests) {
        let (requests, received) = mpsc::unbounded_channel();
        (Arc::new(Self { store: MemoryStore::new(), log: Mutex::default(), requests }), received)
    }

    /// Wraps every executor and listener of `builder`. The saga under test is the builder's first.
    pub fn intercept(self: &Arc<Self>, builder: &mut EngineBuilder) {
        for (index, blueprint) in builder.blueprints.iter_mut().enumerate() {
            self.wrap(blueprint, index == 0);
        }
        for listener in builder.listeners() {
            *listener = Arc::new(RealTimeListener(listener.clone()));
        }
    }

    fn wrap(self: &Arc<Self>, blueprint: &mut Blueprint, is_root: bool) {
        blueprint.children.iter_mut().for_each(|child| self.wrap(child, false));
        for (step_method, slot) in StepMethod::all(&blueprint.graph, &mut blueprint.steps, is_root)
        {
            let injector = self.clone();
            let runner = slot.clone();
            *slot = Runner::Async(Arc::new(move |attempt| {
                Box::pin(injector.clone().attempt(step_method.clone(), runner.clone(), attempt))
            }));
        }
    }

    async fn attempt(
        self: Arc<Self>,
        step_method: StepMethod,
        runner: Runner,
        attempt: Attempt,
    ) -> Outcome {
        let context = attempt.context.clone();
        let (call, fault, runner) = {
            let mut log = self.log.lock();
            if step_method.task == Task::Process && log.refused.contains(&context.resume_token()) {
                return failed(Cause::Fatal, "refused");
            }
            let forced = log.forced.iter().rfind(|(method, _)| *method == step_method.method());
            let runner = forced.map_or(runner, |(_, forced)| forced.clone());
            let call = log.record_call(&step_method, &attempt);
            (call, log.take_fault(&step_method, call, &context), runner)
        };
        if let Some(fault) = fault {
            self.record_injected(fault, context.saga_id()).await;
        }
        let outcome = self.run_with_fault(fault, runner, attempt).await;
        let pause = self.log.lock().record_outcome(&step_method, call, &context, &outcome);
        match (pause, fault) {
            (Some(pause), Some(Fault::EarlyCallback)) => self.ask(Request::Answer(pause)).await,
            (Some(pause), _) => self.log.lock().pauses.push((pause, fault)),
            (None, _) => {}
        }
        outcome
    }

    async fn run_with_fault(
        &self,
        fault: Option<Fault>,
        runner: Runner,
        attempt: Attempt,
    ) -> Outcome {
        match fault {
            Some(Fault::Fatal) => return failed(Cause::Fatal, "refused"),
            Some(Fault::Unavailable) => return failed(Cause::Retryable, "unavailable"),
            Some(Fault::UnappliedInDoubt) => return failed(Cause::Unknown, "no reply"),
            Some(Fault::LateCall) => {
                self.log.lock().late_calls.push((runner, attempt));
                return failed(Cause::Unknown, "no reply");
            }
            Some(Fault::LostReply | Fault::AppliedInDoubt) => {
                run(runner, attempt).await;
                return failed(Cause::Unknown, "no reply");
            }
            Some(Fault::Crash) => {
                run(runner, attempt).await;
                self.ask(Request::Restart).await;
                return std::future::pending().await;
            }
            Some(Fault::RepeatedCall) => {
                let again = copy(&attempt);
                run(runner.clone(), again).await;
                attempt.context.outbox.lock().clear();
            }
            Some(Fault::Cancel) => self.ask(Request::Cancel).await,
            _ => {}
        }
        run(runner, attempt).await
    }

    async fn record_injected(&self, fault: Fault, saga: &SagaId) {
        let journals =
            self.store.journals(&[(saga.clone(), ReadFrom::Checkpoint)]).await.unwrap_or_default();
        let seq = journals.iter().flatten().last().map_or(0, |record| record.seq);
        self.log.lock().injected.push(Injected { fault, saga: saga.clone(), seq });
    }

    async fn ask(&self, request: Request) {
        let (done, waiting) = oneshot::channel();
        if self.requests.send((request, done)).is_ok() {
            drop(waiting.await);
        }
    }
}

impl Log {
    /// Returns the call's index, unless this is a retry.
    fn record_call(&mut self, step_method: &StepMethod, attempt: &Attempt) -> Option<usize> {
        let context = &attempt.context;
        self.pauses.retain(|(pause, _)| pause.context.saga_id() != context.saga_id());
        if context.attempt > 1 {
            return None;
        }
        let round = self.rounds.entry(step_method.to_string()).or_default();
        *round += 1;
        let in_doubt = attempt.undo.as_ref().is_some_and(|undo| undo.in_doubt);
        self.calls.push(Call {
            step_method: step_method.clone(),
            round: *round,
            timed_out: attempt.wake == Wake::TimedOut,
            in_doubt,
            woken: self.paused.contains(&context.resume_token()),
            receiver: None,
        });
        Some(self.calls.len() - 1)
    }

    fn take_fault(
        &mut self,
        step_method: &StepMethod,
        call: Option<usize>,
        context: &StepContext,
    ) -> Option<Fault> {
        let site = call.map(|call| self.calls[call].site());
        let is_due = |(target, _): &(Target, Fault)| match target {
            Target::Next(method) => *method == step_method.method(),
            Target::Site(wanted) => Some(wanted) == site.as_ref(),
        };
        let (_, fault) = self.planned.remove(self.planned.iter().position(is_due)?);
        if fault.leaves_doubt() {
            self.refused.insert(context.resume_token());
        }
        Some(fault)
    }

    fn record_outcome(
        &mut self,
        step_method: &StepMethod,
        call: Option<usize>,
        context: &Arc<StepContext>,
        outcome: &Outcome,
    ) -> Option<RawPause> {
        let Outcome::Done(raw, state) = outcome else { return None };
        self.reached.extend(step_method.reached_by(&raw.exit));
        let receiver = match raw.exit {
            Exit::Pause(_) | Exit::PauseThenComplete(_) => step_method.method(),
            Exit::PauseThen(next, _) => (next, step_method.task),
            _ => return None,
        };
        if let Some(call) = call {
            self.calls[call].receiver = Some(receiver);
        }
        self.paused.insert(context.resume_token());
        self.tokens.push((receiver, context.resume_token()));
        let messages = context.outbox.lock().clone();
        Some(RawPause { receiver, context: context.clone(), state: state.bytes.clone(), messages })
    }
}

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

fn failed(cause: Cause, message: &str) -> Outcome {
    Outcome::Failed(error::Fault::new(cause, message))
}

fn copy(attempt: &Attempt) -> Attempt {
    Attempt {
        context: attempt.context.clone(),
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

/// Wraps a listener, so that the clock runs in real time while it does.
struct RealTimeListener(Arc<dyn AnyListener>);

impl AnyListener for RealTimeListener {
    fn deliver(&self, notice: RawNotice, state: Bytes) -> BoxFuture<'_, ListenerResult> {
        Box::pin(working(self.0.deliver(notice, state)))
    }
}
