//! Participants that record every call, and nodes that call them.

use std::sync::Arc;
pub use std::time::Duration;

use futures_util::FutureExt;
pub use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
pub use saga_core::{Engine, Status};
pub use saga_store_seaorm::SeaOrmStore;
pub use saga_tests::{cluster::*, *};
use sea_orm::{ConnectionTrait, Database};
use tokio::sync::watch;

pub const SECOND: Duration = Duration::from_secs(1);

type Script = dyn Fn(&Call) -> Answer + Send + Sync;

/// The participants. They answer as their script says, and know which node called.
#[derive(Clone)]
pub struct Desk {
    script: Arc<Script>,
    calls: Arc<Mutex<Vec<(usize, Call)>>>,
    held: watch::Sender<Option<Stage>>,
}

impl Desk {
    pub fn new(script: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Self {
        Self { script: Arc::new(script), calls: Arc::default(), held: Default::default() }
    }

    /// Pauses every charge for a callback.
    pub fn pausing() -> Self {
        Self::new(|call| match (call.stage, call.action) {
            (Stage::Charge, Action::Process) => Answer::Pause(None),
            _ => Answer::Done,
        })
    }

    pub fn agreeable() -> Self {
        Self::new(|_| Answer::Done)
    }

    /// Calls of this stage get no answer until another is held.
    pub fn hold(&self, stage: impl Into<Option<Stage>>) {
        self.held.send_replace(stage.into());
    }

    /// What the node with this number calls.
    pub fn line(&self, node: usize) -> Participants {
        let desk = self.clone();
        Arc::new(move |request| {
            let Request::Call(call) = request else { return async { Answer::Done }.boxed() };
            let (answer, stage, mut held) =
                ((desk.script)(&call), call.stage, desk.held.subscribe());
            desk.calls.lock().push((node, call));
            async move {
                held.wait_for(|held| *held != Some(stage)).await.ok();
                answer
            }
            .boxed()
        })
    }

    pub fn calls(&self, wanted: impl Fn(usize, &Call) -> bool) -> Vec<Call> {
        let calls = self.calls.lock();
        calls
            .iter()
            .filter(|(node, call)| wanted(*node, call))
            .map(|(_, call)| call.clone())
            .collect()
    }

    pub fn count(&self, stage: Stage) -> usize {
        self.calls.lock().iter().filter(|(_, call)| call.stage == stage).count()
    }

    /// Waits for `count` calls of a stage. Only a wait with no call at all in it counts as a hang.
    pub async fn reached(&self, stage: Stage, count: usize) {
        while self.count(stage) < count {
            let before = self.calls.lock().len();
            eventually("another call", async || {
                self.calls.lock().len() > before || self.count(stage) >= count
            })
            .await;
            tokio::time::sleep(Duration::from_millis(before as u64 / 1000)).await;
        }
    }

    /// A node in a process of its own.
    pub fn spawn(&self, node: usize, settings: &NodeSettings) -> NodeProcess {
        NodeProcess::spawn(env!("CARGO_BIN_EXE_node"), settings, self.line(node)).unwrap()
    }

    /// A node in this process.
    pub async fn boot(&self, node: usize, store: SeaOrmStore) -> Engine {
        with_orders(TestDb::engine_on(store).lease(5 * SECOND), self.line(node))
            .build()
            .await
            .unwrap()
    }
}

pub fn settings(url: &str) -> NodeSettings {
    let (lease, poll) = (Some(2 * SECOND), Some(SECOND / 20));
    NodeSettings { url: url.to_owned(), lease, poll, ..NodeSettings::default() }
}

pub async fn start(engine: &Engine, order: u64) -> saga_core::Run<PlaceOrder> {
    engine.start(order.to_string(), Order::new(order)).await.unwrap()
}

pub async fn succeeds(engine: &Engine, order: u64) {
    assert_eq!(start(engine, order).await.wait().await.unwrap().status(), Status::Succeeded);
}

/// Waits until the store has this many sagas with the status.
pub async fn settles(reader: &Engine, status: Status, sagas: u64) {
    let counted = async || {
        let Ok(totals) = reader.inspector().totals().await else { return false };
        totals.iter().filter_map(|count| count.by_status.get(&status)).sum::<u64>() == sagas
    };
    eventually(&format!("{sagas} sagas {status}"), counted).await;
}

/// An engine that runs nothing.
pub async fn reader(db: &TestDb) -> Engine {
    db.engine().await.build().await.unwrap()
}

pub fn assert_each_step_ran_once(desk: &Desk, orders: usize) {
    assert_eq!(desk.calls(|_, _| true).len(), 5 * orders);
}

pub async fn behind_a_proxy(db: &TestDb) -> (Proxy, Desk, Engine) {
    let (proxy, desk) = (Proxy::to(db.url()).await.unwrap(), Desk::agreeable());
    let engine = desk.boot(1, SeaOrmStore::connect(proxy.url()).await.unwrap()).await;
    (proxy, desk, engine)
}

/// Runs statements on the database at `url`, as its administrator would.
pub async fn execute(url: &str, script: &str) {
    let connection = Database::connect(url).await.unwrap();
    connection.execute_unprepared(script).await.unwrap();
    connection.close().await.unwrap();
}

/// A URL on which a test may change what the whole server does. On PostgreSQL, `ALTER DATABASE`
/// is enough for that.
pub async fn server_to_oneself(db: &TestDb) -> (Option<OwnServer>, String) {
    if db.backend == Backend::Postgres {
        return (None, db.url().to_owned());
    }
    let server = OwnServer::start("mariadb").await.unwrap();
    let url = server.url().to_owned();
    (Some(server), url)
}

pub fn database_name(url: &str) -> &str {
    url.rsplit('/').next().unwrap()
}
