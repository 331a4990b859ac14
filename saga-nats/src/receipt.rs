use std::{sync::Arc, time::Duration};

use async_nats::jetstream::{self, AckKind, message::Acker};
use async_trait::async_trait;
use saga_core::transport::Receipt;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

/// How soon the messages of a process that has died go to another.
pub(crate) const ACK_WAIT: Duration = Duration::from_secs(5);

/// A delivery that this process keeps for as long as its handler needs.
pub(crate) struct Held {
    acker: Arc<Acker>,
    keep_alive: AbortOnDropHandle<()>,
}

impl Held {
    pub fn new(delivery: jetstream::Message) -> Self {
        let acker = Arc::new(delivery.split().1);
        let progress = acker.clone();
        let keep_alive = tokio::spawn(async move {
            loop {
                sleep(ACK_WAIT / 3).await;
                tell(&progress, AckKind::Progress).await;
            }
        });
        Self { acker, keep_alive: AbortOnDropHandle::new(keep_alive) }
    }
}

async fn tell(acker: &Acker, what: AckKind) {
    if let Err(error) = acker.ack_with(what).await {
        tracing::debug!(%error, "an acknowledgement was lost, so its message will come again");
    }
}

#[async_trait]
impl Receipt for Held {
    async fn ack(self: Box<Self>) {
        self.keep_alive.abort();
        tell(&self.acker, AckKind::Ack).await;
    }

    async fn retry(self: Box<Self>, delay: Duration) {
        self.keep_alive.abort();
        tell(&self.acker, AckKind::Nak(Some(delay))).await;
    }
}
