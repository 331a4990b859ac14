//! Hands one subscription's messages to a handler: many at once, but those of one key in turn.

use std::{
    collections::{HashMap, VecDeque},
    panic::AssertUnwindSafe,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, stream};
use saga_core::{
    Message, Printable, RetryPolicy, Subject,
    transport::{Incoming, Subscription, Transport},
};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{count, error::Setback};
use crate::{
    error::DatabaseError,
    outbox::dead_letters::{self, ONLY_FOR},
    sql::Db,
};

/// The pause before asking a broker or a database again that has just failed.
const OUTAGE_PAUSE: Duration = Duration::from_secs(1);
/// How many messages may wait behind another of their key.
const MAX_WAITING: usize = 256;

#[async_trait]
pub(crate) trait Handler: Send + Sync + 'static {
    /// Must be safe to repeat.
    async fn handle(&self, message: &Message, settings: &Settings) -> Result<(), Setback>;

    /// Deletes what it stored over `keep` ago.
    async fn purge(&self, _keep: Duration) -> Result<u64, DatabaseError> {
        Ok(0)
    }
}

pub(crate) struct Route {
    pub consumer: String,
    pub subject: Subject,
    pub handler: Arc<dyn Handler>,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub concurrency: usize,
    pub retry: RetryPolicy,
    pub timeout: Duration,
    pub hop_limit: u32,
}

impl Default for Settings {
    fn default() -> Self {
        let (retry, timeout) = (RetryPolicy::default(), Duration::from_secs(30));
        Self { concurrency: 16, retry, timeout, hop_limit: 32 }
    }
}

pub(super) struct Consumer {
    pub db: Arc<Db>,
    pub transport: Arc<dyn Transport>,
    pub route: Route,
    pub settings: Settings,
}

impl Consumer {
    pub async fn run(self: Arc<Self>, first: Subscription, draining: CancellationToken) {
        let later = stream::repeat(self.clone()).then(Self::subscribe_again).flatten();
        let mut messages = pin!(first.chain(later));
        let mut running = JoinSet::<String>::new();
        // Has an entry for each key with a running message.
        let mut behind: HashMap<String, VecDeque<Incoming>> = HashMap::new();
        let mut waiting = 0;
        loop {
            let has_room = running.len() < self.settings.concurrency && waiting < MAX_WAITING;
            let next = tokio::select! {
                biased;
                () = draining.cancelled() => break,
                Some(Ok(key)) = running.join_next() => {
                    let next = behind.get_mut(&key).and_then(VecDeque::pop_front);
                    match next {
                        Some(_) => waiting -= 1,
                        None => drop(behind.remove(&key)),
                    }
                    next
                }
                Some(incoming) = messages.next(), if has_room => {
                    if let Some(queue) = behind.get_mut(&incoming.message.ordering_key) {
                        queue.push_back(incoming);
                        waiting += 1;
                        continue;
                    }
                    behind.insert(incoming.message.ordering_key.clone(), VecDeque::new());
                    Some(incoming)
                }
            };
            if let Some(incoming) = next {
                running.spawn(self.clone().settle(incoming));
            }
        }
        while running.join_next().await.is_some() {}
        for incoming in behind.into_values().flatten() {
            incoming.receipt.retry(Duration::ZERO).await;
        }
    }

    async fn subscribe_again(self: Arc<Self>) -> Subscription {
        let Route { consumer, subject, .. } = &self.route;
        loop {
            sleep(OUTAGE_PAUSE).await;
            match self.transport.subscribe(consumer, subject).await {
                Ok(messages) => return messages,
                Err(error) => {
                    tracing::warn!(subject = subject.as_str(), %error, "a consumer is not subscribed")
                }
            }
        }
    }

    /// Returns the message's ordering key.
    async fn settle(self: Arc<Self>, incoming: Incoming) -> String {
        let Incoming { message, deliveries, receipt, .. } = incoming;
        let again = match self.handle(&message).await {
            Ok(()) => {
                count("handled");
                None
            }
            Err(Setback::Lasting(cause)) => self.set_aside(&message, &cause).await,
            Err(Setback::Passing(cause)) => match self.settings.retry.delay_after(deliveries) {
                None => {
                    self.set_aside(&message, &format!("after {deliveries} tries: {cause}")).await
                }
                delay => {
                    let (id, cause) = (Printable(&message.id), Printable(&cause));
                    tracing::warn!(%id, subject = self.route.subject.as_str(), %cause, "a message will be tried again");
                    count("retried");
                    delay
                }
            },
        };
        match again {
            Some(delay) => receipt.retry(delay).await,
            None => receipt.ack().await,
        }
        message.ordering_key
    }

    async fn handle(&self, message: &Message) -> Result<(), Setback> {
        if message.headers.get(ONLY_FOR).is_some_and(|only| *only != self.route.consumer) {
            return Ok(());
        }
        let work = AssertUnwindSafe(self.route.handler.handle(message, &self.settings));
        match timeout(self.settings.timeout, work.catch_unwind()).await {
            Ok(Ok(result)) => result,
            Ok(Err(panic)) => {
                let formatted = panic.downcast_ref::<String>().map(String::as_str);
                let text = formatted.or_else(|| panic.downcast_ref().copied());
                Err(Setback::lasting("the handler panicked", text.unwrap_or("no text")))
            }
            Err(_) => Err(Setback::Passing("the handler ran past its time-out".to_owned())),
        }
    }

    /// If the message cannot be stored, returns when the broker should bring it again.
    async fn set_aside(&self, message: &Message, cause: &str) -> Option<Duration> {
        let stored = dead_letters::from_consumer(&self.db, &self.route.consumer, message, cause);
        let error = stored.await.err()?;
        tracing::warn!(id = %Printable(&message.id), %error, "a message could not be set aside");
        Some(OUTAGE_PAUSE)
    }
}
