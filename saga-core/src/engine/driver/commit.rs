//! Committing a driver's entry, and what it does when the store will not take it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::sleep;

use super::{
    fork::AdmittedBranch,
    lost_commits::Known,
    state::{Driver, Lost, POSTPONEMENT},
};
use crate::{
    engine::{
        admission::SMALL,
        error::Error,
        journal::{Draft, Journal},
        node::Node,
    },
    model::{
        entry::Change,
        failure::{Cause, Failure},
        ids::NodeId,
        message::Message,
    },
    store::{CommitOutcome, ReadFrom, Write},
};

/// A large write that takes this long may never be stored.
const SLOW: Duration = Duration::from_secs(1);

/// What is committed together with an attempt's result.
#[derive(Default)]
pub(super) struct Attachments {
    pub messages: Vec<Message>,
    /// The first state of each branch.
    pub branches: Vec<Bytes>,
}

impl Driver<'_> {
    pub async fn commit(&mut self, change: Change) -> Result<(), Lost> {
        self.commit_with(change.into(), Attachments::default()).await
    }

    /// Appends after the head. After a conflict it appends again, unless the saga has changed hands.
    pub(super) async fn commit_with(
        &mut self,
        mut draft: Draft,
        mut attachments: Attachments,
    ) -> Result<(), Lost> {
        let node = self.node;
        let append_lock = self.permit.active.saga.append_lock.clone();
        let owner = self.journal.instance.owner;
        loop {
            let me = node.lease.acquire(None).await;
            let mut locked = Some(append_lock.lock().await);
            let known = Known::of(&self.journal);
            let outcome = match self.prepare_write(draft.clone(), &attachments, me) {
                Err(error) => CommitOutcome::Rejected(error.to_string()),
                Ok((write, mut branches)) => {
                    let write = Arc::new(write);
                    let outcome = if attachments.branches.is_empty() && write.size() <= SMALL {
                        node.commit(&self.journal, &write).await?
                    } else {
                        let on_slow = || {
                            locked = None;
                            branches.iter_mut().for_each(AdmittedBranch::release_slot);
                        };
                        Box::pin(commit_large(node, &self.journal, &write, on_slow)).await?
                    };
                    if outcome == CommitOutcome::Committed {
                        self.committed.keep(write);
                        branches.into_iter().for_each(|branch| branch.spawn(node));
                        self.feed_listener();
                        return Ok(());
                    }
                    outcome
                }
            };
            let was_restored = Box::pin(self.reload_after(known)).await?;
            drop(locked);
            self.check_kept(owner)?;
            // The reason to stop may have been a state that was missing only until now.
            if was_restored && matches!(draft.change, Change::Stopped { .. }) {
                return Ok(());
            }
            if let CommitOutcome::Rejected(reason) = outcome {
                tracing::error!(reason, "a saga's entry was rejected");
                if !matches!(draft.change, Change::Done { .. }) {
                    sleep(POSTPONEMENT).await;
                }
                draft = instead_of(draft.change, &reason).into();
                attachments = Attachments::default();
            }
        }
    }

    fn prepare_write(
        &mut self,
        draft: Draft,
        attachments: &Attachments,
        me: NodeId,
    ) -> Result<(Write, Vec<AdmittedBranch>), Error> {
        let node = self.node;
        let delivered = self.listener.as_ref().map_or(0, |listener| listener.delivered());
        let journal = Arc::make_mut(&mut self.journal);
        let next_fork = journal.instance.forks.len();
        let mut write = journal.append(draft, node.clock.now(), &node.catalog.graphs, |saga| {
            Some(node.custody(me, &self.permit, saga, delivered))
        })?;
        write.messages.clone_from(&attachments.messages);
        let admitted = self.add_branches(next_fork, &attachments.branches, me, &mut write)?;
        Ok((write, admitted))
    }
}

/// Commits a fork or a large state, and calls `on_slow` if that takes long.
///
/// Such a write may time out before the store sees that it conflicts, so this looks for a rival
/// entry itself. A cancel then ends a fork that can never be stored.
async fn commit_large(
    node: &Node,
    journal: &Arc<Journal>,
    write: &Arc<Write>,
    on_slow: impl FnOnce(),
) -> Result<CommitOutcome, Error> {
    let saga = &journal.instance;
    let overtaken = async {
        sleep(SLOW).await;
        on_slow();
        loop {
            let stored = node.journals.records(&saga.id, ReadFrom::Position(saga.head)).await?;
            if stored.first().is_some_and(|record| !journal.ends_with(record)) {
                return Ok(CommitOutcome::Conflict);
            }
            sleep(SLOW).await;
        }
    };
    tokio::select! {
        biased;
        outcome = node.commit(journal, write) => outcome,
        outcome = overtaken => outcome,
    }
}

/// What to store when the database will not take an attempt's result. Any other entry is small, and
/// is sent again.
fn instead_of(rejected: Change, reason: &str) -> Change {
    let (step, cause) = match &rejected {
        Change::Done { step, .. } => (step.clone(), Cause::Unstorable),
        Change::Failed { failure, .. } if failure.cause() != Cause::Unstorable => {
            (failure.step().into(), Cause::Manual)
        }
        _ => return rejected,
    };
    let failure = Failure::new(&step, cause, format!("its result could not be stored: {reason}"));
    Change::Failed { failure, retry_at: None, hints: Default::default() }
}
