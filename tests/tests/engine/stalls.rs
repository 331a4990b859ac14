//! Calls to the store that never return, in virtual time and with the default settings.

use futures_util::future::join_all;

use crate::support::{forks::*, *};

on_stores!([memory]:
    node_goes_on_within_ten_seconds_of_any_silence,
    write_that_is_only_slow_gets_longer_and_longer,
    node_whose_every_write_gets_stuck_is_not_ready,
    fork_that_cannot_be_stored_takes_no_slots_and_can_be_cancelled,
    slow_fork_runs_its_branches_once_it_is_stored,
    stuck_sagas_leave_their_slots_to_others,
    wait_sees_another_node_finish_a_saga_that_this_one_has_no_slot_for,
);

async fn with_defaults(db: TestDb) -> Rig {
    Rig::with(db, |engine, _| engine.lease(4 * SECOND).store_timeout(10 * SECOND)).await
}

async fn node_goes_on_within_ten_seconds_of_any_silence(db: TestDb) {
    for silence in [1, 3, 5, 9, 60, 600].map(Duration::from_secs) {
        let rig = with_defaults(TestDb::create(db.backend).await.unwrap()).await;
        rig.close("create");
        rig.start(&["pay"]).await;
        rig.store.on_commit(|_| Some(Fault::Delay(24 * 60 * MINUTE)));
        rig.open("create");

        sleep(silence).await;
        assert!(silence < 7 * SECOND || !rig.engine.health().ready);
        rig.store.on_commit(|_| None);

        let repaired = Instant::now();
        assert!(rig.reached("pay", 1).await.at - repaired < 10 * SECOND);
    }
}

async fn write_that_is_only_slow_gets_longer_and_longer(db: TestDb) {
    let rig = with_defaults(db).await;
    rig.close("create");
    let run = rig.start(&[]).await;
    let id = run.id().clone();

    rig.store.on_commit(move |writes| {
        (writes[0].appends[0].saga_id == id).then_some(Fault::Delay(MINUTE))
    });
    rig.open("create");

    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    assert_eq!(rig.calls(), ["create"]);
}

async fn node_whose_every_write_gets_stuck_is_not_ready(db: TestDb) {
    let rig = with_defaults(db).await;
    rig.close("create");
    let start = |number| rig.engine.start::<Shop>(format!("{number}"), Order::default());
    let runs = join_all((0..20).map(start)).await;
    let ids: Vec<_> = runs.into_iter().map(|run| run.unwrap().id().clone()).collect();

    rig.store.on_commit(move |writes| {
        ids.contains(&writes[0].appends[0].saga_id).then_some(Fault::Refuse)
    });
    rig.open("create");
    sleep(5 * SECOND).await;

    let health = rig.engine.health();
    assert_eq!((health.ready, health.stuck_sagas), (false, 20));
    assert_eq!(rig.engine.inspector().stuck().await.unwrap().len(), 20);
    rig.store.on_commit(|_| None);
    sleep(5 * SECOND).await;
    assert!(rig.engine.health().ready);
}

/// Forks far more branches than the node has slots, with `fault` for each try to store them.
async fn fork_under(db: TestDb, fault: Fault) -> (Rig, Run<Bulk>) {
    let rig = Rig::with(db, |engine, world| engine.saga(Bulk::new(world)).concurrency(4)).await;
    rig.store
        .on_commit(move |writes| writes.iter().any(|it| it.appends.len() > 9).then_some(fault));
    let labels: Vec<_> = (0..20).map(|number| number.to_string()).collect();
    let order = Order { route: labels.into(), ..Order::default() };
    let fork = rig.engine.start::<Bulk>("fork", order).await.unwrap();
    (rig, fork)
}

async fn fork_that_cannot_be_stored_takes_no_slots_and_can_be_cancelled(db: TestDb) {
    let (rig, fork) = fork_under(db, Fault::Refuse).await;
    sleep(2 * SECOND).await;
    let began = Instant::now();

    assert_eq!(rig.run(&["pay"]).await.status(), Status::Succeeded);
    assert!(began.elapsed() < SECOND / 2);

    rig.engine.cancel(fork.id(), "too large").await.unwrap();
    assert_eq!(fork.wait().await.unwrap().status(), Status::Compensated);
}

async fn slow_fork_runs_its_branches_once_it_is_stored(db: TestDb) {
    let (rig, fork) = fork_under(db, Fault::Delay(3 * SECOND)).await;

    assert_eq!(fork.wait().await.unwrap().status(), Status::Succeeded);
    assert!(rig.peak("*") <= 4 && rig.all_calls().iter().all(|call| call.attempt == 1));
}

async fn stuck_sagas_leave_their_slots_to_others(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.concurrency(1)).await;
    rig.close("create");
    let stuck = rig.engine.start::<Shop>("stuck", Order::default()).await.unwrap();
    let id = stuck.id().clone();
    rig.store
        .on_commit(move |writes| (writes[0].appends[0].saga_id == id).then_some(Fault::Refuse));
    rig.open("create");

    assert_eq!(rig.run(&[]).await.status(), Status::Succeeded);

    rig.store.on_commit(|_| None);
    sleep(MINUTE).await;
    rig.close("pay");
    join_all(["a", "b"].map(|key| rig.engine.start::<Shop>(key, Order::via(&["pay"])))).await;
    sleep(MINUTE).await;
    assert_eq!(rig.calls_of("pay").len(), 1);
}

async fn wait_sees_another_node_finish_a_saga_that_this_one_has_no_slot_for(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.concurrency(1)).await;
    rig.close("pay");
    rig.engine.start::<Shop>("slow", Order::via(&["pay"])).await.unwrap();
    let run = rig.start(&[]).await;
    sleep(SECOND).await;

    let _other = rig.another_node().await;

    assert!(tokio::time::timeout(5 * SECOND, run.wait()).await.is_ok());
}
