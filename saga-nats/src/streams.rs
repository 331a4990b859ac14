//! Which stream holds a subject, and how its consumers are set up.

use std::time::Duration;

use async_nats::jetstream::{
    Context,
    consumer::{AckPolicy, PullConsumer, pull},
    stream::{Config, DiscardPolicy, RetentionPolicy, Stream},
};
use saga_core::{
    Subject,
    transport::{EVENTS, TransportError},
};

use crate::{error::unavailable, receipt::ACK_WAIT};

const EVENTS_MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

/// Where the messages on one subject are stored.
pub(crate) struct Destination {
    /// The subject as NATS knows it.
    pub subject: String,
    stream: Config,
}

impl Destination {
    pub fn new(namespace: &str, replicas: usize, subject: &Subject) -> Self {
        let (kind, rest, retention, max_age) = match subject.strip_prefix(EVENTS) {
            Some(flow) => ("events", flow, RetentionPolicy::Limits, EVENTS_MAX_AGE),
            None => ("queue", subject.as_str(), RetentionPolicy::WorkQueue, Duration::ZERO),
        };
        let stream = Config {
            name: format!("{namespace}-{kind}"),
            subjects: vec![format!("{namespace}.{kind}.>")],
            retention,
            max_age,
            num_replicas: replicas,
            // A full stream refuses a message, which then waits in the outbox.
            discard: DiscardPolicy::New,
            ..Config::default()
        };
        Self { subject: format!("{namespace}.{kind}.{rest}"), stream }
    }

    pub async fn stream(&self, jetstream: &Context) -> Result<Stream, TransportError> {
        let Config { name, num_replicas, .. } = &self.stream;
        jetstream.get_or_create_stream(self.stream.clone()).await.map_err(|error| {
            unavailable(format!(
                "the stream {name} cannot be opened (it needs `replicas` = {num_replicas} servers that run with -js): {error}"
            ))
        })
    }

    pub async fn consumer(
        &self,
        jetstream: &Context,
        consumer: &str,
    ) -> Result<PullConsumer, TransportError> {
        let name = format!("{consumer}@{}", self.subject).replace('.', "~");
        let config = pull::Config {
            durable_name: Some(name.clone()),
            filter_subject: self.subject.clone(),
            ack_policy: AckPolicy::Explicit,
            ack_wait: ACK_WAIT,
            // Messages that wait for a retry count as pending, and must not hold up the others.
            max_ack_pending: -1,
            ..pull::Config::default()
        };
        let stream = self.stream(jetstream).await?;
        stream
            .get_or_create_consumer(&name, config)
            .await
            .map_err(|error| unavailable(format!("the consumer {name} cannot be opened: {error}")))
    }
}
