//! The interface to a message broker. Implement [`Transport`] to use a broker other than NATS.
//!
//! Delivery is at least once: a transport may repeat a message, but must not lose one that it has
//! accepted. The relay and the consumers that call it are in the `saga-store-seaorm` crate.

use std::{fmt, time::Duration};

use async_trait::async_trait;
use futures_util::stream::BoxStream;

use crate::model::message::Message;

/// A durable broker. `saga-nats` has one for JetStream.
///
/// A message whose subject begins with [`EVENTS`] is for every consumer of that
/// subject. Any other is for one consumer, and waits until there is one.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// Returns once the broker has stored the message. It may have had the same id before.
    async fn publish(&self, message: &Message) -> Result<(), TransportError>;

    /// The messages on `subject` that `consumer` has not acknowledged, earlier ones included.
    ///
    /// Processes that name the same consumer share its messages. After a fault the stream may end,
    /// and is then asked for again. `subject` is the text of a [`Subject`](crate::Subject).
    async fn subscribe(
        &self,
        consumer: &str,
        subject: &str,
    ) -> Result<Subscription, TransportError>;
}

/// What the subjects of events begin with.
pub const EVENTS: &str = "events.";

/// What [`Transport::subscribe`] returns.
pub type Subscription = BoxStream<'static, Incoming>;

/// Why a broker did not do what it was asked. The text shows no payload or password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TransportError {
    /// It may work later.
    #[error("the broker is unavailable: {0}")]
    Unavailable(String),
    /// It will never work. A message that is rejected becomes a dead letter.
    #[error("the broker refuses: {0}")]
    Rejected(String),
}

/// One delivery of a message.
#[non_exhaustive]
pub struct Incoming {
    /// The message.
    pub message: Message,
    /// How often it has been delivered, this time included.
    pub deliveries: u32,
    /// Acknowledges the delivery, or asks for another. If it is dropped, the message comes again.
    pub receipt: Box<dyn Receipt>,
}

impl Incoming {
    /// For implementations of [`Transport`].
    pub fn new(message: Message, deliveries: u32, receipt: impl Receipt) -> Self {
        Self { message, deliveries, receipt: Box::new(receipt) }
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").field("message", &self.message).finish_non_exhaustive()
    }
}

/// Tells the broker what became of a delivery. A broker that is never told delivers it again.
#[async_trait]
pub trait Receipt: Send + Sync + 'static {
    /// The consumer is done with the message.
    async fn ack(self: Box<Self>);

    /// Asks for the message again after `delay`. Later messages must keep coming meanwhile.
    async fn retry(self: Box<Self>, delay: Duration);
}
