//! The steps before and after a `revert`.

use crate::support::*;

on_every_store!(each_chained_step_is_stored_keyed_and_retried_by_itself);
on_stores!([memory]:
    chains_run_for_a_command_in_doubt_but_not_for_one_that_did_not_happen,
    chained_step_that_cannot_finish_holds_back_the_revert,
    chained_step_pauses_and_runs_again,
    pause_then_in_a_chain_wakes_the_successor,
    pause_then_complete_ends_the_chain_at_a_callback,
    pause_then_complete_runs_again_at_a_time_out,
);

const UNDO_PACK: [&str; 5] = ["recall", "unlabel", "undo pack", "restock", "apologize"];
const ROUTE: [&str; 2] = ["pack", "look"];

async fn failing_after_pack(db: TestDb) -> Rig {
    let rig = Rig::new(db).await;
    rig.always("look", Act::Fatal);
    rig
}

async fn each_chained_step_is_stored_keyed_and_retried_by_itself(db: TestDb) {
    let mut rig = failing_after_pack(db).await;
    rig.script("unlabel", [Act::Retryable]);
    rig.script("apologize", [Act::Hang]);
    rig.start(&ROUTE).await;
    rig.reached("apologize", 1).await;

    rig.restart().await;

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    let back = ["recall", "unlabel", "unlabel", "undo pack", "restock", "apologize", "apologize"];
    assert_eq!(rig.calls()[3..], [&back[..], &["undo create"]].concat());
    let (calls, packed) = (&rig.all_calls()[3..10], rig.only("pack"));
    for (one, other) in calls.iter().flat_map(|one| calls.iter().map(move |other| (one, other))) {
        assert_eq!(one.key == other.key, one.name == other.name);
        // Only the `revert` tells its participant that it undoes a call.
        assert_eq!(one.forward_key.as_ref(), (one.name == "undo pack").then_some(&packed.key));
    }
    assert_eq!(rig.only("restock").hints["unlabel"], "2");
}

async fn chains_run_for_a_command_in_doubt_but_not_for_one_that_did_not_happen(db: TestDb) {
    for (act, undone) in [(Act::Panic, &UNDO_PACK[..]), (Act::Fatal, &[])] {
        let rig = Rig::new(TestDb::create(db.backend).await.unwrap()).await;
        rig.always("pack", act);

        rig.run(&["pack"]).await;

        assert_eq!(rig.calls(), [&["create", "pack"], undone, &["undo create"]].concat());
        assert!(undone.iter().all(|step| rig.only(step).in_doubt));
    }
}

async fn chained_step_that_cannot_finish_holds_back_the_revert(db: TestDb) {
    let rig = failing_after_pack(db).await;
    rig.always("unlabel", Act::Manual);

    let stopped = rig.run(&ROUTE).await;

    assert_eq!(stopped.status(), Status::FailedManual);
    assert_eq!(stopped.failure().unwrap().step(), "unlabel");
    assert_eq!(rig.calls()[3..], ["recall", "unlabel"]);
}

async fn chained_step_pauses_and_runs_again(db: TestDb) {
    let mut rig = failing_after_pack(db).await;
    rig.script("restock", [Act::Pause(None), Act::Pause(Some(SECOND))]);
    let token = rig.run_to_pause(&ROUTE).await;

    rig.restart().await;
    rig.engine.resume::<Restock>(&token, Reply::Pending).await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.wakes("restock"), [Wake::First, Wake::Resumed(Reply::Pending), Wake::TimedOut]);
    assert_eq!(rig.wakes("apologize"), [Wake::First]);
}

async fn pause_then_in_a_chain_wakes_the_successor(db: TestDb) {
    let rig = failing_after_pack(db).await;
    rig.always("recall", Act::PauseThen(None));
    rig.always("restock", Act::PauseThen(Some(SECOND)));
    let token = rig.run_to_pause(&ROUTE).await;

    rig.engine.resume::<Unlabel>(&token, Reply::Paid).await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.calls()[3..8], UNDO_PACK);
    assert_eq!(rig.wakes("unlabel"), [Wake::Resumed(Reply::Paid)]);
    assert_eq!(rig.wakes("apologize"), [Wake::TimedOut]);
}

async fn pause_then_complete_ends_the_chain_at_a_callback(db: TestDb) {
    let mut rig = failing_after_pack(db).await;
    rig.always("recall", Act::PauseThenComplete(None));
    let token = rig.run_to_pause(&ROUTE).await;

    rig.restart().await;
    rig.engine.resume::<Recall>(&token, Reply::Paid).await.unwrap();

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.calls()[3..], ["recall", "undo pack", "restock", "apologize", "undo create"]);
}

async fn pause_then_complete_runs_again_at_a_time_out(db: TestDb) {
    let rig = failing_after_pack(db).await;
    rig.script("recall", [Act::PauseThenComplete(Some(SECOND)), Act::Manual]);

    assert_eq!(rig.run(&ROUTE).await.status(), Status::FailedManual);

    assert_eq!(rig.wakes("recall"), [Wake::First, Wake::TimedOut]);
    assert_eq!(rig.calls()[3..], ["recall", "recall"]);
}
