//! Stores a saga's entries again after the database has lost them, as it can in a failover.

use std::{collections::VecDeque, sync::Arc};

use super::state::{Driver, Lost};
use crate::{
    engine::{
        error::Error,
        journal::{Head, Journal},
        telemetry::metrics,
    },
    model::time::Timestamp,
    store::{CommitOutcome, Write},
};

/// Older writes are let go past this size. If those are lost, their steps run again.
const BUDGET: usize = 64 << 10;

/// The last writes that a driver has committed, oldest first.
#[derive(Default)]
pub(crate) struct CommittedWrites {
    writes: VecDeque<Arc<Write>>,
    bytes: usize,
}

impl CommittedWrites {
    pub fn keep(&mut self, write: Arc<Write>) {
        // It records what another saga did, and that saga's entries may be lost for good.
        if !write.consumed.is_empty() {
            return;
        }
        if self.writes.is_empty() {
            self.writes.reserve(8);
        }
        self.bytes += write.size();
        self.writes.push_back(write);
        while self.bytes > BUDGET
            && let Some(oldest) = self.writes.pop_front()
        {
            self.bytes -= oldest.size();
        }
    }
}

/// The last entry that a driver knows to be committed.
#[derive(Clone, Copy)]
pub(super) struct Known {
    head: Head,
    at: Timestamp,
}

impl Known {
    pub fn of(journal: &Journal) -> Self {
        Self { head: journal.head(), at: journal.instance.updated_at }
    }
}

impl Driver<'_> {
    /// Reads the saga after a write has failed, and returns whether entries had to be stored again.
    ///
    /// It fails if the stored history is not the one that this driver has followed.
    pub(super) async fn reload_after(&mut self, known: Known) -> Result<bool, Lost> {
        let journals = &self.node.journals;
        let id = self.journal.instance.id.clone();
        if let Some(journal) = journals.load_after(&id, known.head).await? {
            self.journal = journal;
            return Ok(false);
        }
        self.node.wakeups.store_recovered.notify_one();
        if self.store_again(known).await?
            && let Some(journal) = journals.load_after(&id, known.head).await?
        {
            tracing::warn!(saga.id = %id, "the store had lost committed entries; they are stored again");
            metrics::count_lost_commits("restored");
            self.journal = journal;
            return Ok(true);
        }
        tracing::error!(saga.id = %id, "the store no longer has this saga's last entries");
        metrics::count_lost_commits("dropped");
        self.was_cut_back = true;
        Err(Lost)
    }

    /// A write that is still stored meets its own record, and changes nothing.
    async fn store_again(&mut self, known: Known) -> Result<bool, Error> {
        let node = self.node;
        // While this node was cut off, another may have finished the saga and purged it.
        if known.at < node.journals.purged_before().await? {
            return Ok(false);
        }
        for write in &self.committed.writes {
            if node.journals.commit(write.clone()).await? != CommitOutcome::Committed {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
