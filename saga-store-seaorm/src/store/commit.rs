//! Group commit. A batch is tried whole; only if that fails is the cause looked for.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use saga_core::store::{Append, CommitOutcome, Write};

use super::{
    batch::{Batch, Packer},
    journal::by_position,
};
use crate::{
    error::{Class, DatabaseError},
    sql::{Db, Fields, MAX_LIST},
};

pub(super) async fn commit(
    db: &Db,
    writes: &[Arc<Write>],
) -> Result<Vec<CommitOutcome>, DatabaseError> {
    let mut outcomes: Vec<Option<CommitOutcome>> = vec![None; writes.len()];
    let mut most = writes.len();
    let mut in_time = true;
    loop {
        let open: Vec<usize> = (0..writes.len()).filter(|at| outcomes[*at].is_none()).collect();
        let mut packer = Packer::default();
        let packed = open.iter().copied().filter(|at| packer.admits(&writes[*at]));
        let packed: Vec<usize> = packed.take(most).collect();
        let batch: Vec<&Write> = packed.iter().map(|at| &*writes[*at]).collect();
        let Some(&first) = packed.first() else {
            return Ok(outcomes.into_iter().flatten().collect());
        };
        let error = match db.names.dialect.commit(db, Batch::new(&batch, in_time)).await {
            Ok(()) => {
                let rows = batch.iter().map(|write| write.appends.len()).sum();
                db.count_written(rows);
                db.keep_house(rows);
                if batch.iter().any(|write| !write.messages.is_empty()) {
                    db.outbox_bell.notify_waiters();
                }
                packed.iter().for_each(|at| outcomes[*at] = Some(CommitOutcome::Committed));
                most = most.saturating_mul(2);
                continue;
            }
            Err(error) if matches!(error.class, Class::Clash | Class::BadData) => error,
            Err(error) => return Err(error),
        };
        if error.class == Class::Clash {
            let taken =
                Taken::read(db, open.iter().flat_map(|at| &writes[*at].appends).collect()).await?;
            for &at in &open {
                // A write that waits for a later batch may follow one that creates its saga.
                outcomes[at] = taken.outcome(&writes[at], packed.binary_search(&at).is_ok());
            }
            // With no other cause, the batch may have come too late for its owners' word.
            if packed.iter().any(|at| outcomes[*at].is_some()) || std::mem::take(&mut in_time) {
                continue;
            }
        }
        most = packed.len().div_ceil(2);
        if packed.len() == 1 {
            outcomes[first] = Some(match error.class {
                // What it clashed with has been purged since.
                Class::Clash => CommitOutcome::Conflict,
                _ => CommitOutcome::Rejected(error.to_string()),
            });
        }
    }
}

/// What the database holds that some appends care about.
#[derive(Default)]
struct Taken {
    write_ids: HashMap<(String, u32), i64>,
    sagas: HashSet<String>,
    keys: HashSet<(String, Vec<u8>)>,
}

impl Taken {
    /// Positions are read last. An earlier send of a start may commit meanwhile, and must not be
    /// seen to hold the key without being seen to be the same write.
    async fn read(db: &Db, appends: Vec<&Append>) -> Result<Self, DatabaseError> {
        let mut taken = Self::default();
        let mut keys = Vec::new();
        let mut continued = Vec::new();
        for append in &appends {
            match &append.identity {
                Some(new) => keys.push(new.business_key.as_bytes()),
                None => continued.push(append.saga_id.as_str()),
            }
        }
        for keys in keys.chunks(MAX_LIST) {
            let sql = db.sql("SELECT name, business_key FROM {instances} WHERE business_key");
            for row in db.read(sql.any_of(keys.iter().copied())).await? {
                let mut row = Fields::of(&row);
                taken.keys.insert((row.get()?, row.get()?));
            }
        }
        for ids in continued.chunks(MAX_LIST) {
            let sql = db.sql("SELECT id FROM {instances} WHERE id").any_of(ids.iter().copied());
            for row in db.read(sql).await? {
                taken.sagas.insert(Fields::of(&row).get()?);
            }
        }
        let positions = appends.iter().map(|append| (&append.saga_id, append.record.seq));
        for (seq, ids) in by_position(positions) {
            let sql = db.sql("SELECT saga_id, write_id FROM {journal} WHERE seq = ? AND saga_id");
            for row in db.read(sql.bind(i64::from(seq)).any_of(ids)).await? {
                let mut row = Fields::of(&row);
                taken.write_ids.insert((row.get()?, seq), row.get()?);
            }
        }
        Ok(taken)
    }

    fn outcome(&self, write: &Write, sagas_must_exist: bool) -> Option<CommitOutcome> {
        let mut created = HashSet::new();
        write.appends.iter().find_map(|append| {
            let id = append.saga_id.as_str();
            let conflicts =
                match (self.write_ids.get(&(id.into(), append.record.seq)), &append.identity) {
                    (Some(stored), _) if *stored == append.record.write_id => {
                        return Some(CommitOutcome::Committed);
                    }
                    (Some(_), _) => true,
                    (None, Some(new)) => {
                        created.insert(id);
                        self.keys
                            .contains(&(new.name.to_string(), new.business_key.as_bytes().to_vec()))
                    }
                    (None, None) => {
                        sagas_must_exist && !self.sagas.contains(id) && !created.contains(id)
                    }
                };
            conflicts.then_some(CommitOutcome::Conflict)
        })
    }
}
