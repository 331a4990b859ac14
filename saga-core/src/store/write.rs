//! What the engine asks a store to commit.

use std::fmt;

use bytes::Bytes;

use super::{encryption::EncryptionError, rows::QueuedBranchMessage};
use crate::model::{
    Name,
    entry::Entry,
    ids::{GraphId, NodeId, SagaId},
    message::Message,
    queue::Place,
    status::Status,
    time::Timestamp,
};

/// Changes that are committed together or not at all.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Write {
    /// That of the root saga whose data this is, by which a store may choose a key to encrypt it.
    pub business_key: Option<Name>,
    /// New journal records. Those of one saga are in order, and at most one has a projection.
    pub appends: Vec<Append>,
    /// Messages to queue between sagas and their branches: the saga that each is for, and its body.
    pub branch_messages: Vec<(SagaId, Bytes)>,
    /// Queued branch messages to delete. The write conflicts unless each is stored just so, since a
    /// failover may have lost one, and given its id to another.
    pub consumed: Vec<QueuedBranchMessage>,
    /// Messages for the outbox.
    pub messages: Vec<Message>,
    /// Labels to add. The write conflicts if an exclusive one is stored already.
    pub labels: Vec<Label>,
    /// Labels to delete, if they are stored just so. None of them is in `labels`.
    pub old_labels: Vec<Label>,
    /// Places to add. The write conflicts if the ticket of one is taken in its queue.
    pub places: Vec<Place>,
    /// Places to delete, if their saga and position are stored just so. None has the queue and
    /// ticket of one in `places`.
    pub old_places: Vec<Place>,
}

/// Lets a saga be found by a term, until the label is deleted or the saga is purged.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Label {
    /// A digest of an indexed value or a correlation id, in 32 hexadecimal digits.
    pub term: Name,
    /// The saga.
    pub saga_id: SagaId,
    /// Whether only one saga may have the term. A term is either always exclusive, or never.
    pub is_exclusive: bool,
}

impl Write {
    /// Stores the difference between a saga's places before and after.
    pub(crate) fn move_places(&mut self, before: Vec<Place>, after: Vec<Place>) {
        if before != after {
            self.old_places.extend(before.iter().filter(|old| !after.contains(old)).cloned());
            self.places.extend(after.into_iter().filter(|new| !before.contains(new)));
        }
    }

    /// Roughly how many bytes it stores.
    pub fn size(&self) -> usize {
        let records = self.appends.iter().map(|append| append.record.size());
        let queued = self.branch_messages.iter().map(|(_, body)| body.len());
        let messages = self.messages.iter().map(|message| message.payload.len());
        records.chain(queued).chain(messages).sum()
    }
}

/// One record for one saga's journal.
///
/// It conflicts if its position is taken, if it starts a saga whose id or business key is taken,
/// or if the store does not hold its [`predecessor`](Self::predecessor).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Append {
    /// The saga.
    pub saga_id: SagaId,
    /// The record.
    pub record: Record,
    /// The id of the record at the position before, stored or earlier in the same write. It is
    /// absent only with the first record.
    ///
    /// A database can lose its last commits in a failover. This check keeps a writer who saw them
    /// from leaving a hole, or from continuing a history that is not the stored one.
    pub predecessor: Option<i64>,
    /// Present with the first record, which creates the saga.
    pub identity: Option<Identity>,
    /// Present with the first record, whenever it has changed, and whenever the saga was settled.
    pub projection: Option<Projection>,
}

/// One row of a journal.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its position, from 0.
    pub seq: u32,
    /// Random, and the same when the record is sent again.
    pub id: i64,
    /// The entry, as JSON.
    pub entry: Bytes,
    /// The saga's state, whole or as an edit of an earlier one, if the entry changed it. Never empty.
    pub state: Option<Bytes>,
    /// Now and then, the saga as this record leaves it. Never empty.
    pub checkpoint: Option<Bytes>,
    /// Set by a store that cannot decrypt the entry, which it then leaves empty.
    pub undecrypted: Option<Box<EncryptionError>>,
}

impl Record {
    /// For a store that has read one. It has no state or checkpoint until they are set.
    pub fn new(seq: u32, id: i64, entry: Bytes) -> Self {
        Self { seq, id, entry, state: None, checkpoint: None, undecrypted: None }
    }

    /// Whether it only says that a node lacked the saga's key. A store leaves such a record in clear.
    pub fn reports_missing_key(&self) -> bool {
        self.state.is_none() && self.checkpoint.is_none() && Entry::is_key_missing(&self.entry)
    }

    /// How many bytes it stores.
    pub fn size(&self) -> usize {
        let optional = self.state.iter().chain(&self.checkpoint);
        self.entry.len() + optional.map(Bytes::len).sum::<usize>()
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record").field("seq", &self.seq).finish_non_exhaustive()
    }
}

/// What never changes about a saga.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// The saga's stored name.
    pub name: Name,
    /// Unique, byte for byte, among the root sagas of that name. A branch has its own id here.
    pub business_key: Name,
    /// For a branch, the saga at the top of its tree.
    pub root: Option<SagaId>,
    /// When it was started.
    pub created_at: Timestamp,
}

impl Identity {
    /// For a store that has read one.
    pub fn new(
        name: Name,
        business_key: Name,
        root: Option<SagaId>,
        created_at: Timestamp,
    ) -> Self {
        Self { name, business_key, root, created_at }
    }
}

/// What a saga is found by. It derives from the journal.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Projection {
    /// Its graph.
    pub graph: GraphId,
    /// Its status.
    pub status: Status,
    /// The step it was at when this was written. A finished saga has none.
    pub step: Option<Name>,
    /// Whether it waits for a callback, a timer, its branches or its turn.
    pub waiting: bool,
    /// The node that has it.
    pub owner: Option<NodeId>,
    /// What it lacks, if a node has declined it. It then has no owner, and is due from that moment.
    pub needs: Option<Need>,
    /// When it next needs a node. Always present while it has an owner.
    pub due_at: Option<Timestamp>,
    /// Whether it needs a person whatever its status.
    pub flagged: bool,
    /// Whether it has ended and everybody has been told, so that it may be purged.
    pub settled: bool,
    /// The position of the record whose checkpoint a reader should start from.
    pub checkpoint: Option<u32>,
    /// When this was written.
    pub updated_at: Timestamp,
}

impl Projection {
    /// For a store that has read one. The other fields are empty or false until they are set.
    pub fn new(graph: GraphId, status: Status, updated_at: Timestamp) -> Self {
        Self {
            graph,
            status,
            step: None,
            waiting: false,
            owner: None,
            needs: None,
            due_at: None,
            flagged: false,
            settled: false,
            checkpoint: None,
            updated_at,
        }
    }
}

/// What a saga needs, and the node that declined it did not have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Code that can read all of its data.
    Code,
    /// Its listener.
    Listener,
}

/// What became of a [`Write`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum CommitOutcome {
    /// It is durable.
    Committed,
    /// One of its appends conflicts, or a message that it consumes is gone. Nothing of it was stored.
    Conflict,
    /// The database will never take it, for this reason. Nothing of it was stored.
    Rejected(String),
    /// The store lacks the key to encrypt it with. Nothing of it was stored.
    NoKey(EncryptionError),
}

/// What [`Store::erase`](super::Store::erase) is to remove.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Erasure {
    /// Each saga, with the position of its last record, which says that it is erased.
    pub sagas: Vec<(SagaId, u32)>,
    /// Those of them whose key has been destroyed. Their places and unsent messages go too.
    pub abandoned: Vec<SagaId>,
    /// Only counts the dead letters, and changes nothing.
    pub dry_run: bool,
}
