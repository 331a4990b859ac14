//! Writes for distinct sagas, gathered into rows for each table.

use std::collections::HashSet;

use saga_core::store::{Append, Write};
use sea_orm::{ConnectionTrait, DatabaseTransaction};

use super::tables::{
    IDENTITY_COLUMNS, INSTANCES, JOURNAL, OUTBOX, SIGNALS, instance_row, journal_row, outbox_row,
};
use crate::{
    dialect::Plan,
    error::{Class, DatabaseError},
    sql::{Db, Fields, Rows},
};

/// Rows are sorted by the key that they lock, so that batches do not deadlock each other.
pub(crate) struct Batch {
    /// The sagas that must exist, and whether each is among the `projections`.
    pub continued: Vec<(String, bool)>,
    /// Replace those of existing sagas, by an insert that ends in [`Batch::on_conflict`].
    pub projections: Rows,
    pub inserts: [Rows; 4],
    pub consumed: Vec<i64>,
    pub bytes: usize,
}

impl Batch {
    pub fn new(writes: &[&Write]) -> Self {
        let mut appends: Vec<&Append> = writes.iter().flat_map(|write| &write.appends).collect();
        appends.sort_by_key(|append| &append.saga_id);
        let (mut continued, mut projections) = (Vec::new(), Rows::new(&INSTANCES));
        let [mut instances, mut journal, mut signals, mut outbox] =
            [&INSTANCES, &JOURNAL, &SIGNALS, &OUTBOX].map(Rows::new);
        let mut created = Vec::new();
        for saga in appends.chunk_by(|a, b| a.saga_id == b.saga_id) {
            let id = &saga[0].saga_id;
            saga.iter().for_each(|append| journal.push(journal_row(id, &append.record)));
            let projection = saga.iter().rev().find_map(|append| append.projection.as_ref());
            if let Some(new) = saga[0].identity.as_ref().zip(projection) {
                created.push((id, new));
            } else {
                continued.push((id.as_str().to_owned(), projection.is_some()));
                projection.inspect(|changed| projections.push(instance_row(id, None, changed)));
            }
        }
        created.sort_by_key(|(_, (identity, _))| (&identity.business_key, &identity.name));
        for (id, (identity, projection)) in created {
            instances.push(instance_row(id, Some(identity), projection));
        }
        let mut consumed = Vec::new();
        for write in writes {
            for (to, body) in &write.signals {
                signals.push([to.as_str().into(), body.to_vec().into()]);
            }
            write.messages.iter().for_each(|message| outbox.push(outbox_row(message)));
            consumed.extend(&write.consumed);
        }
        consumed.sort_unstable();
        let bytes = writes.iter().map(|write| write.size()).sum();
        Self {
            continued,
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

    /// Commits it whole or not at all.
    pub async fn commit(self, db: &Db) -> Result<(), DatabaseError> {
        match db.names.dialect.plan(db, self)? {
            Plan::Single(statement) => db.write(statement).await,
            plan => run(plan, db.begin().await?).await,
        }
    }

    /// Runs it in a transaction or savepoint, and ends that.
    pub async fn commit_in(
        self,
        db: &Db,
        within: DatabaseTransaction,
    ) -> Result<(), DatabaseError> {
        run(db.names.dialect.plan(db, self)?, within).await
    }
}

async fn run(plan: Plan, transaction: DatabaseTransaction) -> Result<(), DatabaseError> {
    let (counts, changes) = match plan {
        Plan::Single(statement) => (Vec::new(), vec![statement]),
        Plan::Several { counts, changes } => (counts, changes),
    };
    let statements = async {
        for (count, expected) in counts {
            let row = transaction.query_all_raw(count).await?.pop();
            if row.map(|row| Fields::of(&row).get()).transpose()? != i64::try_from(expected).ok() {
                return Err(DatabaseError::new(Class::Clash, "a saga is gone"));
            }
        }
        for change in changes {
            transaction.execute_raw(change).await?;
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
