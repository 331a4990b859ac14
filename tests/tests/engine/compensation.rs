//! Going back: order, state, hints and the stop for a person.

use crate::support::*;

on_every_store!(
    failed_payment_undoes_the_order_and_tells_the_listener,
    each_visit_of_a_loop_is_undone_with_its_own_key_and_state,
    hints_are_kept_through_failures_pauses_and_a_restart,
);
on_stores!([memory]:
    listener_that_keeps_up_interleaves_with_the_steps,
    failure_of_the_first_step_undoes_nothing,
    compensation_that_cannot_finish_stops_for_a_person,
    step_that_asks_for_a_person_is_not_undone,
);

async fn fail_a_payment(rig: &Rig) -> Outcome<Shop> {
    rig.always("pay", Act::Fatal);
    let done = rig.run(&["look", "pay"]).await;
    rig.hears("on_finished").await;
    done
}

async fn failed_payment_undoes_the_order_and_tells_the_listener(db: TestDb) {
    let rig = Rig::listening(db).await;

    let done = fail_a_payment(&rig).await;

    assert_eq!(rig.calls(), ["create", "look", "pay", "undo create"]);
    let told = ["on_process_failed pay", "on_step_reverted create", "on_finished pay"];
    assert_eq!(rig.notices()[2..], told);
    assert_eq!(rig.hears("on_finished").await.status, Status::Compensated);
    let (undo, failure) = (rig.only("undo create"), done.failure().unwrap());
    assert_eq!((failure.cause(), failure.message()), (Cause::Fatal, "pay refused"));
    assert_eq!((undo.failure.as_ref(), undo.in_doubt), (Some(failure), false));
    assert_eq!(undo.state.trail, ["create", "look"]);
    let hints = rig.engine.inspector().report(done.id()).await.unwrap().hints;
    assert_eq!((&*hints["refused-by"], &*hints["undo create"]), ("pay", "1"));
}

async fn listener_that_keeps_up_interleaves_with_the_steps(db: TestDb) {
    let rig = Rig::listening(db).await;
    rig.latency(|| SECOND);

    fail_a_payment(&rig).await;

    let expected = [
        "create",
        "on_step_processed create",
        "look",
        "on_step_processed look",
        "pay",
        "on_process_failed pay",
        "undo create",
        "on_step_reverted create",
        "on_finished pay",
    ];
    assert_eq!(rig.timeline(), expected);
}

async fn each_visit_of_a_loop_is_undone_with_its_own_key_and_state(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("look", Act::Fatal);
    // States this large are not kept in memory, so each undo reads its own from the store.
    rig.always("create", Act::Write(|order| order.note = "x".repeat(100_000)));

    rig.run(&["pay", "reserve", "pay", "look"]).await;

    assert_eq!(rig.calls()[5..], ["undo pay", "undo reserve", "undo pay", "undo create"]);
    let (done, undone) = (rig.calls_of("pay"), rig.calls_of("undo pay"));
    for (visit, (done, undone)) in (0..).zip(done.iter().zip(undone.iter().rev())) {
        assert_eq!((done.visit, undone.visit), (visit, visit));
        assert_eq!(undone.forward_key.as_ref(), Some(&done.key));
        assert_eq!(undone.state.trail, ["create", "pay", "reserve", "pay"]);
        assert_eq!(undone.other_state.as_ref().unwrap().trail.len(), done.state.trail.len() + 1);
    }
}

async fn hints_are_kept_through_failures_pauses_and_a_restart(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.always("look", Act::Fatal);
    rig.script("undo pay", [Act::Retryable, Act::Pause(None)]);
    let token = rig.run_to_pause(&["pay", "look"]).await;

    rig.restart().await;
    rig.reply(&token, Reply::Paid).await;

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    let calls = rig.calls_of("undo pay");
    let left: Vec<_> = calls.iter().map(|call| call.hints.get("undo pay").map(|n| &**n)).collect();
    assert_eq!(left, [None, Some("1"), Some("2")]);
    let hints = rig.only("undo create").hints;
    assert_eq!((&*hints["refused-by"], &*hints["undo pay"]), ("look", "3"));
}

async fn failure_of_the_first_step_undoes_nothing(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("create", Act::Fatal);

    let done = rig.run(&["pay"]).await;

    assert_eq!((done.status(), done.state()), (Status::Compensated, &Order::via(&["pay"])));
    assert_eq!(rig.calls(), ["create"]);
}

async fn compensation_that_cannot_finish_stops_for_a_person(db: TestDb) {
    let cases = [
        (Act::Retryable, Cause::Retryable, 3),
        (Act::Hang, Cause::TimedOut, 3),
        (Act::Panic, Cause::Panicked, 1),
        (Act::Manual, Cause::Manual, 1),
    ];
    for (act, cause, attempts) in cases {
        let mut rig = Rig::listening(TestDb::create(db.backend).await.unwrap()).await;
        rig.always("look", Act::Fatal);
        rig.always("undo pay", act);

        let stopped = rig.run(&["pay", "look"]).await;
        let alert = rig.hears("on_needs_attention").await;
        rig.restart().await;
        sleep(MINUTE).await;

        let failure = stopped.failure().unwrap();
        assert_eq!((failure.step(), failure.cause()), ("pay", cause));
        assert_eq!(alert.attention, Some(Attention::Stopped(failure.clone())));
        assert_eq!(stopped.history().step_status("pay"), StepStatus::CompensationFailed);
        assert_eq!(rig.outcome().await.status(), Status::FailedManual);
        assert_eq!(rig.calls()[3..], vec!["undo pay"; attempts]);
    }
}

async fn step_that_asks_for_a_person_is_not_undone(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("pay", Act::Manual);

    let stopped = rig.run(&["pay"]).await;

    assert_eq!(stopped.status(), Status::FailedManual);
    assert_eq!(stopped.failure().unwrap().message(), "pay needs a person");
    assert_eq!(rig.calls(), ["create", "pay"]);
}
