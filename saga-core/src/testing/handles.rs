//! Tests one executor with no engine: [`Handles`] makes its arguments, and further methods inspect
//! its result.

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::Instant;

use crate::{
    definition::{
        attempt::{Attempt, Handle, Snapshot, Uncalled, Undo},
        branch_states::{BranchStates, StoredBranch},
        check::Check,
        context::{Hints, KeySource, Placement, StepContext, Wake},
        error::{IntoFault, NonFatalError, StepError},
        event::SagaEvent,
        executor::{Executor, Named},
        markers::IsCommand,
        revert::{Revert, SubStep},
        state::{self, SagaState},
        step::Step,
        transition::{EventOf, Exit, Transition},
    },
    model::{
        Name,
        failure::{Cause, Details, Failure},
        ids::SagaId,
        json::{Json, JsonError},
        keys::{Direction, Seed},
        message::Message,
        rules::Rules,
    },
};

/// What a handle reports as its time left.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);

/// Where `next(_)` leads when there is no saga to say.
const SUCCESSOR: &str = "(successor)";

/// Makes the handles of one imagined saga, for calling executors with no engine.
///
/// Two handles for one method have the same key, as two attempts do, and a revert's `forward_key`
/// is its command's key. Clones are the same saga. Its methods panic on a payload or a state that
/// is not valid JSON of the executor's type.
#[derive(Clone)]
#[must_use]
pub struct Handles {
    keys: KeySource,
    visit: u32,
    attempt: u32,
    in_doubt: bool,
    wake: Wake<Json>,
    paused_state: Option<Bytes>,
    joined: Option<(Name, Vec<StoredBranch>)>,
    hints: Details,
    made: Arc<Mutex<Vec<Arc<StepContext>>>>,
}

impl Handles {
    /// A new saga with the business key `test`, on the first attempt of a first visit.
    pub fn new() -> Self {
        Self {
            keys: KeySource {
                saga_id: SagaId::generate(),
                business_key: "test".into(),
                seed: Seed::generate(),
                format: None,
            },
            visit: 0,
            attempt: 1,
            in_doubt: false,
            wake: Wake::First,
            paused_state: None,
            joined: None,
            hints: Details::new(),
            made: Arc::default(),
        }
    }

    /// The same saga, with this business key.
    pub fn business_key(&self, key: &str) -> Self {
        Self { keys: KeySource { business_key: key.into(), ..self.keys.clone() }, ..self.clone() }
    }

    /// The same saga on this visit, from 0, which has keys of its own.
    pub fn visit(&self, visit: u32) -> Self {
        Self { visit, ..self.clone() }
    }

    /// The same saga on this attempt, from 1.
    pub fn attempt(&self, attempt: u32) -> Self {
        Self { attempt, ..self.clone() }
    }

    /// The same saga after an unknown result: see `last_attempt_unknown` and `in_doubt`.
    pub fn in_doubt(&self) -> Self {
        Self { in_doubt: true, ..self.clone() }
    }

    /// The same saga, woken by a callback.
    #[track_caller]
    pub fn resumed(&self, payload: &impl Serialize) -> Self {
        Self { wake: Wake::Resumed(valid(Json::new(payload))), ..self.clone() }
    }

    /// The same saga, woken by the time-out of a pause at which its state was `paused`.
    #[track_caller]
    pub fn timed_out(&self, paused: &impl SagaState) -> Self {
        Self { wake: Wake::TimedOut, paused_state: Some(stored(paused)), ..self.clone() }
    }

    /// The same saga at a join, with what [`Step::branches`] is to give for `F`.
    #[track_caller]
    pub fn joining<F: Named>(&self, states: impl BranchStates) -> Self {
        Self { joined: Some((F::LINK.name.into(), valid(states.store()))), ..self.clone() }
    }

    /// The same saga, with a hint for its compensations.
    pub fn hint(&self, key: impl Into<String>, value: impl fmt::Display) -> Self {
        let mut handles = self.clone();
        handles.hints.insert(key.into(), value.to_string());
        handles
    }

    /// The correlation ids that this saga's handles have stored, oldest first.
    pub fn correlation_ids(&self) -> Vec<String> {
        self.made.lock().iter().flat_map(|context| context.correlation_ids.lock().clone()).collect()
    }

    /// The handle of a `process`.
    #[track_caller]
    pub fn step<E: Executor>(&self) -> Step<E> {
        self.open::<E, _>(None)
    }

    /// The handle of a `confirm`.
    #[track_caller]
    pub fn check<E: Executor>(&self) -> Check<E> {
        self.open::<E, _>(None)
    }

    /// The handle of a `revert`, whose command committed this state.
    #[track_caller]
    pub fn revert<E: IsCommand>(&self, committed: &E::State) -> Revert<E> {
        self.open::<E, _>(Some(stored(committed)))
    }

    /// The handle of a chained step, whose command committed this state.
    #[track_caller]
    pub fn sub_step<E: Executor>(&self, committed: &E::State) -> SubStep<E> {
        self.open::<E, _>(Some(stored(committed)))
    }

    /// What has been sent through these handles, oldest first.
    pub fn messages(&self) -> Vec<Message> {
        self.made.lock().iter().flat_map(|context| context.outbox.lock().clone()).collect()
    }

    /// The value that was last written to a hint through these handles.
    pub fn written_hint(&self, key: &str) -> Option<String> {
        let written = |context: &Arc<StepContext>| context.hints.get(key);
        self.made.lock().iter().rev().find_map(written)
    }

    #[track_caller]
    fn open<E: Executor, H: Handle>(&self, committed_state: Option<Bytes>) -> H {
        let step = Name::from(E::SPEC.link.name);
        let undoes = committed_state.is_some();
        let command = E::SPEC.of.map_or(step.clone(), |of| of.name.into());
        let context = Arc::new(StepContext {
            keys: self.keys.clone(),
            key: OnceLock::new(),
            undoes: undoes.then_some((command, self.visit)),
            forward_key: OnceLock::new(),
            version: 1,
            step: step.clone(),
            placement: Placement { name: E::SPEC.link.name, successor: Some(SUCCESSOR) },
            visit: self.visit,
            direction: if undoes { Direction::Revert } else { Direction::Forward },
            rules: Rules::CURRENT,
            attempt: self.attempt,
            last_unknown: self.in_doubt,
            times_out_at: Instant::now() + ATTEMPT_TIMEOUT,
            traceparent: None,
            hints: Hints::new(self.hints.clone()),
            outbox: Mutex::default(),
            correlation_ids: Default::default(),
            cancellation: Default::default(),
            key_uses: Default::default(),
        });
        self.made.lock().push(context.clone());
        let failure = Failure::new(&step, Cause::Cancelled, "the test asked for it");
        let in_doubt = self.in_doubt;
        match H::open(Attempt {
            context,
            state: Snapshot { bytes: Bytes::new(), loaded: None },
            wake: self.wake.clone(),
            callback_completes: false,
            paused_state: self.paused_state.clone(),
            joined: self.joined.clone(),
            undo: committed_state.map(|committed_state| Undo {
                failure,
                in_doubt,
                committed_state,
            }),
        }) {
            Ok(handle) => handle,
            Err(Uncalled::BadCallback(error)) => {
                panic!("the payload does not fit `{step}`: {error}")
            }
            Err(_) => panic!("the paused state does not fit `{step}`"),
        }
    }
}

#[track_caller]
fn valid<T>(json: Result<T, JsonError>) -> T {
    json.expect("the value cannot be stored")
}

#[track_caller]
fn stored<S: SagaState>(state: &S) -> Bytes {
    valid(state::store::<S>(state, 0)).0
}

impl Default for Handles {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Handles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handles").field("saga_id", &self.keys.saga_id).finish_non_exhaustive()
    }
}

/// With the `testing` feature, what an executor returned.
impl<E: Executor> Transition<E> {
    fn exit(&self) -> Option<&Exit> {
        self.raw.as_ref().ok().map(|raw| &raw.exit)
    }

    /// Its event.
    pub fn event(&self) -> Option<EventOf<E>> {
        SagaEvent::from_stored(self.raw.as_ref().ok()?.event.as_ref()?)
    }

    /// Whether `N` comes next, at once or after a pause or a sleep.
    pub fn leads_to<N: Named>(&self) -> bool {
        matches!(
            self.exit(),
            Some(Exit::Next(to) | Exit::PauseThen(to, _) | Exit::Sleep(to, _)) if *to == N::LINK.name
        )
    }

    /// Whether it goes on to the successor that a saga would choose, at once or after a sleep.
    pub fn proceeds(&self) -> bool {
        matches!(self.exit(), Some(Exit::Next(SUCCESSOR) | Exit::Sleep(SUCCESSOR, _)))
    }

    /// Whether it ends the saga, the `revert` or the chain.
    pub fn completes(&self) -> bool {
        matches!(self.exit(), Some(Exit::Complete))
    }

    /// Whether it waits for a callback.
    pub fn pauses(&self) -> bool {
        matches!(
            self.exit(),
            Some(Exit::Pause(_) | Exit::PauseThen(..) | Exit::PauseThenComplete(_))
        )
    }

    /// Whether it is a `confirm`'s answer that the step did not happen.
    pub fn is_not_applied(&self) -> bool {
        matches!(self.exit(), Some(Exit::NotApplied))
    }

    /// The states that it starts branches with: a tuple, or a `Vec` for `fork_each`.
    pub fn branches<States: BranchStates>(&self) -> Option<States> {
        let Exit::Fork(states) = self.exit()? else { return None };
        States::load(&Vec::from_iter(states.iter().cloned().map(Ok))).ok()
    }
}

macro_rules! into_failure {
    ($($error:ident),*) => {$(
        impl $error {
            /// With the `testing` feature, its class, text and details. It names no step.
            pub fn into_failure(self) -> Failure {
                self.into_fault().at(&Name::default())
            }
        }
    )*};
}

into_failure!(StepError, NonFatalError);
