//! Acknowledges deliveries, and extends their deadline for as long as a handler is running.

use std::{sync::Arc, time::Duration};

use async_nats::jetstream::{self, AckKind, message::Acker};
use async_trait::async_trait;
use saga_core::transport::Receipt;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

/// How soon the messages of a process that has died go to another.
pub(crate) const ACK_WAIT: Duration = Duration::from_secs(5);

/// Until it is used or dropped, it reports progress, so the server does not redeliver its message.
pub(crate) struct NatsReceipt {
    acker: Arc<Acker>,
    keep_alive: AbortOnDropHandle<()>,
}

impl NatsReceipt {
    pub fn new(delivery: jetstream::Message) -> Self {
        let acker = Arc::new(delivery.split().1);
        let progress = acker.clone();
        let keep_alive = tokio::spawn(async move {
            loop {
                sleep(ACK_WAIT / 3).await;
                send_ack(&progress, AckKind::Progress).await;
            }
        });
        Self { acker, keep_alive: AbortOnDropHandle::new(keep_alive) }
    }
}

async fn send_ack(acker: &Acker, kind: AckKind) {
    if let Err(error) = acker.ack_with(kind).await {
        tracing::debug!(%error, "an acknowledgement was lost, so its message will come again");
    }
}

#[async_trait]
impl Receipt for NatsReceipt {
    async fn ack(self: Box<Self>) {
        self.keep_alive.abort();
        send_ack(&self.acker, AckKind::Ack).await;
    }

    async fn retry(self: Box<Self>, delay: Duration) {
        self.keep_alive.abort();
        send_ack(&self.acker, AckKind::Nak(Some(delay))).await;
    }
}
