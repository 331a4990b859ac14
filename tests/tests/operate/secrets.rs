//! A secret is hidden wherever its value goes.

use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use saga_console::{Caller, Console};
use saga_core::{
    Happening, Json,
    prelude::*,
    store::{ReadFrom, Store},
};
use saga_tests::{
    Log, TestDb,
    leaky::{self, MARKER, PLAIN, assert_hidden},
    on_every_database, on_stores,
};
use sea_orm::ConnectionTrait;
use serde::{Deserialize, Serialize};

use crate::site::{OPERATOR, Site, VIEWER};

on_every_database!(no_page_or_answer_shows_a_secret);
on_stores!([sqlite]:
    name_stays_hidden_after_its_mark_is_gone,
    damaged_branch_hides_all_that_it_may_have_passed_on,
    damaged_list_of_names_is_an_error_and_is_left_as_it_is,
);
on_stores!([memory]:
    no_log_span_or_metric_shows_a_secret,
    short_secret_is_hidden_as_a_word_and_a_number_as_a_whole,
    json_that_cannot_be_taken_apart_is_hidden_whole,
    long_secret_is_hidden_whole_and_where_a_text_was_cut,
    digest_of_a_callback_with_a_secret_is_hidden,
);

async fn no_page_or_answer_shows_a_secret(db: TestDb) {
    let (_engine, tree) = leaky::run(db.engine().await).await;
    let console = Console::new(&db.engine().await.build().await.unwrap());
    let console =
        console.token(Caller::operator("ada"), OPERATOR).token(Caller::viewer("bo"), VIEWER);
    let site = Site::serve(console.router().unwrap()).await;
    let mut paths = Vec::from(
        ["", "/sagas", "/locks", "/api/overview", "/api/sagas", "/api/locks"].map(String::from),
    );
    for id in &tree {
        let journal = db
            .store()
            .await
            .journals(&[(id.clone(), ReadFrom::Position(0))])
            .await
            .unwrap()
            .remove(0);
        assert!(
            journal.iter().any(|record| String::from_utf8_lossy(&record.entry).contains(MARKER))
        );
        let states = journal.iter().filter(|record| record.state.is_some());
        paths.extend(states.map(|record| format!("/api/sagas/{id}/states/{}", record.seq)));
        paths.extend([format!("/sagas/{id}"), format!("/api/sagas/{id}")]);
    }

    let mut shown = String::new();
    for (path, token) in paths.iter().flat_map(|path| [(path, OPERATOR), (path, VIEWER)]) {
        shown += &site.text(token, path).await;
        assert_hidden(path, &shown);
    }

    let kept = [
        PLAIN,
        "[secret] is closed",
        "from [secret] to [secret]",
        "no mail for [secret]",
        "funding [secret]",
    ];
    kept.iter().for_each(|text| assert!(shown.contains(text), "{text}"));
}

async fn no_log_span_or_metric_shows_a_secret(db: TestDb) {
    let (recorder, log) = (PrometheusBuilder::new().build_recorder(), Log::capture());
    let _recording = metrics::set_default_local_recorder(&recorder);

    let _engine = leaky::run(db.engine().await).await;
    // The gauges of locks are set from time to time.
    tokio::time::sleep(Duration::from_mins(1)).await;

    let text = recorder.handle().render() + &log.text();
    assert!(
        ["is parked", "saga.attempt", r#"{for="lock",name="funding"} 1"#]
            .iter()
            .all(|it| text.contains(it)),
        "{text}"
    );
    assert_hidden("a log or a metric", &text);
}

#[derive(Serialize, Deserialize, SagaState)]
struct Card {
    #[saga_state(secret)]
    security_code: u32,
    rest: Json,
}

#[saga(name = "check-card", version = 1)]
struct CheckCard(#[start] Look);

#[saga_executor(query, state = Card)]
struct Look;

impl Query for Look {
    async fn process(&self, _: &mut Card, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete("SEEN"))
    }
}

async fn shown_beside_the_code(db: &TestDb, rest: &str) -> String {
    let engine = db.engine().await.saga(CheckCard(Look)).build().await.unwrap();
    let card = Card { security_code: 737, rest: Json::from_slice(rest.as_bytes()).unwrap() };
    let run = engine.start::<CheckCard>("card", card).await.unwrap();
    engine.inspector().report(run.id()).await.unwrap().state.unwrap().as_str().to_owned()
}

async fn short_secret_is_hidden_as_a_word_and_a_number_as_a_whole(db: TestDb) {
    let shown = shown_beside_the_code(&db, r#"[737, 7370, "code 737.", "b737", 1e400]"#).await;

    let expected =
        r#"{"rest":["[secret]",7370,"code [secret].","b737",1e400],"security_code":"[secret]"}"#;
    assert_eq!(shown, expected);
}

async fn json_that_cannot_be_taken_apart_is_hidden_whole(db: TestDb) {
    let shown = shown_beside_the_code(&db, r#"{"\ud800": 1, "security_code": "other"}"#).await;

    assert_eq!(shown, r#"{"rest":"[secret]","security_code":"[secret]"}"#);
}

async fn name_stays_hidden_after_its_mark_is_gone(db: TestDb) {
    db.sql_store().await;
    let of_an_earlier_release =
        r#"INSERT INTO saga_services VALUES ('secrets', 1, CAST('["oldpin"]' AS BLOB))"#;
    db.connection().await.execute_unprepared(of_an_earlier_release).await.unwrap();

    let shown = shown_beside_the_code(&db, r#"{"old_pin": "4711", "note": "pin 4711"}"#).await;

    assert_eq!(
        shown,
        r#"{"rest":{"note":"pin [secret]","old_pin":"[secret]"},"security_code":"[secret]"}"#
    );
}

async fn damaged_branch_hides_all_that_it_may_have_passed_on(db: TestDb) {
    let (engine, tree) = leaky::run(db.engine().await).await;
    let mut root = tree[0].clone();
    root = engine.inspector().report(&root).await.unwrap().summary.root.unwrap_or(root);
    let damage = format!(
        "UPDATE saga_journal SET state = x'00' WHERE state IS NOT NULL AND saga_id <> '{root}'"
    );
    db.connection().await.execute_unprepared(&damage).await.unwrap();

    let report = engine.inspector().report(&root).await.unwrap();

    assert_hidden("the report", &serde_json::to_string(&report).unwrap());
    assert_eq!(report.state.unwrap().as_str(), r#""[secret]""#);
}

async fn damaged_list_of_names_is_an_error_and_is_left_as_it_is(db: TestDb) {
    db.sql_store().await;
    let damage = "INSERT INTO saga_services VALUES ('secrets', 1, x'00')";
    db.connection().await.execute_unprepared(damage).await.unwrap();
    let engine = db.engine().await.saga(CheckCard(Look)).build().await.unwrap();
    let card = Card { security_code: 737, rest: Json::new(&()).unwrap() };
    let done = engine.start::<CheckCard>("card", card).await.unwrap().wait().await.unwrap();

    let error = engine.inspector().report(done.id()).await.unwrap_err().to_string();

    assert!(error.contains("the row `secrets`"), "{error}");
}

async fn long_secret_is_hidden_whole_and_where_a_text_was_cut(db: TestDb) {
    let key: String = (1000..2000).map(|number| format!("é{number}")).collect();
    let texts = [
        format!("bad {key}!"),
        format!("bad {}…", &key[..1200]),
        "bad é100…".to_owned(),
        "and so on…".to_owned(),
    ];
    let rest = serde_json::json!({ "security_code": key, "texts": texts });

    let shown = shown_beside_the_code(&db, &rest.to_string()).await;

    assert!(
        shown.contains(r#"["bad [secret]!","bad [secret]","bad [secret]…","and so on…"]"#),
        "{shown}"
    );
}

async fn digest_of_a_callback_with_a_secret_is_hidden(db: TestDb) {
    let (engine, tree) = leaky::run(db.engine().await).await;

    let mut deliveries = Vec::new();
    for id in &tree {
        for entry in engine.inspector().report(id).await.unwrap().history.entries {
            if let Happening::Callback { delivery, .. } = entry.what {
                deliveries.push(delivery);
            }
        }
    }

    assert_eq!(deliveries, ["[secret]"]);
}
