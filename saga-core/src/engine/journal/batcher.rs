//! Group commit: all requests that are waiting go to the store in one call. Reads are batched too.
//!
//! A *lane* is a loop that sends one batch at a time. No timer is involved, so a lone request is
//! sent at once.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::{
    sync::{Mutex, Semaphore, mpsc, oneshot},
    task::yield_now,
    time::{sleep, timeout},
};

use super::{requests::Request, sender::Sender};
use crate::engine::error::Error;

const MAX_BATCH: usize = 1024;
/// A batch takes no further request once it has this many bytes.
const MAX_BATCH_BYTES: usize = 8 << 20;
/// Fewer requests than this are not worth sharing between lanes.
const MIN_SHARE: usize = 16;
/// Two lanes already overlap the engine with the store, so more only pay for large batches.
const MIN_SHARE_PAST_TWO_LANES: usize = 128;
/// A lane leaves a batch that takes this long to the background, in case it waits for a lock.
const OVERDUE_AFTER: Duration = Duration::from_millis(250);
const MAX_OVERDUE: usize = 3;
/// During an outage, a lane gathers requests for this long before it tries them.
const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

type Queued<R> = (R, oneshot::Sender<<R as Request>::Answer>);

pub(super) struct Batcher<R: Request> {
    queue: mpsc::UnboundedSender<Queued<R>>,
    pub sender: Arc<Sender<R>>,
    lanes: usize,
}

struct Lanes<R: Request> {
    queue: Mutex<mpsc::UnboundedReceiver<Queued<R>>>,
    sender: Arc<Sender<R>>,
    count: usize,
    /// How many requests the lanes have taken and not answered.
    in_flight: AtomicUsize,
    overdue: Arc<Semaphore>,
}

impl<R: Request> Batcher<R> {
    /// Adds to `loops` the `lanes` that serve it, for the caller to spawn. With none, a request is
    /// only queued once it has failed.
    pub fn new(
        sender: Arc<Sender<R>>,
        lanes: usize,
        loops: &mut Vec<BoxFuture<'static, ()>>,
    ) -> Self {
        let (queue, waiting) = mpsc::unbounded_channel();
        let shared = Arc::new(Lanes {
            queue: Mutex::new(waiting),
            sender: sender.clone(),
            count: lanes.max(1),
            in_flight: 0.into(),
            overdue: Arc::new(Semaphore::new(MAX_OVERDUE)),
        });
        loops.extend((0..shared.count).map(|_| Box::pin(shared.clone().run()) as _));
        Self { queue, sender, lanes }
    }

    /// Waits for the answer through any outage.
    pub async fn send(&self, request: R) -> Result<R::Answer, Error> {
        if self.lanes == 0
            && let Ok(mut answers) =
                R::send(&*self.sender.store, std::slice::from_ref(&request)).await
        {
            return answers.pop().ok_or(Error::ShutDown);
        }
        let (reply, answer) = oneshot::channel();
        self.queue.send((request, reply)).map_err(|_| Error::ShutDown)?;
        answer.await.map_err(|_| Error::ShutDown)
    }
}

impl<R: Request> Lanes<R> {
    async fn run(self: Arc<Self>) {
        let mut batch = Vec::new();
        let mut is_busy = false;
        while self.gather(&mut batch, &mut is_busy).await {
            let taken = batch.len();
            let mut call = Box::pin(self.sender.clone().send(batch.drain(..).collect()));
            let overdue = async {
                sleep(OVERDUE_AFTER).await;
                self.overdue.clone().acquire_owned().await
            };
            tokio::select! {
                biased;
                () = &mut call => {}
                permit = overdue => self.sender.in_background(async move {
                    call.await;
                    drop(permit);
                }),
            }
            self.in_flight.fetch_sub(taken, Relaxed);
        }
    }

    /// Waits for the next batch. `false` if none will come.
    async fn gather(&self, batch: &mut Vec<Queued<R>>, is_busy: &mut bool) -> bool {
        let in_flight = || self.in_flight.load(Relaxed);
        let mut waiting = self.queue.lock().await;
        if waiting.recv_many(batch, 1).await == 0 {
            return false;
        }
        if self.sender.outage.error().is_some() {
            drop(timeout(OUTAGE_PAUSE, self.sender.outage.over()).await);
        }
        // Under load, let the tasks that are ready to run add their requests first.
        if *is_busy || in_flight() > 0 {
            yield_now().await;
        }
        // While another lane keeps the store busy, go on gathering as long as the queue grows.
        let mut gathered = 0;
        while (gathered + 1..in_flight()).contains(&waiting.len()) {
            gathered = waiting.len();
            yield_now().await;
        }
        // With equal shares, the engine works on one lane's answers while the store works on another's.
        let load = 1 + waiting.len() + in_flight();
        let share = load.div_ceil((load / MIN_SHARE_PAST_TWO_LANES).max(2).min(self.count));
        let mut bytes = batch[0].0.bytes();
        while batch.len() < share.clamp(MIN_SHARE, MAX_BATCH)
            && bytes < MAX_BATCH_BYTES
            && let Ok(next) = waiting.try_recv()
        {
            bytes += next.0.bytes();
            batch.push(next);
        }
        *is_busy = self.in_flight.fetch_add(batch.len(), Relaxed) + batch.len() > 1;
        true
    }
}
