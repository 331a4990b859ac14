//! [`SagaTest`], with which a test steers one saga through one scenario.

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use serde::Serialize;

use super::{
    clock::skipping,
    fault::Fault,
    harness::{Harness, Until},
    injector::Target,
    pause::{self, Method, Pause, main_method, revert_method},
};
use crate::{
    Engine, EngineBuilder, Error, Outcome,
    definition::{
        attempt::{self, Handle, Runner},
        binding::{close, open},
        check::Check,
        error::IntoFault,
        executor::Executor,
        markers::{IsCommand, Resumes, RevertResumes},
        revert::{Revert, SubStep},
        saga::Saga,
        signal::Accepts,
        step::Step,
        transition::{ConfirmResult, RevertResult, StepResult, Transition},
    },
    machine::{instance::Task, mailbox::Delivery},
    model::{
        ids::{GraphId, SagaId},
        json::Json,
        keys::Seed,
        message::Message,
    },
};

/// One saga on an engine of its own, which moves only while the test awaits one of these methods.
///
/// The first of them starts it. They panic if the engine refuses the saga or its input.
pub struct SagaTest<S: Saga> {
    pub(super) harness: Harness,
    business_key: String,
    start: Option<Start<S::State>>,
}

pub(super) const BUSINESS_KEY: &str = "test";

enum Start<State> {
    Typed(State),
    Stored(StoredStart),
}

/// A start as another release may have stored it.
pub(super) struct StoredStart {
    pub graph: GraphId,
    pub id: SagaId,
    pub seed: Seed,
    pub input: Bytes,
}

impl<S: Saga> SagaTest<S> {
    /// `saga` builds the executors, and is called again at each restart.
    pub fn new(saga: impl Fn() -> S + 'static, input: S::State) -> Self {
        let harness = Harness::new(Box::new(move |builder| builder.saga(saga())));
        Self { harness, business_key: BUSINESS_KEY.to_owned(), start: Some(Start::Typed(input)) }
    }

    pub(super) fn start_stored(&mut self, start: StoredStart) {
        self.start = Some(Start::Stored(start));
    }

    /// The business key to start with, in place of `test`.
    pub fn business_key(&mut self, key: impl Into<String>) -> &mut Self {
        self.business_key = key.into();
        self
    }

    /// Adds a listener or a setting to each engine that is built from now on.
    pub fn configure(
        &mut self,
        configure: impl Fn(EngineBuilder) -> EngineBuilder + 'static,
    ) -> &mut Self {
        self.harness.builds.push(Box::new(configure));
        self
    }

    /// Lets the clock jump while `E` runs, so that its `sleep` of ten minutes takes no time.
    ///
    /// `E` must be async, and wait only for tokio's timers and channels: a socket would time out.
    /// The other executors still run in real time.
    pub fn virtual_time<E: Executor>(&mut self) -> &mut Self {
        self.harness.injector.log.lock().in_virtual_time.insert(E::SPEC.executor);
        self
    }

    /// Makes `fault` happen at the next call of `E`. Several hit successive calls.
    ///
    /// # Panics
    ///
    /// If it cannot happen to that kind of step, as a fatal error cannot to a retriable.
    #[track_caller]
    pub fn inject<E: Executor>(&mut self, fault: Fault) -> &mut Self {
        self.plan::<E>(main_method::<E>(), fault)
    }

    /// [`inject`](Self::inject) for the `revert` of the command `E`.
    #[track_caller]
    pub fn inject_revert<E: IsCommand>(&mut self, fault: Fault) -> &mut Self {
        self.plan::<E>(revert_method::<E>(), fault)
    }

    #[track_caller]
    fn plan<E: Executor>(&mut self, method @ (step, task): Method, fault: Fault) -> &mut Self {
        let fits = E::SPEC.kind().is_some_and(|kind| fault.fits(kind, task));
        assert!(fault != Fault::Signal, "send a signal with `signal`");
        assert!(fits, "`{fault}` cannot happen to this method of `{step}`");
        self.harness.injector.log.lock().planned.push((Target::Next(method), fault));
        self
    }

    /// Runs `process` in place of `E`'s own, from now on.
    pub fn force<E: Executor>(
        &mut self,
        process: impl Fn(&mut E::State, Step<E>) -> StepResult<E> + Send + Sync + 'static,
    ) -> &mut Self {
        self.replace(Task::Process, process)
    }

    /// Runs `revert` in place of the command `E`'s own, from now on.
    pub fn force_revert<E: IsCommand>(
        &mut self,
        revert: impl Fn(&E::State, Revert<E>) -> RevertResult<E> + Send + Sync + 'static,
    ) -> &mut Self {
        self.replace(Task::Revert, move |state: &mut E::State, step| revert(state, step))
    }

    /// Runs `run` in place of the chained step `E`'s own, from now on.
    pub fn force_sub_step<E: Executor>(
        &mut self,
        run: impl Fn(&E::State, SubStep<E>) -> RevertResult<E> + Send + Sync + 'static,
    ) -> &mut Self {
        self.replace(Task::Revert, move |state: &mut E::State, step| run(state, step))
    }

    /// Runs `confirm` in place of `E`'s own, from now on.
    pub fn force_confirm<E: Executor>(
        &mut self,
        confirm: impl Fn(&mut E::State, Check<E>) -> ConfirmResult<E> + Send + Sync + 'static,
    ) -> &mut Self {
        self.replace(Task::Confirm, confirm)
    }

    /// Gives `E` all its own methods back.
    pub fn restore<E: Executor>(&mut self) -> &mut Self {
        self.harness.injector.log.lock().forced.retain(|((step, _), _)| *step != E::SPEC.executor);
        self
    }

    fn replace<E: Executor, H: Handle, Failure: IntoFault>(
        &mut self,
        task: Task,
        method: impl Fn(&mut E::State, H) -> Result<Transition<E>, Failure> + Send + Sync + 'static,
    ) -> &mut Self {
        let runner = Runner::Blocking(Arc::new(move |attempt| match open::<E, H>(attempt) {
            Ok((mut state, before, step)) => close::<E, H>(method(&mut state, step), state, before),
            Err(why) => attempt::Outcome::Uncalled(why),
        }));
        self.harness.injector.log.lock().forced.push(((E::SPEC.executor, task), runner));
        self
    }

    /// Answers every pause whose callback goes to `E`, with the payload that `participant` returns.
    pub fn answer<E: Executor + Resumes<Payload: Serialize>>(
        &mut self,
        participant: impl AsyncFn(&Pause<E::State>) -> E::Payload + 'static,
    ) -> &mut Self {
        self.harness.answers.push((main_method::<E>(), pause::answer(participant)));
        self
    }

    /// [`answer`](Self::answer) for the `revert` of the command `E`.
    pub fn answer_revert<E: Executor + RevertResumes<Payload: Serialize>>(
        &mut self,
        participant: impl AsyncFn(&Pause<E::State>) -> E::Payload + 'static,
    ) -> &mut Self {
        self.harness.answers.push((revert_method::<E>(), pause::answer(participant)));
        self
    }

    /// Runs until the saga ends, needs a person, pauses or sleeps. Retries are waited out.
    pub async fn idle(&mut self) -> Outcome<S> {
        expect(self.run(Until::Idle).await)
    }

    /// Runs for `time`, in which sleeps end and pauses time out.
    pub async fn advance(&mut self, time: Duration) -> Outcome<S> {
        let end = expect(self.harness.now().await) + time;
        expect(self.run(Until::Time(end)).await)
    }

    /// Runs until the saga ends, needs a person, or waits for a callback with no time-out.
    ///
    /// It also gives up, with the saga still running, after 10,000 waits.
    pub async fn finish(&mut self) -> Outcome<S> {
        expect(self.run(Until::End).await)
    }

    /// Runs until [`idle`](Self::idle), sends a callback to `E`, and runs until idle again.
    ///
    /// # Panics
    ///
    /// If the saga never paused for `E`.
    pub async fn resume<E: Executor + Resumes<Payload: Serialize>>(
        &mut self,
        payload: E::Payload,
    ) -> Delivery {
        expect(self.deliver(main_method::<E>(), &payload).await)
    }

    /// [`resume`](Self::resume) for the `revert` of the command `E`.
    pub async fn resume_revert<E: Executor + RevertResumes<Payload: Serialize>>(
        &mut self,
        payload: E::Payload,
    ) -> Delivery {
        expect(self.deliver(revert_method::<E>(), &payload).await)
    }

    /// Runs until [`idle`](Self::idle), sends a signal, and runs until idle again.
    pub async fn signal<T>(&mut self, signal: T) -> Result<(), Error>
    where
        S: Accepts<T>,
    {
        let id = self.idle().await.id().clone();
        let run = self.engine().await.find_by_id::<S>(&id).await?.ok_or(Error::NotFound(id))?;
        let answer = run.signal(signal).await;
        self.idle().await;
        answer
    }

    /// Runs until [`idle`](Self::idle), cancels the saga, and runs until idle again.
    pub async fn cancel(&mut self) -> Result<Outcome<S>, Error> {
        let id = self.idle().await.id().clone();
        self.engine().await.cancel(&id, "the test asked for it").await?;
        Ok(self.idle().await)
    }

    /// Runs until [`idle`](Self::idle), kills the engine, and boots another with new executors.
    ///
    /// To kill it in the middle of a step, inject [`Fault::Crash`].
    pub async fn restart(&mut self) -> Outcome<S> {
        self.idle().await;
        expect(self.harness.restart().await);
        self.idle().await
    }

    /// The engine until the next restart, for an operator's actions or a migration.
    pub async fn engine(&mut self) -> Engine {
        expect(self.harness.engine().await)
    }

    /// What steps have sent to the outbox since the last call, oldest first.
    pub fn take_messages(&self) -> Vec<Message> {
        self.harness.injector.store.take_messages()
    }

    /// The history of the saga and its branches so far, with an arrow at each fault.
    pub async fn timeline(&mut self) -> String {
        let reports = expect(self.harness.reports().await);
        self.harness.timeline(&reports)
    }

    async fn run(&mut self, until: Until) -> Result<Outcome<S>, Error> {
        skipping(async {
            let (engine, key) = (self.harness.engine().await?, &self.business_key);
            match self.start.take() {
                Some(Start::Typed(input)) => {
                    self.harness.root = Some(engine.start::<S>(key, input).await?.id().clone());
                }
                Some(Start::Stored(StoredStart { graph, id, seed, input })) => {
                    engine.start_stored(graph, id.clone(), key, seed, input).await?;
                    self.harness.root = Some(id);
                }
                None => {}
            }
            self.harness.run(until).await?;
            let engine = self.harness.engine().await?;
            let root = self.harness.root.as_ref().expect("an earlier start of this saga failed");
            let run = engine.find_by_id::<S>(root).await?;
            run.ok_or_else(|| Error::NotFound(root.clone()))?.snapshot().await
        })
        .await
    }

    /// Sends a callback to the oldest open pause of `receiver` or, if none is open, to its last.
    async fn deliver(
        &mut self,
        receiver: Method,
        payload: &impl Serialize,
    ) -> Result<Delivery, Error> {
        self.run(Until::Idle).await?;
        let reports = self.harness.reports().await?;
        let mut tokens = self.harness.injector.log.lock().tokens.clone();
        tokens.retain(|(method, _)| *method == receiver);
        let open = reports.iter().filter_map(|report| report.resume_token.as_ref());
        let mut open = open.filter(|open| tokens.iter().any(|(_, token)| token == *open));
        let Some(token) = open.next().or(tokens.last().map(|(_, token)| token)) else {
            panic!(
                "the saga never paused for `{}`:\n{}",
                receiver.0,
                self.harness.timeline(&reports)
            );
        };
        let payload = Json::new(payload).map_err(Error::BadPayload)?;
        let delivery = self.harness.engine().await?.resume_json(token, payload).await?;
        self.run(Until::Idle).await.map(|_| delivery)
    }
}

pub(super) fn expect<T>(result: Result<T, Error>) -> T {
    result.unwrap_or_else(|error| panic!("the test cannot run: {error}"))
}

impl<S: Saga> fmt::Debug for SagaTest<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SagaTest").field("saga", &S::NAME).finish_non_exhaustive()
    }
}
