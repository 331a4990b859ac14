//! The three ways to say where a callback goes.

use std::fmt;

use crate::{
    definition::{
        binding::PayloadType,
        executor::Executor,
        markers::{Resumes, RevertResumes},
        saga::Saga,
    },
    model::{
        Name,
        callback::Receiver,
        field_spec::{ExecutorId, FieldSpec},
        graph::StepKind,
        ids::SagaId,
        keys::{Direction, ResumeToken},
    },
};

/// Where a callback goes. [`Engine::resume_at`](crate::Engine::resume_at) and the webhook take one.
#[derive(Clone)]
pub struct Address {
    pub(super) place: Place,
    /// The only method that may take the callback.
    pub(super) method: Option<Method>,
    /// Which of the executor's steps is meant.
    pub(super) step: Option<String>,
}

#[derive(Clone)]
pub(super) enum Place {
    Token(ResumeToken),
    Saga { id: SagaId, fields: &'static [FieldSpec] },
    BusinessKey { saga: &'static str, key: String, fields: &'static [FieldSpec] },
    Correlation(String),
}

#[derive(Clone)]
pub(super) struct Method {
    pub executor: ExecutorId,
    pub receiver: Receiver,
    pub takes: PayloadType,
}

impl Method {
    pub fn of<E: Executor>() -> Self {
        let is_chained = E::SPEC.kind().is_some_and(StepKind::is_chained);
        let direction = if is_chained { Direction::Revert } else { Direction::Forward };
        let step = Name::new_static(E::SPEC.link.name);
        Self {
            executor: E::SPEC.executor,
            receiver: Receiver { step, direction },
            takes: PayloadType::of::<E>(),
        }
    }

    pub fn of_revert<E: Executor>() -> Self {
        let step = Name::new_static(E::SPEC.link.name);
        Self {
            executor: E::SPEC.executor,
            receiver: Receiver { step, direction: Direction::Revert },
            takes: PayloadType::of_revert::<E>(),
        }
    }
}

impl Address {
    /// The step `E`, by its resume token. Another step's token is an error.
    pub fn token<E: Executor + Resumes>(token: ResumeToken) -> Self {
        Self::new(Place::Token(token), Method::of::<E>())
    }

    /// The step `E` of the saga `S` that has this business key, or of one of its branches.
    pub fn business_key<S: Saga, E: Executor + Resumes>(key: impl Into<String>) -> Self {
        Self::new(
            Place::BusinessKey { saga: S::NAME, key: key.into(), fields: S::FIELDS },
            Method::of::<E>(),
        )
    }

    /// The step `E`, in whichever saga has [correlated](crate::StepContext::correlate) `id` with it.
    pub fn correlation<E: Executor + Resumes>(id: impl Into<String>) -> Self {
        Self::new(Place::Correlation(id.into()), Method::of::<E>())
    }

    /// Like [`token`](Self::token), for the `revert` of the command `E`.
    pub fn revert_token<E: Executor + RevertResumes>(token: ResumeToken) -> Self {
        Self::new(Place::Token(token), Method::of_revert::<E>())
    }

    /// Like [`business_key`](Self::business_key), for the `revert` of the command `E`.
    pub fn revert_business_key<S: Saga, E: Executor + RevertResumes>(
        key: impl Into<String>,
    ) -> Self {
        Self::new(
            Place::BusinessKey { saga: S::NAME, key: key.into(), fields: S::FIELDS },
            Method::of_revert::<E>(),
        )
    }

    /// Like [`correlation`](Self::correlation), for the `revert` of the command `E`.
    pub fn revert_correlation<E: Executor + RevertResumes>(id: impl Into<String>) -> Self {
        Self::new(Place::Correlation(id.into()), Method::of_revert::<E>())
    }

    /// Says which step is meant, where the saga has the executor twice: by its stored name, or as
    /// `child-saga/step`.
    ///
    /// A token or a correlation id says that by itself. With another step's, it is
    /// [`Error::WrongStep`](crate::Error::WrongStep).
    #[must_use]
    pub fn step(self, name: impl Into<String>) -> Self {
        Self { step: Some(name.into()), ..self }
    }

    pub(super) fn new(place: Place, method: Method) -> Self {
        Self { place, method: Some(method), step: None }
    }
}

#[cfg(feature = "testing")]
impl Address {
    /// For the test kit, which has only the names of a paused method.
    pub(crate) fn erased_correlation(
        id: String,
        executor: ExecutorId,
        direction: Direction,
        takes: PayloadType,
    ) -> Self {
        let receiver = Receiver { step: executor.name.into(), direction };
        Self::new(Place::Correlation(id), Method { executor, receiver, takes })
    }
}

/// Whichever step waits for the token.
impl From<ResumeToken> for Address {
    fn from(token: ResumeToken) -> Self {
        Self { place: Place::Token(token), method: None, step: None }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = self.method.as_ref().map(|method| method.receiver.qualified());
        f.debug_struct("Address").field("step", &step).finish_non_exhaustive()
    }
}
