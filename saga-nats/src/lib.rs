//! The NATS JetStream [`Transport`] for saga messages.
//!
//! ```no_run
//! use saga_nats::Nats;
//! use saga_store_seaorm::{Messaging, SeaOrmStore};
//!
//! # async fn open() -> Result<(), Box<dyn std::error::Error>> {
//! let store = SeaOrmStore::connect("sqlite://orders.db").await?;
//! let nats = Nats::connect("nats://127.0.0.1:4222").await?;
//! let messaging = Messaging::builder("orders", &store, nats).start().await?;
//! # Ok(())
//! # }
//! ```
//!
//! It uses two streams, which it creates if they are missing and never changes. `saga-queue` keeps
//! requests and replies until they are consumed, and `saga-events` keeps events for 30 days.

mod error;
mod prefetch;
mod receipt;
mod streams;
mod tls;
mod wire;

use std::{error::Error as _, fmt};

pub use async_nats;
use async_nats::{
    Client, ConnectOptions, ServerAddr,
    jetstream::{
        self, Context, ErrorCode,
        context::{PublishError, PublishErrorKind},
    },
};
use async_trait::async_trait;
use percent_encoding::percent_decode_str;
use saga_core::{
    Message, Subject,
    transport::{Subscription, Transport, TransportError},
};

use crate::{
    error::{rejected, unavailable},
    streams::Destination,
};

/// A connection to JetStream. Clones share it, and it reconnects by itself.
#[derive(Clone)]
pub struct Nats {
    jetstream: Context,
    namespace: String,
    replicas: usize,
}

impl Nats {
    /// Connects to `url`, or to one of several that are joined by commas.
    ///
    /// The first may hold `user:password@` or `token@`.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, TransportError> {
        let servers = url.as_ref().split(',').map(|one| one.trim().parse::<ServerAddr>());
        // The parser's error may quote the password.
        let malformed =
            |_| TransportError::Rejected("a NATS URL looks like nats://host:4222".into());
        let servers = servers.collect::<Result<Vec<_>, _>>().map_err(malformed)?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let options = match servers.first().map(|first| (first.username(), first.password())) {
            Some((Some(user), Some(password))) => {
                ConnectOptions::with_user_and_password(decode(user), decode(password))
            }
            Some((Some(token), None)) => ConnectOptions::with_token(decode(token)),
            _ => ConnectOptions::new(),
        };
        let mut options = options.tls_client_config(tls::client_config()?);
        if !servers.iter().any(ServerAddr::tls_required) {
            options = options.tls_optional();
        }
        Ok(Self::new(options.connect(servers).await.map_err(unavailable)?))
    }

    /// Uses a client that the application has set up, with TLS or a credentials file for instance.
    pub fn new(client: Client) -> Self {
        let replicas = if client.server_info().cluster.is_some() { 3 } else { 1 };
        Self { jetstream: jetstream::new(client), namespace: "saga".to_owned(), replicas }
    }

    /// How many servers keep each stream that it creates. By default 3 on a cluster, and otherwise 1.
    pub fn replicas(mut self, servers: usize) -> Self {
        self.replicas = servers;
        self
    }

    /// What streams and subjects begin with, to keep systems on one server apart. `saga` by default.
    pub fn namespace(mut self, namespace: &str) -> Result<Self, TransportError> {
        if !Subject::is_name(namespace) {
            let rule = "a namespace has 1 to 64 ASCII letters, digits, `-` or `_`";
            return Err(TransportError::Rejected(rule.to_owned()));
        }
        self.namespace = namespace.to_owned();
        Ok(self)
    }

    /// The connection's JetStream API, to inspect or administer the streams.
    pub fn jetstream(&self) -> &Context {
        &self.jetstream
    }

    /// Publishes once. The server's error is returned as `Some`, for the caller to classify.
    async fn send(
        &self,
        destination: &Destination,
        message: &Message,
    ) -> Result<Option<PublishError>, TransportError> {
        let headers = wire::headers(message)?;
        let payload = message.payload.clone();
        let sent =
            self.jetstream.publish_with_headers(destination.subject.clone(), headers, payload);
        match sent.await {
            Ok(acknowledgement) => Ok(acknowledgement.await.err()),
            Err(error) => Ok(Some(error)),
        }
    }
}

#[async_trait]
impl Transport for Nats {
    async fn publish(&self, message: &Message) -> Result<(), TransportError> {
        let destination = Destination::new(&self.namespace, self.replicas, &message.subject);
        let mut failure = self.send(&destination, message).await?;
        if failure.as_ref().is_some_and(|error| error.kind() == PublishErrorKind::StreamNotFound) {
            destination.stream(&self.jetstream).await?;
            failure = self.send(&destination, message).await?;
        }
        match failure {
            None => Ok(()),
            Some(error) if is_too_large(&error) => Err(TransportError::Rejected(error.to_string())),
            Some(error) => Err(unavailable(error)),
        }
    }

    async fn subscribe(
        &self,
        consumer: &str,
        subject: &str,
    ) -> Result<Subscription, TransportError> {
        let subject: Subject = subject.parse().map_err(rejected)?;
        let destination = Destination::new(&self.namespace, self.replicas, &subject);
        let consumer = destination.consumer(&self.jetstream, consumer).await?;
        Ok(prefetch::subscription(consumer, subject))
    }
}

impl fmt::Debug for Nats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nats").field("namespace", &self.namespace).finish_non_exhaustive()
    }
}

fn is_too_large(error: &PublishError) -> bool {
    let answer = error.source().and_then(|source| source.downcast_ref::<jetstream::Error>());
    error.kind() == PublishErrorKind::MaxPayloadExceeded
        || matches!(
            answer.map(jetstream::Error::error_code),
            Some(
                ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM
                    | ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM
            )
        )
}
