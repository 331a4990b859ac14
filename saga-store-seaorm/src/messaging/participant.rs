//! The far end of a remote step.

use std::time::Duration;

use async_trait::async_trait;
use saga_core::{BoxError, Envelope, Json, Message, Subject, transport::EVENTS};
use sea_orm::DatabaseTransaction;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    consumer::{Handler, Settings},
    error::{MessagingError, Setback},
    replies::{self, REPLIES},
};
use crate::{Barrier, BarrierError, Reply, barrier::call::Entry, error::DatabaseError};

/// Does, and undoes, what a saga's step asks for with `step.send`.
///
/// Each method commits together with its barrier record and its reply, and at most once for a key.
/// An error rolls it back, and it is tried again, unless the error is a [`SetAside`](crate::SetAside).
pub trait Participant: Send + Sync + 'static {
    /// Where the step and its `revert` send, such as `stock.reserve`. It also names the barrier.
    const SUBJECT: &'static str;
    /// The newest version of the request that this understands. A later one is set aside.
    const VERSION: u32 = 1;
    /// What the step sends.
    type Request: DeserializeOwned + Send;
    /// What the step gets back, and what `undo` works from.
    type Output: Serialize + DeserializeOwned + Send;

    /// Does the work, or refuses it, which rolls back what it wrote.
    fn apply(
        &self,
        transaction: &DatabaseTransaction,
        envelope: &Envelope,
        request: Self::Request,
    ) -> impl Future<Output = Result<Reply<Self::Output>, BoxError>> + Send;

    /// Undoes the work. It runs only if `apply` took effect.
    fn undo(
        &self,
        transaction: &DatabaseTransaction,
        envelope: &Envelope,
        done: Self::Output,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// The participant's subject, unless it is malformed or reserved.
pub(super) fn subject<P: Participant>() -> Result<Subject, MessagingError> {
    let subject: Subject = P::SUBJECT.parse()?;
    if subject.starts_with(EVENTS) || subject.starts_with(REPLIES) {
        let rule = format!("a participant's subject cannot begin with `{EVENTS}` or `{REPLIES}`");
        return Err(MessagingError::Misconfigured(rule));
    }
    Ok(subject)
}

pub(super) struct Serving<P> {
    pub participant: P,
    pub barrier: Barrier,
}

impl<P: Participant> Serving<P> {
    async fn apply(
        &self,
        envelope: &Envelope,
        body: &[u8],
        answer: Message,
    ) -> Result<(), Setback> {
        let (version, known) = (envelope.request_version, P::VERSION);
        if version > known {
            let cause =
                format!("the request has version {version}, and the newest known is {known}");
            return Err(Setback::Lasting(cause));
        }
        let unfit = |error| Setback::lasting("the request does not fit the participant", error);
        let body = Json::from_slice(body).map_err(unfit)?;
        let request = body.parse().map_err(unfit)?;
        let call = self.barrier.call(&envelope.key)?.with_request(&body).with_answer(answer);
        let answered = async {
            if let Entry::First(transaction) = call.enter().await? {
                let result = self.participant.apply(&transaction, envelope, request).await;
                call.finish(transaction, result).await?;
            }
            Ok(())
        };
        match answered.await {
            // The saga has gone back, and waits for no answer to this.
            Ok(()) | Err(BarrierError::Cancelled) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn undo(&self, envelope: &Envelope, key: &str, answer: Message) -> Result<(), Setback> {
        let call = self.barrier.call(key)?.with_answer(answer);
        if let Some((transaction, done)) = call.enter_undo().await? {
            let result = self.participant.undo(&transaction, envelope, done).await;
            call.finish_undo(transaction, result).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl<P: Participant> Handler for Serving<P> {
    async fn handle(&self, message: &Message, _: &Settings) -> Result<(), Setback> {
        let envelope = Envelope::from_headers(&message.headers)
            .map_err(|error| Setback::lasting("the request has no envelope", error))?;
        let answer = replies::answer_to(message, &envelope)?;
        match &envelope.forward_key {
            None => self.apply(&envelope, &message.payload, answer).await,
            Some(key) => self.undo(&envelope, key, answer).await,
        }
    }

    async fn purge(&self, keep: Duration) -> Result<u64, DatabaseError> {
        self.barrier.purge(keep).await
    }
}
