//! Callbacks that name their step.

use saga_core::{Address, Happening, Json};

use super::*;

on_every_store!(
    callback_before_its_step_is_kept_for_it_over_a_restart,
    late_callback_needs_a_person_until_it_is_dismissed,
    operator_answers_for_a_lost_callback,
);
on_stores!([memory]:
    token_of_another_step_is_an_error_and_the_review_still_waits,
    repeat_for_a_finished_step_never_reaches_the_next,
    kept_callback_whose_step_never_runs_needs_a_person,
    harmless_callback_needs_nobody,
    json_is_checked_against_the_named_step,
    wait_past_returns_while_a_later_step_waits,
    wait_past_returns_when_the_saga_turns_back,
);

fn json(text: &str) -> Json {
    Json::from_slice(text.as_bytes()).unwrap()
}

async fn callback_before_its_step_is_kept_for_it_over_a_restart(db: TestDb) {
    let mut site = Site::new(db).await;
    site.paused().await;
    let run = site.client.find::<Deliver>(KEY).await.unwrap().unwrap();

    assert_eq!(run.resume::<Review>(approved("analyst")).await, Ok(Delivery::Kept));
    assert_eq!(run.resume::<Review>(approved("analyst")).await, Ok(Delivery::Duplicate));
    site.restart().await;
    assert_eq!(run.resume::<Authorize>(approved("bank")).await, Ok(Delivery::Accepted));

    let done = run.wait().await.unwrap();
    assert_eq!(done.state().notes, BOTH_NOTES);
    let entries = done.history().entries.iter();
    let callbacks = entries.filter(|entry| matches!(entry.what, Happening::Callback { .. }));
    let steps: Vec<_> = callbacks.filter_map(|entry| entry.step.as_deref()).collect();
    assert_eq!(steps, ["review", "authorize"]);
    assert_eq!(site.queue().await, []);
}

async fn token_of_another_step_is_an_error_and_the_review_still_waits(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.in_review(Parcel::new("pi-1")).await;
    let token = site.depot.file(run.id()).tokens["review"].clone();

    let refused = site.client.resume::<Authorize>(&token, approved("bank again")).await;

    assert_eq!(
        refused.unwrap_err().to_string(),
        "the callback is for `authorize`, but its token is that of `review`"
    );
    sleep(MINUTE).await;
    assert_eq!(finish(&run).await.notes, BOTH_NOTES);
}

async fn repeat_for_a_finished_step_never_reaches_the_next(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.in_review(Parcel::new("pi-1")).await;
    let token = site.depot.file(run.id()).tokens["authorize"].clone();

    let repeats = [
        run.resume::<Authorize>(approved("bank")).await,
        site.client.resume::<Authorize>(&token, approved("bank")).await,
        site.client.resume_correlated::<Authorize>("pi-1", approved("bank")).await,
    ];

    assert_eq!(repeats.map(Result::unwrap), [Delivery::Duplicate; 3]);
    assert_eq!(site.queue().await, []);
    assert_eq!(run.resume::<Authorize>(approved("another")).await, Ok(Delivery::Stale));
    assert_eq!(finish(&run).await.notes, BOTH_NOTES);
}

async fn compensated(site: &Site) -> Run<Deliver> {
    let run = site.paused().await;
    site.client.cancel(run.id(), "the buyer left").await.unwrap();
    assert_eq!(run.wait().await.unwrap().status(), Status::Compensated);
    run
}

async fn late_callback_needs_a_person_until_it_is_dismissed(db: TestDb) {
    let site = Site::new(db).await;
    let run = compensated(&site).await;
    let operator = site.client.operator("ops");

    let paid = site.client.resume_correlated::<Authorize>("pi-1", approved("paid"));
    assert_eq!(paid.delivery_id("evt-9").await, Ok(Delivery::Stale));

    assert_eq!(site.queue().await, [run.id().clone()]);
    let unanswered = site.report(run.id()).await.unanswered;
    assert_eq!(
        unanswered,
        ["the callback evt-9 for `authorize` came while its step was not waiting"]
    );
    sleep(Duration::from_millis(5)).await;
    assert_eq!(operator.purge(Duration::ZERO).await, Ok(0));
    operator.dismiss(run.id(), "refunded by hand").await.unwrap();
    assert_eq!(site.queue().await, []);
}

async fn kept_callback_whose_step_never_runs_needs_a_person(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.paused().await;
    run.resume::<Review>(approved("analyst")).delivery_id("evt-1").await.unwrap();

    site.client.cancel(run.id(), "the buyer left").await.unwrap();

    run.wait().await.unwrap();
    assert_eq!(
        site.report(run.id()).await.unanswered,
        ["the callback evt-1 for `review` was taken by no step"]
    );
}

async fn harmless_callback_needs_nobody(db: TestDb) {
    let site = Site::new(db).await;
    let run = compensated(&site).await;

    let update = run.resume::<Authorize>(approved("pending")).harmless_when_late();

    assert_eq!(update.await, Ok(Delivery::Stale));
    assert_eq!(site.queue().await, []);
}

async fn json_is_checked_against_the_named_step(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.paused().await;
    let bare = site.db.engine().await.build().await.unwrap();
    let send =
        |key, text| bare.resume_at(Address::business_key::<Deliver, Review>(key), json(text));
    let verdict = r#"{"approved": true, "note": "analyst", "more": 1}"#;

    assert_matches!(send(KEY, r#"{"approved": "yes"}"#).await, Err(Error::BadPayload(_)));
    assert_eq!(send("another order", verdict).await, Ok(Delivery::Unknown));
    assert_eq!(send(KEY, verdict).await, Ok(Delivery::Kept));

    run.resume::<Authorize>(approved("bank")).await.unwrap();
    assert_eq!(run.wait().await.unwrap().state().notes, BOTH_NOTES);
}

async fn operator_answers_for_a_lost_callback(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.in_review(Parcel::new("pi-1")).await;
    let operator = site.client.operator("ada");
    let verdict = r#"{"approved": true, "note": "analyst"}"#;
    let send = |step, text| operator.resume(run.id(), step, json(text), "approved by phone");

    let elsewhere = send("authorize", verdict).await;
    assert_matches!(elsewhere, Err(Error::Refused(Refusal::NotWaiting { .. })));
    assert_matches!(send("review", "true").await, Err(Error::BadPayload(_)));
    assert_eq!(send("Review", verdict).await, Ok(Delivery::Accepted));

    let done = run.wait().await.unwrap();
    assert_eq!(done.state().notes, BOTH_NOTES);
    let is_signed = |what: &Happening| {
        let text = format!("{what:?}");
        text.contains("\"ada\"") && text.contains("approved by phone")
    };
    assert!(done.history().entries.iter().any(|entry| is_signed(&entry.what)));
}

async fn wait_past_returns_while_a_later_step_waits(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.paused().await;
    assert!(tokio::time::timeout(MINUTE, run.wait_past::<Authorize>()).await.is_err());

    run.resume::<Authorize>(approved("bank")).await.unwrap();

    let past = run.wait_past::<Authorize>().await.unwrap();
    assert_eq!((past.status(), &*past.state().notes[0]), (Status::Running, "bank"));
}

async fn wait_past_returns_when_the_saga_turns_back(db: TestDb) {
    let site = Site::new(db).await;
    let run = site.paused().await;

    run.resume::<Authorize>(Verdict { approved: false, note: String::new() }).await.unwrap();

    let past = run.wait_past::<Ship>().await.unwrap();
    assert_eq!(past.failure().unwrap().message(), "NOT_APPROVED");
}
