//! Listeners, and the notices they get.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::{
    error::BoxError,
    event::SagaEvent,
    state::{self, SagaState},
};
use crate::model::{
    Name,
    failure::Failure,
    ids::SagaId,
    json::JsonError,
    notice::{Attention, IssuedNotice, NoticeBody, StepNotice},
    status::Status,
    time::Timestamp,
};

/// What a listener's method returns. After an error it gets the same notice again, later.
pub type ListenerResult = Result<(), BoxError>;

macro_rules! callbacks {
    ($($(#[$doc:meta])* $method:ident($kind:ident))*) => {
        /// Hears what happens to the sagas whose state is `S`. Every method is optional.
        ///
        /// Notices come after the commit, in order for each saga, and at least once across crashes.
        /// A listener never fails a saga or holds it up. One that keeps failing is parked.
        pub trait Listener<S: SagaState>: Send + Sync + 'static {$(
            $(#[$doc])*
            fn $method(&self, notice: &Notice<S>) -> impl Future<Output = ListenerResult> + Send {
                let _ = notice;
                async { Ok(()) }
            }
        )*}

        /// Which method of a [`Listener`] a [`Notice`] goes to.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum NoticeKind {$(
            $(#[$doc])*
            $kind,
        )*}

        impl<S: SagaState> Notice<S> {
            /// What kind of notice it is.
            pub fn kind(&self) -> NoticeKind {
                match self.raw.issued.body {
                    $(NoticeBody::$kind(_) => NoticeKind::$kind,)*
                }
            }

            async fn deliver(&self, listener: &impl Listener<S>) -> ListenerResult {
                match self.kind() {
                    $(NoticeKind::$kind => listener.$method(self).await,)*
                }
            }
        }
    };
}

callbacks! {
    /// A step finished, or paused, going forward.
    on_step_processed(StepProcessed)
    /// The saga turned back.
    on_process_failed(ProcessFailed)
    /// A `revert`, or a step of a chain, finished or paused.
    on_step_reverted(StepReverted)
    /// The saga ended. A branch hears this when its root ends.
    on_finished(Finished)
    /// A person should look at the saga.
    on_needs_attention(NeedsAttention)
}

/// A [`Notice`] whose state has not been loaded.
pub(crate) struct RawNotice {
    pub saga_id: SagaId,
    pub business_key: Name,
    pub issued: IssuedNotice,
}

/// One thing that happened to a saga, with the state that it left.
pub struct Notice<S> {
    raw: RawNotice,
    state: S,
}

impl<S: SagaState> Notice<S> {
    pub(crate) fn load(raw: RawNotice, state: &[u8]) -> Result<Self, JsonError> {
        Ok(Self { raw, state: state::load::<S>(state)? })
    }

    /// The saga's id.
    pub fn saga_id(&self) -> &SagaId {
        &self.raw.saga_id
    }

    /// The saga's business key.
    pub fn business_key(&self) -> &str {
        &self.raw.business_key
    }

    /// Counts the saga's notices, from 1. A repeated notice has the same number.
    pub fn sequence(&self) -> u32 {
        self.raw.issued.sequence
    }

    /// When it happened.
    pub fn at(&self) -> Timestamp {
        self.raw.issued.at
    }

    /// The saga's status once it was committed.
    pub fn status(&self) -> Status {
        self.raw.issued.status
    }

    /// The state once it was committed.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// The stored name of the step that was processed or reverted, or that failed.
    pub fn step(&self) -> Option<&str> {
        let failed = || self.failure().map(Failure::step);
        self.step_notice().map(|body| body.step.as_str()).or_else(failed)
    }

    /// The visit of the step that was processed or reverted.
    pub fn visit(&self) -> Option<u32> {
        self.step_notice().map(|body| body.visit)
    }

    /// The step's event. `None` also if a person marked the step, or the variant was removed.
    pub fn event(&self) -> Option<S::Event> {
        S::Event::from_stored(self.step_notice()?.event.as_ref()?)
    }

    /// Whether the step paused, and so is not finished.
    pub fn is_pause(&self) -> bool {
        self.step_notice().is_some_and(|body| body.paused)
    }

    /// Why the saga turned back or stopped, in the notices that say so and in the last one.
    pub fn failure(&self) -> Option<&Failure> {
        match &self.raw.issued.body {
            NoticeBody::ProcessFailed(why)
            | NoticeBody::NeedsAttention(Attention::Stopped(why)) => Some(why),
            NoticeBody::Finished(why) => why.as_ref(),
            _ => None,
        }
    }

    /// Why a person should look.
    pub fn attention(&self) -> Option<&Attention> {
        match &self.raw.issued.body {
            NoticeBody::NeedsAttention(attention) => Some(attention),
            _ => None,
        }
    }

    fn step_notice(&self) -> Option<&StepNotice> {
        match &self.raw.issued.body {
            NoticeBody::StepProcessed(body) | NoticeBody::StepReverted(body) => Some(body),
            _ => None,
        }
    }
}

impl<S: SagaState> fmt::Debug for Notice<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notice")
            .field("saga_id", self.saga_id())
            .field("sequence", &self.sequence())
            .field("kind", &self.kind())
            .field("step", &self.step())
            .finish_non_exhaustive()
    }
}

/// A listener with its type erased.
pub(crate) trait AnyListener: Send + Sync {
    fn deliver(&self, notice: RawNotice, state: Bytes) -> BoxFuture<'_, ListenerResult>;
}

pub(crate) fn erase<S: SagaState>(listener: impl Listener<S>) -> Arc<dyn AnyListener> {
    struct Typed<L, S>(L, std::marker::PhantomData<fn(S)>);

    impl<S: SagaState, L: Listener<S>> AnyListener for Typed<L, S> {
        fn deliver(&self, notice: RawNotice, state: Bytes) -> BoxFuture<'_, ListenerResult> {
            Box::pin(async move { Notice::load(notice, &state)?.deliver(&self.0).await })
        }
    }

    Arc::new(Typed(listener, std::marker::PhantomData))
}
