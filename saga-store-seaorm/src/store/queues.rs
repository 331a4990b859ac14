//! Reading the queues in which sagas wait.

use std::collections::HashMap;

use saga_core::store::{Name, Place, QueueEnd, QueueScope, QueueSummary, StoreError};

use super::rows::read_place;
use crate::{
    connections::Role,
    sql::{Db, Fields},
};

pub(super) async fn places(
    db: &Db,
    queues: &[Name],
    from: QueueEnd,
    limit: usize,
) -> Result<Vec<Vec<Place>>, StoreError> {
    let mut heads: HashMap<&str, Vec<Place>> =
        queues.iter().map(|queue| (queue.as_str(), Vec::new())).collect();
    let distinct: Vec<_> = heads.keys().map(|queue| queue.as_bytes()).collect();
    // Each limit is another prepared statement.
    let rounded = limit.min(1 << 30).next_power_of_two();
    let direction = if from == QueueEnd::Front { "ASC" } else { "DESC" };
    let order = format!("ORDER BY ticket {direction} LIMIT {rounded}");
    for sql in db.names.dialect.each_queue(db, &distinct, &order) {
        for row in db.read_as(Role::Engine, sql).await? {
            let place = read_place(&row)?;
            if let Some(head) = heads.get_mut(place.queue.as_str()) {
                head.push(place);
            }
        }
    }
    for head in heads.values_mut() {
        head.sort();
        if from == QueueEnd::Back {
            head.reverse();
        }
        head.truncate(limit);
    }
    Ok(queues.iter().map(|queue| heads[queue.as_str()].clone()).collect())
}

pub(super) async fn summaries(
    db: &Db,
    which: QueueScope,
    after: &str,
    limit: usize,
) -> Result<Vec<QueueSummary>, StoreError> {
    let only = match which {
        QueueScope::All => "",
        QueueScope::Awaited => "HAVING MAX(ticket) <> ''",
        _ => return Err(StoreError::unsupported("queue")),
    };
    let since = "CASE WHEN ticket <> '' THEN since END";
    let sql = db.sql(format!(
        "SELECT queue, MIN(label), COUNT(*), COUNT({since}), MIN({since}) FROM {{queues}} \
        WHERE queue > ? GROUP BY queue {only} ORDER BY queue"
    ));
    let read = |mut row: Fields| {
        let queue = String::from_utf8_lossy(&row.get::<Vec<u8>>()?).into();
        let label = row.get::<String>()?.into();
        let (places, waiting): (i64, i64) = (row.get()?, row.get()?);
        let since = row.get::<Option<i64>>()?.map(Into::into);
        Ok(QueueSummary::new(queue, label, places > waiting, waiting.unsigned_abs(), since))
    };
    let rows = db.read_as(Role::Engine, sql.bind(after.as_bytes()).limit(limit)).await?;
    rows.iter().map(Fields::of).map(read).collect()
}
