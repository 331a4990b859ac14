//! What a store answers with.

use bytes::Bytes;

use super::write::{Identity, Projection};
use crate::model::{
    ids::{GraphId, NodeId, SagaId},
    status::Status,
    time::Timestamp,
};

/// A saga as a list shows it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// Its id.
    pub id: SagaId,
    /// What never changes about it.
    pub identity: Identity,
    /// Where it stands.
    pub projection: Projection,
}

impl Row {
    /// For a store that has read one.
    pub fn new(id: SagaId, identity: Identity, projection: Projection) -> Self {
        Self { id, identity, projection }
    }
}

/// How many sagas of one graph have one status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Count {
    /// The graph.
    pub graph: GraphId,
    /// The status.
    pub status: Status,
    /// How many.
    pub sagas: u64,
}

impl Count {
    /// For a store that has read one.
    pub fn new(graph: GraphId, status: Status, sagas: u64) -> Self {
        Self { graph, status, sagas }
    }
}

/// A saga that a node may take, by appending to its journal.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claim {
    /// The saga.
    pub id: SagaId,
    /// Its owner, if it is orphaned.
    pub owner: Option<NodeId>,
    /// When it is due.
    pub due_at: Timestamp,
}

impl Claim {
    /// For a store that has read one.
    pub fn new(id: SagaId, owner: Option<NodeId>, due_at: Timestamp) -> Self {
        Self { id, owner, due_at }
    }
}

/// A message between a saga and a branch that has not been delivered.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueuedBranchMessage {
    /// Assigned by the store, and unique among those that are queued. It need not follow the order of commits.
    pub id: i64,
    /// The saga that it is for.
    pub saga_id: SagaId,
    /// Its body.
    pub body: Bytes,
}

impl QueuedBranchMessage {
    /// For a store that has read one.
    pub fn new(id: i64, saga_id: SagaId, body: Bytes) -> Self {
        Self { id, saga_id, body }
    }
}

/// A live node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Lease {
    /// The node.
    pub node: NodeId,
    /// When it took the lease.
    pub since: Timestamp,
    /// When the lease runs out, unless it is renewed.
    pub until: Timestamp,
}

impl Lease {
    /// For a store that has read one.
    pub fn new(node: NodeId, since: Timestamp, until: Timestamp) -> Self {
        Self { node, since, until }
    }
}
