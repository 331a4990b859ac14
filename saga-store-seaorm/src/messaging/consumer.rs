//! Passes one subscription's messages to its handler, and acknowledges, retries or dead-letters each.
//!
//! Messages run concurrently, except that those with the same ordering key run one after another.

use std::{
    collections::{HashMap, VecDeque},
    panic::AssertUnwindSafe,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream};
use saga_core::{
    Message, Printable,
    operate::format::without_values,
    transport::{Incoming, Subscription, Transport},
};
use tokio::{
    sync::RwLock,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    handler::{ConsumerSettings, HandlerError, Route},
    metrics::count,
};
use crate::{
    error::DatabaseError,
    outbox::dead_letters::{self, ONLY_FOR},
    sql::{Db, in_time},
};

/// How long to wait before trying a broker or a database that has just failed.
const OUTAGE_BACKOFF: Duration = Duration::from_secs(1);
/// How many messages in all may be queued behind a running message with the same key.
const MAX_WAITING: usize = 256;

pub(super) struct Consumer {
    pub db: Arc<Db>,
    pub transport: Arc<dyn Transport>,
    pub route: Route,
    pub settings: ConsumerSettings,
    /// Shared by the messages that are being handled. A suspect has it to itself.
    pub turns: RwLock<()>,
}

impl Consumer {
    /// Consumes until `draining` is cancelled, subscribing again whenever a subscription ends.
    pub async fn run(self: Arc<Self>, first: Subscription, draining: CancellationToken) {
        let later = stream::repeat(self.clone()).then(Self::subscribe_again).flatten();
        let mut messages = pin!(first.chain(later));
        let mut running = JoinSet::<String>::new();
        // Each key with a running message has an entry, which holds the messages that wait for it.
        let mut queues: HashMap<String, VecDeque<Incoming>> = HashMap::new();
        let mut waiting = 0;
        loop {
            let has_room = running.len() < self.settings.concurrency && waiting < MAX_WAITING;
            let next = tokio::select! {
                biased;
                () = draining.cancelled() => break,
                Some(Ok(key)) = running.join_next() => {
                    let next = queues.get_mut(&key).and_then(VecDeque::pop_front);
                    match next {
                        Some(_) => waiting -= 1,
                        None => { queues.remove(&key); }
                    }
                    next
                }
                Some(incoming) = messages.next(), if has_room => {
                    if let Some(queue) = queues.get_mut(&incoming.message.ordering_key) {
                        queue.push_back(incoming);
                        waiting += 1;
                        continue;
                    }
                    queues.insert(incoming.message.ordering_key.clone(), VecDeque::new());
                    Some(incoming)
                }
            };
            if let Some(incoming) = next {
                running.spawn(self.clone().process(incoming));
            }
        }
        while running.join_next().await.is_some() {}
        for incoming in queues.into_values().flatten() {
            incoming.receipt.retry(Duration::ZERO).await;
        }
    }

    async fn subscribe_again(self: Arc<Self>) -> Subscription {
        let Route { consumer, subject, .. } = &self.route;
        loop {
            sleep(OUTAGE_BACKOFF).await;
            match self.transport.subscribe(consumer, subject).await {
                Ok(messages) => return messages,
                Err(error) => {
                    tracing::warn!(subject = subject.as_str(), %error, "a consumer is not subscribed")
                }
            }
        }
    }

    /// Handles a delivery and tells the broker the result. Returns the message's ordering key.
    async fn process(self: Arc<Self>, incoming: Incoming) -> String {
        let Incoming { message, deliveries, receipt, .. } = incoming;
        // Its last try ended with no verdict, so it, or a message beside it, kills the process.
        let is_suspect =
            deliveries > 1 && self.settings.retry.delay_after(deliveries - 1).is_none();
        let handled = if is_suspect {
            self.handle_alone(&message).await
        } else {
            let _turn = self.turns.read().await;
            Ok(Some(self.handle(&message).await))
        };
        let retry_after = match handled {
            Ok(Some(result)) => self.judge(&message, deliveries, result).await,
            Ok(None) => None,
            Err(error) => {
                tracing::warn!(id = %Printable(&message.id), %error, "a message waits for the database");
                Some(OUTAGE_BACKOFF)
            }
        };
        match retry_after {
            Some(delay) => receipt.retry(delay).await,
            None => receipt.ack().await,
        }
        message.ordering_key
    }

    /// It is a dead letter while it runs, and stays one if the process dies. `None` if it did so.
    async fn handle_alone(
        &self,
        message: &Message,
    ) -> Result<Option<Result<(), HandlerError>>, DatabaseError> {
        let _turn = self.turns.write().await;
        let consumer = &self.route.consumer;
        if in_time(dead_letters::has_killed(&self.db, consumer, message)).await? {
            return Ok(None);
        }
        let handled = match in_time(dead_letters::mark_suspect(&self.db, consumer, message)).await {
            Ok(()) => Ok(Some(self.handle(message).await)),
            Err(error) => Err(error),
        };
        // Even a mark that failed may be stored, and would pass for a death.
        while in_time(dead_letters::clear_suspect(&self.db, consumer, message)).await.is_err() {
            sleep(OUTAGE_BACKOFF).await;
        }
        handled
    }

    /// Returns the delay before the message comes again, if it is to.
    async fn judge(
        &self,
        message: &Message,
        deliveries: u32,
        result: Result<(), HandlerError>,
    ) -> Option<Duration> {
        match result {
            Ok(()) => {
                count("handled");
                None
            }
            Err(HandlerError::Permanent(cause)) => self.set_aside(message, &cause).await,
            Err(HandlerError::Transient(cause)) => {
                match self.settings.retry.delay_after(deliveries) {
                    None => {
                        self.set_aside(message, &format!("after {deliveries} tries: {cause}")).await
                    }
                    delay => {
                        let id = Printable(&message.id);
                        let cause = without_values(&cause, &message.payload);
                        tracing::warn!(%id, subject = self.route.subject.as_str(), %cause, "a message will be tried again");
                        count("retried");
                        delay
                    }
                }
            }
        }
    }

    async fn handle(&self, message: &Message) -> Result<(), HandlerError> {
        // A requeued dead letter is only for the consumer that failed to handle it.
        if message.headers.get(ONLY_FOR).is_some_and(|only| *only != self.route.consumer) {
            return Ok(());
        }
        let work = AssertUnwindSafe(self.route.handler.handle(message, &self.settings));
        match timeout(self.settings.timeout, work.catch_unwind()).await {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => {
                let formatted = panic.downcast_ref::<String>().map(String::as_str);
                let text = formatted.or_else(|| panic.downcast_ref().copied());
                Err(HandlerError::permanent("the handler panicked", text.unwrap_or("no text")))
            }
            Err(_) => Err(HandlerError::Transient("the handler ran past its time-out".to_owned())),
        }
    }

    /// Stores the message as a dead letter. If that fails, returns the delay before its redelivery.
    async fn set_aside(&self, message: &Message, cause: &str) -> Option<Duration> {
        let stored = dead_letters::from_consumer(&self.db, &self.route.consumer, message, cause);
        let Err(error) = in_time(stored).await else { return None };
        tracing::warn!(id = %Printable(&message.id), %error, "a message could not be set aside");
        Some(OUTAGE_BACKOFF)
    }
}
