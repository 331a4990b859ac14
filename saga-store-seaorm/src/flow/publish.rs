//! Puts a flow's events in the outbox, within the caller's transaction.

use saga_core::{SagaId, operate::FlowEvent};
use sea_orm::DatabaseTransaction;

use super::event::{Choreography, check_business_key, to_message};
use crate::{
    SeaOrmStore,
    messaging::{Messaging, error::MessagingError},
};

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
        self.store.send_in(transaction, &to_message(first, &event)?).await?;
        Ok(id)
    }

    /// Publishes an event from outside a handler if `transaction` commits.
    ///
    /// `cause` is an `origin` that a [`Subscriber`](crate::Subscriber) has stored for later.
    pub async fn continue_flow<E: Choreography>(
        &self,
        transaction: &DatabaseTransaction,
        cause: &FlowEvent,
        event: E,
    ) -> Result<(), MessagingError> {
        publish(&self.store, transaction, &self.service, cause, &event).await
    }
}

/// Queues `event` as one that follows from `cause`.
pub(super) async fn publish<E: Choreography>(
    store: &SeaOrmStore,
    transaction: &DatabaseTransaction,
    service: &str,
    cause: &FlowEvent,
    event: &E,
) -> Result<(), MessagingError> {
    store.send_in(transaction, &to_message(cause.next(service, event.to_stored()?), event)?).await
}
