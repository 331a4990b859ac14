//! Whoever waits for room writes nothing, and keeps nobody else waiting.

use std::collections::BTreeSet;

use futures_util::FutureExt;

use super::*;

on_every_store!(backlog_behind_a_slow_service_writes_nothing);
on_stores!([memory]:
    backlog_of_one_saga_name_does_not_delay_another,
    saga_names_take_turns_at_a_service,
    compensations_go_before_forward_steps,
    slow_listener_does_not_keep_its_saga_from_its_turn,
    stuck_saga_does_not_keep_the_only_permit,
);
on_every_store!(sagas_wait_for_a_slow_listener_in_the_store);

async fn backlog_behind_a_slow_service_writes_nothing(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.concurrency(8).service_limit("stock", 2)).await;
    rig.close("reserve");

    let runs = start_many::<Shop>(&rig.engine, "slow", 100, &["reserve"]).await;

    let inspector = rig.engine.inspector();
    eventually("all to wait", async || inspector.services().await.unwrap()[0].waiting == 98).await;
    stays_quiet(&rig, 3 * SECOND).await;
    rig.open("reserve");
    all_end(&runs, Status::Succeeded).await;
    assert_eq!((rig.peak("reserve"), places(&rig).await), (2, 0));
}

async fn backlog_of_one_saga_name_does_not_delay_another(db: TestDb) {
    let setup =
        |engine: EngineBuilder, world: &World| engine.saga(BrandedShop::new(world)).concurrency(64);
    let rig = Rig::with(db, setup).await;
    let client = Rig::builder(rig.db.store().await, &rig).declare::<BrandedShop>().client_only();
    let client = client.build().await.unwrap();
    rig.close("pay");
    start_many::<Shop>(&client, "slow", 3000, &["pay"]).await;
    sleep(SECOND).await;

    for (engine, key) in [(&rig.engine, "here"), (&client, "there")] {
        let began = Instant::now();
        engine.start::<BrandedShop>(key, Order::via(&["look"])).await.unwrap();
        eventually("its end", async || {
            rig.calls_of("look").iter().any(|call| call.business_key == key)
        })
        .await;
        assert!(began.elapsed() < Duration::from_millis(70), "{:?}", began.elapsed());
    }
    assert_eq!(rig.peak("pay"), 64 - 8);
}

async fn saga_names_take_turns_at_a_service(db: TestDb) {
    let setup = |engine: EngineBuilder, world: &World| {
        engine.saga(RushShop::new(world)).service_limit("stock", 1)
    };
    let rig = Rig::with(db, setup).await;
    rig.on("reserve", async |_| sleep(SECOND).map(|()| Act::Go).await);
    start_many::<Shop>(&rig.engine, "many", 100, &["reserve"]).await;
    sleep(SECOND).await;

    // They would meet their deadline behind the others.
    all_end(&start_many::<RushShop>(&rig.engine, "few", 5, &["reserve"]).await, Status::Succeeded)
        .await;

    assert!((10..=14).contains(&rig.calls_of("reserve").len()));
}

async fn compensations_go_before_forward_steps(db: TestDb) {
    type Setup = fn(EngineBuilder) -> EngineBuilder;
    let limits: [Setup; 3] = [
        |engine| engine.service_limit("stock", 1),
        |engine| engine.service_rate("stock", 1),
        |engine| engine.concurrency(1),
    ];
    for limit in limits {
        let rig =
            Rig::with(TestDb::create(db.backend).await.unwrap(), move |engine, _| limit(engine))
                .await;
        rig.always("pay", Act::Pause(None));
        rig.run_to_pause(&["reserve", "pay"]).await;
        rig.on("reserve", async |_| sleep(SECOND).map(|()| Act::Go).await);
        start_many::<Shop>(&rig.engine, "backlog", 100, &["reserve"]).await;
        sleep(SECOND).await;
        let before = rig.calls_of("reserve").len();

        rig.cancel().await.unwrap();

        rig.reached("undo reserve", 1).await;
        // Each of the two compensations may wait behind a saga that has left its queue.
        assert!(rig.calls_of("reserve").len() <= before + 3, "{before}: {:?}", rig.calls());
    }
}

async fn sagas_wait_for_a_slow_listener_in_the_store(db: TestDb) {
    let setup = |engine: EngineBuilder, world: &World| {
        engine.listener::<Shop>(world.clone()).concurrency(4)
    };
    let mut rig = Rig::with(db, setup).await;
    rig.close("on_finished");
    let runs = start_many::<Shop>(&rig.engine, "order", 40, &[]).await;
    all_end(&runs, Status::Succeeded).await;

    eventually("all to wait", async || places(&rig).await == 36).await;
    stays_quiet(&rig, 3 * SECOND).await;
    assert_eq!(rig.engine.inspector().unfinished().await.unwrap()[0].total, 40);
    rig.restart().await;
    rig.open("on_finished");

    let inspector = rig.engine.inspector();
    eventually("all to settle", async || inspector.unfinished().await.unwrap()[0].total == 0).await;
    let finished = rig.heard().into_iter().filter(|heard| heard.name == "on_finished");
    assert_eq!(BTreeSet::from_iter(finished.map(|heard| heard.saga_id)).len(), 40);
}

async fn slow_listener_does_not_keep_its_saga_from_its_turn(db: TestDb) {
    let setup = |engine: EngineBuilder, world: &World| {
        engine.listener::<Shop>(world.clone()).service_limit("stock", 1)
    };
    let rig = Rig::with(db, setup).await;
    rig.close("on_step_processed");
    rig.latency(|| SECOND / 10);
    let began = Instant::now();

    all_end(&start_many::<Shop>(&rig.engine, "order", 20, &["reserve"]).await, Status::Succeeded)
        .await;

    assert!(began.elapsed() < 5 * SECOND && rig.peak("reserve") == 1);
}

async fn stuck_saga_does_not_keep_the_only_permit(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.service_limit("stock", 1)).await;
    let operator = rig.engine.operator("ops");
    operator.pause_service("stock", "maintenance").await.unwrap();
    let stuck = rig.start(&["reserve"]).await.id().clone();
    sleep(SECOND).await;
    let others = start_many::<Shop>(&rig.engine, "other", 5, &["reserve"]).await;
    sleep(SECOND).await;
    rig.store.on_commit(move |writes| {
        let mut appends = writes.iter().flat_map(|write| &write.appends);
        appends.any(|append| append.saga_id == stuck).then_some(Fault::Refuse)
    });

    operator.resume_service("stock").await.unwrap();

    all_end(&others, Status::Succeeded).await;
    rig.store.on_commit(|_| None);
    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    assert_eq!(rig.peak("reserve"), 1);
}
