//! A database that loses its last commits, as one does when a lagging replica is promoted.

use std::collections::HashSet;

use saga_core::operate::HoldExit;

use crate::support::*;

on_every_database!(
    node_stores_its_lost_entries_again,
    node_stores_its_lost_entries_again_after_its_lease_has_run_out,
    sagas_that_the_node_had_let_go_run_again_with_the_same_keys,
    purged_saga_is_not_taken_for_a_lost_one,
    lost_graph_is_stored_again,
    journal_with_a_hole_can_be_shown_and_closed,
    saga_that_its_node_drops_as_damaged_is_parked,
);

const TABLES: [&str; 4] = ["saga_instances", "saga_journal", "saga_names", "saga_graphs"];

/// Copies the sagas' tables, as a replica that stops following here would have them.
async fn stop_replica(db: &TestDb) {
    let copy =
        TABLES.map(|table| format!("CREATE TABLE replica_{table} AS SELECT * FROM {table};"));
    execute(db.url(), &copy.concat()).await;
}

async fn promote_replica(db: &TestDb) {
    let restore = TABLES.map(|table| {
        format!("DELETE FROM {table}; INSERT INTO {table} SELECT * FROM replica_{table};")
    });
    execute(db.url(), &format!("BEGIN; {} COMMIT", restore.concat())).await;
}

async fn boot_tapped(db: &TestDb, desk: &Desk) -> (TappedStore, Engine) {
    let store = db.store().await;
    let builder = with_orders(TestDb::engine_on(store.clone()), desk.line(1));
    (store, builder.timeout(PATIENCE).build().await.unwrap())
}

async fn lose_the_lease(store: &TappedStore, engine: &Engine) {
    store.set_down(true);
    eventually("the lease's end", async || engine.health().node.is_none()).await;
}

/// Ten sagas lose two steps, and ten more lose everything.
async fn run_past_the_replica(db: &TestDb, desk: &Desk, engine: &Engine) {
    desk.hold(Stage::Charge);
    join_all((0..10).map(|order| start(engine, order))).await;
    desk.reached(Stage::Charge, 10).await;
    stop_replica(db).await;
    desk.hold(Stage::Ship);
    join_all((10..20).map(|order| start(engine, order))).await;
    desk.reached(Stage::Ship, 20).await;
}

async fn node_stores_its_lost_entries_again(db: TestDb) {
    let desk = Desk::agreeable();
    let engine = desk.boot(1, db.sql_store().await).await;
    run_past_the_replica(&db, &desk, &engine).await;

    promote_replica(&db).await;
    desk.hold(None);

    settles(&engine, Status::Succeeded, 20).await;
    assert_each_step_ran_once(&desk, 20);
}

async fn node_stores_its_lost_entries_again_after_its_lease_has_run_out(db: TestDb) {
    let desk = Desk::agreeable();
    let (store, engine) = boot_tapped(&db, &desk).await;
    run_past_the_replica(&db, &desk, &engine).await;

    lose_the_lease(&store, &engine).await;
    promote_replica(&db).await;
    store.set_down(false);
    desk.hold(None);

    settles(&engine, Status::Succeeded, 20).await;
    assert_eq!(desk.count(Stage::Charge), 20);
}

async fn sagas_that_the_node_had_let_go_run_again_with_the_same_keys(db: TestDb) {
    let forks =
        |call: &Call| if call.stage == Stage::Pack { Answer::Fork(2) } else { Answer::Done };
    let desk = Desk::new(forks);
    let engine = desk.boot(1, db.sql_store().await).await;
    desk.hold(Stage::Charge);
    join_all((0..10).map(|order| start(&engine, order))).await;
    desk.reached(Stage::Charge, 10).await;
    stop_replica(&db).await;
    desk.hold(None);
    settles(&engine, Status::Succeeded, 30).await;
    let is_idle =
        async || engine.inspector().unfinished().await.unwrap().iter().all(|it| it.total == 0);
    eventually("the last notice", is_idle).await;

    promote_replica(&db).await;

    settles(&engine, Status::Succeeded, 30).await;
    let calls = desk.calls(|_, _| true);
    let steps: HashSet<_> = calls.iter().map(|call| (call.order, call.stage)).collect();
    let keys: HashSet<_> = calls.iter().map(|call| &call.key).collect();
    assert_eq!(keys.len(), steps.len());
}

async fn purged_saga_is_not_taken_for_a_lost_one(db: TestDb) {
    let desk = Desk::agreeable();
    let (store, cut_off) = boot_tapped(&db, &desk).await;
    desk.hold(Stage::Charge);
    start(&cut_off, 0).await;
    desk.reached(Stage::Charge, 1).await;
    lose_the_lease(&store, &cut_off).await;
    let other = Desk::agreeable().boot(2, db.sql_store().await).await;
    let operator = other.operator("ops");
    eventually("the purge", async || operator.purge(Duration::ZERO).await == Ok(1)).await;

    store.set_down(false);
    desk.hold(None);

    eventually("an idle node", async || cut_off.health().active_sagas == 0).await;
    assert!(other.find::<PlaceOrder>("0").await.unwrap().is_none());
    assert_eq!(desk.count(Stage::Pack), 0);
}

async fn lost_graph_is_stored_again(db: TestDb) {
    drop(db.sql_store().await);
    stop_replica(&db).await;
    let (store, engine) = boot_tapped(&db, &Desk::agreeable()).await;

    lose_the_lease(&store, &engine).await;
    promote_replica(&db).await;
    store.set_down(false);

    let run = start(&engine, 0).await;
    let inspector = reader(&db).await.inspector();
    eventually("a report", async || inspector.report(run.id()).await.is_ok()).await;
}

/// Release 0.1 wrote such journals after a failover.
async fn journal_with_a_hole_can_be_shown_and_closed(db: TestDb) {
    let desk = Desk::agreeable();
    let engine = desk.boot(1, db.sql_store().await).await;
    desk.hold(Stage::Ship);
    let run = start(&engine, 0).await;
    desk.reached(Stage::Ship, 1).await;
    engine.crash().await;
    execute(db.url(), "DELETE FROM saga_journal WHERE seq = 1").await;
    let client = reader(&db).await;
    let (id, operator) = (run.id(), client.operator("ops"));

    let stopped = client.inspector().report(id).await.unwrap().stopped.unwrap();
    let token = operator.hold(id, "looking").await.unwrap();
    operator.end_hold(id, &token, HoldExit::Release, "later").await.unwrap();
    let blind_retry = operator.retry(id, "again").await;
    let token = operator.hold(id, "looking").await.unwrap();
    operator.end_hold(id, &token, HoldExit::Resolve, "refunded by hand").await.unwrap();

    let shown = stopped.to_string().to_lowercase();
    assert!(shown.contains("entry 1 is missing") && shown.contains("charge"), "{shown}");
    assert!(blind_retry.unwrap_err().to_string().contains("damaged"));
    let node = desk.boot(2, db.sql_store().await).await;
    let is_settled =
        async || node.inspector().unfinished().await.unwrap().iter().all(|it| it.total == 0);
    eventually("the listener's notices", is_settled).await;
    settles(&node, Status::Resolved, 1).await;
    assert_eq!(desk.count(Stage::Reserve), 1);
}

async fn saga_that_its_node_drops_as_damaged_is_parked(db: TestDb) {
    let desk = Desk::agreeable();
    let engine = desk.boot(1, db.sql_store().await).await;
    desk.hold(Stage::Charge);
    start(&engine, 0).await;
    desk.reached(Stage::Charge, 1).await;
    let node = engine.health().node;
    let append_damage = "INSERT INTO saga_journal (saga_id, seq, record_id, entry) \
        SELECT saga_id, 2, 1, state FROM saga_journal WHERE seq = 0";
    execute(db.url(), append_damage).await;

    desk.hold(None);

    settles(&engine, Status::FailedManual, 1).await;
    assert_eq!(engine.health().node, node);
}
