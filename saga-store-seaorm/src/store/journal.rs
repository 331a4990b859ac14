//! Reading records and states.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bytes::Bytes;
use saga_core::{SagaId, store::Record};

use crate::{
    error::DatabaseError,
    sql::{Db, Fields, MAX_LIST},
};

/// Groups sagas by position, in lists that are short enough for one query.
pub(super) fn by_position<'a>(
    positions: impl Iterator<Item = (&'a SagaId, u32)>,
) -> Vec<(u32, Vec<&'a str>)> {
    let mut groups = BTreeMap::<u32, BTreeSet<&str>>::new();
    for (id, seq) in positions {
        groups.entry(seq).or_default().insert(id.as_str());
    }
    let mut lists = Vec::new();
    for (seq, ids) in groups {
        lists.extend(Vec::from_iter(ids).chunks(MAX_LIST).map(|ids| (seq, ids.to_vec())));
    }
    lists
}

/// The first few small states come along, which saves most sagas a second query.
pub(super) async fn journals(
    db: &Db,
    from: &[(SagaId, u32)],
) -> Result<Vec<Vec<Record>>, DatabaseError> {
    let select = "SELECT saga_id, seq, write_id, entry, \
        CASE WHEN seq < ? AND length(state) <= 8192 THEN state END \
        FROM {journal} WHERE seq >= ? AND saga_id";
    let mut tails = HashMap::<(String, u32), Vec<Record>>::new();
    for (first, ids) in by_position(from.iter().map(|(id, seq)| (id, *seq))) {
        let sql = db.sql(select).bind(i64::from(first) + 32).bind(i64::from(first));
        for row in db.read(sql.any_of(ids)).await? {
            let mut row = Fields::of(&row);
            let tail = tails.entry((row.get()?, first)).or_default();
            // The engine reports a position that is out of place, for this saga alone.
            let seq = row.get::<i64>()?.try_into().unwrap_or(u32::MAX);
            let mut record =
                Record::new(seq, row.get()?, row.get::<Vec<u8>>().unwrap_or_default().into());
            record.state = row.get::<Option<Vec<u8>>>().unwrap_or_default().map(Bytes::from);
            tail.push(record);
        }
    }
    tails.values_mut().for_each(|tail| tail.sort_unstable_by_key(|record| record.seq));
    let tail = |(id, seq): &(SagaId, u32)| tails.get(&(id.as_str().into(), *seq)).cloned();
    Ok(from.iter().map(|from| tail(from).unwrap_or_default()).collect())
}

pub(super) async fn states(
    db: &Db,
    of: &[(SagaId, u32)],
) -> Result<Vec<Option<Bytes>>, DatabaseError> {
    let mut states = HashMap::<(String, u32), Option<Bytes>>::new();
    for (seq, ids) in by_position(of.iter().map(|(id, seq)| (id, *seq))) {
        let sql = db.sql("SELECT saga_id, state FROM {journal} WHERE seq = ? AND saga_id");
        for row in db.read(sql.bind(i64::from(seq)).any_of(ids)).await? {
            let mut row = Fields::of(&row);
            let id = row.get()?;
            // SQLite lets a column hold any type. Such damage must not fail the other sagas' reads.
            let state = row.get::<Option<Vec<u8>>>().unwrap_or_default();
            states.insert((id, seq), state.map(Bytes::from));
        }
    }
    Ok(of.iter().map(|(id, seq)| states.get(&(id.as_str().into(), *seq))?.clone()).collect())
}
