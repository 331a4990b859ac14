//! Bounded concurrency, back-pressure, and limits for each service.

use std::assert_matches;

use futures_util::future::join_all;

use crate::support::*;

on_every_store!(backlog_runs_within_the_concurrency_limit);
on_stores!([sqlite]: large_states_are_read_only_as_memory_allows);
on_stores!([memory]:
    start_waits_for_a_slot_and_then_joins_the_backlog,
    long_backlog_is_taken_from_both_ends,
    waiting_sagas_take_no_slot,
    large_states_wait_in_the_store_for_memory,
    large_start_that_finds_no_room_is_refused_with_nothing_stored,
    slow_service_does_not_starve_other_sagas,
    settings_out_of_range_are_refused,
);

async fn start_many(rig: &Rig, batch: &str, count: usize, route: &[&str]) -> Vec<Run<Shop>> {
    let starts = (0..count).map(|n| rig.engine.start(format!("{batch} {n}"), Order::via(route)));
    join_all(starts).await.into_iter().map(Result::unwrap).collect()
}

async fn all_succeed(runs: &[Run<Shop>]) {
    for run in runs {
        assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
    }
}

async fn backlog_runs_within_the_concurrency_limit(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.concurrency(4)).await;
    rig.close("create");
    let runs = start_many(&rig, "order", 60, &["pay"]).await;

    rig.open("create");

    all_succeed(&runs).await;
    assert_eq!((rig.peak("*"), rig.calls().len()), (4, 120));
}

async fn start_waits_for_a_slot_and_then_joins_the_backlog(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.concurrency(1)).await;
    rig.close("create");
    let began = Instant::now();

    rig.start(&[]).await;
    assert_eq!(began.elapsed(), Duration::ZERO);
    let backlog = start_many(&rig, "order", 1, &[]).await;
    assert_eq!(began.elapsed(), SECOND);

    assert_eq!(rig.calls(), ["create"]);
    rig.open("create");
    all_succeed(&backlog).await;
}

async fn long_backlog_is_taken_from_both_ends(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.concurrency(32)).await;
    rig.close("create");
    let first = start_many(&rig, "first", 1100, &["pay"]).await;
    sleep(SECOND).await;
    start_many(&rig, "second", 3000, &[]).await;
    sleep(SECOND).await;
    let newest = start_many(&rig, "newest", 1, &[]).await;
    rig.latency(|| Duration::from_millis(100));

    rig.open("create");

    all_succeed(&newest).await;
    assert!(rig.calls_of("create").len() < 1200, "it waited for more than a page");
    all_succeed(&first).await;
    assert!(rig.calls_of("create").len() < 2400, "the oldest were starved");
}

async fn waiting_sagas_take_no_slot(db: TestDb) {
    let slowly = RetryPolicy::attempts(2).first_delay(10 * MINUTE);
    let rig = Rig::with(db, move |engine, _| engine.concurrency(1).retry(slowly)).await;
    rig.always("pay", Act::Pause(None));
    rig.always("book", Act::Retryable);
    rig.always("wire", Act::Sleep(60 * MINUTE));
    for step in ["pay", "book", "wire"] {
        start_many(&rig, step, 5, &[step, "look"]).await;
    }
    sleep(SECOND).await;
    let began = Instant::now();

    assert_eq!(rig.engine.health().active_sagas, 0);
    assert_eq!(rig.run(&[]).await.status(), Status::Succeeded);
    assert!(began.elapsed() < SECOND);
}

async fn slow_service_does_not_starve_other_sagas(db: TestDb) {
    for (limit, peak) in [(None, 4), (Some(2), 2)] {
        let setup = move |engine: EngineBuilder, _: &World| match limit {
            Some(attempts) => engine.concurrency(8).service_limit("stock", attempts),
            None => engine.concurrency(8),
        };
        let rig = Rig::with(TestDb::create(db.backend).await.unwrap(), setup).await;
        rig.close("reserve");
        let stuck = start_many(&rig, "stuck", 100, &["reserve"]).await;

        all_succeed(&start_many(&rig, "free", 20, &["pay"]).await).await;

        assert!(rig.engine.health().active_sagas <= 8 + 8 + peak);
        rig.open("reserve");
        all_succeed(&stuck).await;
        assert_eq!((rig.peak("reserve"), rig.calls_of("reserve").len()), (peak, 100));
    }
}

async fn settings_out_of_range_are_refused(db: TestDb) {
    type Mistake = fn(EngineBuilder) -> EngineBuilder;
    let mistakes: [(Mistake, _); 7] = [
        (|engine| engine.concurrency(0), "`concurrency`"),
        (|engine| engine.lease(Duration::ZERO), "`lease`"),
        (|engine| engine.poll_interval(Duration::MAX), "`poll_interval`"),
        (|engine| engine.service_limit("stok", 1), "`stok`"),
        (|engine| engine.service_breaker("stok"), "`stok`"),
        (|engine| engine.service_rate("stock", 0), "`service_rate`"),
        (|engine| engine.saga(Shop::new(&World::default())), "registered twice"),
    ];
    for (mistake, cause) in mistakes {
        let builder = mistake(Rig::builder(db.store().await, &World::default()));

        let error = builder.build().await.unwrap_err();

        assert_matches!(&error, Error::Misconfigured(why) if why.contains(cause));
    }
}

const MIB: usize = 1 << 20;

async fn start_large(engine: &Engine, number: usize) -> Result<Run<Shop>, Error> {
    let order = Order { note: "x".repeat(MIB / 10), ..Order::via(&["pay"]) };
    engine.start(format!("large {number}"), order).await
}

async fn large_states_wait_in_the_store_for_memory(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.memory_limit(MIB)).await;
    rig.close("pay");

    let starts = join_all((0..40).map(|number| start_large(&rig.engine, number))).await;
    let runs: Vec<_> = starts.into_iter().map(Result::unwrap).collect();
    all_succeed(&start_many(&rig, "small", 20, &[]).await).await;

    assert!((1..=10).contains(&rig.calls_of("pay").len()), "{:?}", rig.calls());
    rig.open("pay");
    all_succeed(&runs).await;
}

async fn large_states_are_read_only_as_memory_allows(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.client_only()).await;
    let starts = join_all((0..40).map(|number| start_large(&rig.engine, number))).await;
    let runs: Vec<_> = starts.into_iter().map(Result::unwrap).collect();
    rig.close("pay");

    let worker = Rig::builder(rig.db.store().await, &rig).memory_limit(MIB);
    let _worker = worker.build().await.unwrap();
    rig.reached("pay", 4).await;
    all_succeed(&start_many(&rig, "small", 20, &[]).await).await;

    assert!(rig.calls_of("pay").len() <= 10, "{:?}", rig.calls());
    rig.open("pay");
    all_succeed(&runs).await;
}

async fn large_start_that_finds_no_room_is_refused_with_nothing_stored(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.memory_limit(MIB).store_timeout(SECOND)).await;
    rig.store.on_commit(|_| Some(Fault::Delay(3 * SECOND)));

    let starts = join_all((0..5).map(|number| start_large(&rig.engine, number))).await;

    let errors: Vec<_> = starts.into_iter().map(Result::unwrap_err).collect();
    assert_eq!(errors[..2], [Error::Unconfirmed, Error::Unconfirmed]);
    assert!(errors[2..].iter().all(|error| *error == Error::Overloaded), "{errors:?}");
    sleep(MINUTE).await;
    assert_eq!(rig.calls_of("create").len(), 2);
}
