//! Committing a driver's entry, and what it does when the store will not take it.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{
    correlation::free_correlations,
    fork::AdmittedBranch,
    lost_commits::Known,
    signal::rejection,
    state::{Driver, Lost, POSTPONEMENT},
};
use crate::{
    engine::{
        admission::SMALL,
        background::unreadable::{Found, leave_for_key},
        error::Error,
        journal::{Draft, FirstState, Journal},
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
    pub branches: Vec<FirstState>,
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
            let mut outcome = match self.prepare_write(draft.clone(), &attachments, me) {
                Err(error) => CommitOutcome::Rejected(error.to_string()),
                Ok((write, mut branches)) => {
                    let write = Arc::new(write);
                    let outcome = if attachments.branches.is_empty() && write.size() <= SMALL {
                        self.permit.during(pin!(node.commit(&self.journal, &write))).await?
                    } else {
                        let on_slow = || {
                            locked = None;
                            branches.iter_mut().for_each(AdmittedBranch::release_slot);
                        };
                        let mut commit =
                            Box::pin(commit_large(node, &self.journal, &write, on_slow));
                        self.permit.during(commit.as_mut()).await?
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
            if let CommitOutcome::NoKey(cause) = &outcome {
                let id = &self.journal.instance.id;
                Box::pin(leave_for_key(node, id, Found::Claimable(owner), cause)).await;
                return Err(Lost);
            }
            let was_restored = Box::pin(self.reload_after(known)).await?;
            drop(locked);
            // While this node's claim was on its way, another may have run steps and let go again.
            self.first_own_entry = self.journal.instance.head + 1;
            self.check_kept(owner)?;
            // The reason to stop may have been a state that was missing only until now.
            if was_restored && matches!(draft.change, Change::Stopped { .. }) {
                return Ok(());
            }
            // The lock may have been taken, or the step may not be due any more.
            if matches!(draft.change, Change::LockRequested { .. }) {
                if outcome != CommitOutcome::Conflict {
                    sleep(POSTPONEMENT).await;
                }
                return Ok(());
            }
            let is_answer =
                matches!(draft.change, Change::SignalAnswered { .. } | Change::SpareState);
            // What another writer has added may change a signal's answer.
            if is_answer
                && (outcome == CommitOutcome::Conflict
                    || self.journal.instance.due_signal().is_none())
            {
                return Ok(());
            }
            if outcome == CommitOutcome::Conflict && !draft.labels.correlated.is_empty() {
                match Box::pin(free_correlations(
                    node,
                    &self.journal.instance,
                    &draft.labels.correlated,
                ))
                .await
                {
                    Ok(taken) => outcome = taken.map_or(outcome, CommitOutcome::Rejected),
                    Err(_) => sleep(POSTPONEMENT).await,
                }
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
            Some(node.custody(me, &mut self.permit, saga, delivered))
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
        Change::SignalAnswered { rejected: None, .. } | Change::SpareState => {
            return rejection(format!("its result could not be stored: {reason}"));
        }
        _ => return rejected,
    };
    let failure = Failure::new(&step, cause, format!("its result could not be stored: {reason}"));
    Change::Failed { failure, retry_at: None, hints: Default::default(), excused: false }
}
