//! Fetches messages ahead of a consumer, and keeps those that wait from being delivered again.

use std::time::Duration;

use async_nats::jetstream::consumer::PullConsumer;
use futures_util::{StreamExt, TryStreamExt, stream};
use saga_core::{
    Subject,
    transport::{Incoming, Subscription},
};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{receipt::NatsReceipt, wire};

const BATCH: usize = 64;
/// The server ends a request for a batch after this long.
const FETCH_EXPIRY: Duration = Duration::from_secs(5);
/// A request that lasts longer has been lost, perhaps with its consumer.
const FETCH_TIMEOUT: Duration = Duration::from_secs(8);

/// The messages of `consumer`, each of which is given `subject`.
pub(crate) fn subscription(consumer: PullConsumer, subject: Subject) -> Subscription {
    let (queue, mut waiting) = mpsc::channel(2 * BATCH);
    let fetching = AbortOnDropHandle::new(tokio::spawn(async move {
        if let Err(error) = fetch(&consumer, &subject, &queue).await {
            tracing::warn!(%error, "a NATS subscription broke");
        }
    }));
    stream::poll_fn(move |context| {
        let _abort_when_dropped = &fetching;
        waiting.poll_recv(context)
    })
    .boxed()
}

/// Fills `queue`. It asks only for as many messages as the queue has room for, so that each gets its
/// receipt, and with it a keep-alive, as soon as it arrives.
async fn fetch(
    consumer: &PullConsumer,
    subject: &Subject,
    queue: &mpsc::Sender<Incoming>,
) -> Result<(), async_nats::Error> {
    while let Ok(permits) = queue.reserve_many(BATCH).await {
        let fill = async {
            let mut batch =
                consumer.batch().max_messages(BATCH).expires(FETCH_EXPIRY).messages().await?;
            for permit in permits {
                let Some(delivery) = batch.try_next().await? else { break };
                let (message, deliveries) = wire::read(&delivery, subject.clone());
                permit.send(Incoming::new(message, deliveries, NatsReceipt::new(delivery)));
            }
            Ok::<_, async_nats::Error>(())
        };
        timeout(FETCH_TIMEOUT, fill).await.map_err(|_| "the server did not answer")??;
    }
    Ok(())
}
