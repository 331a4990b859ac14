//! Choreography: services that react to each other's events, with no orchestrator.

pub(crate) mod projection;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use saga_core::{
    BoxError, Json, Message, SagaEvent, SagaId, Subject, operate::FlowEvent, transport::EVENTS,
};
use sea_orm::DatabaseTransaction;

use crate::{
    Barrier, Messaging, MessagingError, Reply, SeaOrmStore, SetAside,
    barrier::call::Entry,
    error::DatabaseError,
    messaging::{
        check_name,
        consumer::{Handler, Settings},
        error::Setback,
    },
};

const MAX_BUSINESS_KEY: u16 = 255;

/// The events of one kind of flow. Implement it on an enum that derives `SagaEvent`.
pub trait Choreography: SagaEvent {
    /// The flow's name, such as `order`. Its events travel on the subject `events.order`.
    const FLOW: &'static str;

    /// Whether the flow is finished with this event. One that goes quiet before that has stalled.
    fn ends_flow(&self) -> bool;
}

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

impl Messaging {
    /// Publishes the first event of a new flow if `transaction` commits, and returns the flow's id.
    pub async fn begin_flow<E: Choreography>(
        &self,
        transaction: &DatabaseTransaction,
        business_key: &str,
        event: E,
    ) -> Result<SagaId, MessagingError> {
        check_business_key(business_key)?;
        let first = FlowEvent::first(E::FLOW, business_key, &self.service, event.to_stored()?);
        let id = first.saga_id.clone();
        self.store.send_in(transaction, &message(first, &event)?).await?;
        Ok(id)
    }

    /// Publishes an event from outside a handler if `transaction` commits.
    ///
    /// `cause` is an `origin` that a [`Subscriber`] has stored for later.
    pub async fn continue_flow<E: Choreography>(
        &self,
        transaction: &DatabaseTransaction,
        cause: &FlowEvent,
        event: E,
    ) -> Result<(), MessagingError> {
        publish(&self.store, transaction, &self.service, cause, &event).await
    }
}

async fn publish<E: Choreography>(
    store: &SeaOrmStore,
    transaction: &DatabaseTransaction,
    service: &str,
    cause: &FlowEvent,
    event: &E,
) -> Result<(), MessagingError> {
    store.send_in(transaction, &message(cause.next(service, event.to_stored()?), event)?).await
}

pub(crate) fn subject<E: Choreography>() -> Result<Subject, MessagingError> {
    check_name("flow", E::FLOW)?;
    Ok(format!("{EVENTS}{}", E::FLOW).parse()?)
}

fn check_business_key(key: &str) -> Result<(), MessagingError> {
    let fits = (1..=MAX_BUSINESS_KEY.into()).contains(&key.len());
    fits.then_some(()).ok_or(MessagingError::BusinessKey)
}

fn message<E: Choreography>(mut record: FlowEvent, event: &E) -> Result<Message, MessagingError> {
    (record.flow, record.ends_flow) = (E::FLOW.to_owned(), event.ends_flow());
    let body = Json::new(&record)?.as_str().to_owned();
    let mut message = Message::with_subject(subject::<E>()?, record.saga_id.as_str(), body);
    message.id = record.id;
    Ok(message)
}

fn read_event(message: &Message) -> Result<FlowEvent, Setback> {
    const NO_EVENT: &str = "the message is not an event of a flow";
    let event = Json::from_slice(&message.payload).and_then(|json| json.parse::<FlowEvent>());
    let event = event.map_err(|error| Setback::lasting(NO_EVENT, error))?;
    check_business_key(&event.business_key).map_err(|error| Setback::lasting(NO_EVENT, error))?;
    match event.id.len() {
        1..=255 => Ok(event),
        _ => Err(Setback::lasting(NO_EVENT, "an id has 1 to 255 bytes")),
    }
}

pub(crate) struct Subscribed<S> {
    subscriber: S,
    service: Arc<str>,
    store: SeaOrmStore,
    /// An event's id is its key, so a barrier record is the consumed mark.
    marks: Barrier,
}

impl<S: Subscriber> Subscribed<S> {
    pub fn new(subscriber: S, service: &Arc<str>, store: &SeaOrmStore) -> Self {
        let marks = store.barrier(&format!("{service}:{EVENTS}{}", S::Event::FLOW));
        Self { subscriber, service: service.clone(), store: store.clone(), marks }
    }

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
impl<S: Subscriber> Handler for Subscribed<S> {
    async fn handle(&self, message: &Message, settings: &Settings) -> Result<(), Setback> {
        let origin = read_event(message)?;
        let (name, limit) = (origin.event.name(), settings.hop_limit);
        if origin.hops >= limit {
            let cause =
                format!("{name} has reached the limit of {limit} hops: is the flow a loop?");
            return Err(Setback::Lasting(cause));
        }
        let event = S::Event::from_stored(&origin.event).ok_or_else(|| {
            Setback::Lasting(format!(
                "{name} does not fit any of the events that this service knows"
            ))
        })?;
        let call = self.marks.call(&origin.id)?;
        if let Entry::First(transaction) = call.enter().await? {
            let published = self.react(&transaction, &origin, event).await;
            let wakes_relay = matches!(published, Ok(true));
            call.finish(transaction, published.map(|_| Reply::Done(()))).await?;
            if wakes_relay {
                self.store.db.outbox_bell.notify_waiters();
            }
        }
        Ok(())
    }

    async fn purge(&self, keep: Duration) -> Result<u64, DatabaseError> {
        self.marks.purge(keep).await
    }
}
