use std::{collections::HashSet, fmt, sync::Arc, time::Duration};

use saga_core::{Engine, RetryPolicy, Subject, transport::Transport};
use tokio::time::sleep;

use super::{
    Messaging, Participant, Tasks, check_name,
    consumer::{Consumer, Handler, Route, Settings},
    participant::{self, Serving},
    replies::{self, Replies},
};
use crate::{
    Choreography, MessagingError, SeaOrmStore, Subscriber,
    flow::{self, Subscribed},
    outbox::relay::Relay,
};

const PURGE_INTERVAL: Duration = Duration::from_secs(3600);

/// Configures [`Messaging`]. With no handler, it only relays the outbox.
#[must_use]
pub struct MessagingBuilder {
    service: Arc<str>,
    store: SeaOrmStore,
    transport: Arc<dyn Transport>,
    routes: Vec<Result<Route, MessagingError>>,
    engine: Option<Engine>,
    settings: Settings,
    retention: Option<Duration>,
}

impl MessagingBuilder {
    pub(super) fn new(service: &str, store: &SeaOrmStore, transport: Arc<dyn Transport>) -> Self {
        Self {
            service: service.into(),
            store: store.clone(),
            transport,
            routes: Vec::new(),
            engine: None,
            settings: Settings::default(),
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
        self.route("", participant::subject::<P>(), Serving { participant, barrier })
    }

    /// Hands each event of the subscriber's flow to it, once.
    pub fn subscribe<S: Subscriber>(self, subscriber: S) -> Self {
        let handler = Subscribed::new(subscriber, &self.service, &self.store);
        self.route("", flow::subject::<S::Event>(), handler)
    }

    /// Gathers the flows of `E` in this service's database, for [`SeaOrmStore::flows`].
    pub fn project<E: Choreography>(self) -> Self {
        let flows = self.store.flows();
        self.route(".flows", flow::subject::<E>(), flows)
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

    fn route(
        mut self,
        suffix: &str,
        subject: Result<Subject, MessagingError>,
        handler: impl Handler,
    ) -> Self {
        let (consumer, handler) = (format!("{}{suffix}", self.service), Arc::new(handler));
        self.routes.push(subject.map(|subject| Route { consumer, subject, handler }));
        self
    }

    /// Subscribes, and begins to relay and consume. Once started, it rides out any outage.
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
        let (db, reply_subject) = (&store.db, replies::subject(&store.db, &service).await?);
        let replies = engine.map(|engine| Replies::route(engine, &reply_subject, settings));
        let mut subscribed = Vec::new();
        for (route, settings) in routes.into_iter().map(|route| (route, settings)).chain(replies) {
            let messages = transport.subscribe(&route.consumer, &route.subject).await?;
            let (db, transport) = (db.clone(), transport.clone());
            subscribed.push((Arc::new(Consumer { db, transport, route, settings }), messages));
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
