//! Appends to a saga whose journal this node cannot fold, so that it is not claimed again and again.

use std::sync::Arc;

use crate::{
    engine::{
        error::Error,
        journal::{record, unreadable},
        node::Node,
    },
    model::{
        entry::{Change, Entry, Left},
        ids::{NodeId, SagaId},
        queue::Queue,
        status::Status,
    },
    store::{
        Append, CommitOutcome, Condition, EncryptionError, Need, Place, Projection, ReadFrom,
        Record, Write,
    },
};

/// Stops a saga whose journal is damaged, and leaves every stored byte as it is.
pub(crate) async fn park(node: &Node, id: &SagaId, reason: String) -> Option<()> {
    tracing::error!(saga.id = %id, reason, "a saga's journal is damaged; it is parked");
    let (head, was) = head_and_projection(node, id).await.ok()??;
    let at = node.clock.now();
    let projection = Projection {
        status: Status::FailedManual,
        waiting: false,
        owner: None,
        needs: None,
        due_at: None,
        settled: false,
        updated_at: at,
        ..was
    };
    let append = after(id, &head, &unreadable(reason, at), projection)?;
    commit(node, Write { appends: vec![append], ..Write::default() }).await
}

/// Where this node met a saga.
pub(crate) enum Found {
    /// With this owner or, if it has none, due.
    Claimable(Option<NodeId>),
    /// In a queue for an attempt or for its listener.
    Queued(Place),
    /// First in the queue for a free lock. It keeps that place, and those behind it wait.
    NextForLock,
}

/// Leaves a saga to the nodes that have its key, unless it has moved on since it was `found`.
pub(crate) async fn leave_for_key(
    node: &Node,
    id: &SagaId,
    found: Found,
    cause: &EncryptionError,
) -> Option<()> {
    let (head, was) = head_and_projection(node, id).await.ok()??;
    let at = node.clock.now().max(was.updated_at);
    let is_due = was.needs.is_none() && was.due_at.is_some_and(|due| due <= at);
    let place = match found {
        Found::Claimable(owner) if was.owner == owner && is_due => None,
        Found::Queued(place) if was.owner.is_none() && !was.settled => Some(place),
        Found::NextForLock if was.owner.is_none() && was.needs.is_none() && !was.settled => None,
        _ => return None,
    };
    let leaves = place.as_ref().map(|place| match Queue::parse(&place.queue) {
        Some(Queue::Listener(_)) => Left::Listener(place.seq),
        _ => Left::Attempt(place.seq),
    });
    let projection = Projection {
        owner: None,
        needs: Some(Need::Code),
        due_at: Some(at),
        updated_at: at,
        ..was
    };
    let entry = Entry::without_custody(Change::KeyMissing { leaves }, at);
    let appends = vec![after(id, &head, &entry, projection)?];
    commit(node, Write { appends, old_places: Vec::from_iter(place), ..Write::default() }).await?;
    tracing::warn!(saga.id = %id, %cause, "a saga waits for a node that has its key");
    Some(())
}

/// The row is read second. If it is newer than the record, an append after that record conflicts.
async fn head_and_projection(
    node: &Node,
    id: &SagaId,
) -> Result<Option<(Record, Projection)>, Error> {
    let head = node.journals.records(id, ReadFrom::Position(0)).await?.pop();
    let row = node.list_where(Condition::Id(id.clone())).await?.pop();
    Ok(head.zip(row.map(|row| row.projection)))
}

fn after(id: &SagaId, head: &Record, entry: &Entry, projection: Projection) -> Option<Append> {
    Some(Append {
        saga_id: id.clone(),
        record: record(head.seq.checked_add(1)?, entry, None),
        predecessor: Some(head.id),
        identity: None,
        projection: Some(projection),
    })
}

async fn commit(node: &Node, write: Write) -> Option<()> {
    let outcome = node.journals.commit(Arc::new(write)).await.ok()?;
    (outcome == CommitOutcome::Committed).then_some(())
}
