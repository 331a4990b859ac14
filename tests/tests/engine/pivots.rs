//! The point of no return, and the steps after it.

use crate::support::*;

on_stores!([memory]:
    pivot_that_did_not_happen_turns_the_saga_back,
    pivot_in_doubt_stops_for_a_person_by_default,
    pivot_confirmed_as_applied_goes_on_by_the_edge_it_names,
    pivot_confirmed_as_not_applied_turns_back_with_its_own_failure,
    pivot_that_cannot_be_confirmed_stops_for_a_person,
    retriable_is_retried_and_nothing_is_undone,
    retriable_that_cannot_finish_stops_for_a_person,
);

async fn pivot_that_did_not_happen_turns_the_saga_back(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("ship", Act::Fatal);

    assert_eq!(rig.run(&["ship", "notify"]).await.status(), Status::Compensated);

    assert_eq!(rig.calls(), ["create", "ship", "undo create"]);
}

async fn pivot_in_doubt_stops_for_a_person_by_default(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.script("ship", [Act::Hang, Act::Fatal]);
    rig.start(&["ship", "notify"]).await;
    rig.reached("ship", 1).await;

    rig.restart().await;

    assert_eq!(rig.outcome().await.status(), Status::FailedManual);
    assert_eq!(rig.cancel().await, Err(Refusal::PastPivot.into()));
    assert_eq!(rig.calls(), ["create", "ship", "ship"]);
}

async fn pivot_confirmed_as_applied_goes_on_by_the_edge_it_names(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("capture", [Act::Unknown, Act::Fatal]);

    let done = rig.run(&["capture", "notify"]).await;

    assert_eq!((done.status(), done.failure()), (Status::Succeeded, None));
    assert_eq!(done.state().trail, ["create", "confirm capture", "notify"]);
    assert_eq!(rig.only("confirm capture").key, rig.calls_of("capture")[0].key);
}

async fn pivot_confirmed_as_not_applied_turns_back_with_its_own_failure(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("capture", [Act::Unknown, Act::Fatal]);
    rig.script("confirm capture", [Act::Retryable, Act::NotApplied]);

    let done = rig.run(&["capture", "notify"]).await;

    assert_eq!(done.failure().unwrap().message(), "capture refused");
    assert_eq!(rig.calls()[3..], ["confirm capture", "confirm capture", "undo create"]);
}

async fn pivot_that_cannot_be_confirmed_stops_for_a_person(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.always("capture", Act::Panic);
    rig.always("confirm capture", Act::Retryable);

    assert_eq!(rig.run(&["capture"]).await.status(), Status::FailedManual);

    assert_eq!(rig.calls()[2..], ["confirm capture"; 3]);
}

async fn retriable_is_retried_and_nothing_is_undone(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("notify", [Act::Unknown, Act::Retryable]);

    assert_eq!(rig.run(&["ship", "notify"]).await.status(), Status::Succeeded);

    assert_eq!(rig.calls(), ["create", "ship", "notify", "notify", "notify"]);
}

async fn retriable_that_cannot_finish_stops_for_a_person(db: TestDb) {
    for (act, attempts) in [(Act::Retryable, 3), (Act::Panic, 1), (Act::Manual, 1)] {
        let rig = Rig::new(TestDb::create(db.backend).await.unwrap()).await;
        rig.always("notify", act);

        assert_eq!(rig.run(&["notify"]).await.status(), Status::FailedManual);

        assert_eq!(rig.calls()[1..], vec!["notify"; attempts]);
    }
}
