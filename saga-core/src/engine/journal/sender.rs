//! Sends a batch to the store until each of its requests has an answer.
//!
//! After a failure, a probe tells an outage from a bad request. Through an outage the batch waits
//! whole. Otherwise it is split until the bad request is alone, where it is listed as stuck and
//! goes on being tried. None of that happens on a lane, so other sagas do not wait for it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{StreamExt, future::BoxFuture, stream};
use tokio::{
    sync::{Mutex, Semaphore, mpsc, oneshot},
    time::{sleep, timeout},
};

use super::requests::Request;
use crate::{
    engine::{
        outage::{MAX_CALL_TIMEOUT, Outage, backoff, no_answer},
        stuck::{StuckGuard, StuckSagas},
    },
    model::ids::NodeId,
    store::{Store, StoreError},
};

/// How many parts a batch that has failed is split into.
const PARTS: usize = 16;
/// A call gets one more second for each this many bytes.
const BYTES_PER_SECOND: usize = 2 << 20;
/// This many requests in a row that got stuck, with no success between, are not bad luck.
const STUCK_IN_A_ROW: usize = 8;

pub(super) struct Batch<R: Request> {
    requests: Vec<R>,
    replies: Vec<oneshot::Sender<R::Answer>>,
}

impl<R: Request> FromIterator<(R, oneshot::Sender<R::Answer>)> for Batch<R> {
    /// Leaves out the requests that nobody waits for any more.
    fn from_iter<I: IntoIterator<Item = (R, oneshot::Sender<R::Answer>)>>(queued: I) -> Self {
        let (requests, replies) =
            queued.into_iter().filter(|(_, reply)| !reply.is_closed()).unzip();
        Self { requests, replies }
    }
}

impl<R: Request> Batch<R> {
    fn into_queued(self) -> impl ExactSizeIterator<Item = (R, oneshot::Sender<R::Answer>)> {
        self.requests.into_iter().zip(self.replies)
    }
}

/// A batch whose last try failed.
struct Failed<R: Request> {
    batch: Batch<R>,
    error: StoreError,
    timed_out: bool,
    /// The outage's count of failures when the try began.
    failures_before: u64,
}

pub(super) struct Sender<R> {
    pub store: Arc<dyn Store>,
    pub outage: Arc<Outage>,
    stuck: Arc<StuckSagas>,
    call_timeout: Duration,
    background: mpsc::UnboundedSender<BoxFuture<'static, ()>>,
    /// Held by whoever sends the probe.
    probing: Mutex<NodeId>,
    probes_passed: AtomicU64,
    /// Bounds the calls for batches that are sent again.
    resending: Semaphore,
    /// The same for stuck requests, which must not use up those.
    isolated: Semaphore,
    stuck_in_a_row: AtomicUsize,
    kind: std::marker::PhantomData<fn(R)>,
}

impl<R: Request> Sender<R> {
    /// Also returns the loop that runs its background work, for the caller to spawn.
    pub fn new(
        store: Arc<dyn Store>,
        outage: Arc<Outage>,
        stuck: Arc<StuckSagas>,
        call_timeout: Duration,
    ) -> (Arc<Self>, BoxFuture<'static, ()>) {
        let (background, mut work) = mpsc::unbounded_channel();
        let sender = Self {
            store,
            outage,
            stuck,
            call_timeout,
            background,
            probing: Mutex::new(NodeId::generate()),
            probes_passed: 0.into(),
            resending: Semaphore::new(3),
            isolated: Semaphore::new(2),
            stuck_in_a_row: 0.into(),
            kind: std::marker::PhantomData,
        };
        let work = stream::poll_fn(move |context| work.poll_recv(context));
        (Arc::new(sender), Box::pin(work.for_each_concurrent(None, |one| one)))
    }

    /// Whether the store passes the probe and yet takes no real request.
    pub fn is_stalled(&self) -> bool {
        self.stuck_in_a_row.load(Relaxed) >= STUCK_IN_A_ROW && self.stuck.len() >= STUCK_IN_A_ROW
    }

    /// After a shutdown the work is dropped, which its callers see.
    pub fn in_background(&self, work: impl Future<Output = ()> + Send + 'static) {
        drop(self.background.send(Box::pin(work)));
    }

    /// Tries a batch once. If that fails, it goes on in the background.
    pub async fn send(self: Arc<Self>, batch: Batch<R>) {
        if let Err(failed) = self.try_once(batch, self.call_timeout).await {
            self.in_background(self.clone().recover(failed));
        }
    }

    async fn try_once(&self, batch: Batch<R>, allowed: Duration) -> Result<(), Failed<R>> {
        if batch.requests.is_empty() {
            return Ok(());
        }
        let failures_before = self.outage.failures();
        let bytes: usize = batch.requests.iter().map(R::bytes).sum();
        let allowed = allowed + Duration::from_secs((bytes / BYTES_PER_SECOND) as u64);
        let (error, timed_out) =
            match timeout(allowed, R::send(&*self.store, &batch.requests)).await {
                Ok(Ok(answers)) => {
                    self.outage.record(None);
                    self.stuck_in_a_row.store(0, Relaxed);
                    // A caller may have stopped waiting.
                    batch
                        .replies
                        .into_iter()
                        .zip(answers)
                        .for_each(|(to, answer)| drop(to.send(answer)));
                    return Ok(());
                }
                Ok(Err(error)) => (error, false),
                Err(_) => (no_answer(), true),
            };
        Err(Failed { batch, error, timed_out, failures_before })
    }

    fn recover(self: Arc<Self>, mut failed: Failed<R>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let mut allowed = self.call_timeout;
            let mut delay = backoff(Duration::from_secs(2));
            let mut failures_alone = 0;
            let mut listed = None;
            loop {
                self.await_store().await;
                let Failed { batch, error, timed_out, failures_before } = failed;
                let was_outage = self.outage.failures() != failures_before;
                if !was_outage && batch.requests.len() > 1 {
                    return self.split(batch);
                } else if !was_outage {
                    failures_alone += 1;
                    // One failure may have been its connection's.
                    if failures_alone > 1 {
                        self.list_as_stuck(&batch.requests[0], error, &mut listed);
                        allowed = (allowed * (1 + u32::from(timed_out))).min(MAX_CALL_TIMEOUT);
                    }
                    sleep(delay()).await;
                }
                let turns = if failures_alone > 1 { &self.isolated } else { &self.resending };
                let _turn = turns.acquire().await;
                match self.try_once(batch.into_queued().collect(), allowed).await {
                    Ok(()) => return,
                    Err(again) => failed = again,
                }
            }
        })
    }

    fn split(self: &Arc<Self>, batch: Batch<R>) {
        let mut queued = batch.into_queued();
        let size = queued.len().div_ceil(PARTS);
        while queued.len() > 0 {
            let part = queued.by_ref().take(size).collect();
            let sender = self.clone();
            self.in_background(async move {
                let _turn = sender.resending.acquire().await;
                sender.clone().send(part).await;
            });
        }
    }

    fn list_as_stuck(&self, request: &R, cause: StoreError, listed: &mut Option<StuckGuard>) {
        if let Some(listed) = listed {
            listed.set_cause(cause);
        } else if let Some(id) = request.saga() {
            tracing::warn!(saga.id = %id, %cause, "the store keeps failing for this saga alone");
            self.stuck_in_a_row.fetch_add(1, Relaxed);
            *listed = Some(self.stuck.insert(id, cause));
        }
    }

    /// Returns once the store has passed a probe, or has taken another batch after failing one.
    async fn await_store(&self) {
        let passed = self.probes_passed.load(Relaxed);
        let prober = self.probing.lock().await;
        let mut delay = backoff(Duration::from_millis(500));
        while self.probes_passed.load(Relaxed) == passed {
            let probe = async {
                R::send(&*self.store, &[R::probe()]).await?;
                R::after_probe(&*self.store, *prober).await
            };
            let answer = timeout(self.call_timeout / 2, probe).await;
            let error = answer.unwrap_or_else(|_| Err(no_answer())).err();
            self.outage.record(error);
            if timeout(delay(), self.outage.over()).await.is_ok() {
                self.probes_passed.fetch_add(1, Relaxed);
            }
        }
    }
}
