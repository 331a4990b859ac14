//! Stands between the engine and the executors: plays the planned faults, and notes each call.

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
    coverage::Place,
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
    store::{Store, memory::MemoryStore},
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
    pub place: Place,
    /// Counts the calls of this place, from 1.
    pub round: u32,
    /// Whether it follows a time-out, and whether it undoes a command in doubt.
    pub circumstances: (bool, bool),
    /// Whether the step has paused on this visit, so that its request is out already.
    pub woken: bool,
    /// If it paused, the method that gets the callback.
    pub receiver: Option<Method>,
}

impl Call {
    pub fn site(&self) -> String {
        match self.round {
            1 => self.place.to_string(),
            round => format!("{}#{round}", self.place),
        }
    }
}

/// A fault that was played, and the journal position that the saga had reached.
pub(super) struct Played {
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
    pub played: Vec<Played>,
    pub calls: Vec<Call>,
    /// The edges and compensations that ran, as [`Place`] words them.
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

pub(super) struct Script {
    pub store: MemoryStore,
    pub log: Mutex<Log>,
    requests: mpsc::UnboundedSender<(Request, oneshot::Sender<()>)>,
}

impl Script {
    pub fn new() -> (Arc<Self>, Requests) {
        let (requests, received) = mpsc::unbounded_channel();
        (Arc::new(Self { store: MemoryStore::new(), log: Mutex::default(), requests }), received)
    }

    /// Puts itself in front of every executor. The saga under test is the builder's first.
    pub fn intercept(self: &Arc<Self>, builder: &mut EngineBuilder) {
        for (index, blueprint) in builder.blueprints.iter_mut().enumerate() {
            self.wrap(blueprint, index == 0);
        }
        for listener in builder.listeners() {
            *listener = Arc::new(Unhurried(listener.clone()));
        }
    }

    fn wrap(self: &Arc<Self>, blueprint: &mut Blueprint, is_root: bool) {
        blueprint.children.iter_mut().for_each(|child| self.wrap(child, false));
        for (place, slot) in Place::all(&blueprint.graph, &mut blueprint.steps, is_root) {
            let (script, runner) = (self.clone(), slot.clone());
            *slot = Runner::Async(Arc::new(move |attempt| {
                Box::pin(script.clone().attempt(place.clone(), runner.clone(), attempt))
            }));
        }
    }

    async fn attempt(self: Arc<Self>, place: Place, runner: Runner, attempt: Attempt) -> Outcome {
        let context = attempt.context.clone();
        let (call, fault, runner) = {
            let mut log = self.log.lock();
            if place.task == Task::Process && log.refused.contains(&context.resume_token()) {
                return injected(Cause::Fatal, "refused");
            }
            let forced = log.forced.iter().rfind(|(method, _)| *method == place.method());
            let runner = forced.map_or(runner, |(_, forced)| forced.clone());
            let call = log.note_call(&place, &attempt);
            (call, log.take_fault(&place, call, &context), runner)
        };
        if let Some(fault) = fault {
            self.note_played(fault, context.saga_id()).await;
        }
        let outcome = self.play(fault, runner, attempt).await;
        let pause = self.log.lock().note_outcome(&place, call, &context, &outcome);
        match (pause, fault) {
            (Some(pause), Some(Fault::EarlyCallback)) => self.ask(Request::Answer(pause)).await,
            (Some(pause), _) => self.log.lock().pauses.push((pause, fault)),
            (None, _) => {}
        }
        outcome
    }

    async fn play(&self, fault: Option<Fault>, runner: Runner, attempt: Attempt) -> Outcome {
        match fault {
            Some(Fault::Fatal) => return injected(Cause::Fatal, "refused"),
            Some(Fault::Unavailable) => return injected(Cause::Retryable, "unavailable"),
            Some(Fault::UnappliedInDoubt) => return injected(Cause::Unknown, "no reply"),
            Some(Fault::LateCall) => {
                self.log.lock().late_calls.push((runner, attempt));
                return injected(Cause::Unknown, "no reply");
            }
            Some(Fault::LostReply | Fault::AppliedInDoubt) => {
                run(runner, attempt).await;
                return injected(Cause::Unknown, "no reply");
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

    async fn note_played(&self, fault: Fault, saga: &SagaId) {
        let journals = self.store.journals(&[(saga.clone(), 0)]).await.unwrap_or_default();
        let seq = journals.iter().flatten().last().map_or(0, |record| record.seq);
        self.log.lock().played.push(Played { fault, saga: saga.clone(), seq });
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
    fn note_call(&mut self, place: &Place, attempt: &Attempt) -> Option<usize> {
        let context = &attempt.context;
        self.pauses.retain(|(pause, _)| pause.context.saga_id() != context.saga_id());
        if context.attempt > 1 {
            return None;
        }
        let round = self.rounds.entry(place.to_string()).or_default();
        *round += 1;
        let in_doubt = attempt.undo.as_ref().is_some_and(|undo| undo.in_doubt);
        self.calls.push(Call {
            place: place.clone(),
            round: *round,
            circumstances: (attempt.wake == Wake::TimedOut, in_doubt),
            woken: self.paused.contains(&context.resume_token()),
            receiver: None,
        });
        Some(self.calls.len() - 1)
    }

    fn take_fault(
        &mut self,
        place: &Place,
        call: Option<usize>,
        context: &StepContext,
    ) -> Option<Fault> {
        let site = call.map(|call| self.calls[call].site());
        let is_due = |(target, _): &(Target, Fault)| match target {
            Target::Next(method) => *method == place.method(),
            Target::Site(wanted) => Some(wanted) == site.as_ref(),
        };
        let (_, fault) = self.planned.remove(self.planned.iter().position(is_due)?);
        if fault.leaves_doubt() {
            self.refused.insert(context.resume_token());
        }
        Some(fault)
    }

    fn note_outcome(
        &mut self,
        place: &Place,
        call: Option<usize>,
        context: &Arc<StepContext>,
        outcome: &Outcome,
    ) -> Option<RawPause> {
        let Outcome::Done(way, state) = outcome else { return None };
        self.reached.extend(place.reached_by(&way.exit));
        let receiver = match way.exit {
            Exit::Pause(_) | Exit::PauseThenComplete(_) => place.method(),
            Exit::PauseThen(next, _) => (next, place.task),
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

fn injected(cause: Cause, message: &str) -> Outcome {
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

/// A listener for which the clock runs.
struct Unhurried(Arc<dyn AnyListener>);

impl AnyListener for Unhurried {
    fn deliver(&self, notice: RawNotice, state: Bytes) -> BoxFuture<'_, ListenerResult> {
        Box::pin(working(self.0.deliver(notice, state)))
    }
}
