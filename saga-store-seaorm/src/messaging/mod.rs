//! One service's link to a broker: its relay and its consumers.

mod builder;
pub(crate) mod consumer;
pub(crate) mod error;
mod participant;
pub(crate) mod replies;

use std::{fmt, sync::Arc, time::Duration};

use saga_core::{Subject, transport::Transport};
use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{builder::MessagingBuilder, participant::Participant};
use crate::{SeaOrmStore, outbox::relay::Relay};

/// Relays a service's outbox to a broker, and hands the broker's messages to its handlers.
///
/// Clones are cheap. It runs until [`shutdown`](Self::shutdown) or the end of its tokio runtime.
#[derive(Clone)]
pub struct Messaging {
    pub(crate) service: Arc<str>,
    pub(crate) store: SeaOrmStore,
    relay: Arc<Relay>,
    tasks: Tasks,
}

#[derive(Clone, Default)]
struct Tasks {
    consumers: TaskTracker,
    draining: CancellationToken,
    halted: CancellationToken,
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

    /// Takes no more messages, and gives running handlers and then the relay `grace` to finish.
    ///
    /// Returns whether they did. What is cut off is rolled back, or stays in the outbox.
    pub async fn shutdown(&self, grace: Duration) -> bool {
        let Tasks { consumers, draining, halted } = &self.tasks;
        let _halts = halted.drop_guard_ref();
        draining.cancel();
        consumers.close();
        let drain = async {
            consumers.wait().await;
            self.relay.flush().await
        };
        timeout(grace, drain).await == Ok(Ok(()))
    }
}

impl fmt::Debug for Messaging {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messaging").field("service", &self.service).finish_non_exhaustive()
    }
}

pub(crate) fn count(outcome: &'static str) {
    metrics::counter!("saga_messages_total", "outcome" => outcome).increment(1);
}

/// Whether `name` is one word of a subject, short enough to leave room for the others.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), error::MessagingError> {
    if !Subject::is_name(name) {
        let rule = format!("the name of a {what} has 1 to 64 ASCII letters, digits, `-` or `_`");
        return Err(error::MessagingError::Misconfigured(rule));
    }
    Ok(())
}
