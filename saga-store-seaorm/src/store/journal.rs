//! Reading records and states.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use saga_core::{
    SagaId,
    store::{ReadFrom, Record, StoreError, StoredState},
};

use crate::{
    connections::Role,
    encryption::Encryption,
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

/// This many small states come with a journal's first records, which saves most sagas a second query.
const STATES_INCLUDED: i64 = 32;
const SMALL_STATE: usize = 8192;

pub(super) async fn journals(
    db: &Db,
    from: &[(SagaId, ReadFrom)],
) -> Result<Vec<Vec<Record>>, StoreError> {
    let mut at_positions = Vec::new();
    let mut at_checkpoints = Vec::new();
    for (id, from) in from {
        match from {
            ReadFrom::Position(seq) => at_positions.push((id, *seq)),
            // Grouped under one position, only to be cut into lists.
            ReadFrom::Checkpoint => at_checkpoints.push((id, 0)),
            _ => return Err(StoreError::unsupported("place to read from")),
        }
    }
    let select = |first: &str, checkpoint: &str| {
        format!(
            "SELECT saga_id, seq, record_id, entry, CASE WHEN seq < {first} + {STATES_INCLUDED} \
            AND length(state) <= {SMALL_STATE} THEN state END, {checkpoint} FROM "
        )
    };
    let mut queries = Vec::new();
    for (first, ids) in by_position(at_positions.into_iter()) {
        let sql = db.sql(select("?", "NULL")).push("{journal} WHERE seq >= ? AND saga_id");
        queries.push((ReadFrom::Position(first), sql.bind_all([i64::from(first); 2]).any_of(ids)));
    }
    for (_, ids) in by_position(at_checkpoints.into_iter()) {
        let sql = db.sql(select("COALESCE(saga.checkpoint, 0)", "record.checkpoint"));
        let sql = sql.push(db.names.dialect.journals_from_checkpoint()).push(" WHERE saga.id");
        queries.push((ReadFrom::Checkpoint, sql.any_of(ids)));
    }
    let encryption = db.known_encryption.for_reading();
    let mut tails = HashMap::<(String, ReadFrom), Vec<Record>>::new();
    for (from, sql) in queries {
        for row in db.read_as(Role::Engine, sql).await? {
            let mut row = Fields::of(&row);
            let saga: String = row.get()?;
            let record = read_record(&encryption, &saga, row)?;
            tails.entry((saga, from)).or_default().push(record);
        }
    }
    tails.values_mut().for_each(|tail| tail.sort_unstable_by_key(|record| record.seq));
    let tail = |(id, from): &(SagaId, ReadFrom)| tails.get(&(id.as_str().into(), *from)).cloned();
    Ok(from.iter().map(|from| tail(from).unwrap_or_default()).collect())
}

/// Damage is passed on as a record that the engine will refuse, so that it stops only its own saga.
fn read_record(
    encryption: &Encryption,
    saga: &str,
    mut row: Fields,
) -> Result<Record, DatabaseError> {
    let seq = row.get::<i64>()?.try_into().unwrap_or(u32::MAX);
    let id = row.get()?;
    let stored = [(); 3].map(|()| row.get::<Option<Vec<u8>>>().unwrap_or_default());
    Ok(encryption.decrypt_record(saga, seq, id, stored))
}

pub(super) async fn states(
    db: &Db,
    of: &[(SagaId, u32)],
) -> Result<Vec<StoredState>, DatabaseError> {
    let encryption = db.known_encryption.for_reading();
    let mut states = HashMap::<(String, u32), StoredState>::new();
    for (seq, ids) in by_position(of.iter().map(|(id, seq)| (id, *seq))) {
        let sql =
            db.sql("SELECT saga_id, record_id, state FROM {journal} WHERE seq = ? AND saga_id");
        for row in db.read_as(Role::Engine, sql.bind(i64::from(seq)).any_of(ids)).await? {
            let mut row = Fields::of(&row);
            let (id, record_id): (String, _) = (row.get()?, row.get()?);
            // SQLite lets a column hold any type. Such damage must not fail the other sagas' reads.
            let state = row.get::<Option<Vec<u8>>>().unwrap_or_default();
            let state = encryption.decrypt_state(&id, seq, record_id, state);
            states.insert((id, seq), state);
        }
    }
    let state = |(id, seq): &(SagaId, u32)| states.get(&(id.as_str().into(), *seq)).cloned();
    Ok(of.iter().map(|of| state(of).unwrap_or(Ok(None))).collect())
}
