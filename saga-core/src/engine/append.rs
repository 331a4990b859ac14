//! Appending to a saga that the caller does not own: a start, a callback, a branch's message or an
//! operator's action. If that makes the saga due, this node may take it in the same entry.

use std::{any::Any, pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::{
    sync::{OwnedMutexGuard, oneshot},
    time::{Instant, sleep, timeout_at},
};

use super::{
    admission::{Reservation, RunPermit},
    driver::Driver,
    error::Error,
    journal::Journal,
    node::Node,
};
use crate::{
    machine::{instance::Instance, refusal::Refusal},
    model::{
        entry::{Action, Change, Custody},
        ids::SagaId,
        random,
    },
    store::{CommitOutcome, QueuedBranchMessage, Write},
};

/// The longest random wait between two tries that conflict.
const MAX_BACKOFF_MILLIS: u64 = 20;

/// A write that has not been committed, and the journal as it will be afterwards.
pub(super) struct PendingWrite {
    pub journal: Arc<Journal>,
    pub write: Write,
    /// Present if the write gives the saga to this node.
    pub permit: Option<RunPermit>,
    /// A new saga's first state, already deserialized.
    pub typed_state: Option<Box<dyn Any + Send>>,
    /// Released once the store has answered.
    pub append_lock: Option<OwnedMutexGuard<()>>,
}

impl PendingWrite {
    pub fn new(journal: Arc<Journal>, write: Write) -> Self {
        Self { journal, write, permit: None, typed_state: None, append_lock: None }
    }

    /// Returns whether it was committed. If not, it conflicted.
    ///
    /// It runs in a task of its own, so that a caller who stops waiting cannot strand the saga.
    pub async fn commit(self, node: &Arc<Node>) -> Result<bool, Error> {
        let deadline = Instant::now() + node.settings.store_timeout;
        // Writes must not pile up behind an outage.
        let outage = node.journals.write_outage();
        if outage.error().is_some() {
            node.with_store_timeout(outage.over().map(Ok)).await?;
        }
        let budget = &node.admission.incoming_bytes;
        let room = match budget.try_reserve(self.write.size()) {
            Some(room) => room,
            None => {
                // Half of the time is left for the commit.
                let latest = deadline - node.settings.store_timeout / 2;
                let waiting = timeout_at(latest, budget.reserve(self.write.size()));
                Box::pin(waiting).await.map_err(|_| Error::Overloaded)?
            }
        };
        if node.tasks.is_halted() {
            return Err(Error::ShutDown);
        }
        let id = self.journal.instance.id.clone();
        let (reply, outcome) = oneshot::channel();
        node.tasks.spawn(self.commit_and_run(node.clone(), room, reply));
        // From here on the write may be stored, even if the engine shuts down.
        let outcome = timeout_at(deadline, outcome).await;
        is_committed(outcome.ok().and_then(Result::ok).ok_or(Error::Unconfirmed)?, &id)
    }

    async fn commit_and_run(
        self,
        node: Arc<Node>,
        room: Reservation,
        mut reply: oneshot::Sender<CommitOutcome>,
    ) {
        let Self { journal, write, mut permit, typed_state, append_lock } = self;
        let write = Arc::new(write);
        // A client that repeats a blocked start would otherwise add a stuck write each time.
        let abandoned = async {
            reply.closed().await;
            while node.journals.stuck.cause(&journal.instance.id).is_none() {
                sleep(node.settings.heartbeat()).await;
            }
        };
        let commit = async {
            let commit = pin!(node.commit(&journal, &write));
            match &mut permit {
                Some(permit) => permit.during(commit).await,
                None => commit.await,
            }
        };
        let outcome = tokio::select! {
            biased;
            Ok(outcome) = commit => outcome,
            () = abandoned => return,
        };
        let committed = outcome == CommitOutcome::Committed;
        drop((append_lock, room));
        if !committed {
            // The caller's next try needs the permit, so free it before replying.
            permit = None;
        }
        // The caller may have stopped waiting.
        let _ = reply.send(outcome);
        if let Some(permit) = permit {
            let is_start = journal.instance.head == 0;
            if let Some(mut driver) = Driver::new(&node, permit, journal) {
                if is_start {
                    driver.first_own_entry = 0;
                }
                driver.typed_state = typed_state.map(|state| (0, state));
                driver.committed.keep(write);
                driver.run().await;
            }
        } else if committed {
            node.schedule(&journal.instance);
            let active = node.admission.active.get(&journal.instance.id);
            active.inspect(|saga| saga.appended.notify_one());
        }
    }
}

/// Appends the change that `decide` makes of the saga as it stands, and returns its answer. After
/// a conflict it reads the saga and decides again.
pub(crate) async fn append<T>(
    node: &Arc<Node>,
    id: &SagaId,
    decide: impl Fn(&Instance) -> Result<(Option<Change>, T), Error>,
) -> Result<T, Error> {
    append_consuming(node, id, &[], decide).await
}

/// As [`append`], and deletes the `consumed` branch messages in the same write.
/// After a conflict they must be read again, so it is `Contended` at once.
pub(super) async fn append_consuming<T>(
    node: &Arc<Node>,
    id: &SagaId,
    consumed: &[QueuedBranchMessage],
    decide: impl Fn(&Instance) -> Result<(Option<Change>, T), Error>,
) -> Result<T, Error> {
    let began = Instant::now();
    for round in 0.. {
        let loaded = Loaded::read(node, id).await?;
        let (change, answer) = decide(&loaded.journal.instance)?;
        let Some(change) = change else {
            node.journals.remember(&loaded.journal);
            return Ok(answer);
        };
        if loaded.append(node, change, consumed).await? {
            return Ok(answer);
        } else if !consumed.is_empty() || began.elapsed() > node.settings.store_timeout {
            break;
        } else if round > 0 {
            let backoff = random::within(0..=round.min(MAX_BACKOFF_MILLIS));
            sleep(Duration::from_millis(backoff)).await;
        }
    }
    Err(Error::Contended)
}

/// A saga as it is stored, to which no other task on this node appends meanwhile.
pub(super) struct Loaded {
    pub journal: Arc<Journal>,
    append_lock: Option<OwnedMutexGuard<()>>,
}

impl Loaded {
    pub async fn read(node: &Node, id: &SagaId) -> Result<Self, Error> {
        let lock_and_load = async {
            let append_lock = match node.admission.active.get(id) {
                Some(active) => Some(active.append_lock.lock_owned().await),
                None => None,
            };
            Ok(Self { append_lock, journal: node.journals.load_to_append(id).await? })
        };
        node.with_store_timeout(lock_and_load).await
    }

    /// Tries once, and returns whether it was committed.
    pub async fn append(
        self,
        node: &Arc<Node>,
        change: Change,
        consumed: &[QueuedBranchMessage],
    ) -> Result<bool, Error> {
        let Self { mut journal, append_lock } = self;
        if journal.is_salvaged
            && matches!(
                change,
                Change::Operated { token: None, action: Action::Retry | Action::Cancel, .. }
            )
        {
            return Err(Refusal::Damaged.into());
        }
        let bytes = node.admission.bytes_for(journal.state_size());
        // Taking the saga in the same entry saves a poll, a read and a commit.
        let mut permit = None;
        let mut take_if_due = |saga: &Instance| {
            let me = node.lease.current()?;
            permit = node.try_admit(saga, node.admission.running_bytes.try_reserve(bytes)?);
            Some(node.custody(me, permit.as_mut()?, saga, 0))
        };
        let graphs = node.journals.graphs();
        let mut write = Arc::make_mut(&mut journal).append(
            change.into(),
            node.clock.now(),
            &graphs,
            |saga| take_if_due(saga).or_else(|| note_new_listener(node, saga)),
        )?;
        write.consumed = consumed.to_vec();
        PendingWrite { permit, append_lock, ..PendingWrite::new(journal, write) }.commit(node).await
    }
}

/// A saga whose last owner knew of no listener would drop this entry's notices.
fn note_new_listener(node: &Node, saga: &Instance) -> Option<Custody> {
    let is_new = !saga.notices.has_listener() && node.listeners.may_hear(saga);
    let delivered = Some(saga.notices.delivered());
    is_new.then_some(Custody { owner: saga.owner, delivered, ..Custody::default() })
}

/// Deletes the branch messages of the saga `id`, which is gone.
pub(super) async fn consume(
    node: &Node,
    id: &SagaId,
    messages: &[QueuedBranchMessage],
) -> Result<(), Error> {
    let write = Write { consumed: messages.to_vec(), ..Write::default() };
    let outcome = node.journals.commit(Arc::new(write)).await?;
    is_committed(outcome, id)?.then_some(()).ok_or(Error::Contended)
}

/// `false` for a conflict, after which a write for the saga `id` is worth making again.
pub(crate) fn is_committed(outcome: CommitOutcome, id: &SagaId) -> Result<bool, Error> {
    match outcome {
        CommitOutcome::Committed => Ok(true),
        CommitOutcome::Conflict => Ok(false),
        CommitOutcome::Rejected(reason) => Err(Error::Rejected(reason)),
        CommitOutcome::NoKey(cause) => Err(Error::Encryption { id: id.clone(), cause }),
    }
}
