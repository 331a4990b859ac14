//! A broker in memory that fails on request, and that drops no duplicate.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use saga_core::{Message, store::async_trait};
use saga_store_seaorm::{Incoming, Receipt, Subscription, Transport, TransportError};
use tokio::sync::mpsc;

use crate::eventually;

/// What goes wrong with one `publish`.
#[derive(Clone, Copy)]
pub enum Mishap {
    /// The broker is unavailable.
    Down,
    /// The broker refuses the message for good.
    Rejected,
    /// The message is stored, and reported as failed.
    LoseAck,
    /// The message is reported as stored, and never arrives.
    Vanish,
}

type Tap = Box<dyn FnMut(&Message) -> Option<Mishap> + Send>;
type Delivery = (Message, u32);

#[derive(Clone)]
struct Queue {
    sender: mpsc::UnboundedSender<Delivery>,
    receiver: Arc<tokio::sync::Mutex<mpsc::UnboundedReceiver<Delivery>>>,
}

#[derive(Default)]
struct State {
    log: Vec<Message>,
    /// By subject and consumer.
    queues: HashMap<(String, String), Queue>,
    unacknowledged: usize,
    tap: Option<Tap>,
}

/// The broker. Clones share their messages.
#[derive(Clone, Default)]
pub struct Broker(Arc<Mutex<State>>);

impl Broker {
    /// Shows `tap` each message before it is stored.
    pub fn on_publish(&self, tap: impl FnMut(&Message) -> Option<Mishap> + Send + 'static) {
        self.0.lock().tap = Some(Box::new(tap));
    }

    /// Everything that it has stored, in order.
    pub fn log(&self) -> Vec<Message> {
        self.0.lock().log.clone()
    }

    /// What it has stored on one subject, in order.
    pub fn on(&self, subject: &str) -> Vec<Message> {
        self.log().into_iter().filter(|message| message.subject == subject).collect()
    }

    /// Waits until every delivery has been acknowledged.
    pub async fn until_consumed(&self) {
        eventually("every acknowledgement", async || self.0.lock().unacknowledged == 0).await;
    }
}

#[async_trait]
impl Transport for Broker {
    async fn publish(&self, message: &Message) -> Result<(), TransportError> {
        // Lets other publishers overtake this one.
        for _ in 0..rand::random_range(0..4) {
            tokio::task::yield_now().await;
        }
        let State { log, queues, unacknowledged, tap } = &mut *self.0.lock();
        let mishap = tap.as_mut().and_then(|tap| tap(message));
        if matches!(mishap, None | Some(Mishap::LoseAck)) {
            log.push(message.clone());
            for (_, queue) in queues.iter().filter(|((subject, _), _)| *subject == message.subject)
            {
                queue.sender.send((message.clone(), 1)).unwrap();
                *unacknowledged += 1;
            }
        }
        match mishap {
            None | Some(Mishap::Vanish) => Ok(()),
            Some(Mishap::Rejected) => Err(TransportError::Rejected("too large".into())),
            Some(_) => Err(TransportError::Unavailable("no answer".into())),
        }
    }

    async fn subscribe(
        &self,
        consumer: &str,
        subject: &str,
    ) -> Result<Subscription, TransportError> {
        let State { log, queues, unacknowledged, .. } = &mut *self.0.lock();
        let queue = queues.entry((subject.into(), consumer.into())).or_insert_with(|| {
            let (sender, receiver) = mpsc::unbounded_channel();
            for message in log.iter().filter(|message| message.subject == subject) {
                sender.send((message.clone(), 1)).unwrap();
                *unacknowledged += 1;
            }
            Queue { sender, receiver: Arc::new(receiver.into()) }
        });
        let next = async |(broker, queue): (Self, Queue)| {
            let (message, deliveries) = queue.receiver.lock().await.recv().await?;
            let again = Some((message.clone(), deliveries + 1));
            let held = Held { broker: broker.clone(), queue: queue.clone(), again };
            Some((Incoming::new(message, deliveries, held), (broker, queue)))
        };
        Ok(stream::unfold((self.clone(), queue.clone()), next).boxed())
    }
}

struct Held {
    broker: Broker,
    queue: Queue,
    again: Option<Delivery>,
}

#[async_trait]
impl Receipt for Held {
    async fn ack(mut self: Box<Self>) {
        self.again = None;
        self.broker.0.lock().unacknowledged -= 1;
    }

    async fn retry(self: Box<Self>, delay: Duration) {
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            drop(self);
        });
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(delivery) = self.again.take() {
            self.queue.sender.send(delivery).unwrap();
        }
    }
}
