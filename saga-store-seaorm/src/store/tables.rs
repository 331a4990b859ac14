//! The engine's tables, and how its values become their rows.

use saga_core::{
    GraphId, Message, NodeId, SagaId, Timestamp,
    store::{Identity, Projection, Record, Row},
};
use sea_orm::QueryResult;

use crate::{
    error::DatabaseError,
    sql::{Cell, Column, Fields, Index, Table, Type},
};

const SAGA_ID: Type = Type::Name(64);
const NAME: Type = Type::Name(255);

/// In the `owner` column. It is not NULL, so that one index range holds all that is due.
const NOBODY: i64 = 0;

/// How many of the first columns of [`INSTANCES`] never change.
pub(crate) const IDENTITY_COLUMNS: usize = 5;

pub(crate) const INSTANCES: Table = Table {
    name: "instances",
    columns: &[
        Column::new("id", SAGA_ID),
        Column::new("name", NAME),
        Column::new("business_key", Type::Key(1024)),
        Column::nullable("root", SAGA_ID),
        Column::new("created_at", Type::Integer),
        Column::new("graph", Type::Integer),
        Column::new("status", Type::Name(32)),
        Column::nullable("step", NAME),
        Column::new("waiting", Type::Boolean),
        Column::new("owner", Type::Integer),
        Column::nullable("due_at", Type::Integer),
        Column::new("flagged", Type::Boolean),
        Column::new("settled", Type::Boolean),
        Column::new("updated_at", Type::Integer),
    ],
    primary_key: "id",
    indexes: &[
        Index::new("key", "business_key, name").unique(),
        // Searches find the few sagas that have an owner by `work`, so a running saga skips these.
        Index::new("status", "status, created_at, id").only("owner = 0"),
        Index::new("name", "name, status, created_at, id").only("owner = 0"),
        Index::new("step", "step, status, created_at, id").only("owner = 0 AND step IS NOT NULL"),
        Index::new("work", "owner, due_at").only("due_at IS NOT NULL"),
        Index::new("root", "root").only("root IS NOT NULL"),
        Index::new("flagged", "flagged, created_at, id").only("flagged = true"),
    ],
};

pub(crate) const JOURNAL: Table = Table {
    name: "journal",
    columns: &[
        Column::new("saga_id", SAGA_ID),
        Column::new("seq", Type::Integer),
        Column::new("write_id", Type::Integer),
        Column::new("entry", Type::Bytes),
        Column::nullable("state", Type::Bytes),
    ],
    primary_key: "saga_id, seq",
    indexes: &[],
};

pub(crate) const SIGNALS: Table = Table {
    name: "signals",
    columns: &[
        Column::new("id", Type::Serial),
        Column::new("saga_id", SAGA_ID),
        Column::new("body", Type::Bytes),
    ],
    primary_key: "",
    indexes: &[],
};

pub(crate) const NODES: Table = Table {
    name: "nodes",
    columns: &[
        Column::new("id", Type::Integer),
        Column::new("started_at", Type::Integer),
        Column::new("expires_at", Type::Integer),
    ],
    primary_key: "id",
    indexes: &[],
};

pub(crate) const GRAPHS: Table = Table {
    name: "graphs",
    columns: &[
        Column::new("id", Type::Integer),
        Column::new("version", Type::Integer),
        Column::new("graph", Type::Bytes),
    ],
    primary_key: "id",
    indexes: &[],
};

pub(crate) const OUTBOX: Table = Table {
    name: "outbox",
    columns: &[
        Column::new("id", Type::Serial),
        Column::new("message_id", Type::Bytes),
        Column::new("subject", NAME),
        Column::new("ordering_key", Type::Bytes),
        Column::new("headers", Type::Bytes),
        Column::new("payload", Type::Bytes),
    ],
    primary_key: "",
    indexes: &[],
};

/// Without an `identity`, the row is only good for replacing the projection of one that exists.
pub(super) fn instance_row<'a>(
    id: &'a SagaId,
    identity: Option<&'a Identity>,
    projection: &'a Projection,
) -> [Cell<'a>; 14] {
    [
        id.as_str().into(),
        identity.map_or("", |known| &known.name).into(),
        identity.map_or(id.as_str(), |known| &known.business_key).as_bytes().into(),
        Cell::Text(identity.and_then(|known| known.root.as_ref()).map(SagaId::as_str)),
        identity.map_or(0, |known| known.created_at.as_millis()).into(),
        projection.graph.0.into(),
        projection.status.as_str().into(),
        Cell::Text(projection.step.as_deref()),
        Cell::Boolean(projection.waiting),
        projection.owner.map_or(NOBODY, |owner| owner.0).into(),
        Cell::Integer(projection.due_at.map(Timestamp::as_millis)),
        Cell::Boolean(projection.flagged),
        Cell::Boolean(projection.settled),
        projection.updated_at.as_millis().into(),
    ]
}

/// Reads every column of [`INSTANCES`].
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
    projection.owner = owner(row.get()?);
    projection.due_at = row.get::<Option<i64>>()?.map(Into::into);
    projection.flagged = row.get()?;
    projection.settled = row.get()?;
    projection.updated_at = row.get::<i64>()?.into();
    Ok(Row::new(id, identity, projection))
}

pub(super) fn owner(stored: i64) -> Option<NodeId> {
    (stored != NOBODY).then_some(NodeId(stored))
}

pub(super) fn journal_row<'a>(id: &'a SagaId, record: &'a Record) -> [Cell<'a>; 5] {
    [
        id.as_str().into(),
        i64::from(record.seq).into(),
        record.write_id.into(),
        record.entry[..].into(),
        Cell::Bytes(record.state.as_deref().map(Into::into)),
    ]
}

pub(crate) fn outbox_row(message: &Message) -> [Cell<'_>; 5] {
    [
        message.id.as_bytes().into(),
        message.subject.as_str().into(),
        message.ordering_key.as_bytes().into(),
        Cell::Bytes(Some(serde_json::to_vec(&message.headers).expect("headers are text").into())),
        message.payload[..].into(),
    ]
}
