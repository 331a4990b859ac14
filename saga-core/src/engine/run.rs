//! A handle on one saga, and what it ends with.

use std::{
    collections::VecDeque,
    fmt,
    marker::PhantomData,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{Stream, stream};
use tokio::time::timeout;

use super::{
    beacon::{Beacon, is_idle},
    error::Error,
    journal::Journal,
    node::Node,
    teller::raw_notice,
};
use crate::{
    definition::{
        listener::{Notice, RawNotice},
        saga::Saga,
        state::{SagaEvent, SagaState},
    },
    machine::{history::History, instance::Instance, schedule::Waiting},
    model::{failure::Failure, ids::SagaId, status::Status},
};

/// A handle on one saga. Dropping it, or a future of it, does nothing to the saga.
pub struct Run<S> {
    node: Arc<Node>,
    pub(super) beacon: Arc<Beacon>,
    /// Whether the beacon has been listening since the saga began.
    from_start: bool,
    saga: PhantomData<fn() -> S>,
}

impl<S: Saga> Run<S> {
    pub(super) fn new(node: &Arc<Node>, id: &SagaId) -> Self {
        Self { from_start: true, ..Self::found(node, id) }
    }

    pub(super) fn found(node: &Arc<Node>, id: &SagaId) -> Self {
        let beacon = node.beacons.subscribe(id);
        Self { node: node.clone(), beacon, from_start: false, saga: PhantomData }
    }

    /// The saga's id.
    pub fn id(&self) -> &SagaId {
        &self.beacon.id
    }

    /// Waits until the saga has ended or needs a person, on whichever node it runs.
    pub async fn wait(&self) -> Result<Outcome<S>, Error> {
        self.until(|saga| !saga.status().is_active()).await
    }

    /// Like [`wait`](Self::wait), but also returns when the saga pauses or sleeps.
    pub async fn wait_idle(&self) -> Result<Outcome<S>, Error> {
        self.until(is_idle).await
    }

    /// The saga as it stands now.
    pub async fn snapshot(&self) -> Result<Outcome<S>, Error> {
        self.node.bounded(async { self.outcome(self.node.load(self.id()).await?).await }).await
    }

    async fn until(&self, reached: fn(&Instance) -> bool) -> Result<Outcome<S>, Error> {
        let (node, id) = (&self.node, self.id());
        let mut known = self.beacon.latest();
        let is_final = |saga: &Instance| saga.status().is_finished() && saga.start.parent.is_none();
        if let Some(journal) = known.take_if(|known| self.from_start && is_final(&known.instance)) {
            return self.outcome(journal).await;
        }
        // What was published before this call may have been overtaken on another node.
        let mut shown = known.as_ref().map(|journal| journal.instance.head);
        let mut read = !self.from_start || known.is_some();
        let mut patience = Patience::new(node, node.present.contains(id));
        loop {
            let changed = self.beacon.changed.notified();
            let latest = self.beacon.latest().filter(|latest| Some(latest.instance.head) > shown);
            let current = latest.is_some() || read;
            match (latest, &mut known) {
                (Some(latest), _) => (shown, known) = (Some(latest.instance.head), Some(latest)),
                (None, Some(journal)) if read => match node.refresh(journal, |_| {}).await {
                    Err(Error::NotFound(_)) => known = Some(node.load(id).await?),
                    refreshed => refreshed?,
                },
                (None, None) if read => known = Some(node.load(id).await?),
                (None, _) => {}
            }
            if let Some(journal) = known.take_if(|known| current && reached(&known.instance)) {
                return self.outcome(journal).await;
            }
            let silent = timeout(patience.next(node), changed).await.is_err();
            read = silent && !node.present.contains(id);
        }
    }

    async fn outcome(&self, journal: Arc<Journal>) -> Result<Outcome<S>, Error> {
        Outcome::load(&self.node, journal).await
    }

    /// The notices that a listener gets, from the saga's first. It ends when the saga does.
    ///
    /// It is best effort: it also ends if the engine shuts down or a state does not load.
    pub fn watch(&self) -> impl Stream<Item = Notice<S::State>> + Send + Unpin + use<S> {
        let (node, beacon) = (self.node.clone(), self.beacon.clone());
        let counted = node.beacons.stream();
        let watch = Watch { node, beacon, journal: None, pending: VecDeque::new() };
        Box::pin(stream::unfold((watch, counted), |(mut watch, counted)| async {
            Some((watch.next().await?, (watch, counted)))
        }))
    }
}

impl<S> Clone for Run<S> {
    fn clone(&self) -> Self {
        Self { node: self.node.clone(), beacon: self.beacon.clone(), ..*self }
    }
}

impl<S> fmt::Debug for Run<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Run").field(&self.beacon.id).finish()
    }
}

/// How long to wait for word from this node before asking the store about the others.
struct Patience(Duration);

impl Patience {
    /// The reads of all waiters together stay near 4,000 a second.
    const PER_WAITER: Duration = Duration::from_micros(250);

    fn new(node: &Node, runs_here: bool) -> Self {
        Self(if runs_here { node.settings.poll } else { Duration::from_millis(5) })
    }

    fn next(&mut self, node: &Node) -> Duration {
        let wait = self.0.min(node.settings.poll);
        self.0 = wait * 3 / 2;
        wait.max(Self::PER_WAITER * node.beacons.len() as u32)
    }
}

struct Watch {
    node: Arc<Node>,
    beacon: Arc<Beacon>,
    journal: Option<Arc<Journal>>,
    pending: VecDeque<RawNotice>,
}

impl Watch {
    async fn next<S: SagaState>(&mut self) -> Option<Notice<S>> {
        let Self { node, beacon, journal, pending } = self;
        let mut patience = Patience::new(node, false);
        while pending.is_empty() {
            let changed = beacon.changed.notified();
            let mut collect = |saga: &Instance| {
                pending.extend(saga.notices.of_entry(saga.head).map(|one| raw_notice(saga, one)));
            };
            match journal {
                Some(journal) if journal.instance.status().is_finished() => return None,
                Some(journal) => node.refresh(journal, collect).await.ok()?,
                None => journal
                    .insert(node.load(&beacon.id).await.ok()?)
                    .replay(&node.catalog.graphs(), |_, saga| collect(saga)),
            }
            if pending.is_empty() {
                drop(timeout(patience.next(node), changed).await);
            }
        }
        let notice = pending.pop_front()?;
        let state = node.state(journal.as_ref()?, notice.announcement.state).await.ok()?;
        Notice::load(notice, &state).ok()
    }
}

/// A saga at one moment: where it stands, its state and its history.
pub struct Outcome<S: Saga> {
    node: Arc<Node>,
    journal: Arc<Journal>,
    state: S::State,
    history: OnceLock<History>,
}

impl<S: Saga> Outcome<S> {
    pub(super) async fn load(node: &Arc<Node>, journal: Arc<Journal>) -> Result<Self, Error> {
        let bytes = node.state(&journal, journal.instance.state).await?;
        let state = S::State::CODEC.load(&bytes).map_err(Error::BadState)?;
        Ok(Self { node: node.clone(), journal, state, history: OnceLock::new() })
    }

    /// The saga's id.
    pub fn id(&self) -> &SagaId {
        &self.journal.instance.id
    }

    /// Its business key.
    pub fn business_key(&self) -> &str {
        &self.journal.instance.start.business_key
    }

    /// The version that it runs.
    pub fn version(&self) -> u32 {
        self.journal.instance.graph.version
    }

    /// Its status.
    pub fn status(&self) -> Status {
        self.journal.instance.status()
    }

    /// What it waits for, if anything.
    pub fn waiting(&self) -> Option<Waiting> {
        self.journal.instance.waiting()
    }

    /// Its last committed state.
    pub fn state(&self) -> &S::State {
        &self.state
    }

    /// Its last committed state, by value.
    pub fn into_state(self) -> S::State {
        self.state
    }

    /// Why it needs a person or, if it does not, why it turned back.
    pub fn failure(&self) -> Option<&Failure> {
        self.journal.instance.trouble()
    }

    /// Everything that has happened to it.
    pub fn history(&self) -> &History {
        self.history.get_or_init(|| self.journal.history(&self.node.catalog.graphs()))
    }

    /// The events that its steps returned, oldest first. Those whose variant is gone are left out.
    pub fn events(&self) -> Vec<<S::State as SagaState>::Event> {
        self.history().stored_events().filter_map(SagaEvent::from_stored).collect()
    }
}

impl<S: Saga> fmt::Debug for Outcome<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcome")
            .field("id", self.id())
            .field("status", &self.status())
            .field("failure", &self.failure())
            .finish_non_exhaustive()
    }
}
