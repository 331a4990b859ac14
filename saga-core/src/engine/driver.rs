//! The task that has one saga, from taking it to letting it go.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{
    sync::{OwnedMutexGuard, OwnedSemaphorePermit},
    task::JoinHandle,
    time::sleep,
};
use tracing::Instrument;

use super::{
    catalog::Definition,
    error::Error,
    forking::Seated,
    journal::{Draft, Journal},
    lease::Grant,
    node::Node,
    seat::Seat,
    teller::Teller,
    trace,
};
use crate::{
    definition::attempt::Outcome,
    model::{
        Seq,
        entry::Change,
        failure::{Cause, Failure},
        ids::NodeId,
        message::Message,
    },
    store::{Verdict, Write},
};

/// How long a saga stays away when this node has no room for it, or the store rejects its entry.
pub(super) const LATER: Duration = Duration::from_secs(1);

/// This node no longer has the saga.
pub(super) struct Lost;

impl From<Error> for Lost {
    fn from(error: Error) -> Self {
        if let Error::Corrupt { .. } = error {
            tracing::error!(%error, "a running saga was dropped");
        }
        Self
    }
}

/// What is committed together with an attempt's result.
#[derive(Default)]
pub(super) struct Attachments {
    pub messages: Vec<Message>,
    pub branches: Vec<Bytes>,
}

pub(super) struct Driver<'a> {
    pub node: &'a Arc<Node>,
    pub definition: &'a Definition,
    pub seat: Seat,
    pub journal: Arc<Journal>,
    /// The state of this entry, already loaded.
    pub loaded: Option<(Seq, Box<dyn std::any::Any + Send>)>,
    /// A blocking attempt that timed out, and has not returned.
    pub straggler: Option<JoinHandle<Outcome>>,
    /// Keeps other sagas away until the next attempt has a result.
    pub quarantine: Option<(OwnedMutexGuard<()>, Option<OwnedSemaphorePermit>)>,
    teller: Option<Teller>,
    lagging: Option<OwnedSemaphorePermit>,
}

impl<'a> Driver<'a> {
    /// `None` if this node does not run the saga's version.
    pub fn new(node: &'a Arc<Node>, seat: Seat, journal: Arc<Journal>) -> Option<Self> {
        let definition =
            node.catalog.definition(journal.instance.graph_id).filter(|known| known.runs)?;
        let (loaded, straggler, quarantine, teller, lagging) = Default::default();
        Some(Self {
            node,
            definition,
            seat,
            journal,
            loaded,
            straggler,
            quarantine,
            teller,
            lagging,
        })
    }

    /// Runs the saga for as long as this node has it.
    pub async fn run(mut self) {
        let span = trace::saga_span(&self.journal.instance);
        let kept = self.keep().instrument(span).await;
        let Self {
            node,
            seat: Seat { presence, slot, .. },
            journal,
            straggler,
            teller,
            quarantine,
            ..
        } = self;
        drop((teller, slot, quarantine));
        // Staying present keeps this node from retrying or undoing the step beside its own thread.
        if let Some(straggler) = straggler {
            drop(straggler.await);
        }
        drop(presence);
        if kept.is_ok() {
            node.schedule(&journal);
        }
    }

    async fn keep(&mut self) -> Result<(), Lost> {
        self.feed_listener();
        while let Some(owner) = self.journal.instance.owner {
            if let Some((told, error)) = self.teller.as_ref().and_then(Teller::failure) {
                self.delay_listener(told, Some(error)).await?;
            } else if self.journal.instance.running {
                self.attempt(owner).await?;
            } else {
                self.await_listener(owner).await?;
            }
        }
        Ok(())
    }

    pub async fn commit(&mut self, change: Change) -> Result<(), Lost> {
        self.commit_with(change.into(), Attachments::default()).await
    }

    /// Appends at head + 1. After a conflict it appends again, unless the saga has changed hands.
    pub async fn commit_with(
        &mut self,
        mut draft: Draft,
        mut with: Attachments,
    ) -> Result<(), Lost> {
        let (node, turn) = (self.node, self.seat.presence.door.turn.clone());
        let owner = self.journal.instance.owner;
        loop {
            let lease = node.lease.acquire(None).await;
            let turn = turn.lock().await;
            let (verdict, branches) = match self.write(draft.clone(), &with, lease) {
                Ok((write, branches)) => (node.commit(&self.journal, write).await?, branches),
                Err(error) => (Verdict::Rejected(error.to_string()), Vec::new()),
            };
            if verdict == Verdict::Committed {
                branches.into_iter().for_each(|branch| branch.run(node));
                self.feed_listener();
                return Ok(());
            }
            self.journal = node.load(&self.journal.instance.id).await?;
            drop(turn);
            self.check_kept(owner)?;
            if let Verdict::Rejected(reason) = verdict {
                tracing::error!(reason, "a saga's entry was rejected");
                if !matches!(draft.change, Change::Done { .. }) {
                    sleep(LATER).await;
                }
                (draft, with) = (instead_of(draft.change, &reason).into(), Attachments::default());
            }
        }
    }

    fn check_kept(&self, owner: Option<NodeId>) -> Result<(), Lost> {
        let saga = &self.journal.instance;
        (saga.owner == owner && saga.graph_id == self.definition.id).then_some(()).ok_or(Lost)
    }

    fn write(
        &mut self,
        draft: Draft,
        with: &Attachments,
        lease: Grant,
    ) -> Result<(Write, Vec<Seated>), Error> {
        let (node, seat) = (self.node, &self.seat);
        let told = self.teller.as_ref().map_or(0, Teller::told);
        let journal = Arc::make_mut(&mut self.journal);
        let (forks, graphs) = (journal.instance.forks.len(), &node.catalog.own_graphs);
        let owned = journal.instance.owner == Some(lease.node);
        let mut write = journal.append(draft, node.clock.now(), graphs, |saga| {
            Some(seat.custody(node, lease.node, saga, told))
        })?;
        write.owned_until = owned.then_some(lease.until_there);
        write.messages.clone_from(&with.messages);
        let seated = self.add_branches(forks, &with.branches, lease.node, &mut write)?;
        Ok((write, seated))
    }

    fn feed_listener(&mut self) {
        let saga = &self.journal.instance;
        let (Some(listener), Some(owner)) = (&self.definition.listener, saga.owner) else {
            return;
        };
        if self.teller.is_none() && saga.may_tell() && !saga.notices.all_told() {
            self.teller = Some(Teller::spawn(self.node.clone(), listener.clone(), saga, owner));
        }
        if let Some(teller) = &mut self.teller {
            teller.feed(&self.journal, owner);
        }
    }

    /// With an `error`, the listener failed. Without, this node has no room to wait for it.
    async fn delay_listener(&mut self, told: u32, error: Option<String>) -> Result<(), Lost> {
        self.teller = None;
        let notices = &self.journal.instance.notices;
        let failures = if told == notices.told() { notices.failures + 1 } else { 1 };
        let delay = match &error {
            Some(_) => self.node.settings.listener_retry.delay_after(failures),
            None => Some(LATER),
        };
        let until = delay.map(|delay| self.node.clock.now() + delay);
        self.commit(Change::ListenerDelayed { told, error, until }).await
    }

    /// The saga is kept only for its listener, and must still wake for callbacks and timers.
    async fn await_listener(&mut self, owner: NodeId) -> Result<(), Lost> {
        let (node, saga) = (self.node, &self.journal.instance);
        let Some(teller) =
            self.teller.as_ref().filter(|teller| teller.told() < saga.notices.issued())
        else {
            return self.commit(Change::Custody).await;
        };
        if self.lagging.is_none() {
            self.lagging = node.lagging.clone().try_acquire_owned().ok();
            if self.lagging.is_none() {
                return self.delay_listener(teller.told(), None).await;
            }
        }
        (self.seat.slot, self.quarantine) = (None, None);
        let due = saga.steps_due().filter(|_| !node.draining.is_thrown());
        let slot = async {
            sleep(node.clock.until(due?)).await;
            node.slots.clone().acquire_owned().await.ok()
        };
        tokio::select! {
            biased;
            () = teller.rested() => return Ok(()),
            Some(slot) = slot => (self.seat.slot, self.lagging) = (Some(slot), None),
            _ = node.lease.acquire(Some(owner)) => {}
            () = self.seat.presence.door.bell.notified() => return self.catch_up(owner).await,
            () = sleep(node.settings.poll), if !saga.status().is_finished() || saga.start.parent.is_some() => {
                return self.catch_up(owner).await;
            }
        }
        self.commit(Change::Custody).await
    }

    async fn catch_up(&mut self, owner: NodeId) -> Result<(), Lost> {
        self.node.refresh(&mut self.journal, |_| {}).await?;
        self.check_kept(Some(owner))?;
        self.node.beacons.publish(&self.journal);
        self.feed_listener();
        Ok(())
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
