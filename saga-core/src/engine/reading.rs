//! Reading journals and states back from the store.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{batcher::until_it_works, error::Error, journal::Journal, node::Node};
use crate::{
    machine::{Graphs, instance::Instance},
    model::{
        Seq,
        entry::{Change, Entry},
        ids::SagaId,
        json,
        patch::Patch,
    },
    store::Record,
};

/// The last few long journals that this node put down.
///
/// A saga that pauses in a loop, or waits for many branches, would otherwise be read whole each time.
#[derive(Default)]
pub(super) struct Recent(Mutex<VecDeque<Arc<Journal>>>);

impl Recent {
    const LONG: usize = 32;
    const KEPT: usize = 64;

    pub fn remember(&self, journal: &Arc<Journal>) {
        let saga = &journal.instance;
        let length = || saga.head as usize + saga.forks.last().map_or(0, |fork| fork.len());
        if saga.owner.is_none() && length() > Self::LONG && !saga.status().is_finished() {
            let mut recent = self.0.lock();
            recent.truncate(Self::KEPT - 1);
            recent.push_front(journal.clone());
        }
    }

    fn take(&self, id: &SagaId) -> Option<Arc<Journal>> {
        let mut recent = self.0.lock();
        let index = recent.iter().position(|journal| journal.instance.id == *id)?;
        recent.remove(index)
    }
}

fn corrupt(id: &SagaId, reason: String) -> Error {
    Error::Corrupt { id: id.clone(), reason }
}

impl Node {
    /// Reads a journal in order to append to it.
    pub async fn load_to_write(&self, id: &SagaId) -> Result<Arc<Journal>, Error> {
        let Some(mut journal) = self.recent.take(id) else { return self.load(id).await };
        match self.refresh(&mut journal, |_| {}).await {
            Err(Error::NotFound(_)) => self.load(id).await,
            refreshed => refreshed.map(|()| journal),
        }
    }

    pub async fn load(&self, id: &SagaId) -> Result<Arc<Journal>, Error> {
        let records = self.journals.ask((id.clone(), 0)).await?;
        if records.is_empty() {
            return Err(Error::NotFound(id.clone()));
        }
        let (stored, graphs) = self.parse(id, records).await?;
        Journal::read(id, stored, &graphs).map(Arc::new).map_err(|reason| corrupt(id, reason))
    }

    /// Reads what others have appended, showing `observe` the saga after each entry.
    pub async fn refresh(
        &self,
        journal: &mut Arc<Journal>,
        observe: impl FnMut(&Instance),
    ) -> Result<(), Error> {
        let id = journal.instance.id.clone();
        let mut records = self.journals.ask((id.clone(), journal.instance.head)).await?;
        if !records.first().is_some_and(|head| journal.ends_with(head)) {
            return Err(Error::NotFound(id));
        } else if records.len() == 1 {
            return Ok(());
        }
        let (stored, graphs) = self.parse(&id, records.split_off(1)).await?;
        Arc::make_mut(journal)
            .extend(stored, &graphs, observe)
            .map_err(|reason| corrupt(&id, reason))
    }

    /// Parses entries, and fetches any graph of theirs that this node has not met.
    async fn parse(
        &self,
        id: &SagaId,
        records: Vec<Record>,
    ) -> Result<(Vec<(Entry, Record)>, Arc<Graphs>), Error> {
        let parse = |record: Record| match json::decode::<Entry>(&record.entry) {
            Ok(entry) => Ok((entry, record)),
            Err(error) => Err(corrupt(id, format!("entry {}: {error}", record.seq))),
        };
        let stored = records.into_iter().map(parse).collect::<Result<Vec<_>, _>>()?;
        let mut graphs = self.catalog.graphs();
        let is_new = |(entry, _): &(Entry, Record)| match &entry.change {
            Change::Started(start) => !graphs.contains_key(&start.graph),
            Change::Migrated { graph } => !graphs.contains_key(graph),
            _ => false,
        };
        if stored.iter().any(is_new) {
            graphs = until_it_works(&self.journals.outage, || self.refresh_graphs()).await;
        }
        Ok((stored, graphs))
    }

    /// The state that entry `seq` of a journal stored.
    pub async fn state(&self, journal: &Journal, seq: Seq) -> Result<Bytes, Error> {
        match journal.states.get(seq) {
            Some(state) => Ok(state),
            None => self.stored_state(journal.instance.id.clone(), seq).await,
        }
    }

    /// A state that is missing reads as empty, so that it fails to load like any other damage.
    pub async fn stored_state(&self, id: SagaId, seq: Seq) -> Result<Bytes, Error> {
        let stored = self.states.ask((id.clone(), seq)).await?.unwrap_or_default();
        let Some(patch) = Patch::parse(&stored) else { return Ok(stored) };
        let base = self.states.ask((id, patch.base)).await?;
        Ok(base.and_then(|base| patch.apply(&base)).unwrap_or_default())
    }
}
