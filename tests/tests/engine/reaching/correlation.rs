//! Callbacks that have only a provider's id.

use super::*;

on_every_store!(
    providers_id_reaches_its_step_after_a_restart,
    callback_that_beats_the_id_is_kept_and_delivered_once,
    id_that_two_sagas_claim_stops_the_second_until_the_first_has_ended,
    flood_for_unknown_ids_is_refused_and_harms_no_known_one,
);
on_stores!([memory]:
    callback_that_nobody_claims_needs_a_person_and_is_not_lost,
    harmless_callback_that_nobody_claims_is_dropped,
    id_is_for_one_step_alone,
    bad_id_is_refused_on_both_sides,
);

async fn providers_id_reaches_its_step_after_a_restart(db: TestDb) {
    let mut site = Site::new(db).await;
    let run = site.paused().await;
    let other = site.start("other", Parcel::new("PI-1 ")).await;
    other.wait_idle().await.unwrap();
    site.restart().await;

    let sent = site.client.resume_correlated::<Authorize>("pi-1", approved("bank")).await;

    assert_eq!(sent, Ok(Delivery::Accepted));
    assert_eq!(finish(&run).await.notes, BOTH_NOTES);
    assert_eq!(other.snapshot().await.unwrap().events(), ["ASKED"]);
}

async fn callback_that_beats_the_id_is_kept_and_delivered_once(db: TestDb) {
    let mut site = Site::new(db).await;
    let client = site.client.clone();
    let send = || client.resume_correlated::<Authorize>("pi-1", approved("bank"));
    assert_eq!((send().await, send().await), (Ok(Delivery::Kept), Ok(Delivery::Duplicate)));
    site.restart().await;

    let run = site.start(KEY, Parcel::new("pi-1")).await;

    assert_eq!(finish(&run).await.notes, BOTH_NOTES);
    assert_eq!(send().await, Ok(Delivery::Duplicate));
    assert_eq!(site.queue().await, []);
}

async fn id_that_two_sagas_claim_stops_the_second_until_the_first_has_ended(db: TestDb) {
    let site = Site::new(db).await;
    let keys = ["a", "b", "c", "d"];
    let starts = keys.map(|key| site.start(key, Parcel::new("pi-1")));
    let (mut paused, mut stopped) = (Vec::new(), Vec::new());
    for run in futures_util::future::join_all(starts).await {
        let is_running = run.wait_idle().await.unwrap().status() == Status::Running;
        if is_running { &mut paused } else { &mut stopped }.push(run);
    }
    let ([first], [second, ..]) = (&paused[..], &stopped[..]) else { panic!("{paused:?}") };
    let why = format!("{:?}", site.report(second.id()).await.stopped);
    assert!(why.contains(&format!("saga {} has the same correlation id", first.id())), "{why}");
    let pay =
        |note| site.client.resume_correlated::<Authorize>("pi-1", approved(note)).delivery_id(note);

    pay("bank").await.unwrap();
    assert_eq!(finish(first).await.notes, BOTH_NOTES);
    site.client.operator("ops").retry(second.id(), "the id is free").await.unwrap();
    site.waits_at(second.id(), "authorize").await;

    assert_eq!(pay("bank").await, Ok(Delivery::Duplicate));
    assert_eq!(pay("second").await, Ok(Delivery::Accepted));
    assert_eq!(finish(second).await.notes[0], "second");
}

async fn flood_for_unknown_ids_is_refused_and_harms_no_known_one(db: TestDb) {
    let mut limits = Limits::default();
    limits.unclaimed_callbacks = 3;
    let site = Site::with_limits(db, limits).await;
    let run = site.paused().await;
    let send = |id: String| site.client.resume_correlated::<Authorize>(id, approved("bank"));

    let mut answers = Vec::new();
    for number in 0..10 {
        answers.push(send(format!("unknown-{number}")).await);
    }

    assert!(answers[..3].iter().all(|answer| *answer == Ok(Delivery::Kept)), "{answers:?}");
    assert!(answers[3..].iter().all(|it| *it == Err(Error::TooManyUnclaimed)), "{answers:?}");
    assert_eq!(send("pi-1".to_owned()).await, Ok(Delivery::Accepted));
    assert_eq!(finish(&run).await.notes, BOTH_NOTES);
}

async fn callback_that_nobody_claims_needs_a_person_and_is_not_lost(db: TestDb) {
    let site = Site::new(db).await;
    site.client.resume_correlated::<Authorize>("pi-1", approved("bank")).await.unwrap();
    sleep(59 * MINUTE).await;
    assert_eq!(site.queue().await, []);

    sleep(15 * MINUTE).await;

    let [kept] = &site.queue().await[..] else { panic!("it is not in the queue") };
    let state = site.report(kept).await.state.unwrap();
    assert!(state.as_str().contains("pi-1") && state.as_str().contains("bank"), "{state:?}");
    let run = site.start(KEY, Parcel::new("pi-1")).await;
    assert_eq!(finish(&run).await.notes, BOTH_NOTES);
    assert_eq!(site.queue().await, []);
}

async fn harmless_callback_that_nobody_claims_is_dropped(db: TestDb) {
    let site = Site::new(db).await;
    let update = site.client.resume_correlated::<Authorize>("pi-1", approved("pending"));
    update.harmless_when_late().await.unwrap();

    sleep(75 * MINUTE).await;

    let unfinished = site.client.inspector().unfinished().await.unwrap();
    assert!(unfinished.iter().all(|count| count.total == 0), "{unfinished:?}");
    assert_eq!(site.queue().await, []);
}

async fn id_is_for_one_step_alone(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.in_review(Parcel::new("pi-1")).await;

    let sent = site.client.resume_correlated::<Review>("pi-1", approved("bank")).await;

    assert_eq!(sent, Ok(Delivery::Kept));
    sleep(MINUTE).await;
    assert_eq!(finish(&run).await.notes, BOTH_NOTES);
}

async fn bad_id_is_refused_on_both_sides(db: TestDb) {
    let site = Site::new(db).await;
    for id in [String::new(), "x".repeat(256)] {
        let sent = site.client.resume_correlated::<Authorize>(&id, approved("bank")).await;
        assert!(sent.unwrap_err().to_string().contains("correlation id"));

        let run = site.start(&format!("order-{}", id.len()), Parcel::new(&id)).await;
        assert_eq!(run.wait_idle().await.unwrap().status(), Status::FailedManual);
        let why = format!("{:?}", site.report(run.id()).await.stopped);
        assert!(why.contains("correlation id") || why.contains("`payment_id`"), "{why}");
    }
}
