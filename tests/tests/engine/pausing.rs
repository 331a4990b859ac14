//! Callbacks: early, duplicate, queued, stale, malformed and racing.

use std::assert_matches;

use saga_core::{Json, Resume, ResumeToken, SagaId};

use crate::support::*;

on_every_store!(
    callback_after_a_restart_runs_the_step_again_with_its_paused_state,
    callback_before_pause_commit_is_delivered_once,
    revert_pauses_for_its_own_callback,
    stale_callback_is_kept_and_raises_attention,
    callback_duplicate_and_time_out_racing_over_two_nodes_have_one_outcome,
);
on_stores!([memory]:
    pause_without_a_time_out_waits_on_no_node,
    callbacks_are_deduplicated_by_digest_or_by_delivery_id,
    distinct_callbacks_queue_in_order_up_to_a_bound,
    payload_lasts_through_retries_and_a_crash,
    pause_then_finishes_its_step_and_wakes_the_successor,
    early_callback_reaches_the_successor_of_pause_then,
    malformed_json_is_refused_and_harms_nothing,
    malformed_json_from_a_node_without_the_code_is_set_aside,
    token_that_no_saga_issued_is_unknown,
    callback_of_an_earlier_visit_is_stale,
    unconsumed_callback_raises_attention,
);

fn json(text: &str) -> Json {
    Json::from_slice(text.as_bytes()).unwrap()
}

async fn paused_at_pay(db: TestDb) -> (Rig, ResumeToken) {
    let rig = Rig::listening(db).await;
    rig.script("pay", [Act::Pause(None)]);
    let token = rig.run_to_pause(&["pay", "look"]).await;
    (rig, token)
}

async fn callback_after_a_restart_runs_the_step_again_with_its_paused_state(db: TestDb) {
    let (mut rig, token) = paused_at_pay(db).await;
    rig.restart().await;

    let token = format!(" {token}\n").parse().unwrap();
    assert_eq!(rig.reply(&token, Reply::Paid).await, Delivery::Accepted);

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    let calls = rig.calls_of("pay");
    assert_eq!(rig.wakes("pay"), [Wake::First, Wake::Resumed(Reply::Paid)]);
    assert_eq!(calls[1].state.trail, ["create", "pay"]);
    assert_eq!((&calls[1].key, &calls[1].other_state), (&calls[0].key, &None));
    assert_eq!(rig.wakes("look"), [Wake::First]);
}

/// Makes `pay` send a callback, twice, before it returns `pause`.
fn call_back_from_inside(
    rig: &Rig,
    resume: fn(&Engine, &ResumeToken, Reply) -> Resume,
    pause: Act,
) {
    let engine = rig.engine.clone();
    rig.on("pay", move |call| {
        let send = || resume(&engine, &call.resume_token, Reply::Paid);
        let (first, second) = (send(), send());
        async move {
            if call.wake != Wake::First {
                return Act::Go;
            }
            assert_eq!(first.await, Ok(Delivery::Accepted));
            assert_eq!(second.await, Ok(Delivery::Duplicate));
            pause
        }
    });
}

async fn callback_before_pause_commit_is_delivered_once(db: TestDb) {
    let rig = Rig::new(db).await;
    call_back_from_inside(&rig, Engine::resume::<Pay>, Act::Pause(None));

    assert_eq!(rig.run(&["pay"]).await.status(), Status::Succeeded);

    assert_eq!(rig.wakes("pay"), [Wake::First, Wake::Resumed(Reply::Paid)]);
}

async fn early_callback_reaches_the_successor_of_pause_then(db: TestDb) {
    let rig = Rig::new(db).await;
    call_back_from_inside(&rig, Engine::resume::<Look>, Act::PauseThen(None));

    assert_eq!(rig.run(&["pay", "look"]).await.status(), Status::Succeeded);

    assert_eq!(rig.wakes("look"), [Wake::Resumed(Reply::Paid)]);
}

async fn revert_pauses_for_its_own_callback(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.always("look", Act::Fatal);
    rig.script("undo pay", [Act::Pause(None)]);
    let token = rig.run_to_pause(&["pay", "look"]).await;
    assert_eq!(rig.snapshot().await.status(), Status::Compensating);
    rig.restart().await;

    assert_eq!(rig.reply(&rig.only("pay").resume_token, Reply::Pending).await, Delivery::Stale);
    assert_eq!(rig.engine.resume_revert::<Pay>(&token, Reply::Paid).await, Ok(Delivery::Accepted));

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.wakes("undo pay"), [Wake::First, Wake::Resumed(Reply::Paid)]);
}

async fn stale_callback_is_kept_and_raises_attention(db: TestDb) {
    let (mut rig, token) = paused_at_pay(db).await;
    rig.cancel().await.unwrap();
    rig.hears("on_finished").await;
    rig.restart().await;
    let late = || rig.engine.resume::<Pay>(&token, Reply::Paid).delivery_id("evt-9");

    assert_eq!(late().await, Ok(Delivery::Stale));
    assert_eq!(late().await, Ok(Delivery::Duplicate));

    let (delivery, payload) = ("evt-9".to_owned(), json(r#""Paid""#));
    let kept =
        Happening::Callback { delivery: delivery.clone(), payload: payload.clone(), stale: true };
    let alert = rig.hears("on_needs_attention").await;
    assert_eq!(alert.attention, Some(Attention::StaleCallback { delivery, payload }));
    let done = rig.outcome().await;
    assert_eq!(done.status(), Status::Compensated);
    assert_eq!(done.history().entries.iter().filter(|entry| entry.what == kept).count(), 1);
}

async fn callback_duplicate_and_time_out_racing_over_two_nodes_have_one_outcome(db: TestDb) {
    const TIMEOUT: Duration = Duration::from_millis(100);
    let rig = Rig::new(db).await;
    let other = rig.another_node().await;
    rig.on("pay", async |call| match call.wake {
        Wake::First => Act::Pause(Some(TIMEOUT)),
        Wake::Resumed(_) => Act::Go,
        Wake::TimedOut => {
            sleep(TIMEOUT / 5).await;
            Act::Fatal
        }
    });
    let race = async |n: u32| {
        let run = rig.engine.start::<Shop>(n.to_string(), Order::via(&["pay"])).await.unwrap();
        let calls = || rig.all_calls().into_iter().filter(|call| call.saga_id == *run.id());
        run.wait_idle().await.unwrap();
        sleep(TIMEOUT * n / 12).await;
        let token = calls().nth(1).unwrap().resume_token.clone();
        let send = |node: &Engine| node.resume::<Pay>(&token, Reply::Paid).into_future();

        let (one, two) = tokio::try_join!(send(&rig.engine), send(&other)).unwrap();

        let status = run.wait().await.unwrap().status();
        let resumed = calls().filter(|call| call.wake == Wake::Resumed(Reply::Paid)).count();
        let undone = calls().filter(|call| call.name == "undo pay").count();
        match if one == Delivery::Duplicate { (two, one) } else { (one, two) } {
            (Delivery::Accepted, Delivery::Duplicate) => {
                assert_eq!((status, resumed, undone), (Status::Succeeded, 1, 0));
            }
            (Delivery::Stale, Delivery::Duplicate) => {
                assert_eq!((status, resumed, undone), (Status::Compensated, 0, 1));
            }
            answers => panic!("the callers were told {answers:?}"),
        }
    };

    futures_util::future::join_all((0..30).map(race)).await;
}

async fn pause_without_a_time_out_waits_on_no_node(db: TestDb) {
    let (rig, token) = paused_at_pay(db).await;

    sleep(5 * MINUTE).await;

    let report = rig.engine.inspector().report(token.saga_id()).await.unwrap();
    assert_eq!((report.summary.status, report.summary.owner), (Status::Running, None));
    assert_eq!(report.waiting, Some(Waiting::Callback { until: None }));
    assert_eq!(rig.calls(), ["create", "pay"]);
}

async fn callbacks_are_deduplicated_by_digest_or_by_delivery_id(db: TestDb) {
    let (mut rig, token) = paused_at_pay(db).await;
    rig.always("pay", Act::Pause(None));
    assert_eq!(rig.reply(&token, Reply::Pending).await, Delivery::Accepted);
    rig.find::<Shop>().await.wait_idle().await.unwrap();
    rig.restart().await;
    let send = |reply, id| rig.engine.resume::<Pay>(&token, reply).delivery_id(id);

    let respelt = rig.engine.resume_json(&token, json("  \"Pending\"\r\n"));
    assert_eq!(respelt.await, Ok(Delivery::Duplicate));
    assert_eq!(send(Reply::Pending, "evt-1").await, Ok(Delivery::Accepted));
    assert_eq!(send(Reply::Paid, "evt-1").await, Ok(Delivery::Duplicate));

    rig.find::<Shop>().await.wait_idle().await.unwrap();
    assert_eq!(rig.wakes("pay")[1..], vec![Wake::Resumed(Reply::Pending); 2]);
}

async fn distinct_callbacks_queue_in_order_up_to_a_bound(db: TestDb) {
    let (rig, token) = paused_at_pay(db).await;
    rig.always("pay", Act::Pause(None));
    rig.close("pay");
    let reply = |n: usize| [Reply::Pending, Reply::Declined, Reply::Paid][n % 3];
    let send = |n| rig.engine.resume::<Pay>(&token, reply(n)).delivery_id(n.to_string());
    for n in 0..64 {
        assert_eq!(send(n).await, Ok(Delivery::Accepted));
    }

    assert_eq!(send(64).await, Err(Error::TooManyCallbacks));
    rig.open("pay");

    rig.find::<Shop>().await.wait_idle().await.unwrap();
    assert_eq!(rig.wakes("pay")[1..], (0..64).map(reply).map(Wake::Resumed).collect::<Vec<_>>());
    assert_eq!(send(64).await, Ok(Delivery::Accepted));
}

async fn payload_lasts_through_retries_and_a_crash(db: TestDb) {
    let (mut rig, token) = paused_at_pay(db).await;
    rig.script("pay", [Act::Pause(None), Act::Retryable, Act::Hang]);
    rig.reply(&token, Reply::Paid).await;
    rig.reached("pay", 3).await;

    rig.restart().await;

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    assert_eq!(rig.wakes("pay")[1..], vec![Wake::Resumed(Reply::Paid); 3]);
}

async fn pause_then_finishes_its_step_and_wakes_the_successor(db: TestDb) {
    let mut rig = Rig::new(db).await;
    rig.always("wire", Act::PauseThen(None));
    rig.script("pay", [Act::Retryable, Act::Fatal]);
    let token = rig.run_to_pause(&["wire", "pay"]).await;
    assert_eq!(rig.snapshot().await.history().step_status("wire"), StepStatus::Succeeded);

    rig.restart().await;
    rig.reply(&token, Reply::Declined).await;

    assert_eq!(rig.outcome().await.status(), Status::Compensated);
    assert_eq!(rig.wakes("pay"), vec![Wake::Resumed(Reply::Declined); 2]);
    assert_eq!(rig.calls(), ["create", "wire", "pay", "pay", "undo wire", "undo create"]);
}

async fn malformed_json_is_refused_and_harms_nothing(db: TestDb) {
    let (rig, token) = paused_at_pay(db).await;
    let before = rig.snapshot().await;
    let send = |text| rig.engine.resume_json(&token, json(text)).delivery_id("evt-1");

    let refused = send(r#""4242-4242""#).await.unwrap_err();

    assert!(matches!(refused, Error::BadPayload(_)) && !refused.to_string().contains("4242"));
    assert_eq!(rig.snapshot().await.history(), before.history());
    assert_eq!(send(r#""Paid""#).await, Ok(Delivery::Accepted));
    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
}

async fn malformed_json_from_a_node_without_the_code_is_set_aside(db: TestDb) {
    let (rig, token) = paused_at_pay(db).await;
    let webhook = rig.db.engine().await.build().await.unwrap();
    let send = |text| webhook.resume_json(&token, json(text)).delivery_id("evt-1");

    assert_eq!(send("[1]").await, Ok(Delivery::Accepted));

    let alert = rig.hears("on_needs_attention").await;
    assert_matches!(alert.attention, Some(Attention::BadCallback { .. }));
    assert_eq!(send(r#""Paid""#).await, Ok(Delivery::Accepted));
    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    assert_eq!(rig.wakes("pay"), [Wake::First, Wake::Resumed(Reply::Paid)]);
}

async fn token_that_no_saga_issued_is_unknown(db: TestDb) {
    let (rig, token) = paused_at_pay(db).await;
    let before = rig.snapshot().await;

    for id in [token.saga_id(), &SagaId::generate()] {
        let token = format!("{id}.{}", "7".repeat(32)).parse().unwrap();
        assert_eq!(rig.reply(&token, Reply::Paid).await, Delivery::Unknown);
    }

    assert_eq!(rig.snapshot().await.history(), before.history());
}

async fn callback_of_an_earlier_visit_is_stale(db: TestDb) {
    let rig = Rig::new(db).await;
    rig.script("pay", [Act::Pause(None), Act::Go, Act::Pause(None)]);
    let first = rig.run_to_pause(&["pay", "pay"]).await;
    rig.reply(&first, Reply::Paid).await;
    let second = rig.reached("pay", 3).await;

    assert_eq!(rig.reply(&first, Reply::Declined).await, Delivery::Stale);
    assert_eq!(rig.reply(&second.resume_token, Reply::Paid).await, Delivery::Accepted);

    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    assert!(!rig.wakes("pay").contains(&Wake::Resumed(Reply::Declined)));
}

async fn unconsumed_callback_raises_attention(db: TestDb) {
    let (rig, token) = paused_at_pay(db).await;
    rig.close("pay");
    rig.reply(&token, Reply::Paid).await;
    rig.engine.resume::<Pay>(&token, Reply::Declined).delivery_id("evt-2").await.unwrap();

    rig.open("pay");

    let (delivery, payload) = ("evt-2".to_owned(), json(r#""Declined""#));
    let alert = rig.hears("on_needs_attention").await;
    assert_eq!(alert.attention, Some(Attention::UnconsumedCallback { delivery, payload }));
    assert_eq!(rig.outcome().await.status(), Status::Succeeded);
    assert_eq!(rig.wakes("look"), [Wake::First]);
}
