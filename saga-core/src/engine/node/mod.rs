//! What all the tasks of one engine share. Each part is a type of its own, and [`Node`] has the few
//! operations that need several of them.

mod clock;
mod latch;
mod lease;
mod tasks;
pub(super) mod waiters;
mod wakeups;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::timeout;

use self::{clock::Clock, lease::NodeLease, tasks::Tasks, waiters::Waiters, wakeups::Wakeups};
use super::{
    admission::{Admission, Reservation, RunPermit},
    catalog::Catalog,
    error::Error,
    journal::{Journal, Journals},
    outage::{Outage, Outages, no_answer},
    settings::Settings,
    telemetry::metrics::SagaMeters,
};
use crate::{
    machine::instance::Instance,
    model::{entry::Custody, ids::NodeId},
    store::{CommitOutcome, Store, StoreError, Write},
};

pub(crate) struct Node {
    pub store: Arc<dyn Store>,
    pub settings: Settings,
    pub catalog: Catalog,
    pub clock: Clock,
    pub journals: Journals,
    pub(super) outages: Outages,
    pub(super) lease: NodeLease,
    pub(super) admission: Admission,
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
            admission: Admission::new(&settings),
            store,
            settings,
            catalog,
            journals,
            clock: Clock::new(),
            outages,
            lease: NodeLease::default(),
            waiters: Arc::default(),
            wakeups: Wakeups::default(),
            tasks: Tasks::default(),
        };
        (Arc::new(node), lanes)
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
        if let (None, Some(due)) = (saga.owner, saga.due()) {
            self.wakeups.dispatch_at(due);
        }
    }

    /// A permit to run a saga that is due and has no owner, if this node has room for it right now.
    pub(super) fn try_admit(&self, saga: &Instance, memory: Reservation) -> Option<RunPermit> {
        let is_due = saga.due().is_some_and(|due| due <= saga.updated_at);
        let runs_here = self.catalog.definition(saga.graph_id).is_some_and(|known| known.runs);
        if !is_due || !runs_here || saga.owner.is_some() || self.tasks.draining.is_set() {
            return None;
        }
        let slot = self.admission.try_slot()?;
        Some(RunPermit::new(self.admission.active.insert(&saga.id)?, slot, memory))
    }

    /// Decides whether this node, `me`, keeps the saga after an entry. It does while there is an
    /// attempt to run, or a notice past the `delivered` ones.
    pub(super) fn custody(
        &self,
        me: NodeId,
        permit: &RunPermit,
        saga: &Instance,
        delivered: u32,
    ) -> Custody {
        let starts = permit.slot.is_some() && saga.can_attempt() && !self.tasks.draining.is_set();
        let has_listener =
            self.catalog.definition(saga.graph_id).is_some_and(|known| known.listener.is_some());
        let delivered = delivered.max(saga.notices.delivered());
        let notifies = has_listener && delivered < saga.notices.issued() && saga.may_notify();
        Custody {
            owner: (starts || notifies || saga.running).then_some(me),
            starts,
            delivered: has_listener.then_some(delivered),
        }
    }
}
