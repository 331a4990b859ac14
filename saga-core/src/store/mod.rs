//! The interface between the engine and a database. Applications only pass a store to the builder.
//!
//! A store keeps bytes and knows no saga rules. Check a new one with `store_conformance!`, from the
//! `testing` feature.
//!
//! The types here may gain fields and variants without breaking a store's build. A store cannot
//! miss one that matters: it says which [revision](Store::contract_revision) of this contract it
//! keeps, and it answers a variant that it does not know with [`StoreError::unsupported`].

#[cfg(feature = "testing")]
pub mod conformance;
mod encryption;
pub(crate) mod filter;
pub(crate) mod memory;
mod query;
mod rows;
mod write;

use std::{sync::Arc, time::Duration};

pub use async_trait::async_trait;
pub use bytes::Bytes;

pub use self::{
    encryption::EncryptionError,
    query::{Claimable, Condition, CountScope, Query, QueueEnd, QueueScope, ReadFrom, Stranded},
    rows::{Claim, Count, Lease, QueueSummary, QueuedBranchMessage, Row, ServiceRecord},
    write::{Append, CommitOutcome, Erasure, Identity, Label, Need, Projection, Record, Write},
};
pub use crate::model::{Name, queue::Place};
use crate::model::{
    graph::Graph,
    ids::{GraphId, NodeId, SagaId},
    time::Timestamp,
};

/// The revision of the [`Store`] contract that this release needs. The changelog says what each adds.
pub const CONTRACT_REVISION: u32 = 2;

/// One record's state, if it has one, or why that cannot be decrypted.
pub type StoredState = Result<Option<Bytes>, EncryptionError>;

/// The store could not be reached, or did not answer. A write may or may not have been committed.
///
/// Its text holds no stored values and no password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(String);

impl StoreError {
    /// An error with this text.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// The answer to a variant of `what`, such as [`Condition`], that is newer than the store.
    pub fn unsupported(what: &str) -> Self {
        Self(format!("the store does not know this kind of {what}: upgrade it"))
    }
}

/// Durable storage for journals, their projections, branch messages, queues, leases and graphs.
///
/// A read must see every commit that the database has, so it may not come from a replica.
///
/// The engine batches its calls, and repeats any that fails. It drops a call that takes too long,
/// which must then leave no connection or lock behind.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The [`CONTRACT_REVISION`] that this store was written for, as a literal number.
    ///
    /// An engine refuses a store with a lower one, which would ignore part of what it is asked to keep.
    fn contract_revision(&self) -> u32;

    /// Commits each write whole or not at all, and returns their outcomes in order.
    ///
    /// One write's conflict or bad row never fails another. A write that meets its own
    /// [record's id](Record::id) was committed by an earlier call, and is not applied again.
    async fn commit(&self, writes: &[Arc<Write>]) -> Result<Vec<CommitOutcome>, StoreError>;

    /// How many calls of [`commit`](Self::commit) are worth running at once.
    ///
    /// 0 says that a commit never waits, so that gathering writes into batches gains nothing.
    fn commit_lanes(&self) -> usize {
        1
    }

    /// Each saga's records from the given place on, in order.
    ///
    /// It may leave out any [`state`](Record::state), and should leave out large ones. Reading
    /// from a position, it may leave out checkpoints too.
    async fn journals(&self, from: &[(SagaId, ReadFrom)]) -> Result<Vec<Vec<Record>>, StoreError>;

    /// The state of each of these records.
    async fn states(&self, of: &[(SagaId, u32)]) -> Result<Vec<StoredState>, StoreError>;

    /// One page of the sagas that match.
    async fn list(&self, query: &Query) -> Result<Vec<Row>, StoreError>;

    /// How many sagas there are of each graph, in each status.
    async fn count(&self, which: CountScope) -> Result<Vec<Count>, StoreError>;

    /// Up to `limit` sagas of these graphs that a node may take.
    async fn claimable(
        &self,
        graphs: &[GraphId],
        which: Claimable,
        limit: usize,
    ) -> Result<Vec<Claim>, StoreError>;

    /// Up to `limit` branch messages that no write has consumed, by id, from the first above `after`.
    async fn branch_messages(
        &self,
        after: i64,
        limit: usize,
    ) -> Result<Vec<QueuedBranchMessage>, StoreError>;

    /// Up to `limit` places of each of these queues, in order from one end.
    async fn places(
        &self,
        queues: &[Name],
        from: QueueEnd,
        limit: usize,
    ) -> Result<Vec<Vec<Place>>, StoreError>;

    /// Up to `limit` of the queues that have places, in the order of their bytes, from the first past `after`.
    async fn queues(
        &self,
        which: QueueScope,
        after: &str,
        limit: usize,
    ) -> Result<Vec<QueueSummary>, StoreError>;

    /// The records of all services.
    async fn services(&self) -> Result<Vec<ServiceRecord>, StoreError>;

    /// Stores a service's record if the stored one has the version that it `replaces`, or if there
    /// is none and it replaces none. Returns whether it did.
    async fn put_service(
        &self,
        record: &ServiceRecord,
        replaces: Option<i64>,
    ) -> Result<bool, StoreError>;

    /// The database's clock.
    async fn now(&self) -> Result<Timestamp, StoreError>;

    /// Makes a node's lease last `duration` from now, on the database's clock.
    async fn renew_lease(&self, node: NodeId, duration: Duration) -> Result<(), StoreError>;

    /// Ends a node's lease, and forgets all that have run out.
    async fn end_lease(&self, node: NodeId) -> Result<(), StoreError>;

    /// The leases that have not run out.
    async fn leases(&self) -> Result<Vec<Lease>, StoreError>;

    /// Stores what a node has to tell operators and other nodes, in place of its last report. It goes with the lease.
    async fn put_report(&self, node: NodeId, report: Bytes) -> Result<(), StoreError>;

    /// The reports of the nodes whose lease has not run out.
    async fn reports(&self) -> Result<Vec<Bytes>, StoreError>;

    /// Stores a graph, in place of any with the same id.
    async fn put_graph(&self, graph: &Graph) -> Result<(), StoreError>;

    /// Every stored graph.
    async fn graphs(&self) -> Result<Vec<Graph>, StoreError>;

    /// Deletes up to `limit` root sagas that have one of the `names` and settled before `before`,
    /// each whole and with its branches. A root with an unsettled branch stays. Returns how many
    /// roots went, which may be fewer where they are large.
    async fn purge(
        &self,
        names: &[Name],
        before: Timestamp,
        limit: usize,
    ) -> Result<u64, StoreError>;

    /// Removes the data of these sagas, all together, and returns how many dead letters go with them.
    ///
    /// Each record before the given one keeps its position and id, with an empty entry and nothing
    /// else. The saga's labels and branch messages go. Its row and its business key stay.
    async fn erase(&self, erasure: &Erasure) -> Result<u64, StoreError>;

    /// The names of the keys that this process decrypts with, if the store encrypts.
    fn key_names(&self) -> Vec<String> {
        Vec::new()
    }

    /// The latest `before` with which a [`purge`](Self::purge) has deleted anything, or the epoch.
    ///
    /// A missing saga that was written to since then has been lost, and not purged.
    async fn purged_before(&self) -> Result<Timestamp, StoreError>;
}
