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

use crate::{receipt::Held, wire};

const BATCH: usize = 64;
/// The server ends a request for a batch after this long.
const EXPIRY: Duration = Duration::from_secs(5);
/// A request that lasts longer has been lost, perhaps with its consumer.
const SILENCE: Duration = Duration::from_secs(8);

/// The messages of `consumer`, each of which is given `subject`.
pub(crate) fn subscription(consumer: PullConsumer, subject: Subject) -> Subscription {
    let (queue, mut waiting) = mpsc::channel(2 * BATCH);
    let fetching = AbortOnDropHandle::new(tokio::spawn(async move {
        if let Err(error) = fetch(&consumer, &subject, &queue).await {
            tracing::warn!(%error, "a NATS subscription broke");
        }
    }));
    stream::poll_fn(move |context| {
        let _ends_with_the_stream = &fetching;
        waiting.poll_recv(context)
    })
    .boxed()
}

/// It asks only for what the queue has room for, so each message is held from the moment it arrives.
async fn fetch(
    consumer: &PullConsumer,
    subject: &Subject,
    queue: &mpsc::Sender<Incoming>,
) -> Result<(), async_nats::Error> {
    while let Ok(places) = queue.reserve_many(BATCH).await {
        let fill = async {
            let mut batch = consumer.batch().max_messages(BATCH).expires(EXPIRY).messages().await?;
            for place in places {
                let Some(delivery) = batch.try_next().await? else { break };
                let (message, deliveries) = wire::read(&delivery, subject.clone());
                place.send(Incoming::new(message, deliveries, Held::new(delivery)));
            }
            Ok::<_, async_nats::Error>(())
        };
        timeout(SILENCE, fill).await.map_err(|_| "the server did not answer")??;
    }
    Ok(())
}
