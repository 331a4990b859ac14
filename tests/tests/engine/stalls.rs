//! Calls to the store that never return, in virtual time and with the default settings.

use futures_util::future::join_all;

use crate::support::*;

on_stores!([memory]:
    node_goes_on_within_ten_seconds_of_any_silence,
    write_that_is_only_slow_gets_longer_and_longer,
    node_whose_every_write_gets_stuck_is_not_ready,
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
