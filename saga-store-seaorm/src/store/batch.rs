//! Writes for distinct sagas, gathered into rows for each table.

use std::time::SystemTime;

use foldhash::HashSet;
use saga_core::{
    Timestamp,
    store::{Append, Write},
};
use sea_orm::{ConnectionTrait, DatabaseTransaction};

use super::tables::{
    IDENTITY_COLUMNS, INSTANCES, JOURNAL, OUTBOX, SIGNALS, instance_row, journal_row, outbox_row,
};
use crate::{
    dialect::Stage,
    error::{Class, DatabaseError},
    sql::{Db, Fields, Rows},
};

/// Rows are sorted by the key that they lock, so that batches do not deadlock each other.
pub(crate) struct Batch<'a> {
    /// The sagas that must exist, and whether each is among the `projections`.
    pub continued: Vec<(&'a str, bool)>,
    /// Stands in for the other sagas that it continues: it must be committed before this time.
    pub deadline: Option<i64>,
    /// Replace those of existing sagas, by an insert that ends in [`Batch::on_conflict`].
    pub projections: Rows<'a>,
    pub inserts: [Rows<'a>; 4],
    pub consumed: Vec<i64>,
    pub bytes: usize,
}

impl<'a> Batch<'a> {
    /// With `in_time`, a saga's owner is taken at its word that the saga exists.
    pub fn new(writes: &[&'a Write], in_time: bool) -> Self {
        let mut appends = Vec::with_capacity(writes.len());
        for write in writes {
            let owned_until = write.owned_until.filter(|_| in_time).map(Timestamp::as_millis);
            appends.extend(write.appends.iter().map(|append| (append, owned_until)));
        }
        appends.sort_by_key(|(append, _)| &append.saga_id);
        let mut deadline = None::<i64>;
        let mut continued = Vec::new();
        let mut projections = Rows::new(&INSTANCES);
        let [mut instances, mut journal, mut signals, mut outbox] =
            [&INSTANCES, &JOURNAL, &SIGNALS, &OUTBOX].map(Rows::new);
        let mut created = Vec::new();
        journal.cells.reserve(appends.len() * JOURNAL.columns.len());
        for saga in appends.chunk_by(|(a, _), (b, _)| a.saga_id == b.saga_id) {
            let (Append { saga_id: id, identity, .. }, owned_until) = saga[0];
            saga.iter().for_each(|(append, _)| journal.push(journal_row(id, &append.record)));
            let projection = saga.iter().rev().find_map(|(append, _)| append.projection.as_ref());
            if let Some(new) = identity.as_ref().zip(projection) {
                created.push((id, new));
                continue;
            }
            projection.inspect(|changed| projections.push(instance_row(id, None, changed)));
            match owned_until {
                Some(until) => deadline = Some(deadline.map_or(until, |sooner| sooner.min(until))),
                None => continued.push((id.as_str(), projection.is_some())),
            }
        }
        created.sort_by_key(|(_, (identity, _))| (&identity.business_key, &identity.name));
        for (id, (identity, projection)) in created {
            instances.push(instance_row(id, Some(identity), projection));
        }
        let mut consumed = Vec::new();
        for write in writes {
            for (to, body) in &write.branch_messages {
                signals.push([to.as_str().into(), body[..].into()]);
            }
            write.messages.iter().for_each(|message| outbox.push(outbox_row(message)));
            consumed.extend(&write.consumed);
        }
        consumed.sort_unstable();
        let bytes = writes.iter().map(|write| write.size()).sum();
        Self {
            continued,
            deadline,
            projections,
            inserts: [instances, journal, signals, outbox],
            consumed,
            bytes,
        }
    }

    pub fn on_conflict(db: &Db) -> String {
        let changing = INSTANCES.columns[IDENTITY_COLUMNS..].iter().map(|column| column.name);
        db.names.dialect.on_conflict("id", &changing.collect::<Vec<_>>())
    }

    /// Runs it in the transaction or savepoint that `begin` opens, and ends that.
    pub async fn commit_in(
        self,
        db: &Db,
        begin: impl Future<Output = Result<DatabaseTransaction, DatabaseError>>,
    ) -> Result<(), DatabaseError> {
        run(db.names.dialect.plan(db, self)?, begin.await?).await
    }
}

async fn run(stages: Vec<Stage>, transaction: DatabaseTransaction) -> Result<(), DatabaseError> {
    let statements = async {
        for stage in stages {
            let holds = match stage {
                Stage::Change(statement) => {
                    transaction.execute_raw(statement).await.map(|_| true)?
                }
                Stage::Count(query, expected) => {
                    let row = transaction.query_all_raw(query).await?.pop();
                    row.map(|row| Fields::of(&row).get()).transpose()?
                        == i64::try_from(expected).ok()
                }
                Stage::Before(deadline) => {
                    Timestamp::from(SystemTime::now()).as_millis() < deadline
                }
            };
            if !holds {
                return Err(DatabaseError::new(Class::Clash, "a saga may be gone"));
            }
        }
        Ok(())
    };
    match statements.await {
        Ok(()) => Ok(transaction.commit().await?),
        Err(error) => {
            // The server may have rolled back already, and the first error is the cause.
            transaction.rollback().await.ok();
            Err(error)
        }
    }
}

/// Picks writes that can share a batch: no two for one saga or business key, and not too many bytes.
#[derive(Default)]
pub(super) struct Packer<'a> {
    sagas: HashSet<&'a str>,
    keys: HashSet<(&'a str, &'a str)>,
    bytes: usize,
}

impl<'a> Packer<'a> {
    const BYTES: usize = 8 << 20;

    /// A write that is left out still keeps later ones for its sagas out, so they stay in order.
    pub fn admits(&mut self, write: &'a Write) -> bool {
        let key = |append: &'a Append| {
            append.identity.as_ref().map(|new| (new.name.as_str(), new.business_key.as_str()))
        };
        let overlaps = write.appends.iter().any(|append| {
            self.sagas.contains(append.saga_id.as_str())
                || key(append).is_some_and(|key| self.keys.contains(&key))
        });
        self.sagas.extend(write.appends.iter().map(|append| append.saga_id.as_str()));
        self.keys.extend(write.appends.iter().filter_map(key));
        let admitted = !overlaps && self.bytes < Self::BYTES;
        self.bytes += if admitted { write.size() } else { 0 };
        admitted
    }
}
