//! A store that fails on request.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use saga_core::{
    Graph, GraphId, NodeId, SagaId, Timestamp,
    store::{
        Bytes, Claim, Claimable, CommitOutcome, Count, CountScope, Erasure, Lease, Name, Place,
        Query, QueueEnd, QueueScope, QueueSummary, QueuedBranchMessage, ReadFrom, Record, Row,
        ServiceRecord, Store, StoreError, StoredState, Write, async_trait,
    },
};

/// What goes wrong with one commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// It fails, and nothing is stored.
    Refuse,
    /// It is stored, and then reported as failed.
    LoseReply,
    /// It is stored after this long.
    Delay(Duration),
    /// It is not stored, and the store is down from then on.
    DownBefore,
    /// It is stored, and the store is down from then on.
    DownAfter,
}

type Tap = Box<dyn FnMut(&[Arc<Write>]) -> Option<Fault> + Send>;

#[derive(Default)]
struct Faults {
    tap: Option<Tap>,
    down: bool,
    records_read: usize,
}

/// Passes every call on to a real store, unless told otherwise. Clones share their faults.
#[derive(Clone)]
pub struct TappedStore {
    store: Arc<dyn Store>,
    faults: Arc<Mutex<Faults>>,
}

impl TappedStore {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, faults: Arc::default() }
    }

    /// Shows `tap` each batch before it is committed.
    pub fn on_commit(&self, tap: impl FnMut(&[Arc<Write>]) -> Option<Fault> + Send + 'static) {
        self.faults.lock().tap = Some(Box::new(tap));
    }

    /// While the store is down, every call fails.
    pub fn set_down(&self, down: bool) {
        self.faults.lock().down = down;
    }

    /// Whether the store is down.
    pub fn is_down(&self) -> bool {
        self.faults.lock().down
    }

    /// How many records of journals it has returned since this was last called.
    pub fn take_records_read(&self) -> usize {
        std::mem::take(&mut self.faults.lock().records_read)
    }

    fn reach(&self) -> Result<&dyn Store, StoreError> {
        if self.is_down() { Err(StoreError::new("the store is down")) } else { Ok(&*self.store) }
    }
}

#[async_trait]
impl Store for TappedStore {
    fn contract_revision(&self) -> u32 {
        self.store.contract_revision()
    }

    async fn commit(&self, writes: &[Arc<Write>]) -> Result<Vec<CommitOutcome>, StoreError> {
        let store = self.reach()?;
        let fault = self.faults.lock().tap.as_mut().and_then(|tap| tap(writes));
        match fault {
            None => return store.commit(writes).await,
            Some(Fault::Delay(delay)) => {
                tokio::time::sleep(delay).await;
                return store.commit(writes).await;
            }
            Some(Fault::LoseReply | Fault::DownAfter) => drop(store.commit(writes).await?),
            Some(Fault::Refuse | Fault::DownBefore) => {}
        }
        if matches!(fault, Some(Fault::DownBefore | Fault::DownAfter)) {
            self.set_down(true);
        }
        Err(StoreError::new("the connection was lost"))
    }

    fn commit_lanes(&self) -> usize {
        // A delay makes even the in-memory store wait.
        self.store.commit_lanes().max(1)
    }

    async fn journals(&self, from: &[(SagaId, ReadFrom)]) -> Result<Vec<Vec<Record>>, StoreError> {
        let journals = self.reach()?.journals(from).await?;
        self.faults.lock().records_read += journals.iter().map(Vec::len).sum::<usize>();
        Ok(journals)
    }

    async fn states(&self, of: &[(SagaId, u32)]) -> Result<Vec<StoredState>, StoreError> {
        self.reach()?.states(of).await
    }

    async fn list(&self, query: &Query) -> Result<Vec<Row>, StoreError> {
        self.reach()?.list(query).await
    }

    async fn count(&self, which: CountScope) -> Result<Vec<Count>, StoreError> {
        self.reach()?.count(which).await
    }

    async fn claimable(
        &self,
        graphs: &[GraphId],
        which: Claimable,
        limit: usize,
    ) -> Result<Vec<Claim>, StoreError> {
        self.reach()?.claimable(graphs, which, limit).await
    }

    async fn branch_messages(
        &self,
        after: i64,
        limit: usize,
    ) -> Result<Vec<QueuedBranchMessage>, StoreError> {
        self.reach()?.branch_messages(after, limit).await
    }

    async fn places(
        &self,
        queues: &[Name],
        from: QueueEnd,
        limit: usize,
    ) -> Result<Vec<Vec<Place>>, StoreError> {
        self.reach()?.places(queues, from, limit).await
    }

    async fn queues(
        &self,
        which: QueueScope,
        after: &str,
        limit: usize,
    ) -> Result<Vec<QueueSummary>, StoreError> {
        self.reach()?.queues(which, after, limit).await
    }

    async fn services(&self) -> Result<Vec<ServiceRecord>, StoreError> {
        self.reach()?.services().await
    }

    async fn put_service(
        &self,
        record: &ServiceRecord,
        replaces: Option<i64>,
    ) -> Result<bool, StoreError> {
        self.reach()?.put_service(record, replaces).await
    }

    async fn now(&self) -> Result<Timestamp, StoreError> {
        self.reach()?.now().await
    }

    async fn renew_lease(&self, node: NodeId, duration: Duration) -> Result<(), StoreError> {
        self.reach()?.renew_lease(node, duration).await
    }

    async fn end_lease(&self, node: NodeId) -> Result<(), StoreError> {
        self.reach()?.end_lease(node).await
    }

    async fn leases(&self) -> Result<Vec<Lease>, StoreError> {
        self.reach()?.leases().await
    }

    async fn put_report(&self, node: NodeId, report: Bytes) -> Result<(), StoreError> {
        self.reach()?.put_report(node, report).await
    }

    async fn reports(&self) -> Result<Vec<Bytes>, StoreError> {
        self.reach()?.reports().await
    }

    async fn erase(&self, erasure: &Erasure) -> Result<u64, StoreError> {
        self.reach()?.erase(erasure).await
    }

    fn key_names(&self) -> Vec<String> {
        self.store.key_names()
    }

    async fn purged_before(&self) -> Result<Timestamp, StoreError> {
        self.reach()?.purged_before().await
    }

    async fn put_graph(&self, graph: &Graph) -> Result<(), StoreError> {
        self.reach()?.put_graph(graph).await
    }

    async fn graphs(&self) -> Result<Vec<Graph>, StoreError> {
        self.reach()?.graphs().await
    }

    async fn purge(
        &self,
        names: &[Name],
        before: Timestamp,
        limit: usize,
    ) -> Result<u64, StoreError> {
        self.reach()?.purge(names, before, limit).await
    }
}
