//! The participants and the listener: they record each call, and answer it as scripted.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ops::Deref,
    sync::Arc,
};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use saga_core::{Envelope, Executor, Failure, Hints, SagaId, StepContext};
use tokio::sync::watch;

use super::*;

/// How a participant answers one call.
#[derive(Debug, Clone, Copy)]
pub enum Act {
    Go,
    /// Succeeds after changing the state.
    Write(fn(&mut Order)),
    Fatal,
    Retryable,
    /// Retryable, with this wait.
    Throttled(Duration),
    Unknown,
    Manual,
    Panic,
    Hang,
    Pause(Option<Duration>),
    PauseThen(Option<Duration>),
    PauseThenComplete(Option<Duration>),
    Sleep(Duration),
    NotApplied,
}

/// What an executor was given. It dereferences to the step's envelope.
#[derive(Debug, Clone)]
pub struct Call {
    /// Such as `pay`, `undo pay` or `confirm book`.
    pub name: String,
    pub at: Instant,
    pub state: Order,
    /// Going forward, the paused state. Going back, the state that the command committed.
    pub other_state: Option<Order>,
    pub wake: Wake<Reply>,
    pub in_doubt: bool,
    pub failure: Option<Failure>,
    pub hints: BTreeMap<String, String>,
    envelope: Envelope,
}

impl Deref for Call {
    type Target = Envelope;

    fn deref(&self) -> &Envelope {
        &self.envelope
    }
}

/// What the listener was given.
#[derive(Debug, Clone, PartialEq)]
pub struct Heard {
    /// The method and any step, such as `on_step_processed pay`.
    pub name: String,
    pub saga_id: SagaId,
    pub sequence: u32,
    pub status: Status,
    pub state: Order,
    pub event: Option<String>,
    pub is_pause: bool,
    pub failure: Option<Failure>,
    pub attention: Option<Attention>,
}

type Hook = Arc<dyn Fn(Call) -> BoxFuture<'static, Act> + Send + Sync>;

#[derive(Clone)]
enum Script {
    /// One act a call for each saga, and then the last one for good.
    Acts(Vec<Act>),
    Hook(Hook),
}

#[derive(Default)]
struct Record {
    scripts: HashMap<String, Script>,
    latency: Option<Box<dyn FnMut() -> Duration + Send>>,
    turns: HashMap<(SagaId, String), usize>,
    calls: Vec<Call>,
    heard: Vec<Heard>,
    timeline: Vec<String>,
    /// The number of calls in progress, now and at most, by name and under `*`.
    busy: HashMap<String, (usize, usize)>,
}

#[derive(Clone, Default)]
pub struct World {
    record: Arc<Mutex<Record>>,
    closed: Arc<watch::Sender<HashSet<String>>>,
}

/// The error types of steps.
pub trait Refuses: From<NonFatalError> {
    fn fatal(name: &str) -> Self {
        panic!("{name} may not fail for good")
    }
}

impl Refuses for NonFatalError {}

impl Refuses for StepError {
    fn fatal(name: &str) -> Self {
        Self::fatal(format!("{name} refused")).with("refused-by", name)
    }
}

/// Scripting.
impl World {
    /// Each saga's calls of `name` get these answers in turn, and then [`Act::Go`].
    pub fn script(&self, name: &str, acts: impl IntoIterator<Item = Act>) {
        self.set(name, Script::Acts(acts.into_iter().chain([Act::Go]).collect()));
    }

    pub fn always(&self, name: &str, act: Act) {
        self.set(name, Script::Acts(vec![act]));
    }

    pub fn on<F: Future<Output = Act> + Send + 'static>(
        &self,
        name: &str,
        hook: impl Fn(Call) -> F + Send + Sync + 'static,
    ) {
        self.set(name, Script::Hook(Arc::new(move |call| hook(call).boxed())));
    }

    fn set(&self, name: &str, script: Script) {
        self.record.lock().scripts.insert(name.to_owned(), script);
    }

    /// Each executor's call takes this long to arrive.
    pub fn latency(&self, latency: impl FnMut() -> Duration + Send + 'static) {
        self.record.lock().latency = Some(Box::new(latency));
    }

    /// Calls of `name` arrive, and get no answer until it is [opened](Self::open).
    pub fn close(&self, name: &str) {
        self.closed.send_modify(|closed| closed.extend([name.to_owned()]));
    }

    pub fn open(&self, name: &str) {
        self.closed.send_modify(|closed| closed.retain(|other| other != name));
    }
}

/// Judging.
impl World {
    /// The names of the executors' calls, in order of arrival.
    pub fn calls(&self) -> Vec<String> {
        self.record.lock().calls.iter().map(|call| call.name.clone()).collect()
    }

    pub fn all_calls(&self) -> Vec<Call> {
        self.record.lock().calls.clone()
    }

    pub fn calls_of(&self, name: &str) -> Vec<Call> {
        self.record.lock().calls.iter().filter(|call| call.name == name).cloned().collect()
    }

    pub fn wakes(&self, name: &str) -> Vec<Wake<Reply>> {
        self.calls_of(name).into_iter().map(|call| call.wake).collect()
    }

    #[track_caller]
    pub fn only(&self, name: &str) -> Call {
        let mut calls = self.calls_of(name);
        assert_eq!(calls.len(), 1, "calls of {name} among {:?}", self.calls());
        calls.remove(0)
    }

    /// Waits for the `count`-th call of `name`.
    pub async fn reached(&self, name: &str, count: usize) -> Call {
        eventually(name, async || self.calls_of(name).len() >= count).await;
        self.calls_of(name).swap_remove(count - 1)
    }

    pub fn heard(&self) -> Vec<Heard> {
        self.record.lock().heard.clone()
    }

    /// Waits for a notice whose name starts with `name`.
    pub async fn hears(&self, name: &str) -> Heard {
        let find = || self.heard().into_iter().find(|heard| heard.name.starts_with(name));
        eventually(name, async || find().is_some()).await;
        find().unwrap()
    }

    pub fn notices(&self) -> Vec<String> {
        self.heard().into_iter().map(|heard| heard.name).collect()
    }

    /// The names of calls and notices together.
    pub fn timeline(&self) -> Vec<String> {
        self.record.lock().timeline.clone()
    }

    /// The most calls of `name`, or with `*` of any executor, that were in progress at once.
    pub fn peak(&self, name: &str) -> usize {
        self.record.lock().busy.get(name).map_or(0, |(_, peak)| *peak)
    }
}

macro_rules! undoing {
    ($method:ident($handle:ident, $resume:ident, $prefix:literal)) => {
        pub async fn $method<E: Executor<State = Order, $resume = Reply>>(
            &self,
            order: &Order,
            step: &$handle<E>,
        ) -> Result<Act, NonFatalError> {
            let call = Call {
                other_state: Some(step.committed_state()?),
                wake: step.wake().clone(),
                in_doubt: step.in_doubt(),
                failure: Some(step.failure().clone()),
                hints: step.hints().all(),
                ..Call::new($prefix, order, step)
            };
            self.answer(call, Some(step.hints())).await
        }
    };
}

/// What executors call.
impl World {
    pub async fn process<E: Executor<State = Order, Resume = Reply, Error: Refuses>>(
        &self,
        order: &mut Order,
        step: &Step<E>,
    ) -> Result<Act, E::Error> {
        let (wake, other_state) = (step.wake().clone(), step.paused_state().cloned());
        self.advance(Call { wake, other_state, ..Call::new("", order, step) }, order).await
    }

    pub async fn confirm(
        &self,
        order: &mut Order,
        step: &StepContext,
    ) -> Result<Act, NonFatalError> {
        self.advance(Call::new("confirm ", order, step), order).await
    }

    undoing!(revert(Revert, RevertResume, "undo "));
    undoing!(run(SubStep, Resume, ""));

    async fn advance<E: Refuses>(&self, call: Call, order: &mut Order) -> Result<Act, E> {
        order.trail.push(call.name.clone());
        let act = self.answer::<E>(call, None).await?;
        if let Act::Write(write) = act {
            write(order);
        }
        Ok(act)
    }

    /// A compensation leaves the hint `name = n` on its n-th call, however that call ends.
    async fn answer<E: Refuses>(&self, call: Call, hints: Option<&Hints>) -> Result<Act, E> {
        let _busy = [Busy::new(self, "*"), Busy::new(self, &call.name)];
        let latency = self.record.lock().latency.as_mut().map(|latency| latency());
        if let Some(latency) = latency {
            sleep(latency).await;
        }
        let name = call.name.clone();
        self.record.lock().calls.push(call.clone());
        let turn = self.arrive(&call.saga_id, &name, &name);
        hints.inspect(|hints| hints.set(&name, turn + 1));
        match self.consult(&name, turn, Some(call)).await {
            Act::Fatal => Err(E::fatal(&name)),
            Act::Retryable => Err(NonFatalError::retryable(format!("{name} is busy")).into()),
            Act::Throttled(wait) => Err(NonFatalError::retryable("429").after(wait).into()),
            Act::Unknown => Err(NonFatalError::unknown(format!("{name} went silent")).into()),
            Act::Manual => Err(NonFatalError::manual(format!("{name} needs a person")).into()),
            act => Ok(act),
        }
    }

    fn arrive(&self, saga: &SagaId, script: &str, name: &str) -> usize {
        let mut record = self.record.lock();
        record.timeline.push(name.to_owned());
        let turns = record.turns.entry((saga.clone(), script.to_owned())).or_default();
        std::mem::replace(turns, *turns + 1)
    }

    async fn consult(&self, name: &str, turn: usize, call: Option<Call>) -> Act {
        self.closed.subscribe().wait_for(|closed| !closed.contains(name)).await.unwrap();
        let script = self.record.lock().scripts.get(name).cloned();
        let act = match script {
            None => Act::Go,
            Some(Script::Acts(acts)) => acts[turn.min(acts.len() - 1)],
            Some(Script::Hook(hook)) => hook(call.expect("hooks are for executors")).await,
        };
        match act {
            Act::Panic => panic!("{name} panicked"),
            Act::Hang => std::future::pending().await,
            act => act,
        }
    }

    /// A listener's method is scripted by its name. Any act but `Go` fails it.
    async fn hear(&self, method: &str, notice: &Notice<Order>) -> ListenerResult {
        let name = notice.step().map_or(method.to_owned(), |step| format!("{method} {step}"));
        let turn = self.arrive(notice.saga_id(), method, &name);
        self.record.lock().heard.push(Heard {
            name,
            saga_id: notice.saga_id().clone(),
            sequence: notice.sequence(),
            status: notice.status(),
            state: notice.state().clone(),
            event: notice.event(),
            is_pause: notice.is_pause(),
            failure: notice.failure().cloned(),
            attention: notice.attention().cloned(),
        });
        match self.consult(method, turn, None).await {
            Act::Go => Ok(()),
            _ => Err(format!("{method} failed").into()),
        }
    }
}

macro_rules! listener {
    ($($method:ident),*) => {
        impl Listener<Order> for World {$(
            async fn $method(&self, notice: &Notice<Order>) -> ListenerResult {
                self.hear(stringify!($method), notice).await
            }
        )*}
    };
}

listener!(on_step_processed, on_process_failed, on_step_reverted, on_finished, on_needs_attention);

impl Call {
    fn new(prefix: &str, order: &Order, step: &StepContext) -> Self {
        let envelope = step.envelope(&order.note, 1).unwrap();
        Self {
            name: format!("{prefix}{}{}", envelope.step, order.label),
            at: Instant::now(),
            state: order.clone(),
            other_state: None,
            wake: Wake::First,
            in_doubt: false,
            failure: None,
            hints: BTreeMap::new(),
            envelope,
        }
    }
}

struct Busy<'a>(&'a World, String);

impl<'a> Busy<'a> {
    fn new(world: &'a World, name: &str) -> Self {
        let mut record = world.record.lock();
        let (now, peak) = record.busy.entry(name.to_owned()).or_default();
        (*now, *peak) = (*now + 1, (*now + 1).max(*peak));
        Self(world, name.to_owned())
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.record.lock().busy.entry(self.1.clone()).and_modify(|(now, _)| *now -= 1);
    }
}
