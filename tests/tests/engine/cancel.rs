//! Cancels and deadlines.

use saga_core::SagaId;

use crate::support::*;

on_every_store!(
    cancel_during_a_step_and_again_while_compensating_undoes_each_once,
    cancel_outlives_a_crash,
);
on_stores!([memory]:
    cancel_during_the_last_step_undoes_it,
    cancel_during_the_step_before_a_pivot_keeps_it_from_starting,
    cancel_interrupts_backoff,
    cancel_interrupts_a_pause_whose_step_is_then_in_doubt,
    cancel_interrupts_a_sleep_and_a_pause_then,
    cancel_leaves_a_paused_compensation_alone,
    accepted_callback_goes_before_a_cancel,
    cancel_is_refused_once_a_pivot_or_a_retriable_is_current,
    cancel_of_a_succeeded_or_missing_saga_is_an_error,
    deadline_interrupts_a_pause_across_a_restart,
    deadline_lets_a_running_attempt_finish,
    deadline_leaves_a_compensation_alone,
    accepted_callback_goes_before_a_deadline,
    deadline_past_a_pivot_only_raises_an_alert,
);

async fn cancel_during_a_step_and_again_while_compensating_undoes_each_once(db: TestDb) {
    let rig = Rig::new(db).await;
    let other = rig.another_node().await;
    rig.close("reserve");
    rig.close("undo reserve");
    let run = rig.start(&["reserve", "pay"]).await;

    for step in ["reserve", "undo reserve"] {
        rig.reached(step, 1).await;
        other.cancel(run.id(), step).await.unwrap();
        rig.open(step);
    }

    let done = run.wait().await.unwrap();
    let failure = done.failure().unwrap();
    assert_eq!(done.status(), Status::Compensated);
    assert_eq!((failure.cause(), failure.message()), (Cause::Cancelled, "reserve"));
    assert_eq!(rig.calls(), ["create", "reserve", "undo reserve", "undo create"]);
    let undo = rig.only("undo reserve");
    assert_eq!((undo.in_doubt, undo.state.trail.len()), (false, 2));
    assert_eq!(rig.cancel().await, Ok(()));
}

async fn cancel_outlives_a_crash(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.always("pay", Act::Hang);
    rig.start(&["pay"]).await;
    rig.reached("pay", 1).await;

    rig.cancel().await.unwrap();
    rig.restart().await;

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.calls(), ["create", "pay", "undo pay", "undo create"]);
    assert!(rig.only("undo pay").in_doubt);
}

async fn cancel_during_create(db: TestDb, route: &[&str]) {
    let rig = Rig::new(db).await;
    rig.close("create");
    rig.start(route).await;
    rig.reached("create", 1).await;

    rig.cancel().await.unwrap();
    rig.open("create");

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.calls(), ["create", "undo create"]);
}

async fn cancel_during_the_last_step_undoes_it(db: TestDb) {
    cancel_during_create(db, &[]).await;
}

async fn cancel_during_the_step_before_a_pivot_keeps_it_from_starting(db: TestDb) {
    cancel_during_create(db, &["ship"]).await;
}

async fn cancel_interrupts_backoff(db: TestDb) {
    let slowly = RetryPolicy::attempts(3).first_delay(MINUTE);
    let rig = Rig::with(db, move |engine, _| engine.retry(slowly)).await;
    rig.always("pay", Act::Retryable);
    rig.start(&["pay"]).await;
    rig.backs_off().await;

    rig.cancel().await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.calls(), ["create", "pay", "undo create"]);
    assert!(rig.only("undo create").at < rig.only("pay").at + SECOND);
}

async fn cancel_interrupts_a_pause_whose_step_is_then_in_doubt(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("book", Act::Pause(None));
    rig.run_to_pause(&["book"]).await;

    rig.cancel().await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.calls(), ["create", "book", "confirm book", "undo book", "undo create"]);
}

async fn cancel_interrupts_a_sleep_and_a_pause_then(db: TestDb) {
    for wait in [Act::Sleep(60 * MINUTE), Act::PauseThen(None)] {
        let rig = Rig::new(TestDb::create(db.backend).await.unwrap()).await;
        rig.always("create", wait);
        rig.start(&["wire"]).await.wait_idle().await.unwrap();

        rig.cancel().await.unwrap();

        let done = rig.outcome().await;
        assert_eq!(done.history().step_status("wire"), StepStatus::Pending);
        assert_eq!(rig.calls(), ["create", "undo create"]);
    }
}

async fn cancel_leaves_a_paused_compensation_alone(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("pay", Act::Fatal);
    rig.script("undo create", [Act::Pause(None)]);
    let token = rig.run_to_pause(&["pay"]).await;

    rig.cancel().await.unwrap();
    sleep(MINUTE).await;
    rig.reply(&token, Reply::Paid).await;

    assert_eq!(rig.outcome().await.failure().unwrap().cause(), Cause::Fatal);
    assert_eq!(rig.wakes("undo create"), [Wake::First, Wake::Resumed(Reply::Paid)]);
}

async fn accepted_callback_goes_before_a_cancel(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.script("wire", [Act::Pause(None)]);
    let token = rig.run_to_pause(&["wire", "look"]).await;
    rig.crash().await;
    let client = rig.db.engine().await.build().await.unwrap();

    client.resume::<Wire>(&token, Reply::Paid).await.unwrap();
    client.cancel(token.saga_id(), "too slow").await.unwrap();
    rig.restart().await;

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.calls(), ["create", "wire", "wire", "undo wire", "undo create"]);
}

async fn cancel_is_refused_once_a_pivot_or_a_retriable_is_current(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.close("ship");
    rig.close("notify");
    rig.start(&["ship", "notify"]).await;

    for step in ["ship", "notify"] {
        rig.reached(step, 1).await;
        assert_eq!(rig.cancel().await, Err(Refusal::PastPivot.into()));
        rig.open(step);
    }

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
}

async fn cancel_of_a_succeeded_or_missing_saga_is_an_error(db: TestDb) {
    let (rig, missing) = (Rig::new(db).await, SagaId::generate());
    rig.run(&[]).await;

    assert_eq!(rig.cancel().await, Err(Refusal::Finished(Status::Succeeded).into()));
    assert_eq!(rig.engine.cancel(&missing, "why not").await, Err(Error::NotFound(missing)));
}

/// [`RushShop`] has 30 seconds.
async fn rushed(db: TestDb) -> Rig {
    let setup = |engine: EngineBuilder, world: &World| {
        engine.saga(RushShop::new(world)).listener::<RushShop>(world.clone())
    };
    Rig::with(db, setup).await
}

async fn rush(rig: &Rig, route: &[&str]) -> Run<RushShop> {
    rig.engine.start(KEY, Order::via(route)).await.unwrap()
}

async fn deadline_interrupts_a_pause_across_a_restart(db: TestDb) {
    let mut rig = rushed(db).await;
    rig.always("pay", Act::Pause(None));
    rush(&rig, &["pay"]).await;

    sleep(20 * SECOND).await;
    rig.restart().await;

    let done = rig.find::<RushShop>().await.wait().await.unwrap();
    assert_eq!(done.failure().unwrap().cause(), Cause::Deadline);
    assert_eq!(rig.calls(), ["create", "pay", "undo pay", "undo create"]);
    let waited = rig.only("undo pay").at - rig.only("create").at;
    assert!(waited.abs_diff(30 * SECOND) < SECOND / 100, "{waited:?}");
}

async fn deadline_lets_a_running_attempt_finish(db: TestDb) {
    let rig = rushed(db).await;
    rig.latency(|| 20 * SECOND);

    let done = rush(&rig, &["wire", "pay"]).await.wait().await.unwrap();

    assert_eq!(done.failure().unwrap().cause(), Cause::Deadline);
    assert_eq!(rig.calls(), ["create", "wire", "undo wire", "undo create"]);
}

async fn deadline_leaves_a_compensation_alone(db: TestDb) {
    let rig = rushed(db).await;
    rig.always("pay", Act::Fatal);
    rig.script("undo create", [Act::Pause(Some(MINUTE))]);

    let done = rush(&rig, &["pay"]).await.wait().await.unwrap();

    assert_eq!(done.failure().unwrap().cause(), Cause::Fatal);
    assert_eq!(rig.wakes("undo create"), [Wake::First, Wake::TimedOut]);
}

async fn accepted_callback_goes_before_a_deadline(db: TestDb) {
    let mut rig = rushed(db).await;
    rig.script("wire", [Act::Pause(None)]);
    rush(&rig, &["wire"]).await.wait_idle().await.unwrap();
    rig.hears("on_step_processed wire").await;
    rig.crash().await;
    let client = rig.db.engine().await.build().await.unwrap();

    client.resume::<Wire>(&rig.only("wire").resume_token, Reply::Paid).await.unwrap();
    sleep(MINUTE).await;
    rig.restart().await;

    rig.find::<RushShop>().await.wait().await.unwrap();
    assert_eq!(rig.calls(), ["create", "wire", "wire", "undo wire", "undo create"]);
}

async fn deadline_past_a_pivot_only_raises_an_alert(db: TestDb) {
    let rig = rushed(db).await;
    rig.script("notify", [Act::Pause(Some(MINUTE))]);

    let done = rush(&rig, &["ship", "notify"]).await.wait().await.unwrap();

    rig.hears("on_finished").await;
    assert_eq!(done.status(), Status::Succeeded);
    let alerts: Vec<_> = rig.heard().into_iter().filter_map(|heard| heard.attention).collect();
    assert_eq!(alerts, [Attention::Overdue]);
    assert_eq!(rig.calls(), ["create", "ship", "notify", "notify"]);
}
