//! An action applies once, to the saga as its operator saw it, and says beforehand what will follow.

use std::time::Duration;

use reqwest::StatusCode;
use saga_console::{Caller, Console};
use saga_core::{
    Error, Happening, Refusal, SagaId,
    operate::{ActionKind, Filter, HoldExit, Report},
    prelude::*,
};
use saga_tests::{
    TestDb, eventually,
    kiosk::{Buy, Fate, Kiosk},
    on_every_store, on_stores,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::site::{OPERATOR, Site, send};

on_every_store!(repeated_request_is_carried_out_once);
on_stores!([memory]:
    only_the_application_can_cancel_a_held_saga_and_the_holder_is_shown_it,
    mismatch_that_nobody_has_seen_is_not_dismissed,
    one_more_failed_try_changes_nothing_that_was_seen,
    resolving_a_branch_warns_that_its_root_turns_back,
    holder_is_shown_a_deadline_that_passes,
);
on_stores!([sqlite]:
    bulk_retry_takes_only_what_its_dry_run_counted_on_any_console,
    stop_is_for_one_bulk_retry_and_counts_all_that_it_did,
    console_says_that_the_database_is_away_and_recovers,
);

fn actions(report: &Report) -> usize {
    let entries = report.history.entries.iter();
    entries.filter(|entry| matches!(entry.what, Happening::Operated { .. })).count()
}

async fn report(engine: &Engine, id: &SagaId) -> Report {
    engine.inspector().report(id).await.unwrap()
}

async fn repeated_request_is_carried_out_once(db: TestDb) {
    let kiosk = Kiosk::open(db.engine().await).await;
    let id = kiosk.buy("order", Fate::Refunded).await;
    let nodes = [kiosk.engine.clone(), db.engine().await.build().await.unwrap()];
    let clicks = async |request: &str| {
        let seen = report(&kiosk.engine, &id).await.situation;
        nodes.each_ref().map(|node| node.operator("ada").seen(&seen).request_id(request))
    };

    let [a, b] = clicks("first").await;
    let (first, again) = tokio::try_join!(a.hold(&id, "looking"), b.hold(&id, "looking")).unwrap();
    assert_eq!(first, again);
    let [a, b] = clicks("second").await;
    let (token, again) =
        tokio::try_join!(a.take_over(&id, "lost"), b.take_over(&id, "lost")).unwrap();
    let held = report(&kiosk.engine, &id).await;
    assert!(token == again && held.is_held_with(&token) && !held.is_held_with(&first));
    let [a, b] = clicks("third").await;
    for operator in [a, b] {
        assert_eq!(
            operator.end_hold(&id, &token, HoldExit::Resolve, "paid").await.unwrap(),
            ["charge"]
        );
    }

    assert_eq!(actions(&report(&kiosk.engine, &id).await), 3);
}

async fn only_the_application_can_cancel_a_held_saga_and_the_holder_is_shown_it(db: TestDb) {
    let engine = Kiosk::open(db.engine().await).await;
    let (id, engine) = (engine.buy("order", Fate::Paused).await, engine.engine);
    let token = engine.operator("ada").hold(&id, "looking").await.unwrap();
    let before = report(&engine, &id).await;
    assert_eq!(before.outlook[&ActionKind::MarkApplied], "The saga goes on to `deliver`.");
    assert!(before.cancel_refused.unwrap().contains("held by ada"));

    let refusal = Refusal::HoldInTheWay { by: "ada".to_owned() };
    assert_eq!(engine.operator("bo").cancel(&id, "why not").await, Err(refusal.into()));
    engine.cancel(&id, "the buyer has left").await.unwrap();

    let applied = HoldExit::MarkApplied { next: None };
    let stale = engine.operator("ada").seen(&before.situation);
    assert_eq!(stale.end_hold(&id, &token, applied, "paid").await, Err(Refusal::Changed.into()));
    let after = report(&engine, &id).await;
    assert_eq!(after.pending_cancel.unwrap().message(), "the buyer has left");
    for exit in [ActionKind::Release, ActionKind::MarkApplied] {
        let expected = "Because it has been cancelled, the saga turns back, and undoes `charge`.";
        assert_eq!(after.outlook[&exit], expected, "{exit}");
    }
}

async fn mismatch_that_nobody_has_seen_is_not_dismissed(db: TestDb) {
    let kiosk = Kiosk::open(db.engine().await).await;
    let (id, engine) = (kiosk.buy("order", Fate::Delivered).await, &kiosk.engine);
    let flag = async |mismatch: &str| {
        let check = async |_: &_| Ok(Some(mismatch.to_owned()));
        engine.reconcile::<Buy>(&Filter::default(), check).await.unwrap()
    };
    flag("not in the ledger").await;
    let seen = report(engine, &id).await.situation;
    flag("paid twice").await;

    let dismissed = engine.operator("ada").seen(&seen).dismiss(&id, "booked").await;

    assert_eq!(dismissed, Err(Error::Refused(Refusal::Changed)));
    assert_eq!(report(engine, &id).await.mismatch.unwrap(), "paid twice");
}

async fn one_more_failed_try_changes_nothing_that_was_seen(db: TestDb) {
    let often = RetryPolicy::attempts(u32::MAX).max_delay(Duration::from_secs(1));
    let kiosk = Kiosk::with(db.engine().await.retry(often)).await;
    let run = kiosk.start("order", Fate::Refunded).await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    let before = report(&kiosk.engine, run.id()).await;
    tokio::time::sleep(Duration::from_secs(5)).await;

    kiosk.engine.operator("ada").seen(&before.situation).hold(run.id(), "looking").await.unwrap();

    assert!(
        report(&kiosk.engine, run.id()).await.history.entries.len()
            > before.history.entries.len() + 2
    );
}

#[derive(Serialize, Deserialize, SagaState)]
struct Wages(u32);

#[saga(name = "payroll", version = 1)]
struct Payroll(#[start] Split, Salary);

#[saga_executor(query, state = Wages, fork_each(Salary))]
struct Split;

impl Query for Split {
    async fn process(&self, wages: &mut Wages, step: Step<Self>) -> StepResult<Self> {
        Ok(step.fork_each(Vec::from_iter((0..wages.0).map(Wages)), "SPLIT"))
    }
}

#[saga(name = "salary", version = 1)]
struct Salary(#[start] Wire);

#[saga_executor(query, state = Wages)]
struct Wire;

impl Query for Wire {
    async fn process(&self, wages: &mut Wages, step: Step<Self>) -> StepResult<Self> {
        if wages.0 == 0 { Err(StepError::manual("no account")) } else { Ok(step.complete("WIRED")) }
    }
}

async fn resolving_a_branch_warns_that_its_root_turns_back(db: TestDb) {
    let engine = db.engine().await.saga(Payroll(Split, Salary(Wire))).build().await.unwrap();
    let root = engine.start::<Payroll>("may", Wages(6)).await.unwrap();
    eventually("the fork", async || root.branches::<Salary>().await.unwrap().len() == 6).await;
    let stuck = root.branches::<Salary>().await.unwrap().remove(0);
    stuck.wait().await.unwrap();
    let token = engine.operator("ada").hold(stuck.id(), "looking").await.unwrap();

    let held = report(&engine, stuck.id()).await;

    let warning = &held.outlook[&ActionKind::Resolve];
    assert!(
        warning.contains("its root `payroll` turns back") && warning.contains("5 other branches"),
        "{warning}"
    );
    assert_eq!(held.turns_others_back, [ActionKind::MarkNotApplied, ActionKind::Resolve]);
    engine
        .operator("ada")
        .end_hold(stuck.id(), &token, HoldExit::Resolve, "by hand")
        .await
        .unwrap();
    assert_ne!(root.wait().await.unwrap().status(), Status::Succeeded);
}

#[saga(name = "urgent", version = 1, deadline = "1h")]
struct Urgent(#[start] Wire);

async fn holder_is_shown_a_deadline_that_passes(db: TestDb) {
    let engine = db.engine().await.saga(Urgent(Wire)).poll_interval(Duration::from_mins(1));
    let engine = engine.lease(Duration::from_mins(10)).build().await.unwrap();
    let run = engine.start::<Urgent>("may", Wages(0)).await.unwrap();
    run.wait().await.unwrap();
    let token = engine.operator("ada").hold(run.id(), "looking").await.unwrap();
    let seen = report(&engine, run.id()).await.situation;

    tokio::time::sleep(Duration::from_mins(61)).await;

    let stale = engine.operator("ada").seen(&seen);
    let retried = stale.end_hold(run.id(), &token, HoldExit::Retry, "again").await;
    assert_eq!(retried, Err(Refusal::Changed.into()));
    let late = report(&engine, run.id()).await;
    assert!(late.pending_cancel.is_some());
    assert!(late.outlook[&ActionKind::Retry].starts_with("Because its deadline has passed"));
}

const STOPPED: &str = "/api/retry?status=FAILED_MANUAL";

async fn stop_some(kiosk: &Kiosk, name: &str, count: usize) {
    for number in 0..count {
        kiosk.buy(&format!("{name}-{number}"), Fate::Refunded).await;
    }
}

async fn until_ended(site: &Site, job: &Value) -> Value {
    let path = format!("/api/retry/{}", job["id"].as_str().unwrap());
    eventually("its end", async || site.json(&path).await["running"] == false).await;
    site.json(&path).await
}

async fn bulk_retry_takes_only_what_its_dry_run_counted_on_any_console(db: TestDb) {
    let ((first, kiosk), second) = (Site::with_console(&db).await, Site::on(&db).await);
    stop_some(&kiosk, "early", 3).await;
    let dry_run = json!({ "reason": "", "dry_run": true });
    // The engines' clocks differ by a little.
    let now = || kiosk.engine.inspector().now().as_millis();
    let (early, mut plan) = (now(), Value::Null);
    eventually("a dry run after the early sagas", async || {
        plan = until_ended(&first, &first.post(STOPPED, dry_run.clone()).await.1).await;
        plan["as_of"].as_i64() > Some(early)
    })
    .await;
    assert_eq!(plan["retried"], 3);
    eventually("a later moment", async || Some(now()) > plan["as_of"].as_i64()).await;
    stop_some(&kiosk, "late", 4).await;

    // The bank is still down, so they stop again, and would be retried twice.
    let order = json!({ "reason": "back", "per_second": 100, "as_of": plan["as_of"] });
    let (job, repeat) =
        (second.post(STOPPED, order.clone()).await.1, second.post(STOPPED, order.clone()).await.1);
    assert_eq!(job["id"], repeat["id"]);
    assert_eq!(until_ended(&second, &job).await["retried"], 3);
    assert_eq!(until_ended(&first, &first.post(STOPPED, order).await.1).await["retried"], 0);

    for saga in kiosk.engine.inspector().list(&Filter::default()).await.unwrap() {
        let expected = usize::from(saga.business_key.starts_with("early"));
        assert_eq!(actions(&report(&kiosk.engine, &saga.id).await), expected);
    }
    second.post(STOPPED, dry_run).await;
    assert_eq!(until_ended(&second, &job).await["retried"], 3);
}

async fn stop_is_for_one_bulk_retry_and_counts_all_that_it_did(db: TestDb) {
    let (site, kiosk) = Site::with_console(&db).await;
    stop_some(&kiosk, "order", 30).await;
    let old = site.post("/api/retry?q=order-0", json!({ "reason": "back" })).await.1;
    until_ended(&site, &old).await;
    let job = site.post(STOPPED, json!({ "reason": "back", "per_second": 1 })).await.1;
    let stop = async |job: &Value| {
        site.post(&format!("/api/retry/{}/stop", job["id"].as_str().unwrap()), json!({})).await.1
    };

    stop(&old).await;
    eventually("two retries", async || {
        site.json("/api/retry").await["retried"].as_u64() >= Some(2)
    })
    .await;
    assert_eq!(stop(&job).await["error"], "stopped by ada");

    let retried = until_ended(&site, &job).await["retried"].as_u64().unwrap();
    let mut journalled = 0;
    for saga in kiosk.engine.inspector().list(&Filter::default()).await.unwrap() {
        journalled += actions(&report(&kiosk.engine, &saga.id).await) as u64;
    }
    assert!(retried < 29 && journalled == 1 + retried, "{retried} {journalled}");
}

/// The engine would wait for a day, so an answer shows that the console has not.
async fn console_says_that_the_database_is_away_and_recovers(db: TestDb) {
    let id = Kiosk::open(db.engine().await).await.buy("order", Fate::Refunded).await;
    let store = db.store().await;
    let engine = Engine::builder(store.clone()).store_timeout(Duration::from_hours(24));
    let console =
        Console::new(&engine.build().await.unwrap()).token(Caller::operator("ada"), OPERATOR);
    let site = Site::serve(console.router().unwrap()).await;
    let page =
        || send(site.request(reqwest::Method::GET, &format!("/sagas/{id}")).bearer_auth(OPERATOR));

    store.set_down(true);
    let (status, text) = page().await;
    assert!(status == StatusCode::SERVICE_UNAVAILABLE && text.contains("out of reach"), "{text}");
    let (_, answer) =
        site.post(&format!("/api/sagas/{id}"), json!({ "action": "retry", "reason": "x" })).await;
    assert!(answer["error"].as_str().unwrap().contains("may or may not have been done"));

    store.set_down(false);
    eventually("the page", async || page().await.0 == StatusCode::OK).await;
}
