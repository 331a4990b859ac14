//! Hands each event of a flow to the application once, and publishes the events that it returns.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use saga_core::{BoxError, Message, SagaEvent, operate::FlowEvent, transport::EVENTS};
use sea_orm::DatabaseTransaction;

use super::{
    event::{Choreography, read_event, subject},
    publish::publish,
};
use crate::{
    SeaOrmStore,
    barrier::{Barrier, Reply, call::Claim},
    error::DatabaseError,
    messaging::{
        MessagingBuilder,
        error::{MessagingError, SetAside},
        handler::{ConsumerSettings, Handler, HandlerError},
    },
};

/// One service's part in a flow.
pub trait Subscriber: Send + Sync + 'static {
    /// The flow's events.
    type Event: Choreography;

    /// Reacts to any event of the flow, its own included, and returns the events that follow.
    ///
    /// The writes, those events and the mark that this one was consumed commit together. An error
    /// rolls them back, and it is tried again, unless the error is a [`SetAside`].
    fn handle(
        &self,
        transaction: &DatabaseTransaction,
        origin: &FlowEvent,
        event: Self::Event,
    ) -> impl Future<Output = Result<Vec<Self::Event>, BoxError>> + Send;
}

impl MessagingBuilder {
    /// Hands each event of the subscriber's flow to it, once.
    pub fn subscribe<S: Subscriber>(self, subscriber: S) -> Self {
        let handler = SubscriberHandler::new(subscriber, &self.service, &self.store);
        self.route("", subject::<S::Event>(), handler)
    }
}

struct SubscriberHandler<S> {
    subscriber: S,
    service: Arc<str>,
    store: SeaOrmStore,
    /// Records which events have been consumed, with each event's id as the key.
    consumed: Barrier,
}

impl<S: Subscriber> SubscriberHandler<S> {
    fn new(subscriber: S, service: &Arc<str>, store: &SeaOrmStore) -> Self {
        let consumed = store.barrier(&format!("{service}:{EVENTS}{}", S::Event::FLOW));
        Self { subscriber, service: service.clone(), store: store.clone(), consumed }
    }

    /// Calls the subscriber and queues the events that it returns. Returns whether there were any.
    async fn react(
        &self,
        transaction: &DatabaseTransaction,
        origin: &FlowEvent,
        event: S::Event,
    ) -> Result<bool, BoxError> {
        let following = self.subscriber.handle(transaction, origin, event).await?;
        for event in &following {
            match publish(&self.store, transaction, &self.service, origin, event).await {
                Ok(()) => {}
                Err(MessagingError::Database(error)) => return Err(error.into()),
                Err(error) => return Err(SetAside::because(error.to_string())),
            }
        }
        Ok(!following.is_empty())
    }
}

#[async_trait]
impl<S: Subscriber> Handler for SubscriberHandler<S> {
    async fn handle(
        &self,
        message: &Message,
        settings: &ConsumerSettings,
    ) -> Result<(), HandlerError> {
        let origin = read_event(message)?;
        let name = origin.event.name();
        let limit = settings.hop_limit;
        if origin.hops >= limit {
            let cause =
                format!("{name} has reached the limit of {limit} hops: is the flow a loop?");
            return Err(HandlerError::Permanent(cause));
        }
        // A newer process of this service may be running, or be deployed before the tries are spent.
        let unreadable = |why| HandlerError::Transient(format!("this process cannot read {why}"));
        let Some(event) = S::Event::from_stored_whole(&origin.event).map_err(unreadable)? else {
            return Ok(());
        };
        let call = self.consumed.call(&origin.id)?;
        if let Claim::First(transaction) = call.begin().await? {
            let published = self.react(&transaction, &origin, event).await;
            let wakes_relay = matches!(published, Ok(true));
            call.finish(transaction, published.map(|_| Reply::Done(()))).await?;
            if wakes_relay {
                self.store.db.outbox_filled.notify_waiters();
            }
        }
        Ok(())
    }

    async fn purge(&self, keep: Duration) -> Result<u64, DatabaseError> {
        self.consumed.purge(keep).await
    }
}
