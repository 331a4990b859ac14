//! The in-memory store, for tests.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Append, Claim, Claimable, CommitOutcome, Condition, Count, CountScope, Identity, Lease, Query,
    QueuedBranchMessage, ReadFrom, Record, Row, Store, StoreError, Write,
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

#[derive(Clone, Default)]
struct Tables {
    sagas: HashMap<SagaId, Box<Stored>>,
    keys: HashMap<(Name, Name), SagaId>,
    /// The sagas with no owner, by due time.
    due: BTreeSet<(Timestamp, SagaId)>,
    owned: HashSet<SagaId>,
    branch_messages: BTreeMap<i64, QueuedBranchMessage>,
    last_message_id: i64,
    messages: Vec<Message>,
    leases: BTreeMap<NodeId, Lease>,
    reports: BTreeMap<NodeId, Bytes>,
    graphs: BTreeMap<GraphId, Graph>,
    purged_before: Option<Timestamp>,
}

/// Copies stored bytes into large chunks, so that the engine's small buffers can be freed and reused.
#[derive(Default)]
struct Arena {
    chunk: BytesMut,
    stored: usize,
}

thread_local! {
    /// It is outside the tables' lock, so that nobody waits while a new chunk is paged in.
    static ARENA: RefCell<Arena> = RefCell::default();
}

impl Arena {
    fn copy(&mut self, record: &Record) -> Record {
        let state = record.state.as_ref().map(|state| self.keep(state));
        Record {
            entry: self.keep(&record.entry),
            state,
            checkpoint: record.checkpoint.clone(),
            ..*record
        }
    }

    fn keep(&mut self, bytes: &[u8]) -> Bytes {
        if self.chunk.capacity() < bytes.len() {
            self.chunk = BytesMut::with_capacity(self.stored.min(1 << 20).max(bytes.len()));
        }
        self.stored += bytes.len();
        self.chunk.extend_from_slice(bytes);
        self.chunk.split().freeze()
    }
}

#[derive(Clone)]
struct Stored {
    row: Row,
    records: Vec<Record>,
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

/// A branch takes no business key.
fn key_of(saga: &Identity) -> Option<(Name, Name)> {
    saga.root.is_none().then(|| (saga.name.clone(), saga.business_key.clone()))
}

impl Tables {
    fn commit(&mut self, write: &Write, records: Vec<Record>) -> CommitOutcome {
        if let Some(outcome) = self.obstacle(write) {
            return outcome;
        } else if write.consumed.iter().any(|one| self.branch_messages.get(&one.id) != Some(one)) {
            return CommitOutcome::Conflict;
        }
        write.appends.iter().zip(records).for_each(|(append, record)| self.append(append, record));
        for (saga_id, body) in write.branch_messages.iter().cloned() {
            self.last_message_id += 1;
            let id = self.last_message_id;
            self.branch_messages.insert(id, QueuedBranchMessage { id, saga_id, body });
        }
        for message in &write.consumed {
            self.branch_messages.remove(&message.id);
        }
        self.messages.extend_from_slice(&write.messages);
        CommitOutcome::Committed
    }

    /// Why the write cannot be applied, if it cannot.
    fn obstacle(&self, write: &Write) -> Option<CommitOutcome> {
        write.appends.iter().enumerate().find_map(|(index, append)| {
            let stored = |seq: u32| self.sagas.get(&append.saga_id)?.records.get(seq as usize);
            if let Some(taken) = stored(append.record.seq) {
                let is_resent = taken.id == append.record.id;
                return Some(if is_resent {
                    CommitOutcome::Committed
                } else {
                    CommitOutcome::Conflict
                });
            }
            let fits = match (&append.identity, append.record.seq.checked_sub(1)) {
                (Some(new), _) => key_of(new).is_none_or(|key| !self.keys.contains_key(&key)),
                (None, Some(before)) => {
                    let earlier = &write.appends[..index];
                    let own = earlier
                        .iter()
                        .rfind(|other| other.saga_id == append.saga_id)
                        .map(|other| &other.record);
                    own.or_else(|| stored(before)).is_some_and(|record| {
                        (record.seq, Some(record.id)) == (before, append.predecessor)
                    })
                }
                (None, None) => false,
            };
            (!fits).then_some(CommitOutcome::Conflict)
        })
    }

    fn append(&mut self, append: &Append, record: Record) {
        let id = &append.saga_id;
        if let (Some(identity), Some(projection)) = (&append.identity, &append.projection) {
            self.keys.extend(key_of(identity).map(|key| (key, id.clone())));
            let row =
                Row { id: id.clone(), identity: identity.clone(), projection: projection.clone() };
            self.sagas.insert(id.clone(), Box::new(Stored { row, records: Vec::with_capacity(8) }));
        }
        let Some(saga) = self.sagas.get_mut(id) else { return };
        saga.records.push(record);
        let Some(new) = &append.projection else { return };
        let old = std::mem::replace(&mut saga.row.projection, new.clone());
        match (old.owner, old.due_at) {
            (Some(_), _) => self.owned.remove(id),
            (None, due) => due.is_some_and(|due| self.due.remove(&(due, id.clone()))),
        };
        match (new.owner, new.due_at) {
            (Some(_), _) => self.owned.insert(id.clone()),
            (None, due) => due.is_some_and(|due| self.due.insert((due, id.clone()))),
        };
    }

    fn rows(&self) -> impl Iterator<Item = &Row> {
        self.sagas.values().map(|saga| &saga.row)
    }

    fn meets(&self, row: &Row, condition: &Condition) -> bool {
        let Row { id, identity, projection } = row;
        match condition {
            Condition::Id(wanted) => id == wanted,
            Condition::Root(root) => identity.root.as_ref() == Some(root),
            Condition::BusinessKey(key) => {
                identity.root.is_none() && identity.business_key == **key
            }
            Condition::Name(name) => identity.name == **name,
            Condition::Version(wanted) => {
                self.graphs.get(&projection.graph).is_some_and(|graph| graph.version == *wanted)
            }
            Condition::Status(statuses) => statuses.contains(&projection.status),
            Condition::Step(step) => projection.step.as_deref() == Some(step),
            Condition::CreatedBefore(limit) => identity.created_at < *limit,
            Condition::CreatedFrom(limit) => identity.created_at >= *limit,
            Condition::Flagged => projection.flagged,
        }
    }

    fn matches(&self, row: &Row, query: &Query) -> bool {
        let is_past = |(at, last): &(Timestamp, SagaId)| {
            let order = (row.identity.created_at, &row.id).cmp(&(*at, last));
            if query.oldest_first { order.is_gt() } else { order.is_lt() }
        };
        query.conditions.iter().all(|condition| self.meets(row, condition))
            && query.after.as_ref().is_none_or(is_past)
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

    async fn states(&self, of: &[(SagaId, u32)]) -> Result<Vec<Option<Bytes>>, StoreError> {
        let tables = self.tables.lock();
        let record = |(id, seq): &(SagaId, u32)| tables.sagas.get(id)?.records.get(*seq as usize);
        Ok(of.iter().map(|of| record(of)?.state.clone()).collect())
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
        for Row { id, identity, projection } in tables.rows() {
            let root = tables.sagas.get(identity.root.as_ref().unwrap_or(id));
            let live = !projection.status.is_finished()
                || projection.due_at.is_some()
                || projection.flagged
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
        Ok(match which {
            Claimable::DueBy(by) => {
                let due = tables.due.iter().take_while(|(at, _)| *at <= by);
                due.filter_map(|(_, id)| claim(id)).take(limit).collect()
            }
            Claimable::LatestDueBy(by) => {
                let due = tables.due.iter().rev().skip_while(|(at, _)| *at > by);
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

    async fn purge(&self, before: Timestamp, limit: usize) -> Result<u64, StoreError> {
        let mut tables = self.tables.lock();
        let root_of = |row: &Row| row.identity.root.clone().unwrap_or_else(|| row.id.clone());
        let busy: HashSet<_> =
            tables.rows().filter(|row| !row.projection.settled).map(root_of).collect();
        let is_old_root =
            |row: &&Row| row.identity.root.is_none() && row.projection.updated_at < before;
        let old = tables.rows().filter(is_old_root).map(root_of);
        let roots: HashSet<_> = old.filter(|root| !busy.contains(root)).take(limit).collect();
        let Tables { sagas, keys, purged_before, .. } = &mut *tables;
        *purged_before = (*purged_before).max((!roots.is_empty()).then_some(before));
        sagas.retain(|_, saga| !roots.contains(&root_of(&saga.row)));
        keys.retain(|_, id| sagas.contains_key(id));
        Ok(roots.len() as u64)
    }

    async fn purged_before(&self) -> Result<Timestamp, StoreError> {
        Ok(self.tables.lock().purged_before.unwrap_or(Timestamp::EPOCH))
    }
}
