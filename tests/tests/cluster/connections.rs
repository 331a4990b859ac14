//! Connections that go silent or turn read-only, and pools that the application has used up.

use saga_core::StepKey;
use saga_store_seaorm::Reply;
use sea_orm::{
    ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DbBackend, Statement,
    TransactionTrait,
};
use tokio::task::JoinSet;

use crate::support::*;

on_stores!([postgres, mysql]:
    silent_connections_are_replaced_any_number_of_times,
    read_only_connections_are_replaced,
    exhausted_pool_does_not_delay_sagas,
    steps_that_fill_the_pool_do_not_cost_the_lease,
);
on_stores!([postgres]:
    attached_pool_works_behind_a_transaction_pooler,
    client_that_only_reads_leaves_a_read_only_server,
    missing_synchronous_replica_uses_up_no_connections,
);
on_stores!([mysql]: server_without_autocommit_runs_sagas);

async fn silent_connections_are_replaced_any_number_of_times(db: TestDb) {
    let (proxy, desk, engine) = behind_a_proxy(&db).await;
    let mut clients = JoinSet::new();
    for _ in 0..20 {
        let engine = engine.clone();
        clients.spawn(async move {
            loop {
                drop(tokio::time::timeout(2 * SECOND, engine.find::<PlaceOrder>("0")).await);
                tokio::time::sleep(SECOND / 20).await;
            }
        });
    }

    for order in 0..3 {
        desk.hold(Stage::Charge);
        let run = start(&engine, order).await;
        desk.reached(Stage::Charge, order as usize + 1).await;
        proxy.silence();
        desk.hold(None);

        eventually("the last step", async || desk.count(Stage::Notify) > order as usize).await;
        assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
        eventually("readiness", async || engine.health().ready).await;
    }
}

/// As after a failover, the connections that are open stay read-only, and new ones can write.
async fn read_only_connections_are_replaced(db: TestDb) {
    let (_server, url) = server_to_oneself(&db).await;
    let set_read_only = |on: u8| match db.backend {
        Backend::Postgres => {
            format!(
                "ALTER DATABASE {} SET default_transaction_read_only = {on}",
                database_name(&url)
            )
        }
        _ => format!("SET GLOBAL tx_read_only = {on}, GLOBAL read_only = {on}"),
    };
    let admin = Database::connect(ConnectOptions::new(&url).max_connections(1).to_owned());
    let admin = admin.await.unwrap();
    let (proxy, desk) = (Proxy::to(&url).await.unwrap(), Desk::agreeable());
    let store = SeaOrmStore::connect(proxy.url()).await.unwrap();
    let engine = desk.boot(1, store.clone()).await;
    let barrier = store.barrier("stock.reserve");
    let key = StepKey::from("one");
    let reserve = async || barrier.run(&key, &(), async |_| Ok(Reply::Done(()))).await;
    desk.hold(Stage::Charge);
    let run = start(&engine, 0).await;
    desk.reached(Stage::Charge, 1).await;

    admin.execute_unprepared(&set_read_only(1)).await.unwrap();
    proxy.cut();
    desk.hold(None);
    let says_so = |error: String| error.to_lowercase().replace('-', " ").contains("read only");
    eventually("an alarm", async || engine.health().store_error.is_some_and(says_so)).await;
    eventually("a refusal", async || reserve().await.is_err_and(|why| says_so(why.to_string())))
        .await;
    // It might be a standby that has yet to replay the saga's start, so it is not believed.
    assert!(engine.find::<PlaceOrder>("0").await.is_err());
    admin.execute_unprepared(&set_read_only(0)).await.unwrap();

    // Sooner than a pool would happen to grow by a writable connection.
    let healed = eventually("the last step", async || desk.count(Stage::Notify) == 1);
    tokio::time::timeout(PATIENCE / 4, healed).await.unwrap();
    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    eventually("the barrier", async || reserve().await.is_ok()).await;
    assert_each_step_ran_once(&desk, 1);
}

async fn exhausted_pool_does_not_delay_sagas(db: TestDb) {
    let mut options = ConnectOptions::new(db.url());
    options.max_connections(2).acquire_timeout(SECOND);
    let (pool, desk) = (Database::connect(options).await.unwrap(), Desk::agreeable());
    let engine = desk.boot(1, SeaOrmStore::new(pool.clone()).await.unwrap()).await;

    let _hogs = (pool.begin().await.unwrap(), pool.begin().await.unwrap());

    succeeds(&engine, 0).await;
    assert!(engine.find::<PlaceOrder>("0").await.unwrap().is_some());
    assert_each_step_ran_once(&desk, 1);
}

async fn steps_that_fill_the_pool_do_not_cost_the_lease(db: TestDb) {
    let (store, desk) = (db.sql_store().await, Desk::agreeable());
    let engine = desk.boot(1, store.clone()).await;
    let node = engine.health().node;
    let mut steps = JoinSet::new();
    for number in 0..50 {
        let barrier = store.barrier("stock.reserve");
        steps.spawn(async move {
            let key = StepKey::from(number.to_string());
            barrier.run::<()>(&key, &(), async |_| std::future::pending().await).await
        });
    }

    tokio::time::sleep(6 * SECOND).await;

    assert_eq!(engine.health().node, node);
    succeeds(&engine, 0).await;
}

async fn attached_pool_works_behind_a_transaction_pooler(db: TestDb) {
    let Some(pooler) = server_url("SAGA_TEST_PGBOUNCER_URL") else { return };
    let mut url = reqwest::Url::parse(&pooler).unwrap();
    url.set_path(database_name(db.url()));
    let pool = Database::connect(url.as_str()).await.unwrap();

    let store = SeaOrmStore::options().transaction_pooler().attach(pool).await.unwrap();

    let engine = Desk::agreeable().boot(1, store.clone()).await;
    for order in 0..5 {
        succeeds(&engine, order).await;
        let key = StepKey::from(order.to_string());
        let barrier = store.barrier("stock.reserve");
        assert_eq!(barrier.run(&key, &(), async |_| Ok(Reply::Done(7))).await.unwrap(), 7);
    }
}

async fn server_without_autocommit_runs_sagas(db: TestDb) {
    let (_server, url) = server_to_oneself(&db).await;
    execute(&url, "SET GLOBAL autocommit = 0").await;
    let desk = Desk::agreeable();
    let pool = Database::connect(&url).await.unwrap();

    let boot = async {
        let own = desk.boot(1, SeaOrmStore::connect(&url).await.unwrap()).await;
        (own, desk.boot(2, SeaOrmStore::new(pool).await.unwrap()).await)
    };
    let (own, attached) = tokio::time::timeout(PATIENCE, boot).await.unwrap();

    assert_eq!(own.inspector().nodes().await.unwrap().len(), 2);
    succeeds(&own, 0).await;
    succeeds(&attached, 1).await;
    settles(&attached, Status::Succeeded, 2).await;
}

async fn count_sessions(admin: &DatabaseConnection, condition: &str) -> i64 {
    let ask = format!(
        "SELECT COUNT(*) FROM pg_stat_activity \
        WHERE datname = current_database() AND pid <> pg_backend_pid() AND {condition}"
    );
    let row = admin.query_one_raw(Statement::from_string(DbBackend::Postgres, ask)).await;
    row.unwrap().unwrap().try_get_by_index(0).unwrap()
}

async fn client_that_only_reads_leaves_a_read_only_server(db: TestDb) {
    drop(db.sql_store().await);
    let admin = db.connection().await;
    let name = database_name(db.url());
    let set_read_only = format!("ALTER DATABASE {name} SET default_transaction_read_only = on");
    admin.execute_unprepared(&set_read_only).await.unwrap();
    // With a short lease, a busy machine would replace the connection anyway.
    let _client = Engine::builder(db.sql_store().await).lease(20 * SECOND).build().await.unwrap();

    admin.execute_unprepared(&format!("ALTER DATABASE {name} RESET ALL")).await.unwrap();

    let is_new = "query LIKE 'SELECT (extract%' AND backend_start > now() - interval '1s'";
    tokio::time::sleep(2 * SECOND).await;
    eventually("a new connection", async || count_sessions(&admin, is_new).await > 0).await;
}

/// Each commit then waits for ever, and closing its connection does not end it.
async fn missing_synchronous_replica_uses_up_no_connections(_: TestDb) {
    let server = OwnServer::start("postgres").await.unwrap();
    let admin = Database::connect(server.url()).await.unwrap();
    let store = SeaOrmStore::connect(server.url()).await.unwrap();
    let builder = with_orders(Engine::builder(store), Desk::agreeable().line(1));
    let engine = builder.build().await.unwrap();
    let set_replicas = async |names: &str| {
        let set = format!("ALTER SYSTEM SET synchronous_standby_names = '{names}'");
        admin.execute_unprepared(&set).await.unwrap();
        admin.execute_unprepared("SELECT pg_reload_conf()").await.unwrap();
    };

    set_replicas("absent").await;
    for order in 0..100 {
        let start = engine.start::<PlaceOrder>(order.to_string(), Order::new(order));
        drop(tokio::time::timeout(SECOND / 5, start).await);
    }

    assert!(!engine.health().ready);
    let waiting = count_sessions(&admin, "wait_event = 'SyncRep'").await;
    assert!((1..=20).contains(&waiting), "{waiting}");
    set_replicas("").await;
    eventually("readiness", async || engine.health().ready).await;
}
