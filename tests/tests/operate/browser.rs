//! The console in headless Chromium, driven over WebDriver.

use std::process::Stdio;

use reqwest::Client;
use saga_core::Status;
use saga_tests::{TestDb, eventually, kiosk::Fate, on_stores, server_url};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use crate::site::{OPERATOR, Site};

on_stores!([sqlite]: operator_finds_a_stuck_saga_holds_it_retries_it_and_sees_it_finish);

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
