//! Finds which writes of a batch conflict, and which were committed by an earlier call.

use std::collections::{HashMap, HashSet};

use saga_core::store::{Append, CommitOutcome, Place, Write};

use super::{journal::by_position, rows::BUSINESS_KEYS};
use crate::{
    connections::Role,
    error::DatabaseError,
    sql::{Db, Fields, MAX_LIST},
};

/// Whether each append that follows another of its saga in the write names that one as its predecessor.
pub(super) fn is_unbroken(write: &Write) -> bool {
    let mut last = HashMap::new();
    write.appends.len() < 2
        || write.appends.iter().all(|Append { saga_id, record, predecessor, .. }| {
            last.insert(saga_id, record).is_none_or(|before| {
                before.seq.checked_add(1) == Some(record.seq) && *predecessor == Some(before.id)
            })
        })
}

/// What the database holds that some appends depend on.
#[derive(Default)]
pub(super) struct Stored {
    /// By saga and position.
    record_ids: HashMap<(String, u32), i64>,
    /// Sagas' names with their business keys.
    keys: HashSet<(String, Vec<u8>)>,
    /// The queues of locks that are held.
    held: HashSet<Vec<u8>>,
}

impl Stored {
    /// Keys and locks are read before records. An earlier send of a write may commit between the
    /// reads, and in the other order it would seem to be a rival that holds them.
    pub async fn read(db: &Db, writes: Vec<&Write>) -> Result<Self, DatabaseError> {
        let mut stored = Self::default();
        let places = writes.iter().flat_map(|write| &write.places);
        let locks: Vec<_> = places.filter(|it| it.holds()).map(|it| it.queue.as_bytes()).collect();
        for locks in locks.chunks(MAX_LIST) {
            let sql = db.sql("SELECT queue FROM {queues} WHERE ticket = '' AND queue");
            for row in db.read_as(Role::Engine, sql.any_of(locks.iter().copied())).await? {
                stored.held.insert(Fields::of(&row).get()?);
            }
        }
        let appends: Vec<_> = writes.iter().flat_map(|write| &write.appends).collect();
        let new_sagas = appends.iter().filter_map(|append| append.identity.as_ref());
        let roots = new_sagas.filter(|saga| saga.root.is_none());
        let keys: Vec<_> = roots.map(|saga| saga.business_key.as_bytes()).collect();
        for keys in keys.chunks(MAX_LIST) {
            let sql =
                db.sql(format!("SELECT scope, value FROM {{names}} {BUSINESS_KEYS} AND value"));
            for row in db.read_as(Role::Engine, sql.any_of(keys.iter().copied())).await? {
                let mut row = Fields::of(&row);
                stored.keys.insert((row.get()?, row.get()?));
            }
        }
        let positions = appends.iter().flat_map(|Append { saga_id, record, .. }| {
            [record.seq.checked_sub(1), Some(record.seq)]
                .into_iter()
                .flatten()
                .map(move |seq| (saga_id, seq))
        });
        for (seq, ids) in by_position(positions) {
            let sql = db.sql("SELECT saga_id, record_id FROM {journal} WHERE seq = ? AND saga_id");
            for row in db.read_as(Role::Engine, sql.bind(i64::from(seq)).any_of(ids)).await? {
                let mut row = Fields::of(&row);
                stored.record_ids.insert((row.get()?, seq), row.get()?);
            }
        }
        Ok(stored)
    }

    /// `None` if nothing that is stored stands in the write's way.
    pub fn outcome(&self, write: &Write, needs_predecessor: bool) -> Option<CommitOutcome> {
        let mut sagas = HashSet::new();
        let of_records = write.appends.iter().find_map(
            |Append { saga_id, record, predecessor, identity, .. }| {
                let id_at = |seq| self.record_ids.get(&(saga_id.to_string(), seq)).copied();
                let is_first_of_saga = sagas.insert(saga_id);
                let conflicts = match (id_at(record.seq), identity) {
                    (Some(id), _) if id == record.id => return Some(CommitOutcome::Committed),
                    (Some(_), _) => true,
                    (None, Some(new)) => {
                        let key = (new.name.to_string(), new.business_key.as_bytes().to_vec());
                        new.root.is_none() && self.keys.contains(&key)
                    }
                    (None, None) => {
                        let before = record.seq.checked_sub(1).and_then(id_at);
                        needs_predecessor
                            && is_first_of_saga
                            && (before.is_none() || before != *predecessor)
                    }
                };
                conflicts.then_some(CommitOutcome::Conflict)
            },
        );
        let is_taken = |place: &Place| place.holds() && self.held.contains(place.queue.as_bytes());
        of_records.or_else(|| write.places.iter().any(is_taken).then_some(CommitOutcome::Conflict))
    }
}
