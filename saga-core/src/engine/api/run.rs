//! A handle on one saga, to wait for it with.

use std::{fmt, marker::PhantomData, sync::Arc};

use futures_util::Stream;
use tokio::time::timeout;

use super::{outcome::Outcome, polling::PollBackoff, signal::SendSignal, watch::watch};
use crate::{
    definition::{listener::Notice, saga::Saga, signal::Accepts},
    engine::{
        error::Error,
        journal::Journal,
        node::{
            Node,
            waiters::{Subscription, is_idle},
        },
    },
    machine::instance::Instance,
    model::ids::SagaId,
};

/// A handle on one saga. Dropping it, or a future of it, does nothing to the saga.
pub struct Run<S> {
    pub(super) node: Arc<Node>,
    pub(super) subscription: Arc<Subscription>,
    /// Whether the subscription is older than the saga, and so has missed none of this node's commits.
    from_start: bool,
    saga: PhantomData<fn() -> S>,
}

impl<S: Saga> Run<S> {
    pub(super) fn new(node: &Arc<Node>, id: &SagaId) -> Self {
        Self { from_start: true, ..Self::found(node, id) }
    }

    pub(super) fn found(node: &Arc<Node>, id: &SagaId) -> Self {
        let subscription = node.waiters.subscribe(id);
        Self { node: node.clone(), subscription, from_start: false, saga: PhantomData }
    }

    /// The saga's id.
    pub fn id(&self) -> &SagaId {
        &self.subscription.id
    }

    /// Waits until the saga has ended or needs a person, on whichever node it runs.
    ///
    /// It goes on waiting while no live node can run the saga, since the next deploy may.
    pub async fn wait(&self) -> Result<Outcome<S>, Error> {
        self.outcome(self.until(|saga| !saga.status().is_active()).await?).await
    }

    /// Like [`wait`](Self::wait), but also returns when the saga pauses or sleeps.
    pub async fn wait_idle(&self) -> Result<Outcome<S>, Error> {
        self.outcome(self.until(is_idle).await?).await
    }

    /// The saga as it stands now.
    pub async fn snapshot(&self) -> Result<Outcome<S>, Error> {
        self.node
            .with_store_timeout(async {
                self.outcome(self.node.journals.load_whole(self.id()).await?).await
            })
            .await
    }

    /// Asks the saga to apply a signal that it declares, and waits for the answer.
    ///
    /// That comes once no attempt runs and nobody holds the saga. A rejection is
    /// [`Error::SignalRejected`], and a saga that has ended refuses it. A stored signal is applied even
    /// if the future is dropped.
    pub fn signal<T>(&self, signal: T) -> SendSignal<S>
    where
        S: Accepts<T>,
    {
        SendSignal::new(self.clone(), &signal)
    }

    /// The branches of the child saga `Child`, in input order, in the latest fork that has any.
    pub async fn branches<Child: Saga>(&self) -> Result<Vec<Run<Child>>, Error> {
        let journal = self.node.with_store_timeout(self.node.journals.load(self.id())).await?;
        let ids = journal.instance.branches_named(Child::NAME).unwrap_or_default();
        Ok(ids.iter().map(|id| Run::found(&self.node, id)).collect())
    }

    /// Like [`until`](Self::until), for what may come true while the saga keeps running.
    pub(super) async fn until_any_commit(
        &self,
        reached: impl Fn(&Instance) -> bool,
    ) -> Result<Arc<Journal>, Error> {
        let _counted = (self.node.waiters.stream(), self.subscription.eager.clone());
        Self { from_start: false, ..self.clone() }.until(reached).await
    }

    async fn until(&self, reached: impl Fn(&Instance) -> bool) -> Result<Arc<Journal>, Error> {
        let node = &self.node;
        let id = self.id();
        let mut known = self.subscription.latest();
        let is_final = |saga: &Instance| saga.status().is_finished() && saga.start.parent.is_none();
        if let Some(journal) = known.take_if(|known| self.from_start && is_final(&known.instance)) {
            return Ok(journal);
        }
        // What this node published before the call may be out of date, as another may have appended.
        let mut seen_head = known.as_ref().map(|journal| journal.instance.head);
        let mut must_read = !self.from_start || known.is_some();
        let mut backoff = PollBackoff::new(node, node.admission.active.runs(id));
        loop {
            let changed = self.subscription.changed.notified();
            let published =
                self.subscription.latest().filter(|latest| Some(latest.instance.head) > seen_head);
            let is_current = published.is_some() || must_read;
            if let Some(journal) = published {
                seen_head = Some(journal.instance.head);
                known = Some(journal);
            } else if must_read {
                known = Some(Box::pin(node.journals.reload(id, known)).await?);
            }
            if let Some(journal) = known.take_if(|known| is_current && reached(&known.instance)) {
                return Ok(journal);
            }
            let timed_out = timeout(backoff.next(node), changed).await.is_err();
            must_read = timed_out && !node.admission.active.runs(id);
        }
    }

    pub(super) async fn outcome(&self, journal: Arc<Journal>) -> Result<Outcome<S>, Error> {
        Outcome::load(&self.node, journal).await
    }

    /// The notices that a listener gets, from the saga's first. It ends when the saga does.
    ///
    /// It is best effort: it also ends if the engine shuts down or a state does not load.
    pub fn watch(&self) -> impl Stream<Item = Notice<S::State>> + Send + Unpin + use<S> {
        watch(self.node.clone(), self.subscription.clone())
    }
}

impl<S> Clone for Run<S> {
    fn clone(&self) -> Self {
        Self { node: self.node.clone(), subscription: self.subscription.clone(), ..*self }
    }
}

impl<S> fmt::Debug for Run<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Run").field(&self.subscription.id).finish()
    }
}
