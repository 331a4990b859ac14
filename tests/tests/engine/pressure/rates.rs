//! A rate that nodes share, and an operator's pause.

use std::assert_matches;

use saga_core::store::ServiceRecord;
use serde_json::json;

use futures_util::FutureExt;

use super::*;

on_stores!([memory]:
    three_nodes_keep_one_rate_through_a_crash,
    high_rate_is_reached_and_not_passed,
    cancel_and_deadline_end_the_wait_for_a_service,
    pivot_that_waits_can_turn_back_unless_it_may_have_happened,
    slow_commits_do_not_stop_a_service_with_a_backlog,
    rate_goes_on_after_the_clock_is_set_back,
    old_and_new_nodes_do_not_pass_sagas_back_and_forth,
    sagas_find_the_new_queue_of_a_renamed_service,
);
on_every_store!(nodes_share_a_rate, paused_service_holds_its_sagas_on_every_node);

fn times(rig: &Rig) -> Vec<Instant> {
    rig.calls_of("reserve").iter().map(|call| call.at).collect()
}

async fn three_nodes_keep_one_rate_through_a_crash(db: TestDb) {
    let setup = |engine: EngineBuilder, _: &World| {
        engine.service_rate("stock", 25).timeout(SECOND).lease(4 * SECOND).poll_interval(SECOND / 3)
    };
    let rig = Rig::with(db, setup).await;
    let others = [rig.another_node().await, rig.another_node().await];
    let runs = start_many::<Shop>(&rig.engine, "order", 1500, &["reserve"]).await;
    sleep(20 * SECOND).await;

    others[0].crash().await;

    all_end(&runs, Status::Succeeded).await;
    let times = times(&rig);
    let counts: Vec<_> = per_second(&times).take(times.len() - 30).collect();
    assert!(counts.iter().all(|count| (24..=26).contains(count)), "{counts:?}");
    assert_eq!(times.len(), 1500);
    for run in &runs {
        assert!(failures(run.wait().await.unwrap().history()).is_empty());
    }
}

async fn high_rate_is_reached_and_not_passed(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.service_rate("stock", 2000)).await;
    let _other = rig.another_node().await;

    all_end(&start_many::<Shop>(&rig.engine, "order", 6000, &["reserve"]).await, Status::Succeeded)
        .await;

    let times = times(&rig);
    assert!(per_second(&times).all(|count| count <= 2060));
    assert!(times[5999] - times[0] < Duration::from_millis(3150));
}

/// A busy machine can make it slower, and no faster.
async fn nodes_share_a_rate(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.service_rate("stock", 20)).await;
    let other = rig.another_node().await;
    let began = Instant::now();

    let [here, there] = [(&rig.engine, "here"), (&other, "there")]
        .map(|(engine, batch)| start_many::<Shop>(engine, batch, 21, &["reserve"]));
    let (here, there) = tokio::join!(here, there);

    all_end(&here, Status::Succeeded).await;
    all_end(&there, Status::Succeeded).await;
    assert!(began.elapsed() >= 2 * SECOND);
}

async fn paused_service_holds_its_sagas_on_every_node(db: TestDb) {
    let mut rig = Rig::new(db).await;
    let client = rig.db.engine().await.build().await.unwrap();
    let (operator, inspector) = (client.operator("ops"), client.inspector());
    let mistake = operator.pause_service("stok", "maintenance").await.unwrap_err();
    assert_eq!(mistake.to_string(), "no step has the service `stok`; there are: [stock]");
    operator.pause_service(" Stock ", "maintenance").await.unwrap();
    rig.restart().await;

    let runs = start_many::<Shop>(&rig.engine, "order", 30, &["reserve"]).await;

    eventually("all to wait", async || inspector.services().await.unwrap()[0].waiting == 30).await;
    stays_quiet(&rig, 2 * SECOND).await;
    let report = inspector.report(runs[0].id()).await.unwrap();
    assert_eq!(report.awaited_service(), Some("stock"));
    assert_eq!(inspector.services().await.unwrap()[0].paused.as_ref().unwrap().by, "ops");
    assert!(rig.calls_of("reserve").is_empty());
    operator.resume_service("stock").await.unwrap();
    all_end(&runs, Status::Succeeded).await;
    assert!(rig.calls_of("reserve").iter().all(|call| call.attempt == 1));
    assert_eq!(places(&rig).await, 0);
}

async fn cancel_and_deadline_end_the_wait_for_a_service(db: TestDb) {
    let rig = Rig::with(db, |engine, world| engine.saga(RushShop::new(world))).await;
    rig.engine.operator("ops").pause_service("stock", "maintenance").await.unwrap();
    let rushed = start_many::<RushShop>(&rig.engine, "rushed", 1, &["reserve"]).await;
    rig.start(&["reserve"]).await;
    sleep(SECOND).await;
    assert_matches!(rig.snapshot().await.waiting(), Some(Waiting::Service { .. }));

    rig.cancel().await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    all_end(&rushed, Status::Compensated).await;
    assert_eq!(rig.calls(), ["create", "create", "undo create", "undo create"]);
    assert_eq!(places(&rig).await, 0);
}

forward!(Before: Query(query, name = "ask", service = "old") next());
forward!(After: Query(query, name = "ask", service = "new") next());
scripted_saga!(Earlier(name = "renamed", version = 1) { ask: Before });
scripted_saga!(Later(name = "renamed", version = 1) { ask: After });

async fn sagas_find_the_new_queue_of_a_renamed_service(db: TestDb) {
    let mut rig = Rig::with(db, |engine, world| engine.saga(Earlier::new(world))).await;
    rig.engine.operator("ops").pause_service("old", "for good").await.unwrap();
    rig.engine.start::<Earlier>(KEY, Order::default()).await.unwrap();

    rig.deploy(|engine, world| engine.saga(Later::new(world))).await;

    assert_eq!(rig.find::<Later>().await.wait().await.unwrap().status(), Status::Succeeded);
}

async fn old_and_new_nodes_do_not_pass_sagas_back_and_forth(db: TestDb) {
    let rig = Rig::with(db, |engine, world| engine.saga(Earlier::new(world))).await;
    let new = Rig::builder(rig.store.clone(), &rig).saga(Later::new(&rig)).build().await.unwrap();
    let operator = new.operator("ops");
    operator.pause_service("new", "maintenance").await.unwrap();
    operator.pause_service("old", "maintenance").await.unwrap();
    sleep(2 * SECOND).await;

    start_many::<Earlier>(&rig.engine, "order", 5, &[]).await;

    sleep(SECOND).await;
    stays_quiet(&rig, 10 * SECOND).await;
    assert_eq!(places(&rig).await, 5);
}

async fn slow_commits_do_not_stop_a_service_with_a_backlog(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.service_limit("stock", 1)).await;
    rig.on("reserve", async |_| sleep(SECOND / 2).map(|()| Act::Go).await);
    let runs = start_many::<Shop>(&rig.engine, "order", 20, &["reserve"]).await;
    rig.store.on_commit(|_| Some(Fault::Delay(Duration::from_millis(1200))));
    let began = Instant::now();

    all_end(&runs, Status::Succeeded).await;

    assert!(began.elapsed() < MINUTE, "{:?}", began.elapsed());
}

async fn rate_goes_on_after_the_clock_is_set_back(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.service_rate("stock", 25)).await;
    let ahead = (rig.store.now().await.unwrap() + HOUR).as_millis() * 1_000_000;
    let reserved = json!({ "free_from": ahead, "changed_at": ahead }).to_string();
    let reserved = ServiceRecord::new("rate/stock".into(), 1, reserved.into());
    rig.store.put_service(&reserved, None).await.unwrap();
    let began = Instant::now();

    assert_eq!(rig.run(&["reserve"]).await.status(), Status::Succeeded);

    assert!(began.elapsed() < SECOND);
}

forward!(Charge: Pivot(pivot, service = "psp") next());
scripted_saga!(Sale(name = "sale", version = 1, deadline = "30s") { charge: Charge });

async fn pivot_that_waits_can_turn_back_unless_it_may_have_happened(db: TestDb) {
    let policy = RetryPolicy::attempts(3).first_delay(2 * SECOND);
    let rig = Rig::with(db, move |engine, world| engine.saga(Sale::new(world)).retry(policy)).await;
    rig.script("charge", [Act::Unknown]);
    let in_doubt = start_many::<Sale>(&rig.engine, "in doubt", 1, &[]).await;
    rig.reached("charge", 1).await;
    let operator = rig.engine.operator("ops");
    operator.pause_service("psp", "maintenance").await.unwrap();
    let untried = start_many::<Sale>(&rig.engine, "untried", 2, &[]).await;
    sleep(5 * SECOND).await;

    rig.engine.cancel(untried[0].id(), "changed my mind").await.unwrap();
    let refused = rig.engine.cancel(in_doubt[0].id(), "changed my mind").await;

    assert_matches!(refused, Err(Error::Refused(Refusal::PastPivot)));
    for (run, cause) in untried.iter().zip([Cause::Cancelled, Cause::Deadline]) {
        assert_eq!(run.wait().await.unwrap().failure().unwrap().cause(), cause);
    }
    operator.resume_service("psp").await.unwrap();
    all_end(&in_doubt, Status::Succeeded).await;
    assert_eq!(rig.calls(), ["charge", "charge"]);
}
