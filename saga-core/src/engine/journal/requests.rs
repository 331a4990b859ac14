//! The kinds of store call that are batched, because any number of sagas may make one at once.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;

use crate::{
    engine::telemetry::metrics,
    model::{
        Name, Seq,
        ids::{NodeId, SagaId},
        time::Timestamp,
    },
    store::{
        Append, CommitOutcome, Place, QueueEnd, ReadFrom, Record, Store, StoreError, StoredState,
        Write,
    },
};

type Answers<'a, R> = BoxFuture<'a, Result<Vec<<R as Request>::Answer>, StoreError>>;

pub(super) trait Request: Send + Sync + Sized + 'static {
    type Answer: Send + 'static;

    fn send<'a>(store: &'a dyn Store, batch: &'a [Self]) -> Answers<'a, Self>;

    /// A request that takes the same path as any other, concerns no saga, and changes nothing.
    fn probe() -> Self;

    /// What else must work once the probe has. `prober` is the same each time.
    fn after_probe(_store: &dyn Store, _prober: NodeId) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(async { Ok(()) })
    }

    fn saga(&self) -> Option<&SagaId>;

    /// How much it sends.
    fn bytes(&self) -> usize {
        0
    }
}

impl Request for Arc<Write> {
    type Answer = CommitOutcome;

    fn send<'a>(store: &'a dyn Store, batch: &'a [Self]) -> Answers<'a, Self> {
        Box::pin(async move {
            let began = Instant::now();
            let outcomes = store.commit(batch).await?;
            metrics::record_commit(began.elapsed(), batch.len());
            Ok(outcomes)
        })
    }

    /// It conflicts, for want of a predecessor. It is larger than a page, so that a full disk shows.
    fn probe() -> Self {
        static FILLER: [u8; 16 << 10] = [b' '; 16 << 10];
        let append = Append {
            saga_id: SagaId::generate(),
            record: Record::new(1, 0, Bytes::from_static(&FILLER)),
            predecessor: Some(0),
            identity: None,
            projection: None,
        };
        Arc::new(Write { appends: vec![append], ..Write::default() })
    }

    /// Only a real commit shows that a synchronous replica is away. This one is a lease of no length.
    fn after_probe(store: &dyn Store, prober: NodeId) -> BoxFuture<'_, Result<(), StoreError>> {
        store.renew_lease(prober, Duration::ZERO)
    }

    fn saga(&self) -> Option<&SagaId> {
        self.appends.first().map(|append| &append.saga_id)
    }

    fn bytes(&self) -> usize {
        self.size()
    }
}

impl Request for (SagaId, ReadFrom) {
    type Answer = Vec<Record>;

    fn send<'a>(store: &'a dyn Store, batch: &'a [Self]) -> Answers<'a, Self> {
        store.journals(batch)
    }

    fn probe() -> Self {
        (SagaId::generate(), ReadFrom::Checkpoint)
    }

    fn saga(&self) -> Option<&SagaId> {
        Some(&self.0)
    }
}

impl Request for (SagaId, Seq) {
    type Answer = StoredState;

    fn send<'a>(store: &'a dyn Store, batch: &'a [Self]) -> Answers<'a, Self> {
        store.states(batch)
    }

    fn probe() -> Self {
        (SagaId::generate(), 0)
    }

    fn saga(&self) -> Option<&SagaId> {
        Some(&self.0)
    }
}

/// Asks for [`Store::purged_before`].
pub(super) struct PurgedBefore;

impl Request for PurgedBefore {
    type Answer = Timestamp;

    fn send<'a>(store: &'a dyn Store, batch: &'a [Self]) -> Answers<'a, Self> {
        Box::pin(async { Ok(vec![store.purged_before().await?; batch.len()]) })
    }

    fn probe() -> Self {
        Self
    }

    fn saga(&self) -> Option<&SagaId> {
        None
    }
}

/// Asks for the first place in this queue.
pub(super) struct FirstPlace(pub Name);

impl Request for FirstPlace {
    type Answer = Option<Place>;

    fn send<'a>(store: &'a dyn Store, batch: &'a [Self]) -> Answers<'a, Self> {
        Box::pin(async {
            let queues: Vec<_> = batch.iter().map(|asked| asked.0.clone()).collect();
            Ok(store.places(&queues, QueueEnd::Front, 1).await?.iter_mut().map(Vec::pop).collect())
        })
    }

    fn probe() -> Self {
        Self(Name::default())
    }

    fn saga(&self) -> Option<&SagaId> {
        None
    }
}
