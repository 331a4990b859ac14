//! The participant's side of a remote step: it runs a request, or its undo, behind a barrier and
//! replies.

use std::time::Duration;

use async_trait::async_trait;
use saga_core::{BoxError, Envelope, Json, Message, Subject, transport::EVENTS};
use sea_orm::DatabaseTransaction;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    error::MessagingError,
    handler::{ConsumerSettings, Handler, HandlerError},
    replies::{self, REPLIES},
};
use crate::{
    barrier::{Barrier, BarrierError, Reply, call::Claim},
    error::DatabaseError,
};

/// Does, and undoes, what a saga's step asks for with `step.send`.
///
/// Each method commits together with its barrier record and its reply, and at most once for a key.
/// An error rolls it back, and it is tried again, unless the error is a [`SetAside`](crate::SetAside).
pub trait Participant: Send + Sync + 'static {
    /// Where the step and its `revert` send, such as `stock.reserve`. It also names the barrier.
    const SUBJECT: &'static str;
    /// The newest version of the request that this understands. A later one is tried again, until
    /// a newer process takes it or its tries are spent.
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

pub(super) struct ParticipantHandler<P> {
    pub participant: P,
    pub barrier: Barrier,
}

impl<P: Participant> ParticipantHandler<P> {
    async fn apply(
        &self,
        envelope: &Envelope,
        body: &[u8],
        reply: Message,
    ) -> Result<(), HandlerError> {
        let version = envelope.request_version;
        let known = P::VERSION;
        if version > known {
            let cause =
                format!("the request has version {version}, and the newest known is {known}");
            return Err(HandlerError::Transient(cause));
        }
        let malformed =
            |error| HandlerError::permanent("the request does not fit the participant", error);
        let body = Json::from_slice(body).map_err(malformed)?;
        let request = body.parse().map_err(malformed)?;
        let call = self
            .barrier
            .for_business_key(&envelope.business_key)
            .call(&envelope.key)?
            .with_request(&body)
            .with_reply(reply);
        let replied = async {
            if let Claim::First(transaction) = call.begin().await? {
                let result = self.participant.apply(&transaction, envelope, request).await;
                call.finish(transaction, result).await?;
            }
            Ok(())
        };
        match replied.await {
            // A cancelled key was undone first, so the saga no longer waits for this reply.
            Ok(()) | Err(BarrierError::Cancelled) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    async fn undo(
        &self,
        envelope: &Envelope,
        key: &str,
        reply: Message,
    ) -> Result<(), HandlerError> {
        let call = self.barrier.call(key)?.with_reply(reply);
        if let Some((transaction, done)) = call.begin_undo().await? {
            let result = self.participant.undo(&transaction, envelope, done).await;
            call.finish_undo(transaction, result).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl<P: Participant> Handler for ParticipantHandler<P> {
    async fn handle(&self, message: &Message, _: &ConsumerSettings) -> Result<(), HandlerError> {
        let envelope = Envelope::from_headers(&message.headers)
            .map_err(|error| HandlerError::permanent("the request has no envelope", error))?;
        let reply = replies::reply_to(message, &envelope)?;
        match &envelope.forward_key {
            None => self.apply(&envelope, &message.payload, reply).await,
            Some(key) => self.undo(&envelope, key, reply).await,
        }
    }

    async fn purge(&self, keep: Duration) -> Result<u64, DatabaseError> {
        self.barrier.purge(keep).await
    }
}
