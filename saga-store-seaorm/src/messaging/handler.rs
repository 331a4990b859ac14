//! What a consumer calls for each message. Participants, subscribers, projections and the engine's
//! replies each implement [`Handler`].

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use saga_core::{Message, RetryPolicy, Subject};

use super::error::SetAside;
use crate::{barrier::BarrierError, error::DatabaseError};

#[async_trait]
pub(crate) trait Handler: Send + Sync + 'static {
    /// A broker may deliver a message twice, so this must be idempotent.
    async fn handle(
        &self,
        message: &Message,
        settings: &ConsumerSettings,
    ) -> Result<(), HandlerError>;

    /// Deletes the records that it stored over `keep` ago, and returns how many.
    async fn purge(&self, _keep: Duration) -> Result<u64, DatabaseError> {
        Ok(0)
    }
}

/// A subject, and the handler of its messages.
pub(crate) struct Route {
    /// The name under which the broker remembers what has been consumed.
    pub consumer: String,
    pub subject: Subject,
    pub handler: Arc<dyn Handler>,
}

/// Each field is described at the `MessagingBuilder` method that sets it.
#[derive(Clone, Copy)]
pub(crate) struct ConsumerSettings {
    pub concurrency: usize,
    pub retry: RetryPolicy,
    pub timeout: Duration,
    pub hop_limit: u32,
}

impl Default for ConsumerSettings {
    fn default() -> Self {
        Self {
            concurrency: 16,
            retry: RetryPolicy::default(),
            timeout: Duration::from_secs(30),
            hop_limit: 32,
        }
    }
}

/// Why a message was not handled.
pub(crate) enum HandlerError {
    /// The message is delivered again, until its retries are spent.
    Transient(String),
    /// No retry can help, so the message becomes a dead letter at once.
    Permanent(String),
}

impl HandlerError {
    pub fn permanent(what: &str, error: impl std::fmt::Display) -> Self {
        Self::Permanent(format!("{what}: {error}"))
    }
}

impl From<DatabaseError> for HandlerError {
    fn from(error: DatabaseError) -> Self {
        Self::Transient(error.to_string())
    }
}

impl From<BarrierError> for HandlerError {
    fn from(error: BarrierError) -> Self {
        match error {
            BarrierError::Failed(cause) if !cause.is::<SetAside>() => {
                Self::Transient(cause.to_string())
            }
            BarrierError::Database(cause) => cause.into(),
            other => Self::Permanent(other.to_string()),
        }
    }
}
