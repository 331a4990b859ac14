//! A command that may or may not have happened.

use crate::support::*;

on_every_store!(effect_before_a_crash_is_never_left_behind_a_compensated_saga);
on_stores!([memory]:
    unknown_result_time_out_and_panic_leave_doubt_that_later_errors_do_not_end,
    success_ends_the_doubt,
    doubt_belongs_to_one_visit,
    query_is_never_in_doubt,
    confirmed_command_is_undone_with_what_confirm_learnt,
    command_confirmed_as_not_applied_is_skipped,
    confirm_is_asked_again_across_a_restart,
    confirm_that_never_answers_stops_for_a_person,
    definite_failure_needs_no_confirm_and_no_person,
    decline_on_a_callback_ends_the_doubt_of_a_pause,
    decline_does_not_end_the_doubt_of_an_unknown_result,
    failure_on_a_time_out_leaves_the_doubt_of_a_pause,
    spent_retries_on_a_callback_leave_the_doubt_of_a_pause,
);

async fn effect_before_a_crash_is_never_left_behind_a_compensated_saga(db: TestDb) {
    let mut rig = Rig::new(db).await;
    let cases = [
        ("pay", Status::Compensated, &["undo pay", "undo create"][..]),
        ("book", Status::Compensated, &["confirm book", "undo book", "undo create"]),
        ("wire", Status::FailedManual, &[]),
    ];
    for (step, ..) in cases {
        rig.script(step, [Act::Hang, Act::Fatal]);
        rig.engine.start::<Shop>(step, Order::via(&[step])).await.unwrap();
        rig.reached(step, 1).await;
    }

    rig.restart().await;

    for (step, status, after) in cases {
        let run = rig.engine.find::<Shop>(step).await.unwrap().unwrap();
        assert_eq!(run.wait().await.unwrap().status(), status);
        let calls = rig.all_calls().into_iter().filter(|call| call.business_key == step);
        let calls: Vec<_> = calls.map(|call| call.name).collect();
        assert_eq!(calls, [&["create", step, step], after].concat());
    }
    assert!(rig.only("undo pay").in_doubt);
}

async fn unknown_result_time_out_and_panic_leave_doubt_that_later_errors_do_not_end(db: TestDb) {
    let scripts = [
        &[Act::Unknown, Act::Fatal][..],
        &[Act::Unknown, Act::Retryable, Act::Retryable],
        &[Act::Hang, Act::Retryable, Act::Fatal],
        &[Act::Panic],
    ];
    for script in scripts {
        let rig = Rig::new(TestDb::create(db.backend).await.unwrap()).await;
        rig.script("pay", script.to_vec());

        let done = rig.run(&["pay"]).await;

        assert_eq!(done.status(), Status::Compensated);
        assert_eq!(rig.calls()[1 + script.len()..], ["undo pay", "undo create"]);
        let undo = rig.only("undo pay");
        assert!(undo.in_doubt, "{script:?}");
        assert_eq!(undo.forward_key.as_ref(), Some(&rig.calls_of("pay")[0].key));
        assert!(!rig.only("undo create").in_doubt);
    }
}

async fn success_ends_the_doubt(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("wire", [Act::Unknown]);
    rig.script("book", [Act::Unknown]);
    rig.always("look", Act::Fatal);

    rig.run(&["wire", "book", "look"]).await;

    assert_eq!(rig.calls()[6..], ["undo book", "undo wire", "undo create"]);
    assert!(rig.all_calls().iter().all(|call| !call.in_doubt));
}

async fn doubt_belongs_to_one_visit(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("pay", [Act::Go, Act::Unknown, Act::Fatal]);

    rig.run(&["pay", "pay"]).await;

    let undone: Vec<_> = rig.calls_of("undo pay").iter().map(|u| (u.visit, u.in_doubt)).collect();
    assert_eq!(undone, [(1, true), (0, false)]);
}

async fn query_is_never_in_doubt(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("look", Act::Unknown);

    assert_eq!(rig.run(&["look"]).await.status(), Status::Compensated);

    assert_eq!(rig.calls(), ["create", "look", "look", "look", "undo create"]);
}

async fn confirmed_command_is_undone_with_what_confirm_learnt(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("book", Act::Panic);
    rig.always("confirm book", Act::Write(|order| order.note = "booking 17".into()));

    rig.run(&["book"]).await;

    assert_eq!(rig.calls(), ["create", "book", "confirm book", "undo book", "undo create"]);
    assert_eq!(rig.only("confirm book").key, rig.only("book").key);
    let undo = rig.only("undo book");
    assert_eq!((&*undo.state.note, undo.in_doubt), ("booking 17", false));
    assert_eq!(undo.other_state.unwrap().note, "booking 17");
}

async fn command_confirmed_as_not_applied_is_skipped(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("book", Act::Panic);
    rig.always("confirm book", Act::NotApplied);

    let done = rig.run(&["book"]).await;

    assert_eq!(rig.calls(), ["create", "book", "confirm book", "undo create"]);
    assert_eq!(rig.only("undo create").state.trail, ["create"]);
    assert_eq!(done.failure().unwrap().cause(), Cause::Panicked);
}

async fn confirm_is_asked_again_across_a_restart(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.always("book", Act::Panic);
    rig.script("confirm book", [Act::Retryable, Act::Hang]);
    rig.start(&["book"]).await;
    rig.reached("confirm book", 2).await;

    rig.restart().await;

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.calls()[4..], ["confirm book", "undo book", "undo create"]);
}

async fn confirm_that_never_answers_stops_for_a_person(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("book", Act::Panic);
    rig.always("confirm book", Act::Unknown);

    assert_eq!(rig.run(&["book"]).await.status(), Status::FailedManual);

    assert_eq!(rig.calls()[2..], ["confirm book"; 3]);
}

async fn definite_failure_needs_no_confirm_and_no_person(db: TestDb) {
    for step in ["book", "wire"] {
        let rig = Rig::new(TestDb::create(db.backend).await.unwrap()).await;
        rig.script(step, [Act::Retryable, Act::Fatal]);

        assert_eq!(rig.run(&[step]).await.status(), Status::Compensated);

        assert_eq!(rig.calls(), ["create", step, step, "undo create"]);
    }
}

/// The calls after those of `pay`, which pauses and gets a callback.
async fn undone_after_a_callback(db: TestDb, script: &[Act]) -> Vec<(String, bool)> {
    let rig = Rig::new(db).await;
    rig.script("pay", script.to_vec());
    let token = rig.run_to_pause(&["pay"]).await;
    rig.reply(&token, Reply::Declined).await;
    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    let after = rig.all_calls().into_iter().skip(1 + script.len());
    after.map(|call| (call.name, call.in_doubt)).collect()
}

async fn decline_on_a_callback_ends_the_doubt_of_a_pause(db: TestDb) {
    let undone = undone_after_a_callback(db, &[Act::Pause(None), Act::Retryable, Act::Fatal]).await;

    assert_eq!(undone, [("undo create".into(), false)]);
}

async fn decline_does_not_end_the_doubt_of_an_unknown_result(db: TestDb) {
    let undone = undone_after_a_callback(db, &[Act::Pause(None), Act::Unknown, Act::Fatal]).await;

    assert_eq!(undone, [("undo pay".into(), true), ("undo create".into(), false)]);
}

async fn spent_retries_on_a_callback_leave_the_doubt_of_a_pause(db: TestDb) {
    let script = [Act::Pause(None), Act::Retryable, Act::Retryable, Act::Retryable];

    let undone = undone_after_a_callback(db, &script).await;

    assert_eq!(undone, [("undo pay".into(), true), ("undo create".into(), false)]);
}

async fn failure_on_a_time_out_leaves_the_doubt_of_a_pause(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("pay", [Act::Pause(Some(MINUTE)), Act::Fatal]);

    rig.run(&["pay"]).await;

    let undo = rig.only("undo pay");
    assert!(undo.in_doubt);
    assert_eq!(undo.state.trail, ["create", "pay"]);
}
