//! Collects a service's handlers and settings, then subscribes and starts the background tasks.
//!
//! The builder's `subscribe` and `project` are in `crate::flow`, beside their handlers.

use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use saga_core::{Engine, RetryPolicy, Subject, transport::Transport};
use tokio::time::sleep;

use super::{
    consumer::Consumer,
    error::{MessagingError, check_name},
    handler::{ConsumerSettings, Handler, Route},
    participant::{self, Participant, ParticipantHandler},
    replies::{self, ReplyHandler},
    service::{Messaging, Tasks},
};
use crate::{SeaOrmStore, messaging::relay::Relay};

const PURGE_INTERVAL: Duration = Duration::from_secs(3600);

/// Configures [`Messaging`]. With no handler, it only relays the outbox.
#[must_use]
pub struct MessagingBuilder {
    pub(crate) service: Arc<str>,
    pub(crate) store: SeaOrmStore,
    transport: Arc<dyn Transport>,
    routes: Vec<Result<Route, MessagingError>>,
    engine: Option<Engine>,
    settings: ConsumerSettings,
    retention: Option<Duration>,
}

impl Messaging {
    /// Begins to configure the messaging of `service`, a name that all of its processes share.
    ///
    /// The broker remembers by that name what the service has consumed, so it must never change.
    pub fn builder(
        service: &str,
        store: &SeaOrmStore,
        transport: impl Transport,
    ) -> MessagingBuilder {
        MessagingBuilder::new(service, store, Arc::new(transport))
    }
}

impl MessagingBuilder {
    fn new(service: &str, store: &SeaOrmStore, transport: Arc<dyn Transport>) -> Self {
        Self {
            service: service.into(),
            store: store.clone(),
            transport,
            routes: Vec::new(),
            engine: None,
            settings: ConsumerSettings::default(),
            retention: None,
        }
    }

    /// Resumes `engine`'s sagas with the replies to what their steps have sent.
    pub fn replies_to(mut self, engine: &Engine) -> Self {
        self.engine = Some(engine.clone());
        self
    }

    /// Answers the requests on the participant's subject, and their undos, behind a barrier.
    pub fn serve<P: Participant>(self, participant: P) -> Self {
        let barrier = self.store.barrier(P::SUBJECT);
        self.route("", participant::subject::<P>(), ParticipantHandler { participant, barrier })
    }

    /// How many messages each participant, subscriber and projection handles at once. 16 by default.
    pub fn concurrency(mut self, messages: usize) -> Self {
        self.settings.concurrency = messages;
        self
    }

    /// How often a message is tried before it is set aside. By default, for about three hours.
    pub fn retry(mut self, policy: RetryPolicy) -> Self {
        self.settings.retry = policy;
        self
    }

    /// How long a handler may take before it is rolled back and tried again. 30 seconds by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout;
        self
    }

    /// Sets aside an event that has this many causes behind it, which ends a loop. 32 by default.
    pub fn hop_limit(mut self, hops: u32) -> Self {
        self.settings.hop_limit = hops;
        self
    }

    /// Purges the handlers' barrier records, consumed marks and finished flows after `keep`.
    ///
    /// Off by default. It must outlast every saga, and the broker's copy of every event.
    pub fn retention(mut self, keep: Duration) -> Self {
        self.retention = Some(keep);
        self
    }

    /// Adds a handler, whose consumer is named by the service and `suffix`.
    ///
    /// An error in `subject` is kept for `start` to return.
    pub(crate) fn route(
        mut self,
        suffix: &str,
        subject: Result<Subject, MessagingError>,
        handler: impl Handler,
    ) -> Self {
        let consumer = format!("{}{suffix}", self.service);
        let handler = Arc::new(handler);
        self.routes.push(subject.map(|subject| Route { consumer, subject, handler }));
        self
    }

    /// Subscribes, and begins to relay and consume. Once started, it survives any outage.
    pub async fn start(self) -> Result<Messaging, MessagingError> {
        let Self { service, store, transport, routes, engine, settings, retention } = self;
        check_name("service", &service)?;
        if settings.concurrency == 0 || settings.hop_limit == 0 || settings.timeout.is_zero() {
            let rule = "`concurrency`, `timeout` and `hop_limit` must be above zero";
            return Err(MessagingError::Misconfigured(rule.to_owned()));
        }
        let routes = routes.into_iter().collect::<Result<Vec<_>, _>>()?;
        check_distinct(&routes)?;
        let handlers: Vec<_> = routes.iter().map(|route| route.handler.clone()).collect();
        let db = &store.db;
        let reply_subject = replies::subject(db, &service).await?;
        let replies = engine.map(|engine| ReplyHandler::route(engine, &reply_subject, settings));
        let mut subscribed = Vec::new();
        for (route, settings) in routes.into_iter().map(|route| (route, settings)).chain(replies) {
            let messages = transport.subscribe(&route.consumer, &route.subject).await?;
            let consumer = Consumer {
                db: db.clone(),
                transport: transport.clone(),
                route,
                settings,
                turns: Default::default(),
            };
            subscribed.push((Arc::new(consumer), messages));
        }

        let tasks = Tasks::default();
        for (consumer, messages) in subscribed {
            let consume = consumer.run(messages, tasks.draining.clone());
            tasks.consumers.spawn(tasks.halted.clone().run_until_cancelled_owned(consume));
        }
        let relay = Arc::new(Relay { db: db.clone(), transport, reply_subject, turn: ().into() });
        let background = {
            let relay = relay.clone();
            async move { tokio::join!(relay.run(), purge(handlers, retention)) }
        };
        tokio::spawn(tasks.halted.clone().run_until_cancelled_owned(background));
        Ok(Messaging { service, store, relay, tasks })
    }
}

fn check_distinct(routes: &[Route]) -> Result<(), MessagingError> {
    let mut seen = HashSet::new();
    match routes.iter().find(|route| !seen.insert((&route.consumer, &route.subject))) {
        Some(Route { subject, .. }) => {
            Err(MessagingError::Misconfigured(format!("`{subject}` has two handlers")))
        }
        None => Ok(()),
    }
}

/// Deletes the handlers' old records periodically, if there is a retention period.
async fn purge(handlers: Vec<Arc<dyn Handler>>, retention: Option<Duration>) {
    let Some(keep) = retention else { return };
    loop {
        for handler in &handlers {
            if let Err(error) = handler.purge(keep).await {
                tracing::warn!(%error, "old records of messages stay for now");
            }
        }
        sleep(keep.clamp(Duration::from_secs(1), PURGE_INTERVAL)).await;
    }
}

impl fmt::Debug for MessagingBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MessagingBuilder").field("service", &self.service).finish_non_exhaustive()
    }
}
