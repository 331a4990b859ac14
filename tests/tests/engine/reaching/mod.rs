//! Reaching a running saga, always from a node that runs nothing.

mod branches;
mod by_key;
mod correlation;
mod indexed;
mod races;
mod rounds;
mod signals;
mod time_outs;

use std::assert_matches;

use saga_core::{
    Limits, SagaId,
    operate::{Report, Search},
};
use saga_tests::delivery::{
    Authorize, ChangeAddress, Deliver, Depot, Parcel, Review, Ship, Verdict, WAIT, approved,
};

use crate::support::{
    Duration, Error, KEY, MINUTE, PATIENCE, Refusal, Run, SECOND, TestDb, eventually,
    on_every_store, on_stores, sleep,
};
pub use saga_core::prelude::*;

struct Site {
    db: TestDb,
    depot: Depot,
    worker: Engine,
    client: Engine,
}

impl Site {
    async fn new(db: TestDb) -> Self {
        Self::with_limits(db, Limits::default()).await
    }

    async fn with_limits(db: TestDb, limits: Limits) -> Self {
        let depot = Depot::default();
        let builder = async || depot.register(db.engine().await.limits(limits));
        let worker = builder().await.build().await.unwrap();
        let client = builder().await.client_only().build().await.unwrap();
        Self { db, depot, worker, client }
    }

    async fn restart(&mut self) {
        assert!(self.worker.shutdown(PATIENCE).await);
        self.worker = self.depot.register(self.db.engine().await).build().await.unwrap();
    }

    async fn start(&self, key: &str, parcel: Parcel) -> Run<Deliver> {
        self.client.start::<Deliver>(key, parcel).await.unwrap()
    }

    /// A saga that waits at `Authorize`, with the payment id `pi-1`.
    async fn paused(&self) -> Run<Deliver> {
        let run = self.start(KEY, Parcel::new("pi-1")).await;
        run.wait_idle().await.unwrap();
        run
    }

    /// A saga that waits at `Review`.
    async fn in_review(&self, parcel: Parcel) -> Run<Deliver> {
        let run = self.start(KEY, parcel).await;
        run.resume::<Authorize>(approved("bank")).await.unwrap();
        self.waits_at(run.id(), "review").await;
        run
    }

    async fn waits_at(&self, id: &SagaId, step: &str) {
        let is_there = async || {
            let saga = self.report(id).await.summary;
            saga.waiting && saga.step.as_deref() == Some(step)
        };
        eventually(step, is_there).await;
    }

    async fn report(&self, id: &SagaId) -> Report {
        self.client.inspector().report(id).await.unwrap()
    }

    async fn search(&self, search: Search) -> Vec<SagaId> {
        let found = self.client.inspector().search(&search).await.unwrap().sagas;
        found.into_iter().map(|saga| saga.id).collect()
    }

    async fn queue(&self) -> Vec<SagaId> {
        self.search(Search::default().status(Search::NEEDS_PERSON)).await
    }
}

/// Approves the review, and returns the last state.
async fn finish(run: &Run<Deliver>) -> Parcel {
    run.resume::<Review>(approved("analyst")).await.unwrap();
    let done = run.wait().await.unwrap();
    assert_eq!(done.status(), Status::Succeeded);
    done.into_state()
}

const BOTH_NOTES: [&str; 3] = ["bank", "in review", "analyst"];
