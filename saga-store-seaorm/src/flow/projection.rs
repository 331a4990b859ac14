//! Stores the events of flows, so that operators can find a flow and read its timeline.
//!
//! Events may arrive in any order and more than once, and the stored result is the same.

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use saga_core::{
    BoxError, Json, JsonError, Message, SagaId, StoredEvent, Timestamp,
    operate::{FlowEvent, FlowSource, FlowSummary},
};

use super::event::{Choreography, read_event, subject};
use crate::{
    SeaOrmStore,
    connections::Role,
    encryption::field::{FLOW_EVENT, Location},
    error::{Class, DatabaseError},
    messaging::{
        MessagingBuilder,
        handler::{ConsumerSettings, Handler, HandlerError},
    },
    retention,
    schema::tables::FLOW_EVENTS,
    sql::{Db, Fields, Rows, Sql},
};

/// Each flow is read with one of its events, which may be large.
const PURGE_BATCH: usize = 256;

/// The flows that [`project`](MessagingBuilder::project) has gathered. Read them through
/// [`FlowSource`].
#[derive(Clone)]
pub struct Flows {
    db: Arc<Db>,
}

impl SeaOrmStore {
    /// The choreographed flows that are gathered in this database.
    pub fn flows(&self) -> Flows {
        Flows { db: self.db.clone() }
    }
}

impl MessagingBuilder {
    /// Gathers the flows of `E` in this service's database, for [`SeaOrmStore::flows`].
    pub fn project<E: Choreography>(self) -> Self {
        let db = self.store.db.clone();
        self.route(".flows", subject::<E>(), Projector { db, flow: E::FLOW })
    }
}

impl Flows {
    /// Deletes the finished flows, of any name, that have had no event for `keep`, and returns how many.
    pub async fn purge(&self, keep: Duration) -> Result<u64, DatabaseError> {
        purge(&self.db, None, keep).await
    }

    fn select(&self, condition: &str) -> Sql<'_> {
        let last = |column| {
            format!(
                "(SELECT {column} FROM {{flow_events}} WHERE flow_id = flow.id \
                ORDER BY hops DESC, published_at DESC, event_id DESC LIMIT 1)"
            )
        };
        self.db.sql(format!(
            "SELECT id, business_key, {}, {}, updated_at, finished FROM {{flows}} AS flow \
            WHERE {condition}",
            last("event_id"),
            last("body"),
        ))
    }

    async fn summaries(&self, sql: Sql<'_>) -> Result<Vec<FlowSummary>, BoxError> {
        let read = |row| {
            let mut row = Fields::of(row);
            let (event, updated_at) = stored_event(&self.db, &mut row)?;
            Ok(FlowSummary::new(event?, updated_at, row.get()?))
        };
        self.db.read(sql).await?.iter().map(read).collect()
    }
}

/// Reads a flow's id and business key, an event's id and body, and a time, which it returns too.
///
/// An event that cannot be decrypted gets a name that says why, so that it hides no other flow.
fn stored_event(
    db: &Db,
    row: &mut Fields,
) -> Result<(Result<FlowEvent, JsonError>, Timestamp), DatabaseError> {
    let flow_id: SagaId = row.parse("flow's id")?;
    let business_key = String::from_utf8_lossy_owned(row.get()?);
    let event_id = String::from_utf8_lossy_owned(row.get::<Option<_>>()?.unwrap_or_default());
    let stored = row.get::<Option<_>>()?.unwrap_or_default();
    let at = row.get::<i64>()?.into();
    let body = db.known_encryption.for_reading().decrypt(|| location(&flow_id, &event_id), stored);
    let event = match body {
        Ok(body) => Json::from_slice(&body).and_then(|json| json.parse()),
        Err(why) => {
            let name = StoredEvent::new(&format!("[{why}]"), None);
            let mut event = FlowEvent::first("", &business_key, "", name);
            (event.saga_id, event.id, event.at) = (flow_id, event_id, at);
            Ok(event)
        }
    };
    Ok((event, at))
}

fn location(flow_id: &SagaId, event_id: &str) -> Location {
    FLOW_EVENT.at(&[flow_id.as_str().into(), event_id.into()])
}

#[async_trait]
impl FlowSource for Flows {
    async fn find(&self, wanted: &str, limit: usize) -> Result<Vec<FlowSummary>, BoxError> {
        let id = wanted.trim().parse::<SagaId>().map(|id| id.to_string()).unwrap_or_default();
        let sql = self.select("id = ? OR business_key = ? ORDER BY updated_at DESC, id DESC");
        self.summaries(sql.bind(id).bind(wanted.as_bytes()).limit(limit)).await
    }

    async fn timeline(&self, id: &SagaId, limit: usize) -> Result<Vec<FlowEvent>, BoxError> {
        let sql = self.db.sql(
            "SELECT id, business_key, event_id, body, published_at FROM {flows} \
            JOIN {flow_events} ON flow_id = id WHERE id = ? ORDER BY hops, published_at, event_id",
        );
        let rows = self.db.read(sql.bind(id.as_str()).limit(limit)).await?;
        rows.iter().map(|row| Ok(stored_event(&self.db, &mut Fields::of(row))?.0?)).collect()
    }

    async fn stalled(&self, quiet: Duration, limit: usize) -> Result<Vec<FlowSummary>, BoxError> {
        let before = retention::cutoff(&self.db, quiet).await?;
        let sql = self.select("finished = false AND updated_at <= ? ORDER BY updated_at");
        self.summaries(sql.bind(before).limit(limit)).await
    }
}

/// Gathers the flows of one name.
struct Projector {
    db: Arc<Db>,
    flow: &'static str,
}

#[async_trait]
impl Handler for Projector {
    async fn handle(&self, message: &Message, _: &ConsumerSettings) -> Result<(), HandlerError> {
        let event = Arc::new(read_event(message)?);
        let body = message.payload.clone();
        match self.db.detached(move |db| record(db, event.clone(), body.clone())).await {
            Err(error) if error.class != Class::Conflict => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn purge(&self, keep: Duration) -> Result<u64, DatabaseError> {
        purge(&self.db, Some(self.flow), keep).await
    }
}

/// Stores one event. It fails with a duplicate key if the event is stored already.
async fn record(db: Arc<Db>, event: Arc<FlowEvent>, body: Bytes) -> Result<(), DatabaseError> {
    let writer = db.encryption(Role::Query).await?.writer(Some(&event.business_key))?;
    let body = writer.encrypt(|| location(&event.saga_id, &event.id), &body);
    let transaction = db.begin().await?;
    let id = event.saga_id.as_str();
    let changes: &[_] = if event.ends_flow { &["updated_at", "finished"] } else { &["updated_at"] };
    db.sql("INSERT INTO {flows} (id, business_key, finished, updated_at) VALUES (?, ?, ?, {now}) ")
        .push(&db.names.dialect.on_conflict("id", changes))
        .bind(id)
        .bind(event.business_key.as_bytes())
        .bind(event.ends_flow)
        .execute(&transaction)
        .await?;
    let mut row = Rows::new(&FLOW_EVENTS);
    row.push([id.into(), i64::from(event.hops).into(), event.at.as_millis().into()]);
    row.push([event.id.as_bytes().into(), body[..].into()]);
    db.insert(row, &transaction).await?;
    db.count_written(1);
    Ok(transaction.commit().await?)
}

/// Other applications may gather their flows in the same tables, and only an event has the name.
async fn purge(db: &Arc<Db>, only: Option<&str>, keep: Duration) -> Result<u64, DatabaseError> {
    let before = retention::cutoff(db, keep).await?;
    let (mut purged, mut from, mut after) = (0, 0_i64, String::new());
    loop {
        let flows = Flows { db: db.clone() };
        let sql = flows.select(
            "finished = true AND updated_at < ? AND updated_at >= ? \
            AND (updated_at > ? OR id > ?) ORDER BY updated_at, id",
        );
        let rows =
            db.read(sql.bind_all([before, from, from]).bind(&after).limit(PURGE_BATCH)).await?;
        let mut ids = Vec::new();
        for row in &rows {
            let (event, updated_at) = stored_event(db, &mut Fields::of(row))?;
            let name = event.ok().map(|event| event.flow);
            (from, after) = (updated_at.as_millis(), Fields::of(row).get()?);
            ids.extend((only.is_none() || name.as_deref() == only).then(|| after.clone()));
        }
        if !ids.is_empty() {
            purged += db.detached(move |db| delete(db, ids.clone(), before)).await?;
        }
        if rows.len() < PURGE_BATCH {
            return Ok(purged);
        }
    }
}

async fn delete(db: Arc<Db>, ids: Vec<String>, before: i64) -> Result<u64, DatabaseError> {
    let old =
        db.sql("SELECT id FROM {flows} WHERE finished = true AND updated_at < ?").bind(before);
    // Select them again under a lock, in case one has had a new event in the meantime.
    let transaction = db.begin().await?;
    let lock = old.push(" AND id").any_of(ids).push(db.names.dialect.syntax().for_update);
    let rows = lock.query(&transaction).await?;
    let ids: Vec<String> =
        rows.iter().map(|row| Fields::of(row).get()).collect::<Result<_, _>>()?;
    if !ids.is_empty() {
        for delete in ["DELETE FROM {flows} WHERE id", "DELETE FROM {flow_events} WHERE flow_id"] {
            db.sql(delete).any_of(&ids).execute(&transaction).await?;
        }
    }
    transaction.commit().await?;
    Ok(ids.len() as u64)
}

impl fmt::Debug for Flows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flows").finish_non_exhaustive()
    }
}
