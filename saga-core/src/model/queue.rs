//! The queues in which sagas wait for their turn. Their keys are part of the stored format.

use serde::{Deserialize, Serialize};

use super::{
    Name,
    ids::{GraphId, SagaId},
    keys::Direction,
    time::Timestamp,
};

/// The longest name of a lock, in bytes.
pub(crate) const MAX_LOCK_NAME: usize = 255;
/// How many names one step may lock.
pub(crate) const MAX_LOCK_NAMES: usize = 256;

/// What a node had no room in, for an attempt that is due.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Lack {
    Slot,
    Service(Name),
}

/// Each graph and direction has queues of its own. A node can then skip the sagas that it cannot
/// run, serve saga names in turn, and put compensations first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Queue {
    Attempt { lack: Lack, graph: GraphId, direction: Direction },
    Listener(GraphId),
    Lock(Name),
}

impl Queue {
    pub fn key(&self) -> Name {
        match self {
            Self::Attempt { lack, graph, direction } => {
                let direction = if *direction == Direction::Revert { "revert" } else { "forward" };
                match lack {
                    Lack::Slot => format!("slot/{}/{direction}", graph.0),
                    Lack::Service(name) => format!("service/{}/{direction}/{name}", graph.0),
                }
            }
            Self::Listener(graph) => format!("listener/{}", graph.0),
            Self::Lock(name) => format!("lock/{name}"),
        }
        .into()
    }

    /// `None` for a key that a later release has written.
    pub fn parse(key: &str) -> Option<Self> {
        let (kind, rest) = key.split_once('/')?;
        if kind == "lock" {
            return Some(Self::Lock(rest.into()));
        }
        let mut parts = rest.split('/');
        let graph = GraphId(parts.next()?.parse().ok()?);
        let direction = match parts.next() {
            Some("revert") => Direction::Revert,
            _ => Direction::Forward,
        };
        let lack = match kind {
            "listener" => return Some(Self::Listener(graph)),
            "slot" => Lack::Slot,
            "service" => Lack::Service(parts.next()?.into()),
            _ => return None,
        };
        Some(Self::Attempt { lack, graph, direction })
    }

    /// The word for what it waits for, as metrics have it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Attempt { lack: Lack::Slot, .. } => "slot",
            Self::Attempt { lack: Lack::Service(_), .. } => "service",
            Self::Listener(_) => "listener",
            Self::Lock(_) => "lock",
        }
    }

    pub fn is_for_compensations(&self) -> bool {
        matches!(self, Self::Attempt { direction: Direction::Revert, .. })
    }
}

/// One saga in one queue.
///
/// A queue is in the order of [`ticket`](Self::ticket), and no two places in it have the same.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Place {
    /// The queue: up to 512 bytes, which may be any.
    pub queue: Name,
    /// Empty for the saga that holds a lock. Otherwise its time and its id, in up to 96 bytes of ASCII.
    pub ticket: Name,
    /// The saga.
    pub saga_id: SagaId,
    /// The position of the record that gave it this place.
    pub seq: u32,
    /// When it got the place.
    pub since: Timestamp,
    /// What metrics call the queue.
    pub label: Name,
}

impl Place {
    /// For a store that has read one. A place `holds` if its ticket is empty.
    pub fn new(
        queue: Name,
        saga_id: SagaId,
        seq: u32,
        since: Timestamp,
        holds: bool,
        label: Name,
    ) -> Self {
        let waits = || format!("{:015} {saga_id}", since.as_millis()).into();
        let ticket = if holds { Name::default() } else { waits() };
        Self { queue, ticket, saga_id, seq, since, label }
    }

    /// Whether the saga holds the lock that the others in the queue wait for.
    pub fn holds(&self) -> bool {
        self.ticket.is_empty()
    }
}
