//! What a store answers with.

use bytes::Bytes;

use super::{
    encryption::EncryptionError,
    write::{Identity, Projection},
};
use crate::model::{
    Name,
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
    /// The body as it is stored, where that is encrypted.
    pub ciphertext: Option<Bytes>,
    /// Set by a store that cannot decrypt the body, which it then leaves empty.
    pub undecrypted: Option<EncryptionError>,
}

impl QueuedBranchMessage {
    /// For a store that has read one.
    pub fn new(id: i64, saga_id: SagaId, body: Bytes) -> Self {
        Self { id, saga_id, body, ciphertext: None, undecrypted: None }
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

/// The places of one queue, summed up.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueSummary {
    /// The queue.
    pub queue: Name,
    /// The label of any one of its places.
    pub label: Name,
    /// Whether one of its places [holds](super::Place::holds).
    pub is_held: bool,
    /// How many others it has.
    pub waiting: u64,
    /// The earliest time of those others.
    pub since: Option<Timestamp>,
}

impl QueueSummary {
    /// For a store that has read one.
    pub fn new(
        queue: Name,
        label: Name,
        is_held: bool,
        waiting: u64,
        since: Option<Timestamp>,
    ) -> Self {
        Self { queue, label, is_held, waiting, since }
    }
}

/// One thing that all nodes must agree on: a service's pause, its rate's reservations, or the names
/// of secret fields.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServiceRecord {
    /// Says which, and of which service. It has at most 255 bytes.
    pub name: Name,
    /// Random, and another each time that it is stored.
    pub version: i64,
    /// Its contents. Never empty.
    pub body: Bytes,
}

impl ServiceRecord {
    /// For a store that has read one.
    pub fn new(name: Name, version: i64, body: Bytes) -> Self {
        Self { name, version, body }
    }
}
