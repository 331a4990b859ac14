//! The simulated database, and each node's link to it.

use std::{collections::BTreeMap, future::pending, sync::Arc, time::Duration};

use rand::{RngExt, rngs::StdRng};
use saga_core::{
    Graph, GraphId, MemoryStore, NodeId, SagaId, Timestamp,
    store::{
        Bytes, Claim, Claimable, CommitOutcome, Count, CountScope, Erasure, Lease, Name, Place,
        Query, QueueEnd, QueueScope, QueueSummary, QueuedBranchMessage, ReadFrom, Record, Row,
        ServiceRecord, Store, StoreError, StoredState, Write, async_trait,
    },
};
use tokio::time::sleep;

use super::watched::Watched;
use crate::ledger::Loss;

pub struct Database(pub Watched<State>);

/// The counts say how many faults of each kind are in force.
pub struct State {
    pub primary: MemoryStore,
    pub down: u32,
    pub read_only: u32,
    pub losing_replies: u32,
    /// The orders whose rows cannot be used.
    pub bad_rows: BTreeMap<u64, BadRows>,
    /// While a replica lags, what each order has committed that it lacks.
    pub unreplicated: Option<BTreeMap<u64, Loss>>,
    order_of: BTreeMap<SagaId, u64>,
    random: StdRng,
}

#[derive(Clone, Copy)]
pub struct BadRows {
    pub reads_too: bool,
    /// Calls that touch them wait as for a lock, where they would otherwise fail.
    pub block: bool,
}

impl Database {
    pub fn new(random: StdRng) -> Self {
        Self(Watched::new(State {
            primary: MemoryStore::new(),
            down: 0,
            read_only: 0,
            losing_replies: 0,
            bad_rows: BTreeMap::new(),
            unreplicated: None,
            order_of: BTreeMap::new(),
            random,
        }))
    }

    pub fn primary(&self) -> MemoryStore {
        self.0.lock().primary.clone()
    }
}

/// What is wrong between one node and everything else.
#[derive(Clone, Copy, Default)]
pub struct Network {
    /// Calls wait, both ways, until it thaws.
    pub frozen: u32,
    /// Calls never return.
    pub silent: u32,
}

pub async fn until_thawed(network: &Watched<Network>) {
    network.until(|network| network.frozen == 0).await;
}

pub struct Link {
    pub database: Arc<Database>,
    pub network: Arc<Watched<Network>>,
}

impl Link {
    /// One way of a round trip.
    async fn travel(&self) {
        let millis = self.database.0.lock().random.random_range(1..=8);
        sleep(Duration::from_millis(millis)).await;
        until_thawed(&self.network).await;
        if self.network.lock().silent > 0 {
            pending::<()>().await;
        }
    }

    async fn call<T>(
        &self,
        writes: bool,
        sagas: Vec<&SagaId>,
        work: impl AsyncFnOnce(MemoryStore) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.travel().await;
        let (primary, bad_rows, loses_reply) = {
            let state = &mut *self.database.0.lock();
            if state.down > 0 {
                return Err(StoreError::new("the database is down"));
            } else if state.read_only > 0 && writes {
                return Err(StoreError::new("the database is read-only"));
            }
            let mut bad = sagas.iter().filter_map(|id| state.bad_rows.get(state.order_of.get(id)?));
            let bad_rows = bad.find(|bad| writes || bad.reads_too).copied();
            (
                state.primary.clone(),
                bad_rows,
                state.losing_replies > 0 && state.random.random_bool(0.3),
            )
        };
        match bad_rows {
            Some(BadRows { block: true, .. }) => {
                self.database.0.until(|state| state.bad_rows.is_empty()).await;
                return Err(StoreError::new("it waited for a lock"));
            }
            Some(_) => return Err(StoreError::new("a row is bad")),
            None => {}
        }
        let answer = work(primary).await;
        self.travel().await;
        if loses_reply { Err(StoreError::new("the reply was lost")) } else { answer }
    }

    async fn read<T>(
        &self,
        work: impl AsyncFnOnce(MemoryStore) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.call(false, Vec::new(), work).await
    }

    async fn write<T>(
        &self,
        work: impl AsyncFnOnce(MemoryStore) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.call(true, Vec::new(), work).await
    }

    fn note_commit(&self, write: &Write) {
        let state = &mut *self.database.0.lock();
        for append in &write.appends {
            let mut loss = Loss::Entries;
            if let Some(new) = &append.identity {
                // Only an order's key is a number.
                let order = match &new.root {
                    Some(root) => state.order_of.get(root).copied(),
                    None => {
                        loss = Loss::Start;
                        new.business_key.parse().ok()
                    }
                };
                state.order_of.extend(order.map(|order| (append.saga_id.clone(), order)));
            }
            if let Some(unreplicated) = &mut state.unreplicated
                && let Some(order) = state.order_of.get(&append.saga_id)
            {
                let known = unreplicated.entry(*order).or_default();
                *known = loss.max(*known);
            }
        }
    }
}

#[async_trait]
impl Store for Link {
    fn contract_revision(&self) -> u32 {
        2
    }

    async fn commit(&self, writes: &[Arc<Write>]) -> Result<Vec<CommitOutcome>, StoreError> {
        let appends = writes.iter().flat_map(|write| &write.appends);
        let sagas = appends.map(|append| &append.saga_id).collect();
        let commit = async |store: MemoryStore| {
            let outcomes = store.commit(writes).await?;
            for (write, outcome) in writes.iter().zip(&outcomes) {
                if *outcome == CommitOutcome::Committed {
                    self.note_commit(write);
                }
            }
            Ok(outcomes)
        };
        self.call(true, sagas, commit).await
    }

    fn commit_lanes(&self) -> usize {
        2
    }

    async fn journals(&self, from: &[(SagaId, ReadFrom)]) -> Result<Vec<Vec<Record>>, StoreError> {
        let sagas = from.iter().map(|(id, _)| id).collect();
        self.call(false, sagas, async |store| store.journals(from).await).await
    }

    async fn states(&self, of: &[(SagaId, u32)]) -> Result<Vec<StoredState>, StoreError> {
        let sagas = of.iter().map(|(id, _)| id).collect();
        self.call(false, sagas, async |store| store.states(of).await).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<Row>, StoreError> {
        self.read(async |store| store.list(query).await).await
    }

    async fn count(&self, which: CountScope) -> Result<Vec<Count>, StoreError> {
        self.read(async |store| store.count(which).await).await
    }

    async fn claimable(
        &self,
        graphs: &[GraphId],
        which: Claimable,
        limit: usize,
    ) -> Result<Vec<Claim>, StoreError> {
        self.read(async |store| store.claimable(graphs, which, limit).await).await
    }

    async fn branch_messages(
        &self,
        after: i64,
        limit: usize,
    ) -> Result<Vec<QueuedBranchMessage>, StoreError> {
        self.read(async |store| store.branch_messages(after, limit).await).await
    }

    async fn places(
        &self,
        queues: &[Name],
        from: QueueEnd,
        limit: usize,
    ) -> Result<Vec<Vec<Place>>, StoreError> {
        self.read(async |store| store.places(queues, from, limit).await).await
    }

    async fn queues(
        &self,
        which: QueueScope,
        after: &str,
        limit: usize,
    ) -> Result<Vec<QueueSummary>, StoreError> {
        self.read(async |store| store.queues(which, after, limit).await).await
    }

    async fn services(&self) -> Result<Vec<ServiceRecord>, StoreError> {
        self.read(async |store| store.services().await).await
    }

    async fn put_service(
        &self,
        record: &ServiceRecord,
        replaces: Option<i64>,
    ) -> Result<bool, StoreError> {
        self.write(async |store| store.put_service(record, replaces).await).await
    }

    async fn now(&self) -> Result<Timestamp, StoreError> {
        self.read(async |store| store.now().await).await
    }

    async fn renew_lease(&self, node: NodeId, duration: Duration) -> Result<(), StoreError> {
        self.write(async |store| store.renew_lease(node, duration).await).await
    }

    async fn end_lease(&self, node: NodeId) -> Result<(), StoreError> {
        self.write(async |store| store.end_lease(node).await).await
    }

    async fn leases(&self) -> Result<Vec<Lease>, StoreError> {
        self.read(async |store| store.leases().await).await
    }

    async fn put_report(&self, node: NodeId, report: Bytes) -> Result<(), StoreError> {
        self.write(async |store| store.put_report(node, report).await).await
    }

    async fn reports(&self) -> Result<Vec<Bytes>, StoreError> {
        self.read(async |store| store.reports().await).await
    }

    async fn put_graph(&self, graph: &Graph) -> Result<(), StoreError> {
        self.write(async |store| store.put_graph(graph).await).await
    }

    async fn graphs(&self) -> Result<Vec<Graph>, StoreError> {
        self.read(async |store| store.graphs().await).await
    }

    async fn purge(
        &self,
        names: &[Name],
        before: Timestamp,
        limit: usize,
    ) -> Result<u64, StoreError> {
        self.write(async |store| store.purge(names, before, limit).await).await
    }

    async fn erase(&self, erasure: &Erasure) -> Result<u64, StoreError> {
        self.write(async |store| store.erase(erasure).await).await
    }

    async fn purged_before(&self) -> Result<Timestamp, StoreError> {
        self.read(async |store| store.purged_before().await).await
    }
}
