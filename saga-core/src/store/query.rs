//! What the engine asks a store to find.

use crate::model::{
    Name,
    ids::{GraphId, NodeId, SagaId},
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
    /// It has a [label](super::Label) with this term.
    Label(Name),
    /// No node runs it.
    Stranded(Stranded),
}

/// The sagas that no node runs: those that meet either field.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stranded {
    /// It has one of these graphs, and is running or compensating or has a due time.
    pub graphs: Vec<GraphId>,
    /// It [needs](super::Projection::needs) code, and was due before this moment.
    pub declined_before: Timestamp,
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
    /// root is unfinished, or a finished saga in their tree is due and has no owner.
    Live,
}

/// Which sagas a node wants to take.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Claimable {
    /// Those with no owner and no [need](super::Projection::needs) that are due at or before this moment, longest due first.
    DueBy(Timestamp),
    /// The same sagas, most recently due first.
    LatestDueBy(Timestamp),
    /// Those whose owner has no lease.
    Orphaned,
    /// Those that this node owns.
    OwnedBy(NodeId),
    /// Those with a need, by due time and then by id.
    Declined {
        /// The earliest due time.
        from: Timestamp,
        /// Of the sagas that are due at just that moment, only those with a greater id.
        after: Option<SagaId>,
    },
}

/// Which queues to sum up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueScope {
    /// Every one, even a lock's that has only its holder.
    All,
    /// Those in which a saga waits.
    Awaited,
}

/// From which end a queue is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QueueEnd {
    /// The least ticket first.
    Front,
    /// The greatest ticket first.
    Back,
}
