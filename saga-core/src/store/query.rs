//! What the engine asks a store to find.

use crate::model::{
    ids::{NodeId, SagaId},
    status::Status,
    time::Timestamp,
};

/// One page of the sagas that meet every condition, in order of start time and then of id.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Query {
    /// What must hold. Each kind of condition is there at most once.
    pub conditions: Vec<Condition>,
    /// Lists the oldest first, not the newest.
    pub oldest_first: bool,
    /// The start time and id of the last saga on the page before.
    pub after: Option<(Timestamp, SagaId)>,
    /// The size of the page.
    pub limit: usize,
}

/// One test of a [`Query`]. Text is compared byte for byte.
///
/// A store answers a kind that it does not know with
/// [`StoreError::unsupported`](super::StoreError::unsupported). It must never skip one, because
/// operators act on what a query finds.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// It has this id.
    Id(SagaId),
    /// It is a branch, at any depth, of this saga.
    Root(SagaId),
    /// It is not a branch, and has this business key.
    BusinessKey(String),
    /// It has this stored name.
    Name(String),
    /// Its graph is stored, and has this version.
    Version(u32),
    /// It has one of these statuses.
    Status(Vec<Status>),
    /// Its projection has this step.
    Step(String),
    /// It was started before this moment.
    CreatedBefore(Timestamp),
    /// It was started at or after this moment.
    CreatedFrom(Timestamp),
    /// Its projection is flagged.
    Flagged,
}

/// Where the reading of a journal begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReadFrom {
    /// At this position. Checkpoints may be left out.
    Position(u32),
    /// At the projection's [`checkpoint`](super::Projection::checkpoint), or at 0 if it has none.
    /// The first record comes with its checkpoint.
    Checkpoint,
}

/// Which sagas to count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CountScope {
    /// Every stored saga.
    All,
    /// Those that may still need their code: they are unfinished or due or flagged, or their
    /// root is unfinished.
    Live,
}

/// Which sagas a node wants to take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Claimable {
    /// Those with no owner that are due at or before this moment, longest due first.
    DueBy(Timestamp),
    /// The same sagas, most recently due first.
    LatestDueBy(Timestamp),
    /// Those whose owner has no lease.
    Orphaned,
    /// Those that this node owns.
    OwnedBy(NodeId),
}
