//! Signals.

use saga_core::operate::HoldExit;
use saga_tests::delivery::CALL;

use super::*;

on_every_store!(signal_is_applied_once_for_each_delivery_id);
on_stores!([memory]:
    signal_during_an_attempt_is_applied_after_it,
    rejection_discards_what_apply_wrote_and_is_repeated,
    signal_waits_for_a_hold_and_outlives_its_sender,
    signal_to_a_finished_saga_is_refused,
    signal_cannot_change_what_an_undo_sees,
    signals_past_a_bound_are_refused,
);

fn move_to(address: &str) -> ChangeAddress {
    ChangeAddress(address.to_owned())
}

async fn signal_is_applied_once_for_each_delivery_id(db: TestDb) {
    let mut site = Site::new(db).await;
    let run = site.paused().await;
    let send = || run.signal(move_to("work")).delivery_id("click-1").into_future();

    assert_eq!(tokio::join!(send(), send()), (Ok(()), Ok(())));
    site.restart().await;
    assert_eq!(send().await, Ok(()));

    run.resume::<Authorize>(approved("bank")).await.unwrap();
    assert_eq!(finish(&run).await.addresses, ["home", "work"]);
    assert_eq!(site.depot.file(run.id()).shipped_to, ["work"]);
    assert_eq!(send().await, Ok(()));
}

async fn during_a_call(site: &Site) -> Run<Deliver> {
    let run = site.worker.start::<Deliver>(KEY, Parcel::new("pi-1")).await.unwrap();
    sleep(CALL / 2).await;
    assert!(site.depot.file(run.id()).tokens.contains_key("authorize"));
    run
}

async fn signal_during_an_attempt_is_applied_after_it(db: TestDb) {
    let site = Site::new(db).await;
    let run = during_a_call(&site).await;

    run.signal(move_to("work")).await.unwrap();

    let parcel = run.snapshot().await.unwrap().into_state();
    assert_eq!((parcel.payment_id.unwrap(), parcel.addresses.len()), ("pi-1".to_owned(), 2));
}

async fn rejection_discards_what_apply_wrote_and_is_repeated(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.paused().await;

    for (address, why) in [("panic", "panicked"), (&"x".repeat(256), "`addresses`")] {
        for _ in 0..2 {
            let answer = run.signal(move_to(address)).delivery_id(why).await;
            assert_matches!(answer, Err(Error::SignalRejected(it)) if it.reason().contains(why));
        }
    }

    run.resume::<Authorize>(approved("bank")).await.unwrap();
    assert_eq!(finish(&run).await.addresses, ["home"]);
}

async fn signal_waits_for_a_hold_and_outlives_its_sender(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.paused().await;
    let operator = site.client.operator("ops");
    let hold = operator.hold(run.id(), "a look").await.unwrap();

    assert!(tokio::time::timeout(MINUTE, run.signal(move_to("work"))).await.is_err());
    operator.end_hold(run.id(), &hold, HoldExit::Release, "all is well").await.unwrap();

    run.resume::<Authorize>(approved("bank")).await.unwrap();
    assert_eq!(finish(&run).await.addresses, ["home", "work"]);
}

async fn signal_to_a_finished_saga_is_refused(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.in_review(Parcel::new("pi-1")).await;
    let run = site.worker.find_by_id::<Deliver>(run.id()).await.unwrap().unwrap();
    run.resume::<Review>(approved("analyst")).await.unwrap();
    eventually("the last call", async || !site.depot.file(run.id()).shipped_to.is_empty()).await;

    for _ in ["during its last step", "after it"] {
        let answer = run.signal(move_to("work")).await;
        assert_eq!(answer, Err(Error::Refused(Refusal::Finished(Status::Succeeded))));
    }

    assert_eq!(run.wait().await.unwrap().state().addresses, ["home"]);
}

async fn signals_past_a_bound_are_refused(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.paused().await;
    site.client.operator("ops").hold(run.id(), "a look").await.unwrap();

    for _ in 0..64 {
        assert!(tokio::time::timeout(SECOND, run.signal(move_to("work"))).await.is_err());
    }

    assert_eq!(run.signal(move_to("work")).await, Err(Error::TooManySignals));
}

async fn signal_cannot_change_what_an_undo_sees(db: TestDb) {
    let site = Site::new(db).await;
    let run = during_a_call(&site).await;
    site.worker.cancel(run.id(), "the buyer left").await.unwrap();

    let answer = run.signal(move_to("work")).await;

    assert_matches!(answer, Err(Error::SignalRejected(why)) if why.reason().contains("turned back"));
    assert_eq!(run.wait().await.unwrap().state().addresses, ["home"]);
}
