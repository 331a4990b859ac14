//! The in-memory store, for tests.

mod arena;
mod queues;
mod tables;

use std::{
    collections::BTreeMap,
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::{arena::ARENA, tables::Tables};
use super::{
    Append, Claim, Claimable, CommitOutcome, Condition, Count, CountScope, Erasure, Lease, Place,
    Query, QueueEnd, QueueScope, QueueSummary, QueuedBranchMessage, ReadFrom, Record, Row,
    ServiceRecord, Store, StoreError, StoredState, Write,
};
use crate::model::{
    Name,
    graph::Graph,
    ids::{GraphId, NodeId, SagaId},
    message::Message,
    time::Timestamp,
};

/// A store that keeps everything in memory, for tests. Clones share their contents.
///
/// Its clock is tokio's, so it follows `tokio::time::pause`.
#[derive(Clone)]
pub struct MemoryStore {
    tables: Arc<Mutex<Tables>>,
    origin: (Instant, Timestamp),
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self { tables: Arc::default(), origin: (Instant::now(), SystemTime::now().into()) }
    }

    /// Empties the outbox, and returns what steps have sent, oldest first.
    pub fn take_messages(&self) -> Vec<Message> {
        std::mem::take(&mut self.tables.lock().messages)
    }

    /// A store with the same contents and clock, which shares nothing from now on. It stands for
    /// a backup, or for a replica that has fallen behind.
    #[cfg(feature = "testing")]
    pub fn copy(&self) -> Self {
        Self { tables: Arc::new(Mutex::new(self.tables.lock().clone())), origin: self.origin }
    }

    fn clock(&self) -> Timestamp {
        self.origin.1 + self.origin.0.elapsed()
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn contract_revision(&self) -> u32 {
        2
    }

    async fn commit(&self, writes: &[Arc<Write>]) -> Result<Vec<CommitOutcome>, StoreError> {
        let commit = |write: &Arc<Write>| {
            let copy = |append: &Append| ARENA.with_borrow_mut(|arena| arena.copy(&append.record));
            let records = write.appends.iter().map(copy).collect();
            self.tables.lock().commit(write, records)
        };
        Ok(writes.iter().map(commit).collect())
    }

    fn commit_lanes(&self) -> usize {
        0
    }

    async fn journals(&self, from: &[(SagaId, ReadFrom)]) -> Result<Vec<Vec<Record>>, StoreError> {
        let tables = self.tables.lock();
        let tail = |(id, from): &(SagaId, ReadFrom)| {
            let saga = tables.sagas.get(id)?;
            let first = match from {
                ReadFrom::Position(seq) => *seq,
                ReadFrom::Checkpoint => saga.row.projection.checkpoint.unwrap_or(0),
            };
            saga.records.get(first as usize..)
        };
        Ok(from.iter().map(|from| tail(from).unwrap_or_default().to_vec()).collect())
    }

    async fn states(&self, of: &[(SagaId, u32)]) -> Result<Vec<StoredState>, StoreError> {
        let tables = self.tables.lock();
        let record = |(id, seq): &(SagaId, u32)| tables.sagas.get(id)?.records.get(*seq as usize);
        Ok(of.iter().map(|of| Ok(record(of).and_then(|record| record.state.clone()))).collect())
    }

    async fn list(&self, query: &Query) -> Result<Vec<Row>, StoreError> {
        let tables = self.tables.lock();
        let wanted = |row: &&Row| tables.matches(row, query);
        let mut rows: Vec<&Row> = match &query.conditions[..] {
            [Condition::Id(id), ..] => {
                tables.sagas.get(id).map(|saga| &saga.row).into_iter().filter(wanted).collect()
            }
            [Condition::BusinessKey(key), Condition::Name(name), ..] => {
                let id = tables.keys.get(&(name.into(), key.into()));
                id.map(|id| &tables.sagas[id].row).into_iter().filter(wanted).collect()
            }
            [Condition::Label(term), ..] => {
                let sagas = tables.labelled(term).filter_map(|id| tables.sagas.get(id));
                sagas.map(|saga| &saga.row).filter(wanted).collect()
            }
            _ => tables.rows().filter(wanted).collect(),
        };
        rows.sort_by_key(|row| (row.identity.created_at, &row.id));
        if !query.oldest_first {
            rows.reverse();
        }
        Ok(rows.into_iter().take(query.limit).cloned().collect())
    }

    async fn count(&self, which: CountScope) -> Result<Vec<Count>, StoreError> {
        let tables = self.tables.lock();
        let mut counts = BTreeMap::new();
        let is_owed_work = |Row { projection: it, .. }: &&Row| {
            it.status.is_finished()
                && it.due_at.is_some()
                && it.owner.is_none()
                && it.needs.is_none()
        };
        let owed_work = tables.rows().filter(is_owed_work);
        let busy_trees: HashSet<_> =
            owed_work.map(|row| row.identity.root.as_ref().unwrap_or(&row.id)).collect();
        for Row { id, identity, projection } in tables.rows() {
            let root = tables.sagas.get(identity.root.as_ref().unwrap_or(id));
            let live = !projection.status.is_finished()
                || projection.due_at.is_some()
                || projection.flagged
                || identity.root.as_ref().is_some_and(|root| busy_trees.contains(root))
                || root.is_some_and(|root| !root.row.projection.status.is_finished());
            if live || which == CountScope::All {
                *counts.entry((projection.graph, projection.status)).or_default() += 1;
            }
        }
        Ok(counts
            .into_iter()
            .map(|((graph, status), sagas)| Count { graph, status, sagas })
            .collect())
    }

    async fn claimable(
        &self,
        graphs: &[GraphId],
        which: Claimable,
        limit: usize,
    ) -> Result<Vec<Claim>, StoreError> {
        let tables = self.tables.lock();
        let now = self.clock();
        let claim = |id: &SagaId| {
            let saga = &tables.sagas[id].row.projection;
            let lease = saga.owner.and_then(|owner| tables.leases.get(&owner));
            let free = graphs.contains(&saga.graph)
                && match which {
                    Claimable::OwnedBy(node) => saga.owner == Some(node),
                    _ => lease.is_none_or(|lease| lease.until <= now),
                };
            Some(Claim { id: id.clone(), owner: saga.owner, due_at: saga.due_at.filter(|_| free)? })
        };
        Ok(match &which {
            Claimable::Declined { from, after } => {
                let is_early = |(at, id): &&(_, _)| (at, Some(id)) <= (from, after.as_ref());
                let declined = tables.declined.iter().skip_while(is_early);
                declined.filter_map(|(_, id)| claim(id)).take(limit).collect()
            }
            Claimable::DueBy(by) => {
                let due = tables.due.iter().take_while(|(at, _)| at <= by);
                due.filter_map(|(_, id)| claim(id)).take(limit).collect()
            }
            Claimable::LatestDueBy(by) => {
                let due = tables.due.iter().rev().skip_while(|(at, _)| at > by);
                due.filter_map(|(_, id)| claim(id)).take(limit).collect()
            }
            Claimable::Orphaned | Claimable::OwnedBy(_) => {
                let mut claims: Vec<_> = tables.owned.iter().filter_map(claim).collect();
                // The set's own order differs from run to run.
                claims.sort_by(|a, b| (a.due_at, &a.id).cmp(&(b.due_at, &b.id)));
                claims.truncate(limit);
                claims
            }
        })
    }

    async fn branch_messages(
        &self,
        after: i64,
        limit: usize,
    ) -> Result<Vec<QueuedBranchMessage>, StoreError> {
        Ok(self
            .tables
            .lock()
            .branch_messages
            .range(after + 1..)
            .take(limit)
            .map(|(_, one)| one.clone())
            .collect())
    }

    async fn places(
        &self,
        queues: &[Name],
        from: QueueEnd,
        limit: usize,
    ) -> Result<Vec<Vec<Place>>, StoreError> {
        let tables = self.tables.lock();
        Ok(queues.iter().map(|queue| tables.queues.places(queue, from, limit)).collect())
    }

    async fn queues(
        &self,
        which: QueueScope,
        after: &str,
        limit: usize,
    ) -> Result<Vec<QueueSummary>, StoreError> {
        Ok(self.tables.lock().queues.summaries(which, after).take(limit).collect())
    }

    async fn services(&self) -> Result<Vec<ServiceRecord>, StoreError> {
        Ok(self.tables.lock().services.values().cloned().collect())
    }

    async fn put_service(
        &self,
        record: &ServiceRecord,
        replaces: Option<i64>,
    ) -> Result<bool, StoreError> {
        let services = &mut self.tables.lock().services;
        let is_current = services.get(&record.name).map(|stored| stored.version) == replaces;
        if is_current {
            services.insert(record.name.clone(), record.clone());
        }
        Ok(is_current)
    }

    async fn now(&self) -> Result<Timestamp, StoreError> {
        Ok(self.clock())
    }

    async fn renew_lease(&self, node: NodeId, duration: Duration) -> Result<(), StoreError> {
        let since = self.clock();
        let until = self.clock() + duration;
        self.tables.lock().leases.entry(node).or_insert(Lease { node, since, until }).until = until;
        Ok(())
    }

    async fn end_lease(&self, node: NodeId) -> Result<(), StoreError> {
        let now = self.clock();
        let Tables { leases, reports, .. } = &mut *self.tables.lock();
        leases.retain(|_, lease| lease.node != node && lease.until > now);
        reports.retain(|node, _| leases.contains_key(node));
        Ok(())
    }

    async fn leases(&self) -> Result<Vec<Lease>, StoreError> {
        let now = self.clock();
        Ok(self.tables.lock().leases.values().copied().filter(|lease| lease.until > now).collect())
    }

    async fn put_report(&self, node: NodeId, report: Bytes) -> Result<(), StoreError> {
        self.tables.lock().reports.insert(node, report);
        Ok(())
    }

    async fn reports(&self) -> Result<Vec<Bytes>, StoreError> {
        let live = self.leases().await?;
        let reports = &self.tables.lock().reports;
        Ok(live.iter().filter_map(|lease| reports.get(&lease.node).cloned()).collect())
    }

    async fn put_graph(&self, graph: &Graph) -> Result<(), StoreError> {
        self.tables.lock().graphs.insert(graph.id(), graph.clone());
        Ok(())
    }

    async fn graphs(&self) -> Result<Vec<Graph>, StoreError> {
        Ok(self.tables.lock().graphs.values().cloned().collect())
    }

    async fn purge(
        &self,
        names: &[Name],
        before: Timestamp,
        limit: usize,
    ) -> Result<u64, StoreError> {
        let mut tables = self.tables.lock();
        let root_of = |row: &Row| row.identity.root.clone().unwrap_or_else(|| row.id.clone());
        let busy: HashSet<_> =
            tables.rows().filter(|row| !row.projection.settled).map(root_of).collect();
        let is_old_root = |row: &&Row| {
            row.identity.root.is_none()
                && names.contains(&row.identity.name)
                && row.projection.updated_at < before
        };
        let old = tables.rows().filter(is_old_root).map(root_of);
        let roots: HashSet<_> = old.filter(|root| !busy.contains(root)).take(limit).collect();
        let Tables { sagas, keys, labels, purged_before, .. } = &mut *tables;
        *purged_before = (*purged_before).max((!roots.is_empty()).then_some(before));
        sagas.retain(|_, saga| !roots.contains(&root_of(&saga.row)));
        keys.retain(|_, id| sagas.contains_key(id));
        labels.retain(|_, ids| {
            ids.retain(|id| sagas.contains_key(id));
            !ids.is_empty()
        });
        Ok(roots.len() as u64)
    }

    async fn erase(&self, erasure: &Erasure) -> Result<u64, StoreError> {
        if !erasure.dry_run {
            self.tables.lock().erase(erasure);
        }
        Ok(0)
    }

    async fn purged_before(&self) -> Result<Timestamp, StoreError> {
        Ok(self.tables.lock().purged_before.unwrap_or(Timestamp::EPOCH))
    }
}
