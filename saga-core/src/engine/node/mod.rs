//! What all the tasks of one engine share. Each part is a type of its own, and [`Node`] has the few
//! operations that need several of them.

mod clock;
mod custody;
mod latch;
mod lease;
pub(super) mod listeners;
mod queues;
mod services;
mod tasks;
pub(super) mod waiters;
mod wakeups;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout};

use self::{
    clock::Clock, lease::NodeLease, listeners::KnownListeners, tasks::Tasks, waiters::Waiters,
    wakeups::Wakeups,
};
use super::{
    admission::Admission,
    catalog::Catalog,
    error::Error,
    journal::{Journal, Journals},
    outage::{Outage, Outages, no_answer},
    settings::Settings,
    telemetry::metrics::SagaMeters,
};
use crate::{
    machine::instance::Instance,
    store::{CommitOutcome, Condition, Query, Row, Store, StoreError, Write, filter::Filter},
};

pub(crate) struct Node {
    pub store: Arc<dyn Store>,
    pub settings: Settings,
    pub catalog: Catalog,
    pub clock: Clock,
    pub journals: Journals,
    pub(super) outages: Outages,
    rate_outage: Arc<Outage>,
    pub(super) lease: NodeLease,
    pub(super) listeners: KnownListeners,
    pub(super) admission: Admission,
    /// When the callbacks for unknown correlation ids were counted, and how many there are by now.
    pub(super) kept_callbacks: tokio::sync::Mutex<Option<(Instant, usize)>>,
    pub(super) waiters: Arc<Waiters>,
    pub(super) wakeups: Wakeups,
    pub(super) tasks: Tasks,
}

impl Node {
    /// Also returns the loops of its batchers, for the caller to spawn.
    pub(super) fn new(
        store: Arc<dyn Store>,
        settings: Settings,
        catalog: Catalog,
    ) -> (Arc<Self>, Vec<BoxFuture<'static, ()>>) {
        let outages = Outages::default();
        let (journals, lanes) =
            Journals::new(&store, catalog.graphs.clone(), &outages, settings.call_timeout());
        let node = Self {
            admission: Admission::new(&settings, catalog.running_names()),
            store,
            settings,
            catalog,
            journals,
            clock: Clock::new(),
            rate_outage: outages.add(),
            outages,
            lease: NodeLease::default(),
            listeners: KnownListeners::default(),
            kept_callbacks: Default::default(),
            waiters: Arc::default(),
            wakeups: Wakeups::default(),
            tasks: Tasks::default(),
        };
        (Arc::new(node), lanes)
    }

    /// One page of the sagas that match.
    pub async fn list(&self, filter: &Filter) -> Result<Vec<Row>, Error> {
        self.call_store(self.store.list(&Query::from(filter))).await
    }

    /// Like [`list`](Self::list), for a condition that a filter may not have.
    pub async fn list_where(&self, condition: Condition) -> Result<Vec<Row>, Error> {
        let query = Query { conditions: vec![condition], ..Query::from(&Filter::default()) };
        self.call_store(self.store.list(&query)).await
    }

    /// Makes one store call. It fails with `Unavailable` on an error, or after `store_timeout`.
    pub async fn call_store<T>(
        &self,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Error> {
        self.with_store_timeout(async { call.await.map_err(Error::Unavailable) }).await
    }

    /// Fails with `Unavailable` after `store_timeout`. `work` must write nothing.
    pub async fn with_store_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let timed_out = |_| Err(Error::Unavailable(self.store_error().unwrap_or_else(no_answer)));
        timeout(self.settings.store_timeout, work).await.unwrap_or_else(timed_out)
    }

    /// Why this node cannot make progress, if the store is the reason.
    pub(super) fn store_error(&self) -> Option<StoreError> {
        let stalled = || self.journals.stuck.any_cause().filter(|_| self.journals.is_stalled());
        self.outages.error().or_else(|| self.lease.outage.error()).or_else(stalled)
    }

    /// Repeats a store call until it succeeds.
    pub(super) async fn retry<T, F>(&self, outage: &Outage, call: impl Fn() -> F) -> T
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        outage.retry(&*self.store, self.settings.call_timeout(), call).await
    }

    /// Commits the journal's newest entries, and tells everyone on this node whom they concern.
    pub(super) async fn commit(
        &self,
        journal: &Arc<Journal>,
        write: &Arc<Write>,
    ) -> Result<CommitOutcome, Error> {
        debug_assert!(write.business_key.is_some(), "a store would choose the wrong key");
        let outcome = self.journals.commit(write.clone()).await?;
        if outcome != CommitOutcome::Committed {
            return Ok(outcome);
        }
        self.count_entry(journal);
        self.waiters.publish(journal);
        self.journals.remember(journal);
        let branches = write.appends.iter().filter(|append| append.saga_id != journal.instance.id);
        for branch in branches.filter_map(|append| append.projection.as_ref()) {
            self.catalog.definition(branch.graph).inspect(|known| known.meters.count_branch());
            if branch.owner.is_none() {
                self.wakeups.dispatch_at(journal.instance.updated_at);
            }
        }
        if !write.places.is_empty() || !write.old_places.is_empty() {
            self.note_moves(write, journal.instance.updated_at);
        }
        if !write.branch_messages.is_empty() {
            self.wakeups.branch_messages.notify_one();
        }
        Ok(outcome)
    }

    fn count_entry(&self, journal: &Journal) {
        let saga = &journal.instance;
        let Some(entry) = journal.last_entry() else { return };
        match self.catalog.definition(saga.graph_id) {
            Some(known) => known.meters.count_entry(saga, entry, journal.entered_status),
            None => SagaMeters::new(&saga.graph).count_entry(saga, entry, journal.entered_status),
        }
    }

    /// Has the dispatcher come back when a saga with no owner is due.
    pub(super) fn schedule(&self, saga: &Instance) {
        if let (None, None, Some(due)) = (saga.owner, &saga.declined, saga.due()) {
            self.wakeups.dispatch_at(due);
        }
    }
}
