//! Group commit: all requests that are waiting go to the store in one call. Reads are batched too.
//!
//! A *lane* is a loop that sends one batch at a time. No timer is involved, so a lone request is
//! sent at once.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures_util::future::BoxFuture;
use tokio::{
    sync::{Mutex, mpsc, oneshot},
    task::yield_now,
};

use crate::{
    engine::{error::Error, outage::Outage},
    store::{Store, StoreError},
};

const MAX_BATCH: usize = 1024;
/// Fewer requests than this are not worth sharing between lanes.
const MIN_SHARE: usize = 16;
/// Two lanes already overlap the engine with the store, so more only pay for large batches.
const MIN_SHARE_PAST_TWO_LANES: usize = 128;

type Call<Q, A> = for<'a> fn(&'a dyn Store, &'a [Q]) -> BoxFuture<'a, Result<Vec<A>, StoreError>>;
type Queued<Q, A> = (Q, oneshot::Sender<A>);

pub(super) struct Batcher<Q, A> {
    queue: mpsc::UnboundedSender<Queued<Q, A>>,
    shared: Arc<Shared<Q, A>>,
    pub outage: Arc<Outage>,
}

struct Shared<Q, A> {
    store: Arc<dyn Store>,
    call: Call<Q, A>,
    lanes: usize,
    /// How many requests the lanes have taken and not answered.
    in_flight: AtomicUsize,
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
        let waiting = Arc::new(Mutex::new(waiting));
        let outage = Arc::<Outage>::default();
        let shared = Arc::new(Shared { store: store.clone(), call, lanes, in_flight: 0.into() });
        for _ in 0..lanes {
            loops.push(Box::pin(run_lane(shared.clone(), waiting.clone(), outage.clone())));
        }
        Self { queue, shared, outage }
    }

    /// Waits for the answer through any outage.
    pub async fn send(&self, request: Q) -> Result<A, Error> {
        let Shared { store, call, lanes, .. } = &*self.shared;
        if *lanes == 0 {
            let requests = [request];
            let mut answers = match call(&**store, &requests).await {
                Ok(answers) => answers,
                Err(_) => Box::pin(self.outage.retry(|| call(&**store, &requests))).await,
            };
            return answers.pop().ok_or(Error::ShutDown);
        }
        let (reply, answer) = oneshot::channel();
        self.queue.send((request, reply)).map_err(|_| Error::ShutDown)?;
        answer.await.map_err(|_| Error::ShutDown)
    }
}

async fn run_lane<Q, A>(
    shared: Arc<Shared<Q, A>>,
    queue: Arc<Mutex<mpsc::UnboundedReceiver<Queued<Q, A>>>>,
    outage: Arc<Outage>,
) {
    let Shared { store, call, lanes, in_flight } = &*shared;
    let mut batch = Vec::new();
    let mut is_busy = false;
    loop {
        let mut waiting = queue.lock().await;
        if waiting.recv_many(&mut batch, 1).await == 0 {
            return;
        }
        // Under load, let the tasks that are ready to run add their requests first.
        if is_busy || in_flight.load(Relaxed) > 0 {
            yield_now().await;
        }
        // While another lane keeps the store busy, go on gathering as long as the queue grows.
        let mut gathered = 0;
        while (gathered + 1..in_flight.load(Relaxed)).contains(&waiting.len()) {
            gathered = waiting.len();
            yield_now().await;
        }
        // With equal shares, the engine works on one lane's answers while the store works on another's.
        let load = 1 + waiting.len() + in_flight.load(Relaxed);
        let share = load.div_ceil((load / MIN_SHARE_PAST_TWO_LANES).max(2).min(*lanes));
        if !waiting.is_empty() {
            waiting.recv_many(&mut batch, share.clamp(MIN_SHARE, MAX_BATCH) - 1).await;
        }
        let taken = batch.len();
        is_busy = in_flight.fetch_add(taken, Relaxed) + taken > 1;
        drop(waiting);
        let wanted = batch.drain(..).filter(|(_, reply)| !reply.is_closed());
        let (requests, replies): (Vec<_>, Vec<_>) = wanted.unzip();
        let answers = outage.retry(|| call(&**store, &requests)).await;
        in_flight.fetch_sub(taken, Relaxed);
        for (reply, answer) in replies.into_iter().zip(answers) {
            // The caller may have stopped waiting.
            let _ = reply.send(answer);
        }
    }
}
