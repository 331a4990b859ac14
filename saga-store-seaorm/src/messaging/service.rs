//! The handle of a service's running relay and consumers, and their graceful shutdown.

use std::{fmt, sync::Arc, time::Duration};

use tokio::time::timeout;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{SeaOrmStore, messaging::relay::Relay};

/// Relays a service's outbox to a broker, and hands the broker's messages to its handlers.
///
/// Clones are cheap. It runs until [`shutdown`](Self::shutdown) or the end of its tokio runtime.
#[derive(Clone)]
pub struct Messaging {
    pub(crate) service: Arc<str>,
    pub(crate) store: SeaOrmStore,
    pub(super) relay: Arc<Relay>,
    pub(super) tasks: Tasks,
}

#[derive(Clone, Default)]
pub(super) struct Tasks {
    pub consumers: TaskTracker,
    /// Tells consumers to take no more messages, and to finish those that are running.
    pub draining: CancellationToken,
    /// Stops every task at once.
    pub halted: CancellationToken,
}

impl Messaging {
    /// Takes no more messages, and gives running handlers and then the relay `grace` to finish.
    ///
    /// Returns whether they did. What is cut off is rolled back, or stays in the outbox.
    pub async fn shutdown(&self, grace: Duration) -> bool {
        let Tasks { consumers, draining, halted } = &self.tasks;
        let _halt_on_exit = halted.drop_guard_ref();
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
