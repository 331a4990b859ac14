//! Wraps every executor of a test, to inject the planned faults and to record each call.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::{
    calls::{copy, failed, run, with_waits_skipped},
    clock::working,
    coverage::StepMethod,
    fault::Fault,
    pause::{Method, RawPause},
    requests::RequestWatch,
    snapshot::sample::Script,
};
use crate::{
    EngineBuilder,
    definition::{
        attempt::{Attempt, Outcome, Runner},
        context::{StepContext, Wake},
        listener::{AnyListener, ListenerResult, RawNotice},
        saga::Blueprint,
        transition::Exit,
    },
    machine::instance::Task,
    model::{failure::Cause, field_spec::ExecutorId, ids::SagaId, keys::ResumeToken},
    store::{ReadFrom, Store, memory::MemoryStore},
};

/// Which call a fault waits for.
#[derive(Clone, PartialEq)]
pub(super) enum Target {
    Next(Method),
    /// The call whose [`Call::site`] this is.
    Site(String),
}

/// In a case, it joins a site and the number of the signal that is sent, or the request that is hit.
pub(super) const NUMBER_MARK: char = '+';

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
    /// How many HTTP requests it made.
    pub requests: usize,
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
    /// Sends the signal with this index.
    Signal(usize),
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
    /// Each with the time that its attempt had.
    pub late_calls: Vec<(Runner, Attempt, Duration)>,
    /// Present in the runs of a snapshot.
    pub script: Option<Script>,
    /// The steps whose own waits are skipped.
    pub in_virtual_time: HashSet<ExecutorId>,
    /// The index of the signal that the last fault sends, or of the request that it hits.
    index: usize,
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

    /// Wraps every executor and listener of `builder`. The saga under test is the builder's first,
    /// in any version.
    pub fn intercept(self: &Arc<Self>, builder: &mut EngineBuilder) {
        let tested = builder.blueprints.first().map(|first| first.graph.name.clone());
        for blueprint in &mut builder.blueprints {
            self.wrap(blueprint, Some(&blueprint.graph.name) == tested.as_ref());
        }
        for listener in builder.listeners() {
            *listener = Arc::new(RealTimeListener(listener.clone()));
        }
    }

    fn wrap(self: &Arc<Self>, blueprint: &mut Blueprint, is_root: bool) {
        if let Some(script) = &mut self.log.lock().script {
            script.step_names.extend(blueprint.steps.iter().map(|step| step.placement.name));
        }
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
        let (call, fault, index, runner) = {
            let mut log = self.log.lock();
            if step_method.task == Task::Process && log.refused.contains(&context.resume_token()) {
                return failed(Cause::Fatal, "refused");
            }
            let forced = log.forced.iter().rfind(|(method, _)| *method == step_method.method());
            let runner = forced.map_or(runner, |(_, forced)| forced.clone());
            let skips_waits = log.in_virtual_time.contains(&step_method.method().0);
            let runner = if skips_waits { with_waits_skipped(runner) } else { runner };
            let call = log.record_call(&step_method, &attempt);
            (call, log.take_fault(&step_method, call, &context), log.index, runner)
        };
        if let Some(fault) = fault {
            self.record_injected(fault, context.saga_id()).await;
        }
        let callback =
            if let Wake::Resumed(payload) = &attempt.wake { Some(payload.clone()) } else { None };
        let of_request = fault.filter(|fault| fault.hits_request());
        let watch = RequestWatch::new(context.clone(), of_request.map(|fault| (fault, index)));
        let mut outcome = self.run_with_fault(fault, index, runner, attempt).await;
        match (of_request, call) {
            (Some(fault), _) if watch.requests() == 0 => {
                let why = format!("`{fault}` needs a request by `send_for`, or to a `MockServer`");
                outcome = failed(Cause::Panicked, &why);
            }
            // A call that is run twice, or not at all, does not show how many it makes.
            (_, Some(call)) if fault.is_none() => {
                self.log.lock().calls[call].requests = watch.requests()
            }
            _ => {}
        }
        drop(watch);
        if let Some(script) = &mut self.log.lock().script {
            script.finish_call(&step_method, &context, callback, &mut outcome);
        }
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
        index: usize,
        runner: Runner,
        attempt: Attempt,
    ) -> Outcome {
        match fault {
            Some(Fault::Fatal) => return failed(Cause::Fatal, "refused"),
            Some(Fault::Unavailable) => return failed(Cause::Retryable, "unavailable"),
            Some(Fault::UnappliedInDoubt) => return failed(Cause::Unknown, "no reply"),
            Some(Fault::LateCall) => {
                let allowed = attempt.context.remaining();
                self.log.lock().late_calls.push((runner, attempt, allowed));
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
                run(runner.clone(), copy(&attempt)).await;
            }
            Some(Fault::Cancel) => self.ask(Request::Cancel).await,
            Some(Fault::Signal) => self.ask(Request::Signal(index)).await,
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
        if let Some(script) = self.script.as_mut().filter(|script| script.to_play.is_empty()) {
            script.first_live.get_or_insert(self.calls.len());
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
            requests: 0,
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
            Target::Site(wanted) => wanted.split(NUMBER_MARK).next() == site.as_deref(),
        };
        let (target, fault) = self.planned.remove(self.planned.iter().position(is_due)?);
        self.index = match target {
            Target::Site(site) => site
                .split_once(NUMBER_MARK)
                .and_then(|(_, n)| n.parse::<usize>().ok()?.checked_sub(1)),
            Target::Next(_) => None,
        }
        .unwrap_or(0);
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
        let receiving_step = match raw.exit {
            Exit::Pause(_) | Exit::PauseThenComplete(_) => context.placement.name,
            Exit::PauseThen(next, _) => next,
            _ => return None,
        };
        let receiver = step_method.method_at(receiving_step);
        if let Some(call) = call {
            self.calls[call].receiver = Some(receiver);
        }
        self.paused.insert(context.resume_token());
        self.tokens.push((receiver, context.resume_token()));
        let messages = context.outbox.lock().clone();
        let correlation_id = context.correlation_ids.lock().first().cloned();
        let (saga, state) = (step_method.saga.clone(), state.bytes.clone());
        Some(RawPause {
            receiver,
            receiving_step,
            saga,
            context: context.clone(),
            state,
            messages,
            correlation_id,
        })
    }
}

/// Wraps a listener, so that the clock runs in real time while it does.
struct RealTimeListener(Arc<dyn AnyListener>);

impl AnyListener for RealTimeListener {
    fn deliver(&self, notice: RawNotice, state: Bytes) -> BoxFuture<'_, ListenerResult> {
        Box::pin(working(self.0.deliver(notice, state)))
    }
}
