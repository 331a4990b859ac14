//! The state that a step sees at its time-out.

use super::*;

on_stores!([memory]:
    undo_sees_the_id_that_was_stored_before_a_time_out,
    rewind_drops_what_the_step_wrote_and_keeps_a_signal,
);

fn hurried() -> Parcel {
    Parcel { is_trusted: true, is_patient: false, ..Parcel::new("pi-1") }
}

async fn undo_sees_the_id_that_was_stored_before_a_time_out(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.start(KEY, hurried()).await;
    site.waits_at(run.id(), "review").await;

    run.resume::<Review>(Verdict { approved: false, note: String::new() }).await.unwrap();

    assert_eq!(run.wait().await.unwrap().status(), Status::Compensated);
    assert_eq!(site.depot.file(run.id()).voided, [Some("pi-1".to_owned())]);
}

async fn rewind_drops_what_the_step_wrote_and_keeps_a_signal(db: TestDb) {
    let mut site = Site::new(db).await;
    let run = site.in_review(hurried()).await;
    for address in ["work", "hotel"] {
        run.signal(ChangeAddress(address.to_owned())).await.unwrap();
    }
    site.restart().await;

    sleep(WAIT).await;

    let parcel = run.wait().await.unwrap().into_state();
    assert_eq!(parcel.notes, ["bank"]);
    assert_eq!(parcel.addresses, ["home", "work", "hotel"]);
}
