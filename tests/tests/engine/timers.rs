//! Time-outs of pauses, and durable sleep.

use std::assert_matches;

use crate::support::*;

on_every_store!(time_out_after_a_restart_sees_the_paused_state);
on_stores!([memory]:
    sleep_ends_on_time_across_a_restart,
    endless_durations_are_endless,
    time_out_of_pause_then_goes_to_the_successor,
    timed_out_revert_runs_again,
    accepted_callback_goes_before_a_time_out_that_is_due,
    callback_during_a_failing_time_out_overtakes_it,
    wait_idle_returns_at_each_pause_and_not_at_a_backoff,
);

async fn time_out_after_a_restart_sees_the_paused_state(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.script("pay", [Act::Pause(Some(SECOND / 10)), Act::Hang]);
    rig.start(&["pay"]).await;
    rig.reached("pay", 2).await;

    rig.restart().await;

    assert_eq!(rig.outcome().await.state().trail, ["create", "pay", "pay"]);
    assert_eq!(rig.wakes("pay"), [Wake::First, Wake::TimedOut, Wake::TimedOut]);
    for call in rig.calls_of("pay").split_off(1) {
        assert_eq!(call.state.trail, ["create", "pay"]);
        assert_eq!(call.other_state.unwrap().trail, ["create", "pay"]);
    }
}

async fn sleep_ends_on_time_across_a_restart(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.always("create", Act::Sleep(MINUTE));
    let asleep = rig.start(&["pay"]).await.wait_idle().await.unwrap();
    assert_matches!(asleep.waiting(), Some(Waiting::Sleep { .. }));

    sleep(MINUTE / 2).await;
    rig.restart().await;

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    let woken = rig.only("pay");
    assert!((woken.at - rig.only("create").at).abs_diff(MINUTE) < SECOND / 100);
    assert_eq!((woken.wake.clone(), woken.last_attempt_unknown), (Wake::First, false));
}

async fn endless_durations_are_endless(db: TestDb) {
    let rig = Rig::with(db, |engine, _| engine.timeout(Duration::MAX)).await;
    rig.script("pay", [Act::Pause(Some(Duration::MAX)), Act::Sleep(Duration::MAX)]);
    let token = rig.run_to_pause(&["pay", "look"]).await;
    rig.reply(&token, Reply::Paid).await;
    sleep(MINUTE).await;

    rig.cancel().await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.calls(), ["create", "pay", "pay", "undo pay", "undo create"]);
}

async fn time_out_of_pause_then_goes_to_the_successor(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("wire", Act::PauseThen(Some(MINUTE)));
    rig.always("pay", Act::Fatal);

    rig.run(&["wire", "pay"]).await;

    let woken = rig.only("pay");
    assert_eq!((woken.wake, woken.other_state), (Wake::TimedOut, None));
    assert_eq!(woken.state.trail, ["create", "wire"]);
    assert_eq!(rig.calls()[3..], ["undo wire", "undo create"]);
}

async fn timed_out_revert_runs_again(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("pay", Act::Fatal);
    rig.script("undo create", [Act::Pause(Some(MINUTE))]);

    assert_eq!(rig.run(&["pay"]).await.status(), Status::Compensated);

    assert_eq!(rig.wakes("undo create"), [Wake::First, Wake::TimedOut]);
}

async fn accepted_callback_goes_before_a_time_out_that_is_due(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.script("pay", [Act::Pause(Some(SECOND))]);
    let token = rig.run_to_pause(&["pay"]).await;
    rig.crash().await;
    sleep(MINUTE).await;
    let webhook = rig.db.engine().await.build().await.unwrap();

    assert_eq!(webhook.resume::<Pay>(&token, Reply::Paid).await, Ok(Delivery::Accepted));
    rig.restart().await;

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    assert_eq!(rig.wakes("pay"), [Wake::First, Wake::Resumed(Reply::Paid)]);
}

async fn callback_during_a_failing_time_out_overtakes_it(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("pay", [Act::Pause(Some(SECOND)), Act::Fatal]);
    let token = rig.run_to_pause(&["pay"]).await;
    rig.close("pay");
    rig.reached("pay", 2).await;

    assert_eq!(rig.reply(&token, Reply::Paid).await, Delivery::Accepted);
    rig.open("pay");

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    assert_eq!(rig.wakes("pay"), [Wake::First, Wake::TimedOut, Wake::Resumed(Reply::Paid)]);
    assert_eq!(rig.calls_of("pay")[2].state.trail, ["create", "pay"]);
}

async fn wait_idle_returns_at_each_pause_and_not_at_a_backoff(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.latency(|| SECOND);
    rig.script("pay", [Act::Retryable, Act::Pause(None)]);
    rig.script("book", [Act::Pause(None)]);
    let run = rig.start(&["pay", "book"]).await;

    for (step, trail) in [("pay", 2), ("book", 4)] {
        let paused = run.wait_idle().await.unwrap();
        assert_eq!((paused.status(), paused.state().trail.len()), (Status::Running, trail));
        rig.reply(&rig.calls_of(step)[0].resume_token, Reply::Paid).await;
    }

    assert_eq!(run.wait_idle().await.unwrap().status(), Status::Succeeded);
}
