//! Reads and commits journals. Every call waits through an outage.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::{BoxFuture, try_join_all};
use parking_lot::RwLock;

use super::{
    batcher::Batcher,
    codec::{corrupt, graph_ids, parse},
    loaded::{Head, Journal},
    recent::RecentJournals,
    requests::{FirstPlace, PurgedBefore, Request},
    salvage::{Unmarked, salvage},
    sender::Sender,
};
use crate::{
    engine::{
        error::Error,
        outage::{Outage, Outages},
        stuck::StuckSagas,
    },
    machine::{Graphs, instance::Instance},
    model::{
        Name, Seq,
        ids::{GraphId, SagaId},
        patch::Patch,
        rules::Rules,
        time::Timestamp,
    },
    store::{CommitOutcome, Place, ReadFrom, Record, Store, StoreError, Write},
};

pub(crate) struct Journals {
    store: Arc<dyn Store>,
    call_timeout: Duration,
    pub stuck: Arc<StuckSagas>,
    commits: Batcher<Arc<Write>>,
    records: Batcher<(SagaId, ReadFrom)>,
    states: Batcher<(SagaId, Seq)>,
    purges: Batcher<PurgedBefore>,
    first_places: Batcher<FirstPlace>,
    /// This node's own graphs, and the stored ones that it has read.
    graphs: RwLock<Arc<Graphs>>,
    recent: RecentJournals,
}

/// What the batchers are made from.
struct Parts<'a> {
    store: &'a Arc<dyn Store>,
    outages: &'a Outages,
    stuck: Arc<StuckSagas>,
    call_timeout: Duration,
    loops: Vec<BoxFuture<'static, ()>>,
}

impl Parts<'_> {
    fn batcher<R: Request>(&mut self, lanes: usize) -> Batcher<R> {
        let (sender, background) = Sender::new(
            self.store.clone(),
            self.outages.add(),
            self.stuck.clone(),
            self.call_timeout,
        );
        self.loops.push(background);
        Batcher::new(sender, lanes, &mut self.loops)
    }
}

impl Journals {
    /// Also returns the loops of its batchers, for the caller to spawn.
    pub fn new(
        store: &Arc<dyn Store>,
        graphs: Graphs,
        outages: &Outages,
        call_timeout: Duration,
    ) -> (Self, Vec<BoxFuture<'static, ()>>) {
        let mut parts =
            Parts { store, outages, stuck: Arc::default(), call_timeout, loops: Vec::new() };
        let journals = Self {
            store: store.clone(),
            call_timeout,
            commits: parts.batcher(store.commit_lanes()),
            records: parts.batcher(1),
            states: parts.batcher(1),
            purges: parts.batcher(1),
            first_places: parts.batcher(1),
            stuck: parts.stuck,
            graphs: RwLock::new(Arc::new(graphs)),
            recent: RecentJournals::default(),
        };
        (journals, parts.loops)
    }

    pub fn write_outage(&self) -> &Outage {
        &self.commits.sender.outage
    }

    /// Whether every commit, or every read, gets stuck.
    pub fn is_stalled(&self) -> bool {
        self.commits.sender.is_stalled()
            || self.records.sender.is_stalled()
            || self.states.sender.is_stalled()
    }

    /// Repeats a read that is not batched until it succeeds.
    async fn retry_read<T, F>(&self, call: impl Fn() -> F) -> T
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        self.records.sender.outage.retry(&*self.store, self.call_timeout, call).await
    }

    pub async fn purged_before(&self) -> Result<Timestamp, Error> {
        self.purges.send(PurgedBefore).await
    }

    /// Who holds each of these locks or, failing that, has waited for it longest.
    pub async fn first_places(&self, queues: &[Name]) -> Result<Vec<Option<Place>>, Error> {
        let ask = |queue: &Name| self.first_places.send(FirstPlace(queue.clone()));
        try_join_all(Vec::from_iter(queues.iter().map(ask))).await
    }

    pub async fn commit(&self, write: Arc<Write>) -> Result<CommitOutcome, Error> {
        self.commits.send(write).await
    }

    /// Offers a journal to the cache that [`load_to_append`](Self::load_to_append) reads.
    pub fn remember(&self, journal: &Arc<Journal>) {
        self.recent.remember(journal);
    }

    pub async fn load_to_append(&self, id: &SagaId) -> Result<Arc<Journal>, Error> {
        self.reload(id, self.recent.take(id)).await
    }

    /// Reads only what has been appended to a `known` journal, if the store still holds that.
    pub async fn reload(
        &self,
        id: &SagaId,
        known: Option<Arc<Journal>>,
    ) -> Result<Arc<Journal>, Error> {
        let Some(mut journal) = known else { return self.load(id).await };
        match self.refresh(&mut journal, |_| {}).await {
            Err(Error::NotFound(_) | Error::Corrupt { .. }) => self.load(id).await,
            refreshed => refreshed.map(|()| journal),
        }
    }

    /// Reads a journal from its last checkpoint, which is enough for all but its history.
    pub async fn load(&self, id: &SagaId) -> Result<Arc<Journal>, Error> {
        let records = self.records(id, ReadFrom::Checkpoint).await?;
        let folded = match records.first() {
            Some(first) if first.seq == 0 => return self.fold(id, records).await,
            Some(Record { seq, checkpoint: Some(bytes), .. }) => {
                Instance::from_checkpoint(id, *seq, bytes)
            }
            _ => None,
        };
        let Some(mut instance) = folded.filter(|saga| saga.rules <= Rules::CURRENT) else {
            return self.load_whole(id).await;
        };
        let stored = match parse(id, records) {
            Err(Error::Corrupt { .. }) => return self.load_whole(id).await,
            parsed => parsed?,
        };
        let graphs = self.graphs_with([graph_ids(&stored), vec![instance.graph_id]].concat()).await;
        let Some(graph) = graphs.get(&instance.graph_id) else { return self.load_whole(id).await };
        instance.graph = graph.clone();
        match Journal::resume(instance, stored, &graphs) {
            Ok(journal) => Ok(Arc::new(journal)),
            Err(_) => self.load_whole(id).await,
        }
    }

    /// Reads a journal from its first entry.
    pub async fn load_whole(&self, id: &SagaId) -> Result<Arc<Journal>, Error> {
        self.fold(id, self.records(id, ReadFrom::Position(0)).await?).await
    }

    /// The same journal, with the entries before its checkpoint if it lacks them.
    pub async fn with_history(&self, journal: Arc<Journal>) -> Result<Arc<Journal>, Error> {
        if journal.is_whole() {
            return Ok(journal);
        }
        Box::pin(self.read_history(journal)).await
    }

    async fn read_history(&self, journal: Arc<Journal>) -> Result<Arc<Journal>, Error> {
        let id = &journal.instance.id;
        let mut records = self.records(id, ReadFrom::Position(0)).await?;
        records.retain(|record| record.seq <= journal.instance.head);
        if !records.last().is_some_and(|head| journal.ends_with(head)) {
            return Err(Error::NotFound(id.clone()));
        }
        let whole = self.fold(id, records).await?;
        // Whoever wants the history once is likely to want it after the next step too.
        self.recent.take(id);
        self.recent.remember(&whole);
        Ok(whole)
    }

    /// Reads a journal for a person to look at, even one whose damage no node has met yet.
    pub async fn load_to_show(&self, id: &SagaId) -> Result<Arc<Journal>, Error> {
        match self.load_whole(id).await {
            Err(error @ Error::Corrupt { .. }) => {
                self.salvage(id, Unmarked::Show).await?.ok_or(error)
            }
            loaded => loaded,
        }
    }

    async fn fold(&self, id: &SagaId, records: Vec<Record>) -> Result<Arc<Journal>, Error> {
        if records.is_empty() {
            return Err(Error::NotFound(id.clone()));
        }
        let folded = async {
            let stored = parse(id, records)?;
            let graphs = self.graphs_with(graph_ids(&stored)).await;
            Journal::read(id, stored, &graphs).map(Arc::new).map_err(|reason| corrupt(id, reason))
        };
        match folded.await {
            Err(error @ Error::Corrupt { .. }) => {
                Box::pin(self.salvage(id, Unmarked::Refuse)).await?.ok_or(error)
            }
            folded => folded,
        }
    }

    async fn salvage(
        &self,
        id: &SagaId,
        unmarked: Unmarked,
    ) -> Result<Option<Arc<Journal>>, Error> {
        let records = self.records(id, ReadFrom::Position(0)).await?;
        let graphs = self.retry_read(|| self.refresh_graphs()).await;
        Ok(salvage(id, records, &graphs, unmarked).map(Arc::new))
    }

    /// The saga as it is stored, or `None` if the store does not hold `head`, which was committed.
    pub async fn load_after(&self, id: &SagaId, head: Head) -> Result<Option<Arc<Journal>>, Error> {
        loop {
            let loaded = match self.load(id).await {
                Err(Error::NotFound(_)) => return Ok(None),
                loaded => loaded?,
            };
            // Both in one read, since commits may also be lost between two.
            let records = self.records(id, ReadFrom::Position(head.seq)).await?;
            if records.first().map(Head::of) != Some(head) {
                return Ok(None);
            } else if records.iter().any(|record| loaded.ends_with(record)) {
                return Ok(Some(loaded));
            }
        }
    }

    /// Reads what others have appended, showing `observe` the saga after each entry. It is
    /// `NotFound` if the store does not hold the journal's head.
    pub async fn refresh(
        &self,
        journal: &mut Arc<Journal>,
        observe: impl FnMut(&Instance),
    ) -> Result<(), Error> {
        let id = journal.instance.id.clone();
        let mut records = self.records(&id, ReadFrom::Position(journal.instance.head)).await?;
        if !records.first().is_some_and(|head| journal.ends_with(head)) {
            return Err(Error::NotFound(id));
        } else if records.len() == 1 {
            return Ok(());
        }
        let stored = parse(&id, records.split_off(1))?;
        let graphs = self.graphs_with(graph_ids(&stored)).await;
        Arc::make_mut(journal)
            .extend(stored, &graphs, observe)
            .map_err(|reason| corrupt(&id, reason))
    }

    /// A saga's records from a place on, as they are stored.
    pub async fn records(&self, id: &SagaId, from: ReadFrom) -> Result<Vec<Record>, Error> {
        self.records.send((id.clone(), from)).await
    }

    /// The known graphs, read again from the store if one of the `wanted` is missing.
    async fn graphs_with(&self, wanted: Vec<GraphId>) -> Arc<Graphs> {
        let known = self.graphs();
        if wanted.iter().all(|id| known.contains_key(id)) {
            return known;
        }
        self.retry_read(|| self.refresh_graphs()).await
    }

    /// The state that entry `seq` of a journal stored.
    pub async fn state(&self, journal: &Journal, seq: Seq) -> Result<Bytes, Error> {
        match journal.states.get(seq) {
            Some(state) => Ok(state),
            None => Box::pin(self.stored_state(journal.instance.id.clone(), seq)).await,
        }
    }

    /// A state that is missing reads as empty, so that it fails to load like any other damage.
    pub async fn stored_state(&self, id: SagaId, seq: Seq) -> Result<Bytes, Error> {
        let read = async |seq| {
            let state = self.states.send((id.clone(), seq)).await?;
            state.map_err(|cause| Error::Encryption { id: id.clone(), cause })
        };
        let stored = read(seq).await?.unwrap_or_default();
        let Some(patch) = Patch::parse(&stored) else { return Ok(stored) };
        let base = read(patch.base).await?;
        Ok(base.and_then(|base| patch.apply(&base)).unwrap_or_default())
    }

    pub fn graphs(&self) -> Arc<Graphs> {
        self.graphs.read().clone()
    }

    /// Reads the stored graphs, which other nodes may have added to. It tries only once.
    pub async fn refresh_graphs(&self) -> Result<Arc<Graphs>, StoreError> {
        let stored = self.store.graphs().await?;
        let mut graphs = self.graphs.write();
        Arc::make_mut(&mut graphs).extend(stored.into_iter().map(|one| (one.id(), Arc::new(one))));
        Ok(graphs.clone())
    }
}
