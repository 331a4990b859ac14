//! Searching and acting through the JSON API.

use reqwest::{Method, StatusCode};
use saga_core::Status;
use saga_tests::{TestDb, eventually, kiosk::Fate, leaky, on_every_database, on_stores};
use serde_json::{Value, json};

use crate::site::{OPERATOR, Site, VIEWER, send};

on_every_database!(search_finds_by_each_condition_and_pages_by_key);
on_stores!([sqlite]:
    mistakes_are_named,
    hold_and_bulk_retry_work_over_the_api,
    overview_counts_outcomes_and_nodes,
    flow_has_a_timeline,
);

fn keys(found: &Value) -> Vec<&str> {
    let sagas = found["sagas"].as_array().unwrap();
    sagas.iter().map(|saga| saga["business_key"].as_str().unwrap()).collect()
}

async fn search_finds_by_each_condition_and_pages_by_key(db: TestDb) {
    let (site, kiosk) = Site::with_console(&db).await;
    let id = kiosk.buy("a", Fate::Delivered).await;
    kiosk.buy("b", Fate::Refunded).await;
    kiosk.buy("c", Fate::Paused).await;
    let searches: [(&str, &[&str]); 11] = [
        ("", &["c", "b", "a"]),
        ("q=+b+", &["b"]),
        ("q=B", &[]),
        (&format!("q={}", id.as_str().to_uppercase()), &["a"]),
        ("status=needs-person", &["b"]),
        ("status=Running,+succeeded&order=oldest", &["a", "c"]),
        ("saga=Buy&step=Charge", &["c", "b"]),
        ("version=v2", &[]),
        ("version=1&newer_than=1+Hour", &["c", "b", "a"]),
        ("older_than=1h", &[]),
        ("q=%25'+OR+1=1--%00", &[]),
    ];
    for (query, expected) in searches {
        assert_eq!(keys(&site.json(&format!("/api/sagas?{query}")).await), expected, "{query}");
    }

    let first = site.json("/api/sagas?limit=2").await;
    kiosk.buy("d", Fate::Delivered).await;
    let next = first["next"].as_str().unwrap();
    let second = site.json(&format!("/api/sagas?limit=2&after={next}")).await;
    assert_eq!((keys(&first), keys(&second)), (vec!["c", "b"], vec!["a"]));
    assert!(second["next"].is_null());
}

async fn mistakes_are_named(db: TestDb) {
    let (site, kiosk) = Site::with_console(&db).await;
    let id = kiosk.buy("a", Fate::Delivered).await;
    let mistakes = [
        ("/api/sagas?status=stuck", 400, "is not a status"),
        ("/api/sagas?saga=sell", 400, "there are [buy]"),
        ("/api/sagas?limit=1001", 400, "from 1 to 1000"),
        ("/api/sagas?older_than=5", 400, "a number and a unit"),
        ("/api/sagas?stauts=running", 400, "unknown field"),
        ("/api/sagas/nothing", 404, "there is no saga nothing"),
    ];
    for (path, code, cause) in mistakes {
        let (status, text) = send(site.request(Method::GET, path).bearer_auth(VIEWER)).await;
        assert!(status == code && text.contains(cause), "{path}: {status} {text}");
    }

    let cancel = json!({ "action": "cancel", "reason": "why not" });
    let (status, answer) = site.post(&format!("/api/sagas/{id}"), cancel).await;
    assert_eq!(status, StatusCode::CONFLICT);
    assert_eq!(answer["error"], "the saga has already ended as SUCCEEDED");
}

async fn hold_and_bulk_retry_work_over_the_api(db: TestDb) {
    let (site, kiosk) = Site::with_console(&db).await;
    let held = format!("/api/sagas/{}", kiosk.buy("held", Fate::Refunded).await);
    kiosk.buy("stuck", Fate::Refunded).await;
    kiosk.bank.open();
    let (_, hold) = site.post(&held, json!({ "action": "hold", "reason": "looking" })).await;

    let order = json!({ "reason": "the bank is back", "per_second": 1000 });
    assert_eq!(site.post("/api/retry?status=NEEDS_PERSON", order).await.0, StatusCode::ACCEPTED);
    eventually("its end", async || site.json("/api/retry").await["running"] == false).await;
    let resolve =
        json!({ "action": "resolve", "reason": "a voucher", "hold_token": hold["hold_token"] });

    assert_eq!(site.post(&held, resolve).await.1, json!({ "abandoned": ["charge"] }));
    assert_eq!(kiosk.outcome("stuck").await, Status::Compensated);
    assert_eq!(kiosk.bank.refunds(), ["stuck"]);
}

async fn overview_counts_outcomes_and_nodes(db: TestDb) {
    let (site, kiosk) = Site::with_console(&db).await;
    for (key, fate) in [("a", Fate::Delivered), ("b", Fate::Refunded), ("c", Fate::Paused)] {
        kiosk.buy(key, fate).await;
    }

    eventually("a count", async || !site.json("/api/overview").await["counts"].is_null()).await;

    let overview = site.json("/api/overview").await;
    assert_eq!(keys(&overview["needs_person"]), ["b"]);
    assert_eq!(keys(&overview["oldest_running"]), ["c"]);
    let by_status = json!({ "RUNNING": 1, "SUCCEEDED": 1, "FAILED_MANUAL": 1 });
    assert_eq!(overview["counts"]["totals"][0]["by_status"], by_status);
    assert_eq!(overview["nodes"].as_array().unwrap().len(), 1);
}

async fn flow_has_a_timeline(db: TestDb) {
    let (site, _kiosk) = Site::with_console(&db).await;
    let id = leaky::store_flow(&db).await;

    assert_eq!(site.json("/api/flows").await["items"][0]["last"]["saga_id"], id.as_str());
    for (caller, sees_fields) in [(OPERATOR, true), (VIEWER, false)] {
        let page = site.text(caller, &format!("/flows/{id}")).await;
        assert!(page.contains("PLACED") && page.contains("&lt;b&gt;7"));
        assert_eq!(page.contains("Private Lane"), sees_fields);
        leaky::assert_hidden("a flow", &(page + &site.text(caller, "/api/flows").await));
    }
}
