//! Stopping a node on purpose.

use crate::support::*;

on_every_store!(graceful_stop_mid_step_and_mid_pause_leaves_no_doubt_and_no_wait);
on_stores!([memory]:
    stop_tells_the_listener_what_it_is_owed,
    stop_past_its_grace_is_a_crash,
    start_that_a_stop_cuts_off_may_yet_run,
    stopped_engine_refuses_calls_and_ends_waits,
    client_only_engine_runs_nothing_and_takes_no_lease,
);

async fn graceful_stop_mid_step_and_mid_pause_leaves_no_doubt_and_no_wait(db: TestDb) {
    // A takeover that waited for this lease would outlast the test.
    let rig = Rig::with(db, |engine, _| engine.lease(24 * 60 * MINUTE)).await;
    rig.script("pay", [Act::Pause(None)]);
    let token = rig.run_to_pause(&["pay"]).await;
    rig.close("wire");
    rig.engine.start::<Shop>("busy", Order::via(&["wire", "look"])).await.unwrap();
    rig.reached("wire", 1).await;

    let finish = async {
        eventually("the drain", async || !rig.engine.health().ready).await;
        rig.open("wire");
    };
    assert!(tokio::join!(rig.engine.shutdown(PATIENCE), finish).0);

    assert!(rig.calls_of("look").is_empty());
    let other = rig.another_node().await;
    other.resume::<Pay>(&token, Reply::Paid).await.unwrap();
    for key in [KEY, "busy"] {
        let done = other.find::<Shop>(key).await.unwrap().unwrap().wait().await.unwrap();
        assert_eq!(done.status(), Status::Succeeded);
        assert!(done.history().entries.iter().all(|entry| entry.what != Happening::Recovered));
    }
    assert!(rig.all_calls().iter().all(|call| call.attempt == 1 && !call.last_attempt_unknown));
    assert_eq!(other.inspector().nodes().await.unwrap().len(), 1);
}

async fn stop_tells_the_listener_what_it_is_owed(db: TestDb) {
    let rig = Rig::listening(db).await;
    rig.close("on_step_processed");
    rig.run(&["pay"]).await;

    let catch_up = async {
        sleep(SECOND).await;
        rig.open("on_step_processed");
    };
    assert!(tokio::join!(rig.engine.shutdown(MINUTE), catch_up).0);

    let _other = rig.another_node().await;
    sleep(MINUTE).await;
    assert_eq!(rig.notices(), ["on_step_processed create", "on_step_processed pay", "on_finished"]);
}

async fn stop_past_its_grace_is_a_crash(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("pay", [Act::Hang]);
    rig.start(&["pay"]).await;
    rig.reached("pay", 1).await;

    assert!(!rig.engine.shutdown(SECOND).await);

    let _other = rig.another_node().await;
    assert!(rig.reached("pay", 2).await.last_attempt_unknown);
}

async fn stopped_engine_refuses_calls_and_ends_waits(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("create", Act::Pause(None));
    let token = rig.run_to_pause(&[]).await;
    let run = rig.find::<Shop>().await;

    let (waited, _) = tokio::join!(run.wait(), rig.engine.shutdown(SECOND));

    assert_eq!(waited.unwrap_err(), Error::ShutDown);
    let started = rig.engine.start::<Shop>("late", Order::default()).await;
    assert_eq!(started.unwrap_err(), Error::ShutDown);
    assert_eq!(rig.engine.resume::<Pay>(&token, Reply::Paid).await, Err(Error::ShutDown));
}

async fn client_only_engine_runs_nothing_and_takes_no_lease(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.client_only()).await;

    let run = rig.start(&["pay"]).await;
    sleep(MINUTE).await;

    assert!(rig.calls().is_empty() && rig.engine.health().ready);
    assert!(rig.engine.inspector().nodes().await.unwrap().is_empty());
    let _worker = Rig::builder(rig.db.store().await, &rig).build().await.unwrap();
    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
}

async fn start_that_a_stop_cuts_off_may_yet_run(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.store.on_commit(|_| Some(Fault::DownAfter));

    let start = rig.engine.start::<Shop>(KEY, Order::default());
    let (started, _) = tokio::join!(start, rig.engine.shutdown(SECOND));

    assert_eq!(started.unwrap_err(), Error::Unconfirmed);
    let _other = rig.another_node().await;
    rig.reached("create", 1).await;
}
