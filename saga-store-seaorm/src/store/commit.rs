//! Group commit. A batch is tried whole; only if that fails is the cause looked for.

use std::{borrow::Cow, sync::Arc};

use saga_core::store::{CommitOutcome, Write};

use super::{
    batch::{Batch, Packer},
    conflicts::{Stored, is_unbroken},
};
use crate::{
    connections::Role,
    error::{Class, DatabaseError},
    outbox::order,
    sql::Db,
};

pub(super) async fn commit(
    db: &Db,
    writes: &[Arc<Write>],
) -> Result<Vec<CommitOutcome>, DatabaseError> {
    let refuse_broken =
        |write: &Arc<Write>| (!is_unbroken(write)).then_some(CommitOutcome::Conflict);
    let mut outcomes: Vec<Option<CommitOutcome>> = writes.iter().map(refuse_broken).collect();
    let encryption = db.encryption(Role::Engine).await?;
    let mut writes = Cow::Borrowed(writes);
    if encryption.is_on() {
        for (write, outcome) in writes.to_mut().iter_mut().zip(&mut outcomes) {
            match db.encrypt_write(&encryption, write).await? {
                Ok(encrypted) => *write = Arc::new(encrypted),
                Err(cause) => *outcome = Some(CommitOutcome::NoKey(cause)),
            }
        }
    }
    let mut batch_size = writes.len();
    loop {
        let open: Vec<usize> = (0..writes.len()).filter(|at| outcomes[*at].is_none()).collect();
        let mut packer = Packer::default();
        let packed = open.iter().copied().filter(|at| packer.admits(&writes[*at]));
        let packed: Vec<usize> = packed.take(batch_size).collect();
        let batch: Vec<&Write> = packed.iter().map(|at| &*writes[*at]).collect();
        let Some(&first) = packed.first() else {
            return Ok(outcomes.into_iter().flatten().collect());
        };
        let error = match commit_batch(db, &batch).await {
            Ok(()) => {
                packed.iter().for_each(|at| outcomes[*at] = Some(CommitOutcome::Committed));
                batch_size = batch_size.saturating_mul(2);
                continue;
            }
            Err(error) if matches!(error.class, Class::Conflict | Class::BadData) => error,
            Err(error) => return Err(error),
        };
        if error.class == Class::Conflict {
            let stored = Stored::read(db, open.iter().map(|at| &*writes[*at]).collect()).await?;
            for &at in &open {
                // The predecessor of a write that is not in this batch may be in it.
                let needs_predecessor = packed.binary_search(&at).is_ok();
                outcomes[at] = stored.outcome(&writes[at], needs_predecessor);
            }
            if packed.iter().any(|at| outcomes[*at].is_some()) {
                continue;
            }
        }
        // The cause is not known, so halve the batch until one write is left.
        batch_size = packed.len().div_ceil(2);
        if packed.len() == 1 {
            outcomes[first] = Some(match error.class {
                // What it conflicted with has been purged since.
                Class::Conflict => CommitOutcome::Conflict,
                _ => CommitOutcome::Rejected(error.to_string()),
            });
        }
    }
}

async fn commit_batch(db: &Db, writes: &[&Write]) -> Result<(), DatabaseError> {
    let has_messages = writes.iter().any(|write| !write.messages.is_empty());
    let mut queued_at = 0;
    if has_messages {
        queued_at = order::next_stamp(&db.read_as(Role::Engine, order::query(db)).await?)?;
    }
    db.commit(Batch::new(writes, queued_at)).await?;
    let rows = writes.iter().map(|write| write.appends.len()).sum();
    db.count_written(rows);
    db.run_maintenance(rows);
    if has_messages {
        db.outbox_filled.notify_waiters();
    }
    Ok(())
}
