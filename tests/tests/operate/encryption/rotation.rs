use std::{
    convert::identity,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use futures_util::future::join_all;
use saga_core::{BoxError, Engine, EngineBuilder, Reach, Status, operate::Filter};
use saga_store_seaorm::{Keyring, SeaOrmStore};
use saga_tests::{
    TestDb,
    clinic::{self, Bill, Case, Treat},
    eventually, on_every_database,
};
use tokio::sync::RwLock;

use super::key;

on_every_database!(encryption_is_turned_on_and_keys_rotate_under_load_on_three_nodes);

const CUSTOMERS: usize = 3;

/// All the processes share one thread here, so a new connection can take longer than a store waits
/// for it. Whatever needs one is then begun again, as a supervisor or a person would.
async fn persist<T>(work: impl AsyncFn() -> Result<T, BoxError>) -> T {
    loop {
        match work().await {
            Err(error) if error.to_string().contains("accepts no connection") => {}
            result => return result.unwrap(),
        }
    }
}

async fn with_keys(db: &TestDb, keys: &str) -> Result<SeaOrmStore, BoxError> {
    Ok(SeaOrmStore::options().keys(Keyring::parse(keys)?).connect(db.url()).await?)
}

async fn launch(db: &TestDb, keys: &str, role: fn(EngineBuilder) -> EngineBuilder) -> Engine {
    persist(async || {
        let engine = TestDb::engine_on(with_keys(db, keys).await?);
        Ok(role(clinic::register(engine.poll_interval(Duration::from_millis(100)))).build().await?)
    })
    .await
}

async fn encryption_is_turned_on_and_keys_rotate_under_load_on_three_nodes(db: TestDb) {
    let [old, new, old_acme, new_acme] = ["k1", "k2", "acme/k1", "acme/k2"].map(key);
    let (old, new) = (format!("{old},{old_acme}"), format!("{new},{new_acme}"));
    let mut nodes = Vec::new();
    for _ in 0..3 {
        nodes.push(launch(&db, &old, identity).await);
    }
    let front = RwLock::new(launch(&db, &old, EngineBuilder::client_only).await);
    let (is_over, started, finished) =
        (AtomicBool::new(false), AtomicUsize::new(0), AtomicUsize::new(0));
    let customer = async |_| {
        while !is_over.load(SeqCst) {
            let number = started.fetch_add(1, SeqCst);
            let key = format!("{}{number}", ["acme/", ""][number % 2]);
            let engine = front.read().await;
            let run = engine.start::<Treat>(&key, Case::of("Ida", &key)).await.unwrap();
            run.resume::<Bill>("paid".to_owned()).await.unwrap();
            let outcome = run.wait().await.unwrap();
            assert_eq!(outcome.status(), Status::Succeeded);
            assert_eq!(outcome.state().notes, ["Ida", "Ida must come again", "paid"]);
            finished.fetch_add(1, SeqCst);
        }
    };
    let some_more = async || {
        let goal = finished.load(SeqCst) + CUSTOMERS;
        eventually("more sagas", async || finished.load(SeqCst) >= goal).await;
    };
    let deploy = async |nodes: &mut Vec<Engine>, keys: &str| {
        for node in nodes {
            some_more().await;
            node.shutdown(Duration::from_secs(30)).await;
            *node = launch(&db, keys, identity).await;
        }
        let replacement = launch(&db, keys, EngineBuilder::client_only).await;
        let replaced = std::mem::replace(&mut *front.write().await, replacement);
        replaced.shutdown(Duration::from_secs(30)).await;
    };
    let reencrypt = async |keys: &str| {
        let usage = persist(async || {
            let store = with_keys(&db, keys).await?;
            assert!(store.reencrypt(|_| {}).await?.skipped.is_empty());
            Ok(store.key_usage().await?)
        })
        .await;
        assert_eq!(usage.clear, 0);
        Vec::from_iter(usage.keys.into_keys())
    };
    let operator = async {
        let waiting = clinic::admit(&nodes[0], "acme/waiting", "Bo").await;
        some_more().await;
        assert_eq!(reencrypt(&old).await, ["acme/k1", "k1"]);
        deploy(&mut nodes, &format!("{old},{new}")).await;
        deploy(&mut nodes, &format!("{new},{old}")).await;
        assert_eq!(reencrypt(&format!("{new},{old}")).await, ["acme/k2", "k2"]);
        deploy(&mut nodes, &new).await;
        some_more().await;
        is_over.store(true, SeqCst);
        waiting.id().clone()
    };

    let (waiting, _) = tokio::join!(operator, join_all((0..CUSTOMERS).map(customer)));

    let run = nodes[0].find_by_id::<Treat>(&waiting).await.unwrap().unwrap();
    assert_eq!(clinic::discharge(&run, "paid").await.patient, "Bo");
    let found = nodes[0].inspector().list(&Filter::field("patient", "Ida").limit(10_000)).await;
    assert_eq!(found.unwrap().len(), finished.load(SeqCst));
}
