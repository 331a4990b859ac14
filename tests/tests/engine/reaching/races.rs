//! Callbacks that meet an attempt, a cancel or a mark.

use saga_core::{Json, Refusal, operate::HoldExit};

use crate::support::*;

on_stores!([memory]:
    callback_for_a_successor_never_answers_the_step_before_it,
    operators_callback_never_answers_the_successor,
    callback_by_key_and_by_token_is_taken_once,
    kept_callback_goes_before_a_cancel,
    kept_callback_stops_a_mark,
);

/// Runs `pay` with `acts`, of which each takes a second.
async fn slow(db: TestDb, acts: &'static [Act]) -> (Rig, Run<Shop>) {
    let rig = Rig::new(db).await;
    let left = parking_lot::Mutex::new(acts.iter());
    rig.on("pay", move |_| {
        let act = left.lock().next().cloned().unwrap_or(Act::Go);
        async move {
            sleep(SECOND).await;
            act
        }
    });
    let run = rig.start(&["pay", "look"]).await;
    (rig, run)
}

async fn unanswered(rig: &Rig, run: &Run<Shop>) -> usize {
    rig.engine.inspector().report(run.id()).await.unwrap().unanswered.len()
}

async fn callback_for_a_successor_never_answers_the_step_before_it(db: TestDb) {
    let (rig, run) = slow(db, &[Act::Pause(Some(SECOND)), Act::Fatal]).await;
    rig.reached("pay", 2).await;

    let token = &rig.calls_of("pay")[0].resume_token;
    rig.engine.resume::<Look>(token, Reply::Paid).await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.wakes("pay"), [Wake::First, Wake::TimedOut]);
    assert_eq!(unanswered(&rig, &run).await, 1);
}

async fn operators_callback_never_answers_the_successor(db: TestDb) {
    let (rig, run) = slow(db, &[Act::Pause(Some(SECOND)), Act::PauseThen(Some(MINUTE))]).await;
    rig.reached("pay", 2).await;

    let paid = Json::new(&Reply::Paid).unwrap();
    rig.engine.operator("ops").resume(run.id(), "pay", paid, "they phoned").await.unwrap();

    rig.outcome().await;
    assert_eq!(rig.wakes("look"), [Wake::TimedOut]);
    assert_eq!(unanswered(&rig, &run).await, 1);
}

async fn callback_by_key_and_by_token_is_taken_once(db: TestDb) {
    let (rig, run) = slow(db, &[Act::Pause(None)]).await;
    rig.reached("pay", 1).await;

    assert_eq!(run.resume::<Pay>(Reply::Paid).await, Ok(Delivery::Kept));
    assert_eq!(rig.reply(&rig.only("pay").resume_token, Reply::Paid).await, Delivery::Duplicate);

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    assert_eq!(unanswered(&rig, &run).await, 0);
}

async fn kept_callback_goes_before_a_cancel(db: TestDb) {
    let (rig, run) = slow(db, &[Act::Pause(None)]).await;
    rig.reached("pay", 1).await;

    run.resume::<Pay>(Reply::Paid).await.unwrap();
    rig.cancel().await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.wakes("pay"), [Wake::First, Wake::Resumed(Reply::Paid)]);
}

async fn kept_callback_stops_a_mark(db: TestDb) {
    let (rig, run) = slow(db, &[Act::Manual]).await;
    run.wait_idle().await.unwrap();
    let operator = rig.engine.operator("ops");
    let hold = operator.hold(run.id(), "a look").await.unwrap();

    run.resume::<Pay>(Reply::Paid).await.unwrap();

    let mark = operator.end_hold(run.id(), &hold, HoldExit::MarkNotApplied, "not paid").await;
    assert_eq!(mark.unwrap_err(), Refusal::UnreadCallback { step: "pay".to_owned() }.into());
}
