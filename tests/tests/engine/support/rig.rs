//! An engine that can be restarted, with its database and its participants.

use std::{assert_matches, ops::Deref};

use saga_core::{History, ResumeToken, store::Store};
use saga_tests::TappedStore;

use super::*;

/// The business key of a test's one saga.
pub const KEY: &str = "order-1";

type Setup = Box<dyn Fn(EngineBuilder, &World) -> EngineBuilder>;

/// Dereferences to its [`World`]. Steps get three attempts, in quick succession.
pub struct Rig {
    pub engine: Engine,
    pub store: TappedStore,
    pub world: World,
    setup: Setup,
    pub db: TestDb,
}

impl Deref for Rig {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Rig {
    pub async fn new(db: TestDb) -> Self {
        Self::with(db, |engine, _| engine).await
    }

    pub async fn listening(db: TestDb) -> Self {
        Self::with(db, |engine, world| engine.listener::<Shop>(world.clone())).await
    }

    /// [`Shop`] is registered before `setup` runs.
    pub async fn with(
        db: TestDb,
        setup: impl Fn(EngineBuilder, &World) -> EngineBuilder + 'static,
    ) -> Self {
        let (world, store) = (World::default(), db.store().await);
        let engine = setup(Self::builder(store.clone(), &world), &world).build().await.unwrap();
        Self { engine, store, world, setup: Box::new(setup), db }
    }

    /// The lease is long, so that a busy machine does not cause a takeover.
    pub fn builder(store: TappedStore, world: &World) -> EngineBuilder {
        let quickly = RetryPolicy::attempts(3).first_delay(Duration::from_millis(10));
        let engine = TestDb::engine_on(store).lease(15 * SECOND).timeout(PATIENCE);
        engine.retry(quickly).listener_retry(quickly).saga(Shop::new(world))
    }

    pub async fn another_node(&self) -> Engine {
        self.boot(self.db.store().await).await
    }

    async fn boot(&self, store: TappedStore) -> Engine {
        (self.setup)(Self::builder(store, self), self).build().await.unwrap()
    }

    /// Kills the engine. Its lease is ended too, which spares the test the wait for that.
    pub async fn crash(&self) {
        self.engine.crash().await;
        self.store.on_commit(|_| None);
        self.store.set_down(false);
        for lease in self.store.leases().await.unwrap() {
            self.store.end_lease(lease.node).await.unwrap();
        }
    }

    /// Crashes, and boots a new engine.
    pub async fn restart(&mut self) {
        self.crash().await;
        self.engine = self.boot(self.store.clone()).await;
    }

    /// Restarts with other code.
    pub async fn deploy(
        &mut self,
        setup: impl Fn(EngineBuilder, &World) -> EngineBuilder + 'static,
    ) {
        self.setup = Box::new(setup);
        self.restart().await;
    }

    /// Starts a [`Shop`] that goes from `create` through `route`.
    pub async fn start(&self, route: &[&str]) -> Run<Shop> {
        self.engine.start(KEY, Order::via(route)).await.unwrap()
    }

    pub async fn run(&self, route: &[&str]) -> Outcome<Shop> {
        self.start(route).await.wait().await.unwrap()
    }

    /// Starts a saga, waits for its pause, and returns the token that the last call had.
    pub async fn run_to_pause(&self, route: &[&str]) -> ResumeToken {
        let paused = self.start(route).await.wait_idle().await.unwrap();
        assert_matches!(paused.waiting(), Some(Waiting::Callback { .. }));
        self.all_calls().pop().unwrap().resume_token.clone()
    }

    pub async fn find<S: Saga>(&self) -> Run<S> {
        self.engine.find(KEY).await.unwrap().unwrap()
    }

    /// Waits for the [`Shop`] to end or stop.
    pub async fn outcome(&self) -> Outcome<Shop> {
        self.find().await.wait().await.unwrap()
    }

    pub async fn snapshot(&self) -> Outcome<Shop> {
        self.find().await.snapshot().await.unwrap()
    }

    pub async fn backs_off(&self) {
        let waits = async || matches!(self.snapshot().await.waiting(), Some(Waiting::Retry { .. }));
        eventually("a backoff", waits).await;
    }

    pub async fn reply(&self, token: &ResumeToken, reply: Reply) -> Delivery {
        self.engine.resume_json(token, saga_core::Json::new(&reply).unwrap()).await.unwrap()
    }

    pub async fn cancel(&self) -> Result<(), Error> {
        self.engine.cancel(self.find::<Shop>().await.id(), "changed my mind").await
    }
}

/// The message of each failed attempt.
pub fn failures(history: &History) -> Vec<&str> {
    let failures = history.entries.iter().filter_map(|entry| match &entry.what {
        Happening::Failed { failure, .. } => Some(failure.message()),
        _ => None,
    });
    failures.collect()
}
