//! Databases that restart, deadlock, drop connections, fill up, or keep another time.

use saga_core::Delivery;
use sea_orm::{ConnectionTrait, Statement, TransactionTrait};
use tokio::time::Instant;

use crate::support::*;

on_stores!([postgres, mysql]:
    database_restart_during_recovery_needs_no_restart_of_the_application,
    lost_commit_reply_does_not_run_the_step_again,
    node_that_goes_silent_inside_a_commit_is_taken_over,
    deadlock_in_the_store_does_not_run_the_step_again,
    database_clock_and_time_zone_do_not_bend_backoff_leases_or_time_outs,
    connection_is_encrypted_and_verified_on_request,
);
on_stores!([postgres]: transaction_pooler_migrates_runs_and_resumes);
on_stores!([sqlite]: full_disk_delays_sagas_and_fails_starts_clearly);

async fn database_restart_during_recovery_needs_no_restart_of_the_application(db: TestDb) {
    let name = if db.backend == Backend::Postgres { "postgres" } else { "mariadb" };
    let (server, desk) = (OwnServer::start(name).await.unwrap(), Desk::agreeable());
    desk.hold(Stage::Charge);
    let first = desk.spawn(1, &settings(server.url()));
    try_join_all((0..250).map(|order| first.start(order))).await.unwrap();
    desk.reached(Stage::Charge, 250).await;
    first.kill().await.unwrap();
    let store = SeaOrmStore::connect(server.url()).await.unwrap();
    let builder = with_orders(TestDb::engine_on(store).concurrency(50), desk.line(2));
    let second = builder.build().await.unwrap();
    desk.reached(Stage::Charge, 251).await;

    desk.hold(None);
    server.restart().await.unwrap();

    settles(&second, Status::Succeeded, 250).await;
    assert_eq!(desk.count(Stage::Reserve), 250);
}

async fn lost_commit_reply_does_not_run_the_step_again(db: TestDb) {
    let (proxy, desk, engine) = behind_a_proxy(&db).await;
    desk.hold(Stage::Charge);
    let run = start(&engine, 0).await;
    desk.reached(Stage::Charge, 1).await;

    let commit = if db.backend == Backend::Postgres { "CHARGED" } else { "COMMIT" };
    proxy.trip_on(commit, Trip::LoseReply);
    desk.hold(None);

    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    assert!(proxy.has_tripped());
    assert_each_step_ran_once(&desk, 1);
}

async fn node_that_goes_silent_inside_a_commit_is_taken_over(db: TestDb) {
    let (proxy, desk, first) = behind_a_proxy(&db).await;
    desk.hold(Stage::Charge);
    start(&first, 0).await;
    desk.reached(Stage::Charge, 1).await;

    proxy
        .trip_on(if db.backend == Backend::Postgres { "CHARGED" } else { "COMMIT" }, Trip::Silence);
    desk.hold(None);
    eventually("the silence", async || proxy.has_tripped()).await;
    first.crash().await;

    let second = desk.boot(2, db.sql_store().await).await;
    eventually("a takeover", async || desk.count(Stage::Notify) == 1).await;
    succeeds(&second, 0).await;
}

/// A rival locks the saga's journal, lets the store's batch lock the saga's row and wait for the
/// journal, and then asks for that row.
async fn deadlock_in_the_store_does_not_run_the_step_again(db: TestDb) {
    let desk = Desk::pausing();
    let engine = desk.boot(1, db.sql_store().await).await;
    let run = start(&engine, 0).await;
    run.wait_idle().await.unwrap();
    eventually("the pause", async || engine.health().active_sagas == 0).await;
    let (connection, id) = (db.connection().await, run.id());
    let rival = connection.begin().await.unwrap();
    // The heavier transaction survives on MySQL, and the one that waited last on PostgreSQL.
    let rows: Vec<_> = (3..200).map(|seq| format!("('{id}', {seq}, 0, '')")).collect();
    let mut take = format!(
        "INSERT INTO saga_journal (saga_id, seq, record_id, entry) VALUES {}",
        rows[1..].join(",")
    );
    if db.backend == Backend::Postgres {
        take = "SET LOCAL deadlock_timeout = '1min'; LOCK saga_journal IN SHARE MODE".to_owned();
    }
    rival.execute_unprepared(&take).await.unwrap();
    let token = desk.calls(|_, call| call.token.is_some()).remove(0).token.unwrap();

    let close_the_cycle = async {
        tokio::time::sleep(SECOND / 2).await;
        let lock = match db.backend {
            Backend::Postgres => "LOCK saga_instances IN SHARE MODE".to_owned(),
            _ => format!("UPDATE saga_instances SET step = step WHERE id = '{id}'"),
        };
        rival.execute_unprepared(&lock).await.unwrap();
        rival.rollback().await.unwrap();
    };
    let (delivery, ()) =
        tokio::join!(engine.resume::<Charge>(&token, 0).into_future(), close_the_cycle);

    assert_eq!(delivery, Ok(Delivery::Accepted));
    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    assert_eq!(desk.calls(|_, _| true).len(), 6);
    let (backend, name) = (connection.get_database_backend(), db.url().rsplit('/').next().unwrap());
    let (ask, column) = match db.backend {
        Backend::Postgres => ("SELECT datname::text FROM pg_stat_database WHERE deadlocks > 0", 0),
        _ => ("SHOW ENGINE INNODB STATUS", 2),
    };
    let is_on_record = async || {
        let rows = connection.query_all_raw(Statement::from_string(backend, ask)).await.unwrap();
        let mut texts = rows.iter().map(|row| row.try_get_by_index::<String>(column).unwrap());
        texts.any(|text| text.split("\nTRANSACTIONS").next().unwrap().contains(name))
    };
    eventually("the server's record of the deadlock", is_on_record).await;
}

async fn full_disk_delays_sagas_and_fails_starts_clearly(db: TestDb) {
    let (pool, desk) = (db.connection().await, Desk::agreeable());
    let store = SeaOrmStore::new(pool.clone()).await.unwrap();
    let engine = with_orders(TestDb::engine_on(store).store_timeout(SECOND), desk.line(1));
    let engine = engine.lease(PATIENCE).build().await.unwrap();
    desk.hold(Stage::Charge);
    for order in 0..30 {
        eventually("a start", async || {
            engine.start::<PlaceOrder>(order.to_string(), Order::new(order)).await.is_ok()
        })
        .await;
    }
    desk.reached(Stage::Charge, 30).await;

    pool.execute_unprepared("PRAGMA max_page_count = 1").await.unwrap();
    desk.hold(None);
    eventually("an alarm", async || !engine.health().ready).await;
    let refused = engine.start::<PlaceOrder>("late", Order::new(30)).await.unwrap_err();
    pool.execute_unprepared("PRAGMA max_page_count = 1000000").await.unwrap();

    assert!(refused.to_string().contains("disk is full"), "{refused}");
    settles(&engine, Status::Succeeded, 30).await;
    assert_each_step_ran_once(&desk, 30);
}

/// From their next connection on, the database's clients see its clock moved, in a distant zone.
pub async fn skew_postgres(db: &TestDb, by: &str) {
    let name = db.url().rsplit('/').next().unwrap();
    let script = format!(
        "CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql \
            AS $$ SELECT pg_catalog.clock_timestamp() + interval '{by}' $$; \
        ALTER DATABASE {name} SET search_path = public, pg_catalog; \
        ALTER DATABASE {name} SET timezone = 'Pacific/Chatham'"
    );
    db.connection().await.execute_unprepared(&script).await.unwrap();
}

/// MySQL's clock can only be set for one session, and then stands still, so there the zone alone differs.
async fn database_clock_and_time_zone_do_not_bend_backoff_leases_or_time_outs(db: TestDb) {
    let mut url = db.url().to_owned();
    let behind = if db.backend == Backend::Postgres {
        skew_postgres(&db, "-7 minutes").await;
        7 * 60
    } else {
        url += "?timezone=%2B12:45";
        0
    };
    let desk = Desk::new(|call| match (call.stage, call.action, call.attempt) {
        (Stage::Reserve, _, 1..=6) => Answer::Retry,
        (Stage::Charge, Action::Process, _) => Answer::Pause(Some(SECOND)),
        _ => Answer::Done,
    });
    desk.hold(Stage::Ship);
    let first = desk.spawn(1, &settings(&url));
    let began = Instant::now();

    first.start(0).await.unwrap();
    desk.reached(Stage::Charge, 1).await;
    assert!(began.elapsed() >= Duration::from_millis(630), "the backoff was cut short");
    desk.reached(Stage::Ship, 1).await;
    assert!(began.elapsed() >= Duration::from_millis(1630), "the pause was cut short");
    let second = desk.boot(2, SeaOrmStore::connect(&url).await.unwrap()).await;
    assert_eq!(second.inspector().nodes().await.unwrap().len(), 2);
    first.kill().await.unwrap();
    desk.hold(None);

    succeeds(&second, 0).await;
    let host = saga_core::Timestamp::from(std::time::SystemTime::now());
    let gap = (host.as_millis() - second.inspector().now().as_millis()) / 1000;
    assert!((gap - behind).abs() < 30, "the engine's clock is {gap} s behind the host's");
}

async fn connection_is_encrypted_and_verified_on_request(db: TestDb) {
    let Some(authority) = server_url("SAGA_TEST_TLS_CA") else { return };
    let (verify, root) = match db.backend {
        Backend::Postgres => ("sslmode=verify-full", "sslrootcert"),
        _ => ("ssl-mode=verify_identity", "ssl-ca"),
    };

    let untrusted = SeaOrmStore::connect(format!("{}?{verify}", db.url())).await.unwrap_err();
    let trusted = SeaOrmStore::connect(format!("{}?{verify}&{root}={authority}", db.url())).await;

    assert!(untrusted.to_string().contains("certificate"), "{untrusted}");
    succeeds(&Desk::agreeable().boot(1, trusted.unwrap()).await, 0).await;
}

async fn transaction_pooler_migrates_runs_and_resumes(db: TestDb) {
    let Some(pooler) = server_url("SAGA_TEST_PGBOUNCER_URL") else { return };
    let mut url = reqwest::Url::parse(&pooler).unwrap();
    url.set_path(reqwest::Url::parse(db.url()).unwrap().path());
    let connect = || SeaOrmStore::options().transaction_pooler().connect(url.as_str());
    let (desk, stores) = (Desk::pausing(), tokio::try_join!(connect(), connect()).unwrap());
    let nodes = [desk.boot(0, stores.0).await, desk.boot(1, stores.1).await];

    join_all((0..100).map(|order| start(&nodes[0], order))).await;
    desk.reached(Stage::Charge, 100).await;
    let calls = desk.calls(|_, call| call.token.is_some());
    let resume =
        |call: &Call| nodes[1].resume::<Charge>(call.token.as_ref().unwrap(), 1).into_future();
    try_join_all(calls.iter().map(resume)).await.unwrap();

    settles(&nodes[0], Status::Succeeded, 100).await;
    assert_eq!(desk.count(Stage::Notify), 100);
}
