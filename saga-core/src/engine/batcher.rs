//! Group commit, and its twin for reads: whatever is waiting goes to the store in one call.

use std::{sync::Arc, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use futures_util::future::BoxFuture;
use tokio::{
    sync::{Mutex, mpsc, oneshot},
    time::timeout,
};

use super::{error::Error, health::Outage};
use crate::store::{Store, StoreError};

const MAX_BATCH: usize = 1024;
/// A call that takes this long has lost its connection without being told.
const SILENCE: Duration = Duration::from_secs(30);

type Call<Q, A> = for<'a> fn(&'a dyn Store, &'a [Q]) -> BoxFuture<'a, Result<Vec<A>, StoreError>>;
type Queue<Q, A> = Mutex<mpsc::UnboundedReceiver<(Q, oneshot::Sender<A>)>>;

pub(super) struct Batcher<Q, A> {
    queue: mpsc::UnboundedSender<(Q, oneshot::Sender<A>)>,
    pub outage: Arc<Outage>,
}

impl<Q: Send + Sync + 'static, A: Send + 'static> Batcher<Q, A> {
    /// Adds to `lanes` the `count` loops that serve it, for the caller to spawn.
    pub fn new(
        store: &Arc<dyn Store>,
        call: Call<Q, A>,
        count: usize,
        lanes: &mut Vec<BoxFuture<'static, ()>>,
    ) -> Self {
        let (queue, waiting) = mpsc::unbounded_channel();
        let (waiting, outage) = (Arc::new(Mutex::new(waiting)), Arc::<Outage>::default());
        for _ in 0..count.max(1) {
            lanes.push(Box::pin(serve(store.clone(), call, waiting.clone(), outage.clone())));
        }
        Self { queue, outage }
    }

    /// Waits for the answer through any outage.
    pub async fn ask(&self, question: Q) -> Result<A, Error> {
        let (reply, answer) = oneshot::channel();
        self.queue.send((question, reply)).map_err(|_| Error::ShutDown)?;
        answer.await.map_err(|_| Error::ShutDown)
    }
}

async fn serve<Q, A>(
    store: Arc<dyn Store>,
    call: Call<Q, A>,
    queue: Arc<Queue<Q, A>>,
    outage: Arc<Outage>,
) {
    let mut batch = Vec::new();
    while queue.lock().await.recv_many(&mut batch, MAX_BATCH).await > 0 {
        let wanted = batch.drain(..).filter(|(_, reply)| !reply.is_closed());
        let (questions, replies): (Vec<_>, Vec<_>) = wanted.unzip();
        let answers = until_it_works(&outage, || call(&*store, &questions)).await;
        for (reply, answer) in replies.into_iter().zip(answers) {
            // An asker that has gone needs no answer.
            let _ = reply.send(answer);
        }
    }
}

/// Repeats a store call, unchanged, until it succeeds.
pub(super) async fn until_it_works<T, F>(outage: &Outage, call: impl Fn() -> F) -> T
where
    F: Future<Output = Result<T, StoreError>>,
{
    let backoff = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(5))
        .with_max_delay(Duration::from_millis(500))
        .with_jitter()
        .without_max_times();
    let once = || async {
        let silent = |_| Err(StoreError::new("it did not answer"));
        let result = timeout(SILENCE, call()).await.unwrap_or_else(silent);
        outage.record(result.as_ref().err().cloned());
        result
    };
    loop {
        if let Ok(answer) = once.retry(backoff).await {
            return answer;
        }
    }
}
