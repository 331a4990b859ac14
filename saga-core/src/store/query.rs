//! What the engine asks a store, and the answers.

use bytes::Bytes;

use super::write::{Identity, Projection};
use crate::model::{
    ids::{GraphId, NodeId, SagaId},
    status::Status,
    time::Timestamp,
};

/// Which sagas to list. Every condition that is set must hold; the default lists the newest 50.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Filter {
    /// The saga's id.
    pub id: Option<SagaId>,
    /// For branches, the saga at the top of their tree.
    pub root: Option<SagaId>,
    /// Its business key, byte for byte.
    pub business_key: Option<String>,
    /// Its stored name.
    pub saga: Option<String>,
    /// Its version.
    pub version: Option<u32>,
    /// Any of these statuses. Empty means all.
    pub statuses: Vec<Status>,
    /// The step at which it last waited, stopped or changed hands. A finished saga is at no step.
    pub step: Option<String>,
    /// Started before this moment.
    pub created_before: Option<Timestamp>,
    /// Started at or after this moment.
    pub created_after: Option<Timestamp>,
    /// Only sagas with a parked listener or a reconciliation mismatch.
    pub flagged: bool,
    /// Lists the oldest first, not the newest.
    pub oldest_first: bool,
    /// The next page: the start time and id of the last saga on the page before.
    pub after: Option<(Timestamp, SagaId)>,
    /// The size of a page.
    pub limit: usize,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            id: None,
            root: None,
            business_key: None,
            saga: None,
            version: None,
            statuses: Vec::new(),
            step: None,
            created_before: None,
            created_after: None,
            flagged: false,
            oldest_first: false,
            after: None,
            limit: 50,
        }
    }
}

macro_rules! setters {
    ($($field:ident: $type:ty),*) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
        #[must_use]
        pub fn $field(mut self, value: impl Into<$type>) -> Self {
            self.$field = Some(value.into());
            self
        }
    )*};
}

impl Filter {
    setters!(id: SagaId, root: SagaId, business_key: String, saga: String, step: String, created_before: Timestamp, created_after: Timestamp);

    /// Sets [`version`](field@Self::version).
    #[must_use]
    pub fn version(mut self, version: u32) -> Self {
        self.version = Some(version);
        self
    }

    /// Adds one of the [`statuses`](Self::statuses).
    #[must_use]
    pub fn status(mut self, status: Status) -> Self {
        self.statuses.push(status);
        self
    }

    /// Sets [`limit`](field@Self::limit).
    #[must_use]
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = limit;
        self
    }
}

/// A saga as a list shows it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    /// Its id.
    pub id: SagaId,
    /// What never changes about it.
    pub identity: Identity,
    /// Where it stands.
    pub projection: Projection,
}

/// Which sagas to count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Census {
    /// Every stored saga.
    All,
    /// Those that may still need their code: they are unfinished or due or flagged, or their
    /// root is unfinished.
    Live,
}

/// How many sagas of one graph have one status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Count {
    /// The graph.
    pub graph: GraphId,
    /// The status.
    pub status: Status,
    /// How many.
    pub sagas: u64,
}

/// Which sagas a node wants to take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claimable {
    /// Those with no owner that are due at or before this moment, longest due first.
    DueBy(Timestamp),
    /// The same sagas, most recently due first.
    LatestDueBy(Timestamp),
    /// Those whose owner has no lease.
    Orphaned,
}

/// A saga that a node may take, by appending to its journal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    /// The saga.
    pub id: SagaId,
    /// Its owner, if it is orphaned.
    pub owner: Option<NodeId>,
    /// When it is due.
    pub due_at: Timestamp,
}

/// A queued signal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredSignal {
    /// Assigned by the store, and never used again.
    pub id: i64,
    /// The saga that it is for.
    pub saga_id: SagaId,
    /// Its body.
    pub body: Bytes,
}

/// A live node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub struct Lease {
    /// The node.
    pub node: NodeId,
    /// When it took the lease.
    pub since: Timestamp,
    /// When the lease runs out, unless it is renewed.
    pub until: Timestamp,
}
