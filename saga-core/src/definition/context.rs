//! The keys, token, attempt number and hints that every step handle gives access to.

use std::{
    collections::BTreeMap,
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::OnceLock,
    time::Duration,
};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::{sync::SetOnce, time::Instant};

use super::error::NonFatalError;
use crate::model::{
    Name,
    envelope::Envelope,
    failure::Details,
    ids::SagaId,
    json::Json,
    keys::{Direction, KeyParts, ResumeToken, Seed, StepKey},
    message::Message,
    rules::Rules,
};

pub(crate) type KeyFormat = fn(&KeyParts<'_>) -> String;

/// What the keys of one saga instance are made from.
#[derive(Clone)]
pub(crate) struct KeySource {
    pub saga_id: SagaId,
    pub business_key: Name,
    pub seed: Seed,
    pub format: Option<KeyFormat>,
}

impl KeySource {
    pub fn key(&self, step: &str, visit: u32, direction: Direction) -> StepKey {
        let unique = self.seed.key(step, visit, direction).to_string();
        let Some(format) = self.format else { return unique.into() };
        let saga_id = &self.saga_id;
        let business_key = self.business_key.as_str();
        format(&KeyParts { unique: &unique, saga_id, business_key, step, visit, direction }).into()
    }
}

/// Where a saga has put an executor.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    /// The step's stored name.
    pub name: &'static str,
    /// Where its `next(_)` leads. It is `None` for the end.
    pub successor: Option<&'static str>,
}

/// The facts of one attempt. Every step handle dereferences to it.
pub struct StepContext {
    pub(crate) keys: KeySource,
    pub(crate) key: OnceLock<StepKey>,
    /// In a compensation, the visit of the command that it undoes.
    pub(crate) undoes: Option<(Name, u32)>,
    pub(crate) forward_key: OnceLock<StepKey>,
    pub(crate) version: u32,
    pub(crate) step: Name,
    pub(crate) placement: Placement,
    pub(crate) visit: u32,
    pub(crate) direction: Direction,
    /// The rules that the visit was entered under, which decide its resume token.
    pub(crate) rules: Rules,
    pub(crate) attempt: u32,
    pub(crate) last_unknown: bool,
    pub(crate) times_out_at: Instant,
    pub(crate) traceparent: Option<String>,
    pub(crate) hints: Hints,
    pub(crate) outbox: Mutex<Vec<Message>>,
    pub(crate) correlation_ids: Mutex<Vec<String>>,
    pub(crate) cancellation: Cancellation,
    /// For each participant, a hash of the request that has carried the key to it.
    pub(crate) key_uses: Mutex<BTreeMap<String, u64>>,
}

/// The engine looks for a cancel only once the step has asked about one.
#[derive(Default)]
pub(crate) struct Cancellation {
    pub asked: SetOnce<()>,
    pub happened: SetOnce<()>,
}

impl StepContext {
    /// The idempotency key to hand to the participant.
    ///
    /// It is the same on every attempt, and differs by saga, step, visit and direction.
    pub fn key(&self) -> &StepKey {
        self.key
            .get_or_init(|| self.keys.key(&self.step, self.visit, self.direction).for_one_call())
    }

    /// For a client that sends the key: notes that `request` carries it to `participant`.
    ///
    /// A second, different request in one attempt would be taken for a repeat of the first, or be
    /// refused after the first has had its effect. So it is an error that asks for a person.
    pub fn note_key_use(&self, participant: &str, request: impl Hash) -> Result<(), NonFatalError> {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(request);
        if *self.key_uses.lock().entry(participant.to_owned()).or_insert(hash) == hash {
            return Ok(());
        }
        Err(NonFatalError::manual(
            "the step has sent its key to this participant with another request: give each effect a step of its own",
        ))
    }

    /// The saga's id.
    pub fn saga_id(&self) -> &SagaId {
        &self.keys.saga_id
    }

    /// The business key that the saga, or a branch's root, was started with.
    pub fn business_key(&self) -> &str {
        &self.keys.business_key
    }

    /// The step's stored name, which tells apart the places where one executor stands.
    pub fn name(&self) -> &str {
        &self.step
    }

    /// The attempt, from 1. It starts again after a pause.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// How often the saga was at this step before.
    pub fn visit(&self) -> u32 {
        self.visit
    }

    /// The version of the saga that this instance runs.
    pub fn definition_version(&self) -> u32 {
        self.version
    }

    /// Whether the attempt before this one ended in an unknown result, a time-out or a crash.
    pub fn last_attempt_unknown(&self) -> bool {
        self.last_unknown
    }

    /// The time left until this attempt times out.
    pub fn remaining(&self) -> Duration {
        self.times_out_at.saturating_duration_since(Instant::now())
    }

    /// Completes once the saga is to turn back: it was cancelled, its deadline has passed, its parent
    /// has failed, or it has lost a race. It never does in a compensation, or from the pivot on.
    ///
    /// A long step can select on it, and return `retryable` if it has had no effect, or else
    /// `unknown`. The saga then turns back, and does not try again.
    pub async fn cancelled(&self) {
        self.is_cancelled();
        self.cancellation.happened.wait().await;
    }

    /// Whether [`cancelled`](Self::cancelled) has completed, for a blocking step to ask in its loop.
    /// The engine begins to look at the first call.
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.asked.set(()).ok();
        self.cancellation.happened.initialized()
    }

    /// The token that a callback to this step's pause must carry.
    ///
    /// It is the same on every attempt, and cannot be made from the saga's id or the step's key.
    pub fn resume_token(&self) -> ResumeToken {
        let secret = self.keys.seed.token(self.rules, &self.step, self.visit, self.direction);
        ResumeToken { saga_id: self.keys.saga_id.clone(), secret }
    }

    /// Lets `id`, such as the provider's id for a payment, stand for this step's resume token.
    ///
    /// It is stored with the step's result, and not if the attempt fails. The step that
    /// [`resume_correlated`](crate::Engine::resume_correlated) names is then this one or, after
    /// `pause_then`, the next. An id that is empty or over 255 bytes, or that another unfinished saga has
    /// for that step, stops the saga for a person.
    pub fn correlate(&self, id: impl AsRef<str>) {
        self.correlation_ids.lock().push(id.as_ref().to_owned());
    }

    /// Everything that a participant needs beside `request`, whose format has this `version`.
    ///
    /// A request that is not valid JSON stops the saga for a person.
    pub fn envelope(
        &self,
        request: &impl Serialize,
        version: u32,
    ) -> Result<Envelope, NonFatalError> {
        Ok(self.seal(&Json::new(request).map_err(NonFatalError::manual)?, version))
    }

    /// Queues `request` in the outbox, with its envelope as headers.
    ///
    /// It is stored in the same commit as the step's result, and not at all if the attempt fails.
    /// Follow it with a pause, and the participant's reply resumes the saga.
    pub fn send(
        &self,
        subject: &str,
        request: &impl Serialize,
        version: u32,
    ) -> Result<(), NonFatalError> {
        let request = Json::new(request).map_err(NonFatalError::manual)?;
        let body = request.as_str().to_owned();
        let mut message =
            Message::new(subject, self.saga_id().as_str(), body).map_err(NonFatalError::manual)?;
        message.headers = self.seal(&request, version).to_headers();
        self.outbox.lock().push(message);
        Ok(())
    }

    pub(super) fn undone_key(&self) -> Option<&StepKey> {
        let (step, visit) = self.undoes.as_ref()?;
        Some(self.forward_key.get_or_init(|| self.keys.key(step, *visit, Direction::Forward)))
    }

    fn seal(&self, request: &Json, request_version: u32) -> Envelope {
        // A step of a chain does work of its own, which a participant must not take for the undo.
        let reverts = self.undoes.as_ref().is_some_and(|(command, _)| *command == self.step);
        Envelope {
            key: self.key().as_str().into(),
            forward_key: self.undone_key().filter(|_| reverts).cloned(),
            saga_id: self.saga_id().clone(),
            business_key: self.business_key().to_owned(),
            definition_version: self.version,
            step: self.step.to_string(),
            visit: self.visit,
            attempt: self.attempt,
            last_attempt_unknown: self.last_unknown,
            remaining: Duration::from_millis(
                self.remaining().as_millis().try_into().unwrap_or(u64::MAX),
            ),
            request_version,
            request_digest: request.digest(),
            resume_token: self.resume_token(),
            traceparent: self.traceparent.clone(),
        }
    }
}

impl fmt::Debug for StepContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StepContext")
            .field("saga_id", self.saga_id())
            .field("step", &self.step)
            .field("visit", &self.visit)
            .field("attempt", &self.attempt)
            .finish_non_exhaustive()
    }
}

/// Notes that compensations leave for each other, seeded with the failure's details.
///
/// What an attempt writes is stored even if it fails or pauses.
#[derive(Default)]
pub struct Hints {
    stored: Details,
    written: Mutex<Details>,
}

impl Hints {
    pub(crate) fn new(stored: Details) -> Self {
        Self { stored, written: Mutex::default() }
    }

    /// The hint with this key.
    pub fn get(&self, key: &str) -> Option<String> {
        self.written.lock().get(key).or_else(|| self.stored.get(key)).cloned()
    }

    /// Writes a hint.
    pub fn set(&self, key: impl Into<String>, value: impl fmt::Display) {
        self.written.lock().insert(key.into(), value.to_string());
    }

    /// Every hint.
    pub fn all(&self) -> BTreeMap<String, String> {
        self.stored.clone().into_iter().chain(self.written.lock().clone()).collect()
    }

    pub(crate) fn take_written(&self) -> Details {
        std::mem::take(&mut self.written.lock())
    }
}

impl fmt::Debug for Hints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.all().keys()).finish()
    }
}

/// Why a step is running.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Wake<P> {
    /// The saga has come to it, and has not paused for it.
    First,
    /// A callback ended the pause.
    Resumed(P),
    /// The pause timed out.
    TimedOut,
}

/// Gives a handle the methods of its [`StepContext`], and a `Debug` that shows no state.
macro_rules! handle {
    ($handle:ident, $($context:ident).+) => {
        impl<E: Executor> std::ops::Deref for $handle<E> {
            type Target = StepContext;

            fn deref(&self) -> &StepContext {
                &self.$($context).+
            }
        }

        impl<E: Executor> std::fmt::Debug for $handle<E> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.$($context).+.fmt(f)
            }
        }
    };
}

pub(super) use handle;
