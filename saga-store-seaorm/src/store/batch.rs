//! Writes for distinct sagas, gathered into rows for each table.

use foldhash::HashSet;
use saga_core::store::{Append, Label, Place, QueuedBranchMessage, Write};
use sea_orm::{ConnectionTrait, DatabaseTransaction};

use super::rows::{business_key_row, instance_row, journal_row, label_row, outbox_rows, place_row};
use crate::{
    dialect::Stage,
    error::{Class, DatabaseError},
    schema::tables::{
        BRANCH_MESSAGES, IDENTITY_COLUMNS, INSTANCES, JOURNAL, LABELS, NAMES, QUEUES,
    },
    sql::{Db, Fields, Rows},
};

/// Rows are sorted by the key that they lock, so that batches do not deadlock each other.
pub(crate) struct Batch<'a> {
    /// The records that must be stored already.
    pub predecessors: Vec<Predecessor<'a>>,
    /// Replace those of existing sagas, by an insert that ends in [`Batch::on_conflict`].
    pub projections: Rows<'a>,
    pub inserts: [Rows<'a>; 7],
    /// The labels that are not exclusive, for an insert that ends in [`Batch::unless_labelled`].
    pub shared_labels: Rows<'a>,
    pub old_labels: Vec<&'a Label>,
    pub old_places: Vec<&'a Place>,
    pub consumed: Vec<&'a QueuedBranchMessage>,
    pub bytes: usize,
}

pub(crate) struct Predecessor<'a> {
    pub saga_id: &'a str,
    pub seq: i64,
    pub id: i64,
}

impl<'a> Batch<'a> {
    /// `queued_at` stamps the first of the writes' messages, if they have any.
    pub fn new(writes: &[&'a Write], queued_at: i64) -> Self {
        let mut appends: Vec<&Append> = writes.iter().flat_map(|write| &write.appends).collect();
        appends.sort_by_key(|append| &append.saga_id);
        let mut predecessors = Vec::with_capacity(appends.len());
        let mut projections = Rows::new(&INSTANCES);
        let mut instances = Rows::new(&INSTANCES);
        let mut journal = Rows::new(&JOURNAL);
        if appends.iter().all(|append| append.record.checkpoint.is_none()) {
            // The last column is the checkpoint, and sending NULLs for it is not free.
            journal.width -= 1;
        }
        let mut roots = Vec::new();
        journal.cells.reserve(appends.len() * journal.width);
        for saga in appends.chunk_by(|a, b| a.saga_id == b.saga_id) {
            let Append { saga_id: id, record, predecessor, identity, .. } = saga[0];
            saga.iter().for_each(|append| journal.push(journal_row(id, &append.record)));
            let projection = saga.iter().rev().find_map(|append| append.projection.as_ref());
            if let Some((identity, projection)) = identity.as_ref().zip(projection) {
                instances.push(instance_row(id, Some(identity), projection));
                roots.extend(identity.root.is_none().then_some((id, identity)));
                continue;
            }
            projection.inspect(|changed| projections.push(instance_row(id, None, changed)));
            let seq = i64::from(record.seq) - 1;
            predecessors.push(Predecessor {
                saga_id: id.as_str(),
                seq,
                id: predecessor.unwrap_or(0),
            });
        }
        roots.sort_by_key(|(_, saga)| (&saga.business_key, &saga.name));
        let mut names = Rows::new(&NAMES);
        roots.into_iter().for_each(|(id, saga)| names.push(business_key_row(id, saga)));

        let mut branch_messages = Rows::new(&BRANCH_MESSAGES);
        for (to, body) in writes.iter().flat_map(|write| &write.branch_messages) {
            branch_messages.push([to.as_str().into(), body[..].into()]);
        }
        let outbox = outbox_rows(writes.iter().flat_map(|write| &write.messages), queued_at);
        let mut consumed: Vec<_> = writes.iter().flat_map(|write| &write.consumed).collect();
        consumed.sort_unstable_by_key(|message| message.id);
        let (mut exclusive_labels, mut shared_labels) = (Rows::new(&LABELS), Rows::new(&LABELS));
        for label in sorted(writes, |write| &write.labels) {
            if label.is_exclusive { &mut exclusive_labels } else { &mut shared_labels }
                .push(label_row(label));
        }
        let mut places = Rows::new(&QUEUES);
        for place in sorted(writes, |write| &write.places) {
            places.push(place_row(place));
        }
        Self {
            shared_labels,
            old_labels: sorted(writes, |write| &write.old_labels),
            old_places: sorted(writes, |write| &write.old_places),
            predecessors,
            projections,
            inserts: [names, instances, journal, exclusive_labels, places, branch_messages, outbox],
            consumed,
            bytes: writes.iter().map(|write| write.size()).sum(),
        }
    }

    pub fn on_conflict(db: &Db) -> String {
        let changing = INSTANCES.columns[IDENTITY_COLUMNS..].iter().map(|column| column.name);
        db.names.dialect.on_conflict("id", &changing.collect::<Vec<_>>())
    }

    pub fn unless_labelled(db: &Db) -> String {
        db.names.dialect.on_conflict(LABELS.primary_key, &["saga_id"])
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

fn sorted<'a, T: Ord>(writes: &[&'a Write], part: fn(&'a Write) -> &'a Vec<T>) -> Vec<&'a T> {
    let mut all: Vec<_> = writes.iter().copied().flat_map(part).collect();
    all.sort_unstable();
    all
}

async fn run(stages: Vec<Stage>, transaction: DatabaseTransaction) -> Result<(), DatabaseError> {
    let statements = async {
        for Stage { statement, expected } in stages {
            let Some(expected) = expected else {
                transaction.execute_raw(statement).await?;
                continue;
            };
            check_count(Fields::first(&transaction.query_all_raw(statement).await?)?, expected)?;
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

/// Judges a query that counts the rows on which a batch depends.
pub(crate) fn check_count(found: i64, expected: usize) -> Result<(), DatabaseError> {
    let missing = || DatabaseError::new(Class::Conflict, "a row that it depends on is missing");
    (found == expected as i64).then_some(()).ok_or_else(missing)
}

/// Picks writes that can share a batch: no two for one saga, key, lock or message, and not too many bytes.
#[derive(Default)]
pub(super) struct Packer<'a> {
    sagas: HashSet<&'a str>,
    keys: HashSet<(&'a str, &'a str)>,
    locks: HashSet<&'a str>,
    consumed: HashSet<i64>,
    bytes: usize,
}

impl<'a> Packer<'a> {
    const BYTES: usize = 8 << 20;

    /// Once a write is left out, so are later ones for the same sagas, which keeps them in order.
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
        let repeats = write.consumed.iter().filter(|one| !self.consumed.insert(one.id)).count();
        let taken = write.places.iter().filter(|place| place.holds());
        let rivals = taken.filter(|place| !self.locks.insert(&place.queue)).count();
        let admitted = !overlaps && repeats + rivals == 0 && self.bytes < Self::BYTES;
        self.bytes += if admitted { write.size() } else { 0 };
        admitted
    }
}
