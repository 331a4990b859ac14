//! The console in headless Chromium, driven over WebDriver.

use std::process::Stdio;

use reqwest::{Client, Method, StatusCode};
use saga_console::{Caller, Console};
use saga_core::{Engine, Status, operate::HoldExit};
use saga_tests::{
    TestDb, eventually,
    kiosk::{Fate, Kiosk},
    on_stores, server_url,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::site::{OPERATOR, Site, send};

on_stores!([sqlite]:
    operator_finds_a_stuck_saga_holds_it_retries_it_and_sees_it_finish,
    double_click_acts_once_and_the_loser_of_a_take_over_is_told,
    page_is_updated_under_typed_text_and_says_when_it_cannot_be,
);

struct Browser {
    client: Client,
    session: String,
    _driver: Child,
}

impl Browser {
    async fn open(driver: &str) -> Self {
        let mut command = Command::new(driver);
        let mut _driver =
            command.arg("--port=0").stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(_driver.stdout.as_mut().unwrap()).lines();
        let port = loop {
            let line = lines.next_line().await.unwrap().expect("the driver did not start");
            if let Some((_, port)) = line.split_once("successfully on port ") {
                break port.trim_end_matches('.').to_owned();
            }
        };
        let client = Client::builder().no_proxy().build().unwrap();
        let mut browser =
            Self { client, session: format!("http://127.0.0.1:{port}/session"), _driver };
        // Over a pipe, the browser ends with its driver. It resolves no name, so it stays on loopback.
        let args = [
            "--headless",
            "--no-sandbox",
            "--remote-debugging-pipe",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted =
            json!({ "goog:chromeOptions": { "args": args }, "timeouts": { "implicit": 30_000 } });
        let opened = browser.call("", json!({ "capabilities": { "alwaysMatch": wanted } })).await;
        browser.session += &format!("/{}", opened.unwrap()["sessionId"].as_str().unwrap());
        browser
    }

    async fn call(&self, path: &str, body: Value) -> Result<Value, Value> {
        let response =
            self.client.post(format!("{}{path}", self.session)).json(&body).send().await.unwrap();
        let (worked, value) = (
            response.status().is_success(),
            response.json::<Value>().await.unwrap()["value"].take(),
        );
        if worked { Ok(value) } else { Err(value) }
    }

    async fn act(&self, selector: &str, action: &str, body: Value) {
        let found =
            self.call("/element", json!({ "using": "css selector", "value": selector })).await;
        let element = found.unwrap().as_object().unwrap().values().next().unwrap().clone();
        self.call(&format!("/element/{}/{action}", element.as_str().unwrap()), body).await.unwrap();
    }

    async fn press(&self, action: &str, reason: &str) {
        self.act("[name=reason]", "value", json!({ "text": reason })).await;
        self.act(&format!("button[value={action}]"), "click", json!({})).await;
    }

    async fn run(&self, script: &str) -> Value {
        self.call("/execute/sync", json!({ "script": script, "args": [] })).await.unwrap()
    }

    /// Signs in by a link, and waits for the page that follows.
    async fn visit(&self, url: &str) {
        self.call("/url", json!({ "url": format!("{url}#token={OPERATOR}") })).await.unwrap();
        self.shows("header", "operator").await;
    }

    async fn shows(&self, selector: &str, text: &str) {
        let script = "return document.querySelector(arguments[0])?.textContent ?? ''";
        let read = || self.call("/execute/sync", json!({ "script": script, "args": [selector] }));
        eventually(text, async || read().await.is_ok_and(|shown| shown.to_string().contains(text)))
            .await;
    }
}

async fn operator_finds_a_stuck_saga_holds_it_retries_it_and_sees_it_finish(db: TestDb) {
    let Some(driver) = server_url("SAGA_TEST_CHROMEDRIVER") else { return };
    let ((site, kiosk), browser) = (Site::with_console(&db).await, Browser::open(&driver).await);
    kiosk.buy("order-1041", Fate::Refunded).await;
    kiosk.buy("order-1042", Fate::Refunded).await;
    kiosk.bank.open();

    browser.call("/url", json!({ "url": format!("{}#token={OPERATOR}", site.url) })).await.unwrap();
    browser.act("#find", "value", json!({ "text": "order-1042\n" })).await;
    browser.shows("#status", "FAILED_MANUAL").await;
    browser.shows("main", "the bank is down <script>alert(1)</script>").await;
    browser.shows("main svg", "deliver").await;
    browser.press("hold", "looking").await;
    browser.shows("#status", "MANUAL_PROCESSING").await;
    browser.press("retry", "the bank is back").await;

    browser.shows("#status", "COMPENSATED").await;
    assert_eq!(kiosk.bank.refunds(), ["order-1042"]);
    assert_eq!(kiosk.outcome("order-1041").await, Status::FailedManual);
    browser.client.delete(&browser.session).send().await.unwrap();
}

async fn double_click_acts_once_and_the_loser_of_a_take_over_is_told(db: TestDb) {
    let Some(driver) = server_url("SAGA_TEST_CHROMEDRIVER") else { return };
    let ((site, kiosk), browser) = (Site::with_console(&db).await, Browser::open(&driver).await);
    let id = kiosk.buy("order-1042", Fate::Refunded).await;
    browser.visit(&format!("{}/sagas/{id}", site.url)).await;

    // The first click arrives, and the browser drops its answer, with the cookie, for the second.
    browser.act("[name=reason]", "value", json!({ "text": "looking" })).await;
    let fields = "return String(new URLSearchParams(new FormData(actions, hold)))";
    let first = site.request(Method::POST, &format!("/sagas/{id}")).bearer_auth(OPERATOR);
    let first = first.header("content-type", "application/x-www-form-urlencoded");
    let first = first.body(browser.run(fields).await.as_str().unwrap().to_owned());
    let second = "actions.requestSubmit(Object.assign(actions.appendChild(document.createElement('button')), { name: 'action', value: 'hold' }))";
    assert_eq!(send(first).await.0, StatusCode::SEE_OTHER);
    browser.run(second).await;

    browser.shows("#actions", "Mark undone").await;
    let history = kiosk.engine.inspector().report(&id).await.unwrap().history.to_string();
    assert_eq!(history.matches("looking").count(), 1, "{history}");

    // Somebody else has the same console token, and so the same name.
    kiosk.engine.operator("ada").take_over(&id, "mine now").await.unwrap();
    browser.shows("#lost-hold", "taken over").await;
    assert_eq!(browser.run("return document.querySelector('#mark_undone')").await, Value::Null);
    browser.client.delete(&browser.session).send().await.unwrap();
}

async fn page_is_updated_under_typed_text_and_says_when_it_cannot_be(db: TestDb) {
    let Some(driver) = server_url("SAGA_TEST_CHROMEDRIVER") else { return };
    let (kiosk, browser) = (Kiosk::open(db.engine().await).await, Browser::open(&driver).await);
    let store = db.store().await;
    let console = Console::new(&Engine::builder(store.clone()).build().await.unwrap());
    let site =
        Site::serve(console.token(Caller::operator("ada"), OPERATOR).router().unwrap()).await;
    let id = kiosk.buy("order-1042", Fate::Refunded).await;
    browser.visit(&format!("{}/sagas/{id}", site.url)).await;
    browser.act("[name=reason]", "value", json!({ "text": "half a thought" })).await;

    store.set_down(true);
    browser.shows("#outdated:not([hidden])", "This page is as of").await;
    store.set_down(false);
    let bo = kiosk.engine.operator("bo");
    let token = bo.hold(&id, "my turn").await.unwrap();
    bo.end_hold(&id, &token, HoldExit::Release, "nothing found").await.unwrap();
    browser.shows("main", "nothing found").await;

    let typing = "return [document.activeElement.value, outdated.hidden]";
    assert_eq!(browser.run(typing).await, json!(["half a thought", true]));
    browser.act("#retry", "click", json!({})).await;
    browser.shows("#refused", "has changed since you looked").await;
    assert_eq!(browser.run("return actions.elements.reason.value").await, "half a thought");
    browser.client.delete(&browser.session).send().await.unwrap();
}
