//! How the engine's values become rows, and rows become its values.

use saga_core::{
    GraphId, Message, NodeId, SagaId, Timestamp,
    store::{Identity, Label, Need, Place, Projection, Record, Row},
};
use sea_orm::QueryResult;

use crate::{
    error::DatabaseError,
    schema::tables::OUTBOX,
    sql::{Cell, Fields, Rows},
};

/// In the `owner` column. It is not NULL, so that one index range holds all that is due.
const NOBODY: i64 = 0;
/// Also in the `owner` column, so that declined sagas are a range of an index that exists anyway.
pub(super) const NEEDS_CODE: i64 = -1;
const NEEDS_LISTENER: i64 = -2;

/// After `FROM {names}`: the rows that are business keys.
pub(super) const BUSINESS_KEYS: &str = "WHERE kind = 'key' AND sharer = ''";

pub(super) fn business_key_row<'a>(id: &'a SagaId, saga: &'a Identity) -> [Cell<'a>; 5] {
    let key = saga.business_key.as_bytes().into();
    [key, "key".into(), saga.name.as_str().into(), "".into(), id.as_str().into()]
}

pub(crate) fn label_row(label: &Label) -> [Cell<'_>; 3] {
    let sharer = if label.is_exclusive { "" } else { label.saga_id.as_str() };
    [label.term.as_str().into(), sharer.into(), label.saga_id.as_str().into()]
}

/// How many of the first cells of a [`place_row`] tell it from any other.
pub(crate) const PLACE_IDENTITY: usize = 4;

pub(crate) fn place_row(place: &Place) -> [Cell<'_>; 6] {
    [
        place.queue.as_bytes().into(),
        place.ticket.as_str().into(),
        place.saga_id.as_str().into(),
        i64::from(place.seq).into(),
        place.since.as_millis().into(),
        place.label.as_str().into(),
    ]
}

/// Reads every column of `queues`.
pub(super) fn read_place(row: &QueryResult) -> Result<Place, DatabaseError> {
    let mut row = Fields::of(row);
    let queue = String::from_utf8_lossy(&row.get::<Vec<u8>>()?).into();
    let holds = row.get::<String>()?.is_empty();
    let saga_id = row.parse("saga id")?;
    let seq = row.get::<i64>()?.try_into().map_err(|_| DatabaseError::damaged("position"))?;
    let since = row.get::<i64>()?.into();
    Ok(Place::new(queue, saga_id, seq, since, holds, row.get::<String>()?.into()))
}

/// Without an `identity`, the row is only good for replacing the projection of one that exists.
pub(super) fn instance_row<'a>(
    id: &'a SagaId,
    identity: Option<&'a Identity>,
    projection: &'a Projection,
) -> [Cell<'a>; 15] {
    let unowned = match projection.needs {
        None => NOBODY,
        Some(Need::Code) => NEEDS_CODE,
        Some(Need::Listener) => NEEDS_LISTENER,
    };
    [
        id.as_str().into(),
        identity.map_or("", |known| &known.name).into(),
        identity.map_or("", |known| &known.business_key).as_bytes().into(),
        Cell::Text(identity.and_then(|known| known.root.as_ref()).map(SagaId::as_str)),
        identity.map_or(0, |known| known.created_at.as_millis()).into(),
        projection.graph.0.into(),
        projection.status.as_str().into(),
        Cell::Text(projection.step.as_deref()),
        Cell::Boolean(projection.waiting),
        projection.owner.map_or(unowned, |owner| owner.0).into(),
        Cell::Integer(projection.due_at.map(Timestamp::as_millis)),
        Cell::Boolean(projection.flagged),
        Cell::Boolean(projection.settled),
        projection.updated_at.as_millis().into(),
        Cell::Integer(projection.checkpoint.map(i64::from)),
    ]
}

/// Reads every column of `instances`.
pub(super) fn read_instance(row: &QueryResult) -> Result<Row, DatabaseError> {
    let mut row = Fields::of(row);
    let id = row.parse("saga id")?;
    let name = row.get::<String>()?.into();
    let business_key = String::from_utf8_lossy(&row.get::<Vec<u8>>()?).into();
    let root = row.get::<Option<String>>()?.and_then(|root| root.parse().ok());
    let identity = Identity::new(name, business_key, root, row.get::<i64>()?.into());
    let mut projection =
        Projection::new(GraphId(row.get()?), row.parse("status")?, Timestamp::EPOCH);
    projection.step = row.get::<Option<String>>()?.map(Into::into);
    projection.waiting = row.get()?;
    let stored_owner = row.get()?;
    projection.owner = owner(stored_owner);
    projection.needs = match stored_owner {
        NEEDS_CODE => Some(Need::Code),
        NEEDS_LISTENER => Some(Need::Listener),
        _ => None,
    };
    projection.due_at = row.get::<Option<i64>>()?.map(Into::into);
    projection.flagged = row.get()?;
    projection.settled = row.get()?;
    projection.updated_at = row.get::<i64>()?.into();
    projection.checkpoint = row.get::<Option<i64>>()?.and_then(|seq| seq.try_into().ok());
    Ok(Row::new(id, identity, projection))
}

pub(super) fn owner(stored: i64) -> Option<NodeId> {
    (stored > NOBODY).then_some(NodeId(stored))
}

pub(super) fn journal_row<'a>(id: &'a SagaId, record: &'a Record) -> [Cell<'a>; 6] {
    [
        id.as_str().into(),
        i64::from(record.seq).into(),
        record.id.into(),
        record.entry[..].into(),
        Cell::Bytes(record.state.as_deref().map(Into::into)),
        Cell::Bytes(record.checkpoint.as_deref().map(Into::into)),
    ]
}

/// The columns that `outbox` and `dead_letters` share.
pub(crate) fn message_cells(message: &Message) -> [Cell<'_>; 5] {
    [
        message.id.as_bytes().into(),
        message.subject.as_str().into(),
        message.ordering_key.as_bytes().into(),
        Cell::Bytes(Some(stored_headers(message).into())),
        message.payload[..].into(),
    ]
}

pub(crate) fn stored_headers(message: &Message) -> Vec<u8> {
    serde_json::to_vec(&message.headers).expect("headers are text")
}

/// Rows for the outbox that will leave in this order, the first stamped `queued_at`.
pub(crate) fn outbox_rows<'a>(
    messages: impl IntoIterator<Item = &'a Message>,
    queued_at: i64,
) -> Rows<'a> {
    let mut rows = Rows::new(&OUTBOX);
    for (message, later) in messages.into_iter().zip(0..) {
        rows.push(message_cells(message));
        rows.push([queued_at.saturating_add(later).into()]);
    }
    rows
}
