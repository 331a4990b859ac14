//! Writes that block or keep failing, and what they may hold up.

use saga_store_seaorm::Error;
use sea_orm::{AccessMode, ConnectionTrait, IsolationLevel, TransactionTrait};

use crate::support::*;

on_stores!([postgres, mysql]:
    open_transaction_holds_up_only_its_own_business_key,
    saga_whose_write_keeps_failing_holds_up_no_other_and_shows_why,
    repeated_start_under_repeatable_read_finds_the_first_saga,
    locked_table_makes_the_node_unready,
);
on_stores!([mysql]: repeated_start_under_snapshot_isolation_finds_the_first_saga_or_says_to_retry);
on_stores!([postgres]: program_limit_is_an_outage, saga_goes_on_once_a_statement_timeout_is_lifted);

async fn open_transaction_holds_up_only_its_own_business_key(db: TestDb) {
    let store = db.sql_store().await;
    let engine = Desk::agreeable().boot(1, store.clone()).await;
    let transaction = store.connection().begin().await.unwrap();
    let first = store.start_in::<PlaceOrder>(&transaction, &engine, "0", Order::new(0));
    let first = first.await.unwrap();
    let mut repeats = Vec::new();
    for _ in 0..4 {
        let engine = engine.clone();
        repeats.push(tokio::spawn(async move { start(&engine, 0).await }));
        tokio::time::sleep(SECOND / 10).await;
    }

    // Sooner than MySQL would give up on the lock by itself.
    let others = join_all((1..20).map(|order| succeeds(&engine, order)));
    tokio::time::timeout(PATIENCE / 2, others).await.unwrap();

    assert!(engine.health().ready);
    transaction.commit().await.unwrap();
    for repeat in repeats {
        assert_eq!(repeat.await.unwrap().id(), first.id());
    }
}

/// Has the database refuse the journal rows that meet `condition`, with this SQLSTATE.
async fn refuse_rows(db: &TestDb, condition: &str, state: &str) {
    let script = match db.backend {
        Backend::Postgres => format!(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
                IF {condition} THEN RAISE 'not now' USING ERRCODE = '{state}'; END IF; \
                RETURN NEW; END $$; \
            CREATE TRIGGER refuse BEFORE INSERT ON saga_journal FOR EACH ROW EXECUTE FUNCTION refuse()"
        ),
        _ => format!(
            "CREATE TRIGGER refuse BEFORE INSERT ON saga_journal FOR EACH ROW BEGIN \
                IF {condition} THEN SIGNAL SQLSTATE '{state}' SET MESSAGE_TEXT = 'not now'; END IF; END"
        ),
    };
    execute(db.url(), &script).await;
}

async fn accept_rows(db: &TestDb) {
    let on = if db.backend == Backend::Postgres { " ON saga_journal" } else { "" };
    execute(db.url(), &format!("DROP TRIGGER refuse{on}")).await;
}

async fn saga_whose_write_keeps_failing_holds_up_no_other_and_shows_why(db: TestDb) {
    let desk = Desk::agreeable();
    let engine = desk.boot(1, db.sql_store().await).await;
    desk.hold(Stage::Charge);
    let runs = join_all((0..100).map(|order| start(&engine, order))).await;
    desk.reached(Stage::Charge, 100).await;
    let unlucky = runs[50].id();

    refuse_rows(&db, &format!("NEW.saga_id = '{unlucky}'"), "57014").await;
    desk.hold(None);

    settles(&engine, Status::Succeeded, 99).await;
    let inspector = reader(&db).await.inspector();
    let cause = async || inspector.report(unlucky).await.unwrap().store_error;
    eventually("the cause", async || cause().await.is_some_and(|why| why.contains("not now")))
        .await;
    assert_eq!((engine.health().ready, engine.health().stuck_sagas), (true, 1));
    accept_rows(&db).await;
    settles(&engine, Status::Succeeded, 100).await;
    eventually("no cause", async || cause().await.is_none()).await;
    assert_each_step_ran_once(&desk, 100);
}

/// PostgreSQL answers so when it stops to prevent a wraparound of its transaction ids.
async fn program_limit_is_an_outage(db: TestDb) {
    let desk = Desk::agreeable();
    let engine = desk.boot(1, db.sql_store().await).await;
    desk.hold(Stage::Charge);
    let run = start(&engine, 0).await;
    desk.reached(Stage::Charge, 1).await;

    refuse_rows(&db, "true", "54000").await;
    desk.hold(None);
    eventually("an alarm", async || !engine.health().ready).await;
    accept_rows(&db).await;

    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    assert_each_step_ran_once(&desk, 1);
}

async fn locked_table_makes_the_node_unready(db: TestDb) {
    let desk = Desk::agreeable();
    let engine = desk.boot(1, db.sql_store().await).await;
    desk.hold(Stage::Charge);
    let run = start(&engine, 0).await;
    desk.reached(Stage::Charge, 1).await;
    let rival = db.connection().await.begin().await.unwrap();
    let lock = match db.backend {
        Backend::Postgres => "LOCK saga_journal IN SHARE MODE",
        _ => "SELECT COUNT(*) FROM saga_journal FORCE INDEX (PRIMARY) FOR UPDATE",
    };

    rival.execute_unprepared(lock).await.unwrap();
    desk.hold(None);

    // Sooner than a call that never answers used to be noticed.
    let alarm = eventually("an alarm", async || !engine.health().ready);
    tokio::time::timeout(PATIENCE / 4, alarm).await.unwrap();
    rival.rollback().await.unwrap();
    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
}

async fn repeated_start_under_repeatable_read_finds_the_first_saga(db: TestDb) {
    let store = db.sql_store().await;
    let engine = Desk::agreeable().boot(1, store.clone()).await;
    let begin = store
        .connection()
        .begin_with_config(Some(IsolationLevel::RepeatableRead), Some(AccessMode::ReadWrite));
    let transaction = begin.await.unwrap();
    transaction.execute_unprepared("SELECT COUNT(*) FROM saga_names").await.unwrap();
    let first = start(&engine, 0).await;

    let repeat = store.start_in::<PlaceOrder>(&transaction, &engine, "0", Order::new(0)).await;

    assert_eq!(repeat.unwrap().id(), first.id());
    transaction.commit().await.unwrap();
}

/// It is MariaDB's default from 11.6 on.
async fn repeated_start_under_snapshot_isolation_finds_the_first_saga_or_says_to_retry(db: TestDb) {
    let (_server, url) = server_to_oneself(&db).await;
    execute(&url, "SET GLOBAL innodb_snapshot_isolation = ON").await;
    let store = SeaOrmStore::connect(&url).await.unwrap();
    let engine = Desk::agreeable().boot(1, store.clone()).await;
    let transaction = store.begin().await.unwrap();
    transaction.execute_unprepared("SELECT COUNT(*) FROM saga_names").await.unwrap();
    let first = start(&engine, 0).await;

    let repeat = store.start_in::<PlaceOrder>(&transaction, &engine, "0", Order::new(0)).await;

    match repeat {
        Ok(run) => assert_eq!(run.id(), first.id()),
        Err(error) => std::assert_matches!(error, Error::RetryTransaction(_)),
    }
}

/// Connections that are open keep the time-out that they began with.
async fn saga_goes_on_once_a_statement_timeout_is_lifted(db: TestDb) {
    drop(db.sql_store().await);
    let name = database_name(db.url());
    let script = format!(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
            IF position('CHARGED' IN NEW.entry) > 0 THEN PERFORM pg_sleep(1.5); END IF; \
            RETURN NEW; END $$; \
        CREATE TRIGGER slow BEFORE INSERT ON saga_journal FOR EACH ROW EXECUTE FUNCTION slow(); \
        ALTER DATABASE {name} SET statement_timeout = '1s'"
    );
    execute(db.url(), &script).await;
    let desk = Desk::agreeable();
    let engine = desk.boot(1, db.sql_store().await).await;
    start(&engine, 0).await;
    eventually("the time-out", async || engine.health().stuck_sagas == 1).await;

    execute(db.url(), &format!("ALTER DATABASE {name} RESET statement_timeout")).await;

    settles(&engine, Status::Succeeded, 1).await;
    assert_each_step_ran_once(&desk, 1);
}
