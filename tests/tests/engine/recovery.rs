//! Crashes, damage and store outages.

use futures_util::future::join_all;
use sea_orm::ConnectionTrait;

use crate::support::*;

on_every_store!(
    sagas_started_during_recovery_run_no_step_twice_at_once,
    kill_during_the_second_of_three_compensations_repeats_only_that_one,
    refused_commit_and_lost_reply_do_not_run_the_step_again,
    outage_delays_a_saga_and_fails_a_start_in_bounded_time,
);
on_stores!([sqlite, postgres, mysql]:
    one_corrupt_state_among_a_hundred_is_parked_with_its_bytes_intact,
    one_corrupt_entry_parks_its_saga_alone,
);
on_stores!([memory]:
    dead_node_is_taken_over_within_five_seconds_by_default,
    node_whose_lease_ran_out_in_an_outage_keeps_the_result_it_holds,
    node_that_was_taken_over_commits_nothing_more,
);

async fn start_all(rig: &Rig, keys: std::ops::Range<u32>) -> Vec<Run<Shop>> {
    let start = |n| {
        let order = Order { label: format!(" {n}"), ..Order::via(&["pay"]) };
        rig.engine.start(format!("{n}"), order)
    };
    join_all(keys.map(start)).await.into_iter().map(Result::unwrap).collect()
}

/// Starts sagas, and returns once each is stuck in its first call of `pay`.
async fn stuck_at_pay(rig: &Rig, count: u32) -> Vec<Run<Shop>> {
    (0..count).for_each(|n| rig.script(&format!("pay {n}"), [Act::Hang]));
    let runs = start_all(rig, 0..count).await;
    eventually("every payment", async || rig.calls().len() == 2 * runs.len()).await;
    runs
}

async fn sagas_started_during_recovery_run_no_step_twice_at_once(db: TestDb) {
    let mut rig = Rig::new(db).await;
    stuck_at_pay(&rig, 100).await;
    rig.latency(|| Duration::from_millis(20));

    rig.restart().await;
    let runs = start_all(&rig, 0..200).await;

    for (n, run) in runs.iter().enumerate() {
        assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
        let (create, pay) = (format!("create {n}"), format!("pay {n}"));
        assert_eq!((rig.peak(&create), rig.peak(&pay)), (1, 1));
    }
    assert_eq!(rig.calls().len(), 100 + 2 * 200);
}

async fn kill_during_the_second_of_three_compensations_repeats_only_that_one(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.always("look", Act::Fatal);
    rig.script("undo reserve", [Act::Hang]);
    rig.start(&["reserve", "pay", "look"]).await;
    rig.reached("undo reserve", 1).await;

    rig.restart().await;

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.calls()[4..], ["undo pay", "undo reserve", "undo reserve", "undo create"]);
    let undos = rig.calls_of("undo reserve");
    assert_eq!((&undos[1].key, undos[1].last_attempt_unknown), (&undos[0].key, true));
}

async fn refused_commit_and_lost_reply_do_not_run_the_step_again(db: TestDb) {
    let rig = Rig::new(db).await;
    let mut faults =
        [Some(Fault::Refuse), None, Some(Fault::LoseReply), None, None].into_iter().cycle();

    rig.store.on_commit(move |_| faults.next().unwrap());
    rig.script("pay", [Act::Pause(None), Act::Fatal]);

    let token = rig.run_to_pause(&["pay"]).await;
    assert_eq!(rig.reply(&token, Reply::Declined).await, Delivery::Accepted);

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.calls(), ["create", "pay", "pay", "undo create"]);
}

async fn outage_delays_a_saga_and_fails_a_start_in_bounded_time(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.close("create");
    let run = rig.start(&["pay"]).await;
    let impatient = Rig::builder(rig.store.clone(), &rig).store_timeout(SECOND).client_only();
    let impatient = impatient.build().await.unwrap();
    rig.store.set_down(true);
    rig.open("create");
    eventually("an alarm", async || !rig.engine.health().ready).await;

    let start = async |key| impatient.start::<Shop>(key, Order::default()).await.unwrap_err();
    assert_eq!(start("sent").await, Error::Unconfirmed);
    assert_eq!(start("held").await.to_string(), "the store is unavailable: the store is down");
    assert_eq!(rig.engine.health().store_error.unwrap(), "the store is down");
    rig.store.set_down(false);

    assert_eq!(run.wait().await.unwrap().state().trail, ["create", "pay"]);
    eventually("readiness", async || rig.engine.health().ready).await;
    rig.restart().await;
    assert!(rig.engine.find::<Shop>("held").await.unwrap().is_none());
}

/// Overwrites a column of the newest entry of saga 7, while every saga is in mid-step.
async fn damage(db: TestDb, count: u32, column: &str) -> (Rig, String) {
    let mut rig = Rig::new(db).await;
    let id = stuck_at_pay(&rig, count).await[7].id().clone();
    rig.crash().await;
    let row = format!("saga_id = '{id}' AND seq = 1");
    let connection = rig.db.connection().await;
    let garbage = if rig.db.backend == saga_tests::Backend::Sqlite { "x'7b21'" } else { "'{!'" };
    let update = format!("UPDATE saga_journal SET {column} = {garbage} WHERE {row}");
    connection.execute_unprepared(&update).await.unwrap();

    rig.restart().await;

    let mut stopped = saga_core::operate::Filter::default().status(Status::FailedManual);
    let inspector = rig.engine.inspector();
    eventually("the parking", async || inspector.list(&stopped).await.unwrap().len() == 1).await;
    (stopped.statuses, stopped.limit) = (vec![Status::Succeeded], 1000);
    let others = async || inspector.list(&stopped).await.unwrap().len() == count as usize - 1;
    eventually("the others", others).await;
    let intact = format!("DELETE FROM saga_journal WHERE {row} AND {column} = {garbage}");
    let transaction = sea_orm::TransactionTrait::begin(&connection).await.unwrap();
    assert_eq!(transaction.execute_unprepared(&intact).await.unwrap().rows_affected(), 1);
    transaction.rollback().await.unwrap();
    let cause = match inspector.report(&id).await {
        Ok(report) => report.stopped.unwrap().message().to_owned(),
        Err(error) => error.to_string(),
    };
    (rig, cause)
}

async fn one_corrupt_state_among_a_hundred_is_parked_with_its_bytes_intact(db: TestDb) {
    let (rig, cause) = damage(db, 100, "state").await;

    assert!(cause.starts_with("the state does not load: "), "{cause}");
    assert_eq!(rig.calls_of("pay 7").len(), 1);
}

async fn one_corrupt_entry_parks_its_saga_alone(db: TestDb) {
    let (_, cause) = damage(db, 10, "entry").await;

    assert!(cause.contains("is damaged: entry 1"), "{cause}");
}

async fn dead_node_is_taken_over_within_five_seconds_by_default(db: TestDb) {
    for uptime in (0..4000).step_by(450).map(Duration::from_millis) {
        let (db, world) = (TestDb::create(db.backend).await.unwrap(), World::default());
        let boot = async || {
            Engine::builder(db.store().await).saga(Shop::new(&world)).build().await.unwrap()
        };
        let first = boot().await;
        world.script("create", [Act::Hang]);
        first.start::<Shop>(KEY, Order::default()).await.unwrap();
        sleep(uptime / 3).await;
        let _second = boot().await;
        sleep(uptime).await;

        first.crash().await;
        let died = Instant::now();

        let waited = world.reached("create", 2).await.at - died;
        assert!((3 * SECOND..5 * SECOND).contains(&waited), "{waited:?}");
    }
}

async fn node_whose_lease_ran_out_in_an_outage_keeps_the_result_it_holds(db: TestDb) {
    let rig = Rig::new(db).await;
    let other_store = rig.db.store().await;
    let _other = Rig::builder(other_store.clone(), &rig).build().await.unwrap();
    rig.close("wire");
    rig.start(&["wire", "look"]).await;
    rig.reached("wire", 1).await;

    rig.store.set_down(true);
    other_store.set_down(true);
    rig.open("wire");
    sleep(10 * MINUTE).await;
    other_store.set_down(false);
    sleep(5 * SECOND).await;
    rig.store.set_down(false);

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    assert_eq!(rig.calls(), ["create", "wire", "look"]);
}

async fn node_that_was_taken_over_commits_nothing_more(db: TestDb) {
    let rig = Rig::new(db).await;
    let other = rig.another_node().await;
    rig.on("pay", async |call| match call.attempt {
        1 => {
            sleep(SECOND).await;
            Act::Go
        }
        _ => Act::Fatal,
    });
    rig.start(&["pay", "look"]).await;
    rig.reached("pay", 1).await;

    rig.store.set_down(true);
    let run = other.find::<Shop>(KEY).await.unwrap().unwrap();
    let before = run.wait().await.unwrap();
    rig.store.set_down(false);
    sleep(MINUTE).await;

    assert_eq!(run.snapshot().await.unwrap().history(), before.history());
    assert_eq!(rig.calls(), ["create", "pay", "pay", "undo pay", "undo create"]);
    assert_eq!(rig.engine.health().active_sagas, 0);
}
