//! Old and new releases on one database.

mod callbacks;
mod listeners;
mod loss;
mod preflight;
mod states;
mod stranded;

use saga_core::{
    ResumeToken, SagaId,
    operate::{Report, Search},
};
use saga_tests::releases::{Bank, changed::*};
use serde_json::json;

use crate::support::*;

/// A database, its participants, and an operator's engine that runs nothing.
struct Site {
    db: TestDb,
    bank: Bank,
    console: Engine,
}

impl Site {
    async fn new(db: TestDb) -> Self {
        let console = db.engine().await.build().await.unwrap();
        Self { db, bank: Bank::default(), console }
    }

    async fn builder<S: Saga>(&self, saga: fn(&Bank) -> S) -> EngineBuilder {
        self.db.engine().await.lease(15 * SECOND).saga(saga(&self.bank))
    }

    async fn boot<S: Saga>(&self, saga: fn(&Bank) -> S) -> Engine {
        self.builder(saga).await.build().await.unwrap()
    }

    async fn boot_listening<S: Saga>(&self, saga: fn(&Bank) -> S) -> Engine {
        self.builder(saga).await.listener::<S>(self.bank.clone()).build().await.unwrap()
    }

    async fn pause<S: Saga<State: Default>>(&self, engine: &Engine, key: &str) -> ResumeToken {
        let run = engine.start::<S>(key, S::State::default()).await.unwrap();
        run.wait_idle().await.unwrap();
        let tokens = &self.bank.books().tokens;
        tokens.iter().rfind(|token| token.saga_id() == run.id()).unwrap().clone()
    }

    /// Leaves a saga paused, by a release that is then gone.
    async fn paused_by<S: Saga<State: Default>>(&self, saga: fn(&Bank) -> S) -> ResumeToken {
        let engine = self.boot(saga).await;
        let token = self.pause::<S>(&engine, KEY).await;
        assert!(engine.shutdown(PATIENCE).await);
        token
    }

    async fn report(&self, id: &SagaId) -> Report {
        self.console.inspector().report(id).await.unwrap()
    }

    async fn queue(&self) -> Vec<SagaId> {
        let search = Search::default().status(Search::NEEDS_PERSON);
        let found = self.console.inspector().search(&search).await.unwrap().sagas;
        assert!(found.iter().all(|saga| saga.flagged));
        found.into_iter().map(|saga| saga.id).collect()
    }

    /// Waits until the saga is in the queue that needs a person, and returns the reason.
    async fn stranded(&self, id: &SagaId) -> String {
        eventually("the queue", async || self.queue().await.contains(id)).await;
        self.report(id).await.stranded.unwrap()
    }

    async fn ends(&self, id: &SagaId, status: Status) {
        eventually("the end", async || self.report(id).await.summary.status == status).await;
    }

    async fn settles(&self) {
        let inspector = self.console.inspector();
        let is_over = async || inspector.unfinished().await.unwrap().iter().all(|it| it.total == 0);
        eventually("no saga that needs a node", is_over).await;
    }
}

async fn approve(engine: &Engine, token: &ResumeToken) {
    let approval = unchanged::Approval { by: "ada".to_owned() };
    assert_eq!(engine.resume::<unchanged::Review>(token, approval).await, Ok(Delivery::Accepted));
}
