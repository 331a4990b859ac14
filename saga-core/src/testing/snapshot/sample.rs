//! One recorded run of a saga, and playing its first calls back in place of today's.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    definition::{
        attempt::{Outcome, Snapshot},
        context::StepContext,
        transition::{Exit, RawTransition},
    },
    machine::instance::Task,
    model::{event::StoredEvent, ids::SagaId, json::Json, keys::StepKey, revision},
    testing::coverage::StepMethod,
};

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::testing) struct Sample {
    /// The sweep's case that led here.
    pub case: String,
    pub id: SagaId,
    pub input: State,
    /// The calls that succeeded, in order.
    pub calls: Vec<RecordedCall>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(in crate::testing) struct State {
    pub revision: u32,
    pub json: Json,
}

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::testing) struct RecordedCall {
    pub saga: String,
    pub version: u32,
    pub id: SagaId,
    pub step: String,
    pub method: Task,
    pub visit: u32,
    pub key: StepKey,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub callback: Option<Callback>,
    pub event: Option<StoredEvent>,
    pub then: Exit<String, State>,
    pub state: State,
}

/// It is wrapped, since a payload may be `null`.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::testing) struct Callback {
    pub payload: Json,
}

impl State {
    pub fn of(stored: &[u8]) -> Option<Self> {
        Some(Self { revision: revision::split(stored).0, json: revision::json_of(stored)? })
    }

    pub fn to_stored(&self) -> Bytes {
        let mut stored = Vec::new();
        revision::mark(self.revision, &mut stored);
        stored.extend_from_slice(self.json.as_str().as_bytes());
        stored.into()
    }
}

/// Records the calls of one run, and gives its first ones the results that a sample has.
///
/// Today's executors still run, so that the participants have seen the same calls.
#[derive(Default)]
pub(in crate::testing) struct Script {
    pub to_play: Vec<RecordedCall>,
    pub recorded: Vec<RecordedCall>,
    /// The position in the log of the first call that came after all that were played.
    pub first_live: Option<usize>,
    /// A step whose key is not the recorded one, with both keys.
    pub changed_key: Option<(String, StepKey, StepKey)>,
    pub step_names: Vec<&'static str>,
}

impl Script {
    pub fn finish_call(
        &mut self,
        method: &StepMethod,
        context: &StepContext,
        callback: Option<Json>,
        outcome: &mut Outcome,
    ) -> Option<()> {
        let Outcome::Done(transition, state) = outcome else { return None };
        let today = RecordedCall {
            saga: method.saga.clone(),
            version: context.version,
            id: context.saga_id().clone(),
            step: context.step.to_string(),
            method: method.task,
            visit: context.visit,
            key: context.key().clone(),
            callback: callback.map(|payload| Callback { payload }),
            event: transition.event.clone(),
            then: convert(&transition.exit, |step| Some(step.to_string()), |it| State::of(it))?,
            state: State::of(&state.bytes)?,
        };
        let place = |call: &RecordedCall| {
            (call.id.clone(), call.version, call.step.clone(), call.method, call.visit)
        };
        let Some(index) = self.to_play.iter().position(|old| place(old) == place(&today)) else {
            self.recorded.push(today);
            return None;
        };
        let old = self.to_play.remove(index);
        if old.key != today.key {
            self.changed_key.get_or_insert((today.step, old.key, today.key));
        }
        let name = |step: &String| self.step_names.iter().copied().find(|name| name == step);
        let exit = convert(&old.then, name, |state| Some(state.to_stored()))?;
        *transition = RawTransition { event: old.event, exit };
        *state = Snapshot { bytes: old.state.to_stored(), loaded: None };
        Some(())
    }
}

fn convert<A, B, C, D>(
    exit: &Exit<A, B>,
    step: impl Fn(&A) -> Option<C>,
    state: impl Fn(&B) -> Option<D>,
) -> Option<Exit<C, D>> {
    Some(match exit {
        Exit::Next(next) => Exit::Next(step(next)?),
        Exit::Complete => Exit::Complete,
        Exit::Pause(timeout) => Exit::Pause(*timeout),
        Exit::PauseThen(next, timeout) => Exit::PauseThen(step(next)?, *timeout),
        Exit::PauseThenComplete(timeout) => Exit::PauseThenComplete(*timeout),
        Exit::Sleep(next, duration) => Exit::Sleep(step(next)?, *duration),
        Exit::Fork(states) => Exit::Fork(states.iter().map(state).collect::<Option<_>>()?),
        Exit::Applied => Exit::Applied,
        Exit::NotApplied => Exit::NotApplied,
    })
}
