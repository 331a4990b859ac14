//! What operators see of services and locks, and pausing a service from the console.

use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use reqwest::{Method, StatusCode};
use saga_core::prelude::*;
use saga_tests::{TestDb, on_every_database, on_stores, wallet::two_waiting};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::site::{OPERATOR, Site, VIEWER, send};

on_every_database!(console_shows_who_waits_and_resumes_the_service);
on_stores!([memory]:
    metrics_show_what_waits_and_for_how_long,
    lock_names_of_a_saga_with_a_secret_are_hidden,
);

async fn console_shows_who_waits_and_resumes_the_service(db: TestDb) {
    let [first, second] = two_waiting(db.engine().await, "<i>7").await;
    let (site, _kiosk) = Site::with_console(&db).await;

    let services = site.text(VIEWER, "/services").await;
    assert!(services.contains("&lt;b&gt;maintenance") && !services.contains("Resume</button>"));
    let locks = site.text(VIEWER, "/locks").await;
    assert!(
        [first.id().as_str(), second.id().as_str(), "wallet:&lt;i&gt;7"]
            .iter()
            .all(|it| locks.contains(it))
    );
    assert!(site.text(VIEWER, &format!("/sagas/{}", first.id())).await.contains("The service is"));
    assert!(site.text(VIEWER, &format!("/sagas/{}", second.id())).await.contains("goes first to"));
    assert_eq!(site.json("/api/locks").await[0]["holder"]["id"], first.id().as_str());
    assert_eq!(site.json("/api/services").await[0]["waiting"], 1);
    let pause = json!({ "action": "pause", "reason": " " });
    assert_eq!(site.post("/api/services/psp", pause).await.0, StatusCode::BAD_REQUEST);
    assert_eq!(
        site.post("/api/services/x", json!({ "action": "resume" })).await.0,
        StatusCode::NOT_FOUND
    );

    for (token, status) in [(VIEWER, StatusCode::FORBIDDEN), (OPERATOR, StatusCode::SEE_OTHER)] {
        let request = site.request(Method::POST, "/services/psp").bearer_auth(token);
        let form = request.header("content-type", "application/x-www-form-urlencoded");
        assert_eq!(send(form.body("action=resume")).await.0, status);
    }
    assert_eq!(second.wait().await.unwrap().status(), Status::Succeeded);
    assert_eq!(site.json("/api/locks").await, json!([]));
}

async fn metrics_show_what_waits_and_for_how_long(db: TestDb) {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let shows = |lines: &[&str]| {
        let text = recorder.handle().render();
        for labels in [r#"{for="service",name="psp"}"#, r#"{for="lock",name="wallet"}"#] {
            lines.iter().for_each(|line| {
                assert!(text.contains(&line.replace("{}", labels)), "{line} in {text}")
            });
        }
        assert!(!text.contains("wallet:"));
    };
    let [_, second] = two_waiting(db.engine().await, "7").await;

    tokio::time::sleep(Duration::from_millis(60_500)).await;
    shows(&[
        "saga_waiting{} 1\n",
        "saga_waiting_longest_seconds{} 60",
        r#"saga_service_paused{service="psp"} 1"#,
    ]);

    db.engine().await.build().await.unwrap().operator("ada").resume_service("psp").await.unwrap();
    second.wait().await.unwrap();
    tokio::time::sleep(Duration::from_secs(2)).await;
    shows(&[
        "saga_waiting{} 0\n",
        "saga_wait_duration_seconds_count{} 1\n",
        "saga_wait_duration_seconds_sum{} 6",
    ]);
}

#[derive(Serialize, Deserialize, SagaState)]
struct Payout {
    #[saga_state(secret)]
    iban: String,
}

fn account(payout: &Payout) -> Option<&str> {
    Some(&payout.iban)
}

#[saga(name = "payout", version = 1)]
struct PayOut {
    #[start]
    wire: Wire,
}

#[saga_executor(query, state = Payout, resume = (), lock = account)]
struct Wire;

impl Query for Wire {
    async fn process(&self, _: &mut Payout, step: Step<Self>) -> StepResult<Self> {
        Ok(step.pause("ASKED", None))
    }
}

async fn lock_names_of_a_saga_with_a_secret_are_hidden(db: TestDb) {
    let engine = db.engine().await.saga(PayOut { wire: Wire }).build().await.unwrap();
    let run = engine.start::<PayOut>("payout", Payout { iban: "DE89".into() }).await.unwrap();
    run.wait_idle().await.unwrap();

    let inspector = engine.inspector();
    let shown =
        json!([inspector.locks(9).await.unwrap(), inspector.report(run.id()).await.unwrap()]);

    assert_eq!(shown[0][0]["name"], "account [secret]");
    assert!(!shown.to_string().contains("DE89"));
}
