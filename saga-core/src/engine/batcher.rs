//! Group commit, and its twin for reads: whatever is waiting goes to the store in one call.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use futures_util::future::BoxFuture;
use tokio::{
    sync::{Mutex, mpsc, oneshot},
    task::yield_now,
    time::timeout,
};

use super::{error::Error, health::Outage};
use crate::store::{Store, StoreError};

const MAX_BATCH: usize = 1024;
/// Fewer questions than this are not worth sharing between lanes.
const LEAST_SHARE: usize = 16;
/// A call that takes this long has lost its connection without being told.
const SILENCE: Duration = Duration::from_secs(30);

type Call<Q, A> = for<'a> fn(&'a dyn Store, &'a [Q]) -> BoxFuture<'a, Result<Vec<A>, StoreError>>;
type Asked<Q, A> = (Q, oneshot::Sender<A>);

pub(super) struct Batcher<Q, A> {
    queue: mpsc::UnboundedSender<Asked<Q, A>>,
    service: Arc<Service<Q, A>>,
    pub outage: Arc<Outage>,
}

struct Service<Q, A> {
    store: Arc<dyn Store>,
    call: Call<Q, A>,
    lanes: usize,
    /// How many questions the lanes have taken and not answered.
    under_way: AtomicUsize,
}

impl<Q: Send + Sync + 'static, A: Send + 'static> Batcher<Q, A> {
    /// Adds to `loops` the `lanes` that serve it, for the caller to spawn. With none, nothing is batched.
    pub fn new(
        store: &Arc<dyn Store>,
        call: Call<Q, A>,
        lanes: usize,
        loops: &mut Vec<BoxFuture<'static, ()>>,
    ) -> Self {
        let (queue, waiting) = mpsc::unbounded_channel();
        let (waiting, outage) = (Arc::new(Mutex::new(waiting)), Arc::<Outage>::default());
        let service = Arc::new(Service { store: store.clone(), call, lanes, under_way: 0.into() });
        for _ in 0..lanes {
            loops.push(Box::pin(serve(service.clone(), waiting.clone(), outage.clone())));
        }
        Self { queue, service, outage }
    }

    /// Waits for the answer through any outage.
    pub async fn ask(&self, question: Q) -> Result<A, Error> {
        let Service { store, call, lanes, .. } = &*self.service;
        if *lanes == 0 {
            let questions = [question];
            let mut answers = match call(&**store, &questions).await {
                Ok(answers) => answers,
                Err(_) => {
                    Box::pin(until_it_works(&self.outage, || call(&**store, &questions))).await
                }
            };
            return answers.pop().ok_or(Error::ShutDown);
        }
        let (reply, answer) = oneshot::channel();
        self.queue.send((question, reply)).map_err(|_| Error::ShutDown)?;
        answer.await.map_err(|_| Error::ShutDown)
    }
}

async fn serve<Q, A>(
    service: Arc<Service<Q, A>>,
    queue: Arc<Mutex<mpsc::UnboundedReceiver<Asked<Q, A>>>>,
    outage: Arc<Outage>,
) {
    let Service { store, call, lanes, under_way } = &*service;
    let (mut batch, mut crowded) = (Vec::new(), false);
    loop {
        let mut waiting = queue.lock().await;
        if waiting.recv_many(&mut batch, 1).await == 0 {
            return;
        }
        // Tasks that are ready to run are about to ask too. This is no timer, and a lone asker skips it.
        if crowded || under_way.load(Relaxed) > 0 {
            yield_now().await;
        }
        // While another lane keeps the store busy, this one gathers for as long as more are coming.
        let mut gathered = 0;
        while (gathered + 1..under_way.load(Relaxed)).contains(&waiting.len()) {
            gathered = waiting.len();
            yield_now().await;
        }
        // With equal shares, the engine works on one lane's answers while the store works on another's.
        let share = (1 + waiting.len() + under_way.load(Relaxed)).div_ceil(*lanes);
        if !waiting.is_empty() {
            waiting.recv_many(&mut batch, share.clamp(LEAST_SHARE, MAX_BATCH) - 1).await;
        }
        let taken = batch.len();
        crowded = under_way.fetch_add(taken, Relaxed) + taken > 1;
        drop(waiting);
        let wanted = batch.drain(..).filter(|(_, reply)| !reply.is_closed());
        let (questions, replies): (Vec<_>, Vec<_>) = wanted.unzip();
        let answers = until_it_works(&outage, || call(&**store, &questions)).await;
        under_way.fetch_sub(taken, Relaxed);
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
