//! Small writes to check a store with, and short ways to read it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;

use crate::{
    model::{
        graph::Graph,
        ids::{GraphId, SagaId},
        status::Status,
        time::Timestamp,
    },
    store::{
        Append, CommitOutcome, Identity, Projection, QueuedBranchMessage, ReadFrom, Record, Row,
        Store, StoreError, Write, filter::Filter,
    },
};

pub const GRAPH: GraphId = GraphId((1 << 53) - 1);
pub const HOUR: Duration = Duration::from_secs(3600);

pub fn id(text: &str) -> SagaId {
    text.parse().unwrap()
}

/// A moment in 2023, so that it needs more than 32 bits.
pub fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(1_700_000_000_000 + millis)
}

pub fn graph(name: &str, version: u32) -> Graph {
    Graph::from_fields(name, version, "first", &[])
}

/// A saga that has no owner and is not due.
pub fn paused() -> Projection {
    Projection {
        graph: GRAPH,
        status: Status::Running,
        step: None,
        waiting: true,
        owner: None,
        needs: None,
        due_at: None,
        flagged: false,
        settled: false,
        checkpoint: None,
        updated_at: at(0),
    }
}

pub fn settled(updated_at: Timestamp) -> Projection {
    Projection { status: Status::Succeeded, waiting: false, settled: true, updated_at, ..paused() }
}

/// The record at `seq`, with an id, an entry and a state that no other has.
///
/// Unless it is put [`after`](Append::after) another, [`commit`] gives it the right predecessor.
pub fn next(saga: &str, seq: u32) -> Append {
    let record_id: i64 = rand::random();
    let entry = format!(r#"{{"z": 1.0,  "entry":{record_id}}}"#).into();
    let state = Some(format!(r#"{{"z":"é🦀\u0000", "state":{record_id}}}"#).into());
    let record = Record { seq, id: record_id, entry, state, checkpoint: None, undecrypted: None };
    Append { saga_id: id(saga), record, predecessor: None, identity: None, projection: None }
}

/// Creates a paused saga whose business key is its id.
pub fn start(saga: &str) -> Append {
    let identity =
        Identity { name: "order".into(), business_key: saga.into(), root: None, created_at: at(0) };
    Append { identity: Some(identity), projection: Some(paused()), ..next(saga, 0) }
}

impl Append {
    pub(super) fn identified(mut self, change: impl FnOnce(&mut Identity)) -> Self {
        change(self.identity.as_mut().unwrap());
        self
    }

    pub(super) fn keyed(self, key: &str) -> Self {
        self.identified(|identity| identity.business_key = key.into())
    }

    pub(super) fn under(self, root: &str) -> Self {
        self.identified(|identity| identity.root = Some(id(root)))
    }

    pub(super) fn projected(self, projection: Projection) -> Self {
        Self { projection: Some(projection), ..self }
    }

    pub(super) fn after(self, predecessor: &Self) -> Self {
        Self { predecessor: Some(predecessor.record.id), ..self }
    }

    /// The row that a start leaves.
    pub(super) fn row(&self) -> Row {
        let Self { saga_id, identity, projection, .. } = self.clone();
        Row { id: saga_id, identity: identity.unwrap(), projection: projection.unwrap() }
    }
}

/// Purges the sagas of the name that [`start`] gives.
pub async fn purge(store: &dyn Store, before: Timestamp, limit: usize) -> Result<u64, StoreError> {
    store.purge(&["order".into()], before, limit).await
}

pub fn write(appends: impl IntoIterator<Item = Append>) -> Write {
    Write { appends: appends.into_iter().collect(), ..Write::default() }
}

impl Write {
    pub(super) fn messaging(mut self, to: &str, body: &str) -> Self {
        self.branch_messages.push((id(to), Bytes::copy_from_slice(body.as_bytes())));
        self
    }

    pub(super) fn consuming(mut self, messages: &[QueuedBranchMessage]) -> Self {
        self.consumed.extend_from_slice(messages);
        self
    }
}

/// Names the record before each append: the write's own, the stored one, or else one that is not there.
async fn fill_in_predecessors(store: &dyn Store, writes: &mut [Write]) {
    let lacks_one = |append: &Append| append.predecessor.is_none() && append.record.seq > 0;
    let before = |append: &Append| (append.saga_id.clone(), append.record.seq - 1);
    let appends = writes.iter().flat_map(|write| &write.appends);
    let wanted: Vec<_> = appends.filter(|append| lacks_one(append)).map(before).collect();
    let found = tails(store, &wanted).await;
    let first_ids = found.iter().map(|tail| tail.first().map_or(0, |record| record.id));
    let stored: HashMap<_, _> = wanted.into_iter().zip(first_ids).collect();
    for write in writes {
        let mut own = HashMap::new();
        for append in &mut write.appends {
            if lacks_one(append) {
                let position = before(append);
                append.predecessor = own.get(&position).or(stored.get(&position)).copied();
            }
            own.insert((append.saga_id.clone(), append.record.seq), append.record.id);
        }
    }
}

/// Each saga's records from a position on.
pub async fn tails(store: &dyn Store, from: &[(SagaId, u32)]) -> Vec<Vec<Record>> {
    let from: Vec<_> =
        from.iter().map(|(id, seq)| (id.clone(), ReadFrom::Position(*seq))).collect();
    store.journals(&from).await.unwrap()
}

/// Commits a batch, and repeats a call that fails as the engine would, but only a few times.
pub async fn commit(
    store: &dyn Store,
    writes: impl IntoIterator<Item = Write>,
) -> Vec<CommitOutcome> {
    let mut writes: Vec<_> = writes.into_iter().collect();
    fill_in_predecessors(store, &mut writes).await;
    let batch: Vec<_> = writes.into_iter().map(Arc::new).collect();
    for _ in 0..20 {
        if let Ok(outcomes) = store.commit(&batch).await {
            return outcomes;
        }
        tokio::time::sleep(Duration::from_millis(rand::random_range(1..50))).await;
    }
    store.commit(&batch).await.unwrap()
}

pub async fn outcome(store: &dyn Store, write: Write) -> CommitOutcome {
    let [outcome] = commit(store, [write]).await.try_into().unwrap();
    outcome
}

#[track_caller]
pub fn assert_all_committed(outcomes: &[CommitOutcome]) {
    assert_eq!(outcomes.iter().find(|outcome| **outcome != CommitOutcome::Committed), None);
}

/// Commits each append as a write of its own, in one batch.
pub async fn put(store: &dyn Store, appends: impl IntoIterator<Item = Append>) {
    let writes: Vec<_> = appends.into_iter().map(|append| write([append])).collect();
    assert_all_committed(&commit(store, writes).await);
}

/// The index of the one committed write. The rest must have conflicted.
#[track_caller]
pub fn winner(outcomes: &[CommitOutcome]) -> usize {
    let conflicts = outcomes.iter().filter(|outcome| **outcome == CommitOutcome::Conflict).count();
    assert_eq!(conflicts, outcomes.len() - 1, "{outcomes:?}");
    outcomes.iter().position(|outcome| *outcome == CommitOutcome::Committed).unwrap()
}

/// A saga's records, with the states that the store left out filled in.
pub async fn journal(store: &dyn Store, saga: &str) -> Vec<Record> {
    let [mut records] = tails(store, &[(id(saga), 0)]).await.try_into().unwrap();
    let positions: Vec<_> = records.iter().map(|record| (id(saga), record.seq)).collect();
    let states = store.states(&positions).await.unwrap();
    assert_eq!(states.len(), records.len());
    for (record, state) in records.iter_mut().zip(states) {
        let state = state.unwrap();
        assert!(record.state.is_none() || record.state == state, "two states for {record:?}");
        record.state = state;
    }
    records
}

pub async fn list(store: &dyn Store, filter: &Filter) -> Vec<Row> {
    store.list(&filter.into()).await.unwrap()
}

pub async fn row(store: &dyn Store, saga: &str) -> Option<Row> {
    let mut rows = list(store, &Filter::default().id(id(saga))).await;
    assert!(rows.len() <= 1, "{rows:?}");
    rows.pop()
}

/// The ids of the sagas that match, sorted.
pub async fn found(store: &dyn Store, filter: Filter) -> Vec<String> {
    let rows = list(store, &filter.limit(usize::MAX)).await;
    sorted(rows.iter().map(|row| row.id.to_string()))
}

pub async fn queued(store: &dyn Store) -> Vec<QueuedBranchMessage> {
    store.branch_messages(0, usize::MAX).await.unwrap()
}

/// The bodies of the queued messages, sorted.
pub async fn bodies(store: &dyn Store) -> Vec<Bytes> {
    sorted(queued(store).await.into_iter().map(|message| message.body))
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

/// Waits until the store's clock has moved on by more than `duration`.
pub async fn outlast(store: &dyn Store, duration: Duration) {
    let end = store.now().await.unwrap() + duration;
    while store.now().await.unwrap() <= end {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
