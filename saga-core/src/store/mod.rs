//! The interface between the engine and a database. Applications only pass a store to the builder.
//!
//! A store keeps bytes and knows no saga rules. Check a new one with `store_conformance!`, from the
//! `testing` feature.

#[cfg(feature = "testing")]
pub mod conformance;
pub(crate) mod memory;
pub(crate) mod query;
mod write;

use std::{sync::Arc, time::Duration};

pub use async_trait::async_trait;
pub use bytes::Bytes;

use self::query::Filter;
pub use self::{
    query::{Census, Claim, Claimable, Count, Lease, Row, StoredSignal},
    write::{Append, Identity, Projection, Record, Verdict, Write},
};
use crate::model::{
    graph::Graph,
    ids::{GraphId, NodeId, SagaId},
    time::Timestamp,
};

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
}

/// Durable storage for journals, their projections, signals, leases and graphs.
///
/// The engine batches its calls, and repeats any that fails.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Commits each write whole or not at all, and returns their verdicts in order.
    ///
    /// One write's conflict or bad row never fails another. A write that meets its own
    /// [`write_id`](Record::write_id) was committed by an earlier call, and is not applied again.
    async fn commit(&self, writes: &[Arc<Write>]) -> Result<Vec<Verdict>, StoreError>;

    /// How many calls of [`commit`](Self::commit) are worth running at once.
    ///
    /// 0 says that a commit never waits, so that gathering writes into batches gains nothing.
    fn commit_lanes(&self) -> usize {
        1
    }

    /// Each saga's records from the given position on, in order.
    ///
    /// It may leave out any [`state`](Record::state), and should leave out large ones.
    async fn journals(&self, from: &[(SagaId, u32)]) -> Result<Vec<Vec<Record>>, StoreError>;

    /// The state of each of these records.
    async fn states(&self, of: &[(SagaId, u32)]) -> Result<Vec<Option<Bytes>>, StoreError>;

    /// The sagas that match, in order of start time and id.
    async fn list(&self, filter: &Filter) -> Result<Vec<Row>, StoreError>;

    /// How many sagas there are of each graph, in each status.
    async fn count(&self, which: Census) -> Result<Vec<Count>, StoreError>;

    /// Up to `limit` sagas of these graphs that a node may take.
    async fn claimable(
        &self,
        graphs: &[GraphId],
        which: Claimable,
        limit: usize,
    ) -> Result<Vec<Claim>, StoreError>;

    /// Up to `limit` signals that no write has consumed, by id, from the first above `after`.
    async fn signals(&self, after: i64, limit: usize) -> Result<Vec<StoredSignal>, StoreError>;

    /// The database's clock.
    async fn now(&self) -> Result<Timestamp, StoreError>;

    /// Makes a node's lease last `duration` from now, on the database's clock.
    async fn renew_lease(&self, node: NodeId, duration: Duration) -> Result<(), StoreError>;

    /// Ends a node's lease, and forgets all that have run out.
    async fn end_lease(&self, node: NodeId) -> Result<(), StoreError>;

    /// The leases that have not run out.
    async fn leases(&self) -> Result<Vec<Lease>, StoreError>;

    /// Stores a graph, in place of any with the same id.
    async fn put_graph(&self, graph: &Graph) -> Result<(), StoreError>;

    /// Every stored graph.
    async fn graphs(&self) -> Result<Vec<Graph>, StoreError>;

    /// Deletes up to `limit` root sagas that settled before `before`, each whole and with its
    /// branches. A root with an unsettled branch stays. Returns how many roots went.
    async fn purge(&self, before: Timestamp, limit: usize) -> Result<u64, StoreError>;
}
