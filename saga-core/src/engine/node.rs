//! What all the tasks of one engine share.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::{
    sync::{Mutex, Notify, Semaphore},
    time::timeout,
};
use tokio_util::task::TaskTracker;

use super::{
    batcher::Batcher, beacon::Beacons, catalog::Catalog, clock::Clock, dispatcher::Alarm,
    error::Error, health::Outage, journal::Journal, latch::Latch, lease::Lease, metrics,
    presence::Present, reading::Recent, settings::Settings,
};
use crate::{
    model::{Seq, ids::SagaId},
    store::{Record, Store, StoreError, Verdict, Write},
};

pub(super) struct Node {
    pub store: Arc<dyn Store>,
    pub settings: Settings,
    pub catalog: Catalog,
    pub clock: Clock,
    pub lease: Lease,
    pub heartbeat_outage: Outage,
    pub writer: Batcher<Arc<Write>, Verdict>,
    pub journals: Batcher<(SagaId, Seq), Vec<Record>>,
    pub states: Batcher<(SagaId, Seq), Option<Bytes>>,
    pub recent: Recent,
    pub present: Arc<Present>,
    pub beacons: Arc<Beacons>,
    /// One for each saga that may run a step.
    pub slots: Arc<Semaphore>,
    /// One for each saga that is kept only until its listener has caught up.
    pub lagging: Arc<Semaphore>,
    /// Held while a saga that may have killed its nodes runs.
    pub quarantine: Arc<Mutex<()>>,
    pub alarm: Alarm,
    pub signalled: Notify,
    pub tasks: TaskTracker,
    pub draining: Latch,
    pub halted: Latch,
}

impl Node {
    /// Also returns the loops of its batchers, for the caller to spawn.
    pub fn new(
        store: Arc<dyn Store>,
        settings: Settings,
        catalog: Catalog,
    ) -> (Arc<Self>, Vec<BoxFuture<'static, ()>>) {
        let mut lanes = Vec::new();
        let slots = || Arc::new(Semaphore::new(settings.concurrency as usize));
        let node = Self {
            writer: Batcher::new(&store, timed_commit, store.commit_lanes(), &mut lanes),
            journals: Batcher::new(&store, |store, from| store.journals(from), 1, &mut lanes),
            states: Batcher::new(&store, |store, of| store.states(of), 1, &mut lanes),
            slots: slots(),
            lagging: slots(),
            store,
            settings,
            catalog,
            clock: Clock::new(),
            lease: Lease::default(),
            heartbeat_outage: Outage::default(),
            recent: Recent::default(),
            present: Arc::default(),
            beacons: Arc::default(),
            quarantine: Arc::default(),
            alarm: Alarm::default(),
            signalled: Notify::new(),
            tasks: TaskTracker::new(),
            draining: Latch::default(),
            halted: Latch::default(),
        };
        (Arc::new(node), lanes)
    }

    /// Spawns work that a shutdown waits for.
    pub fn spawn(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.clone().until_halted(work));
    }

    /// Spawns a loop that lasts as long as the engine.
    pub fn spawn_background(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.clone().until_halted(work));
    }

    /// The box keeps a large future from being copied into each wrapper around it.
    fn until_halted(self: Arc<Self>, work: impl Future<Output = ()>) -> impl Future<Output = ()> {
        let work = Box::pin(work);
        async move { _ = self.halted.unless_thrown(work).await }
    }

    pub fn halt(&self) {
        self.halted.throw();
        self.draining.throw();
    }

    /// Makes one store call for a caller who is waiting.
    pub async fn patiently<T>(
        &self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Error> {
        self.bounded(async { call.await.map_err(Error::Unavailable) }).await
    }

    /// Bounds work that writes nothing, for a caller who is waiting.
    pub async fn bounded<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        timeout(self.settings.patience, work).await.unwrap_or_else(|_| {
            let known = self.writer.outage.error().or_else(|| self.journals.outage.error());
            Err(Error::Unavailable(known.unwrap_or_else(|| StoreError::new("it did not answer"))))
        })
    }

    /// Commits the journal's newest entries, and tells everyone on this node whom they concern.
    pub async fn commit(&self, journal: &Arc<Journal>, write: Write) -> Result<Verdict, Error> {
        let write = Arc::new(write);
        let verdict = self.writer.ask(write.clone()).await?;
        if verdict == Verdict::Committed {
            metrics::count_entry(self, journal);
            self.beacons.publish(journal);
            self.recent.remember(journal);
            let others =
                write.appends.iter().filter(|append| append.saga_id != journal.instance.id);
            for branch in others.filter_map(|append| append.projection.as_ref()) {
                metrics::count_branch(self, branch.graph);
                if branch.owner.is_none() {
                    self.alarm.set(journal.instance.updated_at);
                }
            }
            if !write.signals.is_empty() {
                self.signalled.notify_one();
            }
        }
        Ok(verdict)
    }

    /// Has the dispatcher come back for a saga that nobody has.
    pub fn schedule(&self, journal: &Journal) {
        let saga = &journal.instance;
        if let Some(due) = saga.due().filter(|_| saga.owner.is_none()) {
            self.alarm.set(due);
        }
    }
}

fn timed_commit<'a>(
    store: &'a dyn Store,
    writes: &'a [Arc<Write>],
) -> BoxFuture<'a, Result<Vec<Verdict>, StoreError>> {
    Box::pin(async move {
        let began = Instant::now();
        let verdicts = store.commit(writes).await?;
        metrics::record_commit(began.elapsed(), writes.len());
        Ok(verdicts)
    })
}
