//! The three kinds of store call that are batched: commits, reads of records and reads of states.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use futures_util::future::BoxFuture;

use crate::{
    engine::telemetry::metrics,
    model::{Seq, ids::SagaId},
    store::{Append, CommitOutcome, ReadFrom, Record, Store, StoreError, Write},
};

type Answers<'a, R> = BoxFuture<'a, Result<Vec<<R as Request>::Answer>, StoreError>>;

pub(super) trait Request: Send + Sync + Sized + 'static {
    type Answer: Send + 'static;

    fn send<'a>(store: &'a dyn Store, batch: &'a [Self]) -> Answers<'a, Self>;

    /// A request that takes the same path as any other, concerns no saga, and changes nothing.
    fn probe() -> Self;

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
    type Answer = Option<Bytes>;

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
